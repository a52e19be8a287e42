"""Kueue and Volcano: against a real Kueue's record, against the plain models, and by example."""

import csv
import math

import numpy as np
import pytest

from queuetune.base.errors import InputError
from queuetune.simulator.model.admission import never_admitted
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator
from queuetune.traces import read_config, read_site, read_trace
from tests.simulator.cases import with_tiers
from tests.simulator.plain.compare import assert_same_run
from tests.simulator.plain.kueue import kueue
from tests.simulator.plain.teams import Request, run_teams_plainly, without_predictions
from tests.simulator.plain.volcano import volcano
from tests.support.kueue_recordings import CONTROLLER, RECORDINGS

FOLDERS = sorted(path for path in RECORDINGS.iterdir() if path.is_dir())
TYPES = ["a100", "h100"]


def rows(path):
    with path.open() as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_what_a_real_kueue_did_is_reproduced_job_by_job(folder, cli, tmp_path):
    if (folder / "config.json").exists():
        settings, policy = Settings(gpus=16, target="kueue"), read_config(folder / "config.json")
    else:
        controller = [] if "no-fair" in folder.name else [CONTROLLER]
        cli(
            "site", "read", "kueue", folder / "queues.yaml", *controller, "--out", tmp_path / "site"
        )
        settings, policy = Settings(site=read_site(tmp_path / "site")), "today"
    run = Simulator(read_trace(folder / "jobs.csv").workload, settings).run(policy)
    observed = rows(folder / "observed.csv")
    columns = {"first_start": run.start, "finish": run.finish, "evictions": run.preemptions}
    for name, column in columns.items():
        expected = [float(row[name]) for row in observed]
        assert column.tolist() == pytest.approx(expected, abs=0.005), name


def pick(rng, *options):
    return options[rng.integers(len(options))]


