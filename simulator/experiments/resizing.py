"""A site with more or fewer GPUs."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Literal, TypeVar

import numpy as np

from queuetune.base.value import Value
from queuetune.simulator.model.names import MAX_CPUS, MAX_GPUS, MAX_MEMORY
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.nodes import MAX_NODES, NodeGroup
from queuetune.simulator.model.sites.setting_table import SETTINGS, Place
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.site_change import SiteChange, values_of
from queuetune.simulator.model.sites.team_flavours import nodes_of
from queuetune.simulator.model.sites.team_queues import BESIDE_GPUS, ClusterQueue, Cohort
from queuetune.simulator.model.targets import apportion
from queuetune.simulator.model.workload import Workload

Unit = Literal["node", "GPU"]
_Amounts = TypeVar("_Amounts", bound=Value)
_Owner = TypeVar("_Owner", ClusterQueue, Cohort)
_MOST = {"cpus": MAX_CPUS, "memory": MAX_MEMORY}


class Growth:
    """A cluster with GPU nodes added, or with GPUs where the size of a node is not known."""

    def __init__(
        self, settings: Settings, jobs: Workload, gpus_per_node: float | None = None
    ) -> None:
        self._settings, site = settings, settings.cluster
        size = math.ceil(gpus_per_node or _node_size(jobs, site.total_gpus))
        self.unit: Unit = "node" if site.nodes or size else "GPU"
        in_a_pool = NodeGroup(count=1, gpus=min(size or 1, site.total_gpus))
        self._kinds = site.gpu_nodes or (in_a_pool,)
        self.today = sum(x.count for x in site.gpu_nodes) or round(site.total_gpus / in_a_pool.gpus)
        listed = sum(x.count for x in site.nodes) or self.today
        room = (MAX_GPUS - site.total_gpus) // max(kind.gpus for kind in self._kinds)
        self.most = max(min(room, MAX_NODES - listed), 0) if self.unit == "node" else room
        """That can be added within the limits on a site."""

    def counts(self, added: int) -> list[int]:
        """Of each kind of node, in today's proportions. One more never takes another away."""
        if len(self._kinds) == 1:
            return [added]
        today = np.array([kind.count for kind in self._kinds])
        enough = np.ceil(today * (added + len(today)) / self.today).astype(int)
        kinds = np.repeat(np.arange(len(today)), enough)
        turns = (np.concatenate([np.arange(n) for n in enough]) + 0.5) / today[kinds]
        chosen = kinds[np.argsort(turns, kind="stable")[:added]]
        return list(map(int, np.bincount(chosen, minlength=len(today))))

    def gpus(self, added: int) -> int:
        return sum(x.gpus * n for x, n in zip(self._kinds, self.counts(added), strict=True))

    def nodes(self, added: int) -> list[NodeGroup]:
        """Empty where GPUs are counted."""
        pairs = zip(self._kinds, self.counts(added), strict=True)
        return [x.replace(count=n) for x, n in pairs if n and self.unit == "node"]

    def settings(self, added: int) -> Settings:
        settings, site = self._settings, self._settings.site
        gpus = settings.gpus + self.gpus(added)
        if site is None:
            return settings.replace(gpus=gpus)
        counts = iter(self.counts(added))
        nodes = [x.replace(count=x.count + next(counts)) if x.gpus else x for x in site.nodes]
        grown = site.replace(gpus=None if nodes else gpus, nodes=nodes)
        return settings.replace(gpus=gpus, site=_with_quotas_of(site, grown))


def _node_size(jobs: Workload, gpus: int) -> int:
    """The most GPUs that a job had on one node; 0 unless that could be the size of them all."""
    size = math.ceil(np.nan_to_num(jobs.gpus / jobs.nodes).max())
    return size if size > 1 and gpus % size == 0 else 0


