import time
from types import SimpleNamespace

import numpy as np
import pytest

from queuetune.base.errors import InputError
from queuetune.optimizer import search
from queuetune.optimizer.evaluation import budget
from queuetune.optimizer.evaluation.threads import ThreadEvaluator
from queuetune.optimizer.options import SearchOptions
from queuetune.optimizer.pareto import costs
from queuetune.optimizer.stages import baselines, finishing, generations
from queuetune.simulator.analysis.metric_names import DEFAULT_OBJECTIVES
from queuetune.simulator.experiments.holdout import split
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.targets import as_applied
from queuetune.simulator.model.workload import Workload
from queuetune.traces import generate, read_trace
from tests.support.searches import run_on, run_search, small_split, use_few_starts

DAY = 86_400


@pytest.fixture(autouse=True)
def _few_starts(monkeypatch):
    use_few_starts(monkeypatch)


def test_seeds_differ():
    first, second = (run_search(small_split(), evaluations=10, seed=seed) for seed in (0, 1))
    assert first.points[5].config != second.points[5].config


def test_even_a_thinned_front_is_never_worse_than_fcfs_or_easy(monkeypatch):
    monkeypatch.setattr(finishing, "MOST_POINTS", 5)
    record = run_search(small_split(mode="gang"), evaluations=40)
    objectives = DEFAULT_OBJECTIVES
    front = np.array([costs(point.evaluation, objectives) for point in record.front])
    assert len(front) == 5
    for name in ("fcfs", "easy"):
        assert (front <= costs(record.baselines[name].evaluation, objectives)).all(axis=1).any()


@pytest.mark.parametrize("allowed", [False, True])
def test_reclaim_is_searched_only_if_preemption_is_allowed(allowed):
    record = run_search(small_split(mode="gang"), evaluations=30, allow_preemption=allowed)
    assert any(point.config.reclaim for point in record.points.values()) == allowed
    assert any(t.evaluation.metrics["preemptions"] for t in record.points.values()) == allowed


@pytest.mark.parametrize(
    ("target", "mode"),
    [("volcano", "elastic"), ("volcano", "gang"), ("kueue", "gang"), ("slurm", "gang")],
)
def test_a_target_can_apply_every_gene_that_is_searched(target, mode):
    parts = small_split(mode=mode, target=target)
    record = run_search(parts, evaluations=30, allow_preemption=True)
    for point in record.points.values():
        assert as_applied(point.config, target, mode) == point.config


def test_size_only_leaves_out_width_and_scaling():
    def other_bounds(**options):
        points = run_search(small_split(), evaluations=30, **options).points.values()
        return [q for point in points for q in point.config.queues if q.max_gpus or q.min_scaling]

    assert other_bounds()
    assert not other_bounds(size_only=True)


def test_configurations_that_starve_jobs_stay_off_the_front():
    workload = generate("gang", jobs=3000, seed=1)
    record = run_search(split(workload, Settings(gpus=64), 0), evaluations=20)
    assert not record.points[0].evaluation.verdict.feasible, "FCFS cannot carry this load"
    assert record.points[0].evaluation.metrics["avg_prederr"] == 0
    assert record.front
    assert all(point.evaluation.verdict.feasible for point in record.front)


def test_a_load_that_nothing_carries_still_gets_a_front():
    # Only one of these jobs fits at a time, so half of the cluster is always idle.
    workload = Workload.from_columns(
        np.arange(1200.0), np.full(1200, 5), duration=np.full(1200, 1.3)
    )
    record = run_search(split(workload, Settings(gpus=8), 0), evaluations=5)
    assert record.front
    assert not any(point.evaluation.verdict.feasible for point in record.front)


def test_it_stops_when_hypervolume_stalls():
    record = run_search(small_split(jobs=30), evaluations=2000, patience=20)
    assert record.progress.stopped_by == "stall"
    assert 20 <= len(record.points) < 2000


def test_a_time_limit_that_is_used_up_still_gives_a_front():
    record = run_search(small_split(), time_limit=30, elapsed=31)
    assert record.progress.stopped_by == "time"
    assert record.progress.seconds >= 31
    assert record.front
    assert len(record.points) <= 24


