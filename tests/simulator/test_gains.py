import numpy as np
import pytest

from queuetune.simulator.analysis.gains import JobValues, paired_gain, paired_gains
from queuetune.simulator.analysis.losers import group_waits
from queuetune.simulator.analysis.metric_names import Metric
from queuetune.simulator.experiments import gaming
from queuetune.simulator.experiments.replicas import REPLICAS, Replicas, replica_of
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator
from queuetune.traces import read_site, read_trace

SMALL_FIRST = Config(mode="gang", queues=[{"weight": 9, "max_size": 1020}, {"weight": 1}])


def gain(name, today, point):
    return paired_gain(Metric.parse(name), *map(replicas, (today, point)))


def replicas(values):
    return [JobValues.whole(row) for row in np.atleast_2d(values)]


def busy_and_quiet_spells(rng):
    return np.repeat(rng.lognormal(8, 0.7, 60), 20) * rng.lognormal(0, 0.5, 1200)


@pytest.mark.parametrize("name", ["avg_wait", "p50_wait", "p99_wait", "max_wait"])
def test_pairing_cancels_what_both_runs_share(name):
    today = busy_and_quiet_spells(np.random.default_rng(0))
    found = gain(name, today, 0.9 * today)
    assert (found.low, found.ratio, found.high) == pytest.approx((0.9, 0.9, 0.9))


def test_the_interval_covers_the_true_ratio_though_neighbours_share_their_luck():
    rng, covered = np.random.default_rng(1), 0
    for _ in range(300):
        shared = busy_and_quiet_spells(rng)
        today, point = (shared * np.repeat(rng.uniform(0.5, 1.5, 60), 20) for _ in range(2))
        found = gain("avg_wait", today, 0.8 * point)
        covered += found.low <= 0.8 <= found.high
    assert 0.9 <= covered / 300 < 1


@pytest.mark.parametrize("name", ["avg_wait", "p50_wait", "p99_wait"])
def test_the_interval_covers_the_luck_of_whole_replicas(name):
    rng, covered = np.random.default_rng(2), 0
    for _ in range(60):
        shared = busy_and_quiet_spells(rng)
        today, point = (shared * rng.lognormal(0, 0.2, (REPLICAS, 1)) for _ in range(2))
        found = gain(name, today, 0.8 * point)
        covered += found.low <= 0.8 <= found.high
    assert covered >= 54
    assert found.high / found.low < 2


def test_a_replica_cuts_each_run_time_by_under_a_hundredth_and_is_seeded():
    jobs = Workload.from_columns(range(500), [1] * 500, duration=[100] * 500)
    first, again, other = (replica_of(jobs, seed).duration for seed in (1, 1, 2))
    assert 99 <= first.min() < 99.1 < 99.9 < first.max() <= 100
    assert (first == again).all()
    assert (first != other).all()


def test_todays_policy_against_itself_shows_no_gain_and_no_loser(shared):
    """Each side has seeds of its own. On the same ones the two would be equal by construction."""
    jobs = read_trace(shared / "data/sites/lonestar6.csv").workload
    site = read_site(shared / "data/sites/known/lonestar6.yaml")
    later = Simulator(jobs, Settings(site=site), slice(len(jobs) * 6 // 10, None))
    gains = losers = lone_losers = 0
    for trial in range(20):
        runs = Replicas(later, range(2 * REPLICAS * trial, 2 * REPLICAS * (trial + 1))).run("today")
        today, point = runs[:REPLICAS], runs[REPLICAS:]
        found = paired_gains(today, point, ["avg_wait"])["avg_wait"]
        gains += not found.low <= 1 <= found.high
        groups = [each for by in ("user", "size") for each in group_waits(today, point, by)]
        losers += any(each.loses for each in groups)
        lone_losers += group_waits(today[:1], point[:1], "user")[0].ratio > 1.5
    print(f"Of 20 trials, {gains} show a gain or a loss, and {losers} name a loser.")
    assert (gains <= 2, losers <= 2) == (True, True)
    assert lone_losers >= 15


def test_no_wait_at_all_gives_a_finite_ratio():
    assert gain("p50_wait", np.zeros(50), np.zeros(50)).ratio == 1
    assert gain("p50_wait", np.zeros(50), np.full(50, 120)).high == pytest.approx(2)


def test_losers_come_worst_first_and_a_few_jobs_make_no_loser():
    # One GPU, all at once: Cleo's job, then Ana's ten long ones, then Ben's ten short ones.
    users, durations = ["cleo", "dan", *["ana"] * 10, *["ben"] * 10], [2000] * 12 + [1000] * 10
    jobs = Workload.from_columns([0] * 22, [1] * 22, duration=durations, user=users)
    simulator = Simulator(jobs, Settings(gpus=1, target="slurm"))
    today, point = ([simulator.run(policy, False)] for policy in ("fcfs", SMALL_FIRST))
    waits = group_waits(today, point, "user")
    found = [(each.name, each.today, each.point, each.loses) for each in waits]
    assert found == [
        ("cleo", 0, 10_000, False),
        ("dan", 2000, 12_000, False),
        ("ana", 13_000, 23_000, True),
        ("ben", 28_500, 4500, False),
    ]
    assert 1 < waits[2].low < waits[2].ratio == pytest.approx(23 / 13)
    assert group_waits(today, point, "account") == []


def test_split_jobs_do_the_same_work_in_pieces_that_reach_the_better_queue():
    jobs = Workload.from_columns(
        [0, 1, 2], [1] * 3, duration=[2500, 2500, 50_000], time_limit=[4000, 4000, 99_000]
    )
    chosen = np.array([True, False, True])
    split = gaming.with_split_jobs(Simulator(jobs, Settings(gpus=1)), SMALL_FIRST, chosen)
    assert list(zip(split.submit_time, split.duration, split.time_limit, strict=True)) == [
        (0, 1000, 1000),
        (1, 2500, 4000),
        (2, 50_000, 99_000),
        (1000, 1000, 1000),
        (2000, 500, 1000),
    ]
    trimmed = gaming.with_trimmed_limits(jobs, chosen).time_limit
    assert trimmed == pytest.approx([2750, 4000, 55_000])
