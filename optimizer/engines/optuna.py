"""Optuna's multi-objective TPE as an engine."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, FloatDistribution

from queuetune.optimizer.archive import Archive
from queuetune.optimizer.engines.base import Brood
from queuetune.optimizer.pareto import representatives
from queuetune.optimizer.space.drafts import Space
from queuetune.optimizer.space.genes import UnitGenes

# TPE's time for one proposal grows with its history, so it sees the best trials and the latest.
_BEST, _LATEST = 12, 100


def propose(
    space: Space, archive: Archive, known: int, count: int, rng: np.random.Generator
) -> list[Brood]:
    genes, sampler = UnitGenes(space), optuna.samplers.TPESampler(seed=int(rng.integers(2**32)))
    ranges: dict[str, BaseDistribution] = dict.fromkeys(genes.names, FloatDistribution(0, 1))
    with quiet_optuna():
        directions = [optuna.study.StudyDirection.MINIMIZE] * len(archive.objectives)
        study = optuna.create_study(directions=directions, sampler=sampler)
        study.add_trials(
            optuna.trial.create_trial(
                params=genes.encode(archive.configs[number]),
                distributions=ranges,
                values=archive.costs[number].tolist(),
                constraints={"unstable": float(not archive.feasible[number])},
            )
            for number in _history(archive, known)
        )
        return [Brood((genes.decode(study.ask(ranges).params),)) for _ in range(count)]


@contextmanager
def quiet_optuna() -> Iterator[None]:
    """Optuna announces every study on standard error."""
    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(level)


def _history(archive: Archive, known: int) -> list[int]:
    front = archive.front_of_first(known)
    best = front[representatives(archive.costs[front], _BEST)]
    numbers = np.union1d(best, np.arange(max(known - _LATEST, 0), known))
    return list(map(int, numbers[np.isfinite(archive.costs[numbers]).all(axis=1)]))
