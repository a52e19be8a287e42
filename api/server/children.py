"""The processes that work for a server. Ray ends a process that loses its head node."""

import signal
import threading
from functools import partial
from importlib.util import find_spec

from queuetune.base.errors import missing_extra
from queuetune.storage.database import Database
from queuetune.usecases.children import ChildProcess
from queuetune.usecases.searching.running import Resources
from queuetune.usecases.searching.worker_process import WorkerProcess

_WORKER_NICENESS = 3  # Requests come first, yet a busy machine must not starve the study.


def worker_process(database: Database, workers: int | None) -> ChildProcess:
    return WorkerProcess(database, Resources(workers), _WORKER_NICENESS)


def dispatcher_process(database: Database, ray_address: str) -> ChildProcess:
    if find_spec("ray") is None:
        raise missing_extra("Ray", "ray")
    return ChildProcess("Ray dispatcher", partial(_dispatch, ray_address), database)


def _dispatch(ray_address: str, database: Database) -> None:
    from queuetune.usecases.live.dispatching import dispatch

    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    dispatch(database, ray_address, stop)
