"""A query simulates the points that its answer would rest on."""

import time
from itertools import count

import pytest

from queuetune.base.errors import ConflictError, NotFoundError
from queuetune.optimizer.findings import FoundPoint
from queuetune.optimizer.options import SearchOptions
from queuetune.simulator.experiments import budgets
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.settings import Settings
from queuetune.storage import points
from queuetune.storage.database import Database
from queuetune.storage.ownership import Ownership
from queuetune.storage.workloads import add_workload
from queuetune.traces import generate
from queuetune.usecases.fronts import measuring
from queuetune.usecases.fronts import query as querying
from queuetune.usecases.fronts.query import query
from queuetune.usecases.fronts.results import get_point
from queuetune.usecases.optimize import optimize
from queuetune.usecases.searching.studies import create_study, delete_study, get_study, study_split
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
    found = []
    for number, (config, claim) in enumerate(claims.items()):
        figures = study_split(db, study).search.evaluate(config)
        if claim is not None:
            figures = figures.replace(exact=False, metrics=figures.metrics | {"avg_prederr": claim})
        found.append(FoundPoint(number=number, config=config, evaluation=figures))
    ownership = Ownership(db, study, 1)
    ownership.commit(step(found, front=[0]))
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
    assert points.get_point(db, 1).holdout is None


def test_a_point_that_the_search_did_not_check_is_shown_with_its_held_out_verdict(db):
    study = study_of(db, {FIFO: None}, holdout=0.3)
    assert get_point(db, 1).holdout_verdict == study_split(db, study).holdout.evaluate(FIFO).verdict


@pytest.mark.parametrize("holdout", [0, 0.3])
def test_the_answer_is_the_same_whatever_was_asked_before(db, holdout):
    """The search's sample is unfair to the fastest point, as another query finds out."""
    study = study_of(db, {FIFO: None, by_size(1e5): 900, by_size(1e4): 1}, holdout)
    first = query(db, study, "prederr <= 500% and queues <= 2", limit=3)
    assert query(db, study, "prederr <= 1000% maximize prederr").best
    assert points.get_point(db, 2).metrics["avg_prederr"] < 500
    assert query(db, study, "prederr <= 500% and queues <= 2", limit=3) == first


def test_the_answer_is_the_same_however_slow_the_machine(db, monkeypatch):
    study = study_of(db, {FIFO: None, by_size(1e5): 1}, holdout=0.3)
    monkeypatch.setattr(time, "monotonic", count(step=1000).__next__)
    assert query(db, study, "prederr <= 500%").best.config == by_size(1e5)


def test_a_study_that_is_deleted_during_a_question_is_not_found(db):
    inquiry = measuring.Inquiry(db, study_of(db, {FIFO: None}))
    delete_study(db, inquiry.study.id)
    with pytest.raises(NotFoundError):
        inquiry.points([1])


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
    monkeypatch.setattr(querying, "MOST_SETTLED_TO_IMPROVE", 0)
    study = study_of(db, {FIFO: None, by_size(1e5): 1})
    answer = query(db, study, "prederr <= 500%")
    assert answer.best.config == FIFO
    assert "Point 2 may be better" in answer.notices[0]
    assert query(db, study, "queues = 2").best.exact


def test_no_best_is_named_on_sampled_figures_alone(db, monkeypatch):
    monkeypatch.setattr(querying, "MOST_SETTLED", 1)
    study = study_of(db, {by_size(1e4): 0.001, by_size(1e5): 0.001})
    answer = query(db, study, "prederr <= 0.01%")
    assert (answer.best, answer.match_count) == (None, 1)
    assert "own figures only" in answer.notices[0]


def test_noisy_estimates_are_blamed_in_a_real_study(db):
    noisy = Settings(gpus=16, estimates="noisy")
    study = optimize(db, JOBS, noisy, SearchOptions(evaluations=12)).study
    answer = query(db, study, "prederr <= 5%")
    assert answer.best is None
    assert "estimates alone" in answer.notices[0]
    assert answer.schederr.best.metrics["avg_schederr"] <= 5
    assert answer.schederr.best.holdout


