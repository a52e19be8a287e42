"""NSGA-II's survival and selection, from pymoo, with configurations as genomes."""

import math
from random import Random
from typing import Any

import numpy as np
from pymoo.core.population import Population
from pymoo.operators.selection.tournament import TournamentSelection
from pymoo.util.nds.non_dominated_sorting import NonDominatedSorting

from queuetune.base.arrays import Floats, Ints
from queuetune.optimizer.archive import Archive
from queuetune.optimizer.engines.base import Brood
from queuetune.optimizer.engines.crowding import pruned_crowding
from queuetune.optimizer.pareto import representatives
from queuetune.optimizer.space.drafts import Space
from queuetune.optimizer.space.variation import Variation

_PARENTS_PER_OBJECTIVE = 10
_CONTENDERS_PER_PARENT = 2
_FEWEST_PARENTS = 10
_FIRST_BROOD, _POINTS_FOR_A_SIBLING = 3, 40
_JITTER = 0.01
"""On the parents' costs while they are picked, so that neighbours on the front take turns."""


def propose(
    space: Space, archive: Archive, known: int, count: int, rng: np.random.Generator
) -> list[Brood]:
    """Each generation is bred from the best of all points so far, so no good point is ever lost."""
    size = _PARENTS_PER_OBJECTIVE * len(archive.objectives)
    numbers = _contenders(archive, known, _CONTENDERS_PER_PARENT * size, rng)
    if not len(numbers):
        return []
    parents = survivors(numbers, archive.costs[numbers], size, rng)
    pairs = TournamentSelection(_winners).do(None, parents, count, 2, random_state=rng)
    variation = Variation(space, Random(int(rng.integers(2**63))))
    # The more jobs, the more a full evaluation costs beside a run without predictions.
    worthwhile = max(round(math.sqrt(len(space.sizes)) / 6), 2)
    # While the front is young, most children improve it, so there is little need to choose.
    brood_size = min(worthwhile, _FIRST_BROOD + known // _POINTS_FOR_A_SIBLING, space.largest_brood)

    numbered = [(int(parent.X[0]), int(mate.X[0])) for parent, mate in pairs]
    return [Brood(variation.children(archive, known, *x, brood_size), x[0]) for x in numbered]


def survivors(numbers: Ints, costs: Floats, size: int, rng: np.random.Generator) -> Any:
    """A population of the best fronts, the last of them thinned, with ranks and crowding.

    pymoo's RankAndCrowding does the same, but takes a tenth of a short search to import.
    """
    rank, crowding = np.full(len(costs), len(costs)), np.zeros(len(costs))
    for number, front in enumerate(NonDominatedSorting().do(costs, n_stop_if_ranked=size)):
        rank[front] = number
        too_many = int(np.count_nonzero(rank <= number)) - size
        crowding[front] = pruned_crowding(costs[front], too_many)
    kept = np.lexsort((rng.random(len(costs)), -crowding, rank))[:size]
    return Population.new(
        X=numbers[kept, None], F=costs[kept], rank=rank[kept], crowding=crowding[kept]
    )


def _winners(parents: Any, duels: Ints, **_: Any) -> Ints:
    """The crowded comparison: the better front wins, and then the lonelier point."""
    rank, crowding = parents.get("rank", "crowding")
    order = np.lexsort((-crowding[duels], rank[duels]))
    return np.take_along_axis(duels, order[:, :1], axis=1)


def _contenders(archive: Archive, known: int, count: int, rng: np.random.Generator) -> Ints:
    """An even spread of the front; if that is small, the fronts behind it too."""
    best = archive.front_of_first(known)
    while len(best) < _FEWEST_PARENTS:
        behind = archive.front(np.setdiff1d(archive.eligible(np.arange(known)), best))
        if not len(behind):
            break
        best = np.append(best, behind)
    costs = archive.costs[best]
    return best[representatives(costs + rng.normal(0, _JITTER, costs.shape), count)]
