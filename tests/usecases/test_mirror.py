"""Whole queues, through the database. Each is read back by a process that has seen nothing."""

import pytest

from queuetune.base.errors import ConflictError, NotFoundError
from queuetune.scheduler.job import JobRequest, Report
from queuetune.storage.database import Database
from queuetune.traces.queues.queue_state import JobBatch, QueueProblem, QueueState
from queuetune.usecases.live.clusters import Clusters
from queuetune.usecases.live.setup import ClusterRequest


class Mirror:
    def __init__(self, db):
        self.now, self._db = 1000.0, db
        self.clusters = self.restarted()
        self.clusters.set_up("main", ClusterRequest(gpus=4, estimates="limit", predict_on="limit"))

    def restarted(self):
        return Clusters(self._db, lambda: self.now)

    def poll(self, now, *jobs, **fields):
        self.now = now
        return self.clusters.take_queue("main", QueueState(jobs=jobs, scheduler="slurm", **fields))

    def eta(self, job=None, user=None):
        return self.restarted().eta("main", job, user, 1000).jobs

    def record(self):
        jobs = self.restarted().jobs("main").items
        return [(j.spec.key, j.state, j.submitted, j.started, j.ended) for j in reversed(jobs)]


@pytest.fixture
def mirror(tmp_path):
    with Database(tmp_path / "mirror.db") as db:
        yield Mirror(db)


def job(id_, state="waiting", **fields):
    return {"id": id_, "gpus": 4, "time_limit": 100, "submitted": 900, "state": state} | fields


def test_a_first_queue_keeps_real_times_and_skips_only_what_cannot_run(db):
    mirror = Mirror(db)
    queue = [
        job(1, "running", started=960),
        job(2, user="ada"),
        job(3, gpus=0),
        job(4, gpus=5),
        job(5, submitted=1e9),
    ]
    receipt = mirror.poll(1000, *queue)
    assert [skip.id for skip in receipt.skipped] == ["4", "5", "3"]
    assert mirror.record() == [("1", "running", 900, 960, None), ("2", "waiting", 900, None, None)]
    (waiting,) = mirror.eta(user="ada")
    assert (waiting.id, waiting.predicted_start, waiting.predicted_finish) == ("2", 1060, 1160)
    assert waiting.why == "It is next, and needs 4 GPUs, with 0 free."
    with pytest.raises(NotFoundError, match="asks for 5 GPUs, and the cluster has 4"):
        mirror.eta("4")
    again = mirror.poll(1010, *queue)
    assert (again.added, again.changed) == (0, 0)


def test_the_schedulers_priorities_set_the_order(mirror):
    mirror.poll(1000, job(1, "running", started=950), job(2, priority=1), job(3, priority=9))
    assert [(one.id, one.predicted_start) for one in mirror.eta()[1:]] == [("3", 1050), ("2", 1150)]
    assert mirror.eta("2")[0].why == "1 job goes before it."


def test_arrays_dependencies_holds_and_begin_times(mirror):
    mirror.poll(
        1000,
        job("7_0", "running", gpus=1, started=1000, array=7),
        job(7, gpus=1, tasks="1-3%2"),
        job(8, gpus=1, after=[7]),
        job(9, "held", reason="JobHeldAdmin"),
        job(10, after=[9]),
        job(11, gpus=1, not_before=5000),
    )
    assert [(one.id, one.predicted_start) for one in mirror.eta("7")] == [
        ("7_0", None),
        ("7_1", 1000),
        ("7_2", 1100),
        ("7_3", 1100),
    ]
    answers = [mirror.eta(name)[0] for name in ("8", "9", "10", "11")]
    assert [one.predicted_start for one in answers] == [1200, None, None, 5000]
    assert [one.why for one in answers] == [
        "It depends on job 7_0 and 3 more.",
        "An administrator has put it on hold.",
        "It depends on job 9, and so on a job that is on hold.",
        "Its begin time has not come.",
    ]
    assert mirror.clusters.get("main").waiting == 7


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("QOSMaxJobsPerUserLimit", "You have 2 jobs running, the most allowed."),
        ("AssocMaxJobsLimit", "You have 2 jobs running, the most allowed."),
        ("QOSMaxGRESPerUser", "You have 2 GPUs in use, and may not have 1 more."),
        ("AssocGrpGRES", "Account lab has 3 GPUs in use, and may not have 1 more."),
        ("QOSGrpCpuLimit", "QOS normal has reached a limit on CPUs (QOSGrpCpuLimit)."),
        ("ReqNodeNotAvail, UnavailableNodes:n1", "The nodes that it needs are down, drained or"),
        ("NewInSlurm", "Its scheduler says NewInSlurm."),
    ],
)
def test_reason_codes_become_words(mirror, code, words):
    mine = {"gpus": 1, "user": "ada", "account": "lab", "qos": "normal"}
    running = [
        job(n, "running", **mine | {"user": user}) for n, user in enumerate(["ada", "ada", "bo"])
    ]
    mirror.poll(1000, *running, job(5, **mine, reason=code))
    assert mirror.eta("5")[0].why.startswith(words)


