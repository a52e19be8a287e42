from itertools import compress

import numpy as np
import pytest

from queuetune.simulator.model.admission import never_admitted
from queuetune.simulator.simulator import Simulator
from tests.simulator.cases import with_tiers
from tests.simulator.plain.slurm_site import SlurmSite, site_jobs
from tests.simulator.sites.slurm_cases import RULES, case_with, random_site_case


def run_both(seed, policy, predict=False, jobs=24, rules=()):
    workload, settings, overlay = case_with(rules, seed, jobs)
    # Every queue may hold the widest job, so that all jobs end.
    least = min(np.ceil(100 * workload.gpus.max() / settings.gpus) / 100, 1)
    config = {"overlay": overlay, "tiers": with_tiers(overlay, seed, shares=(None, least))}.get(
        policy
    )
    simulator = Simulator(workload, settings)
    jobs = site_jobs(simulator.workload, settings, config)
    plain = SlurmSite(settings.site, jobs, policy, settings.checkpoint_interval)
    plain.run(predict)
    return simulator.run(config or policy, predict), plain


def assert_same(column, jobs, name):
    np.testing.assert_allclose(column, [float(getattr(job, name)) for job in jobs], err_msg=name)


@pytest.mark.parametrize(
    ("policy", "seeds"),
    [
        ("today", range(200)),
        ("overlay", range(200, 280)),
        ("tiers", range(80)),
        ("easy", range(40)),
        ("fcfs", range(40)),
    ],
)
def test_jobs_start_as_in_the_plain_simulator(policy, seeds):
    for seed in seeds:
        run, plain = run_both(seed, policy)
        print("seed", seed)
        for name in ("queue", "start", "finish"):
            assert_same(getattr(run, name), plain.jobs, name)


def check_with(rules, seed):
    """Says whether any job was preempted."""
    policy = ("today", "today", "today", "overlay", "tiers", "easy", "fcfs")[seed % 7]
    run, plain = run_both(seed, policy, predict=seed % 6 == 0, rules=rules)
    print("seed", seed, policy)
    # A run ends with the last job that has GPUs.
    scored = ~run.workload.background
    over = scored | np.isfinite(run.finish)
    for name in ("queue", "start", "finish", "preemptions"):
        assert_same(getattr(run, name)[over], compress(plain.jobs, over), name)
    assert_same(run.wasted_gpu_seconds[over], compress(plain.jobs, over), "wasted")
    if seed % 6 == 0:
        assert_same(run.informed_finish[scored], compress(plain.jobs, scored), "informed")
    return run.preemptions.any()


@pytest.mark.parametrize("rules", [*([name] for name in RULES), list(RULES)], ids="+".join)
def test_each_further_rule_is_as_in_the_plain_simulator(rules):
    preempting = sum(check_with(rules, seed) for seed in range(60))
    assert preempting > 12 if "preemption" in rules else not preempting


@pytest.mark.parametrize("policy", ["today", "overlay", "tiers"])
def test_predictions_are_those_of_the_plain_simulator(policy):
    for seed in range(300, 340):
        run, plain = run_both(seed, policy, predict=True, jobs=14)
        print("seed", seed)
        assert_same(run.informed_finish, plain.jobs, "informed")


def test_exactly_the_jobs_that_an_empty_site_would_not_start_are_refused():
    refusals = 0
    for seed in range(150):
        workload, settings, _ = case_with(list(RULES)[: seed % 3], seed)
        plain = SlurmSite(settings.site, site_jobs(workload, settings), "today")
        expected = [not job.partitions for job in plain.jobs]
        assert never_admitted(workload, settings.site).tolist() == expected, seed
        refusals += sum(expected)
    assert refusals > 100


def test_no_cap_or_gpu_type_is_exceeded_and_nothing_starts_early_in_long_runs():
    for seed in range(400, 430):
        workload, settings, _ = random_site_case(seed, jobs=150)
        simulator, site = Simulator(workload, settings), settings.site
        run = simulator.run("today", predict=False)
        plain = SlurmSite(site, site_jobs(simulator.workload, settings), "today")
        for job, start in zip(plain.jobs, run.start, strict=True):
            assert start >= max([job.submit, *run.finish[job.after]])
            assert not any(outage.start <= start < outage.until for outage in site.outages)
            # Jobs of one instant may have started after it, under caps of their own.
            before = [x for x in plain.jobs if run.start[x.number] < start < run.finish[x.number]]
            assert plain.within_caps(job, before), seed
            nodes = set(plain.usable(job))
            running = [x for x in plain.jobs if run.start[x.number] <= start < run.finish[x.number]]
            confined = [x for x in running if set(plain.usable(x)) <= nodes]
            assert sum(x.gpus for x in confined) <= sum(node.size[0] for node in nodes), seed
