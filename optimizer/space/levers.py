"""The settings of a site that a search varies, those that made jobs wait longest first."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from queuetune.base.errors import InputError
from queuetune.optimizer.space.open_groups import searched_places, suits
from queuetune.optimizer.space.scalars import Steps
from queuetune.simulator.analysis.cap_waits import CapWaits
from queuetune.simulator.analysis.metrics import per_job
from queuetune.simulator.exportable import why_not_written
from queuetune.simulator.exportable.slurm import why_not_value
from queuetune.simulator.exportable.teams import why_refused
from queuetune.simulator.model.names import TODAY
from queuetune.simulator.model.sites.setting_table import SETTINGS, Place, Setting
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.site_change import SiteChange, value_at
from queuetune.simulator.model.targets import apportion
from queuetune.simulator.simulator import Simulator

_MOST_LEVERS = 24
_ODDS = 8
"""Of a move that changes some setting, beside those of the queues' moves."""
# A setting that holds for a job may have had no part in its wait. A cap that it sat at surely had.
_IF_ONLY_CONCERNED = 0.1
_LEAST_WINDOW = 86_400


@dataclass(frozen=True)
class Lever:
    setting: Setting
    place: Place
    today: Any
    values: tuple[Any, ...]
    """In order, with today's. None lifts a limit."""
    at_cap: float
    """The part of all waiting that was done at it."""
    blame: float

    @property
    def name(self) -> str:
        return ".".join(self.place)

    @property
    def shares_a_total(self) -> bool:
        return self.setting.group == "quotas" and self.setting.unit == "gpus"


class Levers:
    """Those of the open groups that can be exported to the site. A pool has none."""

    def __init__(self, simulator: Simulator, groups: Collection[str]) -> None:
        self.site = simulator.settings.cluster
        rows = [x for x in SETTINGS if x.searched and x.group in groups]
        found = _levers(simulator, rows) if rows and not simulator.settings.pooled else []
        self.all = sorted(found, key=lambda lever: -lever.blame)[:_MOST_LEVERS]
        total = sum(math.sqrt(lever.blame) for lever in self.all)
        self.genes = {
            x.name: Steps(
                x.values,
                usual=x.today,
                odds=_ODDS * math.sqrt(x.blame) / total,
                starts=None,
                clipped=not x.shares_a_total,
            )
            for x in self.all
        }

    def change(self, genes: Mapping[str, Any]) -> SiteChange | None:
        """What differs from today. A group of settings that would break a rule stays as it is."""
        values: dict[Place, Any] = {}
        if not (moved := [lever for lever in self.all if genes[lever.name] != lever.today]):
            return None
        groups = dict.fromkeys(lever.setting.group for lever in moved)
        # One group may need another, as a lower capability needs a lower quota.
        for together in (groups, *([group] for group in groups if len(groups) > 1)):
            more = {x.place: genes[x.name] for x in moved if x.setting.group in together}
            if self._allows(tried := values | self._at_the_same_total(more)):
                values = tried
                if together is groups:
                    break
        return SiteChange(values) if values else None

    def _at_the_same_total(self, values: dict[Place, Any]) -> dict[Place, Any]:
        """What one team's quota gains, the others' give up."""
        pots: dict[tuple[Any, ...], dict[Place, float]] = {}
        for lever in self.all:
            if lever.shares_a_total:
                place = lever.place
                cohort = self.site.kueue and value_at(self.site, (*place[:3], "cohort"))
                pots.setdefault((cohort, *place[3:]), {})[place] = lever.today
        for pot in pots.values():
            wanted = np.array([values.get(place, today) for place, today in pot.items()])
            total = sum(pot.values())
            if wanted.sum() != total:
                whole = apportion(wanted / wanted.sum(), int(total), least=0)
                given = dict(zip(pot, whole, strict=True)) if total == int(total) else pot
                values = {x: y for x, y in (values | given).items() if x not in pot or y != pot[x]}
        return values

    def _allows(self, values: dict[Place, Any]) -> bool:
        try:
            new = SiteChange(values).applied_to(self.site)
        except InputError:
            return False
        if why_refused(self.site, new):
            return False
        return _fair_shares_part(new) >= _fair_shares_part(self.site) / 2


def _fair_shares_part(site: Site) -> float:
    return site.priority.fair_share / (sum(site.priority.weights.values()) or 1)


def _levers(simulator: Simulator, rows: list[Setting]) -> Iterator[Lever]:
    site, run = simulator.settings.cluster, simulator.run(TODAY, False)
    causes, counted = CapWaits(run, site), np.zeros(len(run.workload), np.bool_)
    counted[run.scored] = np.isfinite(run.finish[run.scored])
    # With a second for each job, levers have an order even where nobody waits.
    waits = np.where(counted, per_job(run, "wait") + 1, 0)
    for setting in rows:
        for place, today in _open(site, setting, simulator.workload.has("user")):
            concerned = causes.concerned(place) & counted
            widest = run.workload.gpus[concerned].max(initial=0)
            values = _values(site, setting, place, widest)
            if widest and len(values) > 1:
                at_cap = causes.at_cap(place)[counted].sum() / waits.sum()
                blame = at_cap + _IF_ONLY_CONCERNED * waits[concerned].sum() / waits.sum()
                yield Lever(setting, place, today, values, at_cap, blame)


def _open(site: Site, setting: Setting, users: bool) -> Iterator[tuple[Place, Any]]:
    """The places of one row that may be searched, with today's value."""
    if not suits(setting, site) or ("user" in setting.steps and not users):
        return
    # A new cap counts GPUs, so it spares CPU jobs, and stands in the QOS if the site lists any.
    new_cap = "qos.*.user.gpus" if site.qos and not site.fitted else "limits.user.gpus"
    may_be_unset = setting.kubernetes or setting.path == new_cap
    for place, today in searched_places(site, setting).items():
        if today == "parent" or (today is None and not may_be_unset):
            continue
        if why_not_written(site, place) is None:
            yield place, today


def _values(site: Site, setting: Setting, place: Place, widest: float) -> tuple[Any, ...]:
    name, today = place[-1], value_at(site, place)
    if setting.unit == "choice":
        return False, True
    numbers = set(setting.worth_trying(today, site.total_gpus))
    beyond: list[Any] = []
    if setting.unit == "points" and not today:
        numbers = {round(site.priority_scale * part) for part in (0.1, 0.3, 1)}
    elif name == "reservations":
        numbers, beyond = numbers | {1}, ["all"]
    elif name == "window":
        numbers = {span for span in numbers if span >= min(today, _LEAST_WINDOW)}
    elif name == "lend":
        own = value_at(site, (*place[:-1], "gpus"))
        numbers, beyond = {x for x in (0, own // 2) if x < own}, [None]
    elif setting.group == "caps":
        beyond = [None] if today is None or name == "borrow" else []
        # A lower cap would shut the widest job out.
        numbers = {x for x in numbers if x >= widest or name not in ("gpus", "capability")}
    numbers = {x for x in numbers if not why_not_value(place, x)}
    return *sorted(numbers | ({today} - {*beyond})), *beyond
