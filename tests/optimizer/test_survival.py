"""NSGA-II's survival, on points that tie and points that are equal."""

import subprocess
import sys

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from moocore import pareto_rank

from queuetune.optimizer.engines.nsga2 import survivors


def surviving(costs, size):
    kept = survivors(np.arange(len(costs)), np.array(costs, float), size, np.random.default_rng(0))
    return kept.get("X")[:, 0], kept.get("crowding")


@settings(max_examples=300)
@given(st.integers(0, 2**32), st.integers(2, 4), st.integers(1, 5), st.booleans())
def test_the_best_fronts_survive_whatever_ties(seed, objectives, levels, one_front):
    rng = np.random.default_rng(seed)
    costs = rng.integers(levels, size=(rng.integers(1, 80), objectives)).astype(float)
    if one_front:
        costs[:, 0] = rng.integers(40, size=len(costs))
        costs[:, 1] = -costs[:, 0]
    size = 10 * objectives
    rows, crowding = surviving(costs, size)
    assert len(set(rows)) == len(rows) == min(size, len(costs))
    assert (crowding >= 0).all()
    rank = pareto_rank(costs)
    assert rank[rows].max() <= np.delete(rank, rows).min(initial=len(costs))
    assert (costs[rows].min(axis=0) == costs.min(axis=0)).all()


def test_of_two_close_neighbours_only_one_goes():
    places = np.array([0, 4.9, 5, 5.1, 5.2, 9.9, 10])
    rows, _ = surviving(np.column_stack([places, -places]), 3)
    first, middle, last = sorted(places[rows])
    assert (first, round(middle), last) == (0, 5, 10)


def test_a_search_whose_points_tie_ends_well(shared):
    """In a process of its own, since the fault that it guards against is a segmentation fault."""
    trace = shared / "data/cases/tied_objectives.csv"
    search = ["optimize", trace, "--gpus", "17", "--evaluations", "2000", "--workers", "1"]
    ended = subprocess.run([sys.executable, "-m", "queuetune", *search], capture_output=True)
    assert ended.returncode == 0, ended.stderr
