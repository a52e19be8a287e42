"""A Slurm site's priority rule, account tree and backfill settings."""

import functools
import math

import numpy as np

from queuetune.base.arrays import Floats
from queuetune.simulator.kernels.capacity.steps import STEP
from queuetune.simulator.kernels.capacity.timetable import NO_SPAN, SIZES, SPAN, Timetable
from queuetune.simulator.kernels.memory import Scheduler, Stateless
from queuetune.simulator.kernels.policies.fair_tree import fair_tree
from queuetune.simulator.kernels.policies.slurm import (
    BATCH,
    NO_PROFILE,
    PASS,
    STANDING,
    TURN,
    WAITING,
    Slurm,
    simulate_slurm,
)
from queuetune.simulator.kernels.policies.slurm_preemption import (
    PREEMPTIBLE_JOB,
    PreemptingSlurm,
)
from queuetune.simulator.kernels.state import BESIDE, Jobs
from queuetune.simulator.kernels.tables.associations import first_usage
from queuetune.simulator.kernels.tables.preemption import PreemptionTables
from queuetune.simulator.kernels.tables.site import SiteTables
from queuetune.simulator.kernels.tables.units import UNLIMITED
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.names import TODAY
from queuetune.simulator.model.sites.billing import billing
from queuetune.simulator.model.sites.placement import Shape, usable_groups
from queuetune.simulator.model.sites.site_rules import NO_PARTITION, NO_QOS, JobRules

# More than all of a job's other points together.
_TIER = 2.0**36


