"""Which queue, priority and flavours of a Kueue or Volcano site hold for a job."""

import math
from functools import lru_cache

from queuetune.base.amounts import format_memory
from queuetune.base.stopping import current_stop
from queuetune.base.words import counted
from queuetune.simulator.model.sites.entitlements import type_in
from queuetune.simulator.model.sites.installed import is_our_class
from queuetune.simulator.model.sites.placement import Shape, placements
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.team_flavours import (
    allowed,
    is_named,
    is_open,
    node_types,
    nodes_of,
)
from queuetune.simulator.model.sites.team_queues import (
    BESIDE_GPUS,
    ClusterQueue,
    Flavour,
    KueueSetup,
    Quota,
    VolcanoQueue,
    VolcanoSetup,
)
from queuetune.simulator.model.sites.team_shares import Shares, other_gpu_nodes

_ROUNDING = 1 + 1e-12
_IN_NO_WAY = "it has no GPUs, and shares no node or quota with the jobs that have"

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
    if site.kueue:
        return ",".join(node_types(site, gpu_type))
    if site.volcano and site.volcano.type_resources and not gpu_type:
        return ",".join(dict.fromkeys(x.type for x in other_gpu_nodes(site) if x.type))
    return gpu_type


def as_seated(site: Site, job: Shape) -> Shape:
    """What a job asks of the site's nodes, which is nothing if it runs on others."""
    if job.gpus:
        return job._replace(gpu_type=node_type(site, job.gpu_type))
    if not (site.kueue or site.volcano):
        return job._replace(gpu_type="")
    if (types := _types_without_gpus(site, job)) is None:
        return Shape("", 0, ran=job.ran)
    return job._replace(gpu_type=",".join(types))


def _types_without_gpus(site: Site, job: Shape) -> list[str] | None:
    """The node types that such a job is tied to, if any. None if it keeps off the GPU nodes."""
    if site.kueue:
        flavours = dict.fromkeys((*site.kueue.flavours, *site.kueue.flavours_in_use))
        if named := [each for each in flavours if is_named(each, job.gpu_type)]:
            types = [nodes_of(site, each) or "" for each in named]
            shared = all(each.shared_nodes for each in named)
            return (types if all(types) else []) if shared else None
    setup = site.kueue or site.volcano
    assert setup
    tied = [x.type for x in site.gpu_nodes if x.type and x.type.lower() in job.types]
    # What else it asks for, such as a pool of machines, the GPU nodes are not known to be.
    return tied or ([] if setup.shared_nodes and not job.types else None)


def takes(flavour: Flavour, gpu_type: str) -> bool:
    """In some queue. One that has the flavour which a job names keeps it there."""
    return is_open(flavour, gpu_type)


def _open_quotas(setup: KueueSetup, queue: ClusterQueue, job: Shape) -> list[tuple[Quota, Flavour]]:
    by_name = {flavour.name: flavour for flavour in setup.flavours_in_use}
    pairs = [(quota, by_name[quota.flavour]) for quota in queue.quotas]
    if job.gpus:
        names = {each.name for each in allowed(setup, [x for _, x in pairs], job.gpu_type)}
        return [pair for pair in pairs if pair[1].name in names]
    # Taints usually keep a job without GPUs out of their flavours, unless it names one.
    named = [pair for pair in pairs if is_named(pair[1], job.gpu_type)]
    plain = [pair for pair in pairs if not setup.most_of(queue, pair[0])]
    distinct = {tuple(queue.beside(pair[0])): pair for pair in reversed(named or plain or pairs)}
    return [pair for pair in pairs if pair in distinct.values()]


def charged(setup: KueueSetup, queue: ClusterQueue, job: Shape) -> Shape:
    """A job that really ran needs no more CPUs or memory than its queue can get today."""
    if not (job.ran and setup.counted):
        return job
    cuts = []
    for quota, _ in _open_quotas(setup, queue, job):
        if job.gpus <= setup.most_of(queue, quota) * _ROUNDING:
            most = {each.resource: setup.most_of(queue, each) for each in queue.beside(quota)}
            cuts.append([min(getattr(job, x), most.get(x, math.inf)) for x in BESIDE_GPUS])
    cpus, memory = max(cuts, default=(job.cpus, job.memory))
    return job._replace(cpus=cpus, memory=memory)


