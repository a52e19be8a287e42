"""Runs one attempt of one job inside a Ray actor.

Ray is sent this module by value, so that its nodes need not install queuetune. It must import
nothing but the standard library.
"""

import contextlib
import os
import signal
import subprocess
import threading
import time
import uuid
from typing import IO, TypedDict

LOG_BYTES = 256 * 1024
# Its input ends early only if the actor dies. The command must not run on once Ray frees its GPUs.
_WATCHDOG = ("/bin/sh", "-c", 'read -r group && { read -r _ || kill -s KILL -- "-$group"; }')


class RunnerStatus(TypedDict):
    identity: str
    started: bool
    ended_ago: float | None
    """Seconds since it ended; None if it has not."""
    exit_code: int | None
    """Negative for a signal; None if the command never ran, or still runs."""
    error: str | None
    """Why the command could not be started."""
    interrupted: bool
    """Whether it was asked to stop before it ended."""
    log_bytes: int
    log: bytes | None
    """The end of the output, if there is more than the caller has seen."""


class Runner:
    """Starts its command at most once, however often and by however many it is asked."""

    def __init__(self) -> None:
        self._identity = uuid.uuid4().hex
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._ended = threading.Event()
        self._ended_at = 0.0
        self._error: str | None = None
        self._interrupted = False
        self._log = bytearray()
        self._log_bytes = 0

    def status(self, seen_bytes: int | None) -> RunnerStatus:
        """With `seen_bytes` None, the log is left out until the command has ended."""
        with self._lock:
            ended = self._ended.is_set()
            send_log = ended or (seen_bytes is not None and self._log_bytes > seen_bytes)
            return RunnerStatus(
                identity=self._identity,
                started=self._process is not None,
                ended_ago=time.monotonic() - self._ended_at if ended else None,
                exit_code=self._process.returncode if self._process and ended else None,
                error=self._error,
                interrupted=self._interrupted,
                log_bytes=self._log_bytes,
                log=bytes(self._log) if send_log else None,
            )

    def start(self, identity: str, command: list[str], environment: dict[str, str]) -> None:
        """A runner made again under the same name has another identity, and stays idle."""
        if identity != self._identity or self._process or self._ended.is_set():
            return
        try:
            watchdog = subprocess.Popen(
                _WATCHDOG, stdin=subprocess.PIPE, bufsize=0, start_new_session=True
            )
            self._process = subprocess.Popen(
                command,
                env={**os.environ, **environment},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                bufsize=0,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            self._error = str(error)
            self._end()
            return
        assert watchdog.stdin
        watchdog.stdin.write(b"%d\n" % self._process.pid)
        threading.Thread(target=self._follow, args=(self._process, watchdog), daemon=True).start()

    def stop(self, grace_period: float) -> None:
        """SIGTERM now, and SIGKILL after the grace period."""
        with self._lock:
            process = self._process
            if self._interrupted or self._ended.is_set():
                return
            if process and process.returncode is not None:
                return
            self._interrupted = True
        if process is None:
            self._end()
            return
        _signal_group(process, signal.SIGTERM)
        threading.Thread(target=self._kill_after, args=(process, grace_period), daemon=True).start()

    def _end(self) -> None:
        self._ended_at = time.monotonic()
        self._ended.set()

    def _kill_after(self, process: subprocess.Popen[bytes], grace_period: float) -> None:
        if not self._ended.wait(grace_period):
            _signal_group(process, signal.SIGKILL)

    def _follow(self, process: subprocess.Popen[bytes], watchdog: subprocess.Popen[bytes]) -> None:
        reader = threading.Thread(target=self._read, args=(process.stdout,), daemon=True)
        reader.start()
        process.wait()
        # A launcher dies of SIGTERM at once, while its workers may still be saving a checkpoint.
        while self._interrupted and _signal_group(process, 0) and reader.is_alive():
            time.sleep(0.02)
        _signal_group(process, signal.SIGKILL)
        watchdog.communicate(b"\n")
        # A process that left the group may hold the pipe open for ever.
        reader.join(timeout=1)
        self._end()

    def _read(self, output: IO[bytes]) -> None:
        with output:
            while chunk := output.read(65536):
                with self._lock:
                    self._log += chunk
                    del self._log[:-LOG_BYTES]
                    self._log_bytes += len(chunk)


def _signal_group(process: subprocess.Popen[bytes], number: int) -> bool:
    """Whether the command's process group still had a member."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, number)
        return True
    return False
