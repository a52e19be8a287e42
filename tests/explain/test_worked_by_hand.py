"""Small histories in which each cause's seconds can be counted on paper."""

from dataclasses import replace

import numpy as np
import pytest

import queuetune
from queuetune import Explanation, InputError, Workload
from tests.explain.plain import CAUSES
from tests.support.known_sites import history_on
from tests.traces.helpers import read

TWO_NODES = {"nodes": [{"count": 2, "gpus": 4}]}


def history(*jobs, **columns):
    """Each job is its submit time, start, end and GPUs."""
    submit, start, end, gpus = np.array(jobs, float).T
    return Workload.from_columns(
        submit, gpus, duration=end - start, recorded_start=start, **columns
    )


def explained(site, *jobs, **columns):
    return queuetune.explain(history(*jobs, **columns), site=site, priced=False)


def causes(site, *jobs, **columns):
    found = explained(site, *jobs, **columns).causes
    assert tuple(found) == CAUSES
    return {cause: seconds for cause, seconds in found.items() if seconds}


def caps(site, *jobs, **columns):
    return {cap.setting or cap.words: cap.seconds for cap in explained(site, *jobs, **columns).caps}


def test_one_wait_passes_through_every_cause():
    site = TWO_NODES | {"limits": {"user": {"jobs": 1}}, "outages": [{"from": 5, "until": 30}]}
    jobs = [(0, 0, 60, 2), (0, 0, 100, 2), (0, 0, 150, 3), (10, 280, 300, 2)]
    jobs += [(100, 100, 150, 3), (150, 150, 210, 3), (150, 210, 220, 8)]
    users = ["ana", "bo", "cy", "ana", "di", "ed", "flo"]
    # From 60 until 100 this job has the two GPUs that ana's first one left.
    jobs, users = [*jobs, (60, 60, 100, 2)], [*users, "gus"]
    held = [np.nan] * 3 + [7] + [np.nan] * 4
    ana = explained(site, *jobs, user=users, time_held=held).by_user[0]
    assert (ana.name, ana.cap) == ("ana", "the cap of 1 running job for each user")
    assert list(ana.causes.values()) == [7, 20, 30, 40 + 10, 50, 60, 60]


def test_a_job_that_starts_as_another_ends_has_no_gap():
    assert causes({"gpus": 4}, (0, 0, 100, 4), (10, 100, 200, 4)) == {"full": 90}


def test_the_schedulers_own_delay_has_no_cause():
    found = explained({"gpus": 4}, (0, 2, 100, 4), (10, 103, 200, 4))
    assert (found.causes["full"], found.causes["unknown"]) == (90, 5)
    assert (len(found.sentences), found.levers) == (1, ())
    assert found.sentences[0].startswith("Jobs hardly waited: 47.5s")


@pytest.mark.parametrize(("gpus", "said"), [(1, "1 GPU was"), (2, "2 GPUs were")])
def test_the_verb_follows_the_size_of_the_cluster(gpus, said):
    assert said in explained({"gpus": gpus}, (0, 2, 100, 1), (10, 103, 200, 1)).sentences[0]


def test_a_job_at_a_cap_keeps_nobody_behind_it():
    site, jobs = {"gpus": 4}, [(0, 0, 100, 3), (0, 100, 200, 4), (20, 50, 60, 1)]
    users = ["ana", "ana", "bo"]
    assert causes(site, *jobs, user=users) == {"full": 100, "behind": 30}
    site["limits"] = {"user": {"jobs": 1}}
    assert causes(site, *jobs, user=users) == {"cap": 100, "unknown": 30}


def test_only_the_nodes_that_a_job_may_use_count():
    nodes = [{"gpus": 4, "type": "a100"}, {"gpus": 4, "type": "h100"}]
    jobs, types = [(0, 0, 100, 4), (0, 100, 110, 1), (0, 40, 50, 1)], ["a100", "a100", "h100"]
    assert causes({"nodes": nodes}, *jobs, gpu_type=types) == {"full": 100, "unknown": 40}
    assert causes({"gpus": 8, "out_of_service": 4}, *jobs[:2]) == {"full": 100}


def test_gpus_are_scattered_only_on_nodes_and_where_packing_leaves_gaps():
    threes, twos = ([(0, 0, 100, gpus)] * 2 for gpus in (3, 2))
    assert causes(TWO_NODES, *threes, (0, 100, 110, 2)) == {"fragmented": 100}
    assert causes({"gpus": 8}, *threes, (0, 100, 110, 2)) == {"unknown": 100}
    assert causes(TWO_NODES, *twos, (0, 100, 110, 4)) == {"unknown": 100}


