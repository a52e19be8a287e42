"""Whether the count of `compare --nodes-for` meets its bound on fresh replicas, and two fewer miss.

python -m benchmarks.nodes_needed ../shared/data [SITE ...]
"""

import argparse
import time
from pathlib import Path

import numpy as np

import queuetune
from benchmarks.known_sites import SITES, truth
from queuetune.base.arrays import Floats
from queuetune.simulator.analysis.metric_names import Metric
from queuetune.simulator.analysis.metrics import job_values
from queuetune.simulator.experiments.replicas import REPLICAS, Replicas
from queuetune.simulator.experiments.resizing import Growth
from queuetune.simulator.simulator import Simulator

BOUNDS = (("wait", 0.5), ("wait", 0.8), ("p90_wait", 0.5), ("short_wait", 0.25))
_SETS = 4
_FRESH = range(1000, 1000 + _SETS * REPLICAS)
_TIMES_AS_MANY = 10


def check(data: Path, name: str, metric: Metric, factor: float) -> list[str]:
    jobs, settings = truth(data, name, "all")
    growth, preference = Growth(settings, jobs), f"{metric.name} <= {factor}x today"
    began = time.process_time()
    needed = queuetune.what_nodes_buy(jobs, settings, preference).nodes_needed
    seconds = time.process_time() - began

    def by_set(added: int) -> Floats:
        runs = Replicas(Simulator(jobs, growth.settings(added)), _FRESH).run("today")
        figures = [job_values(run, metric.base).figure(metric.measure or "avg") for run in runs]
        return np.asarray(np.reshape(figures, (_SETS, REPLICAS)).mean(axis=1))

    today = by_set(0)

    def outcome(added: int, should_meet: bool) -> str:
        """The figure over today's, and in how many sets of replicas it is as it should be."""
        figures = by_set(added)
        right = np.count_nonzero((figures <= factor * today) == should_meet)
        return f"{figures.mean() / max(today.mean(), 1e-9):.3f} ({right}/{_SETS})"

    if (count := needed.count) is None:
        found = ["none", "", outcome(_TIMES_AS_MANY * growth.today, False)]
    else:
        fewer = outcome(count - 2, False) if count >= 2 else ""
        found = [f"{count} ({needed.low} to {needed.high})", outcome(count, True), fewer]
    size, later = f"{growth.today} {growth.unit}s", needed.with_more_demand.count
    return [name, size, preference, *found, str(later), f"{seconds:.0f}", needed.obstacle or ""]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("sites", nargs="*", default=list(SITES))
    arguments = parser.parse_args()
    print("site | today | bound | count | with it | two fewer, or ten times as many | ", end="")
    print("with more demand | CPU s | obstacle")
    for name in arguments.sites:
        for metric, factor in BOUNDS:
            print(" | ".join(check(arguments.data, name, Metric.parse(metric), factor)), flush=True)


if __name__ == "__main__":
    main()
