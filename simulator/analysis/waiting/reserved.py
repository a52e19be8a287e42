"""When outages and advance reservations kept jobs from starting."""

from collections import defaultdict
from functools import cache

import numpy as np

from queuetune.base.arrays import Floats
from queuetune.simulator.analysis.waiting.room import Room
from queuetune.simulator.analysis.waiting.seating import Need
from queuetune.simulator.analysis.waiting.spans import Spans
from queuetune.simulator.model.sites.site import Site


class Reserved:
    """A reservation is in a job's way from when the job's time limit would reach into it."""

    def __init__(self, site: Site, room: Room) -> None:
        self._site, self._room = site, room
        outages = np.array([(x.start, x.until) for x in site.outages]).reshape(-1, 2)
        self._outages = Spans.covering(*outages.T)
        self._by_size = cache(self._times_by_size)

    def all_nodes(self, need: Need, limit: float) -> Spans:
        """When none of the nodes that it may use was open to the job."""
        if (times := self._by_size(need.groups).get(np.inf)) is None:
            return self._outages
        return Spans.any_of([self._outages, Spans.covering(times[0] - limit, times[1])])

    def the_rest(self, need: Need, limit: float, waiting: Spans) -> Spans:
        """When too few of the free GPUs were not reserved."""
        return Spans.any_of(
            (waiting & Spans.covering(begins - limit, ends))
            & self._room.too_few(need.groups, need.gpus + gpus)
            for gpus, (begins, ends) in self._by_size(need.groups).items()
            if gpus < np.inf and need.gpus
        )

    def _times_by_size(self, indices: tuple[int, ...]) -> dict[float, Floats]:
        """By how many of these groups' GPUs are reserved; infinite if all are."""
        groups = [self._room.groups[index] for index in indices]
        on_nodes = {name for group in self._room.groups for name in group.reservations}
        there = sum(group.count * group.gpus for group in groups)
        times: defaultdict[float, list[tuple[float, float]]] = defaultdict(list)
        for each in self._site.reservations:
            gpus = each.gpus or np.inf
            if each.name in on_nodes:
                gpus = sum(x.count * x.gpus for x in groups if each.name in x.reservations)
            elif each.gpus:
                # Those GPUs may as well be of the nodes that the job cannot use.
                gpus -= sum(x.count * x.gpus for x in self._room.groups) - there
            if gpus > 0:
                times[np.inf if gpus >= there else gpus].append((each.start, each.until))
        return {gpus: np.array(spans).T for gpus, spans in times.items()}
