"""A Slurm site's priority rule, account tree and backfill settings."""

import functools
import math
from collections import defaultdict

import numpy as np

from queuetune.base.arrays import Flags, Floats
from queuetune.simulator.kernels.capacity.timetable import NO_SPAN, SIZES, SPAN, STEP, Timetable
from queuetune.simulator.kernels.memory import Scheduler
from queuetune.simulator.kernels.policies.fair_tree import ASSOCIATION, TICK, FairTree, Usage
from queuetune.simulator.kernels.policies.slurm import (
    BATCH,
    PASS,
    STANDING,
    TURN,
    WAITING,
    Slurm,
    simulate_slurm,
)
from queuetune.simulator.kernels.state import Array, Jobs
from queuetune.simulator.kernels.tables.site import UNLIMITED, SiteTables
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.names import TODAY
from queuetune.simulator.model.sites.site import ROOT, Site
from queuetune.simulator.model.sites.site_rules import (
    NO_ACCOUNT,
    NO_MEMBER,
    NO_PARTITION,
    NO_QOS,
    placements,
    usable_groups,
)

# More than all of a job's other points together.
_TIER = 2.0**36

_Association = tuple[str, str | None]
"""An account and a user, or None for the account itself."""


class SlurmTables:
    """Serves `today` and overlays; and fcfs and easy, which ignore priorities."""

    def __init__(self, tables: SiteTables, passed_over: Flags | None = None) -> None:
        """`passed_over` marks the profiles to which an overlay gives no points."""
        self._tables, self._site, self._passed_over = tables, tables.site, passed_over
        site, pairs = tables.site, list(zip(tables.profiles.all, tables.rules, strict=True))
        numbers, self._associations = _tree(
            site, {(rules.account, job.user) for job, rules in pairs}
        )
        self._accounts = np.r_[np.flatnonzero(self._associations["children"]), -1]
        self.decay_rate = math.log(2) / half if (half := site.priority.half_life) else 0.0
        names = sorted({rules.partition for rules in tables.rules})
        self._partitions = len(names)
        tiers = sorted({site.partitions.get(name, NO_PARTITION).tier for name in names})
        points = functools.cache(self._fixed_points)
        standings = []
        for job, rules in pairs:
            partition = site.partitions.get(rules.partition, NO_PARTITION)
            standings.append(
                (
                    _TIER * tiers.index(partition.tier),
                    points(job.gpus, job.nodes, job.gpu_type, rules.partition, rules.qos),
                    job.gpus * partition.billing * site.qos.get(rules.qos, NO_QOS).usage_factor,
                    numbers[rules.account, job.user],
                    names.index(rules.partition),
                )
            )
        self.standings = np.array(standings, STANDING)
        """By profile."""
        self._without_priority = self.standings.copy()
        self._without_priority["tier"] = self._without_priority["points"] = 0

    @property
    def association_count(self) -> int:
        return len(self._associations)

    def scheduler(self, policy: str | Config, jobs: Jobs, usage: Floats | None = None) -> Scheduler:
        """For one run. `usage` is what each user's association has used before it."""
        site, rule, backfill = self._site, self._site.priority, self._site.backfill
        own_rules = isinstance(policy, Config) or policy == TODAY
        backfills = backfill.enabled if own_rules else policy == "easy"
        reservations = backfill.reservations if own_rules else 1
        most = UNLIMITED if reservations == "all" else reservations
        depth = backfill.depth if own_rules and backfills else UNLIMITED
        count, size = len(jobs.submit), len(self._associations)
        tree = FairTree(
            size,
            self._associations,
            self._accounts,
            float(rule.period),
            self.decay_rate,
            np.empty(size),
        )
        points = np.array(policy.queue_points(site) if isinstance(policy, Config) else [0], float)
        standings = self.standings if own_rules else self._without_priority
        if self._passed_over is not None:
            # These jobs count with the last queue, whose points this takes back.
            standings = standings.copy()
            standings["tier"][self._passed_over] -= points[-1]
        slurm = Slurm(
            standings=standings,
            queue_points=points,
            age_weight=float(rule.age * own_rules),
            max_age=float(rule.max_age),
            fair_share_weight=float(rule.fair_share * own_rules),
            tree=tree,
            backfills=backfills,
            reservations=most,
            window=float(backfill.window) if own_rules else float(np.finfo(float).max),
            depth=depth,
            partitions=self._partitions,
            timetable=self._timetable(jobs, min(depth, count, most * self._partitions)),
            walk=np.zeros(1, PASS)[0],
            turns=np.empty(count, TURN),
            blocked=np.empty(count, np.int32),
            reserved=np.empty(self._partitions, np.int64),
        )
        return Scheduler(simulate_slurm, slurm, self._usage(usage), WAITING, BATCH)

    def _timetable(self, jobs: Jobs, reservations: int) -> Timetable:
        nodes, widths = self._tables.node_count, self._tables.most_nodes[jobs.profile]
        return Timetable(
            sizes=np.zeros(1, SIZES)[0],
            steps=np.empty(len(widths) + 1, STEP),
            spans=np.empty(nodes + min(widths.sum(), reservations * widths.max()), SPAN),
            first_span=np.full(nodes, NO_SPAN),
            ready=np.empty(nodes),
            missing=np.empty(nodes, np.int64),
            earliest=np.empty(nodes),
            unordered=np.empty(nodes + 1),
            best=np.empty(nodes, np.int64),
        )

    def _usage(self, by_user: Floats | None) -> Usage:
        size, entries = len(self._associations), self._associations
        used = np.zeros(size)
        if by_user is not None:
            used = np.where(entries["children"] == 0, by_user, 0.0)
            rising = used
            while rising.any():
                rising = np.bincount(entries["parent"][1:], rising[1:], size).astype(float)
                rising[0] = 0
                used = used + rising
        return Usage(
            tick=np.array([(np.inf, False)], TICK),
            at_tick=used,
            at_next_tick=used,
            rate=np.zeros(size),
            running=np.zeros(size, np.int32),
            order=np.arange(size, dtype=np.int32),
            ahead=np.zeros(size, np.int32),
        )

    def _fixed_points(
        self, gpus: float, nodes: float, gpu_type: str, partition: str, qos: str
    ) -> float:
        """Those that depend on neither age nor usage."""
        site, rule, groups = self._site, self._site.priority, self._site.node_groups
        points = 0.0
        if rule.size:
            size = gpus / site.total_gpus
            if site.nodes:
                ways = placements(site, partition, gpu_type, gpus, nodes)
                size = (size + (ways[0][1] if ways else 1) / self._tables.node_count) / 2
            points += rule.size * (1 - size if rule.favor_small else size)
        if rule.gpus:
            held = sum(groups[i].count * groups[i].gpus for i in usable_groups(site, partition, ""))
            points += rule.gpus * gpus / max(held, 1)
        if highest := max((entry.priority for entry in site.qos.values()), default=0):
            points += rule.qos * site.qos.get(qos, NO_QOS).priority / highest
        own = site.partitions.get(partition, NO_PARTITION).priority
        if highest := max([own, *(entry.priority for entry in site.partitions.values())]):
            points += rule.partition * own / highest
        return points