def test_a_chain_that_the_history_does_not_declare_is_pointed_out():
    found = explained({"gpus": 4}, (0, 0, 900, 1), (0, 905, 990, 1), (0, 95, 99, 1), user=[*"aab"])
    assert (found.causes["unknown"], found.unknown_in_turn) == (1000, 905)
    assert found.sentences[2].startswith("Of 2 users, user a sent 67% of the jobs and did 90%")
    assert "90% was by jobs that started just as another" in found.sentences[3]


@pytest.mark.parametrize(("name", "found"), [("a.gpus\n`b", 1), ("*", 0), ("x" * 400, 0)])
def test_any_name_may_have_a_plateau(name, found):
    turns = [(0, 100 * index, 100 * index + 100, 1) for index in range(12)]
    jobs = history(*turns, (0, 0, 1, 1), account=[name] * 12 + ["other"])
    assert len(queuetune.explain(jobs, 8).caps) == found


def test_dependencies_and_throttles_hold_a_job():
    jobs = [(0, 0, 50, 1), (0, 70, 80, 1), (0, 20, 30, 1)]
    # The last did not wait for the first to end, so it did not depend on that.
    assert causes({"gpus": 4}, *jobs, after=["", "0", "0"]) == {"held": 50, "unknown": 40}
    array = {"array": ["7"] * 2, "array_throttle": [1] * 2}
    assert causes({"gpus": 4}, *jobs[:2], **array) == {"held": 50, "unknown": 20}


def test_the_time_before_slurm_found_a_job_eligible_is_held(tmp_path):
    trace = read(
        "JobID|Submit|Eligible|Start|End|State|AllocTRES\n"
        "1|2024-05-06T09:00:00|2024-05-06T09:00:00|2024-05-06T09:00:00|2024-05-06T10:00:00|"
        "COMPLETED|gres/gpu=4\n"
        "2|2024-05-06T09:10:00|2024-05-06T09:40:00|2024-05-06T10:00:00|2024-05-06T11:00:00|"
        "COMPLETED|gres/gpu=4\n"
    )
    queuetune.write_trace(trace, tmp_path / "jobs.csv")
    for jobs in (trace, queuetune.read_trace(tmp_path / "jobs.csv")):
        found = queuetune.explain(jobs, 4)
        assert (found.causes["held"], found.causes["full"], found.mean_wait) == (1800, 1200, 1500)


def test_a_qos_overrides_another_and_the_right_cap_is_named():
    qos = {"wide": {"user": {"jobs": 2}}, "tight": {"user": {"jobs": 1}}}
    site = {"gpus": 8, "qos": qos, "partitions": {"gpu": {"qos": "wide", "default": True}}}
    jobs = [(0, 0, 100, 1), (0, 30, 100, 1), (0, 100, 110, 1)]
    columns = {"user": ["ana"] * 3, "qos": ["tight"] * 3}
    assert caps(site, *jobs, **columns) == {"qos.wide.user.jobs": 70}
    qos["tight"]["over_partition"] = True
    assert caps(site, *jobs, **columns) == {"qos.tight.user.jobs": 130}


def test_an_accounts_cap_counts_the_accounts_below_it():
    accounts = {"a": {"parent": "lab"}, "b": {"parent": "lab"}, "lab": {}}
    site = {"gpus": 8, "accounts": accounts, "limits": {"accounts": {"lab": {"gpus": 4}}}}
    jobs = [(0, 0, 100, 3), (0, 100, 110, 2), (10, 10, 40, 4)]
    (cap,) = explained(site, *jobs, account=["a", "b", "guests"]).caps
    assert cap.words == "the cap of 4 GPUs for account lab"
    assert (cap.seconds, cap.with_room) == (100, 70)


def kueue(first, second):
    quotas = ({"flavour": "gpu", "gpus": 4} | more for more in (first, second))
    queues = [
        {"name": x, "cohort": "lab", "quotas": [y]} for x, y in zip("ab", quotas, strict=True)
    ]
    return {"scheduler": "kueue", "gpus": 8, "kueue": {"queues": queues}}


def test_kueues_limits_are_caps_and_a_cohort_that_fills_the_cluster_is_full():
    jobs, teams = [(0, 0, 100, 5), (0, 100, 110, 2)], {"account": ["a", "a"]}
    borrowing = {"kueue.queues.a.quotas.gpu.borrow": 100}
    assert caps(kueue({"borrow": 2}, {}), *jobs, **teams) == borrowing
    lending = {"the limit on the GPUs lent by queue b": 100}
    assert caps(kueue({}, {"lend": 2}), *jobs, **teams) == lending
    jobs[0] = (0, 0, 100, 7)
    assert causes(kueue({}, {}), *jobs, **teams) == {"full": 100}
    assert causes(kueue({}, {}) | {"gpus": 16}, *jobs, **teams) == {"cap": 100}


