"""Five searches at equal wall time, over five seeds.

    python -m benchmarks.engines TRACE --speedups FILE [--seconds 30]

The objectives are avg_jct and avg_prederr, on all of the trace. The three searches that run
through `Search` also pay for baselines and the final measurement out of their time.

Each front is scored on exact figures. Hypervolume is taken on the search's logarithmic scales, up
to FIFO's avg_jct and the highest avg_prederr on the best front of all runs together, as a share
of that front's. Exits with 1 if the default does not have the highest mean.
"""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import mean, stdev

import numpy as np

from benchmarks.rival_searches import paper_search, random_search
from benchmarks.search_command import simulator_for
from queuetune.optimizer.evaluation.threads import ThreadEvaluator
from queuetune.optimizer.findings import FoundPoint
from queuetune.optimizer.options import SearchOptions
from queuetune.optimizer.pareto import costs, hypervolume, nondominated
from queuetune.optimizer.search import Search
from queuetune.simulator.analysis.evaluation import Evaluation
from queuetune.simulator.experiments.holdout import Split
from queuetune.simulator.simulator import Simulator

OBJECTIVES = ("avg_jct", "avg_prederr")
PREDERR = 5
Method = Callable[[Simulator, SearchOptions], tuple[list[FoundPoint], int]]


def our_search(
    simulator: Simulator, options: SearchOptions, **changes: object
) -> tuple[list[FoundPoint], int]:
    points: dict[int, FoundPoint] = {}
    with ThreadEvaluator() as evaluator:
        search = Search(Split(simulator, None, []), options.replace(**changes), evaluator)
        while not search.done:
            step = search.step()
            points |= {point.number: point for point in step.points}
    return [points[number] for number in step.front], len(points)


METHODS: dict[str, Method] = {
    "NSGA-II (the default)": our_search,
    "NSGA-II, by size only": partial(our_search, size_only=True),
    "Optuna": partial(our_search, engine="optuna"),
    "The paper's family under SPEA2": paper_search,
    "Random search": random_search,
}


def exact(simulator: Simulator, front: list[FoundPoint]) -> list[Evaluation]:
    return [t.evaluation if t.evaluation.exact else simulator.evaluate(t.config) for t in front]


def fastest_jct(front: list[Evaluation]) -> float:
    within = [point.metrics for point in front if point.metrics["avg_prederr"] <= PREDERR]
    return min((metrics["avg_jct"] for metrics in within), default=np.inf)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path)
    parser.add_argument("--speedups", type=Path)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    simulator = simulator_for(arguments.trace, arguments.speedups)
    for method in METHODS.values():  # Imports and compiling are paid for before the clock runs.
        method(simulator, SearchOptions(objectives=OBJECTIVES, evaluations=2))

    fronts: dict[str, list[list[Evaluation]]] = {name: [] for name in METHODS}
    counts: dict[str, list[int]] = {name: [] for name in METHODS}
    for seed in range(arguments.seeds):
        options = SearchOptions(objectives=OBJECTIVES, time_limit=arguments.seconds, seed=seed)
        for name, method in METHODS.items():
            front, count = method(simulator, options)
            fronts[name].append(exact(simulator, front))
            counts[name].append(count)

    points = {
        name: [np.array([costs(point, OBJECTIVES) for point in front]) for front in runs]
        for name, runs in fronts.items()
    }
    everything = np.concatenate([front for runs in points.values() for front in runs])
    reference = everything[nondominated(everything)].max(axis=0)
    best = hypervolume(everything, reference)
    shares = {
        name: [hypervolume(f, reference) / best for f in runs] for name, runs in points.items()
    }
    print(f"| Search | Hypervolume | avg_jct at prederr ≤ {PREDERR}% | Evaluations |")
    print("|---|---|---|---|")
    for name, own in shares.items():
        print(
            f"| {name} | {mean(own):.3f} ± {stdev(own) if len(own) > 1 else 0:.3f} "
            f"| {mean(map(fastest_jct, fronts[name])):,.0f} s | {mean(counts[name]):,.0f} |"
        )
    sys.exit(max(shares, key=lambda name: mean(shares[name])) != next(iter(METHODS)))


if __name__ == "__main__":
    main()
