"""pymoo's NSGA-II, with configurations as genomes."""

import math
from collections.abc import Callable
from functools import partial
from random import Random
from typing import Any

import numpy as np
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.core.infill import InfillCriterion
from pymoo.core.population import Population
from pymoo.core.problem import Problem

from queuetune.base.arrays import Ints
from queuetune.optimizer.archive import Archive
from queuetune.optimizer.engines.base import Brood
from queuetune.optimizer.pareto import representatives
from queuetune.optimizer.space.drafts import Draft, Space
from queuetune.optimizer.space.variation import Variation
from queuetune.simulator.model.config import Config

_PARENTS_PER_OBJECTIVE = 10
_FEWEST_PARENTS = 10
_JITTER = 0.01
"""On the parents' costs while they are picked, so that neighbours on the front take turns."""
_CROSSOVER = 0.2
_TRIES_PER_CANDIDATE = 3


class Nsga2Engine:
    """Each generation is bred from the best of all trials so far, so no good point is ever lost."""

    def __init__(self, space: Space) -> None:
        self._space = space
        # The more jobs, the more a full evaluation costs beside a run without predictions.
        self._brood_size = min(max(round(math.sqrt(len(space.sizes)) / 6), 2), 12)

    def propose(
        self, archive: Archive, known: int, count: int, rng: np.random.Generator
    ) -> list[Brood]:
        numbers = _parents(archive, known, rng)
        if not len(numbers):
            return []
        parents = Population.new(X=numbers[:, None], F=archive.costs[numbers])
        algorithm = NSGA2(len(parents), parents, n_offsprings=count, eliminate_duplicates=False)
        breed = partial(self._brood, archive, known, Random(int(rng.integers(2**63))))
        algorithm.mating = _Mating(algorithm.mating.selection, breed)
        problem = Problem(n_var=1, n_obj=len(archive.objectives))
        algorithm.setup(problem, seed=int(rng.integers(2**32)), termination=("n_gen", 2))
        algorithm.tell(algorithm.ask())  # The parents have their costs, so this only ranks them.
        return [child.data["brood"] for child in algorithm.ask()]

    def _brood(self, archive: Archive, known: int, random: Random, parent: int, mate: int) -> Brood:
        variation = Variation(self._space, random)
        candidates: dict[Config, None] = {}
        for _ in range(_TRIES_PER_CANDIDATE * self._brood_size):
            draft = Draft.of(archive.configs[parent])
            if random.random() < _CROSSOVER:
                draft = variation.cross(draft, Draft.of(archive.configs[mate]))
            else:
                variation.mutate(draft)
            config = self._space.build(draft)
            if not archive.holds(config, known):
                candidates[config] = None
            if len(candidates) == self._brood_size:
                break
        return Brood(tuple(candidates), parent)


class _Mating(InfillCriterion):  # type: ignore[misc]
    """NSGA-II's crowded tournaments pick the parents, and each pair has a brood."""

    def __init__(self, selection: Any, breed: Callable[[int, int], Brood]) -> None:
        super().__init__()
        self._selection, self._breed = selection, breed

    def _do(self, problem: Any, parents: Any, count: int, **context: Any) -> Any:
        pairs = self._selection(problem, parents, count, 2, **context)
        children = Population.empty(count)
        for child, (parent, mate) in zip(children, pairs, strict=True):
            child.data["brood"] = self._breed(int(parent.X[0]), int(mate.X[0]))
        return children


def _parents(archive: Archive, known: int, rng: np.random.Generator) -> Ints:
    """An even spread of the front; if that is small, the fronts behind it too."""
    best = archive.front_of_first(known)
    while len(best) < _FEWEST_PARENTS:
        behind = archive.front(np.setdiff1d(archive.eligible(np.arange(known)), best))
        if not len(behind):
            break
        best = np.append(best, behind)
    points = archive.costs[best]
    count = _PARENTS_PER_OBJECTIVE * len(archive.objectives)
    return best[representatives(points + rng.normal(0, _JITTER, points.shape), count)]
