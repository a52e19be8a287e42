"""Fits sites to real histories and to simulated ones, and times an evaluation on a site.

    python -m benchmarks.site_fit lonestar6.csv:228 kth-sp2.swf:100
    python -m benchmarks.site_fit --known 40

Each real history is fitted on its earlier half and scored on the later.
"""

import argparse
import time
from collections import Counter

import numpy as np

from queuetune import Config, Settings, Site, Trust, Workload, fit_site, read_trace
from queuetune.simulator.analysis.trust import log_error, trust_in
from queuetune.simulator.loading import ensure_compiled
from queuetune.simulator.simulator import Simulator
from tests.support.known_sites import history_on


def show(name: str, trust: Trust) -> None:
    print(
        f"  {name:<17}{trust.verdict:<5} log_error {trust.log_error:.3f}  "
        f"rank_correlation {trust.rank_correlation:.3f}  mean_ratio {trust.mean_ratio:.2f}"
    )


def fit_real(path: str, gpus: int) -> None:
    jobs = read_trace(path).workload
    began, began_cpu = time.perf_counter(), time.process_time()
    report = fit_site(jobs, gpus)
    seconds, cpu = time.perf_counter() - began, time.process_time() - began_cpu
    print(f"{path}: fitted in {seconds:.1f} s ({cpu:.1f} s of CPU)")
    print(*(f"  {sentence}" for sentence in report.description), sep="\n")
    site = report.site
    assert site.fitted
    assert report.trust
    waits = (jobs.recorded_start - jobs.submit_time)[jobs.submit_time >= site.fitted.until]
    print(f"  {'nobody waits':<23}log_error {log_error(np.zeros_like(waits), waits):.3f}")
    show(
        "easy on one pool", trust_in(Simulator(jobs, Settings(gpus=gpus)).run("easy", False), site)
    )
    show("today", report.trust)
    for near in site.near_fits():
        show("a near fit", trust_in(Simulator(jobs, Settings(site=near)).run("today", False), site))
    time_evaluations(jobs, site)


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
        if real != found:
            print(f"seed {seed}: the caps are {sorted(real)}, but the fit has {sorted(found)}")
    print(f"{count} known sites:", ", ".join(f"{number} {what}" for what, number in tally.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("histories", nargs="*", metavar="FILE:GPUS")
    parser.add_argument("--known", type=int, default=0, help="how many known sites to simulate")
    arguments = parser.parse_args()
    ensure_compiled(print)
    for history in arguments.histories:
        path, _, gpus = history.rpartition(":")
        fit_real(path, int(gpus))
    if arguments.known:
        fit_known(arguments.known)


if __name__ == "__main__":
    main()
