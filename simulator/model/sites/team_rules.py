"""Which queue, priority and flavours of a Kueue or Volcano site hold for a job."""

import math

from queuetune.base.stopping import current_stop
from queuetune.simulator.model.sites.installed import is_our_class
from queuetune.simulator.model.sites.placement import Shape, placements
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.team_queues import (
    ClusterQueue,
    Flavour,
    KueueSetup,
    Quota,
    VolcanoQueue,
    VolcanoSetup,
)

TeamSetup = KueueSetup | VolcanoSetup


def team_of(setup: TeamSetup, account: str, namespace: str = "") -> int | None:
    """The index of the queue that takes a job, or None if there is none."""
    current_stop().check()
    names = [queue.name for queue in setup.queues]
    wanted = account or "default"
    if wanted in names:
        return names.index(wanted)
    if isinstance(setup, KueueSetup):
        own = [f"{namespace}/{wanted}"] if namespace else []
        for name in (*own, wanted, f"/{account}"):
            if len(homes := set(setup.homes_of(name))) == 1:
                return homes.pop()
    if setup.default_queue is not None:
        return names.index(setup.default_queue)
    return 0 if len(names) == 1 else None


def own_priority(site: Site, priority_class: str, priority: float) -> float | None:
    """None for a job with no class of its own, which is the only kind that an overlay sorts."""
    setup = site.kueue or site.volcano
    assert setup
    values = {each.name: each.value for each in setup.priority_classes}
    if priority_class not in values and is_our_class(priority_class, site.installed):
        return None
    if priority and not math.isnan(priority):
        return priority
    return values.get(priority_class, 0) if priority_class else None


def node_type(site: Site, gpu_type: str) -> str:
    """A Kueue history names a job's flavour, where nodes have a GPU type."""
    for flavour in site.kueue.flavours_in_use if site.kueue else ():
        if flavour.name.lower() == gpu_type.lower():
            return flavour.gpu_type or ""
    return gpu_type


def takes(flavour: Flavour, gpu_type: str) -> bool:
    names = (flavour.name.lower(), (flavour.gpu_type or gpu_type).lower())
    return not gpu_type or gpu_type.lower() in names


def kept(quota: Quota) -> float:
    """The part that is never lent."""
    return 0.0 if quota.lend is None else quota.gpus - quota.lend


def most_of_flavour(setup: KueueSetup, queue: ClusterQueue, quota: Quota) -> float:
    """What the queue can use while its cohort is idle."""
    current_stop().check()
    if queue.cohort is None:
        return quota.gpus
    lenders = [x for x in setup.queues if x.cohort == queue.cohort and x.name != queue.name]
    lent = [each for other in lenders for each in other.quotas]
    lent += [
        each for cohort in setup.cohorts if cohort.name == queue.cohort for each in cohort.quotas
    ]
    offered = sum(each.gpus - kept(each) for each in lent if each.flavour == quota.flavour)
    return quota.gpus + min(offered, math.inf if quota.borrow is None else quota.borrow)


def usable_quotas(site: Site, queue: ClusterQueue, job: Shape) -> list[Quota]:
    """Those of a ClusterQueue's quotas under which the job could ever run."""
    assert site.kueue is not None
    flavours = {flavour.name: flavour for flavour in site.kueue.flavours_in_use}
    own_type = node_type(site, job.gpu_type)
    return [
        quota
        for quota in queue.quotas
        if takes(flavour := flavours[quota.flavour], job.gpu_type)
        and job.gpus <= most_of_flavour(site.kueue, queue, quota)
        and placements(site, "", job._replace(gpu_type=flavour.gpu_type or own_type))
    ]


def volcano_ceiling(setup: VolcanoSetup, queue: VolcanoQueue, gpus: float) -> float:
    """The queue's capability, within what the guarantees of the others leave of `gpus`."""
    left = max(gpus - sum(other.guarantee for other in setup.queues), 0) + queue.guarantee
    return min(left, gpus, math.inf if queue.capability is None else queue.capability)


def team_obstacle(site: Site, account: str, namespace: str, job: Shape) -> str | None:
    """Why the site's queues would keep a job waiting for ever, if they would."""
    setup = site.kueue or site.volcano
    if setup is None:
        return None
    index, gpu_type, gpus = team_of(setup, account, namespace), job.gpu_type, job.gpus
    if index is None:
        named = f"its account, {account!r}, is no" if account else "it has no account to name a"
        return f"{named} queue of the site, which has no `default_queue`"
    if isinstance(setup, VolcanoSetup):
        most = volcano_ceiling(setup, setup.queues[index], site.total_gpus)
    else:
        queue = setup.queues[index]
        if usable_quotas(site, queue, job):
            return None
        names = {flavour.name for flavour in setup.flavours_in_use if takes(flavour, gpu_type)}
        quotas = [quota for quota in queue.quotas if quota.flavour in names]
        if not quotas:
            return f"queue {queue.name!r} has no flavour of its GPU type, {gpu_type!r}"
        most = max(most_of_flavour(setup, queue, quota) for quota in quotas)
        if gpus <= most:
            return f"the nodes of the flavours that it may use cannot hold its {gpus:g} GPUs"
    name = setup.queues[index].name
    return f"it needs {gpus:g} GPUs, but queue {name!r} can get {most:g}" if gpus > most else None
