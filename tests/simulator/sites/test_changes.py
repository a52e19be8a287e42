"""A change: queues with time bounds and shares, and settings that differ from the site's."""

import json
import math

import numpy as np
import pytest

from queuetune.base.errors import InputError
from queuetune.simulator.experiments.resizing import resized
from queuetune.simulator.experiments.what_if import usual_values, vary
from queuetune.simulator.model.change_checks import idle_entries
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.setting_table import SETTINGS, place_of
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.site_change import SiteChange, value_at
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator
from queuetune.simulator.wording import describe_limits
from queuetune.traces import read_config
from queuetune.usecases.compare import compare
from tests.simulator.sites.slurm_cases import Dice, random_site_case

QUOTAS = [{"flavour": "x", "gpus": 4, "borrow": 0}]
SITES = {
    "slurm": Site(gpus=8, limits={"user": {"jobs": 1, "gpus": 6}}),
    "kueue": Site(
        scheduler="kueue",
        gpus=8,
        kueue={
            "queues": [{"name": name, "cohort": "x", "quotas": QUOTAS} for name in "xy"],
            "cohorts": [{"name": "x", "quotas": [{"flavour": "x", "gpus": 0}]}],
        },
    ),
    "volcano": Site(scheduler="volcano", gpus=8, volcano={"queues": [{"name": "x"}]}),
}
JOBS = Workload.from_columns(
    [0, 1, 2], [4, 2, 2], duration=[100] * 3, user=["ana"] * 3, account=["x"] * 3
)


def starts(scheduler, policy):
    return Simulator(JOBS, Settings(site=SITES[scheduler])).run(policy).start.tolist()


@pytest.mark.parametrize("setting", SETTINGS, ids=lambda setting: setting.path)
def test_every_setting_is_applied_written_read_worded_and_swept(setting):
    site = SITES.get(setting.steps[0], SITES["slurm"])
    place = place_of(path := setting.path.replace("*", "x"))
    before = value_at(site, place)
    value = 3
    if setting.unit == "choice":
        value = not before if isinstance(before, bool) else "lower-priority"
    config = Config(site=SiteChange({place: value}))
    changed = config.applied_to(site)
    assert value_at(changed, place) == value != before
    assert Config.parse(json.loads(json.dumps(config.to_dict()))) == config
    (sentence,) = describe_limits(config, site)
    assert ", in place of " in sentence
    assert "{" not in sentence
    assert Simulator(JOBS, Settings(site=site)).run(config).start[1] > 0
    if setting.unit != "choice":
        settings = Settings(site=site)
        values = usual_values(path, JOBS, settings)
        assert values
        for each in values:
            assert value_at(vary(path, each, JOBS, settings)[1].site, place) == each


def test_a_change_runs_as_the_edited_site_does():
    differ = 0
    for seed in range(60):
        workload, settings, overlay = random_site_case(seed)
        dice, site = Dice(seed + 1000), settings.site
        edits = {
            "limits": {"user": {"jobs": dice.pick(None, 1, 4)}},
            "priority": {"fair_share": dice.pick(0, 5000), "half_life": dice.pick(3, "1h")},
            "backfill": {"reservations": dice.pick(0, 1, "all")},
        }
        edits = dict(list(edits.items())[seed % 3 :])
        data = site.model_dump()
        data["limits"]["user"] |= edits.get("limits", {}).get("user", {})
        data |= {name: data[name] | edits.get(name, {}) for name in ("priority", "backfill")}
        today = Simulator(workload, settings)
        edited = Simulator(today.workload, settings.replace(site=data)).run(overlay)
        before = today.run(overlay)
        changed = today.run(overlay.replace(site=edits))
        for name in ("start", "informed_finish"):
            assert getattr(changed, name).tolist() == getattr(edited, name).tolist(), seed
        assert today.run(overlay).start.tolist() == before.start.tolist(), seed
        differ += (changed.start != before.start).any()
    assert differ > 20


def test_a_user_with_a_cap_of_their_own_keeps_the_other_caps():
    assert starts("slurm", "today") == [0, 100, 200]
    assert starts("slurm", Config(site={"limits": {"users": {"ana": {"jobs": 3}}}})) == [0, 1, 100]


