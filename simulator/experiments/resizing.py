"""A site with more or fewer GPUs."""

from collections import defaultdict
from collections.abc import Sequence

from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.team_queues import (
    ClusterQueue,
    Cohort,
    KueueSetup,
    Quota,
    VolcanoSetup,
)
from queuetune.simulator.model.targets import apportion


def resized(site: Site, factor: float) -> Site:
    """With more or fewer nodes of each kind. Team quotas follow, and Slurm's caps stay.

    GPUs that are in nobody's quota would stand idle, and a quota beyond the nodes is no quota.
    """
    grown = _with_nodes(site, factor)
    overall = grown.total_gpus / site.total_gpus
    if site.volcano:
        return grown.replace(volcano=_volcano(site.volcano, overall))
    if not site.kueue:
        return grown
    factors = {}
    for flavour in site.kueue.flavours_in_use:
        before, after = (_gpus_of(each, flavour.gpu_type) for each in (site, grown))
        factors[flavour.name] = after / before if before else overall
    return grown.replace(kueue=_kueue(site.kueue, factors))


def _with_nodes(site: Site, factor: float) -> Site:
    site = site.replace(out_of_service=min(site.out_of_service, int(site.out_of_service * factor)))
    if not site.nodes:
        return site.replace(gpus=round(site.total_gpus * factor))
    nodes = [group.replace(count=max(round(group.count * factor), 1)) for group in site.nodes]
    return site.replace(gpus=None, nodes=nodes)


def _gpus_of(site: Site, gpu_type: str | None) -> int:
    groups = (x for x in site.nodes if gpu_type and (x.type or "").lower() == gpu_type.lower())
    return sum(group.count * group.gpus for group in groups)


def _kueue(setup: KueueSetup, factors: dict[str, float]) -> KueueSetup:
    owners: list[ClusterQueue | Cohort] = [*setup.queues, *setup.cohorts]
    held = defaultdict(list)
    for owner in owners:
        for quota in owner.quotas:
            held[quota.flavour].append(quota.gpus)
    shares = {name: iter(_shared_out(gpus, factors.get(name, 1))) for name, gpus in held.items()}

    def scaled(quota: Quota) -> Quota:
        gpus, factor = next(shares[quota.flavour]), factors.get(quota.flavour, 1)
        borrow, lend = (_scaled(limit, factor) for limit in (quota.borrow, quota.lend))
        return quota.replace(gpus=gpus, borrow=borrow, lend=lend and min(lend, gpus))

    changed = [owner.replace(quotas=list(map(scaled, owner.quotas))) for owner in owners]
    return setup.replace(queues=changed[: len(setup.queues)], cohorts=changed[len(setup.queues) :])


def _volcano(setup: VolcanoSetup, factor: float) -> VolcanoSetup:
    deserved = _shared_out([queue.deserved for queue in setup.queues], factor)
    guarantees = _shared_out([queue.guarantee for queue in setup.queues], factor)
    queues = [
        queue.replace(deserved=share, guarantee=kept, capability=_scaled(queue.capability, factor))
        for queue, share, kept in zip(setup.queues, deserved, guarantees, strict=True)
    ]
    return setup.replace(queues=queues)


def _shared_out(amounts: Sequence[float], factor: float) -> Sequence[float]:
    """Whole amounts stay whole, and their sum grows by the factor."""
    total = sum(amounts)
    if not total or any(amount % 1 for amount in amounts):
        return [amount * factor for amount in amounts]
    return apportion([amount / total for amount in amounts], round(total * factor), least=0)


def _scaled(limit: float | None, factor: float) -> float | None:
    return None if limit is None else _shared_out([limit], factor)[0]
