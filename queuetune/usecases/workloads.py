"""Add, list and delete workloads."""

from functools import lru_cache
from typing import TYPE_CHECKING

from queuetune.simulator.model.fitting import fit
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.workload import Workload
from queuetune.storage.database import Database
from queuetune.storage.records import StoredWorkload
from queuetune.storage.workloads import (
    delete_workload,
    get_workload,
    insert_upload,
    insert_workload,
    list_workloads,
    load_workload,
    take_back,
)

if TYPE_CHECKING:
    from queuetune.traces import Trace

__all__ = [
    "StoredWorkload",
    "add_workload",
    "delete_workload",
    "get_workload",
    "latest_jobs",
    "list_workloads",
    "load_workload",
    "receive_upload",
    "simulated_jobs",
]


def add_workload(
    db: Database, jobs: "Trace | Workload", name: str = "workload", *, reuse: bool = False
) -> StoredWorkload:
    """Store the jobs, and what was read if they come as a trace.

    With `reuse`, equal jobs under the same name give the workload that is stored already.
    """
    if isinstance(jobs, Workload):
        return insert_workload(db, jobs, name, None, reuse=reuse)
    summary = jobs.summary().model_dump(mode="json")
    return insert_workload(db, jobs.workload, name, summary, reuse=reuse)


def receive_upload(
    db: Database, trace: "Trace", name: str, reuse: bool, replaces: str | None
) -> tuple[StoredWorkload, str | None]:
    """Store a trace, in the place of the upload whose receipt is `replaces`.

    Only whoever stored a workload gets its receipt, with which to take it back while nobody else
    has uploaded or used it.
    """
    summary = trace.summary().model_dump(mode="json")
    stored, receipt = insert_upload(
        db, trace.workload, name, summary, reuse=reuse, receipt=replaces
    )
    if replaces and replaces != receipt:
        take_back(db, replaces)
    return stored, receipt


def latest_jobs(
    db: Database, workload_id: int, count: int | None, warm_up: int, settings: Settings
) -> Workload:
    """All of them, if `count` is None. What earlier jobs left behind comes first, as background."""
    from queuetune.simulator.experiments.warm_up import warmed_up

    jobs = load_workload(db, workload_id)
    return warmed_up(jobs, count, warm_up, settings) if count else jobs


# Workloads never change, and a running study's page asks every second.
@lru_cache(maxsize=64)
def simulated_jobs(
    db: Database, workload_id: int, settings: Settings, latest: int | None = None
) -> int:
    """How many of its latest jobs are left once those that the cluster cannot run are dropped."""
    jobs = load_workload(db, workload_id).foreground
    return len(fit(jobs.take(slice(-latest, None)) if latest else jobs, settings)[0])
