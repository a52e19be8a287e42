"""Real Chromium from PATH, for tests and benchmarks of the pages."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, sync_playwright

# The headless shell draws the same pages, and spends no time on a browser's own windows.
_NAMES = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
# Left alone, Chromium calls home, which an offline machine answers slowly or not at all.
_OFFLINE = (
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
)


def find_chromium() -> str | None:
    return next(filter(None, map(shutil.which, _NAMES)), None)


@contextmanager
def chromium() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        arguments = [*_OFFLINE, "--disable-gpu"]
        with playwright.chromium.launch(executable_path=find_chromium(), args=arguments) as browser:
            yield browser
