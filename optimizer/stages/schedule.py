"""How large each generation is, and which of its evaluations are starts rather than bred."""

import math
from collections.abc import Sequence

import numpy as np

from queuetune.optimizer.engines.base import Brood
from queuetune.optimizer.options import SearchOptions
from queuetune.optimizer.space.drafts import Space
from queuetune.optimizer.space.plain_moves import plain_moves
from queuetune.optimizer.space.starts import ladder_configs, one_queue_configs, varied_configs
from queuetune.simulator.model.config import Config

LONE_STARTS, FIRST_BROODS, LATER_BROODS = 6, 12, 24
_BROOD_SIZE = 9
_TURNS_FOR_EACH_LATER_BROOD = 4
_FIRST_SHARE, _GROWING_GENERATIONS = 1 / 6, 40


class Schedule:
    """Evaluations are numbered by their turn. Early generations are small, so that a short
    search still breeds many times from what it has just found.
    """

    def __init__(self, space: Space, options: SearchOptions, warm_start: Sequence[Config]) -> None:
        self._space, self._seed = space, options.seed
        self._full_size = options.generation_size
        self._brood_size = min(_BROOD_SIZE, space.largest_brood)
        shares = np.linspace(_FIRST_SHARE, 1, _GROWING_GENERATIONS)
        self._sizes = [max(math.ceil(share * self._full_size), 2) for share in shares]
        warm = map(space.respelled, warm_start)
        ladders = ladder_configs(space, LONE_STARTS, np.random.default_rng(self._seed))
        first = [*one_queue_configs(space), *warm]
        self._lone = list(dict.fromkeys([*first, *plain_moves(space), *ladders]))

    def turns(self, generation: int) -> range:
        grown = generation - len(self._sizes)
        first = sum(self._sizes[:generation]) + max(grown, 0) * self._full_size
        return range(first, first + (self._full_size if grown >= 0 else self._sizes[generation]))

    def has_starts_from(self, generation: int) -> bool:
        later = LATER_BROODS * _TURNS_FOR_EACH_LATER_BROOD
        return self.turns(generation).start < len(self._lone) + FIRST_BROODS + later

    def start(self, turn: int, known: int | None) -> Brood | None:
        """None for a turn that is the engine's. `known` is a point on the front, if one is."""
        if turn < len(self._lone):
            return Brood((self._lone[turn],), aimed=True)
        rng = np.random.default_rng([self._seed, turn, 0])
        later = turn - len(self._lone) - FIRST_BROODS
        if later < 0:
            return Brood(tuple(ladder_configs(self._space, self._brood_size, rng)), known)
        brood, waited = divmod(later + 1, _TURNS_FOR_EACH_LATER_BROOD)
        if known is None or (not waited and brood <= LATER_BROODS):
            return Brood(tuple(varied_configs(self._space, self._brood_size, rng)), known)
        return None
