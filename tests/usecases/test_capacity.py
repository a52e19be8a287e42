"""What more nodes would buy, and how many a preference takes."""

from dataclasses import replace

import numpy as np
import pytest

from queuetune import InputError, Settings, Site, Workload, compare, what_nodes_buy
from queuetune.dashboards.rendering import render_macro
from queuetune.simulator.experiments.capacity import Capacity
from queuetune.simulator.experiments.more_demand import with_a_quarter_more
from queuetune.simulator.experiments.replicas import Replicas
from queuetune.simulator.experiments.resizing import Growth
from queuetune.simulator.model.sites.site_rules import job_rules
from queuetune.simulator.simulator import Simulator
from tests.support import capped

HOUR = 3600


def daily(jobs=8, gpus=2, **columns):
    """Each day, jobs of an hour come at once. On n nodes, job k waits k // n hours."""
    count = 24 * jobs
    columns = {name: [value] * count for name, value in columns.items()}
    submit = 24 * HOUR * np.repeat(np.arange(24), jobs)
    return Workload.from_columns(submit, [gpus] * count, duration=[HOUR] * count, **columns)


def on(**site):
    return Settings(site=Site(**site))


TWO_NODES = on(nodes=[{"count": 2, "gpus": 2}])


@pytest.mark.parametrize(
    ("preference", "count", "with_more_demand"),
    [
        # With 0 to 6 more nodes, the mean wait is 12, 7, 4, 3, 2, 1 and 0 eighths of an hour.
        ("wait <= 0.5x today", 2, 3),
        ("wait <= 0.2x", 4, 5),
        ("max_wait <= 2h", 1, 2),
        ("wait <= 1s", 6, 8),
        ("wait <= 1s or max_wait <= 2h", 1, 2),
        ("not wait > 0.5x today and utilization >= 1%", 2, 3),
        ("wait <= today", 0, 1),
    ],
)
def test_the_fewest_nodes_of_a_history_worked_by_hand(preference, count, with_more_demand):
    # The copies of some jobs go ahead of others, so their cost is only bounded.
    needed = what_nodes_buy(daily(), TWO_NODES, preference).nodes_needed
    assert needed.low <= needed.count == count <= needed.high
    assert needed.added_gpus == 2 * count
    assert count <= needed.with_more_demand.count <= with_more_demand


def test_the_steps_and_the_words():
    capacity = what_nodes_buy(daily(), TWO_NODES)
    assert Capacity.model_validate_json(capacity.model_dump_json()) == capacity
    assert (capacity.unit, capacity.today) == ("node", 2)
    assert [(step.added, step.added_gpus) for step in capacity.steps[:2]] == [(1, 2), (2, 4)]
    ratios = [step.avg_wait.ratio for step in capacity.steps]
    assert ratios == pytest.approx(np.array([7, 4, 3, 2]) / 12, rel=0.01)
    assert capacity.sentence.startswith("It takes 2 more nodes, beside today's 2, to bring the")
    assert "Adding 2 nodes of 2 GPUs" in render_macro("parts/capacity.html", "details", capacity)


def test_the_count_holds_on_fresh_replicas_and_two_fewer_do_not():
    jobs, settings = capped.bursts(), Settings(site=capped.slurm(limits={}, gpus=4))
    needed = what_nodes_buy(jobs, settings, "p90_wait <= 0.3x today").nodes_needed

    def p90(added):
        grown = Simulator(jobs, Settings(site=capped.slurm(limits={}, gpus=4 + added)))
        runs = Replicas(grown, range(500, 508)).run("today")
        return np.mean([np.percentile(run.start - jobs.submit_time, 90) for run in runs])

    assert needed.unit == "GPU"
    assert p90(needed.count) <= 0.3 * p90(0) < p90(needed.count - 2)
    assert needed.with_more_demand.count > needed.count


@pytest.mark.parametrize(
    ("site", "words"),
    [
        ({"limits": {"user": {"jobs": 3, "gpus": 99}}}, "running jobs of each user (3)"),
        ({"limits": {"accounts": {"lab": {"gpus": 6}}}}, "GPUs of account lab (6)"),
        ({"limits": {"user": {"jobs": 3, "gpus": 6}}}, "Several caps"),
    ],
)
def test_where_no_number_would_do_the_cap_is_named(site, words):
    capacity = what_nodes_buy(daily(user="ana", account="lab"), on(gpus=4, **site))
    needed = capacity.nodes_needed
    assert (needed.count, needed.low, needed.high) == (None, None, None)
    assert needed.figures["avg_wait"] == pytest.approx(7 / 8 * HOUR, rel=0.01)
    assert capacity.sentence.startswith("No number of GPUs would")
    assert words in capacity.sentence


