"""Says what a job is waiting for."""

import math
from collections import defaultdict
from collections.abc import Iterable
from itertools import islice

from queuetune.scheduler.cluster import Cluster
from queuetune.scheduler.job import Job
from queuetune.scheduler.mirror.explanations import cap_words, dependency_words
from queuetune.scheduler.predictions.outlook import Outlook
from queuetune.scheduler.views import WaitReason
from queuetune.simulator.model.sites.site_rules import job_rules

NAMED_JOBS = 10
Why = tuple[WaitReason | None, str, tuple[int, ...]]
"""A reason, a message, and the first few jobs that are waited for."""


def why_it_waits(cluster: Cluster, job: Job, outlook: Outlook) -> Why:
    state, spec, rows = job.state, cluster.spec, outlook.rows
    if awaited := state.open_dependencies:
        return "dependencies", f"{dependency_words(awaited[0], len(awaited))}.", _few(awaited)
    if state.allocation > 0:
        starter = "Ray" if spec.backend == "ray" else "its scheduler"
        return "start", f"It has GPUs; {starter} has yet to start it.", ()
    if cap := _cap_in_the_way(cluster, job):
        return "limit", cap, ()

    queue, earlier = state.queue_name, rows[: outlook.places[job.id]]
    in_queue = earlier["queue"] == state.queue
    if len(ahead := earlier["id"][in_queue & (earlier["allocation"] == 0)]):
        count = "1 job waits" if len(ahead) == 1 else f"{len(ahead):,} jobs wait"
        where = "" if spec.site else f" in queue {queue}"
        return "queue", f"{count} ahead of it{where}.", _few(ahead)
    if spec.mode == "elastic":
        if len(holders := earlier["id"][in_queue]):
            return "gpus", f"Earlier jobs use all of queue {queue}'s share.", _few(holders)
        return "gpus", f"Queue {queue}'s share is less than one GPU.", ()
    free = max(spec.gpus - float(rows["allocation"].sum()), 0)
    if job.spec.gpus <= free + 1e-9:
        message = "The free GPUs are kept for a job of another queue."
        if spec.site:
            message = "The free GPUs are on nodes that it cannot use, or are kept for another job."
        return "reservation", message, ()
    holding = rows["allocation"] > 0
    soonest = rows["id"][holding][outlook.remaining[holding].argsort(kind="stable")]
    message = f"It needs {job.spec.gpus:g} of {spec.gpus} GPUs, with {round(free, 3):g} free."
    return "gpus", message, _few(soonest)


def _few(ids: Iterable[int]) -> tuple[int, ...]:
    return tuple(map(int, islice(ids, NAMED_JOBS)))


def _cap_in_the_way(cluster: Cluster, job: Job) -> str | None:
    spec, site, queue = cluster.spec, cluster.spec.rules, job.state.queue
    if (most := spec.in_force.most_gpus(spec.gpus)[queue]) < math.inf:
        used = sum(x.spec.gpus for x in cluster.engaged.values() if x.state.queue == queue)
        if used + job.spec.gpus > most:
            return cap_words(f"Queue {job.state.queue_name} has", gpus=used, more=job.spec.gpus)
    caps = {x: cap for x, cap in job_rules(site, *_owner(job)).caps.items() if cap}
    widths = defaultdict(list)
    for other in cluster.engaged.values() if caps else ():
        widths[_owner(other)].append(other.spec.gpus)
    for counter, cap in caps.items():
        kind, *_, name = counter
        if kind in ("user", "member", "qos user"):
            who, owners = "You have", [owner for owner in widths if owner[0] == name]
        elif kind == "qos total":
            who, owners = f"QOS {counter[1]} has", list(widths)
        else:
            who, owners = f"Account {name} has", list(widths)
        held = [x for one in owners if counter in job_rules(site, *one).caps for x in widths[one]]
        if len(held) >= cap.get("jobs", math.inf):
            return cap_words(who, jobs=len(held))
        if sum(held) + job.spec.gpus > cap.get("gpus", math.inf):
            return cap_words(who, gpus=sum(held), more=job.spec.gpus)
    return None


def _owner(job: Job) -> tuple[str, ...]:
    return job.spec.user, job.spec.account, job.spec.qos, job.spec.partition
