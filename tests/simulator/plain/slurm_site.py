"""A Slurm site, as docs/site.md words it. Everything is worked out afresh from the jobs."""

import copy
import math
from dataclasses import dataclass, field

import numpy as np
from quicktions import Fraction

from tests.simulator.plain.cluster import exact, most_gpus
from tests.simulator.plain.gang import by_area
from tests.simulator.plain.slurm_nodes import Hold, SlurmNodes
from tests.simulator.plain.slurm_preemption import Preempting


@dataclass(eq=False)
class SiteJob:
    number: int
    submit: Fraction
    gpus: Fraction
    cpus: Fraction
    memory: Fraction
    work: Fraction
    estimate: Fraction
    user: str
    account: str
    qos: str
    partitions: list
    gpu_type: str
    nodes: int | None
    array: str
    throttle: float
    after: list
    time_limit: float
    partition: str = ""
    """The one that it is being tried in, or runs in."""
    queue: int = 0
    points: int = 0
    queue_gpus: float = math.inf
    held: dict = field(default_factory=dict)
    """GPUs, CPUs and memory by node, while it runs."""
    rate: float = 0
    since: Fraction | None = None
    """When its present run began."""
    done: Fraction = 0
    """Before that run."""
    runs: tuple = ()
    """Those that are over: their starts, ends and charges a second."""
    evict_at: Fraction = math.inf
    requeued: tuple | None = None
    """When it is eligible again, and how many jobs had arrived."""
    start: Fraction | None = None
    finish: Fraction | None = None
    informed: Fraction | None = None
    preemptions: int = 0
    wasted: Fraction = 0

    @property
    def length(self):
        return max(self.estimate - self.done, 0)

    @property
    def end(self):
        return self.since + self.work - self.done


