"""The whole job on a site with shared nodes, preemption and reservations."""

from dataclasses import replace

import numpy as np
import pytest

import queuetune
from queuetune.optimizer.advice.contest import Contest
from queuetune.optimizer.advice.harm import bounds_kept, harms
from queuetune.optimizer.advice.wish import Wish
from queuetune.simulator.simulator import Simulator
from tests.support import capped, shared_site
from tests.support.months import recorded
from tests.support.shared_site import SETTINGS, SITE


@pytest.fixture(scope="module")
def history():
    return shared_site.history()


def test_a_review_explains_searches_advises_and_exports(history, tmp_path):
    with queuetune.Database(tmp_path / "q.db") as db:
        review = queuetune.review(db, history, SETTINGS, queuetune.SearchOptions(evaluations=16))
        folder = queuetune.write_review(db, review, tmp_path / "review.html")
        front = queuetune.get_front(db, review.study)
        queuetune.write_report(db, review.study, tmp_path / "report.html")
    assert review.explanation.jobs == np.count_nonzero(history.gpus) < len(history)
    assert review.explanation.stranded_gpus > 0
    assert review.advice.trust.verdict == "good"
    assert review.advice.recommendation == "change"
    assert (folder / "install.sh").exists()
    assert review.capacity.today == 4
    assert 0.8 < review.backtest.scores.coverage < 0.99
    today = next(each for each in front.baselines if each.name == "today")
    assert today.metrics["wasted_gpu_seconds"] > 0


def test_the_rules_matter_and_one_pool_leaves_the_jobs_without_gpus_out(history):
    plain = queuetune.Site.parse({"nodes": [{"count": 4, "gpus": 4}], "priority": SITE.priority})
    found = queuetune.compare(history, SETTINGS, sites={"plain": plain}, baselines=[])
    assert found.what_ifs["today on plain"].gain["avg_wait"].high < 1
    pool = queuetune.simulate(history, queuetune.Settings(gpus=16), "easy")
    assert pool.jobs == np.count_nonzero(history.gpus)


def test_a_change_that_loses_much_more_work_does_harm(history):
    few = SITE.replace(qos=SITE.qos | {"spare": SITE.qos["spare"].replace(total={"jobs": 1})})
    simulator = Simulator(history, SETTINGS.replace(site=few))
    figures = simulator.evaluate("today", False).metrics
    options = queuetune.SearchOptions(objectives=["avg_wait", "avg_jct"])
    contest = Contest(simulator, Wish.of_study(options, simulator.settings, figures), {}, None)
    lifted = queuetune.Config(site={"qos": {"spare": {"total": {"jobs": None}}}})
    assert any("lost to preemption" in clause for clause in harms(contest, contest.enter(lifted)))
    assert not harms(contest, contest.today)
    assert "the GPU time lost to preemption are at most 1.25×" in bounds_kept(contest.wish)

    own = options.replace(preference="wasted_gpu_seconds <= 1000x today")
    contest = Contest(simulator, Wish.of_study(own, simulator.settings, figures), {}, None)
    assert "preemption" not in " ".join(harms(contest, contest.enter(lifted)))
    assert "preemption" not in bounds_kept(contest.wish)


@pytest.mark.parametrize("site", ["given", "fit", "none"])
def test_jobs_without_gpus_change_nothing_where_no_cpus_count(site, tmp_path):
    jobs = recorded(capped.slurm())
    jobs = replace(jobs, cpus=np.full(len(jobs), 4.0))
    twice = jobs.take(np.repeat(np.arange(len(jobs)), 2))
    others = np.arange(len(twice)) % 2 == 0
    mixed = replace(
        twice, gpus=np.where(others, 0, twice.gpus), partition=np.where(others, "cpu", "")
    )
    mixed = replace(
        mixed, job_id=np.where(others, "c", twice.job_id), user=np.where(others, "zed", twice.user)
    )
    settings = capped.settings_on(capped.slurm())
    asked = {} if site == "given" else {"site": site}
    settings = settings.replace(site=None) if asked else settings

    def outcome(history, name):
        with queuetune.Database(tmp_path / name) as db:
            options = queuetune.SearchOptions(evaluations=4)
            review = queuetune.review(db, history, settings, options, **asked)
            point = queuetune.get_front(db, review.study).front[0]
            export = queuetune.export_point(
                db, point.id, "slurm", queuetune.ExportOptions(force=True)
            )
        return review.findings, review.explanation, point.metrics, export.warnings

    assert outcome(mixed, "mixed.db") == outcome(jobs, "alone.db")
