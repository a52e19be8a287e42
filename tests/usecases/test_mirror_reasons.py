"""Which waiting jobs of a mirrored queue get times, and what bad rows and clocks do to it."""

import pytest

from queuetune.base.errors import InputError, NotFoundError
from queuetune.storage.database import Database
from queuetune.traces.queues.queue_state import QueueState
from queuetune.usecases.live.setup import ClusterRequest
from tests.usecases.test_mirror import Mirror, job

ORDINARY = [
    *("None", "Priority", "Resources", "Cleaning", "Prolog", "SchedDefer", "FedJobLock"),
    "Nodes required for job are DOWN, DRAINED or reserved for jobs in higher priority partitions",
    "Priority,JobHeldUser",
]
FOR_A_PERSON = """
    JobHeldUser JobHeldAdmin JobHoldMaxRequeue DependencyNeverSatisfied PartitionDown
    PartitionInactive PartitionTimeLimit PartitionNodeLimit PartitionConfig MaxMemPerLimit
    BadConstraints InvalidAccount InvalidQOS QOSNotAllowed AccountNotAllowed ReservationDeleted
    ReservationInvalid BurstBufferOperation DeadLine QOSMaxWallDurationPerJobLimit QOSMaxGRESPerJob
    AssocMaxCpuMinutesPerJobLimit AssocMaxMemPerNode QOSMinGRES QOSMinCpuNotSatisfied
"""
FOR_A_PERSON = [*FOR_A_PERSON.split(), "launch failed requeued held", "Reservation a was deleted"]
OUTSIDE = """
    Licenses NodeDown Constraints BurstBufferStageIn BurstBufferResources MaxPoweredUpNodes
    MpiPortsBusy NvidiaImexChannels QOSUsageThreshold AccountingPolicy AssociationJobLimit
    QOSGrpWallLimit AssocGrpWallLimit AssocGrpGRESMinutes QOSGrpCPURunMinutesLimit AssocGrpBilling
    MaxGRESRunMinsPerUser QOSMaxLicensePerUser MaxBBPerAccount QOSMaxNodePerUserLimit
    QOSMaxSubmitJobPerUserLimit QOSMaxJobsPerUserLimit AssocGrpGRES Reservation BeginTime Dependency
    NonZeroExitCode InvalidReason OfALaterSlurm QOSMaxQubitsPerUser
"""
OUTSIDE = [
    *OUTSIDE.split(),
    *("ReqNodeNotAvail, UnavailableNodes:n[1,3]", "ReqNodeNotAvail, May be reserved for other job"),
    "burst_buffer/lua: some text",
]


@pytest.fixture
def mirror(tmp_path):
    with Database(tmp_path / "mirror.db") as db:
        yield Mirror(db)


def starts(mirror):
    return {one.id: one.predicted_start for one in mirror.eta()}


def each(reasons, **fields):
    return [job(reason, gpus=0.01, reason=reason, **fields) for reason in reasons]


def test_every_kind_of_reason_on_an_idle_cluster(mirror):
    mirror.poll(1000, *each(ORDINARY + FOR_A_PERSON + OUTSIDE))
    assert starts(mirror) == dict.fromkeys(ORDINARY, 1000) | dict.fromkeys(FOR_A_PERSON + OUTSIDE)
    assert all(one.why for one in mirror.eta())
    mirror.poll(1001, *each(ORDINARY[:3] + FOR_A_PERSON + OUTSIDE, scheduler_start=5000))
    expected = dict.fromkeys(ORDINARY[:3], 1001) | dict.fromkeys(OUTSIDE, 5000)
    assert starts(mirror) == expected | dict.fromkeys(FOR_A_PERSON)
    mirror.poll(1002, *each(OUTSIDE, scheduler_start=1003))
    assert starts(mirror) == dict.fromkeys(OUTSIDE)


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("QOSGrpWallLimit", "limit on use over time"),
        ("MaxMemPerLimit", "more memory than"),
        ("MaxPoweredUpNodes", "powered up"),
        ("QOSMaxLicensePerUser", "limit on licences"),
        ("AssocGrpBB", "limit on burst buffers"),
    ],
)
def test_a_limit_is_called_what_it_is(mirror, code, words):
    mirror.poll(1000, job(1, "running", gpus=1), job(2, reason=code))
    assert words in mirror.eta("2")[0].why


def test_a_cause_that_the_site_has_gets_our_times(mirror):
    site = {
        "gpus": 8,
        "limits": {"user": {"jobs": 1, "gpus": 6}},
        "reservations": [{"name": "repairs", "from": 2000, "until": 3000}],
    }
    mirror.clusters.set_up("main", ClusterRequest(site=site))
    theirs = {"scheduler_start": 9000}
    mirror.poll(
        1000,
        job(1, "running", started=950, user="ada"),
        job(2, user="ada", reason="AssocMaxJobsLimit", **theirs),
        job(3, time_limit=5000, reason="ReqNodeNotAvail, Reserved for maintenance", **theirs),
        job(4, gpus=8, user="bo", reason="QOSMaxGRESPerUser", priority=9, **theirs),
        job(5, gpus=8, user="cy", reason="Priority"),
    )
    assert starts(mirror) == {"1": None, "2": 1050, "3": 3000, "4": None, "5": None}
    assert "its caps allow 6" in mirror.eta("4")[0].why


def test_another_schedulers_sentence_takes_no_times_away(mirror):
    mirror.clusters.take_queue("main", QueueState(jobs=[job(1, reason="Not enough nodes")]))
    assert starts(mirror) == {"1": 1000}