def random_kueue(rng, teams):
    flavours = pick(rng, ["a100"], TYPES, TYPES, [*TYPES, "spot"])

    def quota(flavour):
        gpus = pick(rng, 0, 1, 2, 2, 4)
        limits = {"borrow": pick(rng, None, None, 0, 2), "lend": pick(rng, None, None, gpus // 2)}
        return {"flavour": flavour, "gpus": gpus, **limits}

    queues = [
        {
            "name": name,
            "cohort": pick(rng, *["lab"] * 8, "other", None),
            "quotas": [quota(x) for x in rng.permutation(flavours)[: pick(rng, 1, 3, 3, 3)]],
            "strict": rng.random() < 0.3,
            "weight": pick(rng, 1, 1, 1, 2, 0.5, 0),
            "reclaim": pick(rng, "never", "lower-priority", "any", "any"),
            "preempt": pick(rng, "never", "never", "lower-priority", "lower-or-newer"),
            "reclaim_to_borrow": rng.random() < 0.3,
            "reclaim_to_borrow_up_to": pick(rng, None, 0),
            "avoid_borrowing": rng.random() < 0.3,
            "avoid_preempting": rng.random() < 0.7,
            "prefer": pick(rng, "borrowing", "preempting"),
        }
        for name in teams
    ]
    return {
        "fair_sharing": rng.random() < 0.5,
        "share_rules": pick(
            rng, ["final-share"], ["initial-share"], ["final-share", "initial-share"]
        ),
        "flavours": [{"name": "spot"}],
        "cohorts": [{"name": "lab", "quotas": [{"flavour": "a100", "gpus": pick(rng, 0, 0, 3)}]}],
        "queues": queues,
    }


def random_volcano(rng, teams):
    queues = [
        {
            "name": name,
            "weight": pick(rng, 1, 1, 2, 5),
            "deserved": pick(rng, 0, 2, 4, 6),
            "capability": pick(rng, None, None, 4, 8),
            "guarantee": pick(rng, 0, 0, 0, 1, 3),
            "priority": pick(rng, 0, 0, 0, 1),
            "reclaimable": rng.random() < 0.8,
        }
        for name in teams
    ]
    switches = {x: rng.random() < 0.6 for x in ("reclaim", "preempt", "enqueue", "priority_order")}
    plugin, overcommit = pick(rng, "proportion", "capacity"), pick(rng, 1, 1.25, "unlimited")
    return {"plugin": plugin, "overcommit": overcommit, "queues": queues, **switches}


def crowded_case(seed, scheduler, count):
    """Many more jobs than fit, so that most decisions have several blocked heads."""
    rng = np.random.default_rng(seed)
    teams = list("abcd"[: rng.integers(2, 5)])
    groups = [{"count": 2, "gpus": 4, "type": "a100"}, {"count": 3, "gpus": 2, "type": "h100"}]
    size = pick(
        rng, {"gpus": 12}, {"gpus": 24}, {"nodes": groups}, {"nodes": [*groups, {"gpus": 2}]}
    )
    setup = (random_kueue if scheduler == "kueue" else random_volcano)(rng, teams)
    outages = pick(rng, [], [], [{"from": 20, "until": 31}])
    site = Site.parse({"scheduler": scheduler, scheduler: setup, "outages": outages, **size})
    in_array = rng.random(count) < 0.2
    workload = Workload.from_columns(
        np.cumsum(rng.choice([0, 1, 1, 2, 4], count)),
        rng.choice([0.5, 1, 1, 2, 2, 3, 4, 6], count),
        duration=rng.integers(1, 40, count),
        account=rng.choice(teams, count),
        priority=rng.choice([math.nan, math.nan, -5, 10, 60], count),
        gpu_type=rng.choice(["", "", "", *TYPES], count),
        nodes=rng.choice([math.nan] * 5 + [2], count),
        array=np.where(in_array, "7", ""),
        array_throttle=np.where(in_array, 2, math.nan),
    )
    admitted = ~never_admitted(workload, site)
    settings = Settings(
        site=site,
        restart_cost=pick(rng, 0, 2),
        checkpoint_interval=pick(rng, None, None, 4),
    )
    queues = [{"weight": 5, "max_size": 20}, {"weight": 2, "max_gpus": 2}, {"weight": 1}]
    policy = pick(rng, "today", Config(queues=queues, points=50))
    if policy != "today" and seed % 3 == 0:
        policy = with_tiers(policy, seed, shares=(None, 0.5))
    return workload.take(admitted) if admitted.any() else None, settings, policy


def requests_of(workload, site):
    return [
        Request(
            team="abcd".index(workload.account[row]),
            priority=None if math.isnan(workload.priority[row]) else workload.priority[row],
            gpu_type=workload.gpu_type[row],
            nodes=None if math.isnan(workload.nodes[row]) else int(workload.nodes[row]),
            array=workload.array[row],
            throttle=workload.array_throttle[row] if workload.array[row] else math.inf,
            **{x: np.nan_to_num(getattr(workload, x)[row]).item() for x in site.counted},
        )
        for row in range(len(workload))
    ]


def compare_with_plain(seed, scheduler, rule, case=crowded_case):
    """The plain models assert that no node or quota is exceeded. Returns the evictions."""
    predicting = seed % 10 == 0 and case is crowded_case
    workload, settings, policy = case(seed, scheduler, 12 if predicting else 22)
    if workload is None:
        return 0
    run = Simulator(workload, settings).run(policy)
    requests = requests_of(workload, settings.site)
    jobs = run_teams_plainly(workload, settings, policy, rule, requests, predicting)
    assert_same_run(run if predicting else without_predictions(run), jobs)
    return run.preemptions.sum()


@pytest.mark.parametrize("scheduler", ["kueue", "volcano"])
@pytest.mark.parametrize("first", range(0, 150, 50))
def test_sites_match_the_plain_models(scheduler, first):
    seeds, rule = range(first, first + 50), kueue if scheduler == "kueue" else volcano
    assert sum(compare_with_plain(seed, scheduler, rule) for seed in seeds) > 20


def starts(scheduler, setup, jobs, policy="today", **columns):
    """On 8 GPUs. Each job is (submit, gpus, duration, account)."""
    submit, gpus, duration, account = zip(*jobs, strict=True)
    workload = Workload.from_columns(submit, gpus, duration=duration, account=account, **columns)
    site = Site.parse({"scheduler": scheduler, "gpus": 8, scheduler: setup})
    return Simulator(workload, Settings(site=site)).run(policy).start.tolist()


def two_teams(quota=None, **settings):
    quotas = [{"flavour": "gpu", "gpus": 4, **(quota or {})}]
    queues = [{"name": name, "cohort": "lab", "quotas": quotas, **settings} for name in "ab"]
    return {"queues": queues}


def test_a_team_borrows_only_within_both_limits():
    jobs = [(second, 2, 100, "a") for second in range(4)]
    assert starts("kueue", two_teams(), jobs) == [0, 1, 2, 3]
    assert starts("kueue", two_teams({"borrow": 2}), jobs) == [0, 1, 2, 100]
    assert starts("kueue", two_teams({"lend": 0}), jobs) == [0, 1, 100, 101]


def test_an_overlay_sorts_within_a_team_and_leaves_classes_alone():
    config = Config(queues=[{"weight": 9, "max_size": 100}, {"weight": 1}], points=90)
    jobs = [(0, 8, 20, "a"), (1, 8, 100, "a"), (2, 8, 10, "a")]
    assert starts("kueue", two_teams(), jobs) == [0, 20, 120]
    assert starts("kueue", two_teams(), jobs, config) == [0, 30, 20]
    classes = two_teams() | {"priority_classes": [{"name": "low", "value": -5}]}
    assert starts("kueue", classes, jobs, config, qos=["", "", "low"]) == [0, 20, 120]


@pytest.mark.parametrize(
    ("scheduler", "setup"),
    [
        ("kueue", two_teams({"gpus": 8}, preempt="lower-priority")),
        ("volcano", {"preempt": True, "overcommit": "unlimited", "enqueue": False}),
    ],
)
def test_an_overlay_evicts_where_priority_allows_it(scheduler, setup):
    config = Config(queues=[{"weight": 9, "max_size": 100}, {"weight": 1}])
    jobs = [(0, 8, 100, "a"), (1, 8, 10, "a")]
    assert starts(scheduler, setup, jobs) == [0, 100]
    assert starts(scheduler, setup, jobs, config) == [0, 1]


def test_volcano_stalls_on_gangs_wider_than_their_shares_unless_overcommit_holds_one_back():
    setup = {"queues": [{"name": "a"}, {"name": "b"}]}
    jobs = [(0, 6, 10, "a"), (0, 6, 10, "b")]
    assert starts("volcano", setup, jobs) == [0, 10]
    assert starts("volcano", setup | {"overcommit": "unlimited"}, jobs) == [math.inf] * 2


def test_an_account_may_name_a_local_queue_of_the_job_s_namespace():
    setup = two_teams({"lend": 0})
    for queue in setup["queues"]:
        queue["local_queues"] = [f"team-{queue['name']}/main"]
    jobs = [(0, 4, 10, "main")] * 3
    assert starts("kueue", setup, jobs, user=["team-a", "team-a", "team-b"]) == [0, 10, 0]


@pytest.mark.parametrize(
    ("job", "columns", "reason"),
    [
        ((0, 7, 1, "a"), {}, "needs 7 GPUs, but queue 'a' can get 6"),
        ((0, 1, 1, "c"), {}, "its account, 'c', is no queue of the site"),
        ((0, 1, 1, "a"), {"gpu_type": ["t4"]}, "no flavour of its GPU type, 't4'"),
    ],
)
def test_a_job_that_no_queue_admits_is_named(job, columns, reason):
    with pytest.raises(InputError, match=reason):
        starts("kueue", two_teams({"borrow": 2}), [job], **columns)


def test_a_blocked_head_uses_up_its_queue_s_turn():
    config = read_config(RECORDINGS / "all/config.json")
    jobs = [(0, 12, 1000), (1, 4, 100), (2, 16, 200), (3, 4, 1000), (4, 2, 100)]
    submit, gpus, duration = zip(*jobs, strict=True)
    workload = Workload.from_columns(submit, gpus, duration=duration)
    run = Simulator(workload, Settings(gpus=16, target="kueue")).run(config)
    assert run.start[4] == 101
