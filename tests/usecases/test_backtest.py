import csv
from dataclasses import replace

import numpy as np
import pytest

import queuetune
from queuetune.base.errors import InputError
from queuetune.scheduler.predictions import calibration, walk
from queuetune.scheduler.runs import recorded_runs
from queuetune.simulator.estimates.assumptions import LIMIT_GRACE
from queuetune.simulator.model.workload import Workload
from queuetune.usecases import backtest as backtesting
from tests.support.histories import GPUS, LIMIT, another_future, habits

PREDICTED = ("predicted_start", "predicted_finish", "p90_start", "p90_finish")
FAIR_SHARE = {"gpus": GPUS, "priority": {"age": 1000, "fair_share": 1000}}


@pytest.fixture(scope="module")
def history():
    return habits(420)


@pytest.fixture(scope="module")
def result(history):
    return queuetune.backtest(history, GPUS)


@pytest.mark.parametrize("site", [None, FAIR_SHARE], ids=["fitted", "given"])
def test_no_prediction_moves_when_all_that_follows_it_changes(history, site, monkeypatch):
    monkeypatch.setattr(backtesting, "_FIRST_SITE_FIT", 290)
    site = site and queuetune.Site.parse(site)
    jobs, moment = history.take(slice(340)), history.submit_time[300] + 0.5
    one, other = (
        queuetune.backtest(x, GPUS, site=site) for x in (jobs, another_future(jobs, moment))
    )
    assert one.site
    assert (one.times["finish"][:301] != other.times["finish"][:301]).any()
    for name in PREDICTED:
        assert one.times[name][:301].tolist() == other.times[name][:301].tolist()
        assert one.times[name][301:315].tolist() != other.times[name][301:315].tolist()


def test_jobs_that_still_run_are_neither_scored_nor_learned_from(history):
    jobs, running = history.take(slice(200)), np.arange(200) % 20 == 0
    jobs = replace(jobs, background=running, cut_short=running)
    shorter = np.where(running, 1.0, jobs.duration)
    one, other = (
        queuetune.backtest(x, GPUS) for x in (jobs, replace(jobs, duration=shorter, work=shorter))
    )
    assert (one.jobs, one.scores.jobs, len(one.times["finish"])) == (190, 95, 190)
    assert one.scores == other.scores


