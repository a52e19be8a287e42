"""What proposes configurations."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from queuetune.base.errors import missing_extra
from queuetune.optimizer.archive import Archive
from queuetune.optimizer.options import EngineName
from queuetune.optimizer.space.drafts import Space
from queuetune.simulator.model.config import Config


@dataclass(frozen=True)
class Brood:
    """Candidates for one evaluation. Cheap runs pick the most promising, and it becomes a trial."""

    candidates: tuple[Config, ...]
    parent: int | None = None
    """The trial that they resemble."""


class Engine(Protocol):
    def propose(
        self, archive: Archive, known: int, count: int, rng: np.random.Generator
    ) -> list[Brood]:
        """Up to `count` broods, from the first `known` trials.

        An engine keeps no state: the same trials and generator give the same broods. That is
        what lets a search resume from its stored trials.
        """


def engine_named(name: EngineName) -> Callable[[Space], Engine]:
    if name == "optuna":
        require_optuna()
        from queuetune.optimizer.engines.optuna import OptunaEngine

        return OptunaEngine
    from queuetune.optimizer.engines.nsga2 import Nsga2Engine

    return Nsga2Engine


def require_optuna() -> None:
    try:
        import optuna  # noqa: F401
    except ImportError:
        raise missing_extra("Optuna", "optuna") from None
