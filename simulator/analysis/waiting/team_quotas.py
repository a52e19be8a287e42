"""When the quotas of a Kueue or Volcano site would have stopped each job."""

import math
from collections import defaultdict
from functools import cache, partial, reduce
from operator import and_

import numpy as np

from queuetune.base.arrays import Ints, Texts
from queuetune.base.words import all_of
from queuetune.simulator.analysis.waiting.schedule import Schedule, rows_of_each
from queuetune.simulator.analysis.waiting.spans import NEVER, SLACK, Level, Spans
from queuetune.simulator.analysis.waiting.stops import Limit, Sorted, Stop, Stops
from queuetune.simulator.kernels.tables.profiles import Profile
from queuetune.simulator.model.sites.entitlements import type_in
from queuetune.simulator.model.sites.placement import Shape
from queuetune.simulator.model.sites.setting_table import Place
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.team_flavours import nodes_of
from queuetune.simulator.model.sites.team_queues import BESIDE_GPUS, Quota
from queuetune.simulator.model.sites.team_rules import (
    as_seated,
    charged,
    in_words,
    team_of,
    usable_quotas,
)
from queuetune.simulator.model.sites.team_shares import Shares, share_of

_MOST_LENDERS_NAMED = 3
_NOUNS = {"gpus": "GPUs", "cpus": "CPUs", "memory": "memory"}
_Asks = tuple[tuple[str, float], ...]
"""A job's amounts, each after its resource."""


class VolcanoCeilings:
    def __init__(self, schedule: Schedule, site: Site) -> None:
        assert site.volcano
        self._schedule, self._setup, self._shares = schedule, site.volcano, Shares(site)
        team, asks = cache(partial(team_of, site.volcano)), cache(self._asks)
        self._kinds, self._of_job = schedule.sorted_by(
            lambda job: asks(team(job.account, job.user), job.shape)
        )
        self._used = cache(self._used_of)

    def stops(self) -> Sorted:
        return Sorted([self._stops_of(*kind) for kind in self._kinds], self._of_job)

    def _asks(self, team: int | None, job: Shape) -> tuple[int, _Asks]:
        if team is None:
            return 0, ()
        asked = self._shares.asked(self._setup.queues[team], job)
        return team, tuple((name, amount) for name, amount in asked.items() if amount)

    def _used_of(self, team: int, resource: str) -> Level:
        held = [dict(asks).get(resource, 0.0) * (own == team) for own, asks in self._kinds]
        amounts, schedule = np.array(held)[self._of_job], self._schedule
        rows = np.flatnonzero(amounts)
        return Level.of(schedule.start[rows], schedule.end[rows], amounts[rows])

    def _stops_of(self, team: int, asks: _Asks) -> Stops:
        return Stops(
            tuple(
                (limit, self._used(team, resource).above(most - amount))
                for resource, amount in asks
                for limit, most in self._limits(team, resource)
            )
        )

    def _limits(self, team: int, resource: str) -> list[tuple[Limit, float]]:
        queue, kind, limits = self._setup.queues[team], type_in(resource), []
        if (own := share_of(queue, resource).capability) is not None:
            words = f"the capability of {in_words(resource, own)} for queue {queue.name}"
            steps = ("volcano", "queues", queue.name, *(["types", kind] if kind else []))
            place = () if resource in BESIDE_GPUS else (*steps, "capability")
            limits.append((Limit(words, place), own))
        if (left := self._shares.left_to(queue, resource)) < self._shares.totals[resource]:
            words = (
                f"the {in_words(resource, left)} that others' guarantees leave queue {queue.name}"
            )
            limits.append((Limit(words), left))
        return limits


