import pytest

from queuetune.base.errors import InputError
from queuetune.scheduler.answers.quotes import predict_snapshot
from queuetune.scheduler.job import SnapshotRequest
from tests.scheduler.rig import SMALL_AND_LARGE, Rig


@pytest.mark.parametrize("mode", ["elastic", "gang"])
def test_a_quote_is_what_a_submission_is_promised_and_changes_nothing(mode):
    rig = Rig(mode=mode, config={"queues": SMALL_AND_LARGE})
    rig.start(3, 500)
    rig.submit(4, 400)
    rig.at(7).cluster.changed.clear()
    quote = rig.quote(2, 300)
    assert (rig.cluster.changed, len(rig.cluster.backlog)) == ({}, 2)
    job = rig.view(rig.submit(2, 300))
    assert (quote.queue, quote.predicted_finish) == (job.queue, job.promised_finish)
    assert (quote.p90_finish, quote.waiting_for) == (job.promised_p90_finish, job.waiting_for)


def test_other_widths_do_the_same_work_and_may_land_in_other_queues():
    rig = Rig(config={"queues": SMALL_AND_LARGE}, speedups={"net": (1, 1.6, 2, 2)})
    rig.start(2, 1000)
    quote = rig.quote(2, 50, model="net", widths=(1, 4))
    assert [(one.gpus, one.queue, one.predicted_jct) for one in (quote, *quote.alternatives)] == [
        (2, "small", 50),
        (1, "small", 80),
        (4, "large", 1040),
    ]


def test_a_waiting_job_is_told_why():
    rig = Rig(config={"queues": SMALL_AND_LARGE, "backfill": "heads"})
    running = rig.submit(3, 30)
    assert rig.view(running).waiting_for.reason == "start"
    rig.report(running, "started")
    head = rig.submit(4, 100)
    whys = [rig.view(head), rig.quote(1, 500), rig.quote(1, 90), rig.quote(dependencies=(1,))]
    assert [(why.waiting_for.reason, why.waiting_for.jobs) for why in whys] == [
        ("gpus", (running.id,)),
        ("queue", (head.id,)),
        ("reservation", ()),
        ("dependencies", (running.id,)),
    ]
    assert rig.quote(1, 20).waiting_for is None


def test_a_job_with_no_estimate_goes_last_and_is_taken_for_the_median():
    rig = Rig(config={"queues": SMALL_AND_LARGE})
    assert (rig.quote(duration=None).queue, rig.quote(duration=None).predicted_jct) == (
        "large",
        3600,
    )
    for seconds in (5, 7, 90):
        rig.run(seconds)
    assert rig.quote(duration=None).predicted_jct == 7


@pytest.mark.parametrize(("source", "jct"), [("history", 30), ("stated", 500)])
def test_a_job_with_only_a_limit_is_routed_on_it_and_predicted_as_asked(source, jct):
    rig = Rig(config={"queues": SMALL_AND_LARGE}, predict_on=source)
    job = {"duration": None, "time_limit": 500, "user": "ada", "name": "train"}
    assert rig.quote(**job).predicted_jct == 500
    for seconds in (90, 20, 40):
        rig.run(seconds, **job)
    assert (rig.quote(**job).queue, rig.quote(**job).predicted_jct) == ("large", jct)
    assert rig.quote(**job | {"user": "bo"}).predicted_jct == 500


def test_a_snapshot_is_predicted_apart_from_the_clusters_own_jobs():
    rig = Rig(config={"queues": [{"weight": 1}], "backfill": "all"}).at(1000)
    rig.start(4, 9999)
    jobs = [
        {"id": "wide", "gpus": 4, "duration": 50},
        {"id": 7, "gpus": 2, "time_limit": 100, "running": True, "elapsed": 70},
        {"id": "filler", "gpus": 2, "duration": 20},
        {"id": "too long to fill", "gpus": 2, "duration": 40},
    ]
    answer = predict_snapshot(rig.cluster, SnapshotRequest(jobs=jobs))
    assert [(job.id, job.predicted_start, job.predicted_finish) for job in answer.jobs] == [
        ("wide", 1030, 1080),
        (7, None, 1030),
        ("filler", 1000, 1020),
        ("too long to fill", 1080, 1120),
    ]
    assert predict_snapshot(rig.cluster, SnapshotRequest(jobs=[])).jobs == ()
    with pytest.raises(InputError, match="Job huge: "):
        predict_snapshot(rig.cluster, SnapshotRequest(jobs=[{"id": "huge", "gpus": 9}]))
