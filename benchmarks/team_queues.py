"""What Kueue and Volcano sites cost to evaluate, on a history whose users are dealt into teams."""

import argparse
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from queuetune.simulator.model.config import Config
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.simulator import Simulator
from queuetune.traces import read_trace


def sites(teams: list[str], nodes: int, gpus: int) -> dict[str, Site]:
    each = nodes * gpus / len(teams)

    def kueue(**rules: Any) -> dict[str, Any]:
        quotas = [{"flavour": "gpu", "gpus": each}]
        queues = [{"name": name, "cohort": "all", "quotas": quotas, **rules} for name in teams]
        return {"scheduler": "kueue", "kueue": {"fair_sharing": True, "queues": queues}}

    def volcano(**rules: Any) -> dict[str, Any]:
        queues = [{"name": name, "deserved": each} for name in teams]
        return {
            "scheduler": "volcano",
            "volcano": {"plugin": "capacity", "queues": queues, **rules},
        }

    setups = {
        "Kueue": kueue(),
        "Kueue, reclaim": kueue(reclaim="any"),
        "Volcano": volcano(),
        "Volcano, reclaim": volcano(reclaim=True),
    }
    size = {"nodes": [{"count": nodes, "gpus": gpus}]}
    return {name: Site.parse(setup | size) for name, setup in setups.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path)
    parser.add_argument("--nodes", type=int, default=76)
    parser.add_argument("--gpus-per-node", type=int, default=3)
    parser.add_argument("--teams", type=int, default=8)
    arguments = parser.parse_args()

    jobs = read_trace(arguments.trace).workload
    teams = [f"team-{index}" for index in range(arguments.teams)]
    users = np.unique(jobs.user, return_inverse=True)[1]
    jobs = replace(jobs, account=np.array(teams, object)[users % len(teams)])
    queues = [{"weight": 9, "max_size": 36_000}, {"weight": 3, "max_size": 360_000}, {"weight": 1}]
    config = Config.parse({"queues": queues, "backfill": "all"})
    gpus = arguments.nodes * arguments.gpus_per_node
    pool = Settings(gpus=gpus, mode="gang", predict_on="limit", too_wide="drop")
    cases = {"One pool": pool, "--target kueue": pool.replace(target="kueue")}
    for name, site in sites(teams, arguments.nodes, arguments.gpus_per_node).items():
        cases[name] = pool.replace(site=site)
    seconds = {}
    for name, settings in cases.items():
        simulator = Simulator(jobs, settings)
        simulator.evaluate(config)
        began = time.process_time()
        wait = simulator.evaluate(config).metrics["avg_wait"]
        seconds[name] = time.process_time() - began
        ratio = seconds[name] / seconds["One pool"]
        print(f"{name:18} {seconds[name]:6.2f} CPU s {ratio:5.1f} x   mean wait {wait:9,.0f} s")


if __name__ == "__main__":
    main()
