"""Which of a history's jobs an export routes, and what else its options do to them."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from queuetune.base.errors import InputError
from queuetune.exporters.plan import ExportPlan, listed
from queuetune.exporters.router.installation import routed_kinds, routed_namespaces
from queuetune.exporters.router.router_file import KubernetesTarget
from queuetune.exporters.slurm.job_submit import ANY_PARTITION, nodes_by_partition
from queuetune.simulator.model.names import Target
from queuetune.simulator.model.reach import Origin, Reach, origins
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.team_rules import team_of
from queuetune.simulator.model.workload import Workload

_NO_FIGURES = "There are no figures for this export, because "


@dataclass(frozen=True)
class Scope:
    """Left empty, every job is routed as the configuration says."""

    reach: Reach | None = None
    stopped: Workload | None = None
    """The jobs as they would run, if a deadline stops some."""
    unknown: str | None = None
    """Why the figures of what is routed cannot be worked out."""
    notes: tuple[str, ...] = ()

    @property
    def alters(self) -> bool:
        return self.reach is not None or self.stopped is not None


@dataclass(frozen=True)
class _Filter:
    """An option that routes only the jobs of some places."""

    noun: str
    routed: frozenset[str]
    places: Callable[[Origin], set[str]]
    """Where a job may be. Empty if that is not known."""
    every_place_of: bool
    """Whether a job is in all of its places at once, rather than in one of them."""
    given: bool = True

    def takes(self, origin: Origin) -> bool | None:
        places = self.places(origin)
        if places and places <= self.routed:
            return True
        return False if places and (self.every_place_of or not places & self.routed) else None


def scope_of(plan: ExportPlan, target: Target, jobs: Workload) -> Scope:
    """Raises if the options name no place that the history or the site has."""
    if target == "slurm":
        scope = _narrowed(plan, jobs, _by_partition(plan))
        return _in_whole_nodes(scope, plan, jobs) if plan.options.whole_nodes else scope
    scope = _narrowed(plan, jobs, _by_namespace(plan, jobs))
    return _with_deadline(_by_kind(plan, target) or scope, plan, jobs)


def _narrowed(plan: ExportPlan, jobs: Workload, only: _Filter | None) -> Scope:
    if only is None:
        return Scope()
    each, noun = origins(jobs), only.noun
    taken = {origin: only.takes(origin) for origin in set(each)}
    passed_over = frozenset(origin for origin, routed in taken.items() if routed is False)
    if None in taken.values() and plan.overlay:
        return Scope(
            unknown=f"{_NO_FIGURES}the history does not say which {noun} each job is in. "
            f"Leave out --{noun} to route them all, or use a history that names {noun}s."
        )
    if not passed_over:
        return Scope()
    others = listed(sorted(set().union(*map(only.places, passed_over)) - only.routed))
    if len(passed_over) == len(taken) and only.given:
        _require_known(plan, only, others)
    left = sum(origin in passed_over for origin in each)
    outside = f"{left:,} of {len(jobs):,} jobs are in {others}, which this export does not route"
    if not plan.overlay:
        return Scope(
            unknown=f"{_NO_FIGURES}queues for a pool must have it to themselves, and {outside}. "
            f"Add those with --{noun}, tune on the routed jobs alone, or export an overlay."
        )
    note = f"{outside}. They get no points, and so fall behind routed jobs. The figures count that."
    return Scope(Reach(config=plan.config, passed_over=passed_over), notes=(note,))


def _require_known(plan: ExportPlan, only: _Filter, others: str) -> None:
    if not (plan.options.force or plan.options.trial or only.routed & _partitions_of(plan.site)):
        raise InputError(
            f"No job of the history is in the {only.noun} {listed(sorted(only.routed))}, so "
            f"nothing would be routed. Choose from {others}, or add --force."
        )


def _by_partition(plan: ExportPlan) -> _Filter | None:
    routed = frozenset(plan.options.partitions)
    if not routed:
        return None
    return _Filter("partition", routed, lambda job: _job_partitions(plan.site, job[2]), True)


def _job_partitions(site: Site, named: str) -> set[str]:
    if named:
        return set(filter(None, named.split(",")))
    if defaults := {name for name, partition in site.partitions.items() if partition.default}:
        return defaults
    only = _partitions_of(site)
    return only if len(only) == 1 else set()


def _partitions_of(site: Site) -> set[str]:
    return {*site.partitions, *(name for group in site.nodes for name in group.partitions)}


def _by_namespace(plan: ExportPlan, jobs: Workload) -> _Filter | None:
    routed = routed_namespaces(plan)
    if routed is None:
        return None
    given = "namespaces" in plan.options.model_fields_set
    # A history from Kubernetes has the namespace as the user, and in the job's id.
    by_user = all(map(str.startswith, jobs.job_id, (f"{user}/" for user in jobs.user)))
    by_user |= given and not set(routed).isdisjoint(jobs.user)

    def places(origin: Origin) -> set[str]:
        user, account, _ = origin
        homes = _team_namespaces(plan.site, user, account)
        return {user} if user and (by_user or user in homes) else homes

    return _Filter("namespace", frozenset(routed), places, False, given)


def _team_namespaces(site: Site, user: str, account: str) -> set[str]:
    """Those from which the job's queue can be reached, on Kueue."""
    if not site.kueue or (team := team_of(site.kueue, account, user)) is None:
        return set()
    local = [name for name in site.kueue.queues[team].local_queues if "/" in name]
    named = [name for name in local if account in (name, name.partition("/")[2])]
    return {name.partition("/")[0] for name in named or local}


