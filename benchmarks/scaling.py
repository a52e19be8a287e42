"""How the time and memory of one evaluation grow with the number of jobs, at a steady load."""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from queuetune.simulator.model.config import Config
from queuetune.simulator.model.names import Mode
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.simulator import Simulator
from queuetune.traces import generate
from tests.support.kernels import load_pool_kernels

CONFIG = Config.parse(
    {"queues": [{"weight": 8, "max_size": 1}, {"weight": 3, "max_size": 8}, {"weight": 1}]}
)


def measure(mode: Mode, jobs: int) -> tuple[float, float]:
    """CPU seconds to prepare and evaluate, and the peak megabytes of the whole process."""
    load_pool_kernels()
    workload = generate("small", jobs=jobs)
    times = []
    for _ in range(3):
        began = time.process_time()
        evaluation = Simulator(workload, Settings(gpus=64, mode=mode)).evaluate(CONFIG)
        times.append(time.process_time() - began)
        assert evaluation.predicted_jobs == jobs
    return min(times), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    print(f"{'mode':8}{'jobs':>10}{'seconds':>9}{'growth':>8}{'MB':>7}{'growth':>8}")
    for mode in ("elastic", "gang"):
        before = None
        for jobs in (10_000, 100_000, 1_000_000):
            # A process of its own, since peak memory never falls.
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                now = pool.submit(measure, mode, jobs).result()
            growth = [f"{a / b:.1f}x" for a, b in zip(now, before, strict=True)] if before else "--"
            print(f"{mode:8}{jobs:10,}{now[0]:9.3f}{growth[0]:>8}{now[1]:7.0f}{growth[1]:>8}")
            before = now


if __name__ == "__main__":
    main()
