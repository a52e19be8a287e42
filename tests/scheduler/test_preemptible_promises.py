"""Promises on simulated histories of sites that preempt, share nodes and have reservations."""

from dataclasses import replace

import numpy as np
import pytest

import queuetune
from queuetune.simulator.model.lost_runs import recorded_ends
from tests.support.preempting import SITE, history, mirrored

PREDICTED = ("predicted_start", "predicted_finish", "p90_start", "p90_finish")
JOBS = 500
DAYS = [{"name": f"m{n}", "from": n * 50_000, "until": n * 50_000 + 6000} for n in range(1, 5)]
CLOSING = SITE.replace(reservations=DAYS)


@pytest.fixture(scope="module")
def histories():
    return [history(JOBS, seed, apart=apart) for seed, apart in ((1, 600), (2, 700), (3, 600))]


@pytest.fixture(scope="module")
def results(histories):
    return [queuetune.backtest(jobs, site=SITE) for jobs in histories]


def test_nine_preemptible_jobs_in_ten_keep_their_time_in_a_backtest(results):
    # Neighbouring jobs are late together, so one short history can be far off.
    firm, exposed = zip(*(result.by["preemption"] for result in results), strict=True)
    assert 0.87 <= np.mean([part.scores.coverage for part in exposed]) <= 0.95
    assert 0.85 <= np.mean([part.scores.coverage for part in firm]) <= 0.95


def test_a_job_is_scored_once_to_the_end_of_its_last_run(histories, results):
    jobs, result = histories[0].gpu_jobs, results[0]
    assert jobs.has("lost_runs")
    assert result.jobs == len(jobs) < JOBS
    assert result.times["finish"] == pytest.approx(recorded_ends(jobs))


def test_a_mirror_keeps_its_promises_to_preemptible_jobs_from_a_cold_start(histories):
    kept = []
    for jobs in histories:
        jobs = jobs.take(slice(120))
        promises, ends = mirrored(jobs, predict_on="stated")[0], recorded_ends(jobs)
        kept += [ends[x] <= promises[x].p90_finish for x in promises if jobs.qos[x] == "scavenger"]
    assert 0.86 <= np.mean(kept) <= 0.96


def test_no_prediction_knows_of_a_later_preemption(histories):
    jobs = histories[0].take(slice(200))
    moment = jobs.submit_time[150] + 0.5
    later = jobs.recorded_start > moment
    changed = replace(jobs, lost_runs=np.where(later, "700+900", jobs.lost_runs))
    one, other = (queuetune.backtest(x, site=SITE).times for x in (jobs, changed))
    before = one["submit"] < moment
    for name in PREDICTED:
        assert one[name][before].tolist() == other[name][before].tolist()
    assert one["p90_finish"].tolist() != other["p90_finish"].tolist()


def test_without_a_site_the_record_shows_which_jobs_are_preemptible(histories):
    jobs = histories[0].take(slice(200))
    later = jobs.gpu_jobs.qos[len(jobs.gpu_jobs) // 2 :]
    exposed = queuetune.backtest(jobs, 16).by["preemption"][1]
    assert exposed.scores.jobs == np.count_nonzero(later == "scavenger")


def test_jobs_without_gpus_count_only_where_they_can_be_in_the_way(histories):
    jobs = histories[0].take(slice(120))
    plain = SITE.replace(nodes=[{"count": 4, "gpus": 4}])
    for site, alike in ((plain, True), (SITE, False)):
        one, other = (queuetune.backtest(x, site=site).times for x in (jobs, jobs.gpu_jobs))
        assert (one["p90_start"].tolist() == other["p90_start"].tolist()) == alike


def test_cancelled_jobs_and_those_of_reservations_are_not_scored():
    qos = {"normal": {"preempts": ["scavenger"]}, "scavenger": {"preempt_mode": "cancel"}}
    site = SITE.replace(qos=qos, reservations=[{"name": "course", "from": 0, "until": 1}])
    jobs = history(120, site=site, apart=400)
    inside = (np.arange(120) % 10 == 0) & ~jobs.cut_short
    jobs = replace(jobs, reservation=np.where(inside, "course", "").astype(object))
    result = queuetune.backtest(jobs, site=site)
    assert result.jobs == np.count_nonzero((jobs.gpus > 0) & ~inside & ~jobs.cut_short)
    for words in ("that preemption ended for good", "ran in the site's reservations"):
        assert words in " ".join(result.notices)
    # A cancelled job gives its GPUs back, or the plays would soon find none.
    assert result.baselines["on_limits"].typical_error < 3 * 3600


def test_no_promise_has_a_job_run_into_a_reservation():
    jobs = history(260, site=CLOSING, apart=800)
    times = queuetune.backtest(jobs, site=CLOSING).times
    cases = [(jobs.gpu_jobs, *(times[name] for name in PREDICTED))]
    for source in ("learned", "stated"):
        promises, cluster = mirrored(jobs, CLOSING, source, fit_every=100 * (source == "learned"))
        assert source == "stated" or cluster.learned.knows_preemption
        columns = [(x.start, x.finish, x.p90_start, x.p90_finish) for x in promises.values()]
        cases.append((jobs.take(np.array(sorted(promises))), *np.array(columns).T))
    for own, start, finish, p90_start, p90_finish in cases:
        assert (np.maximum(start, p90_start) < p90_finish).all()
        assert (finish <= p90_finish).all()
        for begins, ends in ((start, finish), (p90_start, p90_finish)):
            for each in CLOSING.reservations:
                since, until = each.start + 0.01, each.until - 0.01
                assert not ((begins < until) & (begins + own.time_limit > since)).any()
                assert not ((ends > since) & (ends < until)).any()
                # Only a job that is requeued may begin before it and end after it.
                assert not ((begins < until) & (ends > since) & (own.qos == "normal")).any()
