import os
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from queuetune.base.errors import InputError, TooSlowError
from queuetune.simulator.analysis.metrics import per_job, summarise
from queuetune.simulator.experiments.holdout import split
from queuetune.simulator.experiments.sampling import run_within
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator
from queuetune.traces import generate
from tests.simulator.cases import random_config

TWO_QUEUES = Config(queues=[{"weight": 9, "max_size": 20_000}, {"weight": 1}])


@pytest.fixture(scope="module")
def training():
    return Simulator(generate("training", jobs=600, gpus=32, load=1.0), Settings(gpus=32))


@pytest.mark.parametrize(
    ("model", "target", "hinted"), [("net", None, True), ("", None, False), ("net", "slurm", False)]
)
def test_models_without_curves_get_a_hint_where_jobs_could_be_resized(model, target, hinted):
    jobs = Workload.from_columns([0], [1], duration=[1], model=[model])
    notices = Simulator(jobs, Settings(gpus=1, target=target)).notices
    assert any("--speedups" in notice for notice in notices) == hinted


def test_a_population_gives_the_same_results_on_any_number_of_threads(training):
    configs = [random_config(np.random.default_rng(seed)) for seed in range(8)]
    one_by_one = [training.evaluate(config) for config in configs]
    assert training.evaluate_population(configs, workers=3) == one_by_one


def test_a_copy_sent_to_another_process_gives_the_same_results(training):
    assert pickle.loads(pickle.dumps(training)).evaluate("afs") == training.evaluate("afs")


def test_results_do_not_depend_on_where_the_clock_starts(training):
    shifted = replace(training.workload, submit_time=training.workload.submit_time + 1.7e9)
    metrics = Simulator(shifted, training.settings).evaluate(TWO_QUEUES).metrics
    assert metrics == pytest.approx(training.evaluate(TWO_QUEUES).metrics, rel=1e-5, abs=1e-5)


def test_metrics_follow_their_definitions(training):
    run = training.run(TWO_QUEUES)
    metrics = training.measure(run, ["p99.9_jct"]).metrics
    jobs = run.workload
    jct, promised, fair = (
        finish - jobs.submit_time for finish in (run.finish, run.predicted_finish, run.fair_finish)
    )
    fairness = np.minimum(1, fair / jct)
    users = [user for user in set(jobs.user) if (jobs.user == user).sum() >= 10]
    expected = {
        "p99.9_jct": np.percentile(jct, 99.9),
        "p90_wait": np.percentile(run.start - jobs.submit_time, 90),
        "avg_slowdown": np.mean(np.maximum(jct, 10) / np.maximum(jobs.duration, 10)),
        "avg_prederr": np.mean(100 * np.abs(jct - promised) / promised),
        "max_unfairness": 100 * np.max(jct / fair - 1),
        "min_fairness": fairness.min(),
        "worst_user_fairness": min(fairness[jobs.user == user].mean() for user in users),
        "worst_class_jct": max(jct[jobs.gpus == width].mean() for width in set(jobs.gpus)),
        "queues": 2,
    }
    assert {name: metrics[name] for name in expected} == pytest.approx(expected)


def test_utilization_is_gpu_time_held_over_gpu_time_available():
    workload = Workload.from_columns([100, 110], [2, 1], duration=[10, 10])
    metrics = Simulator(workload, Settings(gpus=4)).evaluate("fcfs").metrics
    assert metrics["utilization"] == pytest.approx(30 / 80)


def test_weights_count_a_value_that_many_times():
    values, weights = np.array([5.0, 1, 9, 3]), np.array([100.0, 700, 50, 150])
    figures = summarise(values, weights, ["avg", "min", "max", "p50"])
    assert figures["avg"] == pytest.approx(np.repeat(values, weights.astype(int)).mean())
    assert (figures["min"], figures["max"]) == (1, 9)
    assert 1 <= figures["p50"] < 3


