"""When the quotas of a Kueue or Volcano site would have stopped each job."""

import math
from collections import defaultdict
from functools import cache, partial, reduce
from operator import and_

import numpy as np

from queuetune.base.arrays import Ints, Texts
from queuetune.base.words import all_of, counted
from queuetune.simulator.analysis.waiting.schedule import Schedule, rows_of_each
from queuetune.simulator.analysis.waiting.spans import NEVER, SLACK, Level, Spans
from queuetune.simulator.analysis.waiting.stops import Limit, Sorted, Stop, Stops
from queuetune.simulator.kernels.tables.profiles import Profile
from queuetune.simulator.model.sites.placement import Shape
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.team_rules import (
    kept,
    node_type,
    team_of,
    usable_quotas,
    volcano_ceiling,
)

_MOST_LENDERS_NAMED = 3


class VolcanoCeilings:
    def __init__(self, schedule: Schedule, site: Site) -> None:
        assert site.volcano
        self._schedule, self._setup, self._gpus = schedule, site.volcano, site.total_gpus
        self._team = cache(partial(team_of, site.volcano))
        teams, of_job = schedule.sorted_by(lambda job: self._team(job.account, job.user))
        self._used = dict(zip(teams, map(schedule.running, rows_of_each(of_job)), strict=True))

    def stops(self) -> Sorted:
        of = cache(self._stops_of)
        return Sorted(
            *self._schedule.sorted_by(lambda x: of(self._team(x.account, x.user), x.gpus))
        )

    def _stops_of(self, team: int | None, gpus: float) -> Stops:
        if team is None:
            return Stops()
        queue, limits = self._setup.queues[team], []
        if (own := queue.capability) is not None:
            words = f"the capability of {counted(own, 'GPU')} for queue {queue.name}"
            limits.append((Limit(words, ("volcano", "queues", queue.name, "capability")), own))
        left = volcano_ceiling(self._setup, queue.replace(capability=None), self._gpus)
        if left < self._gpus:
            words = f"the {counted(left, 'GPU')} that others' guarantees leave queue {queue.name}"
            limits.append((Limit(words), left))
        return Stops(tuple((limit, self._used[team].above(most - gpus)) for limit, most in limits))


