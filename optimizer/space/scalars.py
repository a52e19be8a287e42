"""The genes of a configuration beside its queues. Drafts, starts and engines all go by one table.

A gene maps the numbers from 0 to 1 onto its values, and that is all that they need to know of it.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import Any

from queuetune.optimizer.options import SearchOptions
from queuetune.optimizer.space.rounding import round_down, round_near
from queuetune.simulator.exportable import why_no_share
from queuetune.simulator.model.names import MAX_POINTS, MAX_QUEUES
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.targets import genes_under
from queuetune.simulator.simulator import Simulator

_SHARES = (0.985, 0.97, 0.95, 0.9, 0.85, 0.75, 0.6)
"""Of the GPUs in service, for the last queue: that of the long jobs."""


@dataclass(frozen=True, kw_only=True)
class _Gene:
    usual: Any = None
    """For a draft that gives it no value."""
    odds: float = 0.4
    """Of a move that changes it, beside those of the queues' moves."""
    starts: tuple[float, float] | None = (0, 1)
    """The part of its range that a search begins in. With none, it begins at `usual`."""
    alone: Callable[[Any], Any] = lambda value: value
    """Of the values that run alike with only one queue, the one that is simulated."""


@dataclass(frozen=True)
class Choice(_Gene):
    values: Sequence[Any]

    def at(self, unit: float) -> Any:
        return self.values[min(int(unit * len(self.values)), len(self.values) - 1)]

    def unit_of(self, value: Any) -> float:
        value = self.legal(value)
        return (self.values.index(value) + self.values.count(value) / 2) / len(self.values)

    def legal(self, value: Any) -> Any:
        return value if value in self.values else self.values[0]

    def moved(self, value: Any, random: Random) -> Any:
        return random.choice([other for other in self.values if other != value])

    @property
    def varies(self) -> bool:
        return len(set(self.values)) > 1


@dataclass(frozen=True)
class Steps(Choice):
    """Values in order, of which today's is `usual`. It comes first, and takes half of the range.

    A number between two of them, as a warm start may have, stays as it is.
    """

    clipped: bool = True
    """Whether a number beyond them becomes the nearest."""

    def at(self, unit: float) -> Any:
        return self.usual if unit < 0.5 else super().at(2 * unit - 1)

    def unit_of(self, value: Any) -> float:
        value = self._nearest(self.legal(value))
        return 0.25 if value == self.usual else 0.5 + super().unit_of(value) / 2

    def legal(self, value: Any) -> Any:
        if value in self.values:
            return value
        if not (isinstance(value, int | float) and (numbers := self._numbers())):
            return self.usual
        return min(max(value, min(numbers)), max(numbers)) if self.clipped else value

    def moved(self, value: Any, random: Random) -> Any:
        value = self.legal(value)
        at = self.values.index(self._nearest(value))
        near = [*self.values[max(at - 1, 0) : at + 2], self.usual, random.choice(self.values)]
        return random.choice([other for other in near if other != value])

    def _numbers(self) -> list[float]:
        return [each for each in self.values if isinstance(each, int | float)]

    def _nearest(self, value: Any) -> Any:
        return value if value in self.values else min(self._numbers(), key=lambda x: abs(x - value))


@dataclass(frozen=True)
class Amount(_Gene):
    """On a logarithmic scale, unless it begins at 0."""

    low: float
    high: float
    rounded: Callable[[float], float] = round_near

    def at(self, unit: float) -> float:
        return self.low * (self.high / self.low) ** unit if self.low else self.high * unit

    def unit_of(self, value: float) -> float:
        value = self._clipped(value)
        return math.log(value / self.low, self.high / self.low) if self.low else value / self.high

    def legal(self, value: float) -> float:
        return self.rounded(self._clipped(value))

    def moved(self, value: float, random: Random) -> float:
        return self.at(self.unit_of(value) + step(random, 0.02, 0.4))

    @property
    def varies(self) -> bool:
        return self.low != self.high

    def _clipped(self, value: float) -> float:
        return min(max(value or self.usual, self.low), self.high)


def scalar_genes(simulator: Simulator, options: SearchOptions) -> dict[str, Choice | Amount]:
    """Those that the scheduler can apply, by their names in a configuration."""
    settings, allowed = simulator.settings, genes_under(simulator.settings)
    # A lone queue has no other head to start.
    no_heads = {"heads": "none"} if "none" in allowed.backfill else {}
    evicts = (False, True) if allowed.reclaim and options.allow_preemption else (False,)
    mappings, percent = allowed.slurm_mapping, partial(round, ndigits=2)
    genes: dict[str, Choice | Amount] = {
        "backfill": Choice(allowed.backfill, usual="all", alone=lambda x: no_heads.get(x, x)),
        "reclaim": Choice(evicts, alone=lambda _: False),
        "slurm_mapping": Choice(mappings, alone=lambda _: mappings[0]),
    }
    if allowed.min_efficiency and (simulator.scaling < 1).any():
        genes["min_efficiency"] = Amount(0, 1, percent, usual=0, odds=1)
        if allowed.efficiency_step:
            genes["efficiency_step"] = Amount(
                0.01, 1, percent, usual=0.1, odds=1, starts=(0.4, 0.9)
            )
    if not settings.pooled:
        site = settings.cluster
        own = most_points(site)
        genes["points"] = Amount(
            # Kueue and Volcano go by the order of priorities alone.
            own / 100 if site.scheduler == "slurm" else own,
            own,
            lambda points: round(min(round_down(points), MAX_POINTS)),
            usual=own,
            odds=3,
            starts=(0.3, 1),
            # The same points for every job change nothing, so a lone queue is the site as it is.
            alone=lambda _: 0,
        )
        if why_no_share(site, simulator.workload) is None:
            serving = 1 - site.out_of_service / site.total_gpus
            shares = [None, *(round(serving * share, 3) for share in _SHARES)]
            genes["max_share"] = Steps(shares, odds=1.5, starts=None, alone=lambda _: None)
    return genes


def most_points(site: Site) -> int:
    """What waiting and fair-share can make up for, so that no queue goes first for ever.

    On Kueue and Volcano, no queue outranks a priority class that the site hands out itself.
    """
    if teams := site.kueue or site.volcano:
        classes = (each.value - 1 for each in teams.priority_classes if each.value > MAX_QUEUES)
        return min(classes, default=site.priority_scale)
    return round(site.priority.age + site.priority.fair_share) or site.priority_scale


def legal_values(
    genes: Mapping[str, Choice | Amount], wanted: Mapping[str, Any], queues: int
) -> dict[str, Any]:
    """The nearest to those wanted. Values that run alike are given one spelling."""
    values = {name: gene.legal(wanted.get(name, gene.usual)) for name, gene in genes.items()}
    if queues == 1:
        values = {name: genes[name].alone(value) for name, value in values.items()}
    if (drop := values.pop("efficiency_step", 0)) and (floor := values["min_efficiency"]):
        values["efficiency_step"] = min(drop, floor)
    return values


def step(random: Random, least: float, most: float) -> float:
    """A random step. Its spread is random too: the landscape has features at every scale."""
    return random.gauss(0, least * (most / least) ** random.random())
