"""Per-job results and the CPU time of an evaluation, beside any other checkout.

    git worktree add ../before COMMIT
    python -m benchmarks.against_commit ../before DATA [--only REGEX] [--list]

Each checkout runs in a process of its own. They take turns, and the best time of each counts.
Exits with 1 if any job's result differs, or if a case is slower than --slower allows.
"""

import argparse
import functools
import math
import re
import sys
import time
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from dataclasses import dataclass
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

HERE = Path(__file__).resolve().parents[1]
_FEWEST_ROUNDS = 3
_TOLERANCE = 1e-5
_COLUMNS = (
    "queue",
    "start",
    "finish",
    "informed_finish",
    "predicted_finish",
    "fair_finish",
    "preemptions",
    "wasted_gpu_seconds",
)
_QUEUES = [{"weight": 9, "max_size": 40_000}, {"weight": 3, "max_size": 2e6}, {"weight": 1}]
_BACKFILLS = ("none", "heads", "all")
_VOLCANO_TEAMS = {"robots": 4, "speech": 6, "vision": 6}


@dataclass(frozen=True)
class Case:
    """Plain data, since each checkout builds its own values from it."""

    name: str
    trace: Path
    settings: dict[str, Any]
    policy: str | dict[str, Any]
    predictions: int
    """About how many jobs are predicted. All of them would take hours under some policies."""


def wfq(**settings: Any) -> dict[str, Any]:
    return {"queues": _QUEUES, **settings}


def gang_policies(target: str | None) -> Iterator[dict[str, Any]]:
    """Queues with every combination of the settings that the target applies."""
    either = (False, True)
    choices = {
        None: {"backfill": _BACKFILLS, "reclaim": either},
        "slurm": {
            "backfill": ("none", "all"),
            "slurm_mapping": ("priority", "caps", "priority-caps"),
        },
        "volcano": {"backfill": ("all",), "reclaim": either},
        "kueue": {"backfill": ("heads", "all"), "reclaim": either},
    }[target]
    for values in product(*choices.values()):
        yield wfq(**dict(zip(choices, values, strict=True)))


def cases_of(
    title: str, trace: Path, settings: dict[str, Any], policies: Any, predictions: int
) -> Iterator[Case]:
    for policy in policies:
        if isinstance(policy, str):
            words = [policy]
        else:
            words = ["wfq", *(f"{key}={policy[key]}" for key in policy if key != "queues")]
        yield Case(" ".join([trace.stem, title, *words]), trace, settings, policy, predictions)


def philly_cases(trace: Path) -> Iterator[Case]:
    elastic = {"gpus": 64, "mode": "elastic", "predict_on": "exact"}
    shaped = [wfq(), wfq(min_efficiency=0.7)]
    yield from cases_of("elastic", trace, elastic, ["fifo", *shaped], 2500)
    yield from cases_of("elastic", trace, elastic, ["tiresias", "fair", "themis", "afs"], 40)
    yield from cases_of("elastic volcano", trace, elastic | {"target": "volcano"}, shaped, 2500)
    gang = elastic | {"mode": "gang", "too_wide": "clip"}
    yield from cases_of("gang", trace, gang, ["fcfs", "easy"], 2500)
    preemptive = ["greedy-srpt", "serverfilling-srpt", "serverfilling-area"]
    yield from cases_of("gang", trace, gang, preemptive, 100)
    for target in (None, "slurm", "volcano", "kueue"):
        title, settings = f"gang {target or 'ideal'}", gang | {"target": target}
        yield from cases_of(title, trace, settings, gang_policies(target), 2500)


def lonestar_cases(trace: Path) -> Iterator[Case]:
    pool = {"gpus": 228, "predict_on": "limit", "too_wide": "clip"}
    queues = wfq(backfill="all")
    yield from cases_of("pool", trace, pool, ["fcfs", "easy", queues], 14_000)
    for target in ("slurm", "volcano", "kueue"):
        yield from cases_of(f"pool {target}", trace, pool | {"target": target}, [queues], 14_000)
    site = pool | {"site": trace.parent / "known" / "lonestar6.yaml"}
    yield from cases_of("site", trace, site, ["easy", "today", queues], 2000)
    yield from cases_of("site learned", trace, site | {"predict_on": "learned"}, ["today"], 2000)


def team_cases(trace: Path) -> Iterator[Case]:
    volcano = {
        "scheduler": "volcano",
        "nodes": [{"count": 2, "gpus": 4, "type": kind} for kind in ("a100", "h100")],
        "volcano": {
            "plugin": "capacity",
            "reclaim": True,
            "queues": [{"name": name, "deserved": gpus} for name, gpus in _VOLCANO_TEAMS.items()],
        },
    }
    sites = {"kueue": trace.parent / "known" / "teams.yaml", "volcano": volcano}
    for title, site in sites.items():
        settings = {"site": site, "predict_on": "limit", "too_wide": "clip"}
        yield from cases_of(title, trace, settings, ["easy", "today", wfq(backfill="all")], 1500)


