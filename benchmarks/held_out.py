"""How often a point that met `prederr ≤ 5%` in the search also meets it on the held-out jobs.

    python -m benchmarks.held_out FOLDER [TRACE ...] [--evaluations 600]

FOLDER holds the Philly traces and speedups.csv. Each trace is searched in both modes, with the
default objectives and split. The held-out jobs end with the trace, so they meet few later
arrivals. The last column pads them as the searched jobs are padded, to show what that is worth.
The result depends on the seed alone, not on the machine.
"""

import argparse
from pathlib import Path
from statistics import median

from benchmarks.search_command import Searched, optimize, simulator_for
from queuetune.optimizer.options import SearchOptions
from queuetune.simulator.experiments.holdout import padded
from queuetune.simulator.model.config import Config
from queuetune.simulator.simulator import Simulator

PREDERR = 5


def share_within(errors: list[float]) -> str:
    held = sum(error <= PREDERR for error in errors)
    return f"{held} ({held / len(errors):.0%}), median {median(errors):.1f}%"


def row(searched: Searched, whole: Simulator) -> str:
    met = [point for point in searched.front if point["metrics"]["avg_prederr"] <= PREDERR]
    count = len(whole.workload)
    held_out = round(count * SearchOptions().holdout)
    going_on = Simulator(
        padded(whole.workload, held_out), whole.settings, slice(count - held_out, count)
    )
    again = going_on.evaluate_population(Config.parse(point["config"]) for point in met)
    columns = (
        [point["metrics"]["avg_prederr"] for point in met],
        [point["holdout"]["avg_prederr"] for point in met],
        [evaluation.metrics["avg_prederr"] for evaluation in again],
    )
    return " | ".join(map(share_within, columns))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("traces", nargs="*", default=["0e4a51", "ee9e8c", "2869ce"])
    parser.add_argument("--evaluations", type=int, default=600)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    flags = ("--evaluations", arguments.evaluations, "--seed", arguments.seed)
    print("| Trace | Mode | Searched | Held out | Held out, arrivals going on |")
    print("|---|---|---|---|---|")
    for name in arguments.traces:
        for mode, speedups in (("elastic", arguments.folder / "speedups.csv"), ("gang", None)):
            trace = arguments.folder / f"{name}.csv"
            figures = row(optimize(trace, speedups, *flags), simulator_for(trace, speedups))
            print(f"| {name} | {mode} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