def test_null_lifts_a_limit_and_entries_go_by_name():
    quotas = [{"flavour": "x", "borrow": None}]
    listed = Config(site={"kueue": {"queues": [{"name": "x", "quotas": quotas}]}})
    named = Config(site={"kueue": {"queues": {"x": {"quotas": {"x": {"borrow": None}}}}}})
    assert listed == named
    assert hash(listed) == hash(named)
    assert named.to_dict()["site"] == {"kueue": {"queues": [{"name": "x", "quotas": quotas}]}}
    assert (starts("kueue", "today"), starts("kueue", listed)) == ([0, 100, 100], [0, 1, 2])


def test_a_file_as_people_write_it(tmp_path):
    (tmp_path / "change.yaml").write_text(
        "Site:\n  Priority: {maxAge: 2d, fair-share: '300'}\n  qos:\n    010: {User: {jobs: 2}}\n"
        "queues:\n- {weight: 2, maxTime: 2h, max_share: '0.5'}\n- {weight: 1}\n"
    )
    site = {
        "priority": {"max_age": 172_800, "fair_share": 300},
        "qos": {"010": {"user": {"jobs": 2}}},
    }
    queues = [{"weight": 2, "max_time": 7200, "max_share": 0.5}, {"weight": 1}]
    assert read_config(tmp_path / "change.yaml") == Config(queues=queues, site=site)


@pytest.mark.parametrize(
    ("scheduler", "site", "words"),
    [
        ("slurm", {"limits": {"user": {"job": 3}}}, "nearest are limits.user.jobs"),
        ("slurm", {"limits": {"user": {"jobs": -1}}}, "limits.user.jobs: .*greater than"),
        ("slurm", {"limits": {"user": {"jobs": True}}}, "not true or false"),
        ("slurm", {"priority": {"age": math.inf}}, "priority.age"),
        ("slurm", {"priority": {"age": None}}, "priority.age"),
        ("slurm", {"limits": {"user": 3}}, "limits.user takes settings by name"),
        ("slurm", {"nodes": [{"gpus": 4}]}, "second --site"),
        ("slurm", "site.yaml", "goes in --site"),
        ("slurm", {"limits.user.jobs": 3}, "Nest its steps"),
        ("slurm", {"limits": {"users": {n: {"jobs": 1} for n in range(5000)}}}, "at most 1,000"),
        ("slurm", {"kueue": {"fair_sharing": True}}, "a Slurm site does not have"),
        ("kueue", {"limits": {"user": {"jobs": 3}}}, "a Kueue site does not have"),
        ("kueue", {"kueue": {"queues": [{"name": "z", "weight": 2}]}}, "no 'z'.* lists 'x', 'y'"),
        ("kueue", {"kueue": {"queues": [{"weight": 2}]}}, "each with its `name`"),
        ("kueue", {"kueue": {"queues": [{"name": "x", "weight": 2}] * 2}}, "each name once"),
        ("kueue", {"kueue": {"queues": {"x": {"quotas": {"x": {"lend": 5}}}}}}, "at most gpus"),
    ],
)
def test_a_bad_change_is_refused_with_its_cause(scheduler, site, words):
    with pytest.raises(InputError, match=words):
        starts(scheduler, Config.parse({"site": site}))


def test_a_change_needs_a_site_and_a_share_needs_gang_mode():
    with pytest.raises(InputError, match=r"limits\.user\.jobs, which one pool does not have"):
        Simulator(JOBS, Settings(gpus=8)).run(Config(site={"limits": {"user": {"jobs": 2}}}))
    capped = Config(queues=[{"weight": 1, "max_share": 0.5}])
    with pytest.raises(InputError, match="--mode gang"):
        Simulator(JOBS, Settings(gpus=8, mode="elastic")).run(capped)


@pytest.mark.parametrize(
    ("scheduler", "change", "words"),
    [
        (
            "slurm",
            {"site": {"limits": {"user": {"gpus": 3}}}},
            "needs 4 GPUs, but its caps allow 3",
        ),
        ("volcano", {"site": {"volcano": {"queues": {"x": {"capability": 2}}}}}, "'x' can get 2"),
        ("kueue", {"queues": [{"weight": 1, "max_share": 0.4}]}, "max_share of queue 'q0' is 3"),
    ],
)
def test_a_change_that_shuts_a_job_out_is_ruled_out(scheduler, change, words):
    simulator = Simulator(JOBS, Settings(site=SITES[scheduler], too_wide="drop"))
    verdict = simulator.evaluate(Config.parse(change)).verdict
    assert not verdict.feasible
    assert words in verdict.message


