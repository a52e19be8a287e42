"""Which of a history's jobs an export routes, and what else its options do to them."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from queuetune.base.errors import InputError
from queuetune.base.words import a_few
from queuetune.exporters.plan import ExportPlan
from queuetune.exporters.router.installation import routed_kinds, routed_namespaces, usual_kinds
from queuetune.exporters.slurm.job_submit import ANY_PARTITION, nodes_by_partition
from queuetune.exporters.slurm.wanted import caps_by_partition
from queuetune.simulator.model.reach import Origin, Reach, origins
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.team_rules import team_of
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.team_wording import describe_reach

_NO_FIGURES = "There are no figures for this export, because "
_Places = Callable[[Origin], set[str]]
"""Where a job may be. Empty if that is not known."""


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


def scope_of(plan: ExportPlan, jobs: Workload) -> Scope:
    """Raises if the options name no place that the history or the site has."""
    if plan.target == "slurm":
        routed = set(plan.options.partitions)
        scope = _narrowed(
            plan, jobs, "partition", routed, lambda x: _job_partitions(plan.site, x[2])
        )
    else:
        scope = _by_namespace(plan, jobs)
    if not plan.routes:
        # Any other setting holds for all jobs, whatever the options name.
        return scope if caps_by_partition(plan) else Scope()
    if plan.target == "slurm":
        return _in_whole_nodes(scope, plan, jobs) if plan.options.whole_nodes else scope
    scope = replace(scope, notes=(*scope.notes, *describe_reach(jobs, plan.target, plan.overlay)))
    if not set(usual_kinds(plan.target)) <= set(routed_kinds(plan)):
        scope = Scope(
            unknown=f"{_NO_FIGURES}a history does not say which kind each job is. If you run no "
            "other kinds, the figures are those that you get without --kind."
        )
    return _with_deadline(scope, plan, jobs)


def _narrowed(
    plan: ExportPlan, jobs: Workload, noun: str, routed: set[str], places: _Places
) -> Scope:
    """To the jobs of some partitions or namespaces. With none named, all are routed."""
    if not routed:
        return Scope()
    each, options = origins(jobs), plan.options
    where = {origin: places(origin) for origin in set(each)}
    inside = {origin for origin, own in where.items() if own and own <= routed}
    passed_over = {origin for origin, own in where.items() if own} - inside
    if noun == "namespace":
        # A job is in all of its partitions at once, but in only one of its namespaces.
        passed_over = {origin for origin in passed_over if routed.isdisjoint(where[origin])}
    if len(inside | passed_over) < len(where) and plan.overlay:
        return Scope(
            unknown=f"{_NO_FIGURES}the history does not say which {noun} each job is in. "
            f"Leave out --{noun} to reach them all, or use a history that names {noun}s."
        )
    if not passed_over:
        return Scope()
    others = a_few(sorted({place for origin in passed_over for place in where[origin]} - routed))
    meant = options.force or options.trial or routed & _partitions_of(plan.site)
    if len(passed_over) == len(where) and f"{noun}s" in options.model_fields_set and not meant:
        raise InputError(
            f"No job of the history is in the {noun} {a_few(sorted(routed))}, so "
            f"the export would reach none. Choose from {others}, or add --force."
        )
    left = sum(origin in passed_over for origin in each)
    elsewhere = f"{left:,} of {len(jobs):,} jobs are in {others}"
    if caps := caps_by_partition(plan):
        return Scope(
            unknown=f"{_NO_FIGURES}{elsewhere}, and the simulation would change {caps[0]} for "
            f"those too. Leave out --{noun}, or tune on the jobs of {a_few(sorted(routed))} alone."
        )
    outside = f"{elsewhere}, which this export does not route"
    if not plan.overlay:
        return Scope(
            unknown=f"{_NO_FIGURES}queues for a pool must have it to themselves, and {outside}. "
            f"Add those with --{noun}, tune on the routed jobs alone, or export an overlay."
        )
    if plan.config.queues[-1].max_share:
        return Scope(
            unknown=f"{_NO_FIGURES}{outside}, and the simulation would count them against the "
            f"last queue's share. Leave out --{noun}, or tune on the routed jobs alone."
        )
    fate = "no class, and keep priority 0"
    if plan.target == "slurm":
        fate = "no points, and so fall behind routed jobs"
    note = f"{outside}. They get {fate}. The figures count that."
    return Scope(Reach(config=plan.config, passed_over=passed_over), notes=(note,))


def _job_partitions(site: Site, named: str) -> set[str]:
    if named:
        return set(filter(None, named.split(",")))
    if defaults := {name for name, partition in site.partitions.items() if partition.default}:
        return defaults
    only = _partitions_of(site)
    return only if len(only) == 1 else set()


def _partitions_of(site: Site) -> set[str]:
    return {*site.partitions, *(name for group in site.nodes for name in group.partitions)}


def _by_namespace(plan: ExportPlan, jobs: Workload) -> Scope:
    routed = set(routed_namespaces(plan) or ())
    given = "namespaces" in plan.options.model_fields_set
    # A history from Kubernetes has the namespace as the user, and in the job's id.
    by_user = all(map(str.startswith, jobs.job_id, (f"{user}/" for user in jobs.user)))
    by_user |= given and not routed.isdisjoint(jobs.user)

    def places(origin: Origin) -> set[str]:
        user, account, _ = origin
        homes = _team_namespaces(plan.site, user, account)
        return {user} if user and (by_user or user in homes) else homes

    return _narrowed(plan, jobs, "namespace", routed, places)


def _team_namespaces(site: Site, user: str, account: str) -> set[str]:
    """Those from which the job's queue can be reached, on Kueue."""
    if not site.kueue or (team := team_of(site.kueue, account, user)) is None:
        return set()
    local = [name for name in site.kueue.queues[team].local_queues if "/" in name]
    named = [name for name in local if account in (name, name.partition("/")[2])]
    return {name.partition("/")[0] for name in named or local}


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
