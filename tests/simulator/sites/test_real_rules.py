"""Shared nodes, preemption and reservations, in cases that can be worked on paper."""

import numpy as np
import pytest

from queuetune import Config, InputError, Settings, Site, Workload
from queuetune.simulator.experiments.warm_up import warmed_up
from queuetune.simulator.simulator import Simulator
from queuetune.simulator.site_wording import describe_site

NODE = {"gpus": 4, "cpus": 16, "memory": "64G"}


def jobs_of(*rows, **columns):
    """Each job is its submit time, GPUs and run time."""
    submit, gpus, duration = np.array(rows, float).T
    return Workload.from_columns(submit, gpus, duration=duration, **columns)


def run(site, *rows, policy="today", settings=None, **columns):
    settings = Settings.parse({"site": site, "predict_on": "exact"} | (settings or {}))
    return Simulator(jobs_of(*rows, **columns), settings).run(policy)


def starts(site, *rows, **more):
    return run(site, *rows, **more).start.tolist()


def test_cpus_and_memory_hold_a_job_back_only_where_nodes_give_them():
    rows = (0, 1, 100), (0, 1, 100), (0, 1, 100)
    asked = {"cpus": [10, 10, 1], "memory": [60_000, 1, 10_000]}
    assert starts({"nodes": [NODE]}, *rows, **asked) == [0, 100, 100]
    assert starts({"nodes": [{"gpus": 4, "cpus": 16}]}, *rows, **asked) == [0, 100, 0]
    assert starts({"nodes": [{"gpus": 4}]}, *rows, **asked) == [0, 0, 0]


def test_a_job_without_gpus_competes_but_is_not_scored():
    rows, cpus = ((0, 0, 100), (1, 1, 10)), [16, 1]
    found = run({"nodes": [NODE]}, *rows, cpus=cpus)
    assert (found.start.tolist(), found.scored_count) == ([0, 100], 1)
    assert np.isnan(found.predicted_finish[0])
    assert starts({"nodes": [NODE, {"gpus": 0, "cpus": 16}]}, *rows, cpus=cpus) == [0, 1]
    elsewhere = {"nodes": [NODE | {"partitions": ["gpu"]}]}
    assert starts(elsewhere, *rows, cpus=cpus, partition=["cpu", "gpu"]) == [1]
    assert starts({"nodes": [{"gpus": 4}]}, *rows, cpus=cpus) == [1]


@pytest.mark.parametrize("warm", [False, True])
def test_fair_share_charges_a_job_without_gpus(warm):
    site = {"nodes": [NODE], "priority": {"fair_share": 100, "period": 1}}
    site["partitions"] = {"all": {"default": True, "billing": 0, "cpu_billing": 1}}
    rows = (0, 0, 50), (0, 1, 50), (55, 1, 1), (60, 4, 40), (61, 4, 10), (62, 4, 10)
    jobs = jobs_of(*rows, user=["ana", "bo", "cy", "cy", "ana", "bo"], cpus=[8, 2, 1, 1, 1, 1])
    settings = Settings.parse({"site": site})
    jobs = warmed_up(jobs, 2, 2, settings) if warm else jobs
    assert jobs.has("past_use") == warm
    assert Simulator(jobs, settings).run("today").start[-2:].tolist() == [110, 100]


def test_too_many_cpus_are_refused_unless_the_job_really_ran():
    site = {"nodes": [NODE | {"count": 2}]}
    with pytest.raises(InputError, match="20 CPUs, which is more than its nodes have"):
        run(site, (0, 1, 10), cpus=[20])
    rows = (0, 1, 10), (0, 1, 10), (0, 1, 10)
    assert starts(site, *rows, cpus=[20, 20, 1], recorded_start=[0, 0, 0]) == [0, 0, 10]
    assert starts(site, (0, 8, 10), (0, 1, 10), cpus=[99, 1], recorded_start=[0, 0]) == [0, 10]


def test_only_a_job_that_ran_is_spread_over_the_types_of_one_node():
    site = {"nodes": [{"gpus": 3, "type": "v100"}, {"gpus": 1, "type": "t4"}]}
    rows = (0, 4, 100), (1, 1, 10)
    assert starts(site, *rows, nodes=[1, 1], recorded_start=[0, 100]) == [0, 100]
    with pytest.raises(InputError, match="4 GPUs on 1 node"):
        run(site, *rows, nodes=[1, 1])


def test_an_exclusive_job_takes_the_smallest_node_that_holds_it():
    site = {
        "nodes": [{"gpus": 8}, {"gpus": 4}],
        "partitions": {"whole": {"exclusive": True, "default": True}},
    }
    assert starts(site, (0, 1, 100), (1, 8, 100), (2, 1, 100)) == [0, 1, 100]


def test_max_wall_is_the_default_limit_and_refuses_a_longer_one():
    site = {"gpus": 4, "qos": {"normal": {"max_wall": 50}}}
    rows = (0, 2, 50), (0, 4, 10), (0, 2, 10)
    assert starts(site, *rows, time_limit=[50, 10, np.nan]) == [0, 50, 0]
    with pytest.raises(InputError, match="may ask for at most"):
        run(site, *rows, time_limit=[50, 10, 60])
    assert starts(site, *rows, time_limit=[50, 10, 60], recorded_start=[0, 0, 0]) == [0, 50, 60]


