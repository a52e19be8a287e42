"""Plays a queue forward several times, on run times drawn from each job's distribution."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from queuetune.base.arrays import Floats, Ints
from queuetune.scheduler.cluster_spec import ClusterSpec
from queuetune.scheduler.job import JobSpec
from queuetune.simulator.estimates.assumptions import LIMIT_GRACE
from queuetune.simulator.estimates.record import Record
from queuetune.simulator.estimates.run_times import given_elapsed
from queuetune.simulator.model.job_requests import workload_asking
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.entitlements import Partition, Qos
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.workload import Workload

DRAWS = 3
ARRIVALS_FROM = 86_400.0
"""The jobs of this many seconds back are expected to arrive again, as much later."""
MOST_ARRIVALS = 100

_EFFORT_PER_JOB = 1000
_LEAST_EFFORT = 200_000
# No effort would reach the back of a very long queue. This much takes about a tenth of a second.
_MOST_EFFORT = 4_000_000
# A quote plays once for each of its widths and limits.
_MOST_EFFORT_FOR_A_NEWCOMER = 1_200_000
_INSTANT = 1e-3
_GOLDEN = (math.sqrt(5) - 1) / 2


def as_observed(settings: Settings) -> Settings:
    """For a play that starts from the jobs that really run, which may fill every node."""
    site = settings.cluster
    if not site.out_of_service:
        return settings
    return settings.replace(site=site.replace(out_of_service=0))


def at_once(settings: Settings, site: Site) -> Settings:
    """On this site, but with victims that leave in the instant in which they are chosen."""

    def hasty(entries: Mapping[str, Qos | Partition]) -> dict[str, Qos | Partition]:
        return {
            name: each.replace(grace=0, preempt_mode=each.preempt_mode and "requeue")
            for name, each in entries.items()
        }

    return settings.replace(
        site=site.replace(qos=hasty(site.qos), partitions=hasty(site.partitions))
    )


def requests(cluster: ClusterSpec, specs: Sequence[JobSpec]) -> Workload:
    """What live jobs ask for. When they came and how long they run changes from play to play."""
    return workload_asking(
        specs,
        model=[spec.model for spec in specs],
        reservation=[spec.reservation for spec in specs],
        submit_time=np.zeros(len(specs)),
        duration=np.ones(len(specs)),
        speedups=cluster.curves,
    )


def draw_totals(
    outcomes: Floats, elapsed: Floats, limit: Floats, seeds: Ints, arrivals: int
) -> Floats:
    """Whole run times: a row for each of DRAWS, then one with every job at its limit.

    Each job's draws are spread evenly over its distribution, from a place that its seed fixes.
    The last `arrivals` jobs are only expected, and take no time in the row of limits.
    """
    levels = (seeds[:, None] * _GOLDEN + np.arange(DRAWS) / DRAWS) % 1
    drawn = given_elapsed(outcomes, elapsed, limit, 0.001 + 0.998 * levels)
    longest = np.where(elapsed < limit, limit, elapsed + LIMIT_GRACE)
    longest = np.where(np.isfinite(limit), longest, drawn.max(axis=1))
    longest[len(longest) - arrivals :] = _INSTANT
    return np.vstack([drawn.T, longest])


def recent_arrivals(submit: Floats, now: float) -> slice:
    """Of the jobs submitted so far, those that are expected to arrive again."""
    first = int(np.searchsorted(submit, now - ARRIVALS_FROM, "right"))
    return slice(first, min(first + MOST_ARRIVALS, int(np.searchsorted(submit, now))))


def usage(jobs: Record, rates: Floats, half_life: float, since: float, now: float) -> Floats:
    """What each job was charged between two moments, as fair-share decays it."""
    first = np.clip(jobs["start"], since, now)
    last = np.clip(jobs["end"], first, now)
    if not (life := half_life / math.log(2)):
        return np.asarray(rates * (last - first))
    decayed = np.exp((last - now) / life) - np.exp((first - now) / life)
    return np.asarray(rates * life * decayed)


def effort_for(jobs: int, *, newcomer: bool = False) -> int:
    """What all draws together may cost."""
    most = _MOST_EFFORT_FOR_A_NEWCOMER if newcomer else _MOST_EFFORT
    return min(_LEAST_EFFORT + _EFFORT_PER_JOB * jobs, most)
