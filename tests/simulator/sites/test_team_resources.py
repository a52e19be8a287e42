"""CPUs, memory and GPU types on Kueue and Volcano: against the plain models, and by example."""

import math
from dataclasses import replace

import numpy as np
import pytest

from queuetune.base.errors import InputError
from queuetune.simulator.analysis.waiting.limits import limits_of
from queuetune.simulator.analysis.waiting.schedule import Schedule
from queuetune.simulator.experiments.resizing import Growth, resized
from queuetune.simulator.model.admission import never_admitted
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator
from queuetune.simulator.site_wording import describe_site
from tests.simulator.plain.kueue import kueue as plain_kueue
from tests.simulator.plain.volcano import volcano as plain_volcano
from tests.simulator.sites.test_kueue_and_volcano import (
    TYPES,
    compare_with_plain,
    crowded_case,
    pick,
)


def with_quotas_beside(rng, setup):
    together = rng.random() < 0.5

    def quotas(resource, flavours, unit):
        amounts = {x: pick(rng, 0, 4, 8, 16) * unit for x in flavours}
        return [
            {
                "flavour": flavour,
                resource: amount,
                "borrow": pick(rng, None, None, 4 * unit),
                "lend": pick(rng, None, None, amount / 2),
            }
            for flavour, amount in amounts.items()
        ]

    for queue in setup["queues"]:
        flavours = [x["flavour"] for x in queue["quotas"]] if together else ["plain"]
        queue["cpu_quotas"] = quotas("cpus", flavours, 1) * (rng.random() < 0.9)
        queue["memory_quotas"] = quotas("memory", flavours, 64) * (rng.random() < 0.6)
    setup["cohorts"][0]["cpu_quotas"] = [{"flavour": "plain", "cpus": pick(rng, 0, 6)}]


def with_shares_beside(rng, setup, by_model):
    def share(unit):
        return {
            "deserved": pick(rng, 0, 2, 4) * unit,
            "capability": pick(rng, None, 3 * unit, 6 * unit),
            "guarantee": pick(rng, 0, 0, 0, unit),
        }

    models = pick(rng, ["a100"], TYPES) if by_model else []
    for queue in setup["queues"]:
        queue["types"] = {name: share(1) for name in models}
        queue["cpus"], queue["memory"] = (
            pick(rng, None, share(4)),
            pick(rng, None, None, share(256)),
        )
    setup["other_cpus"] = pick(rng, 0, 0, 16)


def shared_case(seed, scheduler, count):
    """A crowded one with CPUs and memory on nodes, in quotas or both, and jobs with no GPUs."""
    workload, settings, policy = crowded_case(seed, scheduler, count + 8)
    if workload is None:
        return None, settings, policy
    rng, data = np.random.default_rng(seed + 1000), settings.site.model_dump()
    by_model = scheduler == "volcano" and len(data["nodes"]) == 2 and rng.random() < 0.7
    if sized := data["nodes"] and rng.random() < 0.7:
        sizes = {"cpus": pick(rng, 8, 12), "memory": pick(rng, None, 768)}
        data["nodes"] = [group | sizes for group in data["nodes"]]
    if scheduler == "kueue" and (not sized or rng.random() < 0.7):
        with_quotas_beside(rng, data["kueue"])
    if scheduler == "volcano" and (by_model or not sized or rng.random() < 0.7):
        with_shares_beside(rng, data["volcano"], by_model)
    data[scheduler]["shared_nodes"] = rng.random() < 0.7
    site, count = Site.parse(data), len(workload)
    without = (rng.random(count) < 0.2) & (np.arange(count) > 0)
    types = rng.choice(TYPES, count) if by_model else workload.gpu_type
    workload = replace(
        workload,
        gpus=np.where(without, 0, workload.gpus),
        work=np.where(without, workload.duration, workload.work),
        background=without,
        gpu_type=np.where(without, "", types).astype(object),
        cpus=rng.choice([0.5, 1, 2, 4, 6, 10], count),
        memory=rng.choice([math.nan, 64, 128, 512], count),
    )
    kept = ~never_admitted(workload, site) & (~without | bool(site.counted))
    usable = (kept & ~without).any()
    # A run ends with its last GPU job, so one comes when all others are done.
    late = workload.submit_time.copy()
    late[np.flatnonzero(kept & ~without)[-1] if usable else 0 :] = 5000
    kept &= (late < 5000) | ~without
    workload = replace(workload, submit_time=late).take(kept) if usable else None
    return workload, settings.replace(site=site), policy


