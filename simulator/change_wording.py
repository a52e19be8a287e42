"""A whole change in one line: as a table's cell, and as an instruction."""

from collections.abc import Callable
from typing import Any, NamedTuple

from queuetune.base.words import all_of, capitalized, counted
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.in_force import installed_queues
from queuetune.simulator.model.sites.setting_table import (
    ANY_NAME,
    Place,
    Setting,
    is_usual_cap,
    setting_at,
)
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.site_change import value_at
from queuetune.simulator.wording import format_percent, format_setting, has_queues

NO_CHANGE = "no change"
_MOST_MOVES, _LONGEST_NAME = 3, 24
# By a setting's path or its section's. One that is not here goes by the table's own words.
_SHORT_NAMES = {
    "limits.user": "the user cap",
    "limits.users.*": "the cap of user {}",
    "limits.accounts.*": "the cap of account {}",
    "accounts.*.users.*.jobs": "the cap of user {}",
    "accounts.*.users.*.gpus": "the cap of user {}",
    "qos.*.total": "the cap of QOS {}",
    "qos.*.user": "the user cap of QOS {}",
    "qos.*.account": "the account cap of QOS {}",
    "kueue.queues.*.quotas.*.borrow": "the borrowing limit of {}",
    "kueue.queues.*.quotas.*.lend": "the lending limit of {}",
    "kueue.queues.*.quotas.*.gpus": "the quota of {}",
    "volcano.queues.*.capability": "the capability of {}",
    "volcano.queues.*.deserved": "the deserved share of {}",
    "backfill.reservations": "backfill reservations",
    "priority.age": "the age weight",
    "priority.fair_share": "the fair-share weight",
    "priority.size": "the size weight",
    "accounts.*.shares": "the shares of {}",
}
_BOUNDS = {
    "max_time": "time limit",
    "max_size": "size",
    "max_gpus": "GPU count",
    "min_scaling": "scaling",
}


class _Move(NamedTuple):
    """One setting from one value to another, for everybody who has it so."""

    setting: Setting
    label: str
    old: Any
    new: Any

    def value(self, value: Any, unit: bool = True) -> str:
        if value is None:
            return "none"
        noun = "GPU" if self.setting.unit == "gpus" else "job" * (self.setting.steps[-1] == "jobs")
        return counted(value, noun) if unit and noun else format_setting(self.setting, value)

    @property
    def ends(self) -> tuple[str, str]:
        """The unit is said once."""
        return self.value(self.old, unit=self.new is None), self.value(self.new)


def change_phrase(config: Config, site: Site | None) -> str:
    """Such as `user cap 8→16 jobs, 3 queues`."""
    parts = _said(config, site, lambda x: f"{x.label.removeprefix('the ')} {'→'.join(x.ends)}", "")
    kind = "new queue" if installed_queues(site) else "queue"
    parts += [counted(len(config.queues), kind)] * has_queues(config, site)
    if shares := [format_percent(x.max_share) for x in config.queues if x.max_share]:
        whom = len(shares) if config.queues[1:] else "all jobs"
        parts.append(f"{whom} held to {'/'.join(shares)} of the GPUs")
    return ", ".join(parts) or NO_CHANGE


def change_instruction(config: Config, site: Site | None) -> str:
    """Such as `Raise the user cap from 8 to 16 jobs and sort jobs into 3 queues by size.`"""
    parts, queues = _said(config, site, _instruction, "change "), config.queues
    if config.brings_queues and (installed := installed_queues(site)):
        parts.append(f"take out the {counted(len(installed), 'installed queue')}")
    if queues[1:]:
        by = [_BOUNDS[x] for x in _BOUNDS if any(getattr(y, x) is not None for y in queues)]
        parts.append(f"sort jobs into {len(queues)} queues" + (f" by {all_of(by)}" if by else ""))
    elif has_queues(config, site):
        parts.append("put all jobs in one queue")
    shares = [format_percent(queue.max_share) for queue in queues if queue.max_share]
    if shares:
        whom = f"{len(shares)} of them" if queues[1:] else "all jobs"
        parts.append(f"let {whom} hold at most {all_of(shares)} of the GPUs")
    if parts and installed_queues(site) and not config.brings_queues:
        parts.append("keep the installed queues")
    *first, last = parts or ["change nothing"]
    return capitalized(", ".join([*first, f"and {last}" if first else last])) + "."


def _said(config: Config, site: Site | None, say: Callable[[_Move], str], verb: str) -> list[str]:
    if site is None:
        return [verb + counted(len(config.site), "setting")] if config.site else []
    moves = _moves(config, site)
    if len(moves) <= _MOST_MOVES:
        return list(map(say, moves))
    shown = _MOST_MOVES - 1
    return [*map(say, moves[:shown]), f"{verb}{len(moves) - shown:,} more settings"]


def _instruction(move: _Move) -> str:
    old, new = move.ends
    if isinstance(move.new, bool):
        return f"turn {new} {move.label}"
    if move.new is None:
        return f"lift {move.label} ({old} today)"
    if not all(isinstance(each, int | float) for each in (move.old, move.new)):
        return f"set {move.label} to {new} ({old} today)"
    return f"{'raise' if move.new > move.old else 'lower'} {move.label} from {old} to {new}"


def _moves(config: Config, site: Site) -> list[_Move]:
    """Caps first, since they seldom leave the rest much to explain."""
    alike: dict[tuple[Setting, bool, object, object], list[Place]] = {}
    for place, new in (config.site or {}).items():
        if (old := value_at(site, place)) != new:
            alike.setdefault((setting_at(place), is_usual_cap(place), old, new), []).append(place)
    moves = [
        _Move(setting, _label(setting, places, site), old, new)
        for (setting, _, old, new), places in alike.items()
    ]
    return sorted(moves, key=lambda move: move.setting.group != "caps")


def _label(setting: Setting, places: list[Place], site: Site) -> str:
    if is_usual_cap(places[0]):
        return "the usual user cap"
    short = _SHORT_NAMES.get(setting.path) or _SHORT_NAMES.get(setting.path.rpartition(".")[0])
    if short is None:
        return setting.words_at(tuple(map(_clipped, places[0]))) + _and_more(len(places))
    if ANY_NAME not in setting.steps:
        return short
    owners = dict.fromkeys(_whose(setting, place, places, site) for place in places)
    # In "a and b in h100", the flavour would seem to be a's too.
    rest = ("all flavours",) if any(owner[1:] for owner in owners) else ()
    names = [" in ".join((*owner, *rest)[:2]) for owner in owners]
    return short.format(all_of(names) if len(names) <= 2 else names[0] + _and_more(len(names)))


def _whose(setting: Setting, place: Place, places: list[Place], site: Site) -> tuple[str, ...]:
    """A Kueue queue's flavour is named only if another of its flavours fares otherwise."""
    names = [_clipped(x) for x, step in zip(place, setting.steps, strict=True) if step == ANY_NAME]
    if "quotas" not in setting.steps:
        return (names[-1],)
    quotas = place[: setting.steps.index("quotas") + 1]
    alike = sum(each[: len(quotas)] == quotas for each in places)
    return (names[0],) if alike == len(value_at(site, quotas)) else tuple(names)


def _and_more(count: int) -> str:
    return f" and {count - 1:,} more" if count > 1 else ""


def _clipped(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"