def test_volcanos_capability_is_a_cap():
    site = {
        "scheduler": "volcano",
        "gpus": 8,
        "volcano": {"queues": [{"name": "a", "capability": 4}]},
    }
    assert caps(site, (0, 0, 100, 3), (0, 100, 110, 2)) == {"volcano.queues.a.capability": 100}


def test_an_installed_queues_share_is_a_cap():
    queues = [{"name": "short", "points": 9, "max_time": 60}]
    queues += [{"name": "long", "points": 0, "max_share": 0.5}]
    jobs, limits = (
        [(0, 0, 100, 3), (0, 0, 50, 1), (0, 100, 200, 1), (0, 100, 200, 2)],
        [99, 60, 99, 99],
    )
    found = caps({"gpus": 8, "installed": {"queues": queues}}, *jobs, time_limit=limits)
    assert found == {"the share of 50% (4 GPUs) for queue long": 100}


def test_a_cap_that_was_changed_holds_with_each_value_in_its_own_time():
    changed = [{"setting": ["limits", "user", "jobs"], "was": 1, "now": 2}]
    site = {"gpus": 8, "limits": {"user": {"jobs": 2}}}
    site["installed"] = {"since": 40, "changed": changed}
    found = explained(site, (0, 0, 100, 1), (0, 45, 150, 1), (0, 100, 110, 1), user=["ana"] * 3)
    assert [(cap.words, cap.setting, cap.seconds) for cap in found.caps] == [
        ("the cap of 1 running job for each user (since changed)", None, 80),
        ("the cap of 2 running jobs for each user", "limits.user.jobs", 55),
    ]
    assert found.notices == ()


def test_background_and_earlier_jobs_hold_gpus_but_are_not_explained():
    jobs = history((0, 0, 100, 3), (0, 100, 200, 4), (20, 50, 60, 1))
    background = replace(jobs, background=[True, True, False])
    for found in (queuetune.explain(background, 4), queuetune.explain(jobs, 4, since=20)):
        assert (found.jobs, found.wait_seconds, found.causes["behind"]) == (1, 30, 30)
    with pytest.raises(InputError, match="submitted from 21 on"):
        queuetune.explain(jobs, 4, since=21)


def test_a_record_that_the_site_does_not_allow_gets_notices():
    site = {"gpus": 4, "limits": {"user": {"jobs": 1}}}
    found = explained(site, (0, 0, 100, 3), (0, 0, 100, 5), (0, 100, 110, 1), user=[*"aab"])
    assert found.causes["full"] == 100
    for words in ("up to 8", "never hold 1 job", "2 jobs starting beyond the cap of 1 running job"):
        assert words in " ".join(found.notices)


def test_jobs_with_no_start_are_left_out_and_a_history_of_those_is_refused():
    jobs = history((0, 0, 100, 4), (0, 100, 200, 4))
    found = queuetune.explain(replace(jobs, recorded_start=[np.nan, 100]), 4)
    assert (found.causes["unknown"], found.notices[0]) == (
        100,
        "Left out 1 job with no recorded start.",
    )
    with pytest.raises(InputError, match="no recorded starts"):
        queuetune.explain(replace(jobs, recorded_start=None), 4)


def test_weeks_begin_on_monday_and_widths_are_in_nodes_where_jobs_take_whole_ones():
    sunday = 1_714_953_600 - 100
    jobs = [(0, 0, 500, 4), (10, 500, 9000, 8), (200, 9000, 9010, 4)]
    found = explained(TWO_NODES, *np.array(jobs) + np.array([sunday] * 3 + [0]))
    groups = (*found.by_week, *found.by_width, *found.by_kind)
    assert {group.name: group.wait_seconds for group in groups} == {
        "2024-04-29": 490,
        "2024-05-06": 8800,
        "1 node": 8800,
        "2 nodes": 490,
        "Short jobs (run time up to 2h)": 8800,
        "Longer jobs": 490,
    }
    assert (found.size, found.utilization) == ("2 nodes", pytest.approx(70_040 / (8 * 9010)))


def test_many_users_end_in_one_row_and_survive_json():
    jobs = [(0, index, index + 1, 1) for index in range(130)]
    found = explained({"gpus": 1}, *jobs, user=[f"u{index}" for index in range(130)])
    first, *_, last = found.by_user
    assert (first.name, last.name, last.wait_seconds) == ("u129", "30 other users", sum(range(30)))
    assert Explanation.model_validate_json(found.model_dump_json()) == found


@pytest.fixture(scope="module")
def capped():
    outages = [{"from": 150_000, "until": 190_000}]
    site = queuetune.Site(gpus=48, limits={"user": {"jobs": 5}}, outages=outages)
    return history_on(site, 0, jobs=1000, load=0.6), site