def test_the_time_limit_stops_a_search_that_has_evaluations_left(monkeypatch):
    skipped = [0.0]
    clock = SimpleNamespace(monotonic=lambda: time.monotonic() + skipped[0])
    for module in (search, generations, finishing, baselines):
        monkeypatch.setattr(module, "time", clock)

    def use_up_the_day(record):
        skipped[0] = DAY if len(record.points) >= 10 else 0

    options = SearchOptions(evaluations=1000, time_limit=DAY, patience=1_000_000)
    with ThreadEvaluator(2) as evaluator:
        record = run_on(evaluator, small_split(), options, after_step=use_up_the_day)
    assert record.progress.stopped_by == "time"
    assert 10 <= len(record.points) < 1000
    assert record.front


def test_a_baseline_that_is_too_slow_is_left_out_with_a_notice(monkeypatch):
    monkeypatch.setattr(budget, "_capped", lambda effort, *_: int(effort / 600_000))
    record = run_search(small_split(), evaluations=3)
    assert "fifo" in record.baselines
    assert "themis" not in record.baselines
    assert any("themis" in notice for notice in record.progress.notices)


def test_a_front_too_costly_to_measure_exactly_is_labelled_with_its_error(monkeypatch):
    monkeypatch.setattr(budget, "_capped", lambda effort, *_: int(effort / 30_000))
    monkeypatch.setattr("queuetune.optimizer.stages.finishing.finishing_effort", lambda *_: 40_000)
    parts = small_split(jobs=600)
    record = run_search(parts, evaluations=12)
    sampled = [point for point in record.front if not point.evaluation.exact]
    assert sampled
    for point in sampled:
        evaluation, truth = point.evaluation, parts.search.evaluate(point.config).metrics
        assert evaluation.metrics["avg_jct"] == truth["avg_jct"]
        error = abs(evaluation.metrics["avg_prederr"] - truth["avg_prederr"])
        assert error <= 4 * evaluation.standard_errors["avg_prederr"] + 0.1


def test_a_warm_start_begins_with_the_earlier_front():
    earlier = run_search(small_split(), evaluations=30, objectives="jct,prederr")
    configs = [point.config for point in earlier.front]
    later = run_search(small_split(), evaluations=len(configs) + 1, warm_start=configs, seed=5)
    assert set(configs) <= {point.config for point in later.points.values()}


def test_a_warm_start_from_the_other_mode_is_refused():
    with pytest.raises(InputError, match="made for gang mode"):
        run_search(small_split(), warm_start=[Config.single_queue("gang")])


@pytest.mark.parametrize(
    "objectives", ["p99.9_jct,p90_prederr", "jct,queues", "wait,schederr,min_fairness,utilization"]
)
def test_any_metrics_can_be_objectives(objectives):
    record = run_search(small_split(), evaluations=30, objectives=objectives)
    names = SearchOptions(objectives=objectives).objectives
    assert record.front
    assert all(set(names) <= point.evaluation.metrics.keys() for point in record.front)


def test_an_objective_that_the_trace_cannot_give_is_refused():
    workload = Workload.from_columns([0, 1], [1, 1], duration=[5, 5])
    with pytest.raises(InputError, match="worst_user_fairness"):
        run_search(split(workload, Settings(gpus=1), 0), objectives="jct,worst_user_fairness")


@pytest.mark.parametrize("engine", ["nsga2", "optuna"])
@pytest.mark.parametrize(("jobs", "estimates"), [(1, "exact"), (12, "exact"), (12, "history")])
def test_workloads_with_nothing_to_sort_by(jobs, estimates, engine):
    workload = Workload.from_columns(np.zeros(jobs), np.ones(jobs), duration=np.full(jobs, 60))
    parts = split(workload, Settings(gpus=2, estimates=estimates), 0.3)
    record = run_search(parts, engine=engine, generation_size=4)
    assert [len(point.config.queues) for point in record.front] == [1]


def test_the_search_beats_easy_threefold_on_a_production_trace(shared):
    workload = read_trace(shared / "data/philly/0e4a51.csv").workload
    record = run_search(split(workload, Settings(gpus=64), 0), evaluations=30)
    figures = [point.evaluation.metrics for point in record.front]
    best = min(metrics["avg_jct"] for metrics in figures if metrics["avg_prederr"] <= 5)
    assert 3 * best < record.baselines["easy"].evaluation.metrics["avg_jct"]


def test_no_workers_is_refused():
    with pytest.raises(InputError, match="number of workers"):
        ThreadEvaluator(0)
