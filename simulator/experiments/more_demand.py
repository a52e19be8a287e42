"""The same history, had there been a quarter more of it."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.workload import Workload

Entry = TypeVar("Entry")
_LONGEST_NAME = 240


def with_a_quarter_more(jobs: Workload, settings: Settings) -> tuple[Workload, Settings]:
    """Every fourth job in order of size comes twice, so GPU time grows as the count does.

    The copy is a new user's, who has the account and the caps of the job's own. More jobs from
    someone who is already at a cap would only wait there, however many nodes there are.
    Copies are not scored, since they seldom meet a cap and so would flatter the mean.
    """
    rows = np.flatnonzero(~jobs.background)
    by_size = rows[np.argsort(-(jobs.gpus * jobs.duration)[rows], kind="stable")]
    rows = np.sort(np.r_[np.arange(len(jobs)), by_size[1::4]])
    more, copied, site = jobs.take(rows), np.diff(rows, prepend=-1) == 0, settings.cluster
    # On Kubernetes the user is a namespace, which may be what finds the job's queue.
    renamed = ("job_id", "array", *["user"] * (site.scheduler == "slurm"))
    columns = {name: getattr(more, name).copy() for name in renamed}
    for column in columns.values():
        column[copied] = list(map(_new, column[copied]))
    users = set(more.user[copied])

    def with_new_users(entries: dict[str, Entry]) -> dict[str, Entry]:
        return entries | {_new(user): entry for user, entry in entries.items() if user in users}

    site = site.replace(
        limits=site.limits.replace(users=with_new_users(site.limits.users)),
        accounts={x: y.replace(users=with_new_users(y.users)) for x, y in site.accounts.items()},
    )
    more = replace(more, **columns, background=more.background | copied)
    return more, settings.replace(site=settings.site and site)


def _new(name: str) -> str:
    return name and f"{name[:_LONGEST_NAME]} (new)"