def resized(site: Site, factor: float) -> Site:
    """With more or fewer of each kind of GPU node. Teams' quotas follow; Slurm's caps stay.

    GPUs that are in nobody's quota would stand idle, and a quota beyond the nodes is no quota.
    """
    return _with_quotas_of(site, _with_nodes(site, factor))


def _with_quotas_of(site: Site, grown: Site) -> Site:
    overall = grown.total_gpus / site.total_gpus
    quotas: Counter[str] = Counter()
    for queue in site.kueue.queues if site.kueue else ():
        quotas.update({quota.flavour: quota.gpus for quota in queue.quotas if quota.gpus})
    # Rounded one by one, the flavours of a pool would gain more GPUs than it does, or none.
    shares = zip(quotas, _shared_out(list(quotas.values()), overall), strict=True)
    by_flavour = {name: gpus / quotas[name] for name, gpus in shares}
    types = {x.name: nodes_of(site, x) for x in site.kueue.flavours_in_use} if site.kueue else {}
    types |= {name: name for name in site.volcano.type_resources} if site.volcano else {}
    for name, gpu_type in types.items():
        before, after = (_gpus_of(each, gpu_type) for each in (site, grown))
        if before:
            by_flavour[name] = after / before
    amounts: dict[Place, float] = {}
    for together in _amounts_that_grow(site):
        kind = next(iter(together))[4:-1]
        factor = by_flavour.get(kind[0], overall) if kind else overall
        amounts |= zip(together, _shared_out(list(together.values()), factor), strict=True)
    for place in amounts:
        if place[-1] == "lend":
            amounts[place] = min(amounts[place], amounts[*place[:-1], "gpus"])
    return _with_more_beside(SiteChange(amounts).applied_to(grown), by_flavour, overall)


def _with_more_beside(site: Site, by_flavour: dict[str, float], overall: float) -> Site:
    """Teams' CPUs and memory follow their GPUs, or they would strand those that were added."""

    def scaled(amounts: _Amounts, resource: str, factor: float) -> _Amounts:
        numbers = {name: x for name, x in amounts if isinstance(x, int | float)}
        return amounts.replace(**{x: min(y * factor, _MOST[resource]) for x, y in numbers.items()})

    def with_quotas(owner: _Owner) -> _Owner:
        cpus, memory = (
            [scaled(x, x.resource, by_flavour.get(x.flavour, overall)) for x in quotas]
            for quotas in (owner.cpu_quotas, owner.memory_quotas)
        )
        return owner.replace(cpu_quotas=cpus, memory_quotas=memory)

    if (kueue := site.kueue) and kueue.counted:
        queues, cohorts = map(with_quotas, kueue.queues), map(with_quotas, kueue.cohorts)
        return site.replace(kueue=kueue.replace(queues=list(queues), cohorts=list(cohorts)))
    if (volcano := site.volcano) and volcano.counted:
        grown = [
            x.replace(**{y: scaled(z, y, overall) for y in BESIDE_GPUS if (z := getattr(x, y))})
            for x in volcano.queues
        ]
        return site.replace(volcano=volcano.replace(queues=grown))
    return site


def _amounts_that_grow(site: Site) -> list[dict[Place, float]]:
    """Quotas of one kind and flavour stand together, since they divide the same GPUs."""
    found: defaultdict[Place, dict[Place, float]] = defaultdict(dict)
    for setting in SETTINGS:
        if setting.unit == "gpus" and setting.steps[0] == site.scheduler:
            for place, gpus in values_of(site, setting).items():
                kind = place[3:]
                if gpus is not None:
                    found[kind if setting.group == "quotas" else place][place] = gpus
    return list(found.values())


def _with_nodes(site: Site, factor: float) -> Site:
    site = site.replace(out_of_service=min(site.out_of_service, int(site.out_of_service * factor)))
    if not site.nodes:
        return site.replace(gpus=round(site.total_gpus * factor))
    nodes = [x.replace(count=max(round(x.count * factor), 1)) if x.gpus else x for x in site.nodes]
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
