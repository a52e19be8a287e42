import math
from dataclasses import replace

import numpy as np
import pytest

from queuetune.base.errors import InputError
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.speedups import Speedups
from queuetune.simulator.model.targets import (
    as_applied,
    as_teams,
    slurm_caps,
    slurm_priorities,
    target_genes,
)
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator
from tests.simulator.cases import random_case, with_tiers
from tests.simulator.plain import targets as plain
from tests.simulator.plain.compare import assert_same_run, run_plainly
from tests.simulator.plain.kueue import kueue
from tests.simulator.plain.teams import run_teams_plainly, without_predictions
from tests.simulator.plain.volcano import volcano

PLAIN = {
    ("volcano", "elastic"): plain.volcano_elastic,
    ("volcano", "gang"): volcano,
    ("kueue", "gang"): kueue,
    ("slurm", "gang"): plain.slurm,
}
MAPPINGS = target_genes("slurm").slurm_mapping


def target_case(seed, target, mode, jobs=None):
    workload, settings, config = random_case(seed, mode, jobs)
    if mode == "gang" and seed % 5 == 1:
        config = with_tiers(config, seed, 400 if target == "slurm" else 20)
    if target == "slurm":
        # Stretched, so that limits in whole minutes still differ.
        stretched = ("submit_time", "duration", "work", "time_limit")
        workload = replace(workload, **{name: 16 * getattr(workload, name) for name in stretched})
        queues = [q.replace(max_size=q.max_size and 20 * q.max_size) for q in config.queues]
        config = config.replace(queues=queues, slurm_mapping=MAPPINGS[seed % 3])
        settings = settings.replace(estimates="limit", predict_on="exact")
    return workload, settings.replace(target=target), config


@pytest.mark.parametrize(("target", "mode"), PLAIN)
def test_targets_match_the_plain_simulator(target, mode):
    for seed in range(70):
        workload, settings, config = target_case(
            seed, target, mode, jobs=18 if seed % 4 == 0 else None
        )
        run = Simulator(workload, settings).run(config)
        if target == "slurm":
            workload = replace(workload, time_limit=60 * np.ceil(workload.time_limit / 60))
        assert_same_run(run, run_target_plainly(workload, settings, config))


def run_target_plainly(workload, settings, config, predicting=True):
    applied = as_applied(config, settings.target, settings.mode)
    rule = PLAIN[settings.target, settings.mode]
    if settings.target == "slurm" or settings.mode == "elastic":
        return run_plainly(workload, settings, applied, rule)
    settings = settings.replace(site=as_teams(applied, settings.target, settings.gpus))
    return run_teams_plainly(workload, settings, applied, rule, predicting=predicting)


@pytest.mark.parametrize("reclaim", [False, True])
@pytest.mark.parametrize("backfill", ["heads", "all"])
def test_kueue_matches_the_plain_simulator_on_a_crowded_pool(backfill, reclaim):
    """Its rules show only when several queues have blocked heads with narrower jobs behind."""
    queues = [{"weight": 5, "max_size": 40}, {"weight": 3, "max_size": 160}, {"weight": 2}]
    config = Config(queues=queues, backfill=backfill, reclaim=reclaim)
    for seed in range(25):
        rng = np.random.default_rng(seed)
        workload = Workload.from_columns(
            np.cumsum(rng.integers(0, 6, 36)),
            rng.choice([1, 2, 2, 4, 4, 6, 8, 12, 16], 36),
            duration=rng.integers(1, 50, 36),
        )
        settings = Settings(gpus=16, mode="gang", target="kueue", restart_cost=seed % 2)
        run = Simulator(workload, settings).run(config)
        jobs = run_target_plainly(workload, settings, config, predicting=False)
        assert_same_run(without_predictions(run), jobs)


@pytest.mark.parametrize(("target", "mode"), PLAIN)
def test_resumed_predictions_equal_those_played_from_the_present(target, mode):
    for seed in range(40):
        workload, settings, config = target_case(seed, target, mode, jobs=200)
        simulator = Simulator(workload, settings)
        apart = np.arange(len(workload)) % 2 == 1
        alone = simulator.run(config, apart.astype(float)).informed_finish
        together = simulator.run(config).informed_finish
        np.testing.assert_allclose(together[apart], alone[apart], rtol=1e-12, err_msg=str(seed))


@pytest.mark.parametrize("mapping", MAPPINGS)
@pytest.mark.parametrize("backfill", ["none", "all"])
def test_a_slurm_pool_is_a_slurm_site_with_a_change(mapping, backfill):
    """A pool runs on lines of jobs only because that is faster."""
    rules = {"enabled": backfill == "all", "reservations": 1, "window": 1e9, "depth": 10**6}
    for seed in range(15):
        rng = np.random.default_rng(seed)
        duration = rng.uniform(60, 3000, 120)
        workload = Workload.from_columns(
            np.cumsum(rng.uniform(0, 250, 120)),
            rng.choice([1, 1, 2, 3, 4], 120),
            duration=duration,
            time_limit=60 * np.ceil(duration * rng.uniform(1, 3, 120) / 60),
        )
        queues = [{"weight": 2, "max_size": 3000}, {"weight": 1, "max_gpus": 2}, {"weight": 1.5}]
        config = Config(queues=queues, backfill=backfill, slurm_mapping=mapping)
        caps = slurm_caps(config, 20) or [None] * 3
        rows = zip(config.queues, slurm_priorities(config), caps, strict=True)
        change = Config(
            queues=[x.replace(weight=rank, max_share=cap and cap / 20) for x, rank, cap in rows],
            site={"backfill": rules},
        )
        on_pool = Simulator(workload, Settings(gpus=20, target="slurm")).run(config, False)
        on_site = Simulator(workload, Settings(site=Site(gpus=20))).run(change, False)
        np.testing.assert_allclose(on_pool.start, on_site.start, err_msg=str(seed))
        assert (on_pool.start > workload.submit_time).sum() > 20