@pytest.mark.parametrize("seen_running", [True, False])
@pytest.mark.parametrize("word", [None, {}, {"preempted": True}], ids=["none", "failed", "lost"])
def test_a_requeued_job_goes_on_and_its_dependant_waits_for_it(mirror, seen_running, word):
    child = job(2, gpus=1, after=[1], reason="Dependency")
    if seen_running:
        mirror.poll(940, job(1), child)
        mirror.poll(1000, job(1, "running", started=950), child)
    lost = [] if word is None else [job(1, "failed", started=950, ended=1010, **word)]
    other = job(3, "running", gpus=3, submitted=1000, started=1010, time_limit=9000)
    for now in (1020, 1030):
        mirror.poll(now, *lost, job(1, submitted=1015), child, other)
        assert starts(mirror) == {"3": None, "1": 10_010, "2": 10_110}
    assert mirror.restarted().accuracy("main").scored == 0
    if seen_running:
        assert mirror.restarted().job("main", 1).state == "waiting"


def test_a_hold_reaches_every_dependant_and_no_other_task(mirror):
    tasks = [job(f"7_{n}", gpus=1, array=7, array_throttle=1) for n in range(9)]
    tasks[1]["state"] = "held"
    chain = job(1, after=[2]), job(2, after=[3]), job(3, "held")
    ring = job(4, after=[5]), job(5, after=[4])
    mirror.poll(1000, *chain, *ring, *tasks, job(8, after=[7]), job(9, after=[8]))
    timed = {id_: start for id_, start in starts(mirror).items() if start}
    assert timed == {f"7_{n}": 1000 + 100 * max(n - 1, 0) for n in range(9) if n != 1}
    assert "on hold" in mirror.eta("1")[0].why


def test_a_job_may_wait_for_later_ones(mirror):
    chain = [job(n, gpus=1, after=[n + 1], reason="Dependency") for n in (1, 2, 3)]
    mirror.poll(1000, *chain, job(4, gpus=1), job(5, "running", started=950))
    assert starts(mirror) == {"5": None, "4": 1050, "3": 1150, "2": 1250, "1": 1350}


def test_a_dependant_waits_for_an_arrays_longest_task(mirror):
    tasks = [job(f"7_{n}", "running", gpus=0.1, array=7, started=1000) for n in range(9)]
    tasks[0]["time_limit"] = 5000
    mirror.poll(1000, *tasks, job(8, gpus=1, after=[7]))
    assert starts(mirror)["8"] == 6000


def test_a_throttle_that_squeue_drops_is_remembered(mirror):
    mirror.poll(1000, job(7, gpus=1, tasks="0-2%2"))
    mirror.poll(1000, job(7, gpus=1, tasks="0-2"))
    assert list(starts(mirror).values()) == [1000, 1000, 1100]


def test_a_range_is_found_as_squeue_prints_it(mirror):
    mirror.poll(1000, job(108, gpus=1, tasks="0-5%2"))
    for name, count in {"108_[0-3%2]": 4, "108_[1,5]": 2, "108_[0,1,2": 6, "108_*": 6}.items():
        assert len(mirror.eta(name)) == count
    with pytest.raises(NotFoundError):
        mirror.eta("108_[7-9]")


def test_large_arrays_share_the_room_and_lose_no_task_to_each_other(mirror, monkeypatch):
    monkeypatch.setattr("queuetune.scheduler.mirror.entries._MOST_TASKS_OF_ALL", 300)
    first, second, small = (job(n, gpus=1, tasks=f"1-{x}") for n, x in enumerate((999, 999, 20)))
    assert mirror.poll(1000, first).unfinished == 300
    receipt = mirror.poll(1001, first, second, small, job(9, after=[1]))
    assert (receipt.unfinished, [skip.id for skip in receipt.skipped]) == (421, ["0", "1"])
    assert mirror.eta("9")[0].predicted_start is None


def test_a_bad_row_of_a_sent_queue_is_skipped_unless_all_are(mirror):
    mirror.poll(1000, job(1, "running", started=950))
    bad = job(1, "running", nodes=10**12), job(2, priority="N/A"), job(3, tasks="1,2,..")
    receipt = mirror.poll(1010, *bad, job(4))
    assert [skip.id for skip in receipt.skipped] == ["1", "2", "3"]
    assert starts(mirror) == {"1": None, "4": 1050}
    with pytest.raises(NotFoundError, match="cannot be read: priority"):
        mirror.eta("2")
    for jobs in (bad, [job(4), {"gpus": 1}], [job(4), 7]):
        with pytest.raises(InputError, match="jobs"):
            QueueState.parse({"jobs": jobs})


def test_a_clock_that_was_ahead_reads_as_stale_and_what_it_guessed_is_taken_back(mirror):
    mirror.poll(1000, job(1, "running", started=950))
    mirror.poll(87_400)
    mirror.now = 1020
    assert mirror.restarted().get("main").freshness.stale
    mirror.poll(1030, job(2))
    assert mirror.record() == [("1", "finished", 900, 950, 1030), ("2", "waiting", 900, None, None)]
    assert starts(mirror) == {"2": 1030}
    with mirror.clusters._store.reading("main") as (cluster, _):
        assert cluster.ledger.median_duration() == 80


def test_a_clock_that_is_behind_changes_nothing(mirror):
    queue = job(1, "running", submitted=89_000, started=89_950), job(2, submitted=89_000)
    mirror.poll(90_000, *queue)
    assert mirror.poll(3600, *queue).outdated
    assert mirror.poll(90_010, *queue).changed == 0
