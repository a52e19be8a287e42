"""A site with more or fewer GPUs."""

from collections import defaultdict
from collections.abc import Sequence

from queuetune.simulator.model.sites.setting_table import SETTINGS, Place
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.site_change import SiteChange, values_of
from queuetune.simulator.model.targets import apportion


def resized(site: Site, factor: float) -> Site:
    """With more or fewer nodes of each kind. Teams' quotas and limits follow; Slurm's caps stay.

    GPUs that are in nobody's quota would stand idle, and a quota beyond the nodes is no quota.
    """
    grown = _with_nodes(site, factor)
    overall = grown.total_gpus / site.total_gpus
    by_flavour = {}
    for flavour in site.kueue.flavours_in_use if site.kueue else ():
        before, after = (_gpus_of(each, flavour.gpu_type) for each in (site, grown))
        by_flavour[flavour.name] = after / before if before else overall
    amounts: dict[Place, float] = {}
    for together in _amounts_that_grow(site):
        flavour_name = next(iter(together))[-2]
        grew = _shared_out(list(together.values()), by_flavour.get(flavour_name, overall))
        amounts |= zip(together, grew, strict=True)
    for place in amounts:
        if place[-1] == "lend":
            amounts[place] = min(amounts[place], amounts[*place[:-1], "gpus"])
    return SiteChange(amounts).applied_to(grown)


def _amounts_that_grow(site: Site) -> list[dict[Place, float]]:
    """Quotas of one kind and flavour stand together, since they divide the same GPUs."""
    found: defaultdict[Place, dict[Place, float]] = defaultdict(dict)
    for setting in SETTINGS:
        if setting.unit == "gpus" and setting.steps[0] == site.scheduler:
            for place, gpus in values_of(site, setting).items():
                kind = place[-2:] if site.kueue else place[-1:]
                if gpus is not None:
                    found[kind if setting.group == "quotas" else place][place] = gpus
    return list(found.values())


def _with_nodes(site: Site, factor: float) -> Site:
    site = site.replace(out_of_service=min(site.out_of_service, int(site.out_of_service * factor)))
    if not site.nodes:
        return site.replace(gpus=round(site.total_gpus * factor))
    nodes = [group.replace(count=max(round(group.count * factor), 1)) for group in site.nodes]
    return site.replace(gpus=None, nodes=nodes)


def _gpus_of(site: Site, gpu_type: str | None) -> int:
    groups = (x for x in site.nodes if gpu_type and (x.type or "").lower() == gpu_type.lower())
    return sum(group.count * group.gpus for group in groups)


def _shared_out(amounts: Sequence[float], factor: float) -> Sequence[float]:
    """Whole amounts stay whole, and their sum grows by the factor."""
    total = sum(amounts)
    if not total or any(amount % 1 for amount in amounts):
        return [amount * factor for amount in amounts]
    return apportion([amount / total for amount in amounts], round(total * factor), least=0)
