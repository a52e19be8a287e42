"""A Slurm site's accounts and users, as the table that Fair Tree ranks."""

import functools
import math
from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from queuetune.base.arrays import Floats
from queuetune.simulator.kernels.policies.fair_tree import ASSOCIATION, NEVER, TICK, Usage
from queuetune.simulator.kernels.state import Array
from queuetune.simulator.model.sites.entitlements import ROOT
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.site_rules import NO_ACCOUNT, NO_MEMBER

Association = tuple[str, str | None]
"""An account and a user, or None for the account itself."""


class _Node(NamedTuple):
    association: Association | None
    """None for several that submit nothing."""
    shares: float | str
    users: int
    children: list["_Node"]


def association_table(
    site: Site, submitters: set[tuple[str, str]]
) -> tuple[dict[Association, int], Array]:
    """The number of each association that has jobs, and the table."""
    order, parents, rows = [_Tree(site, submitters).node((ROOT, None))], [-1], []
    for number, (_, shares, users, children) in enumerate(order):
        per_share = 0.0 if isinstance(shares, str) or shares == 0 else 1 / shares
        handicap = math.inf if shares == 0 else 0.0
        rows.append((parents[number], len(order), len(children), users, per_share, handicap))
        order += children
        parents += [number] * len(children)
    numbers = {node.association: number for number, node in enumerate(order) if node.association}
    return numbers, np.array(rows, ASSOCIATION)


def first_usage(table: Array, by_user: Floats | None) -> Usage:
    """Before a run. `by_user` is what each user's association has used by then."""
    size, parents = len(table), table["parent"]
    used = rising = np.where(table["children"] == 0, 0.0 if by_user is None else by_user, 0.0)
    while rising.any():
        rising = np.bincount(parents[1:], rising[1:], size).astype(float)
        rising[0] = 0
        used = used + rising
    order = np.lexsort((used * table["per_share"] + table["handicap"], parents))
    place, users = np.argsort(order), table["users"][order]
    earlier = np.cumsum(users) - users
    first_sibling = np.r_[0, table["first_child"][parents[1:]]]
    return Usage(
        tick=np.array([(np.inf, False, 0)], TICK),
        at_tick=used,
        at_next_tick=used,
        rate=np.zeros(size),
        running=np.zeros(size, np.int32),
        order=order.astype(np.int32),
        place=place.astype(np.int32),
        before=(earlier[place] - earlier[first_sibling]).astype(np.int32),
        charged=np.zeros(size, np.int32),
        charged_in=np.full(size, NEVER),
    )


class _Tree:
    """Most of a large site's users have no job in a history, yet every row costs at each tick.

    With no use they keep their places, so neighbours among them count as one row of many users.
    """

    def __init__(self, site: Site, submitters: set[tuple[str, str]]) -> None:
        self._site = site
        lineage = functools.cache(site.lineage)
        listed = {(name, user) for name, account in site.accounts.items() for user in account.users}

        def accounts_of(users: set[tuple[str, str]]) -> set[str]:
            return {name for account in {name for name, _ in users} for name in lineage(account)}

        @functools.cache
        def holder(name: str) -> Association:
            """An account whose shares are `parent` hands its children up."""
            hands_up = name != ROOT and self._shares((name, None)) == "parent"
            return holder(site.accounts[name].parent) if hands_up else (name, None)

        self._busy: set[Association] = {*submitters, *((x, None) for x in accounts_of(submitters))}
        # In the order that breaks ties.
        self._children: defaultdict[Association, list[Association]] = defaultdict(list)
        for account, user in sorted(submitters | listed, key=lambda pair: pair[::-1]):
            self._children[holder(account)].append((account, user))
        for name in sorted(accounts_of(submitters | listed) - {ROOT}):
            if holder(name) == (name, None):
                self._children[holder(lineage(name)[1])].append((name, None))

    def node(self, association: Association) -> _Node:
        children: list[_Node] = []
        idle: Counter[tuple[bool, bool]] = Counter()
        for child in self._children.get(association, ()):
            if child in self._busy:
                children += [*_together(idle), self.node(child)]
                idle.clear()
            else:
                idle[child[1] is not None, self._shares(child) != 0] += self._users(child)
        children += _together(idle)
        users = sum(child.users for child in children) if association[1] is None else 1
        return _Node(association, self._shares(association), users, children)

    def _users(self, association: Association) -> int:
        return sum(map(self._users, self._children[association])) if association[1] is None else 1

    def _shares(self, association: Association) -> float | str:
        account, user = self._site.accounts.get(association[0], NO_ACCOUNT), association[1]
        return account.shares if user is None else account.users.get(user, NO_MEMBER).shares


def _together(idle: Counter[tuple[bool, bool]]) -> list[_Node]:
    """From their users, by whether they are users and have shares. Only users tie in rank."""
    return [
        _Node(None, float(has_shares), users, [] if are_users else [_Node(None, 1.0, users, [])])
        for (are_users, has_shares), users in idle.items()
    ]
