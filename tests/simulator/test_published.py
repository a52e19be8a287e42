"""Results that others have published: the PCS paper's example and its simulator's output."""

import json
from dataclasses import replace

import numpy as np
import pytest

from queuetune.simulator.experiments.holdout import split
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator
from queuetune.traces import ReadOptions, read_config, read_speedups, read_trace


@pytest.mark.parametrize(
    ("policy", "finish", "predicted", "figures"),
    [
        ("fifo", [10, 18, 19, 27], [10, 18, 19, 27], (15.75, 0, 500)),
        ("tiresias", [27, 9, 2, 18], [10, 8, 2, 18], (11.25, 45.6, 10.2)),
        ("themis", [19, 16, 3, 27], [10, 15, 3, 27], (13.5, 24.2, 0)),
    ],
)
def test_the_papers_example(policy, finish, predicted, figures):
    workload = Workload.from_columns([0, 0, 1, 10], [1, 1, 1, 1], work=[10, 8, 1, 8])
    simulator = Simulator(workload, Settings(gpus=1, mode="elastic", lease=1))
    run = simulator.run(policy)
    metrics = simulator.measure(run).metrics
    assert run.fair_finish == pytest.approx([24.5, 20.5, 4, 27])
    assert run.finish == pytest.approx(finish)
    assert run.predicted_finish == pytest.approx(predicted)
    names = ("avg_jct", "avg_prederr", "max_unfairness")
    assert [metrics[name] for name in names] == pytest.approx(figures, abs=0.05)


def philly(shared, name, first_jobs=None):
    folder = shared / "data/philly"
    speedups = read_speedups(folder / "speedups.csv")
    return read_trace(folder / name, ReadOptions(first_jobs=first_jobs), speedups).workload


def test_every_job_of_the_pcs_simulators_runs(shared):
    folder = shared / "data/expected"
    cases = json.loads((folder / "cases.json").read_text())
    assert cases
    for case in cases:
        workload = philly(shared, case["trace"], case["first_jobs"])
        policy = read_config(folder / case["config"]) if "config" in case else case["policy"]
        _, finish, predicted = np.genfromtxt(folder / case["expected"], delimiter=",")[1:].T
        known = np.isfinite(predicted)
        run = Simulator(workload, Settings(gpus=case["gpus"])).run(policy, known.astype(float))
        if case["check"] == "mean JCT within 0.1%":
            jct = finish - workload.submit_time
            assert np.mean(run.finish - workload.submit_time) == pytest.approx(jct.mean(), rel=1e-3)
        else:
            assert np.abs(run.finish - finish).max() <= 0.01, case
            assert np.abs(run.predicted_finish - predicted)[known].max(initial=0) <= 0.01, case


def test_published_configurations_on_whole_traces(shared):
    published = json.loads((shared / "data/philly/published-configs.json").read_text())
    assert published
    for name, expected in published.items():
        workload = philly(shared, f"{name[:6]}.csv")
        if name == "6214e9-jct":
            # The figures are for the PCS repository's file, in which this job's work is just
            # above a queue's bound. Rounded, as here, it is on the bound and changes queue.
            work = np.where(workload.job_id == "26293", 3019637.000000001, workload.work)
            assert np.abs(work - workload.work).max() < 1e-8
            workload = replace(workload, work=work)
        config = read_config(shared / f"data/philly/configs/{name}.json")
        metrics = Simulator(workload, Settings(gpus=64)).evaluate(config).metrics
        assert {key: metrics[key] for key in expected} == pytest.approx(expected, rel=1e-4), name


@pytest.mark.parametrize(
    ("mode", "policy", "avg_jct"),
    [
        ("elastic", "fifo", 2_205_646),
        ("elastic", "tiresias", 252_227),
        ("elastic", "afs", 237_149),
        ("gang", "easy", 1_266_644),
    ],
)
def test_baselines_on_a_whole_trace(shared, mode, policy, avg_jct):
    workload = philly(shared, "0e4a51.csv")
    if mode == "gang":
        workload = read_trace(shared / "data/philly/0e4a51.csv").workload
    evaluation = Simulator(workload, Settings(gpus=64, mode=mode)).evaluate(policy, predict=False)
    assert evaluation.metrics["avg_jct"] == pytest.approx(avg_jct, abs=0.5)


def test_a_growing_backlog_that_stays_below_fifos_is_not_ruled_out(shared):
    searched = split(philly(shared, "0e4a51.csv"), Settings(gpus=64), 0.3).search
    verdict = searched.evaluate("fair", predict=False).verdict
    assert "1-GPU jobs" in verdict.groups
    assert verdict.feasible
