"""How the CPU time of each command grows on ten times the jobs, and on ten times the nodes.

    python -m benchmarks.growth DATA [--jobs 4000] [--only explain advise simulate]

The latest jobs of Lonestar6 run on its known site. "Jobs" repeats them ten times over. "Nodes" has
ten times the nodes under jobs ten times as wide, and "both" has them under ten copies of each user.
"""

import argparse
import multiprocessing
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import queuetune
from benchmarks.known_sites import Truth, truth
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator

_TIMES = 10
_COMMANDS = ("explain", "advise", "simulate", "fit_site", "backtest")


def recorded(jobs: Workload, site: Site) -> Truth:
    settings = Settings.parse({"site": site})
    starts = Simulator(jobs, settings).run("today", False).start
    return Truth(replace(jobs, recorded_start=starts), settings)


def copies(jobs: Workload, *, apart: float, users: int = 1, width: int = 1, count: int) -> Workload:
    each = [
        {
            "submit_time": jobs.submit_time + copy * apart,
            "gpus": jobs.gpus * width,
            "duration": jobs.duration,
            "time_limit": jobs.time_limit,
            "user": jobs.user + f"-{copy % users}",
        }
        for copy in range(count)
    ]
    return Workload.from_columns(**{x: np.concatenate([y[x] for y in each]) for x in each[0]})


def cases(jobs: Workload, site: Site) -> dict[str, Truth]:
    nodes = [group.replace(count=_TIMES * group.count) for group in site.nodes]
    large = site.replace(nodes=nodes, out_of_service=_TIMES * site.out_of_service)
    span = float(np.ptp(jobs.submit_time))
    return {
        "as it is": recorded(copies(jobs, apart=0, count=1), site),
        "jobs": recorded(copies(jobs, apart=span, count=_TIMES), site),
        "nodes": recorded(copies(jobs, apart=0, width=_TIMES, count=1), large),
        "both": recorded(copies(jobs, apart=601, users=_TIMES, count=_TIMES), large),
    }


def prepared(command: str, case: Truth, db: queuetune.Database) -> Callable[[], object]:
    jobs, settings = case
    if command == "advise":
        front = queuetune.optimize(db, jobs, settings, queuetune.SearchOptions(evaluations=24))
        return partial(queuetune.advise, db, front.study)
    calls: dict[str, Callable[[], object]] = {
        "explain": lambda: queuetune.explain(jobs, site=settings.cluster),
        "simulate": lambda: queuetune.simulate(jobs, settings, "today"),
        "fit_site": lambda: queuetune.fit_site(jobs, settings.gpus),
        "backtest": lambda: queuetune.backtest(jobs, site=settings.cluster),
    }
    return calls[command]


def cpu_seconds(command: str, case: Truth) -> float:
    with tempfile.TemporaryDirectory() as folder, queuetune.Database(f"{folder}/q.db") as db:
        work = prepared(command, case, db)
        began = time.process_time()
        work()
        return time.process_time() - began


def measure(command: str, data: Path, count: int) -> None:
    jobs, settings = truth(data, "lonestar6", "all")
    larger = cases(jobs.take(slice(-count, None)), settings.cluster)
    small = larger.pop("as it is")
    # The first run loads and compiles.
    cpu_seconds(command, Truth(small.jobs.take(slice(500)), small.settings))
    base = cpu_seconds(command, small)
    print(f"{command}: {base:.1f} s", flush=True)
    for name, case in larger.items():
        print(f"  {name}: {cpu_seconds(command, case) / base:.1f}x", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--jobs", type=int, default=4000)
    parser.add_argument("--only", nargs="+", choices=_COMMANDS, default=_COMMANDS[:3])
    arguments = parser.parse_args()
    # A process for each command, so that none reuses the run times that another has learned.
    fresh = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, fresh, max_tasks_per_child=1) as pool:
        for command in arguments.only:
            pool.submit(measure, command, arguments.data, arguments.jobs).result()


if __name__ == "__main__":
    main()
