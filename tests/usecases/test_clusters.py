import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from queuetune.base.errors import ConflictError, InputError, NotFoundError
from queuetune.optimizer.options import SearchOptions
from queuetune.scheduler.job import JobRequest, QuoteRequest, Report
from queuetune.simulator.model.config import Config
from queuetune.simulator.simulator import Simulator
from queuetune.storage.database import Database
from queuetune.storage.live.jobs import StoredJobs
from queuetune.storage.live.store import ClusterStore
from queuetune.storage.presence import Presence
from queuetune.usecases.fronts.results import get_front
from queuetune.usecases.live.clusters import Clusters
from queuetune.usecases.live.setup import ClusterRequest
from queuetune.usecases.searching.worker import Worker
from tests.scheduler.rig import SMALL_AND_LARGE
from tests.support.waiting import wait_until

JOB = JobRequest(gpus=1, duration=10)


class Clock:
    time = 0.0

    def __call__(self):
        return self.time


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def clusters(db, clock):
    clusters = Clusters(db, clock)
    clusters.set_up("main", ClusterRequest(gpus=4))
    return clusters


def set_up(clusters, name="main", **fields):
    return clusters.set_up(name, ClusterRequest.parse(fields))


def test_a_null_takes_a_setting_away_or_leaves_one_that_a_cluster_needs(clusters):
    set_up(clusters, estimates="limit", restart_cost=5, keep_ended=60)
    view = set_up(clusters, gpus=None, estimates=None, restart_cost=None, keep_ended=None)
    assert (view.gpus, view.estimates, view.restart_cost, view.keep_ended) == (4, "limit", 5, None)
    with pytest.raises(InputError, match="restart_costs"):
        set_up(clusters, restart_costs=None)


def test_a_cluster_starts_as_fifo_and_keeps_what_a_change_leaves_out(clusters):
    assert clusters.get("main").config == Config.single_queue("gang")
    assert set_up(clusters, mode="elastic").config == Config.single_queue("elastic")
    set_up(clusters, config={"queues": SMALL_AND_LARGE}, checkpoint_interval=60)
    grown = set_up(clusters, gpus=8)
    assert (grown.gpus, grown.mode, grown.checkpoint_interval) == (8, "elastic", 60)
    assert [queue.name for queue in grown.queues] == ["small", "large"]
    with pytest.raises(InputError, match="made for elastic mode"):
        set_up(clusters, mode="gang")
    assert set_up(clusters, config=None).config == Config.single_queue("elastic")
    assert set_up(clusters, "curved", gpus=2, speedups={"net": [1, 1.5]}).mode == "elastic"
    with pytest.raises(InputError, match="needs its size"):
        set_up(clusters, "new")
    assert [cluster.name for cluster in clusters.list().items] == ["curved", "main"]


def test_a_key_makes_one_job_and_cannot_be_reused_for_another(clusters):
    request = JOB.replace(key="k")
    assert [(job.id, new) for job, new in (clusters.submit("main", request) for _ in "12")] == [
        (1, True),
        (1, False),
    ]
    clusters.cancel("main", 1)
    assert clusters.submit("main", request)[0].state == "cancelled"
    with pytest.raises(ConflictError, match="belongs to job 1"):
        clusters.submit("main", request.replace(gpus=2))


def test_servers_that_share_a_database_see_each_others_changes(clusters, db, clock):
    behind = Clusters(db, lambda: 0)
    clock.time = 100
    clusters.submit("main", JOB.replace(gpus=4))
    assert behind.quote("main", QuoteRequest(gpus=1, duration=5)).predicted_finish == 115
    behind.report("main", 1, Report(event="started"))
    set_up(behind, gpus=8)
    assert clusters.submit("main", JOB)[0].allocation == 1
    with pytest.raises(ConflictError, match="unfinished jobs"):
        behind.delete("main")
    behind.report("main", 1, Report(event="finished"))
    assert clusters.submit("main", JOB.replace(dependencies=[1]))[0].state == "waiting"
    for job in (2, 3):
        clusters.cancel("main", job)
    clusters.delete("main")
    set_up(clusters, gpus=2)
    assert (behind.get("main").gpus, behind.accuracy("main").scored) == (2, 0)
    with pytest.raises(NotFoundError, match="no job 1"):
        behind.job("main", 1)


