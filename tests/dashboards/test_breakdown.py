"""The figures behind a point's tables and plots."""

import math

import numpy as np
import pytest

from queuetune.dashboards.breakdown import Breakdown, Gain, JobResults, gain_table, queue_rows
from queuetune.dashboards.point_parts import breakdown_part, describe_gain, spread_figure
from queuetune.simulator.experiments.timeline import Timeline
from queuetune.simulator.model.config import Config
from queuetune.storage.database import Database
from queuetune.usecases.fronts.breakdown import point_breakdown
from queuetune.usecases.fronts.results import get_front


def results(jct, prederr=(0, 0, 0, 0), weights=(1, 1, 1, 1)):
    return JobResults(*(np.array(column, dtype=float) for column in (jct, prederr, weights)))


def four_jobs(ours, baseline):
    queues = [{"weight": 6, "max_size": 60}, {"weight": 1, "max_gpus": 1}, {"weight": 1}]
    return Breakdown(
        config=Config.parse({"queues": queues}),
        gpus=np.array([1.0, 1, 3, 4]),
        gpu_seconds=np.array([40.0, 60, 400, 1500]),
        queue=np.array([0, 0, 2, 2]),
        results=ours,
        baselines={"fcfs": baseline},
        timeline=Timeline(np.array([0.0, 1]), np.zeros((3, 2)), np.zeros((3, 2))),
    )


def test_queues_and_gains_of_a_case_worked_by_hand():
    ours = results([40, 60, 900, 500], [0, 8, math.nan, 5], [3, 1, 0, 2])
    breakdown = four_jobs(ours, results([400, 600, 300, 501]))
    assert [
        (row.gets, row.jobs, row.work_share, row.avg_jct, row.avg_prederr)
        for row in queue_rows(breakdown)
    ] == [
        ("75% of the cluster", 2, 0.05, 50, 2),
        ("12.5% of the cluster", 0, 0, None, None),
        ("12.5% of the cluster", 2, 0.95, 700, 5),
    ]

    table = gain_table(breakdown, "fcfs")
    assert (table.sooner, table.later, table.widths) == (0.5, 0.25, ["1 GPU", "3–4 GPUs"])
    assert {
        size: [gain and describe_gain(gain)[0] for gain in row] for size, row in table.rows.items()
    } == {
        "up to 1 min": ["10× sooner", None],
        "1 to 10 min": [None, "3× later"],
        "10 to 60 min": [None, "same"],
    }


def test_jobs_that_never_end_or_were_never_predicted_are_shown_as_such():
    unpredicted = results([math.inf, 1, 1, 0], [math.nan] * 4, [0] * 4)
    html = breakdown_part(four_jobs(unpredicted, results([1, 1, math.inf, 1])))
    assert "never end" in html
    assert "now end" in html
    assert describe_gain(Gain(1, 100, 105))[0] == "1.05× sooner"
    assert describe_gain(Gain(1, 519_271.5, 1))[0] == "over 100× later"


def test_a_distribution_weighs_a_sample_and_stays_short_of_jobs_that_never_end():
    sampled = results([1, 1, 1, 1], [1, 100, math.nan, math.inf], [6, 2, 0, 2])
    unpredicted = results([1, 1, 1, 1], [math.nan] * 4, [0] * 4)
    (trace,) = spread_figure(four_jobs(sampled, unpredicted), "prederr", "Error", floor=1)["data"]
    assert (trace["x"][0], trace["x"][-1]) == (1, 100)
    assert (trace["y"][0], trace["y"][-2], trace["y"][-1]) == (60, 60, 80)


def test_a_breakdown_adds_up_to_the_stored_figures(study_url):
    with Database(study_url) as db:
        front = get_front(db, 1)
        point = front.front[0]
        breakdown = point_breakdown(db, point)
    rows = [row for row in queue_rows(breakdown) if row.jobs]
    assert len(rows) > 1
    for metric in ("avg_jct", "avg_prederr"):
        mean = sum(row.job_share * getattr(row, metric) for row in rows)
        assert mean == pytest.approx(point.metrics[metric])
    assert {name: one.jct.mean() for name, one in breakdown.baselines.items()} == pytest.approx(
        {baseline.name: baseline.metrics["avg_jct"] for baseline in front.baselines}
    )