@pytest.mark.parametrize("scheduler", ["kueue", "volcano"])
@pytest.mark.parametrize("first", range(0, 120, 40))
def test_sites_match_the_plain_models(scheduler, first):
    seeds, rule = range(first, first + 40), plain_kueue if scheduler == "kueue" else plain_volcano
    assert sum(compare_with_plain(seed, scheduler, rule, shared_case) for seed in seeds) > 10


def history(*jobs, **columns):
    """Each job is (gpus, cpus, account). They come a second apart, and run for 100."""
    gpus, cpus, account = zip(*jobs, strict=True)
    times = {"duration": [100] * len(jobs), "cpus": cpus, "account": account}
    return Workload.from_columns(range(len(jobs)), gpus, **times, **columns)


def starts(site, *jobs, **columns):
    return Simulator(history(*jobs, **columns), Settings(site=site)).run("today").start.tolist()


def kueue(cpus=None, size=None, setup=None, **settings):
    quotas = {
        "quotas": [{"flavour": "gpu", "gpus": 4}],
        "cpu_quotas": [{"flavour": "plain", "cpus": 8, **(cpus or {})}],
    }
    queues = [{"name": name, "cohort": "lab", **quotas, **settings} for name in "ab"]
    fields = {"scheduler": "kueue", "kueue": {"queues": queues, **(setup or {})}}
    return Site.parse(fields | (size or {"gpus": 8}))


def volcano(size=None, plugin="capacity", **queue):
    setup = {"plugin": plugin, "queues": [{"name": "a", **queue}, {"name": "b"}]}
    return Site.parse({"scheduler": "volcano", "volcano": setup} | (size or {"gpus": 8}))


def test_cpus_are_borrowed_only_within_both_limits():
    jobs = [(1, 4, "a")] * 5
    assert starts(kueue(), *jobs) == [0, 1, 2, 3, 100]
    assert starts(kueue({"borrow": 4}), *jobs) == [0, 1, 2, 100, 101]
    assert starts(kueue({"lend": 0}), *jobs) == [0, 1, 100, 101, 200]


def test_a_job_without_gpus_uses_up_a_quota_and_is_evicted_for_its_owner():
    jobs = [(0, 16, "a"), (1, 4, "b")]
    assert starts(kueue(), *jobs) == [0, 100]
    assert starts(kueue(reclaim="any"), *jobs) == [0, 1]


def test_a_job_without_gpus_in_a_flavour_of_its_own_is_in_nobody_s_way():
    site = kueue(
        quotas=[{"flavour": "gpu", "gpus": 4}, {"flavour": "plain", "gpus": 0}],
        cpu_quotas=[{"flavour": name, "cpus": 8} for name in ("gpu", "plain")],
    )
    jobs = [(1, 1, "a"), (0, 15, "a"), (1, 4, "b")]
    assert starts(site, *jobs) == [0, 2]
    assert starts(site, *jobs, gpu_type=["", "gpu", ""]) == [0, 1, 101]


def test_jobs_without_gpus_keep_off_tainted_nodes_unless_they_ask_for_them():
    size = {"nodes": [{"gpus": 8, "cpus": 8, "type": "gpu"}]}
    jobs = [(0, 8, "a"), (1, 4, "b")]
    tainted = kueue(size=size, setup={"shared_nodes": False})
    assert starts(kueue(size=size), *jobs)[-1] == 100
    assert starts(tainted, *jobs)[-1] == 1
    assert starts(tainted, *jobs, gpu_type=["gpu", ""])[-1] == 100
    assert starts(tainted, (0, 16, "a"), (1, 4, "b")) == [0, 100]


@pytest.mark.parametrize(
    "site", [kueue(), volcano(cpus={"capability": 16})], ids=["kueue", "volcano"]
)
def test_a_job_beyond_its_queue_s_cpus_is_refused_unless_it_really_ran(site):
    jobs = [(1, 20, "a"), (1, 1, "a")]
    with pytest.raises(InputError, match="needs 20 CPUs, but queue 'a' can get 16"):
        starts(site, *jobs)
    assert starts(site, *jobs, recorded_start=[0, 1]) == [0, 100]


