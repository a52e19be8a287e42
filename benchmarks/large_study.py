"""A finished study of many evaluations, for benchmarks of what reads one."""

import sys

from queuetune.optimizer.options import SearchOptions
from queuetune.simulator.model.settings import Settings
from queuetune.storage.database import Database
from queuetune.traces import generate
from queuetune.usecases.optimize import optimize
from queuetune.usecases.searching.studies import list_studies

GPUS = 32
JOBS = 400


def large_study(db: Database, evaluations: int) -> int:
    """The id of a study with this many evaluations: a real search, on a small workload.

    One that an earlier run left in the database is used again.
    """
    name = f"benchmark of {evaluations:,} evaluations"
    for study in list_studies(db).items:
        if (study.name, study.state) == (name, "done"):
            return study.id
    print(f"Searching {evaluations:,} configurations first.", file=sys.stderr)
    workload = generate("training", jobs=JOBS, gpus=GPUS)
    options = SearchOptions(evaluations=evaluations, patience=evaluations)
    return optimize(db, workload, Settings(gpus=GPUS), options, name=name).study
