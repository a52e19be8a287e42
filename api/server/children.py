"""The processes that work for a server, and live exactly as long as it does.

A search there cannot hold the interpreter lock against requests, and can run out of memory without
taking the server with it. Ray ends a process that loses its head node.
"""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Self

from queuetune.base.errors import missing_extra
from queuetune.base.logs import configure_logs
from queuetune.storage.database import Database

_RESTART_SECONDS = 2
_STOP_SECONDS = 10
_WORKER_NICENESS = 3  # Requests come first, yet a busy machine must not starve the study.

logger = logging.getLogger(__name__)


class ChildProcess:
    """While this is open, one child runs `work`, and is started again if it dies."""

    def __init__(self, label: str, work: Callable[[Database], None], database: Database) -> None:
        self._label = label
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
        child = multiprocessing.get_context("spawn").Process(target=_serve, args=self._arguments)
        child.start()
        logger.info("Started the %s", self._label, extra={"fields": {"pid": child.pid}})
        while not self._closing.wait(0.5):
            if not child.is_alive():
                logger.error("The %s ended with status %d", self._label, child.exitcode)
                return
        child.terminate()
        child.join(_STOP_SECONDS)
        child.kill()
        child.join()


def worker_process(database: Database, workers: int | None) -> ChildProcess:
    return ChildProcess("study worker", partial(_run_studies, workers), database)


def dispatcher_process(database: Database, ray_address: str) -> ChildProcess:
    if find_spec("ray") is None:
        raise missing_extra("Ray", "ray")
    return ChildProcess("Ray dispatcher", partial(_dispatch, ray_address), database)


def _serve(work: Callable[[Database], None], url: str) -> None:
    # Ctrl-C reaches the whole process group, and the server then stops its children in order.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_die_with_parent, daemon=True).start()
    for name in list(os.environ):
        if name.upper().startswith("QUEUETUNE_") and name.upper().endswith("_TOKENS"):
            del os.environ[name]
    configure_logs()
    with Database(url) as database:
        work(database)


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run_studies(workers: int | None, database: Database) -> None:
    if hasattr(os, "nice"):
        os.nice(_WORKER_NICENESS)
    from queuetune.simulator.loading import announce_compiling
    from queuetune.usecases.searching.worker import Worker

    announce_compiling(logging.getLogger("queuetune.worker").info)
    Worker(database, workers=workers).run_until_signal(signal.SIGTERM)


def _dispatch(ray_address: str, database: Database) -> None:
    from queuetune.usecases.live.dispatching import dispatch

    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    dispatch(database, ray_address, stop)
