"""Per-job results and the time of an evaluation, beside a checkout of release 0.1.0.

    python -m benchmarks.against_release CHECKOUT TRACE:GPUS[:CURVES] ...

Each side runs in a process of its own, and they take turns. Both predict on time limits where the
trace has them, since the default has changed. The release also needs ijson.
Exits with 1 if a start, a finish or a prediction on true run times differs. Predictions on
estimates now stop at a job's time limit, and Kueue's rules were corrected, so those may.
"""

import argparse
import functools
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

_ROUNDS = 7
_COLUMNS = ("start", "finish", "informed_finish", "predicted_finish")
_SAMPLED_JOBS = 40
_QUEUES = [{"weight": 9, "max_size": 40_000}, {"weight": 3, "max_size": 2e6}, {"weight": 1}]
_BASELINES = {
    "elastic": ("fifo", "tiresias", "fair", "themis", "afs"),
    "gang": ("fcfs", "easy", "greedy-srpt", "serverfilling-srpt", "serverfilling-area"),
}
_TARGETS = {"elastic": (None, "volcano"), "gang": (None, "slurm", "volcano", "kueue")}
_CHANGED_ON_PURPOSE = "kueue"

Case = tuple[str, str, str | None, str | None]
"""The history, the mode, the target, and a baseline or None for the configuration."""


def use_checkout(folder: str) -> None:
    sys.path.insert(0, folder)


@functools.cache
def simulator_for(history: str, mode: str, target: str | None) -> Any:
    package = import_module("queuetune")
    path, gpus, *curves = history.split(":")
    jobs = package.read_trace(path, speedups=package.read_speedups(*curves) if curves else None)
    source = "limit" if jobs.workload.has_limits else "exact"
    settings = package.Settings(
        gpus=int(gpus), mode=mode, target=target, predict_on=source, too_wide="clip"
    )
    home = "simulator" if hasattr(package, "Site") else "simulation"
    return import_module(f"queuetune.simulator.{home}").Simulator(jobs.workload, settings)


def evaluate(case: Case) -> tuple[float, np.ndarray]:
    history, mode, target, baseline = case
    simulator = simulator_for(history, mode, target)
    backfill = {"backfill": "all"} if mode == "gang" else {}
    policy = baseline or import_module("queuetune").Config(queues=_QUEUES, **backfill)
    # Predicting every job under a policy that reorders them all would take hours.
    every_job = baseline in (None, "fifo", "fcfs", "easy")
    predict = True if every_job else simulator.sample(_SAMPLED_JOBS)
    began = time.process_time()
    run = simulator.run(policy, predict)
    simulator.measure(run)
    return time.process_time() - began, np.array([getattr(run, name) for name in _COLUMNS])


def cases(history: str) -> Iterator[Case]:
    for mode in _BASELINES:
        yield from ((history, mode, target, None) for target in _TARGETS[mode])
        yield from ((history, mode, None, name) for name in _BASELINES[mode])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout")
    parser.add_argument("histories", nargs="+", metavar="TRACE:GPUS[:CURVES]")
    arguments = parser.parse_args()
    spawn, unexpected = get_context("spawn"), 0
    with (
        ProcessPoolExecutor(1, spawn, use_checkout, (arguments.checkout,)) as release,
        ProcessPoolExecutor(1, spawn) as present,
    ):
        for history in arguments.histories:
            print(Path(history.split(":")[0]).name)
            for case in cases(history):
                rounds = [
                    [side.submit(evaluate, case).result() for side in (release, present)]
                    for _ in range(2 if case[3] not in (None, "easy") else _ROUNDS)
                ]
                old, new = np.min([[seconds for seconds, _ in pair] for pair in rounds], axis=0)
                before, after = (times for _, times in rounds[0])
                same = np.isclose(before, after, rtol=0, atol=1e-5, equal_nan=True)
                same, same_promise = same[:-1].all(axis=0), same[-1]
                unexpected += not same.all() and case[2] != _CHANGED_ON_PURPOSE
                name = case[3] or f"queues on {case[2] or 'ideal WFQ'}"
                print(
                    f"  {case[1]:<8}{name:<22}{old * 1e3:8.1f} ms, now {new * 1e3:8.1f} ms: "
                    f"{new / old:.2f}x; {np.count_nonzero(~same)} jobs differ, "
                    f"and {np.count_nonzero(~same_promise)} predictions on estimates",
                    flush=True,
                )
    if unexpected:
        sys.exit("Some results differ from the release's.")


if __name__ == "__main__":
    main()
