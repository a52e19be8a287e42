"""When waiting jobs of any size get their turns, among their user's own and under a site's caps."""

import heapq
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from queuetune.base.arrays import Floats, Ints
from queuetune.scheduler.predictions.present import Present
from queuetune.scheduler.predictions.room import members_of
from queuetune.simulator.model.sites.site_rules import Counter, asked_of

_SLACK = 1e-9
_Held = list[tuple[float, float]]
"""When each running job ends and how much it then gives back, ascending."""


class Turns:
    """`running` and `waiting` are rows, the latter in the order of their starts.

    By row, `left` has the seconds of running, and `earliest` the seconds until it could start.
    """

    def __init__(
        self, present: Present, running: Ints, waiting: Ints, left: Floats, earliest: Floats
    ) -> None:
        self._present, self._running, self._waiting = present, running, waiting
        self._left, self._earliest = left, earliest

    def of(self, places: Ints) -> Floats:
        """Seconds until each can start, if only those jobs were in its way."""
        turns = self._earliest.copy()
        for line, starts in (*self._among_own(places), *self._under_caps(places)):
            turns[line] = np.maximum(turns[line], starts)
        return turns[places]

    def _among_own(self, places: Ints) -> Iterator[tuple[Ints, list[float]]]:
        rows, waiting = self._present.rows, self._waiting
        gpus, users = rows["gpus"], np.unique(rows["entry"]["user"], return_inverse=True)[1]
        held = self._held(self._running, gpus[self._running])
        free = self._present.spec.gpus - gpus[self._running].sum()
        for own in members_of(users[waiting], np.unique(users[places])):
            if len(line := waiting[own]) > 1:
                yield line, self._starts(free, held, line, gpus[line])

    def _under_caps(self, places: Ints) -> Iterator[tuple[Ints, list[float]]]:
        if not self._present.spec.site:
            return
        terms, request = self._present.distinct_terms
        caps = {
            (counter, resource, most)
            for at in np.unique(request[places]).tolist()
            for counter, limits in terms[at].rules.caps.items()
            for resource, most in limits.items()
        }
        if not caps:
            return
        counted: dict[Counter, list[int]] = defaultdict(list)
        for at, each in enumerate(terms):
            for counter in each.rules.caps:
                counted[counter].append(at)
        running, waiting = request[self._running], request[self._waiting]
        for counter, resource, most in caps:
            asks, bound = np.zeros(len(terms)), np.zeros(len(terms), bool)
            for at in counted[counter]:
                asks[at] = asked_of(resource, terms[at].request.shape)
                # A QOS can lift the cap for some of the jobs that count towards it.
                bound[at] = asks[at] and terms[at].rules.caps[counter].get(resource) == most
            line, holders = self._waiting[bound[waiting]], self._running[asks[running] > 0]
            holds, wants = asks[request[holders]], asks[request[line]]
            if wants.sum() > (free := most - holds.sum()):
                yield line, self._starts(free, self._held(holders, holds), line, wants)

    def _held(self, running: Ints, amounts: Floats) -> _Held:
        return sorted(zip(self._left[running].tolist(), amounts.tolist(), strict=True))

    def _starts(self, free: float, held: _Held, line: Ints, amounts: Floats) -> list[float]:
        ends, now, starts = held.copy(), 0.0, []
        columns = amounts, self._left[line], self._earliest[line], self._present.drafts[line]
        for amount, run, earliest, is_draft in zip(*(x.tolist() for x in columns), strict=True):
            if is_draft:
                # It is in nobody's way.
                starts.append(_wait_for(amount, max(now, earliest), free, ends.copy())[0])
                continue
            now, free = _wait_for(amount, max(now, earliest), free, ends)
            heapq.heappush(ends, (now + run, amount))
            free -= amount
            starts.append(now)
        return starts


def _wait_for(amount: float, now: float, free: float, ends: _Held) -> tuple[float, float]:
    """When so much is free, and how much is then. What has ended leaves the heap `ends`."""
    while ends and free < amount - _SLACK:
        end, freed = heapq.heappop(ends)
        now, free = max(now, end), free + freed
    return now, free