def test_other_reasons_why_no_number_would_do():
    def obstacle(jobs, preference):
        return what_nodes_buy(jobs, TWO_NODES, preference).nodes_needed.obstacle

    assert "lead away from utilization" in obstacle(daily(), "wait <= 1s and utilization >= 1x")
    assert "does not come from a lack of room" in obstacle(daily(), "jct <= 30m")
    assert "throttles" in obstacle(daily(array="a", array_throttle=2), "wait <= 0.5x")


@pytest.mark.parametrize("site", [capped.kueue(), capped.volcano()], ids=lambda x: x.scheduler)
def test_a_teams_quota_grows_with_the_nodes(site):
    needed = what_nodes_buy(daily(account="vision"), Settings(site=site), "wait_of_vision <= 1s")
    # Its limit of 4 in 16 must become 16, give or take rounding.
    assert 40 <= needed.nodes_needed.count <= 48


def test_the_flavours_of_a_pool_gain_what_it_does():
    quotas = [{"flavour": "a", "gpus": 8}, {"flavour": "b", "gpus": 8}]
    settings = on(scheduler="kueue", gpus=16, kueue={"queues": [{"name": "x", "quotas": quotas}]})
    for added in range(5):
        (queue,) = Growth(settings, daily()).settings(added).site.kueue.queues
        assert sum(quota.gpus for quota in queue.quotas) == 16 + added


def test_kinds_of_node_are_added_in_todays_proportions():
    kinds = [{"count": 3, "gpus": 2, "type": "a"}, {"count": 1, "gpus": 8, "type": "b"}]
    counts = np.array([Growth(on(nodes=kinds), daily()).counts(added) for added in range(41)])
    assert counts[[4, 40]].tolist() == [[3, 1], [30, 10]]
    assert (np.sort(np.diff(counts, axis=0)) == [0, 1]).all()
    needed = what_nodes_buy(daily(gpu_type="a"), on(nodes=kinds), "wait <= 1s").nodes_needed
    assert [(each.type, each.count) for each in needed.nodes] == [("a", 5), ("b", 1)]
    assert "5 nodes of 2 a GPUs and 1 node of 8 b GPUs" in needed.summary


def test_the_size_of_a_node_is_given_shown_by_the_history_or_not_known():
    def counted(jobs, **given):
        capacity = what_nodes_buy(jobs, Settings(gpus=4), **given)
        return capacity.unit, capacity.today, capacity.nodes_needed.count

    assert counted(daily(nodes=1)) == ("node", 2, 2)
    assert counted(daily(nodes=1), gpus_per_node=4) == ("node", 1, 1)
    assert counted(daily()) == counted(daily(nodes=2)) == ("GPU", 4, 4)


def test_more_demand_comes_from_new_users_with_the_same_caps():
    jobs = capped.bursts()
    site = capped.slurm(accounts={"vision": {"users": {"ana": {"gpus": 3}}}})
    more, settings = with_a_quarter_more(jobs, Settings(site=site))
    assert len(more) == 1.25 * len(jobs) == 1.25 * len(more.foreground)
    assert more.gpu_seconds == pytest.approx(1.25 * jobs.gpu_seconds, rel=0.01)
    (like_ana,) = set(more.user[more.account == "vision"]) - {"ana"}
    assert job_rules(settings.site, like_ana, "vision").most_gpus == 3


def test_a_poor_model_says_so_first():
    jobs = daily()
    capacity = what_nodes_buy(replace(jobs, recorded_start=jobs.submit_time), TWO_NODES)
    for text in (capacity.sentence, capacity.nodes_needed.summary):
        assert text.startswith("The model matches the recorded waits poorly")


@pytest.mark.parametrize(
    ("preference", "words"),
    [
        ("", "Give bounds"),
        ("minimize wait", "Give bounds"),
        ("wait <=", "Cannot read"),
        ("wiat <= 1h", "Did you mean wait"),
        ("wait <= 0.5x saf", "multiple of today's"),
        ("wait <= θ", "multiple of today's"),
        ("wait <= 5%", "Give a time"),
        ("wait_of_vision <= 1h", "names no accounts"),
        ("worst_user_wait_ratio <= 2", "Only `queuetune advise`"),
        ("worst_user_fairness >= 0.5", "cannot be measured"),
    ],
)
def test_a_bad_preference_is_refused(preference, words):
    with pytest.raises(InputError, match=words):
        compare(daily(), TWO_NODES, baselines=[], nodes_for=preference)
