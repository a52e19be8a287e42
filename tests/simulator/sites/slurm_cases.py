"""Small seeded Slurm sites and workloads, with many ties."""

import numpy as np

from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.workload import Workload
from tests.simulator.cases import random_config

USERS = ("ada", "bo", "cy", "di")


class Dice:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def sometimes(self, chance, value):
        return value if self.rng.random() < chance else {}

    def cap(self, chance=0.35):
        cap = {"jobs": self.pick(None, 1, 2, 3), "gpus": self.pick(None, 4, 5, 8)}
        return self.sometimes(chance, cap)

    def shares(self):
        return self.pick(1, 1, 1, 2, 5, 0, "parent")


def random_site(dice):
    pick = dice.pick
    nodes = [
        {
            "count": pick(1, 2, 3),
            "gpus": pick(1, 2, 3, 4, 4),
            "type": pick("a", "a", "b", None),
            "partitions": pick((), ("main",), ("main", "debug"), ("debug",) if group else ()),
        }
        for group in range(pick(1, 2, 3))
    ]
    accounts = {
        name: {
            "parent": parent,
            "shares": dice.shares(),
            "default_qos": pick(None, None, "low"),
            "users": {
                user: {"shares": dice.shares(), "default_qos": pick(None, None, "high")}
                | dice.cap(0.2)
                for user in USERS
                if pick(True, False)
            },
        }
        for name, parent in (("lab", "root"), ("vision", "lab"), ("speech", pick("root", "lab")))
    }
    qos = {
        name: {
            "priority": pick(0, 1, 4),
            "usage_factor": pick(1, 1, 2, 0),
            "over_partition": pick(False, False, True),
        }
        | {scope: dice.cap(0.2) for scope in ("total", "user", "account")}
        for name in ("normal", "high", "low")
    }
    partitions = {
        name: {
            "priority": pick(1, 2),
            "tier": pick(1, 1, 1, 2),
            "qos": pick(None, None, "low"),
            "billing": pick(1, 1, 3),
            "default_time": pick(10, 40),
            "default": name == "main",
        }
        for name in ("main", "debug")
    }
    weights = ("age", "fair_share", "fair_share", "size", "gpus", "qos", "partition")
    outages = [{"from": (at := pick(0, 9, 20, 31)), "until": at + pick(1, 8, 30)} for _ in "ab"]
    return Site.parse(
        pick({"nodes": nodes}, {"nodes": nodes}, {"gpus": pick(4, 5, 8)})
        | {
            "limits": {
                "user": dice.cap(),
                "users": dice.sometimes(0.2, {"ada": dice.cap(1)}),
                "accounts": {name: dice.cap(0.2) for name in accounts},
            },
            "priority": {name: pick(0, 0, 7, 1009, 10_007) for name in weights}
            | {
                "max_age": pick(16, 1024),
                "half_life": pick(0, 5, 100),
                "favor_small": pick(False, True),
                "period": pick(1, 4, 15),
            },
            "backfill": {
                "enabled": pick(True, True, True, False),
                "reservations": pick("all", "all", 0, 1, 2),
                "window": pick(5, 20, 1000, 1000),
                "depth": pick(2, 5, 500, 500),
            },
            "accounts": dice.sometimes(0.7, accounts),
            "qos": qos,
            "partitions": partitions,
            "outages": outages[: pick(0, 0, 1, 2)],
        }
    )


def random_jobs(dice, count):
    def column(*options):
        return [dice.pick(*options) for _ in range(count)]

    def optional(unset, *options):
        return column(unset, *options) if dice.pick(True, False) else None

    duration = dice.rng.integers(1, 25, count)
    limit = np.ceil(duration * dice.rng.uniform(0.6, 3, count))
    array = column("", "", "", "x", "y")
    return Workload.from_columns(
        3 + np.cumsum(column(0, 0, 1, 1, 2, 5)),
        [1, *column(0.5, 1, 1, 1, 2, 2, 3, 4, 5, 6)[1:]],
        duration=duration,
        time_limit=np.where(column(*[True] * 9, False), limit, np.nan),
        user=column(*USERS, *dice.pick([], [], [""])),
        account=optional("", "lab", "vision", "speech", "guests"),
        qos=optional("", "high", "low", "unlisted"),
        partition=optional("", "main", "debug"),
        gpu_type=optional("", "", "a", "b"),
        nodes=optional(np.nan, np.nan, 1, 2),
        array=array,
        array_throttle=[{"x": 2, "y": 1}.get(name, np.nan) for name in array]
        if dice.pick(0, 1)
        else None,
        after=optional("", *[""] * 12, "1", "4,7", "x"),
    )


def random_site_case(seed, jobs=24):
    """A workload, settings that drop the jobs that the site never admits, and an overlay."""
    dice = Dice(seed)
    site = random_site(dice)
    settings = Settings(
        site=site.replace(out_of_service=site.total_gpus // 4 if seed % 5 == 0 else 0),
        estimates=dice.pick("exact", "limit"),
        predict_on="exact",
        too_wide="drop",
    )
    overlay = random_config(dice.rng).replace(points=dice.pick(5, 1000, 100_000), reclaim=False)
    return random_jobs(dice, jobs), settings, overlay
