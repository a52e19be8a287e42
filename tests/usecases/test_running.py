"""Real searches: stopped, killed, shared between workers and queried."""

import itertools
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import event, select

import queuetune
from queuetune.base.errors import ConflictError, InputError
from queuetune.base.stopping import ctrl_c_postponed
from queuetune.optimizer.options import SearchOptions
from queuetune.optimizer.search import Search
from queuetune.simulator.model.settings import Settings
from queuetune.storage import tables
from queuetune.storage.database import Database
from queuetune.storage.ownership import OwnershipLostError
from queuetune.storage.workloads import add_workload, list_workloads
from queuetune.traces import generate
from queuetune.usecases.fronts.query import query
from queuetune.usecases.fronts.results import get_front
from queuetune.usecases.optimize import optimize, resume
from queuetune.usecases.searching import studies
from queuetune.usecases.searching.running import Resources
from queuetune.usecases.searching.worker import Worker
from tests.support.studies import results
from tests.support.waiting import wait_until

JOBS = generate("training", jobs=340, gpus=16, load=1.1)
SETTINGS = Settings(gpus=16)
OPTIONS = SearchOptions(evaluations=96, objectives="avg_jct,p99.9_prederr", seed=3)

# Dies with the second generation written but not committed: the worst moment.
DOOMED_WORKER = """
import os, signal, sys
from queuetune.storage import points
from queuetune.storage.database import Database
from queuetune.usecases.searching.worker import Worker

write_found = points.write_found

def write_then_die(connection, study_id, points, revision):
    write_found(connection, study_id, points, revision)
    if points and points[0].number > 0:
        os.kill(os.getpid(), signal.SIGKILL)

points.write_found = write_then_die
Worker(Database(sys.argv[1])).run_next()
"""


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    with Database(tmp_path_factory.mktemp("reference") / "db") as db:
        return results(optimize(db, JOBS, SETTINGS, OPTIONS, workers=1))


@pytest.fixture
def local():
    with Database() as database:
        yield database


def queue(db, options=OPTIONS):
    return studies.create_study(db, add_workload(db, JOBS).id, SETTINGS, options).id


def once_under_way(action):
    """An observer that acts after the first generation."""
    return lambda study: study.evaluations and action(study)


def interrupt(_):
    raise KeyboardInterrupt


def test_after_kill_9_another_worker_ends_with_the_same_front(db, database_url, uninterrupted):
    study = queue(db)
    assert subprocess.run([sys.executable, "-c", DOOMED_WORKER, database_url]).returncode == -9
    wait_until(lambda: studies.interrupted_studies(db) == [study])
    with db.read() as connection:
        stored = connection.scalars(select(tables.points.c.number)).all()
    assert 0 < len(stored) == studies.get_study(db, study).evaluations < OPTIONS.evaluations
    assert Worker(db).run_next()
    assert studies.get_study(db, study).state == "done"
    assert results(get_front(db, study)) == uninterrupted


def test_ctrl_c_and_queries_do_not_change_the_front(local, uninterrupted):
    with pytest.raises(KeyboardInterrupt):
        optimize(local, JOBS, SETTINGS, OPTIONS, observer=once_under_way(interrupt))
    assert studies.get_study(local, 1).state == "cancelled"
    for preference in ("", "maximize fairness", "queues = 2"):
        assert query(local, 1, preference).best.holdout
    assert results(resume(local, 1)) == uninterrupted


def test_ctrl_c_in_the_middle_of_a_write_still_cancels_the_study(db, uninterrupted):
    pressed = []

    def press(connection, cursor, statement, *_):
        if "checkpoint" in statement and "RETURNING" in statement and not pressed:
            pressed.append(statement)
            signal.raise_signal(signal.SIGINT)

    listen = once_under_way(lambda _: event.listen(db.engine, "after_cursor_execute", press))
    with pytest.raises(KeyboardInterrupt):
        optimize(db, JOBS, SETTINGS, OPTIONS, observer=listen)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert studies.get_study(db, 1).state == "cancelled"
    assert results(resume(db, 1)) == uninterrupted


def test_a_second_ctrl_c_is_not_postponed():
    survived = []

    def press_twice():
        for press in (1, 2):
            signal.raise_signal(signal.SIGINT)
            survived.append(press)

    with pytest.raises(KeyboardInterrupt), ctrl_c_postponed():
        press_twice()
    assert survived == [1]


def test_a_study_cancelled_from_elsewhere_stops_its_process(local):
    cancel = once_under_way(lambda study: studies.cancel_study(local, study.id))
    with pytest.raises(OwnershipLostError, match="cancelled"):
        optimize(local, JOBS, SETTINGS, OPTIONS, observer=cancel)
    assert studies.get_study(local, 1).state == "cancelled"
    assert get_front(local, 1).front


