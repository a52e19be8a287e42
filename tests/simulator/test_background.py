"""Jobs that compete for GPUs, but are not scored."""

from dataclasses import replace

import numpy as np
import pytest

from queuetune.base.errors import InputError
from queuetune.simulator.estimates.run_times import learned_durations
from queuetune.simulator.experiments.holdout import split
from queuetune.simulator.experiments.sampling import run_within
from queuetune.simulator.experiments.timeline import timeline
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator

POOL = Settings(gpus=4, mode="gang")


def busy(count=600):
    """Every third job is background."""
    rng = np.random.default_rng(0)
    return Workload.from_columns(
        np.cumsum(rng.exponential(60, count)),
        rng.choice([1, 2, 4], count),
        duration=rng.exponential(120, count),
        background=np.arange(count) % 3 == 0,
    )


def test_background_jobs_hold_gpus_but_count_in_no_figure():
    jobs = Workload.from_columns(
        [0, 10, 20, 30], [4] * 4, duration=[100, 10, 1000, 10], background=[1, 0, 1, 0]
    )
    simulator = Simulator(jobs, POOL)
    run = simulator.run("easy")
    assert run.start[run.scored].tolist() == [100, 1110]
    assert (run.scored_count, run.prediction_weight.tolist()) == (2, [0, 1, 0, 1])
    evaluation = simulator.measure(run)
    assert (evaluation.metrics["avg_wait"], evaluation.metrics["max_jct"]) == (585, 1090)
    assert (evaluation.exact, evaluation.predicted_jobs) == (True, 2)
    assert timeline(simulator, "easy").times[[0, -1]].tolist() == [10, 30]


def test_samples_stand_for_the_scored_jobs_alone():
    jobs = busy()
    simulator = Simulator(jobs, POOL)
    weights = run_within(simulator, "easy", 1).run.prediction_weight
    assert not weights[jobs.background].any()
    assert weights.sum() == pytest.approx(400)
    assert np.count_nonzero(weights) < 400


def test_a_split_counts_scored_jobs_and_keeps_the_marks():
    jobs = busy()
    parts = split(jobs, POOL, 0.3)
    assert [part.scored_count for part in parts.parts] == [280, 120]
    assert len(parts.whole) == 600
    assert parts.search.workload.background[parts.search.scored.stop :].sum() == 60
    ids = [jobs.job_id[part.run("easy", False).scored] for part in parts.parts]
    assert np.concatenate(ids).tolist() == jobs.foreground.job_id.tolist()
    again = Simulator(replace(jobs, noise=np.zeros(600)), POOL, parts.holdout.scored)
    assert again.evaluate("easy") == parts.holdout.evaluate("easy")


def test_a_backlog_of_background_jobs_is_no_starvation():
    count = 400
    wide = np.arange(count) % 4 == 0
    jobs = Workload.from_columns(
        10.0 * np.arange(count), np.where(wide, 4, 1), duration=np.where(wide, 100, 15)
    )
    verdicts = [
        Simulator(each, POOL).evaluate("greedy-srpt", False).verdict
        for each in (jobs, replace(jobs, background=wide))
    ]
    assert [verdict.groups for verdict in verdicts] == [("4-GPU jobs",), ()]


@pytest.mark.parametrize("settings", [POOL, Settings(gpus=4, site=Site(gpus=4))])
def test_a_background_job_that_can_never_start_stops_nothing(settings):
    jobs = Workload.from_columns([0, 1], [8, 1], duration=[100, 10], background=[1, 0])
    simulator = Simulator(jobs, settings)
    assert simulator.workload.gpus.tolist() == [1]
    assert "Dropped 1 job, unscored, that could never start." in simulator.notices
    assert Simulator(jobs, settings.replace(too_wide="clip")).workload.gpus.tolist() == [4, 1]


def test_background_alone_is_refused():
    with pytest.raises(InputError, match="No job is left to score"):
        Simulator(Workload.from_columns([0], [1], duration=[1], background=[1]), POOL)


@pytest.mark.parametrize("last_user", ["ada", "bob"], ids=["own runs", "the median"])
def test_history_learns_nothing_from_a_run_that_was_cut_short(last_user):
    jobs = Workload.from_columns(
        [0, 1000, 2000],
        [1, 1, 1],
        duration=[500, 7, 500],
        user=["ada", "ada", last_user],
        background=[0, 1, 0],
        cut_short=[0, 1, 0],
    )
    run = Simulator(jobs, POOL.replace(estimates="history")).run("easy")
    assert run.predicted_finish[-1] == 2500


def test_learned_run_times_ignore_runs_that_were_cut_short():
    cut = np.arange(300) % 3 > 0
    jobs = Workload.from_columns(
        1000.0 * np.arange(300), np.ones(300), duration=np.where(cut, 7, 500), cut_short=cut
    )
    assert learned_durations(jobs)[-50:].tolist() == [500] * 50
