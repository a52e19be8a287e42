"""Rigid jobs, estimate error and restart cost, against independently computed figures."""

import numpy as np
import pytest

from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator
from queuetune.traces import generate

WARM_UP = 6000


@pytest.mark.parametrize(
    ("policy", "cost", "finish", "preemptions"),
    [
        ("fcfs", 0, [10, 14, 16, 34, 17], 0),
        ("easy", 0, [10, 14, 4, 34, 7], 0),
        ("greedy-srpt", 0, [14, 7, 4, 29, 10], 4),
        ("greedy-srpt", 1, [17, 11, 4, 31, 7], 4),
        ("serverfilling-srpt", 0, [14, 5, 10, 28, 8], 1),
        ("serverfilling-srpt", 1, [15, 5, 10, 28, 8], 1),
    ],
)
def test_five_jobs_by_hand(policy, cost, finish, preemptions):
    workload = Workload.from_columns(range(5), [32, 64, 16, 16, 32], duration=[10, 4, 2, 20, 3])
    run = Simulator(workload, Settings(gpus=64, restart_cost=cost)).run(policy)
    assert run.finish.tolist() == finish
    assert run.preemptions.sum() == preemptions


def simulator_of(mix, sigma=0, cost=0, **options):
    settings = Settings(gpus=64, estimates="noisy", sigma=sigma, restart_cost=cost)
    return Simulator(generate(mix, seed=101, **options), settings)


@pytest.mark.parametrize(
    ("policy", "sigma", "cost", "small", "gang"),
    [
        ("fcfs", 0, 0, (2.695237, 0), (1392.611748, 0)),
        ("easy", 0, 0, (1.566936, 0), (7.917170, 0)),
        ("easy", 2, 0, (1.326000, 0), (26.941864, 0)),
        ("greedy-srpt", 0, 0, (1.124217, 18297), (35.126892, 17979)),
        ("greedy-srpt", 2, 0.05, (1.388264, 26091), (75.306326, 9915)),
        ("serverfilling-srpt", 0, 0, (1.337826, 37744), (3.540244, 28031)),
        ("serverfilling-srpt", 2, 0.05, (1.812733, 45817), (5.613437, 24957)),
        ("serverfilling-area", 0, 0, (1.273996, 51102), (3.171990, 31763)),
    ],
)
def test_seed_101(policy, sigma, cost, small, gang):
    for mix, (mean_jct, preemptions) in {"small": small, "gang": gang}.items():
        run = simulator_of(mix, sigma, cost).run(policy, predict=False)
        jct = run.finish - run.workload.submit_time
        assert jct[WARM_UP:].mean() == pytest.approx(mean_jct, abs=1e-6)
        assert run.preemptions.sum() == preemptions


def test_greedy_srpt_starves_a_rare_full_width_class():
    verdict = simulator_of("rare", p=0.0005).evaluate("greedy-srpt", predict=False).verdict
    assert (verdict.state, verdict.groups) == ("starvation", ("64-GPU jobs",))
    assert not verdict.feasible


def test_costly_restarts_overload_greedy_srpt():
    evaluation = simulator_of("small", cost=0.2).evaluate("greedy-srpt", predict=False)
    assert evaluation.verdict.state == "overload"
    assert not evaluation.verdict.feasible
    assert evaluation.metrics["effective_load"] == pytest.approx(0.85 * 1.4, rel=0.05)


@pytest.mark.parametrize(
    ("mix", "policy", "sigma", "cost"),
    [
        ("small", "fcfs", 0, 0),
        ("small", "easy", 1, 0),
        ("small", "greedy-srpt", 2, 0.05),
        ("gang", "easy", 2, 0),
        ("gang", "serverfilling-srpt", 2, 0.2),
    ],
)
def test_stable_runs_are_not_flagged(mix, policy, sigma, cost):
    verdict = simulator_of(mix, sigma, cost).evaluate(policy, predict=False).verdict
    assert verdict.state in ("stable", "undecided")
    assert verdict.feasible


@pytest.mark.parametrize(("model", "average"), [("mean", np.mean), ("median", np.median)])
def test_noisy_estimates_are_unbiased_in_the_named_sense(model, average):
    workload = Workload.from_columns(range(40_000), np.ones(40_000), duration=np.ones(40_000))
    sizes = Simulator(workload, Settings(gpus=2, estimates="noisy", noise_model=model)).sizes
    assert average(sizes) == pytest.approx(1, rel=0.03)
    assert np.log(sizes).std() == pytest.approx(1, rel=0.03)


def test_a_preemption_loses_the_progress_since_the_last_checkpoint():
    workload = Workload.from_columns([0, 25], [2, 2], duration=[100, 5])
    settings = Settings(gpus=2, restart_cost=3, checkpoint_interval=10)
    run = Simulator(workload, settings).run("greedy-srpt")
    assert run.finish.tolist() == [100 + 5 + 5 + 3, 30]
    assert run.wasted_gpu_seconds.tolist() == [2 * (5 + 3), 0]


def test_themis_finishes_although_a_restart_costs_more_than_a_lease():
    workload = Workload.from_columns([0, 0], [1, 1], work=[500, 500])
    settings = Settings(gpus=1, mode="elastic", lease=10, restart_cost=50, checkpoint_interval=30)
    run = Simulator(workload, settings).run("themis")
    assert np.isfinite(run.finish).all()
    assert run.preemptions.sum() > 2


def test_a_run_past_its_budget_of_events_is_reported_as_diverging():
    workload = Workload.from_columns([0], [1], work=[1e9])
    simulator = Simulator(workload, Settings(gpus=1, mode="elastic", lease=0.01))
    evaluation = simulator.evaluate("themis", predict=False)
    assert not evaluation.verdict.feasible
    assert "never finished" in evaluation.verdict.message
    assert "avg_jct" not in evaluation.metrics
