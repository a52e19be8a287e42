"""Which jobs ran when: in a record, or in a simulated run."""

from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from typing import TypeVar

import numpy as np

from queuetune.base.arrays import Floats, Ints
from queuetune.simulator.analysis.waiting.spans import Level
from queuetune.simulator.kernels.tables.profiles import Profile, Profiles
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.site_rules import asked_of
from queuetune.simulator.model.workload import Workload

Key = TypeVar("Key", bound=Hashable)
_ROUNDING_SECONDS = 1e-4


class Schedule:
    """Of jobs that all have a start and an end."""

    def __init__(self, jobs: Workload, start: Floats, end: Floats, site: Site) -> None:
        self.jobs, self.start, self.end = jobs, start, end
        self.profiles = Profiles(jobs, site, by_priority=False, alike=False)
        self._held = {"gpus": jobs.gpus}

    @classmethod
    def recorded(cls, jobs: Workload, site: Site) -> "Schedule":
        start = np.maximum(jobs.recorded_start, jobs.submit_time)
        return cls(jobs, start, start + jobs.duration, site)

    def sorted_by(self, key: Callable[[Profile], Key]) -> tuple[list[Key], Ints]:
        """The distinct keys, and each job's index among them."""
        keys, of_profile = numbered(map(key, self.profiles.all))
        return keys, of_profile[self.profiles.of_job]

    def running(self, rows: Ints | slice, resource: str = "gpus") -> Level:
        """How much these rows held at each moment, of a resource that a cap may count."""
        if resource not in self._held:
            amounts = np.array([asked_of(resource, job.shape) for job in self.profiles.all], float)
            self._held[resource] = amounts[self.profiles.of_job]
        return Level.of(self.start[rows], self.end[rows], self._held[resource][rows])

    @cached_property
    def in_use(self) -> Level:
        return self.running(slice(None))

    def events(self) -> list[int]:
        """In order of time: a row for its start, and `~row` for its end. Ends go first in a tie."""
        count = len(self.start)
        # Rounding must not put a start before the end that made room for it.
        ends = np.maximum(self.end - _ROUNDING_SECONDS, np.nextafter(self.start, np.inf))
        order = np.argsort(np.concatenate([ends, self.start]), kind="stable")
        return list(np.where(order < count, ~order, order - count).tolist())


def numbered(keys: Iterable[Key]) -> tuple[list[Key], Ints]:
    """The distinct keys in order of appearance, and the index of each given one among them."""
    numbers: dict[Key, int] = {}
    indices = np.fromiter((numbers.setdefault(key, len(numbers)) for key in keys), np.int64)
    return list(numbers), indices


def rows_of_each(indices: Ints, count: int = 0) -> list[Ints]:
    """For each number from 0, and at least `count` of them: where it stands, in order."""
    sizes = np.bincount(indices, minlength=count)
    return np.split(np.argsort(indices, kind="stable"), np.cumsum(sizes))[:-1]
