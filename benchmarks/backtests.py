"""How good promises are on production histories, and what a backtest costs."""

import argparse
import time
from pathlib import Path

import queuetune
from queuetune.simulator.experiments.backtest_report import TOPICS, Scores
from queuetune.simulator.model.workload import Workload
from tests.support.kernels import load_pool_kernels

GPUS = {"lonestar6.csv": 228, "kth-sp2.swf": 100, "ricc.swf.gz": 8192, "lonestar6-2022.csv": 228}


def backtest(workload: Workload, gpus: int) -> float:
    began, cpu = time.perf_counter(), time.process_time()
    result = queuetune.backtest(workload, gpus)
    seconds, cpu = time.perf_counter() - began, time.process_time() - cpu
    print(f"  {len(workload):,} jobs in {seconds:.0f} s, {cpu:.0f} s of CPU")
    print(
        f"  {'':18}" + "".join(f"{x:>17}" for x in (*Scores.HEADINGS, "Wait within 2×", "Pinball"))
    )
    for name, scores in result.methods.items():
        cells = (*scores.cells(), f"{scores.wait_within_2x:.1%}", f"{scores.pinball:.3f}")
        print(f"  {name:18}" + "".join(f"{x:>17}" for x in cells), flush=True)
    for topic in ("predicted_wait", "wait"):
        print(f"  {TOPICS[topic]:22}{'Jobs':>8}{'Kept':>8}{'Width':>8}")
        for part in result.by[topic]:
            found = part.scores
            print(f"  {part.label:22}{found.jobs:8,}{found.coverage:8.1%}{found.width:8.1f}")
    return cpu


def simulate(workload: Workload, gpus: int) -> None:
    for source in ("learned", "limit", "history"):
        cpu = time.process_time()
        settings = queuetune.Settings(gpus=gpus, predict_on=source)
        found = queuetune.simulate(workload, settings, "easy").metrics
        print(
            f"  EASY, predicting on {source:8} avg_prederr {found['avg_prederr']:7,.1f}%, within "
            f"2× {found['within_2x']:.1%}, {time.process_time() - cpu:.1f} s of CPU",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of production histories")
    parser.add_argument("--traces", nargs="+", default=list(GPUS)[:2], choices=list(GPUS))
    parser.add_argument("--growth", action="store_true", help="compare with a tenth of the jobs")
    arguments = parser.parse_args()

    load_pool_kernels()
    for name in arguments.traces:
        print(name)
        workload = queuetune.read_trace(arguments.data / name).workload
        whole = backtest(workload, GPUS[name])
        if arguments.growth:
            tenth = backtest(workload.take(slice(len(workload) // 10)), GPUS[name])
            print(f"  Ten times the jobs take {whole / tenth:.1f} times the CPU.")
        else:
            simulate(workload, GPUS[name])


if __name__ == "__main__":
    main()
