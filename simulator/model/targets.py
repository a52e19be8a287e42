"""What each real scheduler can apply of a configuration, and the whole numbers it is given.

The exporters write these numbers and the kernel runs on them, so the two cannot disagree.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

from queuetune.base.errors import InputError
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.names import Backfill, Mode, SlurmMapping, Target
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.team_queues import (
    ClusterQueue,
    Flavour,
    KueueSetup,
    Quota,
    VolcanoQueue,
    VolcanoSetup,
)

VOLCANO_WEIGHT_TOTAL = 10_000


@dataclass(frozen=True)
class Genes:
    """What a search may vary, beside the queue count, the weights and size and width bounds."""

    min_scaling: bool = True
    min_efficiency: bool = False
    efficiency_step: bool = False
    reclaim: bool = False
    backfill: tuple[Backfill, ...] = ("heads",)
    slurm_mapping: tuple[SlurmMapping | None, ...] = (None,)


_GENES: dict[tuple[Target | None, Mode], Genes] = {
    (None, "elastic"): Genes(min_efficiency=True, efficiency_step=True),
    (None, "gang"): Genes(reclaim=True, backfill=get_args(Backfill)),
    ("volcano", "elastic"): Genes(min_efficiency=True),
    ("volcano", "gang"): Genes(reclaim=True, backfill=("all",)),
    ("kueue", "gang"): Genes(reclaim=True, backfill=("heads", "all")),
    ("slurm", "gang"): Genes(
        min_scaling=False, backfill=("all", "none"), slurm_mapping=get_args(SlurmMapping)
    ),
}


def target_genes(target: Target | None, mode: Mode = "gang") -> Genes:
    """The genes that a target can apply. No target means ideal WFQ, which applies them all."""
    require_mode(target, mode)
    return _GENES[target, mode]


def genes_under(settings: Settings) -> Genes:
    """On a site, queues only add priority. Backfill and eviction stay the site's own."""
    genes = target_genes(settings.scheduler, settings.mode or "gang")
    return genes if settings.pooled else Genes(min_scaling=genes.min_scaling, backfill=("all",))


def supports_mode(target: Target | None, mode: Mode) -> bool:
    return (target, mode) in _GENES


def require_mode(target: Target | None, mode: Mode) -> None:
    if not supports_mode(target, mode):
        raise InputError(
            f"{str(target).title()} never resizes a running job, so it has no elastic mode. "
            "Use --mode gang, or --target volcano."
        )


def as_applied(config: Config, target: Target, mode: Mode) -> Config:
    """The configuration with each setting that the target lacks replaced by what it does."""
    genes = target_genes(target, mode)
    queues = config.queues
    if not genes.min_scaling:
        queues = tuple(queue.replace(min_scaling=None) for queue in queues)
    common = Config(mode=mode, estimates=config.estimates, queues=queues)
    if mode == "elastic":
        return common.replace(min_efficiency=config.min_efficiency)
    mapping = config.slurm_mapping
    return common.replace(
        backfill=config.backfill if config.backfill in genes.backfill else genes.backfill[0],
        reclaim=config.reclaim and genes.reclaim,
        slurm_mapping=mapping if mapping in genes.slurm_mapping else genes.slurm_mapping[0],
    )


def gpu_quotas(config: Config, target: Target, gpus: int) -> list[int]:
    """Each queue's whole GPUs: Volcano's `deserved`, Kueue's `nominalQuota`, Slurm's `GrpTRES`."""
    # With none, a Volcano queue would go ahead of every borrower, and a Slurm QOS run nothing.
    return apportion(config.shares, gpus, least=0 if target == "kueue" else 1)


def volcano_weights(config: Config) -> list[int]:
    return apportion(config.shares, VOLCANO_WEIGHT_TOTAL, least=1)


def kueue_weights(config: Config) -> list[float]:
    """The shares to six decimal places, and never zero."""
    return [max(round(share, 6), 1e-6) for share in config.shares]


def as_teams(config: Config, target: Target, gpus: int) -> Site:
    """The site that a pool becomes when each queue is a ClusterQueue, or a Volcano Queue."""
    if target == "kueue":
        return Site(scheduler=target, gpus=gpus, kueue=_cluster_queues(config, gpus))
    quotas = enumerate(gpu_quotas(config, target, gpus))
    queues = tuple(VolcanoQueue(name=str(index), deserved=quota) for index, quota in quotas)
    setup = VolcanoSetup(plugin="capacity", reclaim=config.reclaim, enqueue=False, queues=queues)
    return Site(scheduler=target, gpus=gpus, volcano=setup)


def _cluster_queues(config: Config, gpus: int) -> KueueSetup:
    shares = zip(gpu_quotas(config, "kueue", gpus), kueue_weights(config), strict=True)
    queues = tuple(
        ClusterQueue(
            name=str(index),
            cohort="all",
            quotas=(Quota(flavour="gpu", gpus=quota),),
            strict=config.backfill != "all",
            weight=weight,
            reclaim="any" if config.reclaim else "never",
        )
        for index, (quota, weight) in enumerate(shares)
    )
    return KueueSetup(
        fair_sharing=True,
        share_rules=("final-share",),
        flavours=(Flavour(name="gpu"),),
        queues=queues,
    )


def slurm_caps(config: Config, gpus: int) -> list[int] | None:
    if config.slurm_mapping in ("caps", "priority-caps"):
        return gpu_quotas(config, "slurm", gpus)
    return None


def slurm_priorities(config: Config) -> list[int]:
    """From 1 up, higher for a heavier queue; all equal if the mapping uses caps alone."""
    if config.slurm_mapping == "caps":
        return [1] * len(config.queues)
    levels = sorted({queue.weight for queue in config.queues})
    return [levels.index(queue.weight) + 1 for queue in config.queues]


def apportion(shares: Sequence[float], total: int, least: int) -> list[int]:
    """Whole numbers of at least `least`, nearest to the shares, that add up to `total`.

    They add up to more only if `total` is too small to give each its least.
    """
    exact = [share * total for share in shares]
    whole = [max(int(amount), least) for amount in exact]
    indices = range(len(whole))
    while sum(whole) < total:
        whole[max(indices, key=lambda index: exact[index] - whole[index])] += 1
    while sum(whole) > total and (spare := [index for index in indices if whole[index] > least]):
        whole[min(spare, key=lambda index: exact[index] - whole[index])] -= 1
    return whole
