"""The time of one evaluation with every prediction, and how it scales over two threads."""

import argparse
import statistics
import time
from collections.abc import Callable
from multiprocessing import get_context
from pathlib import Path

from queuetune.simulator.model.settings import Settings
from queuetune.simulator.simulator import Simulator
from queuetune.traces import read_config, read_speedups, read_trace

_ROUNDS = 25
_SHARE = 40


def seconds(work: Callable[[], object], clock: Callable[[], float]) -> float:
    began = clock()
    work()
    return clock() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of Philly traces")
    parser.add_argument("--config", default="0e4a51-jct", help="a name in its configs/")
    parser.add_argument("--repeats", type=int, default=100)
    parser.add_argument("--paper-seconds", type=float, help="CPU time of the PCS simulator here")
    arguments = parser.parse_args()

    speedups = read_speedups(arguments.data / "speedups.csv")
    trace = read_trace(arguments.data / f"{arguments.config.split('-')[0]}.csv", speedups=speedups)
    config = read_config(arguments.data / "configs" / f"{arguments.config}.json")
    simulator = Simulator(trace.workload, Settings(gpus=64))
    evaluation = simulator.evaluate(config)
    print(f"{arguments.config}: {evaluation.predicted_jobs:,} predictions, ", end="")
    print(f"avg_jct {evaluation.metrics['avg_jct']:,.3f} s")

    def median_cpu(work: Callable[[], object]) -> float:
        return statistics.median(seconds(work, time.process_time) for _ in range(arguments.repeats))

    whole = median_cpu(lambda: simulator.evaluate(config))
    print(f"evaluation, metrics and verdict included  {1000 * whole:8.2f} ms")
    alone = median_cpu(lambda: simulator.run(config))
    print(f"the run and its predictions alone         {1000 * alone:8.2f} ms")
    if arguments.paper_seconds:
        print(
            f"against the PCS simulator                 {arguments.paper_seconds / whole:8,.0f} x"
        )

    def on_threads(workers: int) -> float:
        population = [config] * 2 * _SHARE
        return seconds(
            lambda: simulator.evaluate_population(population, workers), time.perf_counter
        )

    def on_two_processes() -> None:
        other = get_context("fork").Process(
            target=simulator.evaluate_population, args=([config] * _SHARE, 1)
        )
        other.start()
        simulator.evaluate_population([config] * _SHARE, 1)
        other.join()

    # Processes share nothing, so they show what a second core is worth on this machine.
    rounds = [
        (on_threads(1), on_threads(2), seconds(on_two_processes, time.perf_counter))
        for _ in range(_ROUNDS)
    ]
    threads = statistics.median(one / two for one, two, _ in rounds)
    processes = statistics.median(one / apart for one, _, apart in rounds)
    print(f"two threads against one                   {threads:8.2f} x")
    print(f"two processes against one thread          {processes:8.2f} x")


if __name__ == "__main__":
    main()
