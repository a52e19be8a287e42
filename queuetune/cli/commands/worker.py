"""`worker`."""

from queuetune.cli.options.common import DatabaseUrl
from queuetune.cli.options.search import RayAddress, Workers


def worker(workers: Workers = None, ray: RayAddress = None, db: DatabaseUrl = None) -> None:
    """Run queued studies, and those whose process died."""
    import logging
    import signal
    import time

    from queuetune.base.errors import InputError
    from queuetune.base.logs import configure_logs
    from queuetune.storage.database import Database
    from queuetune.usecases.searching.running import Resources
    from queuetune.usecases.searching.worker_process import WorkerProcess

    configure_logs()
    log = logging.getLogger(__name__)
    with Database(db) as database:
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