def all_cases(data: Path) -> Iterator[Case]:
    yield from philly_cases(data / "philly" / "0e4a51.csv")
    yield from lonestar_cases(data / "sites" / "lonestar6.csv")
    yield from team_cases(data / "sites" / "teams.csv")


def use_checkout(folder: Path) -> None:
    sys.path.insert(0, str(folder))
    import queuetune

    # Otherwise the installed package would be compared with itself.
    assert Path(queuetune.__file__).parents[1] == folder, queuetune.__file__


@functools.cache
def read(trace: Path) -> Any:
    import queuetune

    curves = trace.with_name("speedups.csv")
    speedups = queuetune.read_speedups(curves) if curves.exists() else None
    return queuetune.read_trace(trace, speedups=speedups).workload


_prepared: list[Any] = []


def prepare(case: Case) -> np.ndarray:
    """Loads the kernels, readies the case for `time_prepared`, and gives its per-job results."""
    import queuetune
    from queuetune.simulator.simulator import Simulator

    settings = dict(case.settings)
    if isinstance(settings.get("site"), Path):
        settings["site"] = queuetune.read_site(settings["site"])
    simulator = Simulator(read(case.trace), queuetune.Settings(**settings))
    policy = case.policy if isinstance(case.policy, str) else queuetune.Config(**case.policy)
    weights = np.zeros(len(simulator.workload))
    step = math.ceil(len(weights) / case.predictions)
    weights[step // 2 :: step] = step
    _prepared[:] = [functools.partial(simulator.run, policy, weights)]
    run = simulator.run(policy, weights)
    return np.array([getattr(run, name) for name in _COLUMNS], float)


def time_prepared() -> float:
    began = time.process_time()
    _prepared[0]()
    return time.process_time() - began


def differences(case: Case, sides: list[Executor]) -> dict[str, int]:
    """For each column that differs, in how many jobs it does."""
    before, after = (job.result() for job in [side.submit(prepare, case) for side in sides])
    if before.shape != after.shape:
        return {"presence": abs(before.shape[1] - after.shape[1])}
    same = np.isclose(before, after, rtol=0, atol=_TOLERANCE, equal_nan=True)
    counts = np.count_nonzero(~same, axis=1)
    return {name: int(count) for name, count in zip(_COLUMNS, counts, strict=True) if count}


def best_times(sides: list[Executor], seconds: float) -> tuple[float, float]:
    rounds: list[list[float]] = []
    while len(rounds) < _FEWEST_ROUNDS or np.sum(rounds) < seconds:
        rounds.append([side.submit(time_prepared).result() for side in sides])
    before, after = np.min(rounds, axis=0)
    return before, after


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("checkout", type=Path)
    parser.add_argument("data", type=Path, help="the folder with philly/ and sites/")
    parser.add_argument("--only", default="", metavar="REGEX", help="the cases whose names match")
    parser.add_argument("--list", action="store_true", help="only name the cases")
    parser.add_argument("--seconds", type=float, default=1, help="spent on timing each case")
    parser.add_argument("--slower", type=float, default=1.1, help="the highest ratio that passes")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    cases = [case for case in all_cases(arguments.data) if re.search(arguments.only, case.name)]
    if not cases:
        sys.exit(f"No case matches {arguments.only!r}. See --list.")
    if arguments.list:
        print(*(case.name for case in cases), sep="\n")
        return
    if not (arguments.checkout / "queuetune").is_dir():
        sys.exit(f"{arguments.checkout} is not a checkout of queuetune.")
    spawn, width = get_context("spawn"), max(len(case.name) for case in cases)
    ratios, unequal = [], 0
    with (
        ProcessPoolExecutor(1, spawn, use_checkout, (arguments.checkout.resolve(),)) as other,
        ProcessPoolExecutor(1, spawn, use_checkout, (HERE,)) as this,
    ):
        for case in cases:
            different = differences(case, [other, this])
            before, after = best_times([other, this], arguments.seconds)
            if after > arguments.slower * before:
                # A busy moment of the machine should not pass for a slower kernel.
                again = best_times([other, this], 3 * arguments.seconds)
                before, after = min(before, again[0]), min(after, again[1])
            ratios.append(after / before)
            unequal += bool(different)
            print(
                f"{case.name:<{width}} {before * 1e3:8.1f} ms, here {after * 1e3:8.1f} ms "
                f"{ratios[-1]:5.2f}x  {f'JOBS DIFFER: {different}' if different else 'equal'}",
                flush=True,
            )
    slower = sum(ratio > arguments.slower for ratio in ratios)
    print(
        f"Of {len(cases)} cases, {unequal} differ and {slower} are over {arguments.slower}x. "
        f"Geometric mean {np.exp(np.mean(np.log(ratios))):.2f}x, highest {max(ratios):.2f}x."
    )
    sys.exit(1 if unequal or slower else 0)


if __name__ == "__main__":
    main()
