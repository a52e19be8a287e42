"""Answers from figures that each test chooses. Point ids count from 1."""

import pytest

from queuetune.base.errors import ConflictError
from queuetune.storage.database import Database
from queuetune.usecases.fronts.query import query
from tests.support.studies import STARVING, figures, finished_study, new_study


@pytest.fixture
def db():
    with Database() as database:
        yield database


def point(jct, prederr, fairness=0.9, **more):
    return figures(avg_jct=jct, avg_prederr=prederr, avg_fairness=fairness, **more)


def ids(points):
    return [each.id for each in points]


def test_the_best_match_has_the_lowest_jct_unless_a_goal_is_given(db):
    points = [point(100, 9), point(400, 1, 0.95), point(200, 5, 0.8), point(150, 2, 0.7)]
    study = finished_study(db, points)
    answer = query(db, study, "prederr ≤ 5% and fairness ≥ θ", {"θ": 0.8})
    assert (answer.best.id, ids(answer.matches)) == (3, [3, 2])
    assert (answer.match_count, answer.considered, answer.holds_out) == (2, 4, None)
    assert answer.all_required
    assert query(db, study, "jct < 300 minimize prederr").best.id == 4
    assert query(db, study, maximize="fairness").best.id == 2
    assert not query(db, study, "jct < 300 or prederr < 2").all_required


def test_a_tie_goes_to_the_lower_jct_and_then_to_fewer_queues(db):
    points = [point(200, 1, queues=2), point(100, 1, queues=5), point(100, 1, queues=3)]
    assert ids(query(db, finished_study(db, points), "minimize prederr").matches) == [3, 2, 1]


def test_a_dominated_point_may_be_the_only_match(db):
    study = finished_study(db, [point(100, 1, queues=8), point(300, 4, queues=2)], front=[0])
    answer = query(db, study, "queues <= 3")
    assert (answer.best.id, answer.best.on_front, answer.front_matches) == (2, False, ())
    assert query(db, study).front_matches == (1,)


def test_a_point_that_lacks_a_metric_never_matches(db):
    study = finished_study(db, [figures(avg_jct=1), point(2, 1)])
    for text in ("not prederr > 5", "prederr != 5", "jct < 9 or prederr < 5", "minimize prederr"):
        assert ids(query(db, study, text).matches) == [2]


def test_unstable_points_are_left_out(db):
    study = finished_study(db, [point(10, 1, verdict=STARVING), point(100, 1)])
    assert ids(query(db, study).matches) == [2]
    answer = query(db, study, "jct < 50")
    assert (answer.best, ids(answer.nearest)) == (None, [2])
    assert "break the stability constraint" in answer.notices[0]


def test_a_study_with_no_stable_point_says_so(db):
    answer = query(db, finished_study(db, [point(10, 1, verdict=STARVING)]))
    assert (answer.best, answer.nearest, answer.relaxations) == (None, (), ())
    assert "Every point breaks" in answer.notices[0]


def test_matches_are_paged_and_counted_in_full(db):
    study = finished_study(db, [point(100 - n, 1) for n in range(25)])
    answer = query(db, study, limit=10, offset=20)
    assert (answer.best.id, ids(answer.matches), answer.match_count) == (25, [5, 4, 3, 2, 1], 25)
    assert len(answer.front_matches) == 25


@pytest.mark.parametrize(("later", "holds"), [(8, False), (5, True)])
def test_the_held_out_jobs_test_the_best_match_but_do_not_choose_it(db, later, holds):
    searched = [point(100, 4), point(200, 3), point(300, 2)]
    study = finished_study(db, searched, [point(900, later), point(190, 4), point(90, 3)])
    answer = query(db, study, "prederr <= 5%")
    assert (ids(answer.matches), answer.holds_out) == ([1, 2, 3], holds)
    assert ("where it has avg_prederr 8%" in " ".join(answer.notices)) == (not holds)


def test_a_relative_bound_holds_if_the_baseline_slows_down_too(db):
    baselines = {"easy": (point(200, 0), point(2000, 0))}
    study = finished_study(db, [point(100, 1)], [point(900, 1)], baselines=baselines)
    assert query(db, study, "jct <= 0.5x easy").holds_out
    assert not query(db, study, "jct <= 100").holds_out


def test_no_match_gives_the_least_change_of_each_bound(db):
    points = [point(7000, 6.123), point(7300.4, 4), point(9000, 1), point(100, 90)]
    study = finished_study(db, points)
    answer = query(db, study, "jct <= 2h and prederr < 5%")
    assert (answer.best, answer.matches, ids(answer.nearest)) == (None, (), [2, 1, 3])
    assert [each.message for each in answer.relaxations] == [
        "With avg_jct ≤ 2h 1min 41s, point 2 would match.",
        "With avg_prederr ≤ 6.13%, point 1 would match.",
    ]
    assert query(db, study, "avg_jct ≤ 2h 1min 41s and prederr < 5%").best.id == 2
    assert query(db, study, "jct <= 2h and avg_prederr ≤ 6.13%").best.id == 1


def test_if_no_single_change_helps_several_are_given(db):
    study = finished_study(db, [point(200, 8, 0.7777), point(900, 9, 0.5)])
    answer = query(db, study, "not fairness < 0.8 and (jct <= 10 or prederr <= 7) and jct < 1h")
    (relaxation,) = answer.relaxations
    assert relaxation.message == (
        "With avg_fairness ≥ 0.777 and avg_prederr ≤ 8%, point 1 would match."
    )
    assert [(old.value, new.value) for old, new in relaxation.changes] == [(0.8, 0.777), (7, 8)]


def test_a_bound_that_the_estimates_put_out_of_reach_is_answered_for_schederr(db):
    points = [point(900, 40, avg_schederr=0), point(300, 45, avg_schederr=4)]
    study = finished_study(db, [*points, point(100, 60, avg_schederr=20)])
    answer = query(db, study, "prederr <= θ and fairness >= 0.8", {"θ": "5%"})
    assert answer.best is None
    assert "estimates alone put avg_prederr ≤ 5% out of reach" in answer.notices[0]
    assert "the lowest is 40%" in answer.notices[0]
    assert answer.schederr.reading.startswith("avg_schederr ≤ 5% and avg_fairness")
    assert answer.schederr.best.id == 2
    assert query(db, study, "prederr <= 50% and jct < 10").schederr is None


def test_exact_estimates_are_never_blamed(db):
    study = finished_study(db, [point(900, 8, avg_schederr=8)])
    answer = query(db, study, "prederr <= 5%")
    assert (answer.schederr, answer.notices) == (None, ())


def test_a_study_with_nothing_evaluated_asks_for_patience(db):
    with pytest.raises(ConflictError, match="Ask again in a moment"):
        query(db, new_study(db).id)
