"""Kueue's scheduling cycle, which is run until nothing changes.

1. Each queue puts forward its head, which takes the first flavour that fits or looks for victims.
2. Heads that need not borrow go first. Then come the fair share, priority and age.
3. A head that lost its GPUs to an earlier one tries its next flavour in the next cycle.
4. A blocked head that is no wider than its quota, or may evict in order to borrow, keeps its
   flavour from later heads for that cycle, unless `reclaim` is `any`.
5. Unless its queue is `strict`, it is parked with its like until GPUs are freed.
6. Victims come from borrowing queues, then from its own: the lowest priority, then the latest.
"""

import math
from dataclasses import dataclass, field

from quicktions import Fraction

from tests.simulator.plain.cluster import exact
from tests.simulator.plain.teams import Floor

MOST_EVICTION_ROUNDS = 32


@dataclass(frozen=True)
class Memory:
    """What lasts from one decision to the next, by job number. Predictions share it."""

    flavour: dict = field(default_factory=dict)
    parked: frozenset = frozenset()
    sticky: dict = field(default_factory=dict)


@dataclass
class Entry:
    job: object
    flavour: object = None
    fits: bool = False
    victims: tuple = ()
    borrows: bool = False


def kueue(cluster):
    return Decision(Quotas(cluster.site.kueue), cluster).settle()


class Quotas:
    """Usage is a list of (queue's name, stock, amount). Halves are exact as floats.

    A stock is a flavour and a resource.
    """

    def __init__(self, setup):
        self.setup = setup
        self.types = {flavour.name: flavour.gpu_type for flavour in setup.flavours_in_use}

    def cohort(self, team):
        return [q for q in self.setup.queues if q is team or (q.cohort and q.cohort == team.cohort)]

    def owners(self, team):
        return [each for each in self.setup.cohorts if each.name == team.cohort] + self.cohort(team)

    def listed(self, team):
        lists = {"gpus": team.quotas, "cpus": team.cpu_quotas, "memory": team.memory_quotas}
        return {(x.flavour, name): x for name, quotas in lists.items() for x in quotas}

    def quota(self, team, stock):
        return self.listed(team).get(stock)

    def stocks(self, team, flavour):
        """By resource: what a job draws on if its GPUs are of this flavour."""
        listed, found = self.listed(team), {}
        apart = [stock for stock in listed if (stock[0], "gpus") not in listed]
        for stock in [stock for stock in listed if stock[0] == flavour] + apart:
            found.setdefault(stock[1], stock)
        return found

    def nominal(self, team, stock):
        return getattr(quota, stock[1]) if (quota := self.quota(team, stock)) else 0

    def kept(self, team, stock):
        quota = self.quota(team, stock)
        return 0 if quota is None or quota.lend is None else self.nominal(team, stock) - quota.lend

    def ceiling(self, team, stock):
        borrow = self.quota(team, stock).borrow
        return self.nominal(team, stock) + (math.inf if borrow is None else borrow)

    def room(self, usage, team, stock):
        room = sum(self.nominal(owner, stock) for owner in self.owners(team))
        for other in self.cohort(team):
            if other is not team:
                room -= max(used(usage, other, stock), self.kept(other, stock))
        return min(room, self.ceiling(team, stock)) - used(usage, team, stock)

    def borrowed(self, usage, team, stock):
        return max(used(usage, team, stock) - self.nominal(team, stock), 0)

    def lendable(self, team, resource):
        return Fraction(
            sum(
                self.nominal(owner, stock) - self.kept(owner, stock)
                for owner in self.owners(team)
                for stock in self.listed(owner)
                if stock[1] == resource
            )
        )

    def share(self, usage, team):
        """The dominant one, in GPUs. A queue of weight 0 that borrows ranks behind all others."""
        borrowed = {}
        for stock in self.listed(team):
            if amount := Fraction(self.borrowed(usage, team, stock)):
                borrowed[stock[1]] = borrowed.get(stock[1], 0) + amount
        most = borrowed.pop("gpus", 0)
        for resource, amount in borrowed.items():
            if lendable := self.lendable(team, resource):
                most = max(most, amount / lendable * (self.lendable(team, "gpus") or 1))
        if not most:
            return False, Fraction(0)
        return not team.weight, most / (exact(team.weight) or 1)


