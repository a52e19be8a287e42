"""A point that either part of a study rules out is shown, but never recommended."""

import csv
import io

import pytest

from queuetune.storage.database import Database
from queuetune.usecases.fronts.query import query
from queuetune.usecases.fronts.results import front_csv, get_front
from tests.support.studies import STARVING, figures, finished_study


@pytest.fixture
def db():
    with Database() as database:
        yield database


def at(jct, prederr, verdict=None):
    return figures(verdict, avg_jct=jct, avg_prederr=prederr, avg_fairness=0.5)


@pytest.fixture
def study(db):
    """Points 1 and 2 beat point 3 everywhere, but starve the held-out jobs."""
    searched = [at(100, 4), at(200, 1), at(300, 8)]
    return finished_study(db, searched, [at(100, 4, STARVING), at(200, 1, STARVING), at(300, 8)])


def test_no_highlight_is_ruled_out(db, study):
    front = get_front(db, study)
    assert front.highlights == {"fastest": 3, "balanced": 3, "predictable": 3}
    assert "2 of the front's 3 points are ruled out" in front.warnings[0]


def test_a_baseline_that_cannot_be_plotted_is_named(db):
    predicted = figures(avg_jct=300, avg_prederr=1, avg_schederr=1)
    baselines = {"easy": (predicted, None), "saf": (figures(avg_jct=90), None)}
    front = get_front(db, finished_study(db, [at(100, 4)], baselines=baselines))
    (said,) = [warning for warning in front.warnings if "too slow" in warning]
    assert said.endswith("simulate --study 1 --policy saf --predict-all")


def test_no_match_nearest_point_or_relaxation_is_ruled_out(db, study):
    assert [point.id for point in query(db, study).matches] == [3]
    answer = query(db, study, "prederr <= 5%")
    assert (answer.best, answer.considered) == (None, 1)
    assert (
        [point.id for point in answer.nearest] == [each.point for each in answer.relaxations] == [3]
    )
    assert "Left out: 2" in answer.notices[0]


def test_the_csv_has_the_held_out_verdict(db, study):
    rows = csv.DictReader(io.StringIO(front_csv(get_front(db, study))))
    assert [(row["holdout_verdict"], row["ruled_out"]) for row in rows] == [
        ("starvation", "True"),
        ("starvation", "True"),
        ("stable", "False"),
    ]


@pytest.mark.parametrize("searched", [None, STARVING])
def test_nothing_is_offered_when_every_point_is_ruled_out(db, searched):
    study = finished_study(db, [at(100, 4, searched)], [at(100, 4, STARVING)])
    front, answer = get_front(db, study), query(db, study, "prederr <= 1%")
    assert (front.highlights, answer.best, answer.nearest, answer.relaxations) == ({}, None, (), ())
    for said in (front.warnings[0], answer.notices[0]):
        assert "none can be recommended" in said


@pytest.mark.parametrize(
    ("verdicts", "expected"),
    [
        ({"fcfs": None, "easy": None, "greedy-srpt": None}, "easy"),
        ({"fcfs": None, "easy": STARVING}, "fcfs"),
        ({"fcfs": STARVING, "saf": None, "greedy-srpt": None}, None),
        ({"easy": None, "today": None}, "today"),
    ],
)
def test_gains_are_stated_against_what_an_operator_could_be_running(db, verdicts, expected):
    jct = {"fcfs": 1300, "today": 500, "easy": 120, "saf": 80, "greedy-srpt": 50}
    baselines = {
        name: (at(jct[name], 0), at(jct[name], 0, later)) for name, later in verdicts.items()
    }
    assert (
        get_front(db, finished_study(db, [at(100, 4)], baselines=baselines)).reference == expected
    )