class SlurmSite(Preempting, SlurmNodes):
    """`jobs` are all of the workload's; those up to `arrived` have been submitted."""

    def __init__(self, site, jobs, policy, checkpoint_interval=None):
        SlurmNodes.__init__(self, site)
        self.jobs, self.policy, self.checkpoint_interval = jobs, policy, checkpoint_interval
        self.members = {(job.account, job.user) for job in jobs}
        self.members |= {(name, user) for name, x in site.accounts.items() for user in x.users}
        self.origin = self.now = jobs[0].submit
        self.arrived = 0
        for job in jobs:
            job.partitions.sort(key=lambda name: -self.tier(name))
            taking = [x for x in job.partitions if self.admits(job, x)]
            job.partitions, job.partition = taking, [*taking, *job.partitions][0]

    def admits(self, job, partition):
        job.partition = partition
        account = self.site.accounts.get(job.account)
        owners = [self.site.qos[name] for name in self.qos_levels(job)]
        owners += filter(None, [account and account.users.get(job.user)])
        walls = [x.max_wall for x in owners if x.max_wall][:1]
        walls += [getattr(self.site.partitions.get(partition), "max_wall", None) or math.inf]
        too_long = job.time_limit > min(walls)
        return bool(self.choices(job)) and self.within_caps(job, []) and not too_long

    def tier(self, partition):
        return getattr(self.site.partitions.get(partition), "tier", 1)

    def run(self, predict=False):
        while any(job.finish is None for job in self.jobs):
            self.advance([job.submit for job in self.jobs[self.arrived :]])
            while self.arrived < len(self.jobs) and self.jobs[self.arrived].submit == self.now:
                self.arrived += 1
                if predict:
                    self.jobs[self.arrived - 1].informed = self.predict()
            self.decide()

    def predict(self):
        future = copy.copy(self)
        future.jobs = [copy.copy(job) for job in self.jobs[: self.arrived]]
        future.decide()
        while future.jobs[-1].finish is None:
            future.advance([])
            future.decide() if future.jobs[-1].finish is None else None
        return future.jobs[-1].finish

    def advance(self, arrivals):
        alarms = [exact(x.until) for x in (*self.site.outages, *self.site.reservations)]
        alarms += [x.requeued[0] for x in self.jobs if x.requeued] + self.preemption_alarms()
        ends = [job.end for job in self.running()]
        self.now = min([*arrivals, *ends, *(time for time in alarms if time > self.now)])
        for job in self.running():
            if job.end == self.now:
                self.stop(job)
                job.finish = self.now

    def stop(self, job):
        job.runs += ((job.since, self.now, job.rate),)
        job.since, job.held, job.evict_at = None, {}, math.inf

    def running(self):
        return [job for job in self.jobs if job.since is not None]

    def eligible_since(self, job):
        finishes = [self.jobs[row].finish for row in job.after]
        if job.requeued:
            return job.requeued[0] if job.requeued[0] <= self.now else None
        return None if None in finishes else max([job.submit, *finishes])

    def decide(self):
        if any(exact(x.start) <= self.now < exact(x.until) for x in self.site.outages):
            return
        for job in self.running():
            if job.evict_at <= self.now:
                self.evict(job)
        while self.make_pass():
            pass

    def make_pass(self):
        """Whether it was cut short by an eviction."""
        waiting = [
            job
            for job in self.jobs[: self.arrived]
            if job.since is None and job.finish is None and self.eligible_since(job) is not None
        ]
        rules = self.site.backfill
        waiting = by_area(waiting, self.now) if self.policy == "saf" else waiting
        turns = [(job, partition) for job in waiting for partition in job.partitions]
        if self.policy == "fcfs":
            return self.start_in_order(turns)
        if self.policy in ("easy", "saf"):
            return self.backfill(turns, 1, math.inf, math.inf)
        if not rules.enabled:
            return self.start_in_order(self.by_priority(turns))
        most = math.inf if rules.reservations == "all" else rules.reservations
        return self.backfill(self.by_priority(turns), most, exact(rules.window), rules.depth)

    def in_turn(self, turns):
        for job, partition in turns:
            if job.since is None:
                job.partition = partition
                if self.within_caps(job):
                    yield job

    def start_in_order(self, turns):
        plan = []
        for job in self.in_turn(turns):
            if not self.try_start(job, plan):
                if self.make_room(job, plan) == "evicted":
                    return True
                plan.append(Hold(-math.inf, math.inf, self.usable(job), 0))
        return False

    def backfill(self, turns, most, window, depth):
        plan, reserved = [], []
        for tried, job in enumerate(self.in_turn(turns)):
            if tried >= depth:
                break
            if self.try_start(job, plan):
                continue
            if (outcome := self.make_room(job, plan)) == "evicted":
                return True
            if not outcome and reserved.count(job.partition) < most:
                hold = self.earliest(job, plan, self.candidates(job))
                if hold.start <= self.now + window:
                    plan.append(hold)
                    reserved.append(job.partition)
        return False

    def try_start(self, job, plan):
        if not (seats := self.seats(job, plan)):
            return False
        job.held, job.since = seats, self.now
        job.start = self.now if job.start is None else job.start
        job.rate = self.billing(job)
        return True

    def billing(self, job):
        rates, qos = self.site.partitions.get(job.partition), self.site.qos.get(job.qos)
        if not rates:
            return job.gpus * getattr(qos, "usage_factor", 1)
        (nodes, _, (gpus, cpus, memory)) = next(
            way for way in self.choices(job) if set(job.held) <= set(way[0])
        )
        kinds = {x.type for x in nodes}
        kinds = job.gpu_type.split(",") if kinds == {None} and job.gpu_type else kinds
        each = sum(rates.type_billing.get(x, rates.billing) for x in kinds) / len(kinds)
        first = [x if x < math.inf else 0 for x in nodes[0].size]
        part = gpus / max(first[0], 1)
        charges = [
            gpus * each,
            rates.cpu_billing * (cpus or part * first[1] or gpus),
            rates.memory_billing * (memory or part * first[2]) / 1024,
        ]
        return (max if rates.bills_largest else sum)(charges) * getattr(qos, "usage_factor", 1)

    def ancestors(self, account):
        if account == "root":
            return ["root"]
        listed = self.site.accounts.get(account)
        return [account, *self.ancestors(listed.parent if listed else "root")]

    def qos_levels(self, job):
        """The names of the QOS whose caps hold, in the order in which Slurm looks at them."""
        partition, own = self.site.partitions.get(job.partition), self.site.qos.get(job.qos)
        names = [partition and partition.qos, job.qos]
        names = names[::-1] if own and own.over_partition else names
        return [name for name in dict.fromkeys(names) if name in self.site.qos]

    def caps(self, job):
        """Each as (a resource, the most, a test of whether another job counts against it)."""
        site, found = self.site, []
        account = site.accounts.get(job.account)
        member = account and account.users.get(job.user)
        for unit in ("jobs", "gpus", "cpus", "memory", "a", "b"):
            set_by_qos = set()
            for scope in ("total", "user", "account"):
                for name in self.qos_levels(job):
                    most = limit(getattr(site.qos[name], scope), unit)
                    if (
                        most is not None
                        and scope not in set_by_qos
                        and (job.user or scope != "user")
                    ):
                        set_by_qos.add(scope)
                        found.append((unit, most, self.same_qos(job, name, scope)))
            for name in [] if "total" in set_by_qos else self.ancestors(job.account):
                most = limit(site.limits.accounts.get(name), unit)
                found.append((unit, most, lambda x, name=name: name in self.ancestors(x.account)))
            if not job.user:
                continue
            if not set_by_qos & ({"user", "account"} if unit == "jobs" else {"total"}):
                most = limit(member, unit)
                found.append((unit, most, lambda x: (x.account, x.user) == (job.account, job.user)))
            most = limit(site.limits.users.get(job.user, site.limits.user), unit)
            found.append((unit, most, lambda x: x.user == job.user))
        if job.array and not math.isnan(job.throttle):
            found.append(("jobs", job.throttle, lambda x: x.array == job.array))
        found.append(("gpus", job.queue_gpus, lambda x: x.queue == job.queue))
        return [cap for cap in found if cap[1] is not None]

    def same_qos(self, job, name, scope):
        def counts(other):
            same_owner = scope == "total" or getattr(other, scope) == getattr(job, scope)
            return same_owner and name in self.qos_levels(other)

        return counts

    def within_caps(self, job, others=None):
        def amount(x, unit):
            if unit not in ("a", "b"):
                return 1 if unit == "jobs" else getattr(x, unit)
            got = {node.type for node in x.held} == {unit} and self.choices(x)[0][1]
            return x.gpus if x.gpu_type == unit or got else 0

        together = [job, *(self.running() if others is None else others)]
        return all(
            sum(amount(x, unit) for x in together if counts(x)) <= most
            for unit, most, counts in self.caps(job)
            if amount(job, unit)
        )

    def by_priority(self, turns):
        site, rule = self.site, self.site.priority
        period = exact(rule.period)
        tick = self.origin + (self.now - self.origin) // period * period
        ranks = self.fair_tree(tick)

        def part(name, section, default):
            """Its priority over the highest of its kind."""
            highest = max([exact(x.priority) for x in section.values()], default=0)
            own = exact(section[name].priority) if name in section else default
            return min(own / highest, 1) if highest else Fraction(default)

        def key(turn):
            job, job.partition = turn
            size, nodes = job.gpus / self.owned, len(self.nodes) + site.elsewhere.nodes
            if site.nodes:
                size *= Fraction(len(self.nodes), nodes)
                if job.cpus and all(group.cpus for group in site.nodes):
                    cpus = sum(x.count * x.cpus for x in site.nodes) + site.elsewhere.cpus
                    size = min(job.cpus / exact(cpus), 1)
                size = (size + Fraction(self.choices(job)[0][1] or job.nodes or 1, nodes)) / 2
            factors = {
                "age": min(max(tick - self.eligible_since(job), 0) / exact(rule.max_age), 1),
                "fair_share": Fraction(ranks[job.account, job.user], len(self.members)),
                "size": 1 - size if rule.favor_small else size,
                "gpus": job.gpus / max(sum(x.size[0] for x in self.in_partition(job)), 1),
                "qos": part(job.qos, site.qos, 0),
                "partition": part(job.partition, site.partitions, 1),
            }
            own = sum(exact(getattr(rule, name)) * factor for name, factor in factors.items())
            place = job.requeued[1] - 0.5 if job.requeued else job.number
            level = self.depth(job.qos), -self.tier(job.partition)
            return *level, -math.floor(own) - job.points, place, job.number

        return sorted(turns, key=key)

    def usage(self, job, tick):
        runs = [*job.runs, *[(job.since, tick, job.rate)] * (job.since is not None)]
        return sum(self.decayed(*run, tick) for run in runs if run[0] < tick)

    def decayed(self, start, end, rate, tick):
        end = min(end, tick)
        if not (half_life := self.site.priority.half_life):
            return float(rate * (end - start))
        newest, oldest = (0.5 ** float((tick - time) / half_life) for time in (end, start))
        return rate * half_life / math.log(2) * (newest - oldest)

    def fair_tree(self, tick):
        """Each (account, user)'s rank, from their number down."""
        site, ranks = self.site, {}
        accounts = {name for account, _ in self.members for name in self.ancestors(account)}

        def children(account):
            """Each as (level, is an account, name, its account)."""
            found = []
            for home, user in self.members:
                if home == account:
                    member = home in site.accounts and site.accounts[home].users.get(user)
                    jobs = [x for x in self.jobs if (x.account, x.user) == (home, user)]
                    found.append((level(member.shares if member else 1, jobs), False, user, home))
            for name in accounts - {"root"}:
                if self.ancestors(name)[1] == account:
                    shares = site.accounts[name].shares if name in site.accounts else 1
                    jobs = [x for x in self.jobs if name in self.ancestors(x.account)]
                    found += (
                        children(name)
                        if shares == "parent"
                        else [(level(shares, jobs), True, name, name)]
                    )
            return found

        def level(shares, jobs):
            used = sum(self.usage(job, tick) for job in jobs)
            if shares == 0:
                return 0
            return math.inf if shares == "parent" or not used else float(f"{shares / used:.10g}")

        def walk(account):
            previous = None
            for own, is_account, name, home in sorted(
                children(account), key=lambda x: (-x[0], *x[1:])
            ):
                if is_account:
                    walk(name)
                    previous = None
                    continue
                tied = previous and previous[0] == own
                ranks[home, name] = previous[1] if tied else len(self.members) - len(ranks)
                previous = own, ranks[home, name]

        walk("root")
        return ranks


