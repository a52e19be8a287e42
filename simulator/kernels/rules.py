"""A policy and the settings, written down as the kernels read them."""

from collections.abc import Callable
from functools import cached_property
from types import SimpleNamespace
from typing import Protocol

import numpy as np

from queuetune.base.arrays import Flags, Floats
from queuetune.base.errors import InputError
from queuetune.simulator.kernels import state
from queuetune.simulator.kernels.capacity.pool import Pool
from queuetune.simulator.kernels.memory import Capacity, Scheduler, Setup
from queuetune.simulator.kernels.policies.baselines import choices
from queuetune.simulator.kernels.policies.baselines.dispatch import simulate_baseline
from queuetune.simulator.kernels.policies.elastic_wfq import ElasticWfq, simulate_elastic_wfq
from queuetune.simulator.kernels.policies.gang_wfq import GangWfq, simulate_gang_wfq
from queuetune.simulator.kernels.policies.slurm_pool import SlurmPool, simulate_slurm_pool
from queuetune.simulator.kernels.policies.volcano_pool import VolcanoPool, simulate_volcano_pool
from queuetune.simulator.kernels.tables.site import SiteTables
from queuetune.simulator.kernels.tables.slurm import SlurmTables
from queuetune.simulator.kernels.tables.teams import KueueTables, VolcanoTables, kueue_site
from queuetune.simulator.model import targets
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.kinds import Kinds
from queuetune.simulator.model.names import BASELINES, TODAY, Target
from queuetune.simulator.model.reach import reach_of
from queuetune.simulator.model.settings import Settings

Policy = str | Config
"""A baseline's name, or a WFQ configuration."""

_ONE_QUEUE_BASELINES = {
    "fifo": Config.single_queue("elastic"),
    "fcfs": Config.single_queue("gang"),
    "easy": Config.single_queue("gang", "all"),
}
_OTHER_BASELINES = {
    "tiresias": (choices.TIRESIAS, state.BY_AREA_LEFT),
    "fair": (choices.FAIR, state.BY_ARRIVAL),
    "themis": (choices.THEMIS, state.BY_ARRIVAL),
    "afs": (choices.AFS, state.BY_WORK_LEFT),
    "greedy-srpt": (choices.GREEDY_SRPT, state.BY_WORK_LEFT),
    "serverfilling-srpt": (choices.SERVER_FILLING, state.BY_WORK_LEFT),
    "serverfilling-area": (choices.SERVER_FILLING, state.BY_AREA_LEFT),
}
_BACKFILL = {
    "none": state.BACKFILL_NONE,
    "heads": state.BACKFILL_HEADS,
    "all": state.BACKFILL_ALL,
}
# Only leases can make more events than one arrival, one release and one end for each job.
_LEASE_EVENTS = 5_000_000


class SiteScheduler(Protocol):
    def scheduler(self, policy: Policy, jobs: state.Jobs, usage: Floats | None) -> Scheduler:
        """For one run of a baseline or of an overlay."""


_TEAM_SCHEDULERS: dict[Target, Callable[[SiteTables, Flags | None], SiteScheduler]] = {
    "kueue": kueue_site,
    "volcano": VolcanoTables,
}


def is_wfq(policy: Policy) -> bool:
    return isinstance(policy, Config) or policy in _ONE_QUEUE_BASELINES


def baselines_under(settings: Settings) -> tuple[str, ...]:
    """The first serves jobs in arrival order. On a site, all keep its caps and quotas."""
    assert settings.mode is not None
    site = settings.site
    if site is None:
        return BASELINES[settings.mode]
    if site.volcano:
        # Volcano cannot hold jobs back behind one that does not fit.
        return "easy", TODAY
    if site.kueue and not any(queue.strict for queue in site.kueue.queues):
        # Stability is judged beside the first, and StrictFIFO's backlog would excuse any other.
        return "easy", "fcfs", TODAY
    return "fcfs", "easy", TODAY


def check_policy(policy: Policy, settings: Settings) -> None:
    assert settings.mode is not None
    if isinstance(policy, Config):
        policy.require_mode(settings.mode)
        return
    if not isinstance(policy, str):
        raise InputError(
            "Expected a baseline's name or a Config, such as point.config, "
            f"not a {type(policy).__name__}."
        )
    known = baselines_under(settings)
    if policy in known:
        return
    modes = [mode for mode, names in BASELINES.items() if policy in names]
    if settings.site:
        owner = "A Volcano site" if settings.site.volcano else "A site"
        hint = f" For {policy}, leave out --site." if modes else ""
    else:
        owner = f"{settings.mode.capitalize()} mode"
        hint = f" For {policy}, use --mode {modes[0]}." if modes else ""
        hint = f" For {TODAY}, give --site FILE or --site fit." if policy == TODAY else hint
    raise InputError(
        f"{owner} has no policy {policy!r}. Its policies are {', '.join(known)}.{hint}"
    )