class KueueQuotas:
    """A stock is one flavour of one cohort, or of a queue that is in none."""

    def __init__(self, schedule: Schedule, site: Site) -> None:
        assert site.kueue
        self._schedule, self._site, self._setup = schedule, site, site.kueue
        self._quotas = [(queue, quota) for queue in site.kueue.queues for quota in queue.quotas]
        self._numbers = {(x.name, y.flavour): at for at, (x, y) in enumerate(self._quotas)}
        self._stock_of = [(x.cohort or (x.name,), y.flavour) for x, y in self._quotas]
        self._stocks: defaultdict[object, list[int]] = defaultdict(list)
        self._lent: defaultdict[object, float] = defaultdict(float)
        for index, (stock, (_, quota)) in enumerate(zip(self._stock_of, self._quotas, strict=True)):
            self._stocks[stock].append(index)
            self._lent[stock] += quota.gpus - kept(quota)
        for cohort in site.kueue.cohorts:
            for quota in cohort.quotas:
                self._lent[cohort.name, quota.flavour] += quota.gpus
        self._types = {x.name: x.gpu_type for x in site.kueue.flavours_in_use}
        self._team, self._usable = cache(partial(team_of, site.kueue)), cache(self._usable_by)
        self._all_promised = site.kueue.promised_gpus >= site.total_gpus
        self._node_type = cache(partial(node_type, site))
        self._taken = self._quotas_taken()
        rows = rows_of_each(self._taken + 1, len(self._quotas) + 1)[1:]
        self._used = list(map(schedule.running, rows))
        self._claimed = cache(self._claimed_of)

    def stops(self) -> Sorted:
        of = cache(self._stops_of)
        return Sorted(*self._schedule.sorted_by(lambda job: of(self._choices(job), job.gpus)))

    def types_open_to(self, job: Profile) -> tuple[str, ...]:
        """The GPU types of the flavours that it may use. Empty text stands for any."""
        own = self._node_type(job.gpu_type)
        flavours = (self._quotas[index][1].flavour for index in self._choices(job))
        return tuple(dict.fromkeys(self._types[name] or own for name in flavours)) or (own,)

    def types_taken(self) -> Texts:
        """By job: the GPU type of the flavour that it ran on, or else its own."""
        types = [self._types[quota.flavour] or "" for _, quota in self._quotas]
        taken = np.array([*types, ""], object)[self._taken]
        return np.where(
            taken == "", list(map(self._node_type, self._schedule.jobs.gpu_type)), taken
        )

    def _choices(self, job: Profile) -> tuple[int, ...]:
        return self._usable(self._team(job.account, job.user), job.shape)

    def _usable_by(self, team: int | None, job: Shape) -> tuple[int, ...]:
        if team is None:
            return ()
        queue = self._setup.queues[team]
        quotas = usable_quotas(self._site, queue, job)
        return tuple(self._numbers[queue.name, quota.flavour] for quota in quotas)

    def _quotas_taken(self) -> Ints:
        """By job, or -1. Where the record names no flavour, it is the one that Kueue would pick."""
        choices, of_job = self._schedule.sorted_by(self._choices)
        firsts = np.array([each[0] if each else -1 for each in choices])[of_job]
        if all(len(each) < 2 for each in choices):
            return firsts
        taken, gpus, kinds = firsts.tolist(), self._schedule.jobs.gpus.tolist(), of_job.tolist()
        used, unclaimed = [0.0] * len(self._quotas), dict(self._lent)
        keeps = [kept(quota) for _, quota in self._quotas]

        def drawback(more: float, index: int) -> tuple[bool, bool]:
            (queue, quota), own = self._quotas[index], used[index]
            ceiling = quota.gpus + (math.inf if quota.borrow is None else quota.borrow)
            most = min(unclaimed[self._stock_of[index]] + max(own, keeps[index]), ceiling)
            return own + more > most + SLACK, queue.avoid_borrowing and own + more > quota.gpus

        for event in self._schedule.events():
            row = max(event, ~event)
            if event >= 0 and len(own := choices[kinds[row]]) > 1:
                taken[row] = min(own, key=partial(drawback, gpus[row]))
            if (index := taken[row]) >= 0:
                before = max(used[index], keeps[index])
                used[index] += gpus[row] if event >= 0 else -gpus[row]
                unclaimed[self._stock_of[index]] -= max(used[index], keeps[index]) - before
        return np.array(taken)

    def _stops_of(self, choices: tuple[int, ...], gpus: float) -> Stops:
        """A job is stopped only while every flavour that it may use stops it."""
        if not choices:
            return Stops()
        own, shared = zip(*(self._stops_in(index, gpus) for index in choices), strict=True)
        limited = [Spans.any_of(spans for _, spans in stops) for stops in own]
        stopped = (Spans.any_of([x, spans]) for x, (_, spans) in zip(limited, shared, strict=True))
        surely, at_all = reduce(and_, limited), reduce(and_, stopped)
        limits, queue = [stop for stops in own for stop in stops], self._quotas[choices[0]][0]
        return Stops(
            tuple((limit, spans & surely) for limit, spans in limits),
            tuple((limit, spans & at_all) for limit, spans in (*limits, *shared)),
            queue.name if queue.strict else None,
            reduce(and_, (spans for _, spans in shared)) if self._all_promised else NEVER,
        )

    def _stops_in(self, index: int, gpus: float) -> tuple[list[Stop], Stop]:
        """The limits that were set on one quota, and then its cohort's running out."""
        (queue, quota), used, stock = self._quotas[index], self._used[index], self._stock_of[index]
        place = ("kueue", "queues", queue.name, "quotas", quota.flavour)
        unit = f"{quota.flavour} GPU" if len(self._types) > 1 else "GPU"
        if queue.cohort is None:
            words = f"the quota of {counted(quota.gpus, unit)} for queue {queue.name}"
            limit = Limit(words, (*place, "gpus"))
            return [(limit, used.above(quota.gpus - gpus))], (limit, NEVER)
        stops = []
        if quota.borrow is not None:
            words = f"the borrowing limit of {counted(quota.borrow, unit)} for queue {queue.name}"
            most = quota.gpus + quota.borrow
            stops.append((Limit(words, (*place, "borrow")), used.above(most - gpus)))
        members = self._stocks[stock]
        keepers = frozenset(each for each in members if kept(self._quotas[each][1]))
        whole = self._lent[stock] + sum(kept(self._quotas[each][1]) for each in keepers)
        used_up = self._claimed(stock, frozenset()).above(whole - gpus)
        if others := keepers - {index}:
            names = [self._quotas[each][0].name for each in sorted(others)]
            who = f"queue{'s' * (len(names) > 1)} {all_of(names)}"
            who = "the other queues" if names[_MOST_LENDERS_NAMED:] else who
            dry = self._claimed(stock, others).above(self._lent[stock] + kept(quota) - gpus)
            stops.append((Limit(f"the limit on the {unit}s lent by {who}"), dry - used_up))
        words = f"the whole quota of {counted(whole, unit)} for cohort {queue.cohort}"
        return stops, (Limit(words), used_up)

    def _claimed_of(self, stock: object, keepers: frozenset[int]) -> Level:
        """The use of a stock, without what the keepers use of the GPUs that they never lend."""
        members = self._stocks[stock]
        own = (kept(self._quotas[each][1]) * (each in keepers) for each in members)
        return Level.total((self._used[each] for each in members), own)
