"""Coverage and width of the 90% time, when traces are replayed through a live cluster.

Each cluster starts empty, so every promise rests only on what came before it.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from queuetune.base.cores import available_cores
from queuetune.simulator.model.names import Estimates, Mode
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.simulator import Simulator
from queuetune.traces import read_config, read_speedups, read_trace
from tests.support.kernels import load_pool_kernels
from tests.support.replay import cluster_spec, replay

MODES = ["elastic", "gang"]
LEAST_JOBS = 100
FIRST_JOBS = 50


def measure(data: Path, config_name: str | None, case: tuple[Mode, str, Estimates]) -> str:
    mode, trace, estimates = case
    speedups = read_speedups(data / "speedups.csv")
    config = read_config(data / "configs" / f"{config_name or f'{trace}-bal'}.json")
    settings = Settings(gpus=64, mode=mode, estimates=estimates, too_wide="clip")
    simulator = Simulator(read_trace(data / f"{trace}.csv", speedups=speedups).workload, settings)
    workload = simulator.workload
    live = replay(workload, settings, cluster_spec(workload, settings, config))
    run = simulator.run(config)
    covered = live.finish <= live.p90
    width = (live.p90 - workload.submit_time) / (live.promised - workload.submit_time)
    large = np.flatnonzero(np.bincount(run.queue) >= LEAST_JOBS)
    worst = min(covered[run.queue == queue].mean() for queue in large)
    gap = max(abs(live.finish - run.finish).max(), abs(live.promised - run.predicted_finish).max())
    return (
        f"{mode:8}{trace:8}{estimates:10}{len(workload):6,}{covered.mean():10.1%}"
        f"{covered[:FIRST_JOBS].mean():10.0%}{worst:13.1%}"
        f"{np.median(width):14.3f}{np.quantile(width, 0.9):11.2f}{gap:16.0e} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of Philly traces")
    parser.add_argument("--traces", nargs="+", default=["ee9e8c", "0e4a51"])
    parser.add_argument("--modes", nargs="+", default=MODES, choices=MODES)
    parser.add_argument("--config", help="a name in its configs/; by default each trace's bal")
    arguments = parser.parse_args()

    load_pool_kernels()
    print(f"The worst queue is among those with {LEAST_JOBS} jobs or more.")
    print("Width is the 90% JCT over the predicted JCT. Noisy estimates have sigma 1.")
    print(
        f"mode    trace   estimates   jobs  coverage  first {FIRST_JOBS}  worst queue  median width"
        "  p90 width  off the simulator"
    )
    cases = product(arguments.modes, arguments.traces, ("exact", "noisy"))
    with ProcessPoolExecutor(available_cores(), get_context("spawn")) as pool:
        for line in pool.map(partial(measure, arguments.data, arguments.config), cases):
            print(line, flush=True)


if __name__ == "__main__":
    main()
