"""Says what a job is waiting for."""

import math
from collections import Counter

from queuetune.scheduler.cluster import Cluster
from queuetune.scheduler.job import Job
from queuetune.scheduler.mirror.explanations import cap_words
from queuetune.scheduler.predictions.outlook import Outlook
from queuetune.scheduler.views import WaitingFor
from queuetune.simulator.model.sites.site_rules import job_rules

NAMED_JOBS = 10


def waiting_for(cluster: Cluster, job: Job, outlook: Outlook) -> WaitingFor:
    state, spec, rows = job.state, cluster.spec, outlook.rows
    if state.open_dependencies:
        first, *rest = state.open_dependencies
        more = f" and {len(rest):,} more" if rest else ""
        return WaitingFor(
            reason="dependencies",
            message=f"It depends on job {first}{more}.",
            jobs=tuple(state.open_dependencies[:NAMED_JOBS]),
        )
    if state.allocation > 0:
        starter = "Ray" if spec.backend == "ray" else "its scheduler"
        return WaitingFor(reason="start", message=f"It has GPUs; {starter} has yet to start it.")
    if cap := _cap_in_the_way(cluster, job):
        return WaitingFor(reason="limit", message=cap)

    queue = state.queue_name
    earlier = rows[: outlook.place(job.id)]
    in_queue = earlier["queue"] == state.queue
    ahead = earlier["id"][in_queue & (earlier["allocation"] == 0)]
    if len(ahead):
        count = "1 job waits" if len(ahead) == 1 else f"{len(ahead):,} jobs wait"
        return WaitingFor(
            reason="queue",
            message=f"{count} ahead of it{'' if spec.site else f' in queue {queue}'}.",
            jobs=tuple(ahead[:NAMED_JOBS].tolist()),
        )
    if spec.mode == "elastic":
        holders = earlier["id"][in_queue]
        if len(holders):
            message = f"Earlier jobs use all of queue {queue}'s share."
        else:
            message = f"Queue {queue}'s share is less than one GPU."
        return WaitingFor(reason="gpus", message=message, jobs=tuple(holders[:NAMED_JOBS].tolist()))
    free = max(spec.gpus - float(rows["allocation"].sum()), 0)
    if job.spec.gpus <= free + 1e-9:
        message = "The free GPUs are kept for a job of another queue."
        if spec.site:
            message = "The free GPUs are on nodes that it cannot use, or are kept for another job."
        return WaitingFor(reason="reservation", message=message)
    holding = rows["allocation"] > 0
    soonest = rows["id"][holding][outlook.remaining[holding].argsort(kind="stable")]
    return WaitingFor(
        reason="gpus",
        message=f"It needs {job.spec.gpus:g} of {spec.gpus} GPUs, with {round(free, 3):g} free.",
        jobs=tuple(soonest[:NAMED_JOBS].tolist()),
    )


def _cap_in_the_way(cluster: Cluster, job: Job) -> str | None:
    spec, site, queue = cluster.spec, cluster.spec.rules, job.state.queue
    if (most := spec.config.most_gpus(spec.gpus)[queue]) < math.inf:
        used = sum(x.spec.gpus for x in cluster.engaged.values() if x.state.queue == queue)
        if used + job.spec.gpus > most:
            return cap_words(f"Queue {job.state.queue_name} has", gpus=used, more=job.spec.gpus)
    caps = {x: cap for x, cap in job_rules(site, *_owner(job)).caps.items() if cap.limits}
    jobs: Counter[tuple[str, ...]] = Counter()
    gpus: dict[tuple[str, ...], float] = {}
    for other in cluster.engaged.values() if caps else ():
        owner = _owner(other)
        jobs[owner] += 1
        gpus[owner] = gpus.get(owner, 0) + other.spec.gpus
    for counter, cap in caps.items():
        kind, *_, name = counter
        if kind in ("user", "member", "qos user"):
            who, owners = "You have", [owner for owner in jobs if owner[0] == name]
        elif kind == "qos total":
            who, owners = f"QOS {counter[1]} has", list(jobs)
        else:
            who, owners = f"Account {name} has", list(jobs)
        owners = [owner for owner in owners if counter in job_rules(site, *owner).caps]
        running, held = sum(jobs[one] for one in owners), sum(gpus[one] for one in owners)
        if cap.jobs is not None and running >= cap.jobs:
            return cap_words(who, jobs=running)
        if cap.gpus is not None and held + job.spec.gpus > cap.gpus:
            return cap_words(who, gpus=held, more=job.spec.gpus)
    return None


def _owner(job: Job) -> tuple[str, ...]:
    return job.spec.user, job.spec.account, job.spec.qos, job.spec.partition
