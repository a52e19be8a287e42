"""What a live cluster has run, as the history that `retune` and `--history-out` use."""

from itertools import pairwise

import numpy as np
import pytest

from queuetune.scheduler.job import JobRequest, Report
from queuetune.simulator.model.job_fields import FIELDS
from queuetune.simulator.model.job_requests import ASKED
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator
from queuetune.storage.database import Database
from queuetune.traces import read_trace, write_trace
from queuetune.traces.queues.queue_state import JobBatch, QueueState
from queuetune.usecases.live.clusters import Clusters
from queuetune.usecases.live.past_jobs import ended_jobs, in_batches
from queuetune.usecases.live.setup import ClusterRequest


class Live:
    def __init__(self, db, folder):
        self.now, self._folder = 1000.0, folder
        self.clusters = Clusters(db, lambda: self.now)
        self.clusters.set_up("main", ClusterRequest(gpus=4))

    def poll(self, now, *jobs):
        self.now = now
        jobs = [{"gpus": 1, "submitted": 900, "time_limit": 500} | job for job in jobs]
        self.clusters.take_queue("main", QueueState(jobs=jobs))

    def run(self, job, seconds):
        self.clusters.report("main", job, Report(event="started"))
        self.now += seconds
        self.clusters.report("main", job, Report(event="finished"))

    def written(self):
        (path := self._folder / "out.csv").write_text(self.clusters.history("main"))
        return read_trace(path).workload


@pytest.fixture
def live(tmp_path):
    with Database() as db:
        yield Live(db, tmp_path)


def ran(id_, started, ended, **fields):
    return {"id": id_, "state": "finished", "started": started, "ended": ended, **fields}


def awaited(workload):
    first, rows = workload.dependencies
    named = (list(workload.job_id[rows[a:b]]) for a, b in pairwise(first))
    return {job: before for job, before in zip(workload.job_id, named, strict=True) if before}


def test_a_watched_queue_keeps_its_arrays_throttles_and_dependencies(live):
    first = {"id": "7_0", "array": "7", "state": "running", "started": 900}
    other = {"id": "a b,c", "state": "running", "started": 900}
    last = {"id": 8, "after": [7, "a b,c"], "priority": 5}
    freed = {"id": 9, "after": [7]}
    live.poll(1000, first, other, {"id": 7, "tasks": "1-2%1"}, last, freed)
    # A met dependency is no longer listed, nor is a running task's throttle.
    second = {"id": "7_1", "state": "running", "started": 1050}
    ended = [ran("7_0", 900, 1050), ran("a b,c", 900, 1020), ran(9, 1010, 1090)]
    live.poll(1100, *ended, second, {"id": "7_2", "array": "7"}, last | {"after": [7]})
    live.poll(1500, ran("7_1", 1050, 1200), ran("7_2", 1200, 1300), ran(8, 1300, 1400))

    workload = live.written()
    tasks = workload.take(workload.array == "7")
    assert (list(tasks.job_id), list(tasks.array_throttle)) == (["7_0", "7_1", "7_2"], [1, 1, 1])
    assert awaited(workload) == {"8": ["7_0", "a%20b%2Cc", "7_1", "7_2"]}
    assert workload.priority[workload.job_id == "8"] == 5
    # One pool knows no dependencies, so the job must not arrive before they end.
    assert list(live.clusters.experience("main", least=1)[0].submit_time) == [900] * 5 + [1300]


@pytest.mark.parametrize(
    ("keep_ended", "ties"), [(None, {"2": ["1"], "3": ["1", "2"]}), (150, {"3": ["2"]})]
)
def test_submitted_jobs_keep_their_dependencies_on_the_jobs_that_are_kept(live, keep_ended, ties):
    live.clusters.set_up("main", ClusterRequest(keep_ended=keep_ended))
    for dependencies in ((), (1,), (1, 2)):
        live.clusters.submit("main", JobRequest(gpus=1, duration=100, dependencies=dependencies))
    for job in (1, 2, 3):
        live.run(job, 100)
    assert awaited(live.written()) == ties
    workload, settings, config = live.clusters.experience("main", least=1)
    assert list(Simulator(workload, settings).run(config).start[-2:]) == [1100, 1200]


def test_a_history_comes_back_with_what_it_said_of_each_job(live, cli, tmp_path):
    labels = ("user", "name", "account", "qos", "partition", "gpu_type")
    given = Workload.from_columns(
        [0, 0, 30],
        [1, 1, 2],
        duration=[10, 20, 30],
        job_id=["4_0", "4_1", "5"],
        recorded_start=[0, 10, 30],
        time_limit=[60, 60, 90],
        nodes=[1, 1, 2],
        priority=[3, 2, 1],
        array=["4", "4", ""],
        array_throttle=[1, 1, np.nan],
        after=["", "", "4"],
        **{name: [f"{name}{row}" for row in range(3)] for name in labels},
    )
    write_trace(given, tmp_path / "in.csv")
    assert cli("cluster", "main", "--history", tmp_path / "in.csv").code == 0
    back = live.written()
    for name, column in given.columns().items():
        if name in ("job_id", "array", "after"):
            column = [cell and f"history/{cell}" for cell in column]
        np.testing.assert_array_equal(getattr(back, name), column, name)


@pytest.mark.parametrize("limit", [500, None])
def test_retune_predicts_as_the_cluster_does_for_jobs_that_state_no_length(live, limit):
    jobs = [ran(n, 10 * n, 10 * n + 5 + n % 7, gpus=1, time_limit=limit) for n in range(30)]
    live.clusters.add_history("main", JobBatch(jobs=jobs))
    assert live.clusters.retune("main").settings.predict_on == "learned"
    workload, settings, config = live.clusters.experience("main")
    assert np.isfinite(Simulator(workload, settings).evaluate(config).metrics["avg_prederr"])


@pytest.mark.parametrize("name", ASKED)
@pytest.mark.parametrize("way", ["submitted", "mirrored", "from a history"])
def test_each_field_that_a_job_can_ask_for_is_stored_and_written_out(live, name, way):
    value = "some text" if FIELDS[name].kind == "text" else 2
    if way == "submitted":
        live.clusters.submit("main", JobRequest(gpus=2, **{name: value}))
        live.run(1, 1)
    elif way == "mirrored":
        live.poll(1000, ran("a", 950, 951, gpus=2, **{name: value}))
    else:
        past = Workload.from_columns([5], [2], duration=[1], **{name: [value]})
        live.clusters.add_history("main", *in_batches(ended_jobs(past)))
    with Database() as db:
        assert getattr(Clusters(db).job("main", 1).spec, name) == value
    assert getattr(live.written(), name).tolist() == [value]
