"""Breeding from the points with the best outlook, so that the search looks where advice follows."""

from random import Random

import numpy as np

from queuetune.optimizer.archive import Archive
from queuetune.optimizer.engines.base import Brood
from queuetune.optimizer.space.drafts import Space
from queuetune.optimizer.space.variation import Variation

_BROOD_SIZE = 4
_FOR_THE_BEST = 0.3
"""The chance that the best point is a parent; failing that, the second; and so on."""
_FROM_THE_FRONT = 0.2


def propose(
    space: Space, archive: Archive, known: int, count: int, rng: np.random.Generator
) -> list[Brood]:
    best, front = archive.by_outlook(known), archive.front_of_first(known)
    variation = Variation(space, Random(int(rng.integers(2**63))))

    def parent() -> int:
        if not best or (len(front) and rng.random() < _FROM_THE_FRONT):
            return int(rng.choice(front))
        return best[(rng.geometric(_FOR_THE_BEST) - 1) % len(best)]

    pairs = [(parent(), parent()) for _ in range(count if best or len(front) else 0)]
    size = min(_BROOD_SIZE, space.largest_brood)
    return [Brood(variation.children(archive, known, *pair, size), aimed=True) for pair in pairs]
