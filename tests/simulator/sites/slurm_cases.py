"""Small seeded Slurm sites and workloads, with many ties."""

from dataclasses import replace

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


def shared_nodes(dice, site, jobs):
    """CPUs and memory on nodes, caps and bills, and jobs with no GPUs."""
    pick, count = dice.pick, len(jobs)
    for group in site.get("nodes", ()):
        group |= {"cpus": pick(4, 6, 8, 8, None), "memory": pick(None, 16, 32)}
    if site.get("nodes") and pick(True, False):
        site["nodes"].append({"gpus": 0, "cpus": 4, "partitions": pick((), ("main",))})
    site["limits"]["user"] |= dice.sometimes(0.3, {"cpus": pick(6, 10), "memory": pick(None, 40)})
    site["qos"]["high"]["total"] |= dice.sometimes(0.3, {"cpus": 12})
    site["elsewhere"] = dice.sometimes(0.3, {"nodes": 5, "cpus": 32})
    for partition in site["partitions"].values():
        rates = {"cpu_billing": pick(0, 1), "memory_billing": pick(0, 256)}
        partition |= rates | {"bills_largest": pick(False, True)}
    return replace(
        jobs,
        gpus=np.r_[1, [pick(x, x, x, 0) for x in jobs.gpus[1:]]],
        cpus=[1, *(pick(np.nan, 1, 2, 2, 3, 4, 6, 9) for _ in range(count - 1))],
        memory=[1, *(pick(np.nan, 2, 4, 8, 12, 20) for _ in range(count - 1))],
    )


def typed_rules(dice, site, jobs):
    """Caps and bills by type, several types and partitions, whole nodes, and MaxWall."""
    pick = dice.pick
    site["limits"]["user"] |= dice.sometimes(0.5, {"types": {"a": pick(2, 3, 4)}})
    site["qos"]["normal"]["total"] |= dice.sometimes(0.3, {"types": {"b": 3, "a": 5}})
    site["qos"]["low"] |= dice.sometimes(0.3, {"max_wall": 45})
    site["partitions"]["debug"] |= {"exclusive": pick(False, True), "max_wall": pick(None, 40)}
    site["partitions"]["main"]["type_billing"] = pick({}, {"a": 5})
    # A job with no limit would get the default of whichever partition comes first.
    several = [pick(x, "main,debug", "debug,main") for x in jobs.partition]
    return replace(
        jobs,
        partition=np.where(np.isnan(jobs.time_limit), jobs.partition, several),
        gpu_type=[pick(x, x, x, "a,b") for x in jobs.gpu_type],
    )


def reservations(dice, site, jobs):
    pick = dice.pick
    site["reservations"] = [
        {"from": (at := pick(0, 9, 20, 31, 60)), "until": at + pick(1, 8, 30), "name": name}
        | pick({}, {"gpus": 1}, {"gpus": 3})
        for name in "xyz"[: pick(1, 2, 3)]
    ]
    if site.get("nodes") and pick(True, False):
        site["nodes"][-1]["reservations"] = ["x"]
    return jobs


def preemption(dice, site, jobs):
    pick = dice.pick

    def terms():
        return {"preempt_mode": pick("requeue", "requeue", "cancel"), "grace": pick(0, 0, 2, 7)}

    site["preemption"] = {
        "exempt": pick(0, 0, 3),
        "youngest_first": pick(False, False, True),
        "requeue_delay": pick(0, 0, 4),
    }
    site["qos"]["low"]["exempt"] = pick(None, None, 5)
    if pick(True, True, False):
        site["qos"]["low"] |= terms()
        site["qos"]["normal"] |= terms() | {"preempts": pick([], ["low"])}
        site["qos"]["high"]["preempts"] = pick(["low"], ["low", "normal"])
        return replace(jobs, qos=["high", "low", *(pick("", "low", "high") for _ in jobs.qos[2:])])
    site["partitions"]["main"] |= terms() | {"tier": 1}
    site["partitions"]["debug"]["tier"] = 2
    return replace(jobs, partition=[x or pick("main", "debug") for x in jobs.partition])


RULES = {each.__name__: each for each in (shared_nodes, typed_rules, reservations, preemption)}


def case_with(rules, seed, jobs=24):
    """As `random_site_case`, with these of `RULES`."""
    workload, settings, overlay = random_site_case(seed, jobs)
    dice, site = Dice(seed + 10_000), settings.site.model_dump(mode="json")
    for name in rules:
        workload = RULES[name](dice, site, workload)
    checkpoints = dice.pick(None, None, 4) if "preemption" in rules else None
    return workload, settings.replace(site=site, checkpoint_interval=checkpoints), overlay
