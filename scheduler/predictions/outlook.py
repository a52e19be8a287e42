"""Plays the backlog forward with the simulator, allowing for dependencies and start-up time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from queuetune.base.arrays import Floats
from queuetune.scheduler.backlog import Backlog, Rows
from queuetune.scheduler.cluster_spec import ClusterSpec
from queuetune.simulator.model.settings import MAX_SECONDS
from queuetune.simulator.snapshot import allocate, predict

_MAX_PASSES = 8
_SOONEST_RELEASE = 1e-6
_NEVER = 1e30


@dataclass(frozen=True)
class Outlook:
    """Seconds from `now` until each row next holds GPUs, and until it finishes."""

    now: float
    rows: Rows
    wait: Floats
    remaining: Floats

    @cached_property
    def _by_id(self) -> np.ndarray:
        return np.argsort(self.rows["id"], kind="stable")

    def place(self, job_id: int) -> int:
        return int(self._by_id[np.searchsorted(self.rows["id"], job_id, sorter=self._by_id)])


def decide(spec: ClusterSpec, backlog: Backlog, rows: Rows, now: float, startup: float) -> Floats:
    """The GPUs that each row should hold."""
    release = np.where(np.isinf(rows["released"]), _NEVER, 0.0)
    gpus = allocate(backlog.snapshot(rows, now, startup, release), spec.config, spec.settings)
    if spec.backend == "ray" and spec.mode == "elastic":
        return whole_gpus(gpus, rows["allocation"])
    return gpus


def whole_gpus(wanted: Floats, present: Floats) -> Floats:
    """Round by largest remainder, leaning to the present widths, since a change is a restart."""
    whole = np.floor(wanted + 1e-6)
    remainder = wanted - whole
    claim = np.where(remainder > 1e-6, remainder + 0.5 * (present > whole), -1.0)
    spare = int(wanted.sum() - whole.sum() + 1e-6)
    whole[np.argsort(-claim, kind="stable")[:spare]] += 1
    return whole


def look_ahead(
    spec: ClusterSpec,
    backlog: Backlog,
    rows: Rows,
    now: float,
    startup: float,
    dependencies: Mapping[int, Sequence[int]],
) -> Outlook:
    """`dependencies` gives the open ones of each blocked row."""
    settings = spec.settings
    if startup:
        settings = settings.replace(restart_cost=min(spec.restart_cost + startup, MAX_SECONDS))

    earliest = np.maximum(rows["not_before"] - now, 0)

    def play(release: Floats) -> tuple[Floats, Floats]:
        release = np.maximum(release, earliest)
        return predict(backlog.snapshot(rows, now, startup, release), spec.config, settings)

    if dependencies:
        wait, remaining = _play_with_dependencies(play, rows, dependencies)
    else:
        wait, remaining = play(np.zeros(len(rows)))
    return Outlook(now, rows, np.minimum(wait, _NEVER), np.minimum(remaining, _NEVER))


def _play_with_dependencies(
    play: Callable[[Floats], tuple[Floats, Floats]],
    rows: Rows,
    dependencies: Mapping[int, Sequence[int]],
) -> tuple[Floats, Floats]:
    """A blocked job arrives when its dependencies finish, which its arrival may in turn delay.

    So play, move each arrival to where its dependencies ended, and repeat until none moves.
    """
    place = {job: index for index, job in enumerate(rows["id"].tolist())}
    # A job can depend only on older ones, so the order of ids is an order of the graph.
    graph = [
        (place[job], [place[id_] for id_ in dependencies[job]]) for job in sorted(dependencies)
    ]
    blocked = np.isinf(rows["released"])
    wait, remaining = play(np.where(blocked, _NEVER, 0.0))
    release = np.zeros(len(rows))
    wait[blocked], remaining[blocked] = 0.0, (rows["predicted"] / rows["full_rate"])[blocked]
    for passes in range(_MAX_PASSES + 1):
        moved, finish = release.tolist(), remaining.tolist()
        for job, earlier in graph:
            arrival = max(_SOONEST_RELEASE, *[finish[index] for index in earlier])
            finish[job] += arrival - moved[job]
            moved[job] = arrival
        if passes == _MAX_PASSES or np.allclose(moved, release, rtol=1e-12, atol=1e-10):
            break
        release = np.array(moved)
        wait, remaining = play(release)
    return wait + (np.array(moved) - release), np.array(finish)