def test_a_slow_baseline_predicts_a_seeded_sample_and_says_so():
    training = Simulator(generate("training", jobs=1500, gpus=32, load=1.4), Settings(gpus=32))

    def within(budget):
        return training.measure(run_within(training, "themis", budget).run)

    whole = training.run("themis")
    sampled = within(whole.effort // 12)
    assert not sampled.exact
    assert 0 < sampled.predicted_jobs < 1500
    assert sampled == within(whole.effort // 12)
    miss = sampled.metrics["avg_prederr"] - per_job(whole, "prederr").mean()
    assert abs(miss) < 4 * sampled.standard_errors["avg_prederr"]
    assert within(whole.effort * 10).exact
    assert within(100).predicted_jobs == 0
    with pytest.raises(TooSlowError, match="themis"):
        run_within(training, "themis", 100, give_up_at=100)
    assert run_within(training, "fifo", 100, give_up_at=100).run.prediction_weight.any()


def test_history_predicts_from_the_runs_that_have_finished():
    workload = Workload.from_columns(
        [0, 50, 200], [1, 1, 1], duration=[100] * 3, time_limit=[1000] * 3, user=["ada"] * 3
    )
    simulator = Simulator(workload, Settings(gpus=4, predict_on="history"))
    run = simulator.run("easy")
    assert (run.predicted_finish - workload.submit_time).tolist() == [1000, 1000, 100]
    assert simulator.measure(run).metrics["max_schederr"] == 0
    assert "Scheduling on time limits, and predicting on the same user's" in simulator.notices[1]


def test_a_job_wider_than_the_cluster_is_refused_dropped_or_clipped():
    workload = Workload.from_columns([0, 1], [2, 8], duration=[5, 10], job_id=["a", "big"])
    with pytest.raises(
        InputError, match=r"'big' could never start: it needs 8 GPUs.*--too-wide drop"
    ):
        Simulator(workload, Settings(gpus=4))
    assert len(Simulator(workload, Settings(gpus=4, too_wide="drop")).workload) == 1
    clipped = Simulator(workload, Settings(gpus=4, too_wide="clip"))
    assert clipped.run("fcfs").finish.tolist() == [5, 25]


def test_a_policy_of_the_other_mode_is_refused(training):
    with pytest.raises(InputError, match="--mode gang"):
        training.run("easy")
    with pytest.raises(InputError, match="made for gang mode"):
        training.run(TWO_QUEUES.replace(mode="gang"))


def test_the_searched_part_knows_nothing_of_the_held_out_jobs(training):
    jobs = training.workload
    stretch = np.where(np.arange(600) >= 420, 2.0, 1.0)
    other = replace(jobs, work=jobs.work * stretch, duration=jobs.duration * stretch)
    ours, theirs = (split(workload, training.settings, 0.3) for workload in (jobs, other))
    assert ours.search.evaluate(TWO_QUEUES) == theirs.search.evaluate(TWO_QUEUES)
    assert ours.holdout.evaluate(TWO_QUEUES) != theirs.holdout.evaluate(TWO_QUEUES)


def test_the_last_searched_jobs_still_meet_later_arrivals(training):
    padded = split(training.workload, training.settings, 0.3).search
    cut_off = Simulator(training.workload.take(slice(420)), training.settings)
    errors = [simulator.evaluate("fair").metrics["avg_prederr"] for simulator in (padded, cut_off)]
    assert errors[0] > errors[1]


def test_held_out_jobs_inherit_the_backlog_and_get_intervals(training):
    held_out = split(training.workload, training.settings, 0.3).holdout
    evaluation = held_out.evaluate(TWO_QUEUES, metrics=["p90_jct"], intervals=True)
    jct = per_job(training.run(TWO_QUEUES), "jct")[420:]
    assert evaluation.metrics["avg_jct"] == pytest.approx(jct.mean())
    for name in ("avg_jct", "avg_prederr", "p90_jct"):
        low, high = evaluation.intervals[name]
        assert low < evaluation.metrics[name] < high


def test_a_short_trace_has_no_held_out_part(training):
    parts = split(training.workload.take(slice(200)), training.settings, 0.3)
    assert parts.holdout is None
    assert "No held-out check" in parts.notices[-1]


def test_an_overloaded_trace_rules_out_only_what_arrival_order_does_not_show():
    overloaded = Simulator(generate("small", jobs=5000, load=1.3), Settings(gpus=64))
    verdict = overloaded.evaluate("easy", predict=False).verdict
    assert (verdict.state, verdict.feasible) == ("overload", True)
    assert "grew during this trace" in verdict.message

    rare = generate("rare", p=0.002, seed=101)
    # A pause in the arrivals makes the trace non-stationary.
    submit = rare.submit_time - np.where(np.arange(len(rare)) < 2000, rare.span_seconds / 8, 0)
    unsteady = Simulator(replace(rare, submit_time=submit), Settings(gpus=64))
    verdict = unsteady.evaluate("greedy-srpt", predict=False).verdict
    assert not verdict.feasible
    assert "64-GPU jobs grew during this trace, which it does not" in verdict.message


def test_the_kernels_stay_within_their_arrays():
    """Compiled, they check no index. Uncompiled, they run on NumPy arrays, which do."""
    script = """
from queuetune.simulator.experiments.sampling import run_within
from queuetune.simulator.simulator import Simulator
from tests.simulator.cases import random_case
for seed in range(24):
    workload, settings, config = random_case(seed, ("elastic", "gang")[seed % 2])
    simulator = Simulator(workload, settings)
    runs = map(simulator.run, (config, *simulator.baselines))
    print([run.predicted_finish.round(6).tolist() for run in runs])
"""
    outputs = [
        subprocess.run(
            [sys.executable, "-c", script],
            env=os.environ | {"NUMBA_DISABLE_JIT": disabled},
            capture_output=True,
            text=True,
            check=True,
        ).stdout
        for disabled in "01"
    ]
    assert outputs[0].count("\n") == 24
    assert outputs[0] == outputs[1]
