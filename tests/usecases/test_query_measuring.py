"""A query simulates the points that its answer would rest on."""

import pytest

from queuetune.optimizer.findings import FoundPoint
from queuetune.optimizer.options import SearchOptions
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.settings import Settings
from queuetune.storage.database import Database
from queuetune.storage.ownership import Ownership
from queuetune.traces import generate
from queuetune.usecases import query as querying
from queuetune.usecases.query import query
from queuetune.usecases.results import get_point
from queuetune.usecases.searching.optimize import optimize
from queuetune.usecases.searching.studies import create_study, get_study, study_split
from queuetune.usecases.workloads import add_workload
from tests.support.studies import step

JOBS = generate("training", jobs=400, gpus=16, load=1.1)
FIFO = Config.single_queue("elastic")


def by_size(max_size):
    return Config(mode="elastic", queues=[{"weight": 9, "max_size": max_size}, {"weight": 1}])


@pytest.fixture
def db():
    with Database() as database:
        yield database


def study_of(db, claims, holdout=0):
    """Each configuration with its true figures; or, as if sampled, with a claimed avg_prederr."""
    options = SearchOptions(holdout=holdout)
    study = create_study(db, add_workload(db, JOBS).id, Settings(gpus=16), options, owner=1).id
    points = []
    for number, (config, claim) in enumerate(claims.items()):
        figures = study_split(db, study).search.evaluate(config)
        if claim is not None:
            figures = figures.replace(exact=False, metrics=figures.metrics | {"avg_prederr": claim})
        points.append(FoundPoint(number=number, config=config, evaluation=figures))
    ownership = Ownership(db, study, 1)
    ownership.commit(step(points, front=[0]))
    ownership.release("done")
    return study


def test_the_best_gets_exact_and_held_out_figures_once(db):
    study = study_of(db, {FIFO: None, by_size(1e5): 1}, holdout=0.3)
    answer = query(db, study)
    split = study_split(db, study)
    assert (answer.best.id, answer.best.exact, answer.holds_out) == (2, True, True)
    assert answer.best.metrics == split.search.evaluate(by_size(1e5)).metrics
    assert answer.best.holdout == split.holdout.evaluate(by_size(1e5)).metrics
    assert "avg_jct" in answer.best.intervals.keys() & answer.best.holdout_intervals.keys()
    revision = get_study(db, study).revision
    assert query(db, study) == answer
    assert get_study(db, study).revision == revision
    assert get_point(db, 1).holdout is None


def test_a_flattering_sample_does_not_win(db):
    study = study_of(db, {FIFO: None, by_size(1e5): 0.001})
    answer = query(db, study, "prederr <= 0.01%")
    assert (answer.best.config, answer.match_count) == (FIFO, 1)
    assert get_point(db, 2).metrics["avg_prederr"] > 0.01


def test_a_suggested_bound_rests_on_exact_figures(db):
    study = study_of(db, {FIFO: None, by_size(1e5): 0.02, by_size(1e4): None})
    answer = query(db, study, "queues = 2 and prederr <= 0.01%")
    ((_, looser),) = answer.relaxations[1].changes
    assert query(db, study, "queues = 2 and prederr <= p", {"p": looser.value}).best


def test_a_slow_simulation_is_run_only_if_there_is_no_answer_without_it(db, monkeypatch):
    monkeypatch.setattr(querying, "IMPROVING_SECONDS", 0)
    study = study_of(db, {FIFO: None, by_size(1e5): 1})
    answer = query(db, study)
    assert answer.best.config == FIFO
    assert "Point 2 may be better" in answer.notices[0]
    assert query(db, study, "queues = 2").best.exact


def test_no_best_is_named_on_sampled_figures_alone(db, monkeypatch):
    monkeypatch.setattr(querying, "MAX_MEASUREMENTS", 1)
    study = study_of(db, {by_size(1e4): 0.001, by_size(1e5): 0.001})
    answer = query(db, study, "prederr <= 0.01%")
    assert (answer.best, answer.match_count) == (None, 1)
    assert "sampled figures only" in answer.notices[0]


def test_noisy_estimates_are_blamed_in_a_real_study(db):
    noisy = Settings(gpus=16, estimates="noisy")
    study = optimize(db, JOBS, noisy, SearchOptions(evaluations=12)).study
    answer = query(db, study, "prederr <= 5%")
    assert answer.best is None
    assert "estimates alone" in answer.notices[0]
    assert answer.schederr.best.metrics["avg_schederr"] <= 5
    assert answer.schederr.best.holdout
