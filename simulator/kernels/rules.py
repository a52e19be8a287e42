"""A policy and the settings, written down as the kernels read them."""

from collections.abc import Callable
from functools import cached_property, partial
from types import SimpleNamespace

import numpy as np

from queuetune.base.arrays import Floats
from queuetune.base.errors import InputError
from queuetune.simulator.kernels import state
from queuetune.simulator.kernels.memory import Scheduler, Setup
from queuetune.simulator.kernels.policies.baselines import choices
from queuetune.simulator.kernels.policies.baselines.dispatch import simulate_baseline
from queuetune.simulator.kernels.policies.elastic_wfq import ElasticWfq, simulate_elastic_wfq
from queuetune.simulator.kernels.policies.gang_wfq import GangWfq, simulate_gang_wfq
from queuetune.simulator.kernels.tables.jobs import JobTables
from queuetune.simulator.kernels.tables.site import SiteTables
from queuetune.simulator.kernels.tables.slurm import SlurmTables
from queuetune.simulator.kernels.tables.teams import KueueTables, VolcanoTables
from queuetune.simulator.model import targets
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.in_force import in_force
from queuetune.simulator.model.names import BASELINES, TODAY, Target
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.site_change import SiteChange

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
    "saf": (choices.SAF, state.BY_ARRIVAL),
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
# A job that Slurm requeues starts from the beginning.
_NEVER = 1e300
_REMEMBERED_CHANGES = 16
_SCHEDULERS: dict[Target, type[KueueTables | VolcanoTables]] = {
    "kueue": KueueTables,
    "volcano": VolcanoTables,
}

_Schedule = Callable[[state.Jobs, Floats | None], Scheduler]
"""Gives the scheduler of one run, from its jobs and the usage before them."""


def is_wfq(policy: Policy) -> bool:
    return isinstance(policy, Config) or policy in _ONE_QUEUE_BASELINES


def baselines_under(settings: Settings) -> tuple[str, ...]:
    """The first serves jobs in arrival order. On a site, all keep its caps and quotas."""
    assert settings.mode is not None
    site = settings.cluster
    if settings.pooled:
        return (*BASELINES[settings.mode], *[TODAY] * bool(settings.in_force))
    if site.volcano:
        # Volcano cannot hold jobs back behind one that does not fit.
        return "easy", TODAY
    if not site.kueue:
        return "fcfs", "easy", "saf", TODAY
    if not any(queue.strict for queue in site.kueue.queues):
        # Stability is judged beside the first, and StrictFIFO's backlog would excuse any other.
        return "easy", "fcfs", TODAY
    return "fcfs", "easy", TODAY


def check_policy(policy: Policy, settings: Settings) -> None:
    assert settings.mode is not None
    if settings.in_force and policy == TODAY:
        policy = settings.in_force.config
    if isinstance(policy, Config):
        policy.require_mode(settings.mode)
        if policy.site and settings.pooled:
            raise InputError(
                f"This change sets {'.'.join(next(iter(policy.site)))}, which one pool does not "
                "have. Give the site that it changes, with --site FILE or --site fit."
            )
        policy.applied_to(settings.cluster)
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
    if settings.pooled:
        owner = f"{settings.mode.capitalize()} mode"
        hint = f" For {policy}, use --mode {modes[0]}." if modes else ""
        hint = f" For {TODAY}, give --site FILE or --site fit." if policy == TODAY else hint
    else:
        owner = f"A {settings.cluster.scheduler.title()} site"
        hint = f" For {policy}, leave out --site." if modes else ""
    raise InputError(
        f"{owner} has no policy {policy!r}. Its policies are {', '.join(known)}.{hint}"
    )


