"""Who waits longer under one policy than under another: by user, account and job size."""

from typing import Literal, get_args

import numpy as np

from queuetune.base.arrays import Floats, Ints
from queuetune.base.value import Value
from queuetune.simulator.analysis.metrics import MIN_JOBS_PER_USER, per_job
from queuetune.simulator.analysis.stability import width_classes
from queuetune.simulator.model.run import Run
from queuetune.simulator.model.workload import Workload

Grouping = Literal["user", "account", "size"]
# Nobody minds four minutes in place of one, so shorter mean waits count as this long.
_FLOOR_SECONDS = 600.0
_NOTICEABLE = 1.05


class GroupWait(Value):
    """The mean wait of one user's, account's or size's jobs, in seconds."""

    name: str
    jobs: int
    today: float
    point: float
    ratio: float
    """`point` over `today`, each counted as ten minutes at least."""

    @property
    def loses(self) -> bool:
        return self.ratio > _NOTICEABLE


def group_waits(today: Run, point: Run, grouping: Grouping) -> list[GroupWait]:
    """Of the scored jobs, the worst ratio first. Jobs with no user or account are left out."""
    member, names = _groups(today.workload, grouping)
    member = member[today.scored]
    counts = np.bincount(member, minlength=len(names))
    before, after = (
        np.bincount(member, _waits(run), len(names)) / np.maximum(counts, 1)
        for run in (today, point)
    )
    ratios = np.maximum(after, _FLOOR_SECONDS) / np.maximum(before, _FLOOR_SECONDS)
    return [
        GroupWait(name=names[i], jobs=counts[i], today=before[i], point=after[i], ratio=ratios[i])
        for i in np.argsort(-ratios, kind="stable")
        if names[i] and counts[i] and np.isfinite(before[i] + after[i])
    ]


def worst_ratios(today: Run, point: Run) -> dict[str, float]:
    """The metrics that bound losses. A mean of a few jobs is mostly luck, so those do not count."""
    worst = {}
    for grouping in get_args(Grouping):
        groups = group_waits(today, point, grouping)
        ratios = [group.ratio for group in groups if group.jobs >= MIN_JOBS_PER_USER]
        worst[f"worst_{grouping}_wait_ratio"] = max(ratios, default=1.0)
    return worst


def _waits(run: Run) -> Floats:
    return per_job(run, "wait")[run.scored]


def _groups(workload: Workload, grouping: Grouping) -> tuple[Ints, list[str]]:
    if grouping == "size":
        return width_classes(workload.gpus)
    numbers: dict[str, int] = {}
    member = [numbers.setdefault(name, len(numbers)) for name in getattr(workload, grouping)]
    return np.array(member, np.int64), list(numbers)