def test_gpus_out_of_service_change_no_promise(history):
    jobs, site = history.take(slice(200)), queuetune.Site.parse(FAIR_SHARE)
    whole, drained = (
        queuetune.backtest(jobs, site=site.replace(out_of_service=out)) for out in (0, GPUS // 2)
    )
    assert whole.times["predicted_finish"].tolist() == drained.times["predicted_finish"].tolist()


def test_promises_beat_both_other_methods(result):
    assert result.scores.jobs == 210
    for other in result.baselines.values():
        assert result.scores.jct_within_2x > other.jct_within_2x + 0.2
        assert result.scores.pinball < other.pinball


def test_nine_jobs_in_ten_keep_their_time_over_several_histories(result):
    # Neighbouring jobs are late together, so one short history can be far off.
    results = [result, *(queuetune.backtest(habits(420, seed), GPUS) for seed in range(1, 5))]
    assert 0.87 <= np.mean([one.scores.coverage for one in results]) <= 0.94


def test_times_are_in_order_and_within_the_limit(result):
    start, finish, p90_start, p90_finish = (result.times[name] for name in PREDICTED)
    assert (result.times["submit"] <= start).all()
    assert (start <= np.minimum(finish, p90_start)).all()
    assert (np.maximum(finish, p90_start) <= p90_finish).all()
    assert np.max([finish - start, p90_finish - p90_start]) <= LIMIT + LIMIT_GRACE + 1e-6


def test_each_division_covers_the_scored_jobs(result):
    for slices in result.by.values():
        assert sum(part.scores.jobs for part in slices) == 210
    assert [part.label for part in result.by["month"]] == ["days 1 to 30"]
    kept = [point.finished for point in result.calibration]
    assert (len(kept), kept[-1]) == (9, result.scores.coverage)


def test_coverage_and_width_are_given_by_predicted_wait(result):
    times = {name: column[210:] for name, column in result.times.items()}
    p90, real, wait = (times[x] - times["submit"] for x in ("p90_finish", "finish", PREDICTED[0]))
    parts = {part.label: part.scores for part in result.by["predicted_wait"]}
    for label, own in (
        ("under 10 minutes", wait < 600),
        ("1 to 6 hours", abs(wait - 12_600) < 9000),
    ):
        assert parts[label].coverage == np.mean(real[own] <= p90[own])
        width = np.median(np.maximum(p90, 600)[own] / np.maximum(real, 600)[own])
        assert parts[label].width == pytest.approx(width)
    assert f"typically {result.scores.width:.1f} times the real one" in result.summary


def test_no_job_is_promised_a_start_before_its_turn():
    """Sixty jobs of an hour never waited, although some should have. Then five come at once."""
    submit = np.r_[np.arange(60) // 6 * 86_400 + np.arange(60) % 6, 10 * 86_400 + np.arange(5)]
    starts = np.r_[submit[:60], submit[60] + 3600 * np.arange(5)]
    hours = np.full(65, 3600.0)
    jobs = Workload.from_columns(
        submit, np.full(65, 4), duration=hours, time_limit=hours, recorded_start=starts
    )
    assert queuetune.backtest(jobs, 4).times["predicted_start"][60:] == pytest.approx(starts[60:])


def test_a_queue_too_long_to_play_for_every_job_is_still_predicted(history, monkeypatch):
    monkeypatch.setattr(walk, "_PLAYED_PER_ARRIVAL", 1)
    monkeypatch.setattr(walk, "_SAVED_ARRIVALS", 1)
    found = queuetune.backtest(history.take(slice(150)), GPUS)
    assert np.isfinite(list(found.times.values())).all()
    at_once = found.baselines["starts_at_once"]
    assert found.scores.wait_within_2x > at_once.wait_within_2x
    assert found.scores.pinball < at_once.pinball


def test_a_job_that_has_not_ended_counts_as_late_once_its_time_has_passed(history):
    jobs = history.take(slice(40))
    rules = [walk.Rules(0, "easy", queuetune.Settings(gpus=GPUS, mode="gang"))]
    walked = walk.Walk(jobs, recorded_runs(jobs), rules, 2)
    now = jobs.submit_time[-1] + 20 * LIMIT
    assert walked.stretches(40, now, learned=False)[0, 0] < 1.1
    walked.record["end"][::3] = np.inf
    assert walked.stretches(40, now, learned=False)[0, 0] > 20


def test_the_guesses_for_long_waits_are_stretched_by_how_those_turned_out(history, monkeypatch):
    monkeypatch.setattr(walk, "_LEAST_JOBS_NEAR_A_MARK", 20)
    jobs = history.take(slice(45))
    rules = [walk.Rules(0, "easy", queuetune.Settings(gpus=GPUS, mode="gang"))]
    walked, long = walk.Walk(jobs, recorded_runs(jobs), rules, 2), np.arange(45) % 2 == 0
    # All were guessed to end in 100,000 s, and those that were to wait a day took three times that.
    walked.waits[:], walked.jcts[:], walked._group[:] = 86_400 * long[:, None], 1e5, 0
    walked.record["end"] = walked.record["submit"] + np.where(long, 3e5, 1e5)
    stretches = walked.stretches(45, 1e9, learned=False)
    waits = np.array([0, 200, 86_400, 1e7])
    short, between, day, longer = calibration.stretch_at(stretches, np.zeros(4, int), waits)
    assert (short, day, longer) == pytest.approx((2.01, 3.01, 3.01))
    assert short <= between < day


def test_jobs_that_cannot_be_scored_or_played_are_counted(history):
    jobs = history.take(slice(60))
    starts = np.where(np.arange(60) < 3, np.nan, jobs.recorded_start)
    jobs = replace(jobs, recorded_start=starts, time_limit=np.full(60, np.nan))
    site = queuetune.Site.parse({"gpus": 4, "limits": {"user": {"gpus": 2}}})
    notices = " ".join(queuetune.backtest(jobs, site=site).notices)
    for words in (
        "3 of 60 jobs, which have no",
        "more than 4 GPUs",
        "no time limit",
        "never start",
    ):
        assert words in notices
    with pytest.raises(InputError, match="no recorded starts"):
        queuetune.backtest(replace(jobs, recorded_start=np.full(60, np.nan)), GPUS)


def test_the_command_writes_the_jobs_that_it_scored(cli, tmp_path, history):
    trace, jobs, page = (tmp_path / name for name in ("trace.csv", "jobs.csv", "page.html"))
    with trace.open("w") as file:
        queuetune.write_trace(history.take(slice(120)), file)
    scores = cli("backtest", trace, "--gpus", GPUS, "--jobs-out", jobs, "--json").json["scores"]
    header, *rows = csv.reader(jobs.open())
    assert header == ["job_id", "submit", "start", "finish", *PREDICTED]
    submit, _, finish, _, predicted, _, p90 = np.array(rows, float)[60:, 1:].T
    actual, promised = np.maximum(finish - submit, 600), np.maximum(predicted - submit, 600)
    assert scores["jct_within_2x"] == np.mean(np.abs(np.log2(promised / actual)) <= 1)
    assert scores["coverage"] == np.mean(finish <= p90)
    ratio = (predicted - submit + 600) / (finish - submit + 600)
    assert scores["log_error"] == pytest.approx(np.abs(np.log(ratio)).mean())
    shown = cli("backtest", trace, "--gpus", GPUS, "--out", page)
    for words in (
        "On limits",
        "It starts at once",
        "Predicted wait",
        "Recorded wait",
        "90% time  #",
    ):
        assert words in shown.out
    assert "Calibration" in page.read_text()
    refused = cli("backtest", trace)
    assert (refused.code, "--gpus" in refused.err) == (2, True)


def test_a_real_history_is_predicted_far_better_than_on_limits(shared):
    trace = queuetune.read_trace(shared / "data/sites/lonestar6.csv")
    found = queuetune.backtest(trace.workload.take(slice(3000)), 228)
    assert found.site
    assert found.by["month"][0].label == "2023-01"
    assert found.scores.jct_within_2x > found.baselines["on_limits"].jct_within_2x + 0.15