def _by_kind(plan: ExportPlan, target: KubernetesTarget) -> Scope | None:
    usual = routed_kinds(replace(plan, options=plan.options.replace(kinds=())), target)
    if set(usual) <= set(routed_kinds(plan, target)):
        return None
    return Scope(
        unknown=f"{_NO_FIGURES}a history does not say which kind each job is. If you run no "
        "other kinds, the figures are those that you get without --kind."
    )


def _in_whole_nodes(scope: Scope, plan: ExportPlan, jobs: Workload) -> Scope:
    nodes = nodes_by_partition(plan)

    def sizes(partitions: Iterable[str]) -> tuple[int, ...]:
        found = (nodes.get(name) or nodes.get(ANY_PARTITION) for name in partitions)
        return tuple(gpus for _, gpus in filter(None, found))

    by_name = {
        name: sizes(_job_partitions(plan.site, name) or plan.options.partitions or nodes)
        for name in set(jobs.partition)
    }
    reach = (scope.reach or Reach(config=plan.config)).replace(node_gpus=by_name)
    wider = np.count_nonzero((reach.widths(jobs) > jobs.gpus) & ~reach.passes_over(jobs))
    if not wider:
        return scope
    note = (
        f"{wider:,} of the history's jobs have fewer GPUs than their nodes. The figures route them "
        "by all of those, as the script does, but let them hold only what the history says."
    )
    return replace(scope, reach=reach, notes=(*scope.notes, note))


def _with_deadline(scope: Scope, plan: ExportPlan, jobs: Workload) -> Scope:
    """Exact estimates are never passed, and an elastic job may take as long as on one pod."""
    factor, config = plan.options.deadline, plan.config
    if factor is None or config.estimates == "exact" or config.mode == "elastic":
        return scope
    allowed = np.nan_to_num(np.ceil(factor * jobs.time_limit), nan=math.inf)
    if scope.reach:
        allowed[scope.reach.passes_over(jobs)] = math.inf
    count = np.count_nonzero(jobs.duration > allowed)
    if not count:
        return scope
    duration = np.minimum(jobs.duration, allowed)
    note = (
        f"The deadline would stop {count:,} of the history's jobs before their end. The figures "
        "count them as finished then, so part of any gain is work that was never done."
    )
    stopped = replace(jobs, duration=duration, work=jobs.work * duration / jobs.duration)
    return replace(scope, stopped=stopped, notes=(*scope.notes, note))
