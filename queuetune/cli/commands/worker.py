"""`worker`."""

import logging
import signal
import time

import queuetune
from queuetune.base.errors import InputError
from queuetune.cli.options.common import DATABASE
from queuetune.cli.options.search import RAY, WORKERS


def worker(workers: int | None = WORKERS, ray: str | None = RAY, db: str | None = DATABASE) -> None:
    """Run queued studies, and those whose process died."""
    from queuetune.base.logs import configure_logs
    from queuetune.usecases.searching.running import Resources
    from queuetune.usecases.searching.worker_process import WorkerProcess

    configure_logs()
    log = logging.getLogger(__name__)
    with queuetune.Database(db) as database:
        process = WorkerProcess(database, Resources(workers, ray))
        signals: list[int] = []
        for ending in (signal.SIGINT, signal.SIGTERM):
            signal.signal(ending, lambda number, _: signals.append(number))
        log.info("Waiting for studies in %s. Ctrl-C hands a running one back.", database)
        with process:
            while not (signals or process.refused):
                time.sleep(0.1)
    if process.refused:
        raise InputError("The worker cannot run, for the reason that is logged above.")