def play(target, jobs, weights, mode="gang", speedups=None, **options):
    """On 8 GPUs. Each job is (submit, gpus, duration, queue), and is routed by its limit."""
    submit, gpus, duration, queue = np.array(jobs, float).T
    limits = 60 * 100.0 ** (queue + 1)
    models = ["m"] * len(jobs)
    workload = Workload.from_columns(
        submit, gpus, duration=duration, time_limit=limits, model=models, speedups=speedups
    )
    queues = [{"weight": w, "max_size": 600 * 100 ** (i + 1)} for i, w in enumerate(weights[:-1])]
    config = Config(queues=[*queues, {"weight": weights[-1]}], **options)
    run = Simulator(workload, Settings(gpus=8, mode=mode, target=target)).run(config)
    assert run.queue.tolist() == queue.tolist()
    return run


def test_volcano_rounds_elastic_shares_down():
    jobs = [(0, 8, 10, queue) for queue in range(3)]
    assert play(None, jobs, [1, 1, 1], "elastic").finish.tolist() == pytest.approx([30] * 3)
    assert play("volcano", jobs, [1, 1, 1], "elastic").finish.tolist() == [40] * 3


def test_volcano_starves_an_elastic_queue_whose_share_is_under_one_gpu():
    assert play("volcano", [(0, 8, 7, 0), (0, 1, 1, 1)], [99, 1], "elastic").start[1] == 8


def test_volcano_keeps_a_cap_while_gpus_are_idle():
    options = {"speedups": Speedups({"m": [1, 2, 2.5, 3]}), "min_efficiency": 0.9}
    assert play(None, [(0, 4, 10, 0)], [1], "elastic", **options).finish[0] == 10
    assert play("volcano", [(0, 4, 10, 0)], [1], "elastic", **options).finish[0] == 15


def test_volcano_starts_a_rigid_job_that_is_wider_than_its_share():
    assert play("volcano", [(0, 6, 10, 0), (0, 6, 10, 1)], [1, 1]).start.tolist() == [0, 10]


def test_only_strict_order_keeps_narrow_jobs_behind_a_wide_one():
    jobs = [(0, 4, 10, 0), (1, 8, 10, 0), (2, 4, 100, 0)]
    assert play("volcano", jobs, [1], backfill="none").start.tolist() == [0, 102, 2]
    assert play("kueue", jobs, [1], backfill="all").start.tolist() == [0, 102, 2]
    assert play("kueue", jobs, [1], backfill="heads").start.tolist() == [0, 10, 20]


@pytest.mark.parametrize("target", ["volcano", "kueue"])
def test_a_queue_takes_its_quota_back_from_the_newest_borrower(target):
    jobs = [(0, 4, 100, 1), (1, 4, 100, 1), (2, 4, 10, 0)]
    assert play(target, jobs, [1, 1]).start[2] == 100
    reclaiming = play(target, jobs, [1, 1], reclaim=True)
    assert reclaiming.start[2] == 2
    assert reclaiming.preemptions.tolist() == [0, 1, 0]


def test_kueue_holds_free_gpus_only_for_a_head_that_its_quota_covers():
    jobs = [(0, 6, 10, 1), (1, 4, 10, 0), (2, 2, 50, 1)]
    assert play("kueue", jobs, [1, 1]).start.tolist() == [0, 10, 10]
    assert play("kueue", jobs, [1, 3]).start.tolist() == [0, 10, 2]


def test_slurm_never_lends_a_cap_and_lets_jobs_overtake_under_it():
    jobs = [(0, 3, 10, 0), (1, 2, 10, 0), (2, 1, 10, 0), (3, 5, 10, 0)]
    run = play("slurm", jobs, [1, 1], slurm_mapping="caps", backfill="none")
    assert run.start.tolist() == [0, 10, 2, math.inf]


def test_slurm_priority_ignores_what_a_queue_already_holds():
    jobs = [(0, 4, 100, 0), (0, 4, 10, 0), (1, 4, 10, 1), (2, 4, 10, 0)]
    assert play(None, jobs, [3, 2]).start.tolist() == [0, 0, 10, 20]
    assert play("slurm", jobs, [3, 2]).start.tolist() == [0, 0, 20, 10]


def test_slurm_routes_on_whole_minutes():
    workload = Workload.from_columns([0, 0], [1, 1], duration=[60, 61])
    config = Config(queues=[{"weight": 1, "max_size": 100}, {"weight": 1}])
    simulator = Simulator(workload, Settings(gpus=8, target="slurm"))
    assert simulator.sizes.tolist() == [60, 120]
    assert simulator.run(config).queue.tolist() == [0, 1]


@pytest.mark.parametrize("target", ["kueue", "slurm"])
def test_rigid_targets_refuse_elastic_mode(target):
    with pytest.raises(InputError, match="--mode gang"):
        play(target, [(0, 1, 1, 0)], [1], "elastic")
