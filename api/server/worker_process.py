"""Runs a server's studies in a child process.

There a search cannot hold the interpreter lock against requests, runs at a lower priority,
and can run out of memory without taking the server with it.
"""

import logging
import os
import sys

from queuetune.api.server.child_process import ChildProcess, become_child
from queuetune.storage.database import Database
from queuetune.usecases.searching.worker import Worker

_NICENESS = 3  # Requests come first, yet a busy machine must not starve the study.


def worker_process(database: Database, workers: int | None) -> ChildProcess:
    return ChildProcess("study worker", __name__, [str(workers or 0)], database)


def _work(workers: int | None) -> None:
    stop = become_child()
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
    from queuetune.simulator.loading import ensure_compiled

    # Now, so that compiling neither delays the first study nor counts against its time limit.
    ensure_compiled(logging.getLogger("queuetune.worker").info)
    with Database() as database:
        Worker(database, workers=workers).run(stop)


if __name__ == "__main__":
    _work(int(sys.argv[1]) or None)
