"""Plain searches to compare ours with. They use our simulator, limits and threads."""

import time
from collections.abc import Callable

import numpy as np
from pymoo.algorithms.moo.spea2 import SPEA2, SPEA2Survival
from pymoo.core.problem import Problem

from queuetune.optimizer.archive import Archive
from queuetune.optimizer.findings import FoundPoint
from queuetune.optimizer.options import SearchOptions
from queuetune.optimizer.pareto import costs
from queuetune.optimizer.space.drafts import Draft, Space
from queuetune.optimizer.space.genes import UnitGenes
from queuetune.optimizer.space.starts import paper_rules
from queuetune.simulator.model.config import Config
from queuetune.simulator.simulator import Simulator

_BATCH = 32


class _Log:
    """Evaluates equal configurations once, until time or evaluations run out."""

    def __init__(self, simulator: Simulator, options: SearchOptions) -> None:
        self._simulator, self._options = simulator, options
        self._deadline = time.monotonic() + (options.time_limit or np.inf)
        self._points: dict[Config, FoundPoint] = {}

    def has_budget(self) -> bool:
        spent = len(self._points) >= (self._options.evaluations or np.inf)
        return not spent and time.monotonic() < self._deadline

    def evaluate(self, configs: list[Config]) -> list[FoundPoint]:
        new = [config for config in dict.fromkeys(configs) if config not in self._points]
        evaluations = self._simulator.evaluate_population(new, metrics=self._options.objectives)
        for config, evaluation in zip(new, evaluations, strict=True):
            number = len(self._points)
            self._points[config] = FoundPoint(number=number, config=config, evaluation=evaluation)
        return [self._points[config] for config in configs]

    def result(self) -> tuple[list[FoundPoint], int]:
        points = list(self._points.values())
        front = Archive(self._options.objectives, points).front_of_first(len(points))
        return [points[number] for number in front], len(points)


def random_search(simulator: Simulator, options: SearchOptions) -> tuple[list[FoundPoint], int]:
    """Uniform draws of the genes that Optuna searches."""
    log, rng = _Log(simulator, options), np.random.default_rng(options.seed)
    genes = UnitGenes(Space(simulator, options))
    names = genes.names
    while log.has_budget():
        draws = rng.random((_BATCH, len(names))).tolist()
        log.evaluate([genes.decode(dict(zip(names, draw, strict=True))) for draw in draws])
    return log.result()


def paper_search(simulator: Simulator, options: SearchOptions) -> tuple[list[FoundPoint], int]:
    """SPEA2 over the paper's three parameters: T, W and the efficiency threshold."""
    log, decode = _Log(simulator, options), _paper_family(Space(simulator, options))
    problem = Problem(n_var=3, n_obj=len(options.objectives), n_ieq_constr=1, xl=0.0, xu=1.0)
    # The default survival is one shared object, which would carry its scales from run to run.
    algorithm = SPEA2(_BATCH, survival=SPEA2Survival(normalize=True))
    algorithm.setup(problem, seed=options.seed, termination=("n_gen", 10**9))
    while log.has_budget():
        children = algorithm.ask()
        points = log.evaluate([decode(*genes) for genes in children.get("X").tolist()])
        children.set("F", np.array([costs(t.evaluation, options.objectives) for t in points]))
        children.set("G", np.array([[not t.evaluation.verdict.feasible] for t in points], float))
        algorithm.tell(children)
    return log.result()


def _paper_family(space: Space) -> Callable[[float, float, float], Config]:
    widest = float(space.sizes.var() / space.sizes.mean() ** 2)

    def decode(variation: float, decay: float, efficiency: float) -> Config:
        steepest = -np.log(space.min_share)
        bound = 2 * widest * 0.005**variation
        rules = paper_rules(space.sizes, bound, decay * steepest, space.max_queues)
        return space.build(Draft(rules, min_efficiency=efficiency))

    return decode