def used(usage, team, stock):
    return sum(amount for name, kind, amount in usage if (name, kind) == (team.name, stock))


class Decision:
    def __init__(self, kueue, cluster):
        memory = cluster.memory or Memory()
        self.kueue, self.cluster, self.floor = kueue, cluster, Floor(cluster)
        self.priority = cluster.priority
        self.running = {job: memory.flavour[job.number] for job in cluster.jobs if job.held}
        self.freed = len(self.running) < len(memory.flavour)
        self.parked, self.sticky = set(memory.parked), dict(memory.sticky)
        self.leaving, self.scans, self.rounds = [], {}, 0

    def settle(self):
        while True:
            idle = 0
            while idle < max(len(self.kueue.types), 1):
                idle = 0 if self.cycle() else idle + 1
            if self.leaving:
                self.release()
            elif self.freed:
                self.parked, self.freed = set(), False
            else:
                break
        self.check_quotas()
        flavours = {job.number: flavour for job, flavour in self.running.items()}
        self.cluster.memory = Memory(flavours, frozenset(self.parked), self.sticky)
        return self.floor.allocation()

    def check_quotas(self):
        for team in self.kueue.setup.queues:
            for stock in self.kueue.listed(team):
                assert self.kueue.room(self.usage(), team, stock) >= 0

    def release(self):
        for victim in self.leaving:
            del self.running[victim]
            if self.floor.started(victim) == self.cluster.now:
                victim.start = self.cluster.now if victim.start is None else victim.start
                victim.preemptions += 1
                victim.held = 0
        self.floor.evict(self.leaving)
        self.leaving, self.freed = [], True
        self.rounds += 1

    def team(self, job):
        return self.kueue.setup.queues[self.cluster.request(job).team]

    def shape(self, job):
        request = self.cluster.request(job)
        needs = float(job.gpus), request.cpus, request.memory
        return request.team, self.priority(job), needs, request.gpu_type, request.nodes

    def nodes_for(self, job, flavour, without=()):
        gpu_type = self.kueue.types[flavour] or self.cluster.request(job).gpu_type
        return self.floor.find(job, gpu_type, without)

    def needs(self, job, flavour):
        """By stock."""
        request, stocks = self.cluster.request(job), self.kueue.stocks(self.team(job), flavour)
        amounts = {"gpus": float(job.gpus), "cpus": request.cpus, "memory": request.memory}
        return {stock: amounts[name] for name, stock in stocks.items() if amounts[name]}

    def claim(self, job, flavour):
        needs = self.needs(job, flavour) if flavour else {}
        return [(self.team(job).name, stock, amount) for stock, amount in needs.items()]

    def usage(self, without=()):
        running = (pair for pair in self.running.items() if pair[0] not in without)
        return [each for job, flavour in running for each in self.claim(job, flavour)]

    def lacking(self, job, flavour, usage):
        needs, team = self.needs(job, flavour), self.team(job)
        return [x for x, amount in needs.items() if amount > self.kueue.room(usage, team, x)]

    def borrowing(self, job, flavour, without=()):
        usage = self.usage(without) + self.claim(job, flavour)
        return [
            x for x in self.needs(job, flavour) if self.kueue.borrowed(usage, self.team(job), x)
        ]

    def contested(self, job, flavour):
        """What evictions must free. If only the nodes lack room: its GPUs, or else all."""
        others = [] if job.gpus else list(self.needs(job, flavour))
        return self.lacking(job, flavour, self.usage()) or others or [(flavour, "gpus")]

    def lends(self, other, contested, without=()):
        """Whether a running job's queue borrows any of these under its flavour."""
        team, usage = self.team(other), self.usage(without)
        stocks = self.kueue.stocks(team, self.running[other]).values()
        return any(self.kueue.borrowed(usage, team, x) for x in stocks if x in contested)

    def head(self, team):
        line = [
            job
            for job in self.cluster.jobs
            if job not in self.running and self.team(job) is team
            if self.shape(job) not in self.parked and not self.floor.capped(job)
        ]
        sticky = self.sticky.get(team.name)
        return min(line, key=lambda job: (job.number != sticky, -self.priority(job)), default=None)

    def cycle(self):
        kueue, changed = self.kueue, False
        heads = filter(None, map(self.head, kueue.setup.queues))
        entries, reserved, taken = [self.nominate(job) for job in heads], [], []
        for entry in sorted(entries, key=self.rank):
            job, flavour, team = entry.job, entry.flavour, self.team(entry.job)
            if not (entry.fits or entry.victims):
                for name, stock, amount in self.claim(job, flavour) * (team.reclaim != "any"):
                    most = kueue.ceiling(team, stock) - used(self.usage(taken), team, stock)
                    reserved.append((name, stock, min(amount, most)))
                if not team.strict:
                    self.parked.add(self.shape(job))
                    changed = True
                continue
            gone = [*taken, *entry.victims]
            if len(set(gone)) < len(gone):
                continue
            if self.lacking(job, flavour, self.usage(gone) + reserved):
                continue
            if entry.victims:
                reserved += self.claim(job, flavour)
                taken += entry.victims
                if not team.strict:
                    self.sticky[team.name] = job.number
                changed |= any(victim not in self.leaving for victim in entry.victims)
                self.leaving += [victim for victim in entry.victims if victim not in self.leaving]
            elif self.floor.capped(job) or not (nodes := self.nodes_for(job, flavour)):
                continue
            else:
                self.running[job], self.floor.placed[job], changed = flavour, nodes, True
                if self.sticky.get(team.name) == job.number:
                    del self.sticky[team.name]
            self.scans.pop(team.name, None)
        return changed

    def rank(self, entry):
        job, team = entry.job, self.team(entry.job)
        if not self.kueue.setup.fair_sharing:
            return entry.borrows, -self.priority(job), job.number
        usage = self.usage() + self.claim(job, entry.flavour)
        borrows = bool(entry.flavour and self.borrowing(job, entry.flavour))
        return borrows, self.kueue.share(usage, team), -self.priority(job), job.number

    def nominate(self, job):
        team = self.team(job)
        flavours = [quota.flavour for quota in team.quotas]
        scanner, first = self.scans.pop(team.name, (None, 0))
        entries = []
        for place in range(first if scanner is job else 0, len(flavours)):
            if not (entry := self.try_flavour(job, flavours[place])):
                continue
            entries.append(entry)
            if (entry.fits or (entry.victims and not team.avoid_preempting)) and not (
                entry.borrows and team.avoid_borrowing
            ):
                self.scans[team.name] = job, (place + 1) % len(flavours)
                return entry

        def merit(entry):
            own = any(self.team(victim) is team for victim in entry.victims)
            ease = 2 if entry.fits else int(bool(entry.victims) and not own)
            order = (ease, not entry.borrows)
            return bool(entry.fits or entry.victims), order[
                :: 1 if team.prefer == "borrowing" else -1
            ]

        return max(entries, key=merit, default=Entry(job))

    def is_open(self, job, flavour):
        kueue, team = self.kueue, self.team(job)
        if job.gpus:
            wanted, offered = self.cluster.request(job).gpu_type, kueue.types[flavour]
            return not (wanted and offered and wanted != offered)
        # It keeps to the flavours that have no GPUs, if any, and tries the same quotas but once.
        flavours = [quota.flavour for quota in team.quotas]
        flavours = [x for x in flavours if not kueue.room([], team, (x, "gpus"))] or flavours
        beside = [set(kueue.stocks(team, x).values()) - {(x, "gpus")} for x in flavours]
        return flavour in flavours and beside.index(beside[at := flavours.index(flavour)]) == at

    def try_flavour(self, job, flavour):
        kueue, team = self.kueue, self.team(job)
        if not self.is_open(job, flavour) or not self.fits(job, flavour, self.running):
            return None

        def borrows(without=()):
            return bool(team.cohort and self.borrowing(job, flavour, without))

        if self.fits(job, flavour, ()):
            return Entry(job, flavour, fits=True, borrows=borrows())
        may_borrow = team.reclaim_to_borrow or (
            kueue.setup.fair_sharing and team.reclaim != "never"
        )
        needs, contested = self.needs(job, flavour), self.contested(job, flavour)
        if any(needs.get(x, 0) > kueue.nominal(team, x) for x in contested) and not may_borrow:
            return None
        victims = tuple(self.victims(job, flavour))
        return Entry(job, flavour, victims=victims, borrows=borrows(victims))

    def fits(self, job, flavour, without, may_borrow=True):
        if not may_borrow and self.borrowing(job, flavour, without):
            return False
        within = not self.lacking(job, flavour, self.usage(without))
        return within and self.nodes_for(job, flavour, without)

    def victims(self, job, flavour):
        if self.rounds >= MOST_EVICTION_ROUNDS:
            return []
        team, contested = self.team(job), self.contested(job, flavour)
        candidates = sorted(
            (
                other
                for other in self.running
                if self.needs(other, self.running[other]).keys() & contested
                and self.may_evict(job, other, contested)
            ),
            key=lambda other: (
                other not in self.leaving,
                self.team(other) is team,
                self.floor.victim_order(other),
            ),
        )
        choose = self.fair_victims if self.kueue.setup.fair_sharing else self.classic_victims
        chosen, may_borrow = choose(job, flavour, candidates)
        for place in range(len(chosen) - 2, -1, -1):
            if self.fits(job, flavour, chosen[:place] + chosen[place + 1 :], may_borrow):
                del chosen[place]
        return chosen

    def may_evict(self, job, other, contested):
        team, owner = self.team(job), self.team(other)
        if owner is team:
            rule = team.preempt
        elif owner in self.kueue.cohort(team):
            rule = team.reclaim if self.lends(other, contested) else "never"
        else:
            return False
        lower = self.priority(other) < self.priority(job)
        newer = self.priority(other) == self.priority(job) and other.submit > job.submit
        allowed = {"lower-priority": lower, "lower-or-newer": lower or newer}
        return allowed.get(rule, rule == "any")

    def classic_victims(self, job, flavour, candidates):
        kueue, team = self.kueue, self.team(job)
        contested, entitled = self.contested(job, flavour), not self.borrowing(job, flavour)
        unused = min(kueue.nominal(team, x) - used(self.usage(), team, x) for x in contested)
        if all(self.team(other) is team for other in candidates):
            attempts = [True]
        elif team.reclaim_to_borrow or entitled:
            attempts = [True, False]
        else:
            attempts = [False, True] if unused > 0 else [True]

        def yields_to_a_borrower(other):
            highest = team.reclaim_to_borrow_up_to
            low_enough = highest is None or self.priority(other) <= highest
            lower = self.priority(other) < self.priority(job)
            return entitled or (team.reclaim_to_borrow and lower and low_enough)

        for may_borrow in attempts:
            chosen = []
            for other in candidates:
                if self.team(other) is team or (
                    self.lends(other, contested, chosen)
                    and (not may_borrow or yields_to_a_borrower(other))
                ):
                    chosen.append(other)
                    if self.fits(job, flavour, chosen, may_borrow):
                        return chosen, may_borrow
        return [], True

    def fair_victims(self, job, flavour, candidates):
        kueue, team, chosen = self.kueue, self.team(job), []

        def share(owner, also=()):
            return kueue.share(self.usage([*chosen, *also]) + self.claim(job, flavour), owner)

        def next_of(left):
            left = [x for x in left if self.team(x) is team or share(self.team(x))[1]]
            return max(left, key=lambda x: share(self.team(x)), default=None)

        entitled = not {*self.borrowing(job, flavour)} & {*self.contested(job, flavour)}
        left, spared = list(candidates), []
        while other := next_of(left):
            owner = self.team(other)
            # A queue's candidates are tried in one go, until one passes.
            for other in [x for x in left if self.team(x) is owner]:
                left.remove(other)
                if kueue.setup.share_rules[0] == "final-share":
                    fair = share(team) <= share(owner, [other])
                else:
                    fair = share(team) < share(owner)
                if owner is team or entitled or fair:
                    chosen.append(other)
                    break
                spared.append(other)
            if self.fits(job, flavour, chosen):
                return chosen, True
        left = [x for x in candidates if x in spared and len(kueue.setup.share_rules) > 1]
        while other := next_of(left):
            left = [x for x in left if self.team(x) is not self.team(other)]
            if share(team) < share(self.team(other)):
                chosen.append(other)
                if self.fits(job, flavour, chosen):
                    return chosen, True
        return [], True
