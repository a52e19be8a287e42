import numpy as np
import pytest

from queuetune.simulator.model.names import BASELINES
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator
from tests.simulator.cases import random_case, with_tiers
from tests.simulator.plain.compare import assert_same_run, run_plainly

POLICIES = [(mode, name) for mode, names in BASELINES.items() for name in names]


def check_capacity(cluster):
    used = sum(job.held for job in cluster.jobs)
    assert used <= cluster.gpus
    if not any(job.rigid for job in cluster.jobs):
        assert used == min(cluster.gpus, sum(job.gpus for job in cluster.jobs))


@pytest.mark.parametrize("mode", BASELINES)
@pytest.mark.parametrize("seed", range(120))
def test_wfq_matches_the_plain_simulator(mode, seed):
    workload, settings, config = random_case(seed, mode)
    run = Simulator(workload, settings).run(config)
    assert_same_run(run, run_plainly(workload, settings, config, watch=check_capacity))


@pytest.mark.parametrize(("mode", "shares"), [("gang", (None, 0.5, 0.8, 1)), ("elastic", [None])])
def test_time_bounds_and_shares_match_the_plain_simulator(mode, shares):
    changed = 0
    for seed in range(60):
        workload, settings, config = random_case(seed, mode)
        simulator, tiered = Simulator(workload, settings), with_tiers(config, seed, shares=shares)
        run = simulator.run(tiered)
        assert_same_run(run, run_plainly(workload, settings, tiered, watch=check_capacity))
        changed += (run.start != simulator.run(config).start).any()
    assert changed > 5


@pytest.mark.parametrize(("mode", "policy"), POLICIES)
@pytest.mark.parametrize("seed", range(25))
def test_baselines_match_the_plain_simulator(mode, policy, seed):
    workload, settings, _ = random_case(seed, mode)
    run = Simulator(workload, settings).run(policy)
    assert_same_run(run, run_plainly(workload, settings, policy))


@pytest.mark.parametrize("mode", BASELINES)
@pytest.mark.parametrize("seed", range(25))
def test_fair_finishes_are_those_of_the_frictionless_fair_policy(mode, seed):
    workload, settings, _ = random_case(seed, mode)
    jobs = run_plainly(workload, settings.replace(mode="elastic"), "fair")
    expected = [float(job.finish) for job in jobs]
    np.testing.assert_allclose(Simulator(workload, settings).fair_finish, expected, rtol=1e-9)


@pytest.mark.parametrize("mode", BASELINES)
@pytest.mark.parametrize("seed", range(60))
def test_resumed_predictions_equal_those_played_from_the_present(mode, seed):
    workload, settings, config = random_case(seed, mode, jobs=200)
    config = with_tiers(config, seed, shares=(None, 0.9)) if mode == "gang" and seed % 3 else config
    simulator = Simulator(workload, settings)
    together = simulator.run(config).informed_finish
    for parity in (0, 1):
        # A prediction resumes only from that of the job just before it.
        apart = np.arange(len(workload)) % 2 == parity
        alone = simulator.run(config, apart.astype(float)).informed_finish
        np.testing.assert_allclose(together[apart], alone[apart], rtol=1e-12)


@pytest.mark.parametrize("seed", range(6))
def test_reservations_that_wait_for_many_ends_match_the_plain_simulator(seed):
    rng = np.random.default_rng(seed)
    durations = rng.integers(1, 200, 120).astype(float)
    workload = Workload.from_columns(
        np.sort(rng.integers(0, 150, 120)),
        rng.choice([0.5, 1, 2, 30], 120, p=[0.2, 0.55, 0.2, 0.05]),
        duration=durations,
        time_limit=np.ceil(durations * rng.uniform(1, 4, 120) / 20) * 20,
    )
    settings = Settings(gpus=40, mode="gang", estimates="limit", predict_on="limit")
    run = Simulator(workload, settings).run("easy")
    assert_same_run(run, run_plainly(workload, settings, "easy"))
