"""Promises keep to time limits, shrug off odd jobs, and learn from the cluster's record."""

import numpy as np
import pytest

from queuetune.scheduler.answers.accuracy import accuracy
from queuetune.scheduler.answers.quotes import predict_snapshot, quote
from queuetune.scheduler.answers.status import view_cluster
from queuetune.scheduler.job import QuoteRequest, SnapshotRequest
from queuetune.scheduler.predictions import learning
from queuetune.scheduler.predictions.calibration import COLD_STRETCH
from queuetune.simulator.estimates.assumptions import LIMIT_GRACE
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.site import Site
from tests.scheduler.rig import SMALL_AND_LARGE, Rig
from tests.support.histories import GPUS, LIMIT, USUAL_RUN, habits
from tests.support.replay import cluster_spec, replay

HOUR, DAY = 3600, 86_400
MODES = pytest.mark.parametrize("mode", ["gang", "elastic"])


@MODES
@pytest.mark.parametrize("duration", [None, 1000, 6000, 5 * HOUR])
def test_no_time_passes_a_running_jobs_limit(mode, duration):
    rig = Rig(mode=mode)
    running = rig.start(4, duration, time_limit=2 * HOUR)
    behind = rig.at(1800).submit(4, None, time_limit=HOUR)
    running, behind = rig.view(running), rig.view(behind)
    assert 1800 < running.predicted_finish <= running.p90_finish <= 2 * HOUR + LIMIT_GRACE
    assert behind.predicted_start <= behind.p90_start <= 2 * HOUR + LIMIT_GRACE
    assert behind.predicted_finish <= behind.p90_finish <= behind.p90_start + HOUR + LIMIT_GRACE
    assert behind.p90_basis == "default"


@pytest.mark.parametrize("config", [None, {"queues": SMALL_AND_LARGE}])
def test_a_job_just_past_its_limit_ends_within_the_grace(config):
    rig = Rig(config=config)
    over = rig.start(4, None, time_limit=2 * DAY)
    behind = rig.submit(4, None, time_limit=HOUR)
    now = rig.at(2 * DAY + 15).cluster.now
    over, behind = rig.view(over), rig.view(behind)
    assert over.predicted_finish == over.p90_finish == now + LIMIT_GRACE
    assert behind.predicted_start == behind.p90_start == now + LIMIT_GRACE


def test_a_snapshot_keeps_to_limits_too():
    jobs = [
        {"id": "a", "gpus": 4, "time_limit": 2 * HOUR, "running": True, "elapsed": 1800},
        {"id": "b", "gpus": 4, "time_limit": HOUR},
    ]
    first, second = predict_snapshot(Rig().cluster, SnapshotRequest(jobs=jobs)).jobs
    assert (first.predicted_finish, first.p90_finish) == (5400, 5400 + LIMIT_GRACE)
    assert (second.predicted_start, second.p90_start) == (5400, 5400 + LIMIT_GRACE)


@pytest.mark.parametrize("usual_jobs", [0, 12, 40])
def test_one_odd_job_poisons_no_other(usual_jobs):
    rig = Rig()
    for _ in range(usual_jobs):
        rig.run(1000, duration=1000)
    rig.run(0, duration=None, name="odd")
    assert rig.quote(duration=None, name="odd").predicted_jct >= 1000
    rig.run(DAY, duration=1e-6)
    promised = rig.quote(duration=HOUR)
    assert promised.p90_jct <= (2 if usual_jobs else COLD_STRETCH) * HOUR
    if usual_jobs:
        scores = accuracy(rig.cluster)
        # The run of no time counts as ten minutes, so only the run of a day is far off.
        assert (scores.within_2x, scores.typical_error) == ((usual_jobs + 1) / (usual_jobs + 2), 0)
        assert "typical error was 0s" in scores.message


def test_a_site_s_caps_hold_a_job_back_in_decisions_and_promises():
    rig = Rig(site=Site.parse({"gpus": 4, "limits": {"user": {"jobs": 1}}}))
    rig.start(1, 100, user="ada")
    capped, free = rig.submit(1, 100, user="ada"), rig.submit(1, 100, user="bob")
    assert (capped.state.allocation, free.state.allocation) == (0, 1)
    assert (capped.state.promise.start, free.state.promise.start) == (100, 0)


def test_queues_on_a_site_show_their_points():
    config = Config(queues=[{"weight": 4, "max_size": 60}, {"weight": 1}], points=800)
    on_site = view_cluster(Rig(config=config, site=Site(gpus=4)).cluster)
    assert [queue.points for queue in on_site.queues] == [800, 200]
    assert view_cluster(Rig().cluster).queues[0].points is None


def refit(cluster):
    ended, unfinished = list(cluster.ledger.jobs.values()), list(cluster.jobs.values())
    cluster.learned = learning.load(learning.fit(cluster.spec, ended, unfinished, cluster.now))


@pytest.fixture(scope="module")
def taught():
    """A replayed history, in which the cluster was fitted twice."""
    workload, settings, due = habits(500), Settings(gpus=GPUS), [300, 150]

    def learn(cluster):
        if due and len(cluster.ledger.jobs) >= due[-1]:
            due.pop()
            refit(cluster)
        return cluster

    spec = cluster_spec(workload, settings, Config.single_queue("gang", "all"))
    return workload, replay(workload, settings, spec, learn)