def _tree(site: Site, submitters: set[tuple[str, str]]) -> tuple[dict[_Association, int], Array]:
    """The number of each association, and their table."""
    listed = {(name, user) for name, account in site.accounts.items() for user in account.users}
    users = submitters | listed
    accounts = {name for account, _ in users for name in site.lineage(account)} - {ROOT}

    def holder(names: list[str]) -> str:
        """An account whose shares are `parent` hands its children up."""
        return next(name for name in names if name == ROOT or shares((name, None)) != "parent")

    def shares(association: _Association) -> float | str:
        account, user = site.accounts.get(association[0], NO_ACCOUNT), association[1]
        return account.shares if user is None else account.users.get(user, NO_MEMBER).shares

    children: defaultdict[_Association, list[_Association]] = defaultdict(list)
    for account, user in sorted(users, key=lambda pair: pair[::-1]):
        children[holder(site.lineage(account)), None].append((account, user))
    for name in sorted(accounts):
        if shares((name, None)) != "parent":
            children[holder(site.lineage(name)[1:]), None].append((name, None))

    order: list[_Association] = [(ROOT, None)]
    parents, rows = [-1], []
    for number, association in enumerate(order):
        own, below = shares(association), children[association]
        per_share = 0.0 if isinstance(own, str) or own == 0 else 1 / own
        handicap = math.inf if own == 0 else 0.0
        is_user = association[1] is not None
        rows.append((parents[number], len(order), len(below), is_user, per_share, handicap))
        order += below
        parents += [number] * len(below)
    table = np.array(rows, ASSOCIATION)
    counts = table["users"]
    for number in range(len(order) - 1, 0, -1):
        counts[parents[number]] += counts[number]
    return {association: number for number, association in enumerate(order)}, table