def test_concurrent_servers_lose_no_job_repeat_no_key_and_never_overcommit(database_url):
    with Database(database_url) as one, Database(database_url) as other:
        servers = [Clusters(one), Clusters(other), Clusters(other)]
        together = threading.Barrier(6)

        def work(worker):
            server = servers[worker % 3]
            together.wait()
            set_up(server, gpus=16)
            made = []
            for number in range(10):
                key = f"{worker // 2}-{number}"
                made.append(server.submit("main", JOB.replace(gpus=1 + number % 3, key=key)))
                assert sum(one.allocation for one in server.allocations("main").allocations) <= 16
            return made

        with ThreadPoolExecutor(6) as pool:
            made = [one for some in pool.map(work, range(6)) for one in some]
        assert sorted(job.id for job, new in made if new) == list(range(1, 31))
        assert len({(job.id, job.spec.key) for job, _ in made}) == 30
        assert len({server.allocations("main").allocations for server in servers}) == 1
        assert sum(one.allocation for one in servers[0].allocations("main").allocations) >= 14


def test_a_failed_write_leaves_no_trace_in_memory(clusters, monkeypatch):
    def fail(*_):
        raise OSError("disk full")

    with monkeypatch.context() as patch:
        patch.setattr(StoredJobs, "save", fail)
        with pytest.raises(OSError, match="disk full"):
            clusters.submit("main", JOB.replace(gpus=4))
    job, _ = clusters.submit("main", JOB)
    assert (job.id, job.predicted_jct) == (1, 10)


def test_a_ray_cluster_has_one_living_dispatcher(clusters, db, clock):
    set_up(clusters, "on-ray", gpus=1, backend="ray")
    store = ClusterStore(db, clock)
    with Presence(db) as second:
        with Presence(db) as first:
            assert store.claim_ray_clusters(first.token) == ["on-ray"]
            assert store.claim_ray_clusters(second.token) == []
        assert wait_until(lambda: store.claim_ray_clusters(second.token)) == ["on-ray"]


def test_the_loop_from_finished_jobs_to_a_new_configuration(tmp_path, clock):
    db = Database(tmp_path / "loop.db")
    clusters = Clusters(db, clock)
    set_up(clusters, gpus=4)
    with pytest.raises(ConflictError, match="at least 20 finished jobs"):
        clusters.retune("main")
    rng = np.random.default_rng(0)
    true, gpus = rng.uniform(5, 50, 30), rng.integers(1, 5, 30)
    stated = true * rng.lognormal(0, 0.5, 30)
    for row in range(30):
        job, _ = clusters.submit("main", JobRequest(gpus=gpus[row], duration=stated[row]))
        clusters.report("main", job.id, Report(event="started"))
        clock.time += true[row]
        clusters.report("main", job.id, Report(event="finished"))

    workload, settings, config = clusters.experience("main")
    assert workload.duration == pytest.approx(true)
    simulator = Simulator(workload, settings)
    assert simulator.sizes == pytest.approx(stated * gpus)
    live_error = clusters.accuracy("main").avg_prederr
    assert simulator.evaluate(config).metrics["avg_prederr"] == pytest.approx(live_error)

    study = clusters.retune("main", SearchOptions(evaluations=24))
    Worker(db).run_next()
    point = get_front(db, study.id).front[0]
    tuned = set_up(clusters, config=point.id)
    assert (tuned.point, tuned.study, tuned.config.queues) == (
        point.id,
        study.id,
        point.config.queues,
    )
    assert clusters.accuracy("main").expected_prederr == point.metrics["avg_prederr"]
    assert clusters.quote("main", QuoteRequest(gpus=2, duration=20)).p90_basis == "default"
    assert set_up(clusters, "new", config=point.id).gpus == 4
    assert set_up(clusters, config=None).point is None