def test_a_bound_that_needs_no_prediction_is_settled_without_any(db):
    study = study_of(db, {FIFO: None, by_size(1e5): 1}, holdout=0.3)
    answer = query(db, study, "jct <= 100d")
    stored = points.get_point(db, answer.best.id)
    assert (stored.exact, stored.holdout) == (False, None)
    assert "avg_prederr" in answer.best.holdout


def test_predictions_that_cost_too_much_are_sampled_and_labelled(db, monkeypatch):
    monkeypatch.setattr(budgets, "CLOSE", 600)
    jobs = generate("training", jobs=2000, gpus=16, load=0.7)
    options = SearchOptions(evaluations=12, time_limit=600)
    study = create_study(db, add_workload(db, jobs).id, Settings(gpus=16), options, owner=1).id
    guess = study_split(db, study).search.evaluate(by_size(1e5), False).replace(exact=False)
    guess = guess.replace(metrics=guess.metrics | {"avg_prederr": 1})
    Ownership(db, study, 1).commit(
        step([FoundPoint(number=0, config=by_size(1e5), evaluation=guess)])
    )
    answer = query(db, study, "prederr <= 1000%")
    assert not answer.best.exact
    assert answer.best.standard_errors["avg_prederr"] > 0
    assert any("with a standard error of" in notice for notice in answer.notices)
    revision = get_study(db, study).revision
    assert query(db, study, "prederr <= 1000%") == answer
    assert get_study(db, study).revision == revision


def test_wrong_estimates_are_searched_on_schederr_and_returned_points_have_prederr(db):
    noisy = Settings(gpus=16, estimates="noisy")
    front = optimize(db, JOBS, noisy, SearchOptions(evaluations=30))
    assert front.objectives == ("avg_jct", "avg_schederr", "avg_fairness")
    behind = min({*range(3, 31)} - {point.id for point in front.front})
    assert "avg_prederr" not in points.get_point(db, behind).metrics
    matches = query(db, front.study, "schederr <= 1000%", limit=3).matches
    split = study_split(db, front.study)
    for point in (*front.front, *matches, get_point(db, behind)):
        assert point.metrics == pytest.approx(split.search.evaluate(point.config).metrics)


def test_objectives_that_are_given_stay_even_if_they_are_the_defaults(db):
    noisy, workload = Settings(gpus=16, estimates="noisy"), add_workload(db, JOBS).id
    usual = ("avg_jct", "avg_prederr", "avg_fairness")
    assert (
        create_study(db, workload, noisy, SearchOptions(objectives=usual)).options.objectives
        == usual
    )
    assert create_study(db, workload, Settings(gpus=16)).options.objectives == usual
    # A client sends every field, so the default must survive being written out.
    changed = SearchOptions.parse(SearchOptions(seed=2).model_dump())
    assert changed.objectives is None
    assert "avg_schederr" in create_study(db, workload, noisy, changed).options.objectives


def test_answers_say_when_they_rest_on_exact_run_times(db):
    for estimates in (None, "noisy"):
        front = optimize(
            db, JOBS, Settings(gpus=16, estimates=estimates), SearchOptions(evaluations=12)
        )
        for notices in (front.notices, query(db, front.study).notices):
            assert any("rest on exact run times" in each for each in notices) == (not estimates)


def test_a_budget_too_small_for_a_front_names_the_remedy_and_offers_nothing(db):
    front = optimize(db, JOBS, Settings(gpus=16), SearchOptions(evaluations=1))
    assert front.highlights == {}
    assert any(f"queuetune resume {front.study}" in warning for warning in front.warnings)
    with pytest.raises(ConflictError, match="nothing but arrival order"):
        query(db, front.study)
