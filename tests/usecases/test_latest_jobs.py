"""A study of a history's latest jobs."""

import numpy as np
import pytest

from queuetune.optimizer.options import SearchOptions
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.workload import Workload
from queuetune.storage.database import Database
from queuetune.storage.studies import insert_study
from queuetune.storage.workloads import add_workload
from queuetune.usecases.searching.studies import create_study, study_jobs, study_split

POOL = Settings(gpus=4, mode="gang")
COUNT = 20_000
LATEST = SearchOptions(latest_jobs=400, evaluations=10)


@pytest.fixture
def db(tmp_path):
    with Database(tmp_path / "x.db") as opened:
        yield opened


@pytest.fixture
def overloaded(db):
    """Job n waits for n seconds."""
    jobs = Workload.from_columns(np.arange(COUNT), np.full(COUNT, 4), duration=np.full(COUNT, 2))
    return add_workload(db, jobs).id


def mean_waits(db, study):
    parts = study_split(db, study.id).parts
    return [part.evaluate("easy", False).metrics["avg_wait"] for part in parts]


def test_it_starts_from_the_backlog_that_came_before_at_a_bounded_cost(db, overloaded):
    study = create_study(db, overloaded, POOL, LATEST)
    assert mean_waits(db, study) == pytest.approx([COUNT - 260.5, COUNT - 60.5], abs=0.01)
    jobs = study_jobs(db, study)
    assert (len(jobs.foreground), len(jobs)) == (400, 4400)
    assert "latest 400 of 20,000 jobs" in study.notices[0]


def test_one_that_was_stored_with_no_warm_up_still_starts_from_an_empty_cluster(db, overloaded):
    study = insert_study(
        db, name="old", workload_id=overloaded, settings=POOL, options=LATEST, has_holdout=True
    )
    assert mean_waits(db, study) == [139.5, 339.5]
