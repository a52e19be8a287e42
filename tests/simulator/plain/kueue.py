"""Kueue's scheduling cycle, as docs/team-queues.md words it."""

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
    """Usage is a list of (queue's name, flavour, GPUs). Halves of a GPU are exact as floats."""

    def __init__(self, setup):
        self.setup = setup
        self.types = {flavour.name: flavour.gpu_type for flavour in setup.flavours_in_use}

    def cohort(self, team):
        return [q for q in self.setup.queues if q is team or (q.cohort and q.cohort == team.cohort)]

    def quota(self, team, flavour):
        return next((quota for quota in team.quotas if quota.flavour == flavour), None)

    def nominal(self, team, flavour):
        return quota.gpus if (quota := self.quota(team, flavour)) else 0

    def kept(self, team, flavour):
        quota = self.quota(team, flavour)
        return 0 if quota is None or quota.lend is None else quota.gpus - quota.lend

    def ceiling(self, team, flavour):
        quota = self.quota(team, flavour)
        return quota.gpus + (math.inf if quota.borrow is None else quota.borrow)

    def room(self, usage, team, flavour):
        own = [each for each in self.setup.cohorts if each.name == team.cohort]
        room = sum(self.nominal(owner, flavour) for owner in own + self.cohort(team))
        for other in self.cohort(team):
            if other is not team:
                room -= max(used(usage, other, flavour), self.kept(other, flavour))
        return min(room, self.ceiling(team, flavour)) - used(usage, team, flavour)

    def borrowed(self, usage, team, flavour):
        return max(used(usage, team, flavour) - self.nominal(team, flavour), 0)

    def share(self, usage, team):
        """A queue of weight 0 that borrows ranks behind all others."""
        borrowed = sum(self.borrowed(usage, team, flavour) for flavour in self.types)
        if not borrowed:
            return False, Fraction(0)
        return not team.weight, Fraction(borrowed) / (exact(team.weight) or 1)


def used(usage, team, flavour):
    return sum(gpus for name, kind, gpus in usage if (name, kind) == (team.name, flavour))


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
            for quota in team.quotas:
                assert self.kueue.room(self.usage(), team, quota.flavour) >= 0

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
        return request.team, self.priority(job), float(job.gpus), request.gpu_type, request.nodes

    def nodes_for(self, job, flavour, without=()):
        gpu_type = self.kueue.types[flavour] or self.cluster.request(job).gpu_type
        return self.floor.find(job, gpu_type, without)

    def claim(self, job, flavour):
        return self.team(job).name, flavour, float(job.gpus)

    def usage(self, without=()):
        return [self.claim(job, f) for job, f in self.running.items() if job not in without]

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
                if flavour and team.reclaim != "any":
                    most = kueue.ceiling(team, flavour) - used(self.usage(taken), team, flavour)
                    reserved.append((team.name, flavour, min(float(job.gpus), most)))
                if not team.strict:
                    self.parked.add(self.shape(job))
                    changed = True
                continue
            gone = [*taken, *entry.victims]
            if len(set(gone)) < len(gone):
                continue
            if job.gpus > kueue.room(self.usage(gone) + reserved, team, flavour):
                continue
            if entry.victims:
                reserved.append(self.claim(job, flavour))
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
        usage = [*self.usage(), self.claim(job, entry.flavour)]
        borrows = bool(entry.flavour and self.kueue.borrowed(usage, team, entry.flavour))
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

    def try_flavour(self, job, flavour):
        kueue, team = self.kueue, self.team(job)
        wanted, offered = self.cluster.request(job).gpu_type, kueue.types[flavour]
        if (wanted and offered and wanted != offered) or not self.fits(job, flavour, self.running):
            return None

        def borrows(without=()):
            usage = [*self.usage(without), self.claim(job, flavour)]
            return bool(team.cohort and kueue.borrowed(usage, team, flavour))

        if self.fits(job, flavour, ()):
            return Entry(job, flavour, fits=True, borrows=borrows())
        may_borrow = team.reclaim_to_borrow or (
            kueue.setup.fair_sharing and team.reclaim != "never"
        )
        if job.gpus > kueue.nominal(team, flavour) and not may_borrow:
            return None
        victims = tuple(self.victims(job, flavour))
        return Entry(job, flavour, victims=victims, borrows=borrows(victims))

    def fits(self, job, flavour, without, may_borrow=True):
        kueue, team, usage = self.kueue, self.team(job), self.usage(without)
        if not may_borrow and used(usage, team, flavour) + job.gpus > kueue.nominal(team, flavour):
            return False
        return job.gpus <= kueue.room(usage, team, flavour) and self.nodes_for(
            job, flavour, without
        )

    def victims(self, job, flavour):
        if self.rounds >= MOST_EVICTION_ROUNDS:
            return []
        team = self.team(job)
        candidates = sorted(
            (
                other
                for other in self.running
                if self.running[other] == flavour and self.may_evict(job, other)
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

    def may_evict(self, job, other):
        team, owner = self.team(job), self.team(other)
        if owner is team:
            rule = team.preempt
        elif owner in self.kueue.cohort(team):
            borrowing = self.kueue.borrowed(self.usage(), owner, self.running[other])
            rule = team.reclaim if borrowing else "never"
        else:
            return False
        lower = self.priority(other) < self.priority(job)
        newer = self.priority(other) == self.priority(job) and other.submit > job.submit
        allowed = {"lower-priority": lower, "lower-or-newer": lower or newer}
        return allowed.get(rule, rule == "any")

    def classic_victims(self, job, flavour, candidates):
        kueue, team = self.kueue, self.team(job)
        unused = kueue.nominal(team, flavour) - used(self.usage(), team, flavour)
        entitled = job.gpus <= unused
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
                    kueue.borrowed(self.usage(chosen), self.team(other), flavour)
                    and (not may_borrow or yields_to_a_borrower(other))
                ):
                    chosen.append(other)
                    if self.fits(job, flavour, chosen, may_borrow):
                        return chosen, may_borrow
        return [], True

    def fair_victims(self, job, flavour, candidates):
        kueue, team, chosen = self.kueue, self.team(job), []

        def share(owner, also=()):
            return kueue.share([*self.usage([*chosen, *also]), self.claim(job, flavour)], owner)

        def next_of(left):
            left = [x for x in left if self.team(x) is team or share(self.team(x))[1]]
            return max(left, key=lambda x: share(self.team(x)), default=None)

        entitled = not kueue.borrowed([*self.usage(), self.claim(job, flavour)], team, flavour)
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