def test_a_sweep_leaves_out_or_refuses_what_would_shut_a_job_out():
    settings = Settings(site=SITES["slurm"], too_wide="drop")
    assert usual_values("limits.user.gpus", JOBS, settings) == [6, 9, 12]
    with pytest.raises(InputError, match=r"swept to 3\. Job '0' could never start"):
        vary("limits.user.gpus", 3, JOBS, settings)


def test_a_site_with_more_quotas_than_a_change_may_hold_is_resized():
    queues = [{"name": str(n), "cohort": "x", "quotas": QUOTAS} for n in range(600)]
    site = resized(Site(scheduler="kueue", gpus=2400, kueue={"queues": queues}), 2)
    assert {queue.quotas[0].gpus for queue in site.kueue.queues} == {8}


def test_a_name_that_nothing_has_is_pointed_out():
    caps = {"users": {"ana": {"jobs": 2}, "anna": {"jobs": 2}}, "accounts": {"x": {"jobs": 2}}}
    config = Config(site={"limits": caps, "qos": {"normal": {"total": {"jobs": 2}}}})
    (notice,) = idle_entries(config, JOBS, SITES["slurm"])
    assert "limits.users.anna holds for no job" in notice


def test_a_share_keeps_gpus_free_for_a_short_tier():
    jobs = Workload.from_columns(
        [0, 0, 0, 5], [3, 3, 2, 2], duration=[900] * 3 + [10], time_limit=[9000] * 3 + [600]
    )
    queues = [{"weight": 9, "max_time": "10m"}, {"weight": 1, "max_share": 0.75}]
    for settings in (Settings(gpus=8), Settings(site=Site(gpus=8))):
        run = Simulator(jobs, settings).run(Config(queues=queues, backfill="all"))
        np.testing.assert_array_equal([run.queue, run.start], [[1, 1, 1, 0], [0, 0, 900, 5]])


def test_more_shares_put_a_user_first_who_has_used_as_much():
    users = ["ana", "bo", "ana", "bo"]
    jobs = Workload.from_columns([0, 0, 1, 2], [4, 4, 8, 8], duration=[900] * 4, user=users)
    simulator = Simulator(jobs, Settings(site=Site(gpus=8, priority={"fair_share": 1000})))
    change = Config(site={"accounts": {"root": {"users": {"bo": {"shares": 5}}}}})
    assert simulator.run("today").start.tolist() == [0, 0, 900, 1800]
    assert simulator.run(change).start.tolist() == [0, 0, 1800, 900]


def test_settings_alone_put_no_job_ahead_of_one_with_a_priority():
    columns = {"duration": [100] * 3, "account": ["x"] * 3, "priority": [math.nan, math.nan, 50]}
    jobs = Workload.from_columns([0, 1, 2], [4] * 3, **columns)
    simulator = Simulator(jobs, Settings(site=SITES["kueue"]))
    change = Config(site={"kueue": {"queues": {"y": {"weight": 2}}}})
    assert simulator.run(change).start.tolist() == [0, 200, 100]


def test_a_sweep_varies_what_a_change_sets():
    def waits(site, change, sweeps):
        found = compare(
            JOBS, Settings(site=SITES[site]), {"it": Config(site=change)}, sweeps=sweeps
        )
        return [step.results["it"].metrics["max_wait"] for step in found.sweeps[0].steps]

    # Means over replicas, in which each job ahead is up to a second shorter.
    capped = waits("slurm", {"limits": {"user": {"jobs": 3}}}, {"limits.user.jobs": [1, 3]})
    assert capped == pytest.approx([197, 97.5], abs=0.5)
    quota = {"kueue": {"queues": {"x": {"quotas": {"x": {"gpus": 5}}}}}}
    assert waits("kueue", quota, {"gpus": [8, 16]}) == pytest.approx([98.5, 0], abs=0.5)


def test_a_change_runs_the_same_whichever_changes_ran_before_it():
    changes = [
        Config(site={"limits": {"user": {"jobs": jobs}}, "backfill": {"reservations": count}})
        for count in (1, 2)
        for jobs in (3, 1, 2)
    ]
    simulator = Simulator(JOBS, Settings(site=SITES["slurm"]))
    in_turn = [simulator.run(change).start.tolist() for change in changes]
    assert in_turn == [starts("slurm", change) for change in changes]
    assert in_turn[0] != in_turn[1]