def test_two_workers_share_a_queue(db, caplog):
    caplog.set_level("INFO", "queuetune")
    queued = [queue(db, OPTIONS.replace(evaluations=8)) for _ in range(3)]
    stop = threading.Event()
    with ThreadPoolExecutor(2) as pool:
        workers = [pool.submit(Worker(db, Resources(workers=1)).run, stop) for _ in range(2)]
        try:
            wait_until(lambda: studies.count_studies(db)["done"] == 3)
        finally:
            stop.set()
    assert [worker.exception() for worker in workers] == [None, None]
    started = sorted(line for line in caplog.messages if line.startswith("Running"))
    assert started == [f"Running study {study}" for study in queued]


def test_a_worker_that_is_told_to_stop_hands_its_study_back(local):
    study, stop = queue(local), threading.Event()
    stop.set()
    Worker(local).run_next(stop)
    assert studies.get_study(local, study).state == "queued"


def test_a_worker_outlasts_a_restart_of_postgres(postgres, uninterrupted, monkeypatch, caplog):
    monkeypatch.setattr("queuetune.usecases.searching.worker._RETRY_SECONDS", 0.05)
    step, steps, stop = Search.step, itertools.count(), threading.Event()

    def step_into_an_outage(search):
        if next(steps) == 2:
            postgres.stop()
        return step(search)

    monkeypatch.setattr(Search, "step", step_into_an_outage)
    with Database(postgres.new_database()) as db, ThreadPoolExecutor(1) as pool:
        study = queue(db)
        pool.submit(Worker(db).run, stop)
        try:
            wait_until(lambda: "out of reach" in caplog.text)
            postgres.start()
            wait_until(lambda: studies.get_study(db, study).state == "done")
        finally:
            stop.set()
        assert results(get_front(db, study)) == uninterrupted


def test_a_bug_fails_the_study_but_not_the_worker(local, monkeypatch):
    study = queue(local, OPTIONS.replace(evaluations=4))
    with monkeypatch.context() as patch:
        patch.setattr(Search, "step", lambda _: 1 / 0)
        assert Worker(local).run_next()
    failed = studies.get_study(local, study)
    assert (failed.state, "ZeroDivisionError" in failed.error) == ("failed", True)
    assert resume(local, study).front


def test_an_extended_study_keeps_what_it_had(local):
    before = optimize(local, JOBS, SETTINGS, OPTIONS.replace(evaluations=10))
    with pytest.raises(ConflictError, match="is done"):
        resume(local, before.study)
    after = resume(local, before.study, evaluations=30)
    assert studies.get_study(local, before.study).evaluations == 40
    assert after.front[0].metrics["avg_jct"] < before.front[0].metrics["avg_jct"]
    assert after.baselines == before.baselines


def test_a_warm_start_begins_where_the_earlier_study_ended(local):
    earlier = optimize(local, JOBS, SETTINGS, OPTIONS)
    brief = OPTIONS.replace(evaluations=len(earlier.front) + 2, seed=4)
    later = optimize(local, JOBS, SETTINGS, brief, warm_start=earlier.study)
    assert later.front[0].metrics["avg_jct"] <= earlier.front[0].metrics["avg_jct"]
    assert list_workloads(local).total == 1
    with pytest.raises(InputError, match="same mode"):
        optimize(local, JOBS, SETTINGS.replace(mode="gang"), brief, warm_start=earlier.study)


def test_settings_that_cannot_run_store_nothing(local):
    with pytest.raises(InputError, match="too-wide"):
        optimize(local, JOBS, Settings(gpus=1, mode="gang"))
    assert (studies.list_studies(local).total, list_workloads(local).total) == (0, 0)


def test_time_used_before_the_search_counts_against_its_limit(local):
    options = SearchOptions(time_limit=1000, patience=10**6)
    an_hour_ago = time.monotonic() - 3600
    front = optimize(local, JOBS, SETTINGS, options, started=an_hour_ago)
    assert studies.get_study(local, front.study).progress.stopped_by == "time"
    assert front.front


def test_the_python_api(local):
    front = queuetune.optimize(local, JOBS, SETTINGS, queuetune.SearchOptions(evaluations=10))
    bound = {"metric": "prederr", "op": "<=", "value": "θ"}
    best = queuetune.query(local, front.study, bound, {"θ": "0.1%"}).best
    assert best == queuetune.get_point(local, best.id)
    assert best.metrics["avg_prederr"] <= 0.1
    assert queuetune.get_study(local, front.study).has_holdout


def test_a_history_too_long_for_the_time_limit_is_kept_to_its_latest_jobs(tmp_path, monkeypatch):
    monkeypatch.setattr("queuetune.optimizer.options._JOBS_ALWAYS_USED", 150)
    monkeypatch.setattr("queuetune.optimizer.options._JOBS_PER_SECOND", 0)
    with Database(tmp_path / "x.db") as db:
        workload = add_workload(db, JOBS).id
        short = studies.create_study(db, workload, SETTINGS)
        assert "latest 150 of 340 jobs" in short.notices[0]
        scored = studies.study_split(db, short.id).whole.foreground
        assert scored.job_id.tolist() == [*JOBS.job_id[-150:]]
        for options in (OPTIONS, SearchOptions(latest_jobs=999)):
            whole = studies.create_study(db, workload, SETTINGS, options)
            assert len(studies.study_split(db, whole.id).whole) == 340
