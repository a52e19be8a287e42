"""What every scheduler's caps and quotas come to: the moments at which they stop a job."""

from typing import NamedTuple

from queuetune.base.arrays import Ints
from queuetune.simulator.analysis.waiting.spans import NEVER, Spans
from queuetune.simulator.model.sites.setting_table import Place


class Limit(NamedTuple):
    words: str
    """Such as `the cap of 8 running jobs for each user`."""
    place: Place = ()
    """Empty if it is no one setting."""


Stop = tuple[Limit, Spans]
"""A limit, and when a job would have passed it."""


class Stops(NamedTuple):
    """For one kind of job. Of several that hold at once, the first takes the blame."""

    caps: tuple[Stop, ...] = ()
    shared: tuple[Stop, ...] = ()
    """Quotas that a cohort has used up. They count only while the nodes are not full."""
    strict_queue: str | None = None
    """No job of this queue overtakes one that its quota stops."""
    spent: Spans = NEVER
    """When all GPUs of its flavours were in use, which a site of one pool does not show."""


class Sorted(NamedTuple):
    kinds: list[Stops]
    of_job: Ints
