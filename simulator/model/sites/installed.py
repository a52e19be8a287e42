"""What our exports have put in force on a site."""

import re
from typing import Self

from pydantic import Field, model_validator

from queuetune.base.errors import InputError
from queuetune.base.value import Value, is_none
from queuetune.simulator.model.names import MAX_POINTS, MAX_QUEUES, USUAL_PREFIX
from queuetune.simulator.model.sites.bounds import MAX_CHANGED, MAX_SENTENCES
from queuetune.simulator.model.sites.field_types import Moment, Sentence, Span
from queuetune.simulator.model.sites.setting_table import Place, setting_at

MAX_EARLIER = 24
PREFIX = "[a-z0-9][-a-z0-9]{0,23}"
MARK = r"[1-9][0-9]{0,9}(?:-[0-9a-f]{12})?"
"""A stored point's id, and a digest that tells it from other databases' points. Release 0.2.0
wrote the id alone."""


class InstalledQueue(Value):
    """As a configuration's queue, with the points that its jobs get in place of a weight."""

    name: str = Field(min_length=1, max_length=63, coerce_numbers_to_str=True)
    points: int = Field(ge=0, le=MAX_POINTS)
    value: int | None = Field(default=None, ge=-MAX_POINTS, le=MAX_POINTS, exclude_if=is_none)
    """Kueue and Volcano: that of its priority class. Left out, it is the points."""
    max_size: float | None = Field(default=None, gt=0)
    max_time: Span | None = Field(default=None, gt=0)
    max_gpus: float | None = Field(default=None, gt=0)
    min_scaling: float | None = Field(default=None, ge=0)
    max_share: float | None = Field(default=None, gt=0, le=1)

    @property
    def bounds(self) -> tuple[float | None, ...]:
        return self.max_size, self.max_time, self.max_gpus, self.min_scaling


class ChangedSetting(Value):
    setting: Place = Field(max_length=8)
    """The steps to it from the top of the site."""
    was: bool | float | str | None = None
    now: bool | float | str | None = None

    @model_validator(mode="after")
    def _check_place(self) -> Self:
        try:
            setting_at(self.setting)
        except InputError as error:
            raise ValueError(str(error)) from None
        return self


class Installation(Value):
    """Where a change came from, as far as that is known."""

    point: int | None = Field(default=None, ge=1, lt=2**63)
    """Its id in this database."""
    since: Moment | None = None
    """Jobs submitted later ran under it. Left out, all of a history's jobs did."""


class SiteInstallation(Installation):
    queues: tuple[InstalledQueue, ...] = Field(default=(), max_length=MAX_QUEUES)
    """Those in force from then on, which an earlier change may have brought."""
    changed: tuple[ChangedSetting, ...] = Field(default=(), max_length=MAX_CHANGED)

    @model_validator(mode="after")
    def _check_queues(self) -> Self:
        if len({queue.name for queue in self.queues}) < len(self.queues):
            raise ValueError("two queues have one name; give each its own")
        if self.queues and set(self.queues[-1].bounds) != {None}:
            raise ValueError("the last queue takes every other job, so remove its bounds")
        return self


class Installed(SiteInstallation):
    """The latest change. The site's own settings have their values from after it."""

    mark: str | None = Field(default=None, pattern=f"^{MARK}$", coerce_numbers_to_str=True)
    """What the cluster says of the point that its queues were exported from."""
    prefix: str = Field(default=USUAL_PREFIX, pattern=f"^{PREFIX}$")
    """Starts the names of the queues' priority classes and licences."""
    earlier: tuple[SiteInstallation, ...] = Field(default=(), max_length=MAX_EARLIER)
    """The changes before it, oldest first."""
    notices: tuple[Sentence, ...] = Field(default=(), max_length=MAX_SENTENCES)
    """Where the site differs from what the change would have left."""


def is_our_class(name: str, installed: Installed | None) -> bool:
    """Whether an export would give a priority class this name, as in `wfq-0-small`."""
    prefix = installed.prefix if installed else USUAL_PREFIX
    return re.match(rf"{prefix}-\d+(-|$)", name) is not None
