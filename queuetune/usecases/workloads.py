"""Add, list and delete workloads."""

from typing import TYPE_CHECKING

from queuetune.simulator.model.workload import Workload
from queuetune.storage.database import Database
from queuetune.storage.records import StoredWorkload
from queuetune.storage.workloads import (
    delete_workload,
    get_workload,
    insert_workload,
    list_workloads,
    load_workload,
)

if TYPE_CHECKING:
    from queuetune.traces import Trace

__all__ = [
    "StoredWorkload",
    "add_workload",
    "delete_workload",
    "get_workload",
    "list_workloads",
    "load_workload",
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
