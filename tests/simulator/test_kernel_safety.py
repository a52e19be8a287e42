"""Copies are whole, no public input leaves an array, and damaged machine code is made again.

`make test` runs this file a second time with QUEUETUNE_CHECKED=1, where every index is checked.
"""

import math
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from queuetune import Config, InputError, Settings, Site, Speedups, Workload
from queuetune.simulator.compiling import cache
from queuetune.simulator.compiling.compiler import entry
from queuetune.simulator.compiling.pointers import borrow
from queuetune.simulator.kernels import memory
from queuetune.simulator.kernels.prediction import copy_world
from queuetune.simulator.simulator import Simulator


@entry
def copy(source, target):
    copy_world(source, target)


def test_a_copy_of_a_world_is_whole(monkeypatch):
    made = []
    monkeypatch.setattr(memory, "borrow", lambda *worlds: made.append(worlds) or borrow(*worlds))
    count, site = 40, Site(nodes=[{"count": 2, "gpus": 2}], priority={"fair_share": 1})
    ones = np.ones(count)
    jobs = Workload.from_columns(range(count), ones, duration=ones, after=["0"] * count)
    Simulator(jobs, Settings(site=site)).run("today")
    source, _, target, _ = made[-1]
    changing = [
        name
        for name, member in source._asdict().items()
        if isinstance(member, np.ndarray) and member is not getattr(target, name)
    ]
    rng = np.random.default_rng(0)
    for name in changing:
        raw = getattr(source, name).view(np.uint8)
        raw[:] = rng.integers(256, size=len(raw))
    for total in ("arrived", "running", "paused", "releases", "holdings", "listed"):
        source.clock[total] = count
    source.clock["oldest"], source.queue["first"], source.queue["last"] = 0, 0, count
    source.running[:] = source.paused[:] = range(count)
    copy(*borrow(source, target))
    assert {"block", "line", "holdings", "by_job"} < set(changing)
    for name in changing:
        length = None if name == "block" else count
        kept, copied = (getattr(world, name)[:length].tobytes() for world in (source, target))
        assert kept == copied, name


def run_python(script, **environment):
    command = [sys.executable, "-c", script]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


@pytest.mark.parametrize("index", [-1, 3])
def test_the_checked_mode_catches_an_index_outside_an_array(index):
    script = f"""
import numba, numpy, typing
from queuetune.simulator.compiling.pointers import borrow
Held = typing.NamedTuple("Held", [("items", numpy.ndarray)])
numba.njit(lambda held, index: held.items[index])(*borrow(Held(numpy.zeros(3))), {index})
"""
    assert "went outside an array" in run_python(script, QUEUETUNE_CHECKED="1").stderr


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_truncated_cache_is_compiled_again(tmp_path, suffix):
    script = "from queuetune.simulator.experiments import overtaking; overtaking.ensure_loaded()"
    assert run_python(script, NUMBA_CACHE_DIR=str(tmp_path)).returncode == 0
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(file.read_bytes()[:100])
    again = run_python(script, NUMBA_CACHE_DIR=str(tmp_path))
    assert (again.returncode, again.stderr) == (0, "")
    assert file.stat().st_size > 100


@pytest.mark.parametrize(
    "name", ["model/routing", "estimates/assumptions", "kernels/capacity/pool"]
)
def test_the_cache_is_keyed_on_all_that_a_kernel_can_call(name, tmp_path):
    own = Path(cache.__file__).parents[1]
    same, edited = (shutil.copytree(own, tmp_path / copy) for copy in "ab")
    (edited / f"{name}.py").write_text("")
    assert cache.source_digest(own) == cache.source_digest(same) != cache.source_digest(edited)


def amounts(low, high, *usual):
    return st.sampled_from([low, high, *usual, *usual]) | st.floats(low, high)


SECONDS = amounts(1e-9, 1e12, 1, 2, 60)
UNKNOWN = st.just(math.nan)
COLUMNS = {
    "submit_time": amounts(-1e12, 1e12, 0, 1, 2),
    "gpus": amounts(1e-3, 1e6, 0.5, 1, 2, 3, 4),
    "duration": SECONDS,
    "time_limit": UNKNOWN | SECONDS,
    "noise": UNKNOWN | amounts(-10, 10),
    "nodes": UNKNOWN | st.integers(1, 3),
    "priority": UNKNOWN | st.integers(-1, 1),
    "array_throttle": UNKNOWN | st.integers(1, 2),
    "array": st.sampled_from(["", "x"]),
    "after": st.sampled_from(["", "", "0", "1,x", "99"]),
    **dict.fromkeys(["model", "user", "account", "gpu_type"], st.sampled_from(["", "a", "b"])),
}
NODES = [{"count": 2, "gpus": 2, "type": "a"}, {"gpus": 3}]
QUOTAS = [{"flavour": "a", "gpus": 2}, {"flavour": "b", "gpus": 1.5}]
EVICTING = {"cohort": "all", "quotas": QUOTAS, "reclaim": "any", "preempt": "lower-or-newer"}
TEAMS = {
    "kueue": {"queues": [{"name": name, **EVICTING} for name in "ab"]},
    "volcano": {"queues": [{"name": name} for name in "ab"], "reclaim": True, "preempt": True},
}
CLUSTERS = [
    *({"gpus": gpus, "mode": mode} for gpus in (1, 4, 10**6) for mode in ("elastic", "gang")),
    *({"gpus": 4, "target": target} for target in ("slurm", "kueue", "volcano")),
    {"site": {"gpus": 4, "limits": {"user": {"jobs": 1}}, "priority": {"fair_share": 9, "age": 5}}},
    {"site": {"nodes": NODES, "outages": [{"from": 1, "until": 30}]}},
    *(
        {"site": {"scheduler": name, "nodes": NODES, name: teams | {"default_queue": "a"}}}
        for name, teams in TEAMS.items()
    ),
]


@pytest.mark.parametrize("cluster", CLUSTERS)
@settings(max_examples=40)
@given(
    rows=st.lists(st.fixed_dictionaries(COLUMNS), min_size=1, max_size=9),
    curve=st.lists(amounts(1e-3, 1e3, 1, 2), max_size=4),
    estimates=st.sampled_from(["exact", "limit", "noisy", "history"]),
    too_wide=st.sampled_from(["clip", "drop"]),
    restart_cost=amounts(0, 1e12, 0, 1),
    checkpoint_interval=st.none() | amounts(1e-6, 1e12, 1),
    weight=amounts(1e-12, 1e12, 1),
    backfill=st.sampled_from(["none", "heads", "all"]),
    reclaim=st.booleans(),
)
def test_any_workload_is_refused_or_runs_soundly(
    cluster, rows, curve, weight, backfill, reclaim, **frictions
):
    queues = [{"weight": weight, "max_size": 4}, {"weight": 1, "max_gpus": 1}, {"weight": 2}]
    config = Config(queues=queues, backfill=backfill, reclaim=reclaim, min_efficiency=0.5)
    try:
        columns = {name: [row[name] for row in rows] for name in COLUMNS}
        workload = Workload.from_columns(**columns, speedups=Speedups({"a": [1, *curve]}))
        simulator = Simulator(workload, Settings.parse(cluster | frictions | {"lease": 1e11}))
    except InputError:
        return
    for policy in (config, *simulator.baselines):
        records = simulator.play(policy, np.ones(len(simulator.workload), bool), 10**6).records
        assert (records.finish >= records.start).all()
        assert (records.start >= 0).all()
