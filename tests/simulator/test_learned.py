from unittest.mock import Mock

import numpy as np
import pytest
from sklearn.tree import ExtraTreeRegressor

from queuetune.base.errors import InputError
from queuetune.simulator.analysis import accuracy
from queuetune.simulator.estimates import forest, run_times
from queuetune.simulator.estimates.record import Events
from queuetune.simulator.estimates.run_times import given_elapsed, learned_durations
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator
from queuetune.traces import read_trace
from tests.support.histories import GPUS, LIMIT, USUAL_RUN, another_future, habits


@pytest.fixture(scope="module")
def history():
    return habits(400)


def test_each_users_habit_is_learned_within_the_limit(history):
    learned = learned_durations(history)
    usual = np.array([USUAL_RUN[user] for user in history.user])
    assert (learned[:50] == LIMIT).all()
    assert (learned <= LIMIT).all()
    assert np.mean(np.abs(np.log(learned / usual))[250:] < 0.2) > 0.7


def test_no_run_time_is_learned_from_the_future(history, monkeypatch):
    moment = history.submit_time[300] + 0.5
    before = learned_durations(history)
    monkeypatch.setattr(run_times, "_learned", {})
    after = learned_durations(another_future(history, moment))
    assert before[:301].tolist() == after[:301].tolist()
    assert before[301:320].tolist() != after[301:320].tolist()


def test_a_workload_is_learned_once_and_always_alike(history, monkeypatch):
    first = learned_durations(history)
    monkeypatch.setattr(run_times, "_learned", {})
    assert learned_durations(history).tolist() == first.tolist()
    monkeypatch.delattr(run_times, "grow")
    assert learned_durations(history.take(slice(None))).tolist() == first.tolist()


@pytest.mark.parametrize("known", [60, 252, 300])
def test_a_history_goes_on_from_what_was_learned_of_its_start(history, monkeypatch, known):
    monkeypatch.setattr(run_times, "_learned", {})
    anew = learned_durations(history)
    monkeypatch.setattr(run_times, "_learned", {})
    learned_durations(history.take(slice(known)))
    monkeypatch.setattr(run_times, "fit_run_times", fits := Mock(wraps=run_times.fit_run_times))
    assert learned_durations(history).tolist() == anew.tolist()
    stages = run_times.stages(len(history), run_times._GROWTH)
    assert fits.call_count == sum(stage.stop > known for stage in stages)


def test_limits_schedule_and_learned_run_times_predict_by_default(history):
    simulator = Simulator(history, Settings(gpus=GPUS))
    assert (simulator.settings.estimates, simulator.settings.predict_on) == ("limit", "learned")
    on_limits = Simulator(history, Settings(gpus=GPUS, estimates="limit")).evaluate("easy").metrics
    learned = simulator.evaluate("easy").metrics
    assert learned["avg_jct"] == on_limits["avg_jct"]
    assert learned["within_2x"] > on_limits["within_2x"] + 0.1
    assert learned["typical_error"] < on_limits["typical_error"]


def test_jobs_are_scheduled_on_learned_run_times_only_where_the_router_has_them(history):
    sizes = Simulator(history, Settings(gpus=GPUS, estimates="learned")).sizes
    assert sizes.tolist() == (learned_durations(history) * history.gpus).tolist()
    with pytest.raises(InputError, match="sees only what a job states"):
        Settings.parse({"gpus": GPUS, "estimates": "learned", "target": "slurm"})


def test_jobs_with_no_limit_and_no_history_are_still_predicted():
    workload = Workload.from_columns([0, 50], [1, 1], duration=[10, 10])
    run = Simulator(workload, Settings(gpus=1, estimates="learned")).run("fcfs")
    assert run.predicted_finish.tolist() == [3600, 60]


def test_easy_predicts_better_than_on_limits_on_a_real_history(shared):
    workload = read_trace(shared / "data/sites/kth-sp2.swf").workload.take(slice(4000))
    learned, limit = (
        Simulator(workload, Settings(gpus=100, predict_on=source)).evaluate("easy").metrics
        for source in (None, "limit")
    )
    assert learned["avg_prederr"] < limit["avg_prederr"]


def test_a_running_job_keeps_the_outcomes_that_it_has_not_outlived():
    outcomes = np.tile([10.0, 10, 10, 1000, 2000], (4, 1))
    elapsed, limit = np.array([0, 20, 3000, 7215.0]), np.array([7200, 7200, 7200, 7200.0])
    found = given_elapsed(outcomes, elapsed, limit, np.array([0.5, 0.9]))
    assert found.tolist() == [[10, 2000], [2000, 2000], [4500, 7260], [7275, 7275]]


def test_accuracy_survives_one_odd_job():
    actual, predicted = np.array([5.0, 4000, 4000, 1e5]), np.array([50.0, 3000, 1000, 1e-6])
    assert accuracy.within_2x(actual, predicted).tolist() == [True, True, False, False]
    assert accuracy.typical_error(actual, predicted) == 2000
    assert accuracy.pinball(np.array([1e3, 1e4]), np.array([1e4, 1e3])) == pytest.approx(
        np.log(10) / 2
    )


@pytest.mark.parametrize("seed", range(5))
def test_events_are_those_that_a_plain_search_finds(seed):
    rng = np.random.default_rng(seed)
    group, values = rng.integers(4, size=40), rng.integers(99, size=40).astype(float)
    times = rng.choice([*range(10), np.inf], 40)
    asked, moments = rng.integers(5, size=30), rng.integers(11, size=30).astype(float)
    events = Events(group, times, asked, moments)
    for row in range(30):
        seen = [job for job in range(40) if group[job] == asked[row] and times[job] < moments[row]]
        seen = values[sorted(seen, key=lambda job: times[job])[::-1]]
        assert (events.count[row], events.total(values)[row]) == (len(seen), seen.sum())
        np.testing.assert_equal(events.latest(values, 3)[row], [*seen, *[np.nan] * 3][:3])


def test_neighbours_share_a_leaf_of_the_librarys_own_tree(monkeypatch):
    trees, fit = [], ExtraTreeRegressor.fit
    monkeypatch.setattr(
        ExtraTreeRegressor, "fit", lambda *a, **k: trees.append(a[0]) or fit(*a, **k)
    )
    rng = np.random.default_rng(0)
    features, asked = (rng.random((rows, 4), np.float32) for rows in (300, 50))
    neighbours = forest.grow(features, features[:, :2].astype(float)).neighbours(asked)
    for column in range(forest.NEIGHBOURS):
        tree = trees[column % forest.TREES]
        assert tree.apply(features[neighbours[:, column]]).tolist() == tree.apply(asked).tolist()