class Rulebook:
    """The rules of one site for some jobs, from which any policy's `Setup` follows."""

    def __init__(self, tables: JobTables, site: SiteTables) -> None:
        self._tables, self._settings, self._site = tables, tables.settings, site
        self._changed: dict[SiteChange, Rulebook] = {}

    def under(self, policy: Policy) -> "Rulebook":
        """That of the site as the policy leaves it. Only this one can `prepare` the policy."""
        check_policy(policy, self._settings)
        if isinstance(policy, str) or not policy.site:
            return self
        if (book := self._changed.get(policy.site)) is None:
            if len(self._changed) >= _REMEMBERED_CHANGES:
                self._changed.clear()
            site = self._site.changed_to(policy.applied_to(self._site.site))
            book = self._changed[policy.site] = Rulebook(self._tables, site)
        return book

    def prepare(self, policy: Policy) -> Callable[[state.Jobs, Floats | None], Setup]:
        """What gives the setup of one run, from its jobs and the usage before them."""
        settings = self._settings
        policy = in_force(policy, settings)
        target = settings.target if settings.pooled and isinstance(policy, Config) else None
        if isinstance(policy, str):
            config = _ONE_QUEUE_BASELINES.get(policy) or Config.single_queue()
        else:
            config = (
                targets.as_applied(policy, target, settings.mode or "gang") if target else policy
            )
        rules, queues = self._rules_and_queues(config, target)
        if rules.gang and target in ("kueue", "volcano"):
            teams = self._site.changed_to(targets.as_teams(config, target, settings.gpus))
            tables = _SCHEDULERS[target](teams)
            schedule: _Schedule = partial(tables.scheduler, config.model_copy(update={"points": 0}))
        elif settings.pooled:
            scheduler = self._in_lines(policy, config, target, rules, queues)
            schedule = lambda *_: scheduler  # noqa: E731
        else:
            schedule = partial(self._own_scheduler.scheduler, policy)
        rules.capped = bool(np.isfinite(queues.most).any())

        def setup(jobs: state.Jobs, usage: Floats | None) -> Setup:
            own = SimpleNamespace(**vars(rules))
            own.event_limit = 3 * len(jobs.submit) + _LEASE_EVENTS
            return Setup(own, queues, schedule(jobs, usage), self._site.capacity(jobs))

        return setup

    @cached_property
    def slurm(self) -> SlurmTables:
        return SlurmTables(self._site)

    @cached_property
    def past_usage(self) -> Floats | None:
        """What fair-share holds against each association when the first job arrives."""
        workload = self._tables.workload
        if not workload.has("past_use"):
            return None
        standings = self.slurm.standings[self._site.profiles.of_job]
        charged = np.nan_to_num(workload.past_use) * self.slurm.rates[self._site.profiles.of_job]
        used = np.bincount(standings["association"], charged, self.slurm.association_count)
        return used.astype(float)

    @cached_property
    def _own_scheduler(self) -> SlurmTables | KueueTables | VolcanoTables:
        name = self._site.site.scheduler
        return self.slurm if name == "slurm" else _SCHEDULERS[name](self._site)

    def _rules_and_queues(
        self, config: Config, target: Target | None
    ) -> tuple[SimpleNamespace, state.Queues]:
        """The fields of `RULES`, but for those on estimates, and the table of queues."""
        settings = self._settings
        rules = SimpleNamespace(**dict.fromkeys(state.RULES.names or (), 0))
        rules.gang = settings.mode == "gang"
        caps = self._tables.kinds.caps(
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
        rules.checkpoint_interval = settings.checkpoint_interval or (
            _NEVER if settings.cluster.preempts else 0
        )
        columns = ([x.weight for x in config.queues], config.most_gpus(settings.gpus))
        by_queue = np.array([*columns, *config.bounds()], float)
        return rules, state.Queues._make([*by_queue, caps.flatten()])

    def _in_lines(
        self,
        policy: Policy,
        config: Config,
        target: Target | None,
        rules: SimpleNamespace,
        queues: state.Queues,
    ) -> Scheduler:
        """The schedulers that keep a line for each queue, which is all that a pool needs.

        It also sets the lines' order, and the weights and caps that the target is given.
        """
        settings, backfill = self._settings, _BACKFILL[config.backfill]
        if isinstance(policy, str) and policy in _OTHER_BASELINES:
            number, rules.order = _OTHER_BASELINES[policy]
            # In the knockout of afs, equal ranks go to the later job.
            rules.tie_sign = -1 if number == choices.AFS else 1
            superlinear = self._tables.kinds.superlinear
            baseline = choices.BaselineRule(number, float(settings.lease), superlinear)
            return Scheduler(simulate_baseline, baseline)
        if not rules.gang:
            if target:
                queues.weight[:] = targets.volcano_weights(config)
            return Scheduler(simulate_elastic_wfq, ElasticWfq(rules.queues))
        if target == "slurm":
            queues.weight[:] = targets.slurm_priorities(config)
            caps = targets.slurm_caps(config, settings.gpus)
            queues.most[:] = np.minimum(queues.most, caps or np.inf)
        return Scheduler(simulate_gang_wfq, GangWfq(backfill, config.reclaim, target == "slurm"))
