"""Runs a server's Ray dispatcher in a child process.

Ray ends a process that loses its head node, and that must not be the server.
"""

import sys
from importlib.util import find_spec

from queuetune.api.server.child_process import ChildProcess, become_child
from queuetune.base.errors import missing_extra
from queuetune.storage.database import Database


def dispatcher_process(database: Database, ray_address: str) -> ChildProcess:
    if find_spec("ray") is None:
        raise missing_extra("Ray", "ray")
    return ChildProcess("Ray dispatcher", __name__, [ray_address], database)


def _dispatch(ray_address: str) -> None:
    stop = become_child()

    from queuetune.usecases.live.dispatching import dispatch

    with Database() as database:
        dispatch(database, ray_address, stop)


if __name__ == "__main__":
    _dispatch(sys.argv[1])
