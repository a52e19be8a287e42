"""A process that works for a server, and lives exactly as long as the server does."""

import logging
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Self

from queuetune.base.logs import configure_logs
from queuetune.storage.database import Database

_RESTART_SECONDS = 2
_STOP_SECONDS = 10

logger = logging.getLogger(__name__)


class ChildProcess:
    """While this is open, one child runs `module`, and is started again if it dies.

    The child calls `become_child()` first, and finds the database with `Database()`.
    """

    def __init__(
        self, label: str, module: str, arguments: Sequence[str], database: Database
    ) -> None:
        self._label = label
        # -P keeps the working directory's files from hiding installed modules.
        self._command = [sys.executable, "-P", "-m", module, *arguments]
        # Not an argument, because other users can read those and the URL may hold a password.
        url = database.url.render_as_string(hide_password=False)
        self._environment = {
            **{name: value for name, value in os.environ.items() if not _holds_tokens(name)},
            "QUEUETUNE_DB": url,
        }
        self._closing = threading.Event()
        self._supervisor = threading.Thread(target=self._supervise, name=f"{label} supervisor")

    def __enter__(self) -> Self:
        self._supervisor.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._supervisor.join()

    def _supervise(self) -> None:
        while True:
            try:
                self._run_child()
            except OSError as error:
                logger.error("Cannot start the %s: %s", self._label, error)
            if self._closing.wait(_RESTART_SECONDS):
                return

    def _run_child(self) -> None:
        with subprocess.Popen(self._command, stdin=subprocess.PIPE, env=self._environment) as child:
            logger.info("Started the %s", self._label, extra={"fields": {"pid": child.pid}})
            while not self._closing.wait(0.5):
                if child.poll() is not None:
                    logger.error("The %s ended with status %d", self._label, child.returncode)
                    return
            child.terminate()
            with suppress(subprocess.TimeoutExpired):
                child.wait(_STOP_SECONDS)
            child.kill()


def become_child() -> threading.Event:
    """Tie this process to its server. The event is set when the server wants it to stop."""
    stop = threading.Event()
    # Ctrl-C reaches the whole process group, and the server then stops its children in order.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    threading.Thread(target=_die_with_parent, daemon=True).start()
    configure_logs()
    return stop


def _die_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # Returns when the server's end closes, even by kill -9.
    os._exit(1)


def _holds_tokens(variable: str) -> bool:
    return variable.upper().startswith("QUEUETUNE_") and variable.upper().endswith("_TOKENS")
