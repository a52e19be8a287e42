"""What a cluster that runs its own queue should change now."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from queuetune.scheduler.backlog import holding
from queuetune.scheduler.job import Job
from queuetune.scheduler.predictions.outlook import Plays
from queuetune.scheduler.predictions.present import Present


class Decision(NamedTuple):
    """By job id, and only what differs from the present."""

    allocations: dict[int, float]
    chosen: dict[int, float | None]
    """Since when a job has been a victim."""
    cancelled: list[int]


def decision(present: Present, engaged: Mapping[int, Job]) -> Decision:
    rows, made = present.rows, Decision({}, {}, [])
    if present.spec.terms.preempts:
        present = _without_victims(present, engaged, made)
    wanted = Plays(present).decide()
    changed = np.abs(wanted - rows["allocation"]) > 1e-12
    made.allocations.update(
        zip(rows["id"][changed].tolist(), wanted[changed].tolist(), strict=True)
    )
    return made


def _without_victims(present: Present, engaged: Mapping[int, Job], made: Decision) -> Present:
    """A play forgets whom it chose, so the cluster itself counts their grace times down."""
    rows, now = present.rows.copy(), present.now
    ousted = (holding(rows, now) > 0) & (Plays(present).decide(at_once=True) == 0)
    victims = dict(zip(rows["id"][ousted].tolist(), np.flatnonzero(ousted), strict=True))
    for id_, job in engaged.items():
        since = job.state.chosen
        fate = id_ in victims and present.spec.terms.of(job.spec).fate
        if bool(fate) != (since is not None):
            since = made.chosen[id_] = now if fate else None
        if fate and since is not None and since + fate.grace <= now:
            rows["held"][victims[id_]] = rows["allocation"][victims[id_]] = 0
            made.cancelled.extend([id_] if fate.mode == "cancel" and job.running else [])
    return replace(present, rows=rows)
