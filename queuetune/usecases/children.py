"""A process that works for this one, and lives exactly as long as it does.

A search there cannot hold the interpreter lock against requests, and can crash without taking its
parent with it. Only a parent learns how a process died.
"""

import faulthandler
import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from typing import Self

from queuetune.base.errors import InputError, UnavailableError
from queuetune.base.exits import describe_exit
from queuetune.base.logs import configure_logs
from queuetune.storage.database import Database

BAD_INPUT = 2
"""The exit status of a child that was refused, and has logged why."""
PROCESSES = multiprocessing.get_context("spawn")
_RESTART_SECONDS = 2
_STOP_SECONDS = 10

logger = logging.getLogger(__name__)


class ChildProcess:
    """While this is open, one child runs `work`, and is started again if it dies."""

    def __init__(
        self,
        label: str,
        work: Callable[[Database], None],
        database: Database,
        on_death: Callable[[int], None] = lambda _: None,
    ) -> None:
        """`on_death` is given the exit status of each child that was not asked to stop."""
        self._label, self._on_death = label, on_death
        self._arguments = (work, database.url.render_as_string(hide_password=False))
        self._closing = threading.Event()
        self._supervisor = threading.Thread(target=self._supervise, name=f"{label} supervisor")

    def __enter__(self) -> Self:
        # Files in the working directory must not hide the modules that a new Python imports.
        os.environ["PYTHONSAFEPATH"] = "1"
        self._supervisor.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._supervisor.join()

    def stop(self) -> None:
        """Send the child SIGTERM, without waiting for it."""
        self._closing.set()

    def _supervise(self) -> None:
        while not self._closing.is_set():
            try:
                self._run_child()
            except OSError as error:
                logger.error("Cannot start the %s: %s", self._label, error)
            self._closing.wait(_RESTART_SECONDS)

    def _run_child(self) -> None:
        child = PROCESSES.Process(target=_serve, args=self._arguments)
        child.start()
        logger.info("Started the %s", self._label, extra={"fields": {"pid": child.pid}})
        while child.is_alive() and not self._closing.is_set():
            child.join(0.2)
        if (status := child.exitcode) is not None and not self._closing.is_set():
            self._on_death(status)
            logger.error("The %s ended with %s", self._label, describe_exit(status))
            return
        child.terminate()
        child.join(_STOP_SECONDS)
        child.kill()
        child.join()


def _serve(work: Callable[[Database], None], url: str) -> None:
    # Ctrl-C reaches the whole process group, and the parent then stops its children in order.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_die_with_parent, daemon=True).start()
    for name in list(os.environ):
        if name.upper().startswith("QUEUETUNE_") and name.upper().endswith("_TOKENS"):
            del os.environ[name]
    configure_logs()
    # A crash in compiled code would otherwise leave no trace of where it was.
    faulthandler.enable()
    try:
        with Database(url) as database:
            work(database)
    except (InputError, UnavailableError) as error:
        logger.error("%s", error)
        sys.exit(BAD_INPUT)


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
