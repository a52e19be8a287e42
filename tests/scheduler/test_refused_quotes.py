"""A job that could never run gets the reason, and no times."""

import pytest

from queuetune.base.errors import ConflictError, InputError
from queuetune.storage.database import Database
from tests.scheduler.mirrors import DAY, HOUR, NOW, Watched, ended, job, running
from tests.scheduler.rig import Rig

SITE = {
    "nodes": [
        {"count": 2, "gpus": 4, "type": "a100", "partitions": ["gpu", "debug"]},
        {"count": 1, "gpus": 4, "type": "v100", "partitions": ["gpu"]},
    ],
    "partitions": {
        "gpu": {"default": True, "max_wall": DAY, "default_time": 2 * HOUR},
        "debug": {"max_wall": HOUR},
        "cpu": {"priority": 9},
    },
    "qos": {"brief": {"max_wall": 2 * HOUR}, "narrow": {"job_gpus": 2}},
}


@pytest.fixture
def watch(tmp_path):
    with Database(tmp_path / "mirror.db") as db:
        yield lambda *past, **settings: Watched(db, past, **settings)


@pytest.fixture
def mirror(watch):
    mirror = watch(site=SITE)
    mirror.poll()
    return mirror


def test_each_kind_of_impossible_request_is_named(mirror):
    for asked, words in (
        ({"partition": "gpus"}, "no GPU partition 'gpus', only 'debug', 'gpu'"),
        ({"partition": "gpu,nope"}, "no GPU partition 'nope'"),
        ({"partition": "cpu"}, "no GPU partition 'cpu'"),
        ({"qos": "high"}, "no QOS 'high', only 'brief', 'narrow', 'normal'"),
        ({"gpu_type": "h100"}, "GPU type 'h100', only 'a100', 'v100'"),
        ({"gpu_type": "v100", "partition": "debug"}, "GPU type 'v100', only 'a100'"),
        ({"gpu_type": "v100", "gpus": 8}, "needs 8 GPUs, which is more than it can get"),
        ({"time_limit": 2 * DAY}, "its time limit is 2d, but it may ask for at most 1d"),
        ({"time_limit": 3 * HOUR, "qos": "brief"}, "at most 2h"),
        ({"duration": 2 * HOUR}, "it runs for 2h, but its time limit is 1h"),
        ({"work": 8 * HOUR}, "it runs for 2h, but its time limit is 1h"),
        ({"duration": 2 * DAY, "time_limit": None}, "its time limit may be at most 1d"),
        ({"nodes": 4}, "asks for 4 nodes, but can get at most 3"),
        ({"nodes": 3, "partition": "debug"}, "can get at most 2"),
        ({"nodes": 3, "gpus": 2}, "needs a GPU on each"),
        ({"nodes": 1, "gpus": 8}, "8 GPUs on 1 node"),
        ({"gpus": 13}, "needs 13 GPUs, but the cluster has 12"),
        ({"qos": "narrow"}, "its caps allow 2"),
    ):
        with pytest.raises(InputError, match=f"This job could never run: .*{words}"):
            mirror.quote(**asked)


def test_what_just_fits_is_quoted(mirror):
    for asked in (
        {"time_limit": DAY, "duration": DAY},
        {"time_limit": DAY, "partition": "debug,gpu"},
        {"gpu_type": "A100", "nodes": 2, "qos": "normal"},
    ):
        found = mirror.quote(**asked)
        assert (found.predicted_start, found.notices) == (NOW, ())


def test_an_impossible_alternative_is_left_out_with_its_reason(mirror):
    asked = {"duration": 8 * HOUR, "time_limit": 16 * HOUR, "nodes": 1}
    found = mirror.quote(**asked, widths=[1, 2, 8, 16], time_limits=[HOUR, 9 * HOUR, 2 * DAY])
    # On two GPUs the run fits in a day, although twice the limit would not.
    assert [(x.gpus, x.time_limit / HOUR, x.predicted_jct / HOUR) for x in found.alternatives] == [
        (2, 24, 16),
        (8, 8, 4),
        (4, 9, 8),
    ]
    assert [text.partition(". ")[0] for text in found.notices] == [
        f"No quote for {what}" for what in ("1 GPU", "16 GPUs", "a limit of 1h", "a limit of 2d")
    ]
    assert "the cluster has 12" in found.notices[1]


def test_a_job_with_no_limit_gets_the_partitions_default(mirror):
    assert mirror.quote(time_limit=None).time_limit == 2 * HOUR
    assert mirror.quote(time_limit=None, duration=3 * HOUR).notices == (
        "Give it a time limit, or it is ended after 2h.",
    )


def test_a_name_that_real_jobs_have_is_known_although_the_site_lacks_it(mirror):
    mirror.poll(running(1, qos="new"))
    assert mirror.quote(qos="new").notices == ()


def test_without_a_site_a_name_that_no_job_has_gets_a_notice(watch):
    mirror = watch(gpus=8)
    mirror.poll(running(1, partition="gpu"))
    assert mirror.quote(partition="gpu").notices == ()
    assert mirror.quote(partition="gpus").notices == (
        "No recent job has the partition 'gpus', so it may not exist. They have 'gpu'.",
    )


@pytest.mark.parametrize("parent", [{"state": "held"}, {"time_limit": 2 * DAY}], ids=str)
def test_a_job_behind_one_that_cannot_start_is_refused(mirror, parent):
    number = mirror.poll(job(7, **parent))["7"].job
    with pytest.raises(ConflictError, match=f"depends on job {number}, which cannot start"):
        mirror.quote(dependencies=[number])


@pytest.mark.parametrize("limit", [None, 4 * HOUR])
@pytest.mark.parametrize("past_jobs", [3, 60], ids=["the median run", "learned"])
def test_the_same_work_takes_longer_on_fewer_gpus(watch, past_jobs, limit):
    past = [ended(n, NOW - (n + 30) * HOUR, time_limit=limit) for n in range(past_jobs)]
    mirror = watch(*past, gpus=4, predict_on="learned" if past_jobs > 50 else "history")
    mirror.poll()
    found = mirror.quote(time_limit=limit, widths=[2, 1, 4])
    assert [x.predicted_jct / HOUR for x in (found, *found.alternatives)] == [1, 2, 4, 1]


@pytest.mark.parametrize("mode", ["gang", "elastic"])
def test_an_alternative_is_quoted_as_it_would_be_alone(mode):
    rig = Rig(mode=mode, config={"queues": [{"weight": 1}]})
    parent = rig.start(3, 500)
    rig.submit(2, 400)
    for more in ({}, {"dependencies": [parent.id]}):
        found = rig.at(7).quote(2, 300, widths=[1, 4, 1], **more)
        for one in found.alternatives:
            alone = rig.quote(one.gpus, 600 / one.gpus, **more)
            assert dict(one).items() <= dict(alone).items()