def test_a_run_that_ended_by_itself_is_a_job_of_its_own_and_the_next_keeps_the_number(db):
    mirror = Mirror(db)
    mirror.poll(1000, job(1, "running", started=950))
    mirror.poll(1030, job(1, submitted=1020))
    first_run = job(1, "failed", started=950, ended=1019)
    second_run = job(1, "finished", submitted=1020, started=1040, ended=1050)
    for now in (1060, 1070):
        mirror.poll(now, first_run, second_run)
        assert mirror.record() == [
            ("1", "finished", 1020, 1040, 1050),
            ("1", "failed", 900, 950, 1019),
        ]
    assert mirror.eta("1")[0].ended == 1050


def test_a_job_that_vanishes_has_ended_until_the_scheduler_says_otherwise(mirror):
    mirror.poll(1000, job(1, "running", started=950), job(2))
    mirror.poll(1010, complete=False)
    assert len(mirror.eta()) == 2
    mirror.poll(1020)
    assert mirror.record() == [
        ("1", "finished", 900, 950, 1020),
        ("2", "cancelled", 900, None, 1020),
    ]
    mirror.poll(1030, job(1, "failed", started=950, ended=1005), job(2, "running", started=1005))
    assert mirror.record() == [("1", "failed", 900, 950, 1005), ("2", "running", 900, 1005, None)]
    with mirror.clusters._store.reading("main") as (cluster, _):
        assert cluster.ledger.median_duration() == 55


def test_an_older_queue_is_ignored_and_a_changed_limit_is_followed(mirror):
    mirror.poll(1000, job(1, "running", started=950))
    mirror.poll(1020, job(1, "running", started=950, time_limit=500))
    assert mirror.poll(1030, at=1010).outdated
    assert mirror.eta("1")[0].predicted_finish == 1450


def test_old_data_is_called_stale_and_nothing_is_predicted_in_the_past(mirror):
    mirror.poll(1000, job(1, "running", started=950), job(2), interval=20)
    mirror.now = 1055
    assert not mirror.clusters.eta("main").freshness.stale
    mirror.now = 1600
    mirror.clusters.note_problem("main", QueueProblem(problem="squeue timed out."))
    answer = mirror.restarted().eta("main", "2")
    assert answer.freshness.notice == "Stale: the queue was last read 10m ago. squeue timed out."
    assert (answer.jobs[0].predicted_start, answer.jobs[0].predicted_finish) == (1600, 1700)
    mirror.poll(1610)
    assert mirror.clusters.get("main").freshness.notice is None


def test_both_predicted_starts_are_scored(mirror):
    first = job(1, "running", started=1000, time_limit=2000)
    mirror.poll(1000, first, job(2, scheduler_start=9000))
    mirror.poll(1500, first, job(2, scheduler_start=3100))
    mirror.poll(3200, job(2, "finished", started=3100, ended=3150))
    accuracy = mirror.restarted().accuracy("main")
    assert (accuracy.scored, accuracy.starts.jobs) == (1, 1)
    assert dict(accuracy.starts.ours) == {"within_2x": 1, "typical_error": 100}
    assert dict(accuracy.starts.scheduler) == {"within_2x": 0, "typical_error": 5900}


def test_a_mirror_adopts_keyed_jobs_takes_no_others_and_can_be_deleted(mirror):
    clusters = mirror.clusters
    clusters.submit("main", JobRequest(gpus=4, key=1))
    clusters.submit("main", JobRequest(gpus=4))
    with pytest.raises(ConflictError, match="Job 2 of cluster main has no key"):
        mirror.poll(1000)
    clusters.cancel("main", 2)
    assert mirror.poll(1000, job(1, "running", started=950)).added == 0
    assert mirror.record()[0] == ("1", "running", 900, 950, None)
    for change in (
        lambda: clusters.submit("main", JobRequest(gpus=1)),
        lambda: clusters.cancel("main", 1),
        lambda: clusters.report("main", 1, Report(event="finished")),
        lambda: clusters.take_queue("main", QueueState(jobs=(), scheduler="pbs")),
    ):
        with pytest.raises(ConflictError, match="only mirrors the queue of Slurm"):
            change()
    clusters.delete("main")


def test_ended_jobs_expire_only_if_asked(db):
    mirror = Mirror(db)
    ended = [job(n, "finished", started=900, ended=end) for n, end in enumerate((990, 910))]
    for added in (2, 0):
        assert mirror.clusters.add_history("main", JobBatch(jobs=ended)).added == added
    latest = mirror.clusters.jobs("main", "ended", order="ended").items
    assert [one.ended for one in latest] == [990, 910]
    mirror.clusters.set_up("main", ClusterRequest(keep_ended=50))
    assert [row[0] for row in mirror.record()] == ["0"]
    mirror.poll(2000, job(5))
    assert [row[0] for row in mirror.record()] == ["5"]


def test_waits_are_predicted_with_the_queues_that_the_site_has_installed(mirror):
    queues = [{"name": "short", "points": 900, "max_time": 50}, {"name": "long", "points": 0}]
    jobs = [
        job(1, "running", started=990),
        job(2, time_limit=1000),
        job(3, time_limit=10, submitted=950),
    ]

    def short_jobs_start(**installed):
        mirror.clusters.set_up("main", ClusterRequest(site={"gpus": 4, **installed}))
        mirror.poll(1000, *jobs)
        return mirror.eta("3")[0].predicted_start

    assert short_jobs_start(installed={"queues": queues}) < 1200
    view = mirror.restarted().get("main")
    assert [(x.name, x.points, x.waiting) for x in view.queues] == [
        ("short", 900, 1),
        ("long", 0, 1),
    ]
    assert short_jobs_start() > 2000
