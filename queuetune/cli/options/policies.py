"""What `simulate` and `compare` share: naming a policy, and getting ready to run it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from queuetune.cli.render.output import notify
from queuetune.cli.render.progress import working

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
    from queuetune.simulator.loading import announce_compiling

    announce_compiling(notify)
    with working("Simulating"):
        yield
