"""What `simulate` and `compare` share: naming a policy, and getting ready to run it."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from queuetune.cli.render.output import notify

if TYPE_CHECKING:
    from queuetune.simulator.model.config import Config


def load_config(source: str, db: str | None) -> "Config":
    """A stored configuration by its id, or else a file."""
    if source.isascii() and source.isdigit():
        from queuetune.storage.database import Database
        from queuetune.usecases.fronts.results import get_point

        return get_point(Database(db), int(source[:18])).config
    from queuetune.traces import read_config

    return read_config(source)


@contextmanager
def simulating() -> Iterator[None]:
    """Python cannot interrupt a compiled loop, so Ctrl-C ends the process instead."""
    from queuetune.simulator.loading import announce_compiling

    announce_compiling(notify)
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