def taught_rig(taught, **spec):
    rig = Rig(gpus=GPUS, **spec).at(taught[1].cluster.now + 1)
    rig.cluster.ledger, rig.cluster.learned = taught[1].cluster.ledger, taught[1].cluster.learned
    rig.cluster.last_job = len(taught[0])
    return rig


def test_promises_improve_once_the_cluster_has_learned(taught):
    workload, live = taught
    error = np.abs(
        np.log((live.promised - workload.submit_time) / (live.finish - workload.submit_time))
    )
    assert np.median(error[330:]) < 0.3 < np.median(error[:140])
    assert np.mean((live.finish <= live.p90)[330:]) >= 0.87
    width = (live.p90 - workload.submit_time) / (live.finish - workload.submit_time)
    assert np.median(width[330:]) < 2
    for promise in (job.state.promise for job in live.jobs):
        assert promise.start <= promise.p90_start <= promise.p90_finish
        assert promise.finish <= promise.start + LIMIT + LIMIT_GRACE + 1e-6
        assert promise.p90_finish <= promise.p90_start + LIMIT + LIMIT_GRACE + 1e-6


@MODES
def test_quotes_know_each_users_habit(taught, mode):
    rig = taught_rig(taught, mode=mode)
    for user in ("ada", "bob"):
        found = rig.quote(2, None, user=user, time_limit=LIMIT)
        assert found.predicted_start == rig.cluster.now
        assert found.predicted_jct == pytest.approx(USUAL_RUN[user], rel=0.25)
    assert found.p90_basis == "learned"
    assert rig.quote(2, 77, user="ada", time_limit=LIMIT).predicted_jct == 77


def test_a_quote_gives_other_limits(taught):
    asked = QuoteRequest(gpus=1, user="di", time_limit=LIMIT, widths=[2], time_limits=[600])
    found = quote(taught_rig(taught).cluster, asked, {})
    assert [(x.gpus, x.time_limit) for x in found.alternatives] == [(2, LIMIT / 2), (1, 600)]
    assert found.alternatives[1].p90_jct <= 600 + LIMIT_GRACE < found.predicted_jct


def test_a_snapshot_and_a_dependant_use_what_was_learned(taught):
    rig = taught_rig(taught)
    job = {
        "id": "a",
        "gpus": 4,
        "user": "bob",
        "time_limit": LIMIT,
        "running": True,
        "elapsed": 900,
    }
    (found,) = predict_snapshot(rig.cluster, SnapshotRequest(jobs=[job])).jobs
    assert found.predicted_finish - rig.cluster.now == pytest.approx(2100, rel=0.3)
    first = rig.start(4, None, user="bob", time_limit=LIMIT)
    second = rig.submit(4, None, user="ada", time_limit=LIMIT, dependencies=[first.id])
    before, after = (rig.cluster.foresee().of(job.id) for job in (first, second))
    assert after.wait >= before.remaining
    assert after.p90_wait >= before.p90_remaining


def test_a_cluster_can_route_on_learned_run_times(taught):
    config = {"queues": [{"name": "short", "weight": 1, "max_size": 5000}, {"weight": 1}]}
    rig = taught_rig(taught, config=config, estimates="learned")
    queues = [
        rig.submit(1, None, user=user, time_limit=LIMIT).state.queue for user in ("ada", "di")
    ]
    assert queues == [0, 1]


def test_models_are_stored_whole_and_alike_each_time(taught, monkeypatch):
    cluster = taught[1].cluster
    ended = list(cluster.ledger.jobs.values())
    body, again = (learning.fit(cluster.spec, ended[:80], [], cluster.now) for _ in range(2))
    np.testing.assert_equal(learning.load(body).waits, learning.load(again).waits)
    assert learning.load(learning.fit(cluster.spec, ended[:49], [], cluster.now)) is None
    monkeypatch.setattr(learning, "FORMAT", 0)
    assert learning.load(body) is None


def test_fits_grow_rarer_but_never_stop():
    cases = [(0, 49), (0, 50), (50, 9), (50, 10), (5000, 199), (5000, 200)]
    assert [learning.is_due(*case) for case in cases] == [False, True] * 3


def test_a_partitions_default_time_does_not_cut_a_job_with_a_limit_of_its_own():
    partitions = {"gpu": {"default": True, "default_time": HOUR}}
    rig = Rig(site=Site.parse({"gpus": 4, "partitions": partitions}))
    rig.start(4, None, time_limit=DAY)
    behind = rig.submit(4, None, time_limit=2 * HOUR).state.promise
    assert (behind.start, behind.finish) == (DAY, DAY + 2 * HOUR)


def test_a_sites_outage_is_on_the_clusters_own_clock():
    rig = Rig(site=Site.parse({"gpus": 4, "outages": [{"from": DAY, "until": 2 * DAY}]}))
    assert rig.at(DAY + HOUR).quote().predicted_start == 2 * DAY
    assert rig.at(3 * DAY).submit().state.allocation == 1


def test_a_job_that_a_site_never_admits_holds_up_no_other():
    rig = Rig(site=Site.parse({"gpus": 4, "limits": {"user": {"gpus": 2}}}))
    refused, admitted = rig.submit(4, user="ada"), rig.submit(2, user="bob")
    assert (refused.state.allocation, admitted.state.allocation) == (0, 2)


@pytest.mark.parametrize("site", [None, Site(gpus=4)])
def test_a_stopped_job_keeps_its_progress_and_owes_its_restart(site):
    rig = Rig(site=site, restart_cost=7)
    job = rig.start(4, 100)
    rig.at(30).report(job, "stopped")
    assert rig.view(job).predicted_finish == 107
