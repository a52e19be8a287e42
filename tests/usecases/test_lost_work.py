"""A raised cap that cuts waits, and makes a preemptible QOS lose more work."""

import re
from dataclasses import replace

import numpy as np
import pytest

import queuetune
from queuetune.simulator.simulator import Simulator

HOUR, DAYS = 3600, 60
SETTINGS = queuetune.Settings.parse(
    {
        "site": {
            "nodes": [{"count": 1, "gpus": 8}],
            "qos": {"normal": {"preempts": ["spare"], "user": {"gpus": 4}}, "spare": {}},
        }
    }
)
RAISED = queuetune.Config(site={"qos": {"normal": {"user": {"gpus": 8}}}})


@pytest.fixture(scope="module")
def history():
    """Each day, a burst of ana's meets a job of bo's. Every third day, cy preempts it anyway."""
    rows = []
    for day in range(DAYS):
        rows.append((24 * day, 4, 3, "bo", "spare"))
        rows += [(24 * day + 1, 1, 4, "ana", "normal")] * 8
        rows += [(24 * day + 1.5, 1, 0.5, "cy", "normal")] * (day % 3 == 0)
    submit, gpus, hours, user, qos = map(np.array, zip(*rows, strict=True))
    jobs = queuetune.Workload.from_columns(
        submit * HOUR, gpus, duration=hours * HOUR, time_limit=hours * HOUR, user=user, qos=qos
    )
    return replace(jobs, recorded_start=Simulator(jobs, SETTINGS).run("today", False).start)


def test_advice_names_the_gain_that_it_passed_over_and_a_bound_that_allows_it(history, tmp_path):
    with queuetune.Database(tmp_path / "q.db") as db:
        options = queuetune.SearchOptions(evaluations=8, vary="caps")
        review = queuetune.review(db, history, SETTINGS, options)
        said = review.advice.passed_over
        assert review.advice.recommendation == "keep"
        assert "raise the user cap of QOS normal" in said
        assert any(said in finding.answer for finding in review.findings)
        again = queuetune.advise(db, review.study, re.search("“(.*)”", said)[1])
        assert (again.recommendation, again.passed_over) == ("change", None)
        export = queuetune.export_point(db, again.point.id, "slurm")
    assert "lost GPU time" in export.files["README.md"]


def test_a_what_if_says_how_much_more_work_is_lost(history):
    configs = {"raised": RAISED, "same": queuetune.Config(site={"backfill": {"depth": 400}})}
    found = queuetune.compare(history, SETTINGS, configs, baselines=[]).what_ifs
    assert "lost to preemption" in " ".join(found["raised"].notices)
    assert not found["same"].notices