def preempting(**low):
    return {"nodes": [{"gpus": 4}], "qos": {"high": {"preempts": ["low"]}, "low": low}}


@pytest.mark.parametrize(
    ("low", "settings", "finishes", "lost"),
    [
        ({}, {}, [1300, 300], 400),
        ({}, {"checkpoint_interval": 30}, [1210, 300], 40),
        ({"grace": 20}, {}, [1320, 320], 480),
        ({"exempt": 150}, {}, [1350, 350], 600),
        ({"preempt_mode": "cancel", "grace": 20}, {}, [120, 320], 480),
        ({"grace": 2000}, {}, [1000, 1200], 0),
    ],
)
def test_what_becomes_of_a_victim(low, settings, finishes, lost):
    rows, qos = ((0, 4, 1000), (100, 2, 200)), ["low", "high"]
    found = run(preempting(**low), *rows, qos=qos, settings=settings)
    assert (found.finish.tolist(), found.wasted_gpu_seconds.sum()) == (finishes, lost)
    assert found.predicted_finish.tolist() == [1000, finishes[1]]
    assert starts(preempting(**low), *rows, qos=qos, policy="easy") == [0, 1000]


def test_a_higher_tier_preempts_and_the_victim_waits_out_the_delay():
    site = {"gpus": 4, "preemption": {"requeue_delay": 121}}
    site["partitions"] = {"own": {"tier": 2}, "spare": {"preempt_mode": "requeue"}}
    found = run(site, (0, 4, 500), (100, 4, 10), partition=["spare", "own"])
    assert found.finish.tolist() == [721, 110]


def test_no_job_is_preempted_in_vain():
    rows, qos = ((0, 2, 500), (0, 2, 300), (10, 4, 10)), ["low", "normal", "high"]
    assert run(preempting(), *rows, qos=qos).finish.tolist() == [810, 300, 310]


def test_one_large_victim_is_taken_in_place_of_a_small_one_and_it():
    rows, qos = ((0, 1, 500), (0, 3, 500), (10, 3, 10)), ["low", "low", "high"]
    assert run(preempting(), *rows, qos=qos).preemptions.tolist() == [0, 1, 0]


@pytest.mark.parametrize("size", [{"gpus": 8}, {"nodes": [{"count": 2, "gpus": 4}]}])
def test_the_cluster_drains_towards_a_reservation(size):
    rows, limits = ((0, 4, 10), (0, 4, 10), (0, 4, 10)), [150, 150, 100]
    everything = size | {"reservations": [{"from": 100, "until": 200}]}
    assert starts(everything, *rows, time_limit=limits) == [200, 200, 0]
    half = size | {"reservations": [{"from": 100, "until": 200, "gpus": 4}]}
    assert starts(half, *rows, time_limit=limits) == [0, 10, 0]


def test_a_reservation_takes_its_own_nodes_and_its_own_jobs_are_left_out():
    nodes = [{"gpus": 4, "type": "a", "reservations": ["class"]}, {"gpus": 4, "type": "b"}]
    site = {"nodes": nodes, "reservations": [{"name": "class", "from": 0, "until": 200}]}
    columns = {"gpu_type": list("aab"), "reservation": ["class", "", ""]}
    assert starts(site, (0, 4, 10), (0, 4, 10), (0, 4, 10), **columns) == [200, 0]


def test_queues_give_a_job_without_gpus_no_points():
    queues = Config.parse({"queues": [{"weight": 9, "max_size": 50}, {"weight": 1}], "points": 90})
    rows = (0, 1, 100), (1, 0, 10), (2, 1, 1000), (2000, 1, 1)
    found = starts({"nodes": [NODE]}, *rows, cpus=[16] * 4, policy=queues)
    assert found[:3] == [0, 1100, 100]


@pytest.mark.parametrize(
    ("site", "message"),
    [
        ({"qos": {"a": {"preempts": ["b"]}, "b": {"preempts": ["a"]}}}, "could preempt itself"),
        (preempting() | {"partitions": {"p": {"preempt_mode": "cancel"}}}, "by QOS or by tier"),
        ({"nodes": [NODE | {"memory": "lots"}]}, "like 512G"),
        ({"nodes": [NODE | {"reservations": ["x"]}]}, "'x', which is not listed"),
        ({"nodes": [NODE, {"gpus": 0}]}, "need `cpus`"),
        ({"nodes": [{"gpus": 0, "cpus": 4}]}, "give the size"),
    ],
)
def test_a_site_that_cannot_be_is_refused(site, message):
    with pytest.raises(InputError, match=message):
        Site.parse({"nodes": [NODE]} | site)


def test_the_rules_are_put_into_words():
    site = preempting(grace=120, max_wall="1d") | {"nodes": [NODE]}
    site |= {"reservations": [{"from": "2025-06-03T08:00", "until": "2025-06-03T18:00"}]}
    site |= {"limits": {"user": {"memory": "1T", "types": {"a100": 2}}}}
    said = " ".join(describe_site(Site.parse(site)))
    for words in (
        "1 node of 4 GPUs, 16 CPUs and 64 GiB of memory",
        "at most 1,024 GiB of memory and 2 a100 GPUs at once",
        "A job in QOS low may ask for at most 1d",
        "Jobs of QOS high preempt those of QOS low. These are requeued after 2m of grace.",
        "A reservation takes the whole cluster for 10h from 2025-06-03",
    ):
        assert words in said
