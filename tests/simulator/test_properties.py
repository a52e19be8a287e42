import math
from dataclasses import replace

import numpy as np
import pytest

from queuetune.simulator.experiments.timeline import timeline
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.names import BASELINES
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator
from tests.simulator.cases import random_case
from tests.simulator.plain.compare import assert_same_run, run_plainly

SEEDS = range(30)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("backfill", "baseline"), [("none", "fcfs"), ("all", "easy")])
def test_one_queue_is_fcfs_or_easy(seed, backfill, baseline):
    workload, settings, _ = random_case(seed, "gang")
    config = Config(queues=[{"weight": 3}], backfill=backfill, reclaim=seed % 2 == 0)
    run = Simulator(workload, settings).run(config)
    assert_same_run(run, run_plainly(workload, settings, baseline))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("mode", BASELINES)
def test_arrival_order_is_predicted_exactly(seed, mode):
    workload, settings, _ = random_case(seed, mode, jobs=200)
    simulator = Simulator(workload, settings.replace(estimates="exact", predict_on="exact"))
    assert simulator.evaluate(BASELINES[mode][0]).metrics["max_prederr"] == 0


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("mode", BASELINES)
def test_every_job_finishes_and_the_cluster_is_never_overfull(seed, mode):
    workload, settings, config = random_case(seed, mode, jobs=200)
    simulator = Simulator(workload, settings)
    for policy in (config, *simulator.baselines):
        assert np.isfinite(simulator.run(policy, predict=False).finish).all()
        course = timeline(simulator, policy, points=997)
        used = course.gpus.sum(axis=0)
        assert used.max() <= settings.gpus + 1e-6
        if mode == "elastic":
            assert used[course.backlog.sum(axis=0) > 0] == pytest.approx(settings.gpus)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("mode", BASELINES)
def test_no_decision_depends_on_a_true_run_time_that_is_not_yet_known(seed, mode):
    workload, settings, config = random_case(seed, mode, jobs=40)
    settings = settings.replace(estimates=("limit", "history")[seed % 2], predict_on="history")
    job = seed % len(workload)
    stretch = np.where(np.arange(len(workload)) == job, 3.0, 1.0)
    longer = replace(workload, work=workload.work * stretch, duration=workload.duration * stretch)
    for policy in (config, *BASELINES[mode]):
        before, after = (Simulator(jobs, settings).run(policy) for jobs in (workload, longer))
        known_at = before.finish[job] - 1e-6
        assert after.finish[job] > before.finish[job]
        for column in ("start", "finish"):
            times = [np.minimum(getattr(run, column), known_at) for run in (before, after)]
            np.testing.assert_allclose(*times, rtol=1e-9)
        arrived = workload.submit_time < known_at
        assert (before.queue == after.queue)[arrived].all()
        np.testing.assert_allclose(
            before.predicted_finish[arrived], after.predicted_finish[arrived]
        )


def poisson_workload(seed, rate, jobs=100_000):
    rng = np.random.default_rng(seed)
    submit = np.cumsum(rng.exponential(1 / rate, jobs))
    return Workload.from_columns(submit, np.ones(jobs), duration=rng.exponential(1, jobs) + 1e-9)


def erlang_c_mean_jct(servers, rate):
    waiting = rate**servers / math.factorial(servers) / (1 - rate / servers)
    chance = waiting / (waiting + sum(rate**n / math.factorial(n) for n in range(servers)))
    return 1 + chance / (servers - rate)


@pytest.mark.parametrize(
    ("mode", "policy", "servers"),
    [("elastic", "fifo", 1), ("elastic", "fair", 1), ("elastic", "fifo", 8), ("gang", "fcfs", 8)],
)
def test_mean_jct_agrees_with_queueing_theory(mode, policy, servers):
    rate, means = 0.7 * servers, []
    for seed in range(4):
        workload = poisson_workload(seed, rate)
        run = Simulator(workload, Settings(gpus=servers, mode=mode)).run(policy, predict=False)
        means.append(np.mean((run.finish - workload.submit_time)[5000:]))
    assert np.mean(means) == pytest.approx(erlang_c_mean_jct(servers, rate), rel=0.025)
