"""Baselines and sweeps on a site with team queues."""

import numpy as np
import pytest

from queuetune.base.errors import InputError
from queuetune.simulator.experiments.resizing import resized
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator
from queuetune.usecases.compare import compare

_CLUSTER_QUEUES = [
    {"name": "a", "cohort": "lab", "quotas": [{"flavour": "a100", "gpus": 1, "borrow": 1}]},
    {"name": "b", "cohort": "lab", "quotas": [{"flavour": "a100", "gpus": 3, "lend": 3}]},
]
_QUEUES = [{"name": "a", "capability": 2}, {"name": "b"}]
SITES = {
    "kueue": Site(scheduler="kueue", gpus=8, kueue={"queues": _CLUSTER_QUEUES}),
    "volcano": Site(scheduler="volcano", gpus=8, volcano={"queues": _QUEUES}),
}
BURST = Workload.from_columns([0] * 8, [1] * 8, duration=[100] * 8, account=["a"] * 8)


@pytest.mark.parametrize("scheduler", SITES)
def test_no_baseline_lets_a_team_past_its_quota(scheduler):
    simulator = Simulator(BURST, Settings(site=SITES[scheduler]))
    assert {"today", "easy"} <= set(simulator.baselines)
    for name in simulator.baselines:
        assert simulator.run(name).start.tolist() == np.repeat([0, 100, 200, 300], 2).tolist()


def test_baselines_go_by_arrival_and_only_fcfs_waits_behind_a_blocked_job():
    workload = Workload.from_columns(
        [0, 1, 2, 3],
        [1, 2, 1, 2],
        duration=[100, 10, 10, 10],
        account=["a"] * 4,
        priority=[0, 0, 0, 9],
    )
    simulator = Simulator(workload, Settings(site=SITES["kueue"]))
    assert {name: simulator.run(name).start.tolist() for name in simulator.baselines} == {
        "today": [0, 110, 2, 100],
        "easy": [0, 100, 2, 110],
        "fcfs": [0, 100, 110, 120],
    }
    with pytest.raises(InputError, match="A Volcano site has no policy 'fcfs'"):
        Simulator(workload, Settings(site=SITES["volcano"])).run("fcfs")


@pytest.mark.parametrize("scheduler", SITES)
def test_quotas_grow_with_the_cluster(scheduler):
    result = compare(BURST, Settings(site=SITES[scheduler]), sweeps={"gpus": [8, 16, 32]})
    waits = [step.results["today"].metrics["avg_wait"] for step in result.sweeps[0].steps]
    assert waits == [150, 50, 0]


def test_each_flavours_quotas_keep_adding_up_to_its_nodes():
    quotas = [{"flavour": "a100", "gpus": 2, "lend": 2}, {"flavour": "h100", "gpus": 1}]
    site = Site(
        scheduler="kueue",
        nodes=[{"count": 6, "gpus": 1, "type": "a100"}, {"gpus": 3, "type": "h100"}],
        kueue={"queues": [{"name": name, "cohort": "lab", "quotas": quotas} for name in "abc"]},
    )
    grown = resized(site, 4 / 3)
    held = np.array([[quota.gpus for quota in queue.quotas] for queue in grown.kueue.queues])
    assert held.T.tolist() == [[3, 3, 2], [1, 1, 1]]