def test_fair_sharing_goes_by_the_resource_that_a_queue_borrows_most_of():
    # Either would borrow a quarter of the GPUs. With 20 CPUs, a would borrow more of those.
    site = kueue(size={"gpus": 12}, setup={"fair_sharing": True})
    queues = [*site.kueue.queues, site.kueue.queues[0].replace(name="c")]
    site = site.replace(kueue=site.kueue.replace(queues=queues))
    jobs = [(4, 1, "c"), (4, 8, "a"), (4, 1, "b"), (3, 1, "a"), (3, 1, "b")]
    assert starts(site, *jobs)[3:] == [100, 101]
    jobs[1] = (4, 20, "a")
    assert starts(site, *jobs)[3:] == [101, 100]


MODELS = {"nodes": [{"gpus": 4, "type": kind} for kind in ("t4", "a100", "other")]}


def test_volcano_counts_each_model_apart_and_keeps_other_jobs_off_its_nodes():
    site = volcano(MODELS, types={"t4": {"capability": 2}, "a100": {}})
    types = ["t4", "a100", "t4", "", ""]
    jobs = [(2, 1, "a"), (1, 1, "a"), (1, 1, "a"), (3, 1, "a"), (2, 1, "a")]
    assert starts(site, *jobs, gpu_type=types) == [0, 1, 100, 3, 103]


def test_proportion_divides_the_cpus_too():
    size = {"nodes": [{"gpus": 8, "cpus": 16}]}
    jobs = [(1, 16, "b"), (1, 4, "a"), (1, 4, "a"), (1, 4, "a"), (1, 8, "b")]
    site = volcano(size, "proportion")
    site = site.replace(volcano=site.volcano.replace(enqueue=False))
    assert starts(site, *jobs) == [0, 100, 100, 200, 100]


@pytest.mark.parametrize(
    ("site", "words"),
    [
        (kueue({"borrow": 0}), "the borrowing limit of 0 CPUs for queue a"),
        (kueue(cohort=None), "the quota of 8 CPUs for queue a"),
        (kueue({"cpus": 4}), "the whole quota of 8 CPUs for cohort lab"),
        (volcano(cpus={"capability": 8}), "the capability of 8 CPUs for queue a"),
        (
            volcano(MODELS, types={"t4": {"capability": 1}}),
            "the capability of 1 t4 GPU for queue a",
        ),
    ],
)
def test_a_wait_is_put_down_to_the_quota_that_caused_it(site, words):
    types = ["t4" if site.nodes else ""] * 2
    jobs = history((1, 6, "a"), (1, 6, "a"), gpu_type=types, recorded_start=[0, 100])
    kinds, of_job = limits_of(Schedule.recorded(jobs, site), site).stops()
    waited = np.array([1.0]), np.array([100.0])
    seconds = {limit.words: spans.seconds(*waited)[0] for limit, spans in kinds[of_job[1]].caps}
    assert {name: each for name, each in seconds.items() if each} == {words: 99}


def test_the_quotas_are_put_into_words():
    said = " ".join(describe_site(kueue({"borrow": 2})))
    assert "Queue a has 4 of gpu and 8 CPUs in plain (borrows at most 2)" in said
    site = volcano(MODELS, types={"t4": {"deserved": 2}}, memory={"capability": "1T"})
    assert "Queue a deserves 2 t4 GPUs; runs at most 1,024 GiB of memory." in describe_site(site)


def test_only_gpu_nodes_are_added_and_the_teams_cpus_grow_with_them():
    site = kueue(
        {"borrow": 2}, {"nodes": [{"count": 9, "gpus": 0, "cpus": 8}, {"count": 2, "gpus": 4}]}
    )
    growth = Growth(Settings(site=site), history((1, 1, "a")))
    assert (growth.today, growth.gpus(1)) == (2, 4)
    for grown in (growth.settings(1).site, resized(site, 1.5)):
        (cpus,) = grown.kueue.queues[0].cpu_quotas
        assert ([x.count for x in grown.nodes], cpus.cpus, cpus.borrow) == ([9, 3], 12, 3)


def test_a_model_s_share_grows_with_its_own_nodes():
    shares = {name: {"capability": 2} for name in ("t4", "a100")}
    site = volcano(MODELS, types=shares, cpus={"capability": 6})
    queue = Growth(Settings(site=site), history((1, 1, "a"))).settings(1).site.volcano.queues[0]
    assert ([x.capability for x in queue.types.values()], queue.cpus.capability) == ([4, 2], 8)
