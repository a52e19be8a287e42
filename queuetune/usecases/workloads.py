"""Add, list and delete workloads."""

from functools import lru_cache

from queuetune.simulator.model.fitting import fit
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.workload import Workload
from queuetune.storage.database import Database
from queuetune.storage.records import StoredWorkload as StoredWorkload
from queuetune.storage.workloads import add_workload as add_workload
from queuetune.storage.workloads import delete_workload as delete_workload
from queuetune.storage.workloads import get_workload as get_workload
from queuetune.storage.workloads import list_workloads as list_workloads
from queuetune.storage.workloads import load_workload as load_workload
from queuetune.storage.workloads import receive_upload as receive_upload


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