class Rulebook:
    """The settings for one set of jobs, from which any policy's `Setup` follows."""

    def __init__(self, settings: Settings, kinds: Kinds, site: SiteTables | None = None) -> None:
        assert (settings.site is None) == (site is None)
        self._settings, self._kinds, self.site = settings, kinds, site

    def prepare(self, policy: Policy) -> Callable[[state.Jobs, Floats | None], Setup]:
        """What gives the setup of one run, from its jobs and the usage before them."""
        settings, site = self._settings, self.site
        check_policy(policy, settings)
        target = settings.target if isinstance(policy, Config) and not site else None
        if isinstance(policy, str):
            config = _ONE_QUEUE_BASELINES.get(policy) or Config.single_queue()
        else:
            config = (
                targets.as_applied(policy, target, settings.mode or "gang") if target else policy
            )
        rules, queues = self._rules_and_queues(config, target)
        kueue = KueueTables(targets.as_kueue(config, settings.gpus)) if target == "kueue" else None
        pool = (
            None if site or kueue else self._pool_scheduler(policy, config, target, rules, queues)
        )

        def setup(jobs: state.Jobs, usage: Floats | None) -> Setup:
            own = SimpleNamespace(**vars(rules))
            own.event_limit = 3 * len(jobs.submit) + _LEASE_EVENTS
            if site is None:
                scheduler = kueue.scheduler(policy, jobs) if kueue else pool
                assert scheduler
                return Setup(own, queues, scheduler, Capacity(Pool(float(settings.gpus))))
            scheduler = self._site_scheduler.scheduler(policy, jobs, usage)
            return Setup(own, queues, scheduler, site.capacity(jobs))

        return setup

    @cached_property
    def slurm(self) -> SlurmTables:
        assert self.site
        return SlurmTables(self.site, self._passed_over())

    @cached_property
    def _site_scheduler(self) -> SiteScheduler:
        assert self.site
        name = self.site.site.scheduler
        if name == "slurm":
            return self.slurm
        return _TEAM_SCHEDULERS[name](self.site, self._passed_over())

    def _passed_over(self) -> Flags | None:
        """By profile: whether an overlay leaves its jobs as they are."""
        assert self.site
        if (reach := reach_of(self._settings)) is None:
            return None
        jobs = self.site.profiles.all
        return np.array([(x.user, x.account, x.partition) in reach.passed_over for x in jobs])

    def _rules_and_queues(
        self, config: Config, target: Target | None
    ) -> tuple[SimpleNamespace, state.Queues]:
        """The fields of `RULES`, but for those on estimates, and the table of queues."""
        settings = self._settings
        rules = SimpleNamespace(**dict.fromkeys(state.RULES.names or (), 0))
        rules.gang = settings.mode == "gang"
        caps = self._kinds.caps(
            0.0 if rules.gang else config.min_efficiency, config.efficiency_step
        )
        if target and not rules.gang:
            # The router caps a job once, and nothing lifts the cap later.
            caps, rules.whole_shares = caps[:, :1], True
        rules.tie_sign = 1
        rules.gpus = settings.gpus
        rules.slack = 1e-9 * max(1, settings.gpus / 64)
        rules.queues = len(config.queues)
        rules.levels = caps.shape[1]
        rules.restart_cost = settings.restart_cost
        rules.checkpoint_interval = settings.checkpoint_interval or 0
        max_size, max_gpus, min_scaling = (np.array(bound, float) for bound in config.bounds())
        weights = np.array([queue.weight for queue in config.queues], float)
        quotas = np.zeros(len(weights))
        if target:
            quotas[:] = targets.gpu_quotas(config, target, settings.gpus)
        return rules, state.Queues(weights, quotas, max_size, max_gpus, min_scaling, caps.flatten())

    def _pool_scheduler(
        self,
        policy: Policy,
        config: Config,
        target: Target | None,
        rules: SimpleNamespace,
        queues: state.Queues,
    ) -> Scheduler:
        """It also sets the lines' order, and the weights to those that the target is given."""
        settings, backfill = self._settings, _BACKFILL[config.backfill]
        if isinstance(policy, str) and policy in _OTHER_BASELINES:
            number, rules.order = _OTHER_BASELINES[policy]
            # In the knockout of afs, equal ranks go to the later job.
            rules.tie_sign = -1 if number == choices.AFS else 1
            baseline = choices.BaselineRule(number, float(settings.lease), self._kinds.superlinear)
            return Scheduler(simulate_baseline, baseline)
        if not rules.gang:
            if target:
                queues.weight[:] = targets.volcano_weights(config)
            return Scheduler(simulate_elastic_wfq, ElasticWfq(rules.queues))
        if target == "slurm":
            queues.weight[:] = targets.slurm_priorities(config)
            capped = targets.slurm_caps(config, settings.gpus) is not None
            return Scheduler(simulate_slurm_pool, SlurmPool(backfill, capped))
        if target == "volcano":
            return Scheduler(simulate_volcano_pool, VolcanoPool(config.reclaim))
        return Scheduler(simulate_gang_wfq, GangWfq(backfill, config.reclaim))
