"""The live scheduler on a virtual clock gives the simulator's times."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from queuetune.scheduler.cluster import Cluster
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.targets import as_teams
from queuetune.simulator.simulator import Simulator
from queuetune.storage.live.store import ClusterStore
from queuetune.traces import generate, read_config, read_speedups, read_trace
from tests.simulator.cases import random_case
from tests.support.histories import GPUS, habits
from tests.support.replay import cluster_spec, replay

MODES = pytest.mark.parametrize("mode", ["elastic", "gang"])


def assert_as_simulated(workload, settings, config, **options):
    run = Simulator(workload, settings).run(config)
    live = replay(workload, settings, cluster_spec(workload, settings, config), **options)
    assert_allclose(live.finish, run.finish, rtol=1e-12, atol=1e-6)
    assert_allclose(live.promised, run.predicted_finish, rtol=1e-12, atol=1e-6)
    assert_allclose([job.state.started for job in live.jobs], run.start, rtol=1e-12, atol=1e-6)
    assert [job.state.queue for job in live.jobs] == run.queue.tolist()
    assert [job.state.preemptions for job in live.jobs] == run.preemptions.tolist()
    return run


def small_case(seed, mode):
    workload, settings, config = random_case(seed, mode, jobs=20)
    if "exact" in (settings.estimates, settings.predict_on):
        # A live job with no limit falls back on its stated duration, which a trace cannot have.
        workload = replace(workload, time_limit=np.nan_to_num(workload.time_limit, nan=9))
    if settings.resolved(workload).predict_on in ("exact", "noisy"):
        # A live promise stops at the limit, which a simulation on true run times ignores.
        workload = replace(workload, time_limit=workload.time_limit + 100 * workload.duration)
    return workload, settings, config


@MODES
def test_small_cases_with_ties_estimates_and_restart_costs(mode):
    runs = [assert_as_simulated(*small_case(seed, mode)) for seed in range(80)]
    assert sum(run.preemptions.sum() for run in runs) > 0


@MODES
@pytest.mark.parametrize("estimates", ["exact", "noisy"])
def test_a_production_trace(shared, mode, estimates):
    philly = shared / "data" / "philly"
    trace = read_trace(philly / "0e4a51.csv", speedups=read_speedups(philly / "speedups.csv"))
    run = assert_as_simulated(
        trace.workload.take(slice(500)),
        Settings(gpus=64, mode=mode, estimates=estimates),
        read_config(philly / "configs" / "0e4a51-bal.json"),
    )
    assert np.abs(run.finish - run.predicted_finish).max() > 60


@MODES
def test_a_server_that_restarts_after_every_instant_decides_and_promises_the_same(db, mode):
    workload = generate("training", jobs=30, gpus=8, load=1.5, seed=3)
    settings = Settings(gpus=8, mode=mode, estimates="noisy", restart_cost=60, too_wide="clip")
    workload = Simulator(workload, settings).workload
    config = Config(queues=[{"weight": 3, "max_size": 20_000}, {"weight": 1}], reclaim=True)
    spec = cluster_spec(workload, settings, config)
    ClusterStore(db, lambda: 0).create("replay", spec)

    def restart(cluster: Cluster) -> Cluster:
        with ClusterStore(db, lambda: cluster.now).changing("replay") as (stored, _):
            stored.last_job = cluster.last_job
            for job in cluster.changed.values():
                stored.update(job)
        with ClusterStore(db, lambda: 0).reading("replay") as (reloaded, _):
            return reloaded

    restarted = replay(workload, settings, spec, restart)
    unbroken = replay(workload, settings, spec)
    assert_allclose(restarted.finish, Simulator(workload, settings).run(config).finish)
    assert [job.state for job in restarted.jobs] == [job.state for job in unbroken.jobs]


@pytest.mark.parametrize("scheduler", ["slurm", "kueue", "volcano"])
def test_a_site_decides_as_simulated(scheduler):
    kueue = as_teams(Config.single_queue(), "kueue", GPUS).kueue if scheduler == "kueue" else None
    site, workload = Site(gpus=GPUS, scheduler=scheduler, kueue=kueue), habits(60)
    config = Config(queues=[{"weight": 3, "max_gpus": 2}, {"weight": 1}], backfill="all")
    settings = Settings(site=site, estimates="limit", predict_on="limit")
    run = Simulator(workload, settings).run(config)
    live = replay(workload, settings, cluster_spec(workload, settings, config).replace(site=site))
    assert_allclose(live.finish, run.finish, rtol=1e-12)
    assert (run.start > workload.submit_time).any()
