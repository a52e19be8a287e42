"""Whether the model can tell when a waiting job starts, given why its scheduler says it waits."""

import math
from collections.abc import Callable
from functools import lru_cache
from operator import attrgetter
from typing import Any

from queuetune.scheduler.cluster import Cluster
from queuetune.scheduler.cluster_spec import ClusterSpec
from queuetune.scheduler.job import Job, JobSpec
from queuetune.scheduler.mirror.reasons import Cause, cause_of
from queuetune.scheduler.obstacles import Obstacles
from queuetune.scheduler.site_terms import SiteTerms
from queuetune.simulator.model.admission import obstacle
from queuetune.simulator.model.job_requests import ASKED
from queuetune.simulator.model.sites.entitlements import type_in
from queuetune.traces.queues.queue_state import QueuedJob

NEVER = math.inf
"""As an earliest start or end: nobody can say when."""
# Slurm shows a start that it has missed as now.
_TELLING_SECONDS = 60.0
_REMEMBERED_REQUESTS = 50_000
_request_of = attrgetter("gpus", *(name for name in ASKED if name not in ("name", "time_limit")))


class Prospects:
    """For the cluster as it is now, with the jobs that run taken in."""

    def __init__(self, cluster: Cluster, at: float) -> None:
        self._spec, self._at, self._obstacles = cluster.spec, at, Obstacles(cluster)
        self._free = cluster.spec.gpus - cluster.gpus_in_use
        self._refusal = refusals(cluster.spec)

    def earliest(self, job: Job, given: QueuedJob) -> float:
        """The earliest start that plays would not find by themselves: 0, a time, or NEVER."""
        cause = cause_of(given.reason)
        # When a reservation lets its own jobs start is not modelled.
        if given.state == "held" or cause.kind == "person" or given.reservation:
            return NEVER
        if self._refusal(job.spec):
            # Plays leave it out, so they have no times for it.
            return NEVER
        begins = given.not_before or 0.0
        if cause.kind == "modelled" or self._is_modelled(job, given, cause):
            return begins
        start = own_start(given, self._at)
        if start == NEVER and cause.kind == "crowded":
            return begins
        return max(begins, start)

    def _is_modelled(self, job: Job, given: QueuedJob, cause: Cause) -> bool:
        match cause.kind:
            case "begin":
                return given.not_before is not None
            case "dependency":
                return bool(given.after) or given.not_before is not None
            case "cap":
                return bool(binding_cap(self._obstacles, job, cause))
            case "taken" | "crowded" if job.spec.gpus > self._free:
                return True
            case "reserved" | "taken" | "crowded":
                return bool(self._obstacles.reservation(job, wholly=False))
            case "unknown":
                # Other schedulers give sentences, and say `held` of what cannot run.
                return self._spec.watched != "slurm"
        return False


def own_start(given: QueuedJob, at: float) -> float:
    start = given.scheduler_start
    return start if start and start > at + _TELLING_SECONDS else NEVER


def binding_cap(obstacles: Obstacles, job: Job, cause: Cause) -> str | None:
    """In words, the site's cap that keeps the job back, if it is on what the scheduler names."""
    assert cause.cap
    for capped, words in obstacles.caps(job).items():
        if ("gpus" if type_in(capped) else capped) == cause.cap.resource.lower():
            return words
    return None


def refusals(cluster: ClusterSpec) -> Callable[[JobSpec], str | None]:
    """Gives the reason why the site would never start a job, if there is one."""
    return _refusals(cluster.terms) if cluster.site else lambda _: None


@lru_cache(4)
def _refusals(terms: SiteTerms) -> Callable[[JobSpec], str | None]:
    known: dict[Any, str | None] = {}
    site, allowed = terms.site, terms.site.least_max_wall

    def refusal(job: JobSpec) -> str | None:
        # Leaving out a limit that cannot matter makes more jobs alike.
        limit = job.time_limit if job.time_limit and job.time_limit > allowed else 0
        if (why := known.get(key := (_request_of(job), limit), "")) == "":
            if len(known) >= _REMEMBERED_REQUESTS:
                known.clear()
            request = terms.request(job, ran=False)._replace(time_limit=limit)
            why = known[key] = obstacle(site, request)
        return why

    return refusal
