import io

import numpy as np
import pytest

from queuetune.base.errors import InputError
from queuetune.simulator.model.speedups import Speedups
from queuetune.simulator.model.workload import Workload
from queuetune.traces import generate, write_trace
from tests.traces.helpers import assert_same, read


def written(workload):
    write_trace(workload, text := io.StringIO())
    return text.getvalue()


def test_the_small_mix_draws_the_published_trace():
    workload = generate("small", seed=101)
    assert len(workload) == 30_000
    assert workload.submit_time[:3] == pytest.approx([0.2450806, 0.2797262, 0.3370365], abs=1e-7)
    assert list(workload.gpus[:3]) == [4, 8, 2]


@pytest.mark.parametrize(
    ("preset", "p", "mean_width", "full_share"),
    [
        ("small", None, 3.26, 0),
        ("gang", None, 39.2, 0.4),
        ("geometric", None, 2.375, 0.0025),
        ("rare", 0.03, 4.076, 0.03),
    ],
)
def test_the_mixes(preset, p, mean_width, full_share):
    workload = generate(preset, p=p, jobs=100_000)
    assert workload.gpus.mean() == pytest.approx(mean_width, rel=0.03)
    assert np.mean(workload.gpus == 64) == pytest.approx(full_share, rel=0.2)
    assert workload.offered_load(64) == pytest.approx(0.85, rel=0.04)
    assert workload.noise.std() == pytest.approx(1, rel=0.02)


@pytest.mark.parametrize("preset", ["training", "sweeps"])
def test_lifelike_presets_have_the_load_asked_for_and_limits_only_on_request(preset):
    workload = generate(preset, gpus=24, load=0.7, limits=True)
    assert workload.offered_load(24) == pytest.approx(0.7, rel=1e-4)
    assert workload.gpus.max() <= 24
    assert (workload.duration <= workload.time_limit).all()
    assert 0.1 < np.median(workload.duration / workload.time_limit) < 0.35
    assert not workload.unknown_models()
    plain = generate(preset, gpus=24, load=0.7)
    assert not plain.has_limits
    np.testing.assert_array_equal(plain.duration, workload.duration)


def test_training_is_heavy_tailed_and_a_name_predicts_the_run_time():
    workload = generate()
    sizes = np.sort(workload.gpus * workload.duration)
    assert sizes[-100:].sum() > 0.7 * sizes.sum()
    logs = np.log(workload.duration)
    within = np.mean([logs[workload.name == name].var() for name in set(workload.name)])
    assert within < 0.25 * logs.var()


def test_sweeps_are_bursts_of_one_gpu_trials():
    workload = generate("sweeps")
    assert np.mean(workload.gpus == 1) > 0.9
    assert len(set(workload.submit_time)) < len(workload) / 5


@pytest.mark.parametrize("preset", ["training", "sweeps", "small"])
@pytest.mark.parametrize("jobs", [1, 2, 300])
def test_a_seed_gives_one_workload_and_a_file_keeps_every_digit(preset, jobs):
    workload = generate(preset, jobs=jobs, seed=3)
    assert len(workload) == jobs
    assert_same(generate(preset, jobs=jobs, seed=3), workload)
    assert written(generate(preset, jobs=jobs, seed=4)) != written(workload)
    assert_same(read(written(workload), workload.speedups).workload, workload)


def test_work_and_text_survive_a_file():
    curves = Speedups({"net": [1, 1.7, 2.3]})
    names = ["=1+1", 'a,"b"', "-x", "Total"] * 25
    workload = Workload.from_columns(
        np.arange(100),
        [3] * 100,
        work=np.arange(1, 101),
        model=["net"] * 100,
        name=names,
        speedups=curves,
    )
    assert "'=1+1" in written(workload)
    assert_same(read(written(workload), curves).workload, workload)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"preset": "huge"}, "preset"),
        ({"jobs": 0}, "jobs"),
        ({"jobs": 10**9}, "jobs"),
        ({"load": float("nan")}, "load"),
        ({"seed": -1}, "seed"),
        ({"p": 0.1}, "rare"),
        ({"preset": "gang", "gpus": 8}, "64 GPUs"),
        ({"preset": "small", "limits": True}, "time limits"),
    ],
)
def test_bad_arguments_are_named(arguments, cause):
    with pytest.raises(InputError, match=cause):
        generate(**arguments)
