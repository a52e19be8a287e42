"""Histories whose true site is known, because their waits were simulated on it."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import queuetune
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator

_EASY = {"reservations": 1, "window": "365d"}
_USUAL = {"age": 1000, "fair_share": 1000}
SITES: dict[str, tuple[str, str | dict[str, Any]]] = {
    "lonestar6": ("lonestar6.csv", "lonestar6.yaml"),
    "lonestar6-2022": ("lonestar6-2022.csv", "lonestar6-2022.yaml"),
    "kth": ("kth-sp2.swf", "kth-sp2.yaml"),
    "teams": ("teams.csv", "teams.yaml"),
    "light-load": (
        "lonestar6.csv",
        {"nodes": [{"count": 120, "gpus": 3}], "limits": {"user": {"jobs": 6}}, "priority": _USUAL},
    ),
    "cerit-capped": (
        "cerit-2013.csv",
        {"gpus": 2176, "limits": {"user": {"gpus": 400}}, "priority": _USUAL, "backfill": _EASY},
    ),
    "hpc2n-loose-cap": (
        "hpc2n-2002.csv",
        {"gpus": 240, "limits": {"user": {"jobs": 100}}, "priority": _USUAL},
    ),
    "kth-easy": ("kth-sp2.swf", {"gpus": 100, "priority": {"age": 1000}, "backfill": _EASY}),
    "kth-capped": (
        "kth-sp2.swf",
        {"gpus": 112, "limits": {"user": {"jobs": 3}}, "priority": _USUAL},
    ),
    "hpc2n-easy": ("hpc2n-2002.csv", {"gpus": 240, "priority": _USUAL, "backfill": _EASY}),
}
"""Each one's history, and its site: a file of known/, or one that is made up here."""
PERIODS = {"all": (0.0, 1.0), "early": (0.0, 0.6), "late": (0.4, 1.0)}
"""Of a history's jobs."""
GIVEN = 0.7


class Truth(NamedTuple):
    jobs: Workload
    """With the starts that the site gave them."""
    settings: Settings

    @property
    def first_later(self) -> int:
        return round(GIVEN * len(self.jobs))


def truth(data: Path, name: str, period: str) -> Truth:
    history, site = SITES[name]
    jobs = queuetune.read_trace(data / "sites" / history).workload
    jobs = jobs.take(slice(*(round(end * len(jobs)) for end in PERIODS[period])))
    known = data / "sites" / "known"
    own = queuetune.read_site(known / site) if isinstance(site, str) else Site.parse(site)
    simulator = Simulator(jobs, Settings(gpus=own.total_gpus, site=own, too_wide="clip"))
    starts = simulator.run("today", False).start
    return Truth(replace(simulator.workload, recorded_start=starts), Settings.parse({"site": own}))
