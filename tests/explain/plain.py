"""A cluster that dawdles, and looks at every waiting job in every second.

It shares only the site's own rules with the product: which caps, quotas and nodes hold for a job.
"""

from collections import Counter
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import count
from math import inf

from queuetune.simulator.model.sites.placement import Shape, placements, usable_groups
from queuetune.simulator.model.sites.site_rules import job_rules
from queuetune.simulator.model.sites.team_rules import node_type, team_of, usable_quotas

CAUSES = ("held", "outage", "cap", "full", "fragmented", "behind", "unknown")


@dataclass(eq=False)
class Job:
    row: int
    fields: dict
    start: float = inf
    seats: dict = field(default_factory=dict)
    quota: object = None
    seconds: Counter = field(default_factory=Counter)

    def __getattr__(self, name):
        return self.fields[name]

    @property
    def end(self):
        return self.start + self.duration


def shape(job, gpu_type):
    return Shape(gpu_type, job.gpus, 0 if job.nodes != job.nodes else job.nodes, ran=True)


class Cluster:
    def __init__(self, jobs, site):
        self.site, self.teams, columns = site, site.kueue or site.volcano, jobs.columns()
        self.jobs = [Job(i, {x: y[i] for x, y in columns.items()}) for i in range(len(jobs))]
        self.awaited = jobs.dependencies
        for job in self.jobs:
            job.rules = job_rules(site, job.user, job.account, job.qos, job.partition)
            job.team = self.teams and self.teams.queues[team_of(self.teams, job.account)]
        groups = site.node_groups
        self.nodes = [(i, k) for i, group in enumerate(groups) for k in range(group.count)]
        self.running = []

    def play(self, rng):
        """Jobs start by chance once they fit, and now and then beyond a cap or a pool's size."""
        for now in count():
            self.running = [job for job in self.running if job.end > now]
            if not (left := [job for job in self.jobs if job.start == inf]):
                return
            waiting = [job for job in left if job.submit_time <= now]
            for job in waiting:
                if self.depends(job, now) or rng.random() < 0.6:
                    continue
                if rng.random() < 0.05 or self.cause(job, now) is None:
                    self.try_to_start(job, now)
            causes = {job: self.cause(job, now) for job in waiting if job.start == inf}
            for job, cause in causes.items():
                held_up = any(self.holds_up(other, why, job) for other, why in causes.items())
                cause = cause or ("behind" if held_up else "unknown")
                job.seconds["cap" if cause == "cohort" else cause] += 1

    def cause(self, job, now):
        tasks = sum(other.array == job.array for other in self.running)
        if self.depends(job, now) or (job.array and tasks >= job.array_throttle):
            return "held"
        if any(outage.start <= now < outage.until for outage in self.site.outages):
            return "outage"
        stops = [self.quota_stop(job, quota) for quota in self.quotas(job)]
        if self.capped(job) or (stops and all(stop == "limit" for stop in stops)):
            return "cap"
        if sum(self.free(node) for node in self.nodes if node[0] in self.groups(job)) < job.gpus:
            return "full"
        if stops and all(stops):
            return "cohort"
        return None if any(self.seats(job, each) for each in self.types(job)) else "fragmented"

    def holds_up(self, other, why, job):
        in_line = self.site.kueue and other.team is job.team and job.team.strict
        if in_line and why in ("cap", "cohort"):
            return True
        return why in ("full", "fragmented", "cohort") and self.groups(other) & self.groups(job)

    def depends(self, job, now):
        first, rows = self.awaited
        return any(self.jobs[row].end > now for row in rows[first[job.row] : first[job.row + 1]])

    def capped(self, job):
        for counter, cap in job.rules.caps.items():
            held = [other.gpus for other in self.running if counter in other.rules.caps]
            if len(held) + 1 > cap.get("jobs", inf):
                return True
            if sum(held) + job.gpus > cap.get("gpus", inf):
                return True
        if not self.site.volcano:
            return False
        wanted = job.gpus + sum(other.gpus for other in self.running if other.team is job.team)
        others = sum(queue.guarantee for queue in self.teams.queues if queue is not job.team)
        left = max(self.site.total_gpus - others, job.team.guarantee)
        return wanted > (job.team.capability or inf) or bool(others and wanted > left)

    def quotas(self, job):
        if not self.site.kueue:
            return []
        return usable_quotas(self.site, job.team, shape(job, job.gpu_type))

    def used(self, quota):
        return sum(job.gpus for job in self.running if job.quota is quota)

    def quota_stop(self, job, quota):
        wanted, cohort = self.used(quota) + job.gpus, job.team.cohort
        borrow = 0 if cohort is None else inf if quota.borrow is None else quota.borrow
        if wanted > quota.gpus + borrow:
            return "limit"
        if cohort is None:
            return None
        owners = [x for x in self.teams.queues if x.cohort == cohort]
        owners += [x for x in self.teams.cohorts if x.name == cohort]
        alike = [each for x in owners for each in x.quotas if each.flavour == quota.flavour]
        idle = sum(each.gpus - self.used(each) for each in alike)
        lending = [each for each in alike if each is not quota and each.lend is not None]
        withheld = sum(max(each.gpus - each.lend - self.used(each), 0) for each in lending)
        return "cohort" if idle < job.gpus else "limit" if idle - withheld < job.gpus else None

    def type_of(self, job, quota):
        flavour = quota and next(x for x in self.teams.flavours_in_use if x.name == quota.flavour)
        return (flavour and flavour.gpu_type) or node_type(self.site, job.gpu_type)

    def types(self, job):
        return [self.type_of(job, quota) for quota in self.quotas(job) or [None]]

    def groups(self, job):
        partition = job.rules.partition
        return {i for each in self.types(job) for i in usable_groups(self.site, partition, each)}

    def free(self, node):
        taken = sum(job.seats.get(node, 0) for job in self.running)
        return self.site.node_groups[node[0]].gpus - taken

    def seats(self, job, gpu_type):
        ways = placements(self.site, job.rules.partition, shape(job, gpu_type))
        for groups, nodes, _ in (way for way in ways if way.nodes):
            each = Fraction(job.gpus) / nodes
            fitting = [x for x in self.nodes if x[0] in groups and self.free(x) >= each]
            if len(fitting) >= nodes:
                return dict.fromkeys(sorted(fitting, key=self.free)[:nodes], each)
        return None

    def try_to_start(self, job, now):
        quotas = [quota for quota in self.quotas(job) if not self.quota_stop(job, quota)]
        if self.site.kueue and job.team.avoid_borrowing:
            quotas.sort(key=lambda quota: self.used(quota) + job.gpus > quota.gpus)
        if self.site.kueue and not quotas:
            return
        quota = quotas[0] if quotas else None
        anyway = None if self.site.nodes else {self.nodes[0]: Fraction(job.gpus)}
        if seats := self.seats(job, self.type_of(job, quota)) or anyway:
            job.start, job.seats, job.quota = now, seats, quota
            self.running.append(job)


def record_with_causes(jobs, site, rng):
    """The jobs with their starts, and each one's seconds by cause. Times must be whole."""
    cluster = Cluster(jobs, site)
    cluster.play(rng)
    seconds = {cause: [job.seconds[cause] for job in cluster.jobs] for cause in CAUSES}
    return replace(jobs, recorded_start=[job.start for job in cluster.jobs]), seconds