class SlurmTables:
    """Serves `today` and overlays; and fcfs, easy and saf, which neither rank nor preempt."""

    def __init__(self, tables: SiteTables) -> None:
        self._tables, self._site = tables, tables.site
        site, pairs = tables.site, tables.pairs
        numbers, self._associations = tables.associations
        self.decay_rate = math.log(2) / half if (half := site.priority.half_life) else 0.0
        names = sorted({rules.partition for _, rules in pairs})
        self._partitions = len(names)

        def level(rules: JobRules) -> tuple[int, int]:
            """Slurm takes a job before one that it may preempt."""
            tier = site.partitions.get(rules.partition, NO_PARTITION).tier
            return -site.preemption_depths.get(rules.qos, 0), tier

        levels = sorted({level(rules) for _, rules in pairs})
        points, rates_of = functools.cache(self._fixed_points), {}
        standings, rates = [], []
        for (job, rules), ways in zip(pairs, tables.placements, strict=True):
            if (key := (job.shape, rules.partition, rules.qos)) not in rates_of:
                rates_of[key] = [billing(site, rules, job.shape, way) for way in ways]
            rates.append(rates_of[key])
            standings.append(
                (
                    _TIER * levels.index(level(rules)),
                    points(*key, ways[0].nodes or job.shape.nodes or 1),
                    numbers[rules.account, job.user],
                    names.index(rules.partition),
                    0,
                    NO_PROFILE,
                )
            )
        self.standings = np.array(standings, STANDING)
        """By profile."""
        for profiles in tables.several:
            self.standings["choice"][profiles] = range(len(profiles))
            self.standings["next_partition"][profiles[:-1]] = profiles[1:]
        self._billing = np.array([rate for own in rates for rate in own], float)
        self.rates = np.array([own[0] for own in rates], float)
        """By profile: what fair-share charges for a second, on the first nodes that would do."""
        self.association_count = len(self._associations)
        self._preemption = PreemptionTables(site, [x for _, x in pairs]) if site.preempts else None

    def scheduler(self, policy: str | Config, jobs: Jobs, usage: Floats | None = None) -> Scheduler:
        """For one run. `usage` is what each user's association has used before it."""
        site, rule, backfill = self._site, self._site.priority, self._site.backfill
        own_rules = isinstance(policy, Config) or policy == TODAY
        backfills = backfill.enabled if own_rules else policy != "fcfs"
        reservations = backfill.reservations if own_rules else 1
        most = UNLIMITED if reservations == "all" else reservations
        depth = backfill.depth if own_rules and backfills else UNLIMITED
        lists = self._tables.over_partitions(np.ones(len(self.standings), np.int64))
        count = int(lists[jobs.profile].sum())
        # A job that waits for its victims has a reservation too.
        planned = count if self._preemption else min(depth, count, most * self._partitions)
        points = np.array(policy.queue_points(site) if isinstance(policy, Config) else [0], float)
        standings = self.standings.copy()
        if not own_rules:
            standings["tier"] = standings["points"] = 0
        # These jobs count with the last queue, whose points this takes back.
        standings["tier"][self._tables.passed_over] -= points[-1]
        slurm = (PreemptingSlurm if self._preemption else Slurm)(
            standings=standings,
            billing=self._billing,
            preemption=self._preemption.for_one_run(own_rules) if self._preemption else Stateless(),
            queue_points=points,
            age_weight=float(rule.age * own_rules),
            max_age=float(rule.max_age),
            fair_share_weight=float(rule.fair_share * own_rules),
            by_area=policy == "saf",
            tree=fair_tree(self._associations, float(rule.period), self.decay_rate),
            backfills=backfills,
            reservations=most,
            window=float(backfill.window) if own_rules else float(np.finfo(float).max),
            depth=depth,
            partitions=self._partitions,
            timetable=self._timetable(jobs, count, planned),
            walk=np.zeros(1, PASS)[0],
            turns=np.empty(count + 1, TURN),
            blocked=np.empty(count, np.int32),
            reserved=np.empty(self._partitions, np.int64),
        )
        by_job = PREEMPTIBLE_JOB if self._preemption else WAITING
        own = first_usage(self._associations, usage)
        return Scheduler(simulate_slurm, slurm, own, by_job, BATCH, int(lists.max()))

    def _timetable(self, jobs: Jobs, turns: int, reservations: int) -> Timetable:
        tables, nodes = self._tables, self._tables.node_count
        widths = tables.over_partitions(tables.most_nodes)[jobs.profile]
        return Timetable(
            sizes=np.zeros(1, SIZES)[0],
            steps=np.empty(2 * (turns + len(self._site.reservations)) + len(widths) + 1, STEP),
            spans=np.empty(nodes + min(widths.sum(), reservations * widths.max()), SPAN),
            first_span=np.full(nodes, NO_SPAN),
            ready=np.empty(nodes),
            in_turn=np.empty(nodes + 1, np.int64),
            missing=np.empty(nodes, np.int64),
            lacking=np.empty(nodes, BESIDE),
            earliest=np.empty(nodes),
            unordered=np.empty(nodes + 1),
            best=np.empty(nodes, np.int64),
            whole=tables.whole,
        )

    def _fixed_points(self, job: Shape, partition: str, qos: str, nodes: float) -> float:
        """Those that depend on neither age nor usage."""
        site, rule, groups = self._site, self._site.priority, self._site.node_groups
        points = 0.0
        if rule.size:
            size = self._size(job, nodes)
            points += rule.size * (1 - size if rule.favor_small else size)
        if rule.gpus:
            held = sum(groups[i].count * groups[i].gpus for i in usable_groups(site, partition, ""))
            points += rule.gpus * job.gpus / max(held, 1)
        if highest := max((entry.priority for entry in site.qos.values()), default=0):
            points += rule.qos * site.qos.get(qos, NO_QOS).priority / highest
        own = site.partitions.get(partition, NO_PARTITION).priority
        if highest := max([own, *(entry.priority for entry in site.partitions.values())]):
            points += rule.partition * own / highest
        return points

    def _size(self, job: Shape, nodes: float) -> float:
        """Where CPUs are not known, every node is taken to have as many for each of its GPUs."""
        site, own_nodes = self._site, self._tables.node_count
        if not site.nodes:
            return job.gpus / site.total_gpus
        all_nodes = own_nodes + site.elsewhere.nodes
        part = job.gpus / site.total_gpus * own_nodes / all_nodes
        if job.cpus and all(group.cpus for group in site.nodes):
            cpus = sum(group.count * (group.cpus or 0) for group in site.nodes)
            part = min(job.cpus / (cpus + site.elsewhere.cpus), 1)
        return (part + nodes / all_nodes) / 2