def test_with_no_site_the_cap_and_the_outage_are_found_in_the_record(capped):
    known, found = (
        queuetune.explain(capped[0], 48, site=x, priced=False) for x in (capped[1], None)
    )
    assert [cap.words for cap in found.caps] == ["the cap of 5 running jobs for each user"]
    assert found.causes["outage"] > 0.1 * found.wait_seconds
    assert found.causes == pytest.approx(known.causes, abs=0.02 * found.wait_seconds)
    assert "at the cap of 5 running jobs for each user" in found.sentences[1]
    assert "`limits.user.jobs`" in next(x.advice for x in found.levers if x.cause == "cap")


def test_a_trusted_site_prices_limits_and_outages_and_another_says_why_not(capped, monkeypatch):
    jobs, site = capped
    found = queuetune.explain(jobs, site=site)
    assert (found.trust.verdict, [x.name for x in found.prices]) == ("good", ["limits", "outages"])
    outages = found.prices[1].wait
    assert outages.low < outages.ratio < 0.9
    assert outages.today == pytest.approx(found.mean_wait, rel=0.1)
    assert found.sentences[-1].startswith("With no outages")
    wrong = queuetune.explain(jobs, site={"gpus": 480})
    assert (wrong.trust.verdict, wrong.prices) == ("poor", ())
    assert "does not reproduce" in wrong.pricing
    monkeypatch.setattr("queuetune.optimizer.explaining.prices._LATEST_JOBS", (300,))
    assert "the latest 300 jobs" in queuetune.explain(jobs, site=site).pricing


SHARED = {"nodes": [{"gpus": 4, "cpus": 16, "memory": "64G"}]}


@pytest.mark.parametrize(("field", "amounts"), [("cpus", [14, 4]), ("memory", [60_000, 8192])])
@pytest.mark.parametrize("gpus", [0, 1])
def test_free_gpus_are_stranded_by_a_job_that_takes_the_rest_of_their_node(field, amounts, gpus):
    jobs = (0, 0, 600, gpus), (0, 600, 700, 1), (1000, 1000, 1100, 1)
    found = explained(SHARED, *jobs, **{field: [*amounts, amounts[1]]})
    assert {x: y for x, y in found.causes.items() if y} == {"fragmented": 600}
    assert (found.jobs, found.stranded_gpus) == (2 + gpus, pytest.approx((4 - gpus) * 0.6))
    assert "lacked CPUs or memory" in found.sentences[1]
    assert any("were stranded" in sentence for sentence in found.sentences)
    assert explained(TWO_NODES, *jobs, cpus=[14, 4, 4]).stranded_gpus is None


def test_caps_on_cpus_and_on_a_type_are_named():
    site = {"nodes": [{"gpus": 8, "type": "a"}, {"gpus": 8, "type": "b"}]}
    site["limits"] = {"users": {"ana": {"cpus": 10}, "bo": {"types": {"a": 2}}}}
    jobs = (0, 0, 100, 1), (0, 100, 200, 1), (0, 0, 50, 2), (0, 50, 60, 1), (0, 7, 60, 1)
    columns = {"user": ["ana"] * 2 + ["bo"] * 3, "cpus": [6] * 5, "gpu_type": list("bbaab")}
    assert caps(site, *jobs, **columns) == {
        "the cap of 10 CPUs for user ana": 100,
        "the cap of 2 a GPUs for user bo": 50,
    }


def test_a_reservation_is_in_the_way_from_when_a_limit_would_reach_into_it():
    site = TWO_NODES | {"reservations": [{"from": 100, "until": 200}]}
    assert causes(site, (30, 200, 210, 1), time_limit=[50]) == {"unknown": 20, "outage": 150}
    site = TWO_NODES | {"reservations": [{"from": 100, "until": 200, "gpus": 4}]}
    jobs = (0, 0, 150, 4), (120, 160, 170, 2)
    assert causes(site, *jobs, time_limit=[500, 50]) == {"outage": 30, "unknown": 10}


def test_a_preempted_job_holds_its_gpus_run_by_run():
    # It ran until 100, and again from 300 to 350.
    jobs = (0, 0, 50, 4), (50, 100, 300, 4), (320, 350, 360, 4)
    assert causes({"gpus": 4}, *jobs, lost_runs=["100+200", "", ""]) == {"full": 50 + 30}


def test_a_job_of_two_partitions_waits_only_while_both_are_full():
    site = {"nodes": [{"gpus": 4, "partitions": [name]} for name in "xy"]}
    jobs = (0, 0, 100, 4), (0, 0, 40, 4), (10, 45, 60, 4)
    assert causes(site, *jobs, partition=["x", "y", "x,y"]) == {"full": 30, "unknown": 5}
