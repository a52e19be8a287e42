"""`worker`."""

from queuetune.cli.options.common import DatabaseUrl
from queuetune.cli.options.search import RayAddress, Workers


def worker(workers: Workers = None, ray: RayAddress = None, db: DatabaseUrl = None) -> None:
    """Run queued studies, and those whose process died."""
    import logging
    import signal

    from queuetune.base.logs import configure_logs
    from queuetune.simulator.loading import announce_compiling
    from queuetune.storage.database import Database
    from queuetune.usecases.searching.worker import Worker

    configure_logs()
    log = logging.getLogger(__name__)
    with Database(db) as database:
        runner = Worker(database, workers, ray)
        announce_compiling(log.info)
        log.info("Waiting for studies in %s. Ctrl-C hands a running one back.", database)
        runner.run_until_signal(signal.SIGINT, signal.SIGTERM)
