"""How the time of `site fit` and of `backtest` grows on ten times the jobs.

python -m benchmarks.longer_histories TRACE --gpus N [--jobs 2800]
"""

import argparse
import time
from collections.abc import Callable

import queuetune
from queuetune.simulator.model.workload import Workload


def seconds(command: Callable[[Workload, int], object], jobs: Workload, gpus: int) -> float:
    began = time.perf_counter()
    command(jobs, gpus)
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace")
    parser.add_argument("--gpus", type=int, required=True)
    parser.add_argument("--jobs", type=int, default=2800)
    arguments = parser.parse_args()
    history = queuetune.read_trace(arguments.trace).workload
    for command in (queuetune.fit_site, queuetune.backtest):
        # The first run compiles.
        counts = (200, arguments.jobs, 10 * arguments.jobs)
        _, short, long = (
            seconds(command, history.take(slice(count)), arguments.gpus) for count in counts
        )
        print(
            f"{command.__name__}: {short:.1f} s, then {long:.1f} s: {long / short:.1f}x", flush=True
        )


if __name__ == "__main__":
    main()
