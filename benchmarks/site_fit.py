"""Fits sites to real histories and to simulated ones, and times an evaluation on a site.

    python -m benchmarks.site_fit SITES --known 40
    python -m benchmarks.site_fit SITES --seen 0.4 0.6

SITES is the folder of production histories. Each is fitted on its earlier half, or on the part
that --seen gives, and scored on the rest as `log_error (mean_ratio)`.
"""

import argparse
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from queuetune import Config, ReadOptions, Settings, Site, Trust, Workload, fit_site, read_trace
from queuetune.simulator.analysis.accuracy import log_error
from queuetune.simulator.analysis.trust import trust_in
from queuetune.simulator.simulator import Simulator
from queuetune.simulator.site_wording import describe_fitted_part
from tests.support.kernels import load_pool_kernels
from tests.support.known_sites import history_on


class History(NamedTuple):
    name: str
    file: str
    gpus: int
    gpus_per_node: int | None = None


FIVE = (
    History("Lonestar6, 2023", "lonestar6.csv", 228),
    History("Lonestar6, 2022", "lonestar6-2022.csv", 228),
    History("KTH SP2", "kth-sp2.swf", 100),
    History("CERIT-SC", "cerit-2013.csv", 1536),
    History("HPC2N", "hpc2n-2002.csv", 240),
)
BOTH_YEARS = History("Lonestar6, both years", "lonestar6-raw.txt", 228, 3)


def figures(trust: Trust) -> str:
    return f"{trust.log_error:.2f} ({trust.mean_ratio:.2f})"


def fit_real(folder: Path, history: History, seen: float, details: bool) -> list[float]:
    """Prints a row, and gives the errors of "nobody waits", EASY and the fit."""
    options = ReadOptions(gpus_per_node=history.gpus_per_node)
    jobs = read_trace(folder / history.file, options).workload
    scored = jobs.foreground
    until = float(scored.submit_time[int(len(scored) * seen)])
    began = time.process_time()
    report = fit_site(jobs, history.gpus, until=until)
    cpu = time.process_time() - began
    site, fit = report.site, report.trust
    easy = trust_in(Simulator(jobs, Settings(gpus=history.gpus)).run("easy", False), site)
    assert fit
    assert fit.log_error is not None
    assert easy.log_error is not None
    waits = np.maximum(scored.recorded_start - scored.submit_time, 0)[scored.submit_time >= until]
    nobody = log_error(np.zeros_like(waits), waits)
    cells = (
        history.name,
        f"{nobody:.2f}",
        figures(easy),
        figures(fit),
        fit.verdict,
        f"{cpu:.0f} s",
    )
    print("|", " | ".join(cells), "|", flush=True)
    if details:
        print(*(f"  {sentence}" for sentence in report.description), sep="\n")
        for near in site.near_fits():
            run = Simulator(jobs, Settings(site=near)).run("today", False)
            print(f"  A near fit: {figures(trust_in(run, site))}")
        time_evaluations(jobs, site)
    return [nobody, easy.log_error, fit.log_error]


def fit_all(folder: Path, seen: float, details: bool) -> None:
    print(f"\nFitted to the first {seen:.0%} of the jobs")
    print(
        "| History | Nobody waits | EASY | The fit | Trust | CPU time |", "|---" * 6 + "|", sep="\n"
    )
    means = np.mean([fit_real(folder, history, seen, details) for history in FIVE], axis=0)
    print("| Mean of the five |", " | ".join(f"{mean:.2f}" for mean in means), "| | |")
    fit_real(folder, BOTH_YEARS, seen, details)


def time_evaluations(jobs: Workload, site: Site) -> None:
    """With every job predicted. The best of three, in CPU time."""
    bounds = np.nanquantile(jobs.gpus * jobs.time_limit, [0.4, 0.8])
    queues = [{"weight": 9, "max_size": bounds[0]}, {"weight": 3, "max_size": bounds[1]}]
    config = Config(queues=[*queues, {"weight": 1}], backfill="all")
    pool, on_site = (
        Simulator(jobs, Settings(gpus=site.total_gpus)),
        Simulator(jobs, Settings(site=site)),
    )

    def seconds(simulator: Simulator, policy: Config | str) -> float:
        began = time.process_time()
        simulator.evaluate(policy)
        return time.process_time() - began

    for name, there, here in (("easy / today", "easy", "today"), ("three queues", config, config)):
        costs = np.min([[seconds(pool, there), seconds(on_site, here)] for _ in range(3)], axis=0)
        print(
            f"  {name:<17}{costs[0]:.2f} s on one pool, {costs[1]:.2f} s on the site: "
            f"{costs[1] / costs[0]:.1f}x"
        )


def known_site(seed: int) -> Site:
    rng = np.random.default_rng(seed)

    def pick(*options: object) -> object:
        return options[rng.integers(len(options))]

    return Site.parse(
        pick(
            {"gpus": 64},
            {"nodes": [{"count": 16, "gpus": 4}]},
            {"nodes": [{"count": 8, "gpus": 8}]},
        )
        | {
            "limits": {
                "user": pick({}, {}, {"jobs": pick(3, 6, 10)}, {"gpus": pick(10, 16, 24)}),
                "accounts": pick({}, {}, {"team1": pick({"gpus": 20}, {"jobs": 10})}),
            },
            "priority": {
                "age": 2000,
                "fair_share": pick(0, 1500, 20_000),
                "half_life": pick("2d", "10d"),
                "size": pick(0, 0, 5000),
            },
            "backfill": pick({}, {}, {"reservations": 1}, {"window": "4h"}, {"enabled": False}),
        }
    )


def caps_of(site: Site) -> set[tuple[str, str, int]]:
    caps = {"user": site.limits.user, **site.limits.accounts}
    return {(name, *limit) for name, cap in caps.items() for limit in cap if limit[1] is not None}


def fit_known(count: int) -> None:
    tally: Counter[str] = Counter()
    for seed in range(count):
        known = known_site(seed)
        report = fit_site(history_on(known, seed, load=(0.6, 0.75, 0.9)[seed % 3]), 64)
        assert report.trust
        real, found = caps_of(known), caps_of(report.site)
        tally.update(found=len(real & found), missed=len(real - found), invented=len(found - real))
        tally.update([report.trust.verdict])
        tally["cut short"] += bool(describe_fitted_part(report.site))
        if real != found:
            print(f"seed {seed}: the caps are {sorted(real)}, but the fit has {sorted(found)}")
    print(f"{count} known sites:", ", ".join(f"{number} {what}" for what, number in tally.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, metavar="SITES")
    parser.add_argument("--seen", type=float, nargs="+", default=[0.5], help="parts to fit to")
    parser.add_argument("--details", action="store_true", help="describe and time each site")
    parser.add_argument("--known", type=int, default=0, help="how many known sites to simulate")
    arguments = parser.parse_args()
    load_pool_kernels()
    for seen in arguments.seen if arguments.folder else ():
        fit_all(arguments.folder, seen, arguments.details)
    if arguments.known:
        fit_known(arguments.known)


if __name__ == "__main__":
    main()