def usable_quotas(site: Site, queue: ClusterQueue, job: Shape) -> list[Quota]:
    """Those of a ClusterQueue's quotas under which the job could ever run."""
    current_stop().check()
    setup, seated = site.kueue, as_seated(site, job)
    assert setup
    asks = charged(setup, queue, job)

    def has_nodes(flavour: Flavour) -> bool:
        own = nodes_of(site, flavour) if job.gpus else None
        return bool(placements(site, "", seated._replace(gpu_type=own or seated.gpu_type)))

    return [
        quota
        for quota, flavour in _open_quotas(setup, queue, job)
        if not _beyond(setup, queue, quota, asks) and has_nodes(flavour)
    ]


def _beyond(setup: KueueSetup, queue: ClusterQueue, quota: Quota, job: Shape) -> str | None:
    for each in (quota, *queue.beside(quota)):
        if (amount := getattr(job, each.resource)) > setup.most_of(queue, each) * _ROUNDING:
            return _too_much(each.resource, amount, queue.name, setup.most_of(queue, each))
    return None


def _too_much(resource: str, amount: float, queue: str, most: float) -> str:
    there = format_memory(most) if resource == "memory" else f"{most:g}"
    return f"it needs {in_words(resource, amount)}, but queue {queue!r} can get {there}"


def in_words(resource: str, amount: float, flavour: str = "") -> str:
    kind = type_in(resource) or flavour
    if resource == "memory":
        return f"{format_memory(amount)} of {kind} memory".replace("  ", " ")
    return counted(amount, f"{kind} {'CPU' if resource == 'cpus' else 'GPU'}".lstrip())


def team_obstacle(site: Site, account: str, namespace: str, job: Shape) -> str | None:
    """Why the site's queues would keep a job waiting for ever, or take no notice of it."""
    setup = site.kueue or site.volcano
    if setup is None:
        return None
    index = team_of(setup, account, namespace)
    if index is None:
        named = f"its account, {account!r}, is no" if account else "it has no account to name a"
        return f"{named} queue of the site, which has no `default_queue`"
    if isinstance(setup, VolcanoSetup):
        return _volcano_obstacle(site, setup.queues[index], job)
    if not job.gpus and account in setup.cpu_queues:
        return _IN_NO_WAY
    return _kueue_obstacle(site, setup, setup.queues[index], job)


def _on_gpu_nodes(site: Site, job: Shape) -> bool:
    return any(as_seated(site, job).amounts) and (job.gpus > 0 or site.sizes_nodes)


def _kueue_obstacle(site: Site, setup: KueueSetup, queue: ClusterQueue, job: Shape) -> str | None:
    if usable := usable_quotas(site, queue, job):
        stocks = {queue.stock_of(each) for quota in usable for each in queue.beside(quota)}
        competes = stocks & setup.stocks_of_gpu_jobs or _on_gpu_nodes(site, job)
        return None if competes else _IN_NO_WAY
    quotas = [quota for quota, _ in _open_quotas(setup, queue, job)]
    if not quotas:
        return f"queue {queue.name!r} has no flavour of its GPU type, {job.gpu_type!r}"
    quotas.sort(key=lambda quota: -setup.most_of(queue, quota))
    reasons = [_beyond(setup, queue, quota, charged(setup, queue, job)) for quota in quotas]
    if all(reasons):
        return reasons[0]
    asked = (in_words(x, getattr(job, x)) for x in ("gpus", *BESIDE_GPUS) if getattr(job, x))
    return f"the nodes of the flavours that it may use cannot hold its {' and '.join(asked)}"


@lru_cache(maxsize=4)
def _shares(_identity: int, site: Site) -> Shares:
    """The identity spares comparing two large sites."""
    return Shares(site)


def _volcano_obstacle(site: Site, queue: VolcanoQueue, job: Shape) -> str | None:
    shares = _shares(id(site), site)
    asked = shares.asked(queue, job)
    for resource, amount in asked.items():
        # A type that no node has is for the nodes to explain.
        known = resource != "gpus" or shares.totals[resource]
        if known and amount > (most := shares.ceiling(queue, resource)) * _ROUNDING:
            return _too_much(resource, amount, queue.name, most)
    return None if any(asked.values()) or _on_gpu_nodes(site, job) else _IN_NO_WAY
