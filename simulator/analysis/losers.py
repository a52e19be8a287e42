"""Who waits longer, or less, under one policy than under another: by user, account and job size."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from queuetune.base.arrays import Flags, Floats, Ints
from queuetune.base.value import Value
from queuetune.simulator.analysis.gains import replica_margin
from queuetune.simulator.analysis.intervals import BLOCKS
from queuetune.simulator.analysis.metrics import MIN_JOBS_PER_USER, per_job
from queuetune.simulator.analysis.stability import width_classes
from queuetune.simulator.model.run import Run
from queuetune.simulator.model.workload import Workload

Grouping = Literal["user", "account", "size"]
# Nobody minds four minutes in place of one, so shorter mean waits count as this long.
_FLOOR_SECONDS = 600.0
_NOTICEABLE = 1.05
# The chance that luck alone makes any user look like a loser; likewise any account or size.
_NAMING_DOUBT = 0.01
# The chance that one group's loss is overstated, and Student's t for it over the stretches.
_DOUBT, _STRETCH_ERRORS = 0.05, 1.8


class GroupWait(Value):
    """The mean wait of one user's, account's or size's jobs, in seconds, over the replicas."""

    name: str
    jobs: int
    today: float
    point: float
    ratio: float
    """`point` over `today`, each counted as ten minutes at least."""
    low: float
    """What `ratio` is at least, with 95% confidence."""
    loses: bool
    """Whether the group has ten jobs, and waits over 5% longer and beyond noise."""
    high: float
    """What `ratio` is at most, with 95% confidence."""
    gains: bool
    """The reverse of `loses`."""


class Losses(NamedTuple):
    """The fields of `GroupWait`, for all groups at once."""

    jobs: Ints
    today: Floats
    point: Floats
    ratio: Floats
    low: Floats
    loses: Flags
    high: Floats
    gains: Flags


def group_waits(
    today: Sequence[Run], point: Sequence[Run], grouping: Grouping, delay: str = "wait"
) -> list[GroupWait]:
    """Of the scored jobs, the worst ratio first. Jobs with no user or account are left out.

    Each side has one run for each replica. `delay` is the per-job metric that stands for waiting.
    """
    member, names = groups_of(today[0].workload, grouping)
    found = losses(member[today[0].scored], delays(today, delay), delays(point, delay))
    return [
        GroupWait(name=names[i], **{x: getattr(found, x)[i] for x in Losses._fields})
        for i in np.argsort(-found.ratio, kind="stable")
        if found.jobs[i] and np.isfinite(found.today[i] + found.point[i])
    ]


def delays(runs: Sequence[Run], delay: str) -> Floats:
    """Of the scored jobs, with a row for each replica."""
    return np.array([per_job(run, delay)[run.scored] for run in runs])


def losses(member: Ints, today: Floats, point: Floats) -> Losses:
    """By group. `member` is negative for a job that is in none."""
    sides = today[:, member >= 0], point[:, member >= 0]
    member = member[member >= 0]
    counts = np.bincount(member)
    before, after = (
        np.array([np.bincount(member, row) for row in side]) / np.maximum(counts, 1)
        for side in sides
    )
    testable = (counts >= MIN_JOBS_PER_USER) & np.isfinite(before + after).all(axis=0)
    with np.errstate(invalid="ignore", over="ignore", divide="ignore"):
        was, now = before.mean(axis=0), after.mean(axis=0)
        ratios = np.maximum(now, _FLOOR_SECONDS) / np.maximum(was, _FLOOR_SECONDS)
        floored = np.maximum(before, _FLOOR_SECONDS), np.maximum(after, _FLOOR_SECONDS)
        by_stretch = _stretch_margin(member, counts, *(side.mean(axis=0) for side in sides))
        # Of many groups, one is unlucky. So it takes more to be named than to bound one's loss.
        own, of_all = (
            np.exp(np.hypot(replica_margin(*floored, doubt), by_stretch))
            for doubt in (_DOUBT, _NAMING_DOUBT / max(testable.sum(), 1))
        )
        loses, gains = (
            testable & (x > np.maximum(of_all, _NOTICEABLE)) for x in (ratios, 1 / ratios)
        )
        return Losses(counts, was, now, ratios, ratios / own, loses, ratios * own, gains)


def _stretch_margin(member: Ints, counts: Ints, before: Floats, after: Floats) -> Floats:
    """For each group, how far the logarithm of its ratio rests on one stretch of its own jobs."""
    order = np.argsort(member, kind="stable")
    place = np.empty(len(member), np.int64)
    place[order] = np.arange(len(member)) - (np.cumsum(counts) - counts)[member[order]]
    cells = member * BLOCKS + place * BLOCKS // counts[member]
    was, now = (
        np.bincount(cells, side + _FLOOR_SECONDS, len(counts) * BLOCKS).reshape(-1, BLOCKS)
        for side in (before, after)
    )
    shifts = now / now.sum(axis=1, keepdims=True) - was / was.sum(axis=1, keepdims=True)
    return np.asarray(_STRETCH_ERRORS * np.sqrt((shifts**2).sum(axis=1) * BLOCKS / (BLOCKS - 1)))


def groups_of(workload: Workload, grouping: Grouping) -> tuple[Ints, list[str]]:
    """Each job's group, or -1 if it has no user or account; and the groups' names."""
    if grouping == "size":
        return width_classes(workload.gpus)
    numbers = {"": -1}
    member = [numbers.setdefault(name, len(numbers) - 1) for name in getattr(workload, grouping)]
    return np.array(member, np.int64), list(numbers)[1:]
