"""A policy and the settings, written down as the kernels read them."""

from collections.abc import Sequence
from types import SimpleNamespace

import numpy as np

from queuetune.base.errors import InputError
from queuetune.simulator.kernels import state as layout
from queuetune.simulator.model import targets
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.kinds import Kinds
from queuetune.simulator.model.names import BASELINES, Target
from queuetune.simulator.model.settings import Settings

Policy = str | Config
"""A baseline's name, or a WFQ configuration."""

_ONE_QUEUE_BASELINES = {
    "fifo": Config.single_queue("elastic"),
    "fcfs": Config.single_queue("gang"),
    "easy": Config.single_queue("gang", "all"),
}
_OTHER_BASELINES = {
    "tiresias": (layout.TIRESIAS, layout.BY_AREA_LEFT),
    "fair": (layout.FAIR, layout.BY_ARRIVAL),
    "themis": (layout.THEMIS, layout.BY_ARRIVAL),
    "afs": (layout.AFS, layout.BY_WORK_LEFT),
    "greedy-srpt": (layout.GREEDY_SRPT, layout.BY_WORK_LEFT),
    "serverfilling-srpt": (layout.SERVER_FILLING, layout.BY_WORK_LEFT),
    "serverfilling-area": (layout.SERVER_FILLING, layout.BY_AREA_LEFT),
}
_BACKFILL = {
    "none": layout.BACKFILL_NONE,
    "heads": layout.BACKFILL_HEADS,
    "all": layout.BACKFILL_ALL,
}
# Only leases can make more events than one arrival and one end for each job.
_LEASE_EVENTS = 5_000_000


def is_wfq(policy: Policy) -> bool:
    return isinstance(policy, Config) or policy in _ONE_QUEUE_BASELINES


def check_policy(policy: Policy, settings: Settings) -> None:
    assert settings.mode is not None
    if isinstance(policy, Config):
        policy.require_mode(settings.mode)
    elif policy not in BASELINES[settings.mode]:
        other = [mode for mode, names in BASELINES.items() if policy in names]
        hint = f" For {policy}, use --mode {other[0]}." if other else ""
        raise InputError(
            f"{settings.mode.capitalize()} mode has no policy {policy!r}. Its policies are "
            f"{', '.join(BASELINES[settings.mode])}.{hint}"
        )


def kernel_rules(
    policy: Policy, settings: Settings, kinds: Kinds
) -> tuple[SimpleNamespace, layout.Queues]:
    """The fields of `RULES`, but for those on estimates, and the table of queues."""
    check_policy(policy, settings)
    rigid = settings.mode == "gang"
    rules = SimpleNamespace(**dict.fromkeys(layout.RULES.names or (), 0))
    rules.policy = layout.GANG_WFQ if rigid else layout.ELASTIC_WFQ
    target = settings.target if isinstance(policy, Config) else None
    if isinstance(policy, Config):
        config = targets.as_applied(policy, target, settings.mode or "gang") if target else policy
    elif policy in _ONE_QUEUE_BASELINES:
        config = _ONE_QUEUE_BASELINES[policy]
    else:
        config = Config.single_queue()
        rules.policy, rules.order = _OTHER_BASELINES[policy]
    caps = kinds.caps(0.0 if rigid else config.min_efficiency, config.efficiency_step)
    if target and not rigid:
        # The router caps a job once, and nothing lifts the cap later.
        caps, rules.whole_shares = caps[:, :1], True
    rules.rigid = rigid
    rules.reserves = True
    rules.gpus = settings.gpus
    rules.slack = 1e-9 * max(1, settings.gpus / 64)
    rules.queues = len(config.queues)
    rules.levels = caps.shape[1]
    rules.backfill = _BACKFILL[config.backfill]
    rules.reclaim = config.reclaim
    rules.restart_cost = settings.restart_cost
    rules.checkpoint_interval = settings.checkpoint_interval or 0
    rules.lease = settings.lease
    rules.superlinear = kinds.superlinear
    rules.event_limit = 2 * len(kinds.of_job) + _LEASE_EVENTS
    max_size, max_gpus, min_scaling = (np.array(bound, float) for bound in config.bounds())
    weights = np.array([queue.weight for queue in config.queues], float)
    quotas = np.zeros(len(weights))
    if target:
        weights[:] = _follow_target(rules, config, target, settings.gpus)
        quotas[:] = targets.gpu_quotas(config, target, settings.gpus)
    return rules, layout.Queues(weights, quotas, max_size, max_gpus, min_scaling, caps.flatten())


def _follow_target(
    rules: SimpleNamespace, config: Config, target: Target, gpus: int
) -> Sequence[float]:
    """Change the rules to the target's, and return the numbers that it ranks queues by."""
    if config.mode == "elastic":
        return targets.volcano_weights(config)
    if target == "volcano":
        rules.ranking, rules.reserves = layout.BY_DESERVED, False
        return targets.gpu_quotas(config, target, gpus)
    if target == "kueue":
        rules.ranking, rules.reserves, rules.rounds = layout.BY_BORROWING, False, True
        return targets.kueue_weights(config)
    rules.ranking = layout.BY_PRIORITY
    rules.capped = targets.slurm_caps(config, gpus) is not None
    return targets.slurm_priorities(config)
