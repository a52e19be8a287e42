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
from queuetune.simulator.model.sites.setting_table import Place
from queuetune.simulator.model.sites.site_rules import Resource
from queuetune.simulator.model.workload import Workload

Scope = Literal["user", "account", "qos", "qos user", "partition user"]
_FEWEST_TURNS = 5
# Some users are exempt, and caps change, so a few starts may pass a level for each turn at it.
_EXCEPTIONS_A_TURN = 0.1
_MOST_LEVELS = 50
_MOST_CAPS = 8
_MOST_NAMES = 200


@dataclass(frozen=True)
class FoundCap:
    scope: Scope
    name: str
    """The account, QOS or partition. Empty for the cap on every user."""
    resource: Resource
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
    evidence: dict[FoundCap, Flags] = {}
    for scope, name, owners in _scopes(record.jobs):
        widest = everyone.gpus[_members(everyone, scope, name)].max(initial=0)
        for resource, most, turns in _plateaus(record, gpus, owners):
            if resource == "jobs" or most >= widest:
                evidence[FoundCap(scope, name, resource, most)] = turns
    found: list[FoundCap] = []
    explained = np.zeros(len(record.jobs), bool)
    while evidence and len(found) < _MOST_CAPS:
        best = max(evidence, key=lambda cap: np.count_nonzero(evidence[cap] & ~explained))
        if np.count_nonzero(evidence[best] & ~explained) < _FEWEST_TURNS:
            break
        found.append(best)
        explained |= evidence[best]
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
            if len(rows) == len(jobs):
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
    record: Record, gpus: int, owners: list[Ints]
) -> Iterator[tuple[Resource, int, Flags]]:
    """Each likely level, with the jobs that took a turn at it."""
    jobs = record.jobs
    if not owners:
        return
    freed = np.full(len(jobs), -np.inf)
    for rows in owners:
        freed[rows] = record.latest_end(record.start[rows], rows)
    before = np.nextafter(freed, -np.inf)
    took_turn = (
        (record.start - freed <= PROMPT_SECONDS)
        & (freed - jobs.submit_time > PROMPT_SECONDS)
        & (record.running(before, jobs.gpus) + jobs.gpus <= gpus)
    )
    amounts: dict[Resource, Any] = {"jobs": np.ones(len(jobs)), "gpus": jobs.gpus}
    for resource, amount in amounts.items():
        reached, wanted = np.zeros((2, len(jobs)))
        for rows in owners:
            reached[rows] = record.running(record.start[rows], amount, rows)
            wanted[rows] = record.running(before[rows], amount, rows) + amount[rows]
        members = np.concatenate(owners)
        counted = reached[members[members >= record.first]]
        for level in np.unique(np.ceil(counted))[::-1][:_MOST_LEVELS]:
            turns = took_turn & (reached <= level) & (wanted > level)
            if np.count_nonzero(counted > level) <= _EXCEPTIONS_A_TURN * turns.sum():
                yield resource, math.ceil(level), turns
