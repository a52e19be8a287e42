"""Runs the parts of the test suite side by side. This is what `make test` and `.ci/run` call.

Each line of output is labelled with its part. If any part fails, the others go on, and the whole
fails at the end.
"""

import argparse
import asyncio
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# Beside those that hold a kernel against the plain simulator, these run on checked kernels too.
_CHECKED_FILES = (
    "tests/simulator/test_kernel_safety.py",
    "tests/scheduler/test_replay.py",
    "tests/scheduler/test_promises.py",
)
# Real schedulers keep real time, so all else yields to them. At the very lowest priority, a
# server's worker cannot lower its own any further, and so is not starved by the other tests.
_YIELDING = ("nice", "-n", "19")
# Where the network cannot be cut down, the tests skip and say why.
_ISOLATE = 'scripts/loopback-only true 2>/dev/null && exec scripts/loopback-only "$@"; exec "$@"'
_MOST_WORKERS = 6
_SECONDS_TO_TIDY_UP = 60
_LONGEST_LINE = 2**26
_FAILED_TEST = re.compile(r"(FAILED|ERROR|SUBFAILED.*) tests/")
_LONGEST_REMINDER = 300


@dataclass(frozen=True)
class Part:
    name: str
    command: list[str]
    after: tuple[str, ...] = ()
    """The parts that must have passed before it starts, if they are run at all."""
    env: dict[str, str] = field(default_factory=dict)


def files_with(text: str) -> list[Path]:
    return [path for path in sorted(ROOT.glob("tests/**/test_*.py")) if text in path.read_text()]


def parts_of_tests(chosen: list[Path]) -> list[Part]:
    def among_chosen(files: list[Path]) -> list[str]:
        return [str(file) for file in files if any(map(file.is_relative_to, chosen))]

    pytest = [sys.executable, "-m", "pytest", "--quiet", "--durations", "10"]
    # Tests often wait for a server or a browser, so one more worker keeps every core busy.
    workers = min((os.cpu_count() or 1) + 1, _MOST_WORKERS)
    # A file's tests share servers and studies, so they stay on one worker.
    spread = ["--numprocesses", str(workers), "--dist", "loadfile", "--no-loadscope-reorder"]
    oracles = [*files_with("tests.simulator.plain"), *(ROOT / name for name in _CHECKED_FILES)]
    ready = ("kernels", "servers")
    ordinary = [*_YIELDING, *pytest, *spread, "-m", "not isolated", *map(str, chosen)]
    parts = [
        Part("kernels", [sys.executable, "-m", "tests.support.compile_kernels"]),
        Part("tests", ordinary, ready),
    ]
    if among_chosen(files_with("mark.isolated")):
        command = ["sh", "-c", _ISOLATE, "sh", *pytest, "-m", "isolated", *map(str, chosen)]
        parts.append(Part("isolated", command, ready))
    if checked := among_chosen(oracles):
        # One process, so that each checked kernel is compiled once.
        command = [*_YIELDING, *pytest, "-m", "not isolated", *checked]
        parts.append(Part("checked", command, ("servers",), {"QUEUETUNE_CHECKED": "1"}))
    return parts


class Runner:
    def __init__(self) -> None:
        self._began = time.monotonic()
        self._tasks: dict[str, asyncio.Task[str]] = {}
        self._groups: set[int] = set()
        self._interrupted = False
        self._failures: list[tuple[str, str]] = []

    async def run(self, parts: list[Part]) -> int:
        for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(ending, self._interrupt)
        self._tasks = {part.name: asyncio.create_task(self._outcome(part)) for part in parts}
        outcomes = await asyncio.gather(*self._tasks.values())
        # A long message must not push the names of the failed tests out of a log's end.
        for name, text in [*self._failures, *zip(self._tasks, outcomes, strict=True)]:
            self._say(name, text)
        return 130 if self._interrupted else int(any(x != "passed" for x in outcomes))

    async def _outcome(self, part: Part) -> str:
        for name in part.after:
            if name in self._tasks and await self._tasks[name] != "passed":
                return f"NOT RUN, since {name} did not pass"
        if self._interrupted:
            return "NOT RUN"
        process = await asyncio.create_subprocess_exec(
            *part.command,
            env={**os.environ, "PYTHONUNBUFFERED": "1", **part.env},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            limit=_LONGEST_LINE,
            process_group=0,
        )
        self._groups.add(process.pid)
        relaying = asyncio.create_task(self._relay(part.name, process.stdout))
        # Not `wait`, which also waits for any stray process that still holds the pipe.
        while process.returncode is None:
            await asyncio.sleep(0.1)
        _signal_group(process.pid, signal.SIGKILL)
        self._groups.remove(process.pid)
        await asyncio.wait([relaying], timeout=5)
        outcome = "passed" if process.returncode == 0 else f"FAILED with {process.returncode}"
        self._say(part.name, outcome)
        return outcome

    async def _relay(self, name: str, output: asyncio.StreamReader) -> None:
        async for line in output:
            text = line.decode(errors="replace").rstrip()
            self._say(name, text)
            if _FAILED_TEST.match(text):
                self._failures.append((name, text[:_LONGEST_REMINDER]))

    def _say(self, name: str, text: str) -> None:
        minutes, seconds = divmod(int(time.monotonic() - self._began), 60)
        # The terminal may be gone, and the parts must still be ended in order.
        with suppress(OSError):
            print(f"{minutes:2}:{seconds:02} {name:<8} | {text}", flush=True)

    def _interrupt(self) -> None:
        """Only once, since a second Ctrl-C would break off the stopping of the tests' servers."""
        if not self._interrupted:
            self._interrupted = True
            self._signal_all(signal.SIGINT)
            loop = asyncio.get_running_loop()
            loop.call_later(_SECONDS_TO_TIDY_UP, self._signal_all, signal.SIGKILL)

    def _signal_all(self, ending: int) -> None:
        for group in self._groups:
            _signal_group(group, ending)


def _signal_group(group: int, ending: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, ending)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, help="test files or folders; all if none")
    parser.add_argument("--lint", action="store_true", help="also run `make lint`")
    parser.add_argument("--servers", metavar="SCRIPT", help="installs what the tests start")
    arguments = parser.parse_args()
    chosen = [path.resolve() for path in arguments.paths] or [ROOT / "tests"]
    os.chdir(ROOT)
    parts = parts_of_tests(chosen)
    if arguments.servers:
        parts.append(Part("servers", [arguments.servers]))
    if arguments.lint:
        parts.append(Part("lint", [*_YIELDING, "make", "--no-print-directory", "lint"]))
    sys.exit(asyncio.run(Runner().run(parts)))


if __name__ == "__main__":
    main()
