from dataclasses import replace

import numpy as np
import pytest

from queuetune import Settings, Workload, generate, read_trace
from queuetune.base.errors import InputError
from queuetune.simulator.analysis.stability import is_stationary
from queuetune.simulator.experiments.what_if import vary
from queuetune.simulator.simulator import Simulator

JOBS = Workload.from_columns([0, 10, 20], [4, 1, 2], duration=[5, 6, 7])


def remade(**changes):
    return Workload(**JOBS.columns() | changes, speedups=JOBS.speedups)


@pytest.mark.parametrize("column", JOBS.columns())
def test_a_short_column_is_refused(column):
    with pytest.raises(InputError, match="one value for each"):
        remade(**{column: getattr(JOBS, column)[:2]})


@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("submit_time", np.nan),
        ("gpus", -1),
        ("gpus", 1e-9),
        ("work", -1),
        ("duration", np.inf),
        ("time_limit", 0),
        ("noise", 11),
        ("nodes", 0),
        ("nodes", 1.5),
        ("priority", np.inf),
        ("array_throttle", 0),
    ],
)
def test_a_value_out_of_range_is_refused(column, value):
    with pytest.raises(InputError, match=f"Job '0' has {column}"):
        replace(JOBS, **{column: np.full(3, value)})


def test_jobs_out_of_order_are_refused():
    with pytest.raises(InputError, match="Job '0' was submitted before"):
        JOBS.take(np.argsort(JOBS.gpus))
    with pytest.raises(InputError, match="arrival order"):
        remade(submit_time=[0, 20, 10])
    with pytest.raises(InputError, match="at least one job"):
        JOBS.take(JOBS.gpus > 4)


def test_a_workload_owns_its_columns():
    gpus = np.array([1.0, 2.0, 3.0])
    workload = remade(gpus=gpus, duration=[1, 2, 3])
    gpus[0] = -1
    assert workload.gpus[0] == 1
    assert workload.duration.dtype == np.float64
    assert JOBS.take(slice(None, None, 2)).gpus.flags.c_contiguous


def test_site_fields_may_be_left_out():
    first_release = dict(list(JOBS.columns().items())[:11])
    workload = Workload(**first_release, speedups=JOBS.speedups)
    assert workload.account.tolist() == ["", "", ""]
    assert not workload.has("account")
    assert not workload.has("nodes")
    assert remade(nodes=[np.nan, 2, np.nan]).has("nodes")


def test_dependencies_name_earlier_jobs_and_arrays():
    workload = Workload.from_columns(
        range(6),
        [1] * 6,
        duration=[1] * 6,
        job_id=["a", "7_1", "7_2", "a", "b", "c"],
        array=["", "7", "7", "", "", ""],
        after=["b", "a", "", "gone", "7,a", "7_2, c"],
    )
    first, rows = workload.dependencies
    awaited = [rows[first[job] : first[job + 1]].tolist() for job in range(6)]
    assert awaited == [[], [0], [], [], [1, 2, 3], [2]]


def hourly(before=(), after=(), alive=False):
    """1,200 jobs that fill 7 of 8 GPUs, and stragglers so many days before and after them."""
    early, late = -86400.0 * np.array(before), 3600.0 * 1199 + 86400.0 * np.array(after)
    submit = np.r_[early, 3600.0 * np.arange(1200), late]
    ones = np.ones(len(submit))
    starts = np.maximum(submit, 0) if alive else None
    return Workload.from_columns(submit, ones, duration=25200 * ones, recorded_start=starts)


@pytest.mark.parametrize(
    "workload",
    [
        hourly(before=[20]),
        hourly(before=[20] * 30),
        hourly(before=[300, 20, 9, 4, 1]),
        hourly(after=[40]),
        hourly(before=np.linspace(30, 0.3, 100), alive=True),
    ],
)
def test_stragglers_change_neither_the_load_nor_its_steadiness(workload):
    assert workload.offered_load(8) == pytest.approx(7 / 8, rel=0.002)
    assert is_stationary(workload, 8)
    stretched, _ = vary("load", 0.5, workload, Settings(gpus=8))
    steady = stretched.take(workload.window)
    assert steady.gpu_seconds / steady.span_seconds / 8 == pytest.approx(0.5)


def test_a_straggler_does_not_hide_starvation():
    rare = generate("rare", p=0.002, seed=101)
    submit = rare.submit_time - np.where(np.arange(len(rare)) == 0, rare.span_seconds * 3, 0)
    simulator = Simulator(replace(rare, submit_time=submit), Settings(gpus=64))
    verdict = simulator.evaluate("greedy-srpt", predict=False).verdict
    assert "Starvation of 64-GPU jobs" in verdict.message


@pytest.mark.parametrize("name", ["0e4a51", "2869ce", "6214e9", "ee9e8c"])
def test_the_philly_traces_are_measured_whole(shared, name):
    whole = read_trace(shared / "data" / "philly" / f"{name}.csv").workload
    for workload in (whole, whole.take(slice(round(0.7 * len(whole))))):
        assert workload.window == slice(0, len(workload))
