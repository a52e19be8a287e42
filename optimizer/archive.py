"""Every trial of a search, with the arrays that ranking them needs."""

from collections.abc import Iterable, Sequence

import numpy as np

from queuetune.base.arrays import Flags, Floats, Ints
from queuetune.optimizer.pareto import costs, nondominated
from queuetune.optimizer.trial import Trial
from queuetune.simulator.model.config import Config


class Archive:
    """A question about the first `count` trials always has one answer, however many came later."""

    def __init__(self, objectives: Sequence[str], trials: Iterable[Trial] = ()) -> None:
        self.objectives = objectives
        self.configs: list[Config] = []
        self._numbers: dict[Config, int] = {}
        self._exact: dict[int, bool] = {}
        self._fronts: dict[int, Ints] = {}
        self._costs = np.empty((256, len(objectives)))
        self._feasible = np.empty(256, dtype=np.bool_)
        for trial in sorted(trials, key=lambda trial: trial.number):
            self.put(trial)

    def __len__(self) -> int:
        return len(self.configs)

    def put(self, trial: Trial) -> None:
        """Add the next trial, or replace an earlier one's figures."""
        if trial.number > len(self):
            raise ValueError(f"The history has trial {trial.number} but lacks {len(self)}.")
        if trial.number == len(self):
            self.configs.append(trial.config)
            self._numbers[trial.config] = trial.number
        else:
            self._fronts.clear()
        self._exact[trial.number] = trial.evaluation.exact
        if trial.number == len(self._costs):
            self._costs = np.concatenate([self._costs, self._costs])
            self._feasible = np.concatenate([self._feasible, self._feasible])
        point = self._costs[trial.number] = costs(trial.evaluation, self.objectives)
        self._feasible[trial.number] = trial.evaluation.verdict.feasible & np.isfinite(point).all()

    @property
    def costs(self) -> Floats:
        return self._costs[: len(self)]

    @property
    def feasible(self) -> Flags:
        return self._feasible[: len(self)]

    def entry(self, number: int) -> tuple[Config, Floats]:
        return self.configs[number], self._costs[number].copy()

    def is_exact(self, number: int) -> bool:
        return self._exact[number]

    def holds(self, config: Config, count: int) -> bool:
        return self._numbers.get(config, count) < count

    def eligible(self, numbers: Ints) -> Ints:
        """The feasible ones among these trials or, failing that, all that have their figures."""
        feasible = numbers[self.feasible[numbers]]
        return feasible if len(feasible) else numbers[np.isfinite(self.costs[numbers]).all(axis=1)]

    def front_of_first(self, count: int) -> Ints:
        if count not in self._fronts:
            earlier = max((known for known in self._fronts if known < count), default=0)
            since = np.arange(earlier, count)
            self._fronts = dict(list(self._fronts.items())[-3:])
            base = self._fronts.get(earlier, np.arange(earlier))
            self._fronts[count] = self.front(np.append(base, since))
        return self._fronts[count]

    def front(self, numbers: Ints) -> Ints:
        """The front among these trials, best first on the first objective."""
        numbers = self.eligible(numbers)
        numbers = numbers[nondominated(self.costs[numbers], keep_equal=True)]
        queues = np.array([len(self.configs[number].queues) for number in numbers], dtype=np.int64)
        numbers = numbers[np.lexsort((numbers, queues, *self.costs[numbers].T[::-1]))]
        return numbers[nondominated(self.costs[numbers])]