def limit(cap, unit):
    return (cap.types.get(unit) if unit in ("a", "b") else getattr(cap, unit)) if cap else None


def site_jobs(workload, settings, config=None):
    """The jobs with Slurm's defaults filled in. Each needs an estimate, or a default one."""
    site, jobs = settings.site, []
    for row in range(len(workload)):
        user, account = workload.user[row], workload.account[row]
        homes = [name for name, listed in site.accounts.items() if user in listed.users]
        account = account or [*homes, "root"][0]
        defaults = [name for name, listed in site.partitions.items() if listed.default]
        partitions = (workload.partition[row] or [*defaults, ""][0]).split(",")
        partition = partitions[0]
        cpus, memory = (
            exact(np.nan_to_num(getattr(workload, x)[row])) if x in site.counted else 0
            for x in ("cpus", "memory")
        )
        stated = (workload.time_limit if settings.estimates == "limit" else workload.duration)[row]
        unknown = math.isnan(stated)
        awaited = workload.after[row].split(",")
        job = SiteJob(
            number=row,
            submit=exact(workload.submit_time[row]),
            gpus=exact(workload.gpus[row]),
            cpus=cpus,
            memory=memory,
            time_limit=workload.time_limit[row],
            work=exact(workload.duration[row]),
            estimate=exact(site.partitions[partition].default_time if unknown else stated),
            user=user,
            account=account,
            qos=workload.qos[row] or default_qos(site, account, user),
            partitions=partitions,
            gpu_type=workload.gpu_type[row],
            nodes=None if math.isnan(workload.nodes[row]) else int(workload.nodes[row]),
            array=workload.array[row],
            throttle=workload.array_throttle[row],
            after=[
                x for x in range(row) if {workload.job_id[x], workload.array[x]} & {*awaited} - {""}
            ],
        )
        if config:
            job.queue = queue_of(
                job, config, time_limit(workload, row, site.partitions.get(partition))
            )
            job.queue_gpus = most_gpus(config, job.queue, site.total_gpus)
            weights = [queue.weight for queue in config.queues]
            job.points = round(config.points * weights[job.queue] / max(weights))
            if not job.gpus:
                job.queue, job.points, job.queue_gpus = len(weights) - 1, 0, math.inf
        jobs.append(job)
    return jobs


def default_qos(site, account, user):
    listed = site.accounts.get(account)
    if listed and user in listed.users and listed.users[user].default_qos:
        return listed.users[user].default_qos
    if listed and listed.default_qos:
        return listed.default_qos
    if account == "root":
        return "normal"
    return default_qos(site, listed.parent if listed else "root", None)


def time_limit(workload, row, partition):
    stated = workload.time_limit[row]
    return partition and partition.default_time if math.isnan(stated) else stated


def queue_of(job, config, limit):
    return next(
        index
        for index, queue in enumerate(config.queues)
        if job.gpus * job.estimate <= (queue.max_size or math.inf)
        and (limit or job.estimate) <= (queue.max_time or math.inf)
        and job.gpus <= (queue.max_gpus or math.inf)
    )
