"""A worker in a process of its own, whose parent tells its study how it died."""

import ctypes
import logging
import os
import signal
from functools import partial

from sqlalchemy.exc import SQLAlchemyError

from queuetune.storage.database import Database
from queuetune.storage.ownership import record_death
from queuetune.usecases.children import BAD_INPUT, PROCESSES, ChildProcess
from queuetune.usecases.searching.running import Resources

logger = logging.getLogger("queuetune.worker")


class WorkerProcess(ChildProcess):
    def __init__(self, db: Database, resources: Resources, niceness: int = 0) -> None:
        self._db = db
        self._token = PROCESSES.RawValue(ctypes.c_int64)
        self.refused = False
        """Whether a worker has ended on its own settings, such as a Ray that is not there."""
        work = partial(_run_studies, resources, niceness, self._token)
        super().__init__("study worker", work, db, self._record_death)

    def _record_death(self, status: int) -> None:
        self.refused |= status == BAD_INPUT
        token, self._token.value = self._token.value, 0
        try:
            if token:
                record_death(self._db, token, status)
        except SQLAlchemyError as error:
            logger.warning("Cannot store how the worker died: %s", getattr(error, "orig", error))


def _run_studies(resources: Resources, niceness: int, token: ctypes.c_int64, db: Database) -> None:
    if hasattr(os, "nice"):
        os.nice(niceness)
    from queuetune.simulator.loading import announce_compiling
    from queuetune.usecases.searching.worker import Worker

    announce_compiling(logger.info)
    Worker(db, resources, partial(setattr, token, "value")).run_until_signal(signal.SIGTERM)
