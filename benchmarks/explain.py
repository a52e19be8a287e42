"""How much waiting `explain` leaves unknown on the known sites, and how its time grows.

python -m benchmarks.explain [--data ../shared/data] [--jobs 1000000]
"""

import argparse
import heapq
import time
from pathlib import Path

import numpy as np

import queuetune
from benchmarks.known_sites import SITES, truth
from queuetune import Site, Workload

_NODE_GPUS = 8
_USERS = 2000
_LOAD = 0.97


def unknown_on_known_sites(data: Path) -> None:
    for name in SITES:
        jobs, settings = truth(data, name, "all")
        with_site = queuetune.explain(jobs, site=settings.site, priced=False)
        without = queuetune.explain(jobs, settings.gpus, priced=False)
        for how, found in (("its site", with_site), ("size alone", without)):
            shares = ", ".join(f"{cause} {found.shares[cause]:.1%}" for cause in found.ranked)
            print(f"{name}, {how}: {shares}", flush=True)


def site_of(nodes: int) -> Site:
    return Site.parse(
        {
            "nodes": [{"count": nodes, "gpus": _NODE_GPUS}],
            "limits": {"user": {"jobs": 16, "gpus": 128}},
            "qos": {"low": {"total": {"gpus": nodes * _NODE_GPUS // 3}}},
        }
    )


def record(count: int, nodes: int) -> Workload:
    """Bursts from many users, some as throttled arrays, started in order as GPUs come free.

    It heeds neither caps nor nodes, so every cause shows and many jobs fit on no node.
    """
    rng = np.random.default_rng(0)
    burst = np.cumsum(rng.random(count) < 0.1)
    user = (_USERS * rng.random(count + 1) ** 3).astype(int)[burst]
    gpus = rng.choice([1, 2, 4, 8, 16, 64], count + 1, p=[0.5, 0.2, 0.15, 0.1, 0.04, 0.01])[burst]
    duration = np.ceil(np.exp(rng.normal(7.5, 1.2, count)))
    span = (gpus * duration).sum() / (_LOAD * nodes * _NODE_GPUS)
    submit = np.sort(rng.uniform(0, span, burst[-1] + 1))[burst].round()
    starts, running, free, now = [], [(0.0, 0)], nodes * _NODE_GPUS, 0.0
    for arrival, width, length in zip(*(x.tolist() for x in (submit, gpus, duration)), strict=True):
        now = max(now, arrival + 1)
        while free < width:
            end, freed = heapq.heappop(running)
            now, free = max(now, end), free + freed
        starts.append(now)
        free -= width
        heapq.heappush(running, (now + length, width))
    throttled = burst % 10 == 0
    return Workload.from_columns(
        submit,
        gpus,
        duration=duration,
        recorded_start=starts,
        time_limit=3600 * np.ceil(duration * 2 / 3600),
        user=np.char.add("u", user.astype(str)).tolist(),
        account=np.char.add("a", (user % 50).astype(str)).tolist(),
        qos=np.where(user % 3 == 0, "low", "normal").tolist(),
        array=np.where(throttled, burst.astype(str), "").tolist(),
        array_throttle=np.where(throttled, 4, np.nan),
    )


def seconds(count: int, nodes: int) -> tuple[float, float]:
    """Of CPU, with the site and with its size alone."""
    jobs, site, times = record(count, nodes), site_of(nodes), []
    for given in (site, None):
        began = time.process_time()
        queuetune.explain(jobs, site.total_gpus, site=given, priced=False)
        times.append(time.process_time() - began)
    print(f"{count:,} jobs, {nodes:,} nodes: {times[0]:.1f} s; with no site {times[1]:.1f} s")
    return times[0], times[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="Also explain the known sites' histories.")
    parser.add_argument("--jobs", type=int, default=1_000_000)
    arguments = parser.parse_args()
    if arguments.data:
        unknown_on_known_sites(arguments.data)
    if not (jobs := arguments.jobs):
        return
    # The first run imports.
    queuetune.explain(record(100, 100), priced=False)
    small = np.array(seconds(jobs // 10, 100))
    for what, larger in (("nodes", seconds(jobs // 10, 1000)), ("jobs", seconds(jobs, 100))):
        print("Ten times the {}: {:.1f}x; with no site {:.1f}x".format(what, *larger / small))


if __name__ == "__main__":
    main()