class KueueQuotas:
    """A job takes a quota of GPUs, and draws on those beside it too."""

    def __init__(self, schedule: Schedule, site: Site) -> None:
        assert site.kueue
        self._schedule, self._site, self._setup = schedule, site, site.kueue
        self._quotas = [(queue, x) for queue in site.kueue.queues for x in queue.all_quotas]
        self._numbers = {
            (x.name, y.flavour, y.resource): at for at, (x, y) in enumerate(self._quotas)
        }
        self._drawn = {
            at: [self._numbers[x.name, z.flavour, z.resource] for z in (y, *x.beside(y))]
            for at, (x, y) in enumerate(self._quotas)
            if isinstance(y, Quota)
        }
        self._stock_of = [queue.stock_of(quota) for queue, quota in self._quotas]
        self._stocks: defaultdict[object, list[int]] = defaultdict(list)
        for index, stock in enumerate(self._stock_of):
            self._stocks[stock].append(index)
        self._types = {x.name: nodes_of(site, x) for x in site.kueue.flavours_in_use}
        self._team, self._usable = cache(partial(team_of, site.kueue)), cache(self._usable_by)
        self._all_promised = site.kueue.promised_gpus >= site.total_gpus
        self._seated = cache(partial(as_seated, site))
        self._kinds, self._of_job = schedule.sorted_by(self._choices)
        self._taken = self._quotas_taken()
        self._rows = rows_of_each(self._taken + 1, len(self._quotas) + 1)[1:]
        self._used, self._claimed = cache(self._used_of), cache(self._claimed_of)

    def stops(self) -> Sorted:
        return Sorted([self._stops_of(*kind) for kind in self._kinds], self._of_job)

    def types_open_to(self, job: Profile) -> tuple[str, ...]:
        """The GPU types of the flavours that it may use. Empty text stands for any."""
        own, choices = self._seated(job.shape).gpu_type, self._choices(job)[0] if job.gpus else ()
        flavours = (self._quotas[index][1].flavour for index in choices)
        return tuple(dict.fromkeys(self._types[name] or own for name in flavours)) or (own,)

    def types_taken(self) -> Texts:
        """By job: the GPU type of the flavour that it ran on, or else its own."""
        types = [self._types.get(quota.flavour) or "" for _, quota in self._quotas]
        taken = np.array([*types, ""], object)[self._taken]
        own, of_job = self._schedule.sorted_by(lambda job: self._seated(job.shape).gpu_type)
        unknown = (taken == "") | (self._schedule.jobs.gpus == 0)
        return np.where(unknown, np.array(own, object)[of_job], taken)

    def _choices(self, job: Profile) -> tuple[tuple[int, ...], Shape]:
        return self._usable(self._team(job.account, job.user), job.shape)

    def _usable_by(self, team: int | None, job: Shape) -> tuple[tuple[int, ...], Shape]:
        """And the amounts that it is charged."""
        if team is None:
            return (), Shape("", 0)
        queue = self._setup.queues[team]
        quotas, asks = usable_quotas(self._site, queue, job), charged(self._setup, queue, job)
        beside = {name: getattr(asks, name) for name in self._setup.counted}
        numbers = tuple(self._numbers[queue.name, quota.flavour, "gpus"] for quota in quotas)
        return numbers, Shape("", job.gpus, **beside)

    def _draws(self, job: Shape, choice: int) -> list[tuple[int, float]]:
        """The quotas that a job draws on under this one, each with the amount."""
        amounts = ((x, getattr(job, self._quotas[x][1].resource)) for x in self._drawn[choice])
        return [pair for pair in amounts if pair[1]]

    def _quotas_taken(self) -> Ints:
        """By job, or -1. Where the record names no flavour, it is the one that Kueue would pick."""
        firsts = np.array([own[0] if own else -1 for own, _ in self._kinds])[self._of_job]
        if all(len(own) < 2 for own, _ in self._kinds):
            return firsts
        draws = [{x: self._draws(job, x) for x in own} for own, job in self._kinds]
        taken, kinds = firsts.tolist(), self._of_job.tolist()
        used, unclaimed = [0.0] * len(self._quotas), dict(self._setup.lent)
        bounds = [(x.kept, x.nominal, x.nominal + x.most_borrowed) for _, x in self._quotas]

        def drawback(ways: dict[int, list[tuple[int, float]]], choice: int) -> tuple[bool, bool]:
            lacks = borrows = False
            for index, more in ways[choice]:
                (keeps, nominal, ceiling), own = bounds[index], used[index]
                most = min(unclaimed[self._stock_of[index]] + max(own, keeps), ceiling)
                lacks, borrows = lacks or own + more > most + SLACK, borrows or own + more > nominal
            return lacks, borrows and self._quotas[choice][0].avoid_borrowing

        for event in self._schedule.events():
            row = max(event, ~event)
            if len(ways := draws[kinds[row]]) > 1 and event >= 0:
                taken[row] = min(ways, key=partial(drawback, ways))
            for index, amount in ways.get(taken[row], ()):
                before = max(used[index], keeps := bounds[index][0])
                used[index] += amount if event >= 0 else -amount
                unclaimed[self._stock_of[index]] -= max(used[index], keeps) - before
        return np.array(taken)

    def _used_of(self, index: int) -> Level:
        under = [self._rows[choice] for choice, drawn in self._drawn.items() if index in drawn]
        rows, schedule = np.concatenate([np.zeros(0, int), *under]), self._schedule
        amounts = np.array([getattr(x, self._quotas[index][1].resource) for _, x in self._kinds])
        return Level.of(schedule.start[rows], schedule.end[rows], amounts[self._of_job[rows]])

    def _stops_of(self, choices: tuple[int, ...], job: Shape) -> Stops:
        """A job is stopped only while every flavour that it may use stops it."""
        if not choices:
            return Stops()
        limits, shared, limited, stopped, spent = [], [], [], [], []
        for choice in choices:
            own, dry = list[Stop](), NEVER
            for index, amount in self._draws(job, choice):
                stops, used_up = self._stops_in(index, amount)
                own += stops
                if index == choice:
                    shared.append(used_up)
                    dry = used_up[1]
                elif used_up[1]:
                    # Full nodes would not explain a want of CPUs or memory in a cohort.
                    own.append(used_up)
            limits += own
            limited.append(Spans.any_of(spans for _, spans in own))
            stopped.append(Spans.any_of([limited[-1], dry]))
            spent.append(dry)
        surely, at_all = reduce(and_, limited), reduce(and_, stopped)
        queue = self._quotas[choices[0]][0]
        return Stops(
            tuple((limit, spans & surely) for limit, spans in limits),
            tuple((limit, spans & at_all) for limit, spans in (*limits, *shared)),
            queue.name if queue.strict else None,
            reduce(and_, spent) if self._all_promised else NEVER,
        )

    def _stops_in(self, index: int, amount: float) -> tuple[list[Stop], Stop]:
        """The limits that were set on one quota, and then its cohort's running out."""
        (queue, quota), used, stock = self._quotas[index], self._used(index), self._stock_of[index]
        flavour = quota.flavour if len(self._types) > 1 else ""
        said = partial(in_words, quota.resource, flavour=flavour)

        def setting(name: str) -> Place:
            place = ("kueue", "queues", queue.name, "quotas", quota.flavour, name)
            return place if isinstance(quota, Quota) else ()

        if queue.cohort is None:
            words = f"the quota of {said(quota.nominal)} for queue {queue.name}"
            limit = Limit(words, setting("gpus"))
            return [(limit, used.above(quota.nominal - amount))], (limit, NEVER)
        stops = []
        if (borrow := quota.most_borrowed) < math.inf:
            words = f"the borrowing limit of {said(borrow)} for queue {queue.name}"
            most = quota.nominal + borrow
            stops.append((Limit(words, setting("borrow")), used.above(most - amount)))
        keepers = frozenset(each for each in self._stocks[stock] if self._quotas[each][1].kept)
        lent = self._setup.lent[stock]
        whole = lent + sum(self._quotas[each][1].kept for each in keepers)
        used_up = self._claimed(stock, frozenset()).above(whole - amount)
        if others := keepers - {index}:
            names = [self._quotas[each][0].name for each in sorted(others)]
            who = f"queue{'s' * (len(names) > 1)} {all_of(names)}"
            who = "the other queues" if names[_MOST_LENDERS_NAMED:] else who
            dry = self._claimed(stock, others).above(lent + quota.kept - amount)
            what = f"{flavour} {_NOUNS[quota.resource]}".lstrip()
            stops.append((Limit(f"the limit on the {what} lent by {who}"), dry - used_up))
        words = f"the whole quota of {said(whole)} for cohort {queue.cohort}"
        return stops, (Limit(words), used_up)

    def _claimed_of(self, stock: object, keepers: frozenset[int]) -> Level:
        """The use of a stock, without what the keepers use of the part that they never lend."""
        members = self._stocks[stock]
        own = (self._quotas[each][1].kept * (each in keepers) for each in members)
        return Level.total(map(self._used, members), own)
