"""Whether a site would ever start a job, and why not."""

import math
from bisect import bisect_left
from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from queuetune.base.amounts import format_memory
from queuetune.base.arrays import Flags
from queuetune.base.words import counted, listed
from queuetune.simulator.model.sites.entitlements import type_in
from queuetune.simulator.model.sites.placement import Shape, placements, usable_groups
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.site_rules import JobRules, asked_of, job_rules, partitions_of
from queuetune.simulator.model.sites.team_rules import as_seated, team_obstacle
from queuetune.simulator.model.workload import Workload

_REMEMBERED_REQUESTS = 20_000


class Request(NamedTuple):
    user: str
    account: str
    qos: str
    partition: str
    shape: Shape
    time_limit: float
    """0 if it cannot keep the job from starting."""


def shapes_of(jobs: Workload, site: Site) -> list[Shape]:
    """Without what the site takes no notice of, so that more jobs are alike."""
    none = np.zeros(len(jobs))
    amounts = (getattr(jobs, x) if x in site.counted else none for x in ("cpus", "memory"))
    numbers = (np.nan_to_num(x).tolist() for x in (jobs.gpus, jobs.nodes, *amounts))
    ran = np.isfinite(jobs.recorded_start).tolist()
    return list(map(Shape._make, zip(jobs.gpu_type, *numbers, ran, strict=True)))


def binding_limits(jobs: Workload, site: Site) -> list[float]:
    """Time limits, or 0. A job that really ran had its limit raised, or the maximum was another."""
    binds = np.isnan(jobs.recorded_start) & (jobs.time_limit > site.least_max_wall)
    return list(np.where(binds, jobs.time_limit, 0).tolist())


def requests_of(jobs: Workload, site: Site) -> list[Request]:
    owners = (jobs.user, jobs.account, jobs.qos, jobs.partition)
    rows = zip(*owners, shapes_of(jobs, site), binding_limits(jobs, site), strict=True)
    return list(map(Request._make, rows))


def never_admitted(workload: Workload, site: Site) -> Flags:
    """The jobs that the site's nodes or caps would keep waiting for ever."""
    if site.model_fields_set == {"gpus"}:
        return workload.gpus > site.total_gpus
    return np.fromiter(map(_refusals(site), requests_of(workload, site)), bool, len(workload))


def why_never_admitted(workload: Workload, row: int, site: Site) -> str:
    (request,) = requests_of(workload.take(slice(row, row + 1)), site)
    why = obstacle(site, request) or "it is wider than the share of its installed queue"
    return f"Job {workload.job_id[row]!r} could never start: {why}"


def widest(site: Site, job: Request) -> float:
    """The most GPUs, up to its own, that the job could have on any number of nodes. 0 if none."""
    shape = job.shape._replace(nodes=0)

    def refused(gpus: float) -> bool:
        part = gpus / shape.gpus if shape.gpus else 1
        narrow = shape._replace(gpus=gpus, cpus=shape.cpus * part, memory=shape.memory * part)
        return bool(obstacle(site, job._replace(shape=narrow)))

    if not refused(shape.gpus):
        return shape.gpus
    return bisect_left(range(1, math.ceil(shape.gpus)), True, key=refused)


def submitters_rules(jobs: Workload, site: Site) -> list[JobRules]:
    """One for each user, account, QOS and partition that some job has together."""
    owners = set(zip(jobs.user, jobs.account, jobs.qos, jobs.partition, strict=True))
    return [job_rules(site, *owner) for owner in owners]


def widest_admitted(jobs: Workload, site: Site) -> float:
    """The most GPUs that the site's size and caps allow one job of these submitters."""
    most = max(rules.most_gpus for rules in submitters_rules(jobs, site))
    return min(most, site.total_gpus - site.out_of_service)


def obstacle(
    site: Site, job: Request, rules_of: Callable[..., JobRules] | None = None
) -> str | None:
    """Of several partitions, any will do. If none does, the first says why."""
    if reason := team_obstacle(site, job.account, job.user, job.shape):
        return reason
    shape = as_seated(site, job.shape)
    rules_of = rules_of or partial(job_rules, site)
    reasons = [
        _limit_passed(rules, shape, job.time_limit) or _no_nodes(site, rules.partition, shape)
        for name in partitions_of(site, job.partition)
        for rules in [rules_of(job.user, job.account, job.qos, name)]
    ]
    return reasons[0] if all(reasons) else None


# A live cluster asks about the same requests for every prediction.
@lru_cache(maxsize=4)
def _refusals(site: Site) -> Callable[[Request], bool]:
    rules = lru_cache(_REMEMBERED_REQUESTS)(partial(job_rules, site))
    return lru_cache(_REMEMBERED_REQUESTS)(lambda request: bool(obstacle(site, request, rules)))


def amount_in_words(resource: str, amount: float) -> str:
    if resource == "memory":
        return f"{format_memory(amount)} of memory"
    noun = {"jobs": "job", "gpus": "GPU", "cpus": "CPU"}.get(resource)
    return counted(amount, noun or f"{type_in(resource)} GPU")


def _limit_passed(rules: JobRules, job: Shape, time_limit: float) -> str | None:
    if job.gpus > rules.most_gpus:
        return f"it needs {job.gpus:g} GPUs, but its caps allow {rules.most_gpus:g}"
    if time_limit > rules.max_wall:
        asked, allowed = (counted(x / 3600, "hour") for x in (time_limit, rules.max_wall))
        return f"its time limit is {asked}, but it may ask for at most {allowed}"
    for cap in rules.caps.values():
        for resource, most in cap.items():
            if (amount := asked_of(resource, job)) > most and (resource == "jobs" or not job.ran):
                needed, allowed = (amount_in_words(resource, x) for x in (amount, most))
                return f"it needs {needed}, but its caps allow {allowed}"
    return None


def _no_nodes(site: Site, partition: str, job: Shape) -> str | None:
    if placements(site, partition, job):
        return None
    if not usable_groups(site, partition, ""):
        known = listed(sorted(name for group in site.nodes for name in group.partitions))
        return f"no node is in its partition, {partition!r}; the site has {known}"
    if not usable_groups(site, partition, job.gpu_type):
        return f"no node that it may use has its GPU type, {job.gpu_type!r}"
    if not site.nodes:
        return f"it needs {job.gpus:g} GPUs, but the cluster has {site.node_groups[0].gpus}"
    spread = f" on {counted(job.nodes, 'node')}" if job.nodes else ""
    if job.gpus and not placements(site, partition, job._replace(cpus=0, memory=0)):
        return f"it needs {job.gpus:g} GPUs{spread}, which is more than it can get"
    asked = (amount_in_words(x, getattr(job, x)) for x in ("cpus", "memory") if getattr(job, x))
    return f"it needs {' and '.join(asked)}{spread}, which is more than its nodes have"
