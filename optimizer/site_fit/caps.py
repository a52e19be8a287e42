"""Caps that show in a record.

A cap shows as a level that is never passed, and at which jobs take turns: one that has waited
beside idle GPUs starts just as another of its owner's ends.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from queuetune.base.arrays import Flags, Ints, Texts
from queuetune.optimizer.site_fit.record import PROMPT_SECONDS, Record
from queuetune.simulator.analysis.waiting.spans import Level
from queuetune.simulator.model.sites.setting_table import ANY_NAME, Place
from queuetune.simulator.model.workload import Workload

Scope = Literal["user", "account", "qos", "qos user", "partition user"]
_FEWEST_TURNS = 5
# Some users are exempt, and caps change, so a few starts may pass a level for each turn at it.
_EXCEPTIONS_A_TURN = 0.1
_MOST_LEVELS = 50
_MOST_CAPS = 8
_MOST_NAMES = 200
# A site cannot hold a much longer one.
_LONGEST_NAME = 240


@dataclass(frozen=True)
class FoundCap:
    scope: Scope
    name: str
    """The account, QOS or partition. Empty for the cap on every user."""
    resource: str
    most: int

    @property
    def place(self) -> Place:
        """A partition's caps stand in a QOS of its own."""
        sections: dict[Scope, Place] = {
            "user": ("limits", "user"),
            "account": ("limits", "accounts", self.name),
            "qos": ("qos", self.name, "total"),
            "qos user": ("qos", self.name, "user"),
            "partition user": ("qos", f"partition-{self.name}", "user"),
        }
        return *sections[self.scope], self.resource


def find_caps(record: Record, gpus: int, everyone: Workload) -> list[FoundCap]:
    """The fewest caps that explain the turns taken. None would refuse a job of `everyone`."""
    evidence: dict[FoundCap, Ints] = {}
    in_use = Level.of(record.start, record.end, record.jobs.gpus)
    for scope, name, owners in _scopes(record.jobs):
        if not (plateaus := list(_plateaus(record, in_use, gpus, owners))):
            continue
        widest = everyone.gpus[_members(everyone, scope, name)].max(initial=0)
        for resource, most, turns in plateaus:
            if resource == "jobs" or most >= widest:
                evidence[FoundCap(scope, name, resource, most)] = turns
    found: list[FoundCap] = []
    unexplained = np.ones(len(record.jobs), bool)
    while evidence and len(found) < _MOST_CAPS:
        best = max(evidence, key=lambda cap: np.count_nonzero(unexplained[evidence[cap]]))
        if np.count_nonzero(unexplained[evidence[best]]) < _FEWEST_TURNS:
            break
        found.append(best)
        unexplained[evidence[best]] = False
        evidence = {cap: turns for cap, turns in evidence.items() if cap.place != best.place}
    return found


def _scopes(jobs: Workload) -> Iterator[tuple[Scope, str, list[Ints]]]:
    """Each place for a cap, with the sets of jobs that it counts together. The widest first."""
    yield "user", "", list(_grouped(jobs.user).values())
    scopes: tuple[tuple[Scope, Texts], ...] = (
        ("account", jobs.account),
        ("qos", jobs.qos),
        ("qos user", jobs.qos),
        ("partition user", jobs.partition),
    )
    for scope, names in scopes:
        groups = sorted(_grouped(names).items(), key=lambda group: -len(group[1]))
        for name, rows in groups[:_MOST_NAMES]:
            if len(rows) == len(jobs) or len(name) > _LONGEST_NAME or name == ANY_NAME:
                continue
            if scope == "partition user" and "," in name:
                continue
            by_user = [rows[own] for own in _grouped(jobs.user[rows]).values()]
            yield scope, name, by_user if scope.endswith("user") else [rows]


def _members(jobs: Workload, scope: Scope, name: str) -> Flags:
    column: Texts = getattr(jobs, scope.split()[0])
    return np.asarray(column == name if name else column != "")


def _grouped(names: Texts) -> dict[str, Ints]:
    rows: dict[str, list[int]] = {}
    for row, name in enumerate(names):
        if name:
            rows.setdefault(name, []).append(row)
    return {name: np.array(found) for name, found in rows.items()}


def _plateaus(
    record: Record, in_use: Level, gpus: int, owners: list[Ints]
) -> Iterator[tuple[str, int, Ints]]:
    """Each likely level, with the rows of the jobs that took a turn at it."""
    if not owners:
        return
    jobs, members = record.jobs, np.concatenate(owners)
    freed = np.concatenate([record.latest_end(record.start[rows], rows) for rows in owners])
    before = np.nextafter(freed, -np.inf)
    took_turn = np.flatnonzero(
        (record.start[members] - freed <= PROMPT_SECONDS)
        & (freed - jobs.submit_time[members] > PROMPT_SECONDS)
        & (np.round(in_use.at(before), 6) + jobs.gpus[members] <= gpus)
    )
    if len(took_turn) < _FEWEST_TURNS:
        return
    befores = np.split(before, np.cumsum([len(rows) for rows in owners[:-1]], dtype=np.int64))
    amounts: dict[str, Any] = {"jobs": np.broadcast_to(1.0, len(jobs)), "gpus": jobs.gpus}
    for resource, amount in amounts.items():
        reached, held = np.hstack(
            [
                record.running(np.array([record.start[rows], moments]), amount, rows)
                for rows, moments in zip(owners, befores, strict=True)
            ]
        )
        counted = reached[members >= record.first]
        reached, wanted = reached[took_turn], (held + amount[members])[took_turn]
        for level in np.unique(np.ceil(counted))[::-1][:_MOST_LEVELS]:
            turns = members[took_turn[(reached <= level) & (wanted > level)]]
            exceptions = np.count_nonzero(counted > level)
            if len(turns) >= _FEWEST_TURNS and exceptions <= _EXCEPTIONS_A_TURN * len(turns):
                yield resource, math.ceil(level), turns
