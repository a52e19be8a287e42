"""What proposes configurations."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from queuetune.optimizer.archive import Archive
from queuetune.simulator.model.config import Config


@dataclass(frozen=True)
class Brood:
    """Candidates for one evaluation. Cheap runs pick the most promising, and it becomes a point."""

    candidates: tuple[Config, ...]
    parent: int | None = None
    """The point that they are most like, whose measured errors correct the guesses at theirs."""


class Engine(Protocol):
    def propose(
        self, archive: Archive, known: int, count: int, rng: np.random.Generator
    ) -> list[Brood]:
        """Up to `count` broods, from the first `known` points.

        An engine keeps no state: the same points and generator give the same broods. That is
        what lets a search resume from its stored points.
        """
