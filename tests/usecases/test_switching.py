"""Switching a cluster to a study's point, and back."""

import shutil

import pytest

from queuetune.base.errors import ConflictError, InputError
from queuetune.optimizer.options import SearchOptions
from queuetune.simulator.model.settings import Settings
from queuetune.storage.database import Database
from queuetune.traces import generate
from queuetune.traces.queues.queue_state import JobBatch, QueueState
from queuetune.usecases.live.clusters import Clusters
from queuetune.usecases.live.setup import ClusterRequest
from queuetune.usecases.optimize import optimize
from tests.api.changes import study_of_the_change

SITE = {"nodes": [{"count": 8, "gpus": 8}], "limits": {"user": {"jobs": 9}}}
RUNNING = [{"id": n, "gpus": 8, "time_limit": 3600, "state": "running"} for n in range(7)]
ON_A_SITE = 1


@pytest.fixture(scope="module")
def studied(tmp_path_factory):
    """Point 1 is from a site of 8 GPUs. Also gives a point with queues from a pool of 32."""
    path = tmp_path_factory.mktemp("studied") / "studied.db"
    with Database(path) as db:
        study_of_the_change(db)
        jobs, options = generate("training", jobs=120, gpus=32), SearchOptions(evaluations=24)
        front = optimize(db, jobs, Settings(gpus=32, mode="gang"), options)
        weights = {one.id: {x.weight for x in one.config.queues} for one in front.front}
    return path, max(weights, key=lambda id_: len(weights[id_]))


@pytest.fixture
def on_a_pool(studied):
    return studied[1]


@pytest.fixture
def clusters(studied, tmp_path):
    with Database(shutil.copy(studied[0], tmp_path / "queuetune.db")) as db:
        yield Clusters(db)


def set_up(clusters, **fields):
    return clusters.set_up("main", ClusterRequest.parse(fields))


def watch(clusters, **size):
    set_up(clusters, estimates="limit", predict_on="learned", **size)
    clusters.take_queue("main", QueueState.parse({"jobs": RUNNING, "scheduler": "slurm"}))
    return clusters.get("main")


def settings(view):
    return view.model_dump(exclude={"now", "freshness", "switch"})


@pytest.mark.parametrize("from_a_site", [True, False])
def test_a_watched_cluster_keeps_its_size_and_site_and_can_go_back(
    clusters, on_a_pool, from_a_site
):
    point = ON_A_SITE if from_a_site else on_a_pool
    before = watch(clusters, site=SITE)
    after = set_up(clusters, config=point)
    assert (after.point, after.gpus, after.gpus_in_use) == (point, 64, 56)
    assert (after.site, after.estimates, after.predict_on) == (before.site, "limit", "learned")
    said = " ".join(after.switch.changes)
    assert f"point {point}, in place of one queue" in said
    assert f"had {8 if from_a_site else 32} GPUs and this cluster has 64" in said

    # Neither another setting nor the same point again takes the way back away.
    set_up(clusters, config=point)
    set_up(clusters, restart_cost=0)
    assert settings(set_up(clusters, config="previous")) == settings(before)
    assert settings(set_up(clusters, config="previous")) == settings(after)


def test_only_a_new_cluster_takes_the_studys_size_and_site(clusters, on_a_pool):
    new = clusters.set_up("new", ClusterRequest(config=ON_A_SITE))
    assert (new.gpus, new.site.total_gpus, new.switch) == (8, 8, None)
    with pytest.raises(InputError, match="no previous"):
        set_up(clusters, gpus=4, config="previous")
    before = set_up(clusters, gpus=4, mode="elastic", estimates="history")
    with pytest.raises(ConflictError, match="not switched yet"):
        set_up(clusters, config="previous")
    with pytest.raises(ConflictError, match="this cluster is one pool"):
        set_up(clusters, config=ON_A_SITE)

    after = set_up(clusters, config=on_a_pool)
    assert (after.gpus, after.site) == (4, None)
    assert "It is in gang mode, not elastic." in after.switch.changes
    assert any("not each job's last runs" in sentence for sentence in after.switch.changes)
    back = set_up(clusters, config="previous")
    assert (back.mode, back.estimates, back.config) == ("elastic", "history", before.config)


def test_slurms_queues_are_places_in_line_and_the_command_says_the_way_back(
    clusters, on_a_pool, cli
):
    watch(clusters, gpus=64)
    out = cli("cluster", "main", "--config", on_a_pool).out
    assert ("Place in line" in out, "Share" in out) == (True, False)
    assert "follow Slurm's rules" in out
    assert "queuetune cluster main --config previous" in out
    view = clusters.get("main")
    weights = [queue.weight for queue in view.config.queues]
    assert view.queues[weights.index(max(weights))].place == 1
    assert view.queues[weights.index(min(weights))].place == len(set(weights)) > 1
    assert cli("cluster", "main", "--config", "previous", "--json").json["point"] is None


def test_jobs_that_ended_without_a_promise_are_not_denied(clusters):
    set_up(clusters, gpus=4)
    ran = {"id": 1, "gpus": 1, "state": "finished", "started": 0, "ended": 9}
    clusters.add_history("main", JobBatch(jobs=[ran]))
    assert "No job that was promised a time" in clusters.accuracy("main").message
