"""A whole change for Slurm, as far as that needs no cluster."""

import re
import shlex
import subprocess

import pytest

from queuetune.base.errors import InputError
from queuetune.exporters.options import ExportOptions
from queuetune.exporters.rollout import describe_rollout
from queuetune.exporters.slurm.wanted import columns
from queuetune.simulator.exportable import why_no_share, why_not_written
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator
from queuetune.traces.sites.slurm import parse_slurm
from queuetune.usecases.fronts.export import export, write_export
from tests.exporters.lua import lua, needs_lua
from tests.exporters.samples import exported

SITE = Site(gpus=8, priority={"age": 1000}, qos={"normal": {"user": {"jobs": 1}}})
FITTED = Site(gpus=8, qos={"partition-a": {"user": {"jobs": 1}}}, fitted={"until": 0})
SETTINGS = {"qos": {"normal": {"user": {"jobs": 3}}}, "priority": {"age": 4000}}
QUEUES = [{"weight": 4, "max_time": "1h"}, {"weight": 1, "max_share": 0.5}]
WHOLE = Config(queues=QUEUES, site=SETTINGS)
HOURS = [1, 3, 0.5, 4, 2] * 8
JOBS = Workload.from_columns(
    range(0, 160_000, 4000),
    [1, 4, 2, 3] * 10,
    duration=[3000 * x for x in HOURS],
    time_limit=[3600 * x for x in HOURS],
    user=["ana", "ben"] * 20,
    partition=["a", "a", "a", "b"] * 10,
)
USUAL = {"accounts": {"*": {"users": {"*": {"jobs": 3}}}}}
CAPPED, RAISED = (
    Site(gpus=8, limits={"user": {"jobs": 2}}),
    Config(site={"limits": {"user": {"jobs": 4}}}),
)


def exempting(everyone, ana):
    return Site(gpus=8, limits={"user": everyone, "users": {"ana": ana}})


def planned(result, *facts):
    """What the scripts' awk programs make of these lines from a live Slurm."""
    script = result.files["check.sh"]
    definitions = script[script.index("\nREAD_LIVE=") : script.index("\ncheck_change()")]
    (plan,) = re.findall(r"^  plan=.*", script, re.MULTILINE)
    lines = "\n".join(["conf|AccountingStorageEnforce = limits", *facts])
    command = f'{definitions}\nfacts={shlex.quote(lines)}\n{plan}\necho "$plan"'
    run = subprocess.run(["sh"], input=command, capture_output=True, text=True)
    assert not run.stderr
    return run.stdout


def live_row(kind, *owner, **limits):
    names = [*columns(kind), "MaxJobs"]
    return "|".join([kind, *owner, *(str(limits.get(name, "")) for name in names)])


def test_the_figures_are_those_of_the_whole_change():
    settings = Settings(site=SITE, estimates="limit")
    simulator = Simulator(JOBS, settings)

    def wait(config):
        return simulator.measure(simulator.run(config, False), ["avg_wait"]).metrics["avg_wait"]

    result = export(WHOLE, "slurm", settings, JOBS, ExportOptions(force=True))
    no_share = WHOLE.replace(queues=[QUEUES[0], {"weight": 1}])
    assert result.target.metrics["avg_wait"] == wait(WHOLE)
    assert wait(WHOLE) not in (wait(no_share), wait(WHOLE.replace(site=None)))


def test_there_are_no_figures_where_a_share_would_count_jobs_that_are_not_routed():
    options = ExportOptions(partitions=["a"], force=True)
    result = export(WHOLE, "slurm", Settings(site=SITE), JOBS, options)
    assert result.target is None
    assert "last queue's share" in result.why_no_figures


def test_the_diff_has_what_differs_and_the_points_stand_beside_the_new_weights():
    same = {"backfill": {"window": "1d"}}
    result = exported("slurm", WHOLE.replace(site=SETTINGS | same), site=SITE)
    assert [line for line in result.diff.splitlines()[3:] if line[0] == "+"] == [
        "+slurm.conf: PriorityWeightAge=4000",
        "+QOS normal: MaxJobsPU=3",
        "+slurm.conf: Licenses=wfq-1:4",
        "+job_submit.lua: then runs queuetune.lua",
        "+site_factor += 4000 for wfq-0",
        "+site_factor += 1000 for wfq-1",
    ]
    assert "-QOS normal: MaxJobsPU=1" in result.diff
    assert "give up to 4,000" in result.how[0]
    with pytest.raises(InputError, match="nothing to export"):
        exported("slurm", Config(site=same), site=SITE)


@pytest.mark.parametrize(("gpus", "warned"), [(2, True), (6, False), (None, False)])
def test_only_a_lower_cap_on_gpus_warns_of_jobs_that_never_start(gpus, warned):
    site = Site(gpus=8, qos={"normal": {"user": {"gpus": 4}}})
    result = exported(
        "slurm", Config(site={"qos": {"normal": {"user": {"gpus": gpus}}}}), site=site
    )
    assert any("never starts" in text for text in result.warnings) == warned


def test_settings_alone_have_no_lua_and_their_trial_only_checks(tmp_path):
    change = Config(site=SETTINGS)
    real, trial = (exported("slurm", change, site=SITE, trial=x) for x in (False, True))
    assert "job_submit.lua" not in real.files
    assert trial.files.keys() == {"README.md", "check.sh", "config.json"}
    assert trial.files["check.sh"] == real.files["check.sh"]
    for result in (trial, real, real):
        write_export(result, tmp_path)
    rollout = describe_rollout(change, "slurm", Settings(site=SITE))
    assert [[x.command for x in steps] for steps in (rollout.trial, rollout.undo)] == [
        ["sh check.sh"],
        ["sh uninstall.sh"],
    ]
    assert [x.command for x in rollout.apply] == ["sh check.sh", "sh install.sh", None]


@pytest.mark.parametrize(
    ("site", "change", "reason"),
    [
        (SITE, {"backfill": {"enabled": False}}, "restart"),
        (SITE, {"backfill": {"window": "31d"}}, "30 days"),
        (SITE, {"backfill": {"reservations": 0}}, "from 1 to"),
        (SITE, {"priority": {"half_life": 0}}, "a minute or more"),
        (SITE, {"accounts": {"root": {"shares": 2}}}, "root account"),
        (SITE, {"qos": {"a,normal": {"user": {"jobs": 2}}}}, "that name"),
        (SITE, {"accounts": {"x'; id #": {"shares": 2}}}, "that name"),
        (SITE.replace(backfill={"window": "365d"}), {"backfill": {"window": "1d"}}, "not the real"),
        (exempting({}, {"jobs": 9}), {"limits": {"user": {"gpus": 2}}}, "limits.users"),
        (exempting({}, {"gpus": 8}), {"limits": {"user": {"gpus": 2}}}, "limits.users"),
        (exempting({"gpus": 4}, {"gpus": 4}), {"limits": {"user": {"gpus": 2}}}, "limits.users"),
        (SITE.replace(accounts={"a": {"users": {"x,y": {}}}}), USUAL, "that name safely: 'x,y'"),
        (FITTED, {"priority": {"age": 5}}, "fitted"),
        (FITTED, {"qos": {"partition-a": {"total": {"gpus": 5}}}}, "made that QOS up"),
    ],
)
def test_what_slurm_would_not_take_is_refused(site, change, reason):
    with pytest.raises(InputError, match=reason):
        exported("slurm", Config(site=change), site=site)


def test_what_a_read_site_has_switched_off_is_not_searched():
    def reasons(*lines):
        site = parse_slurm("\n".join([*lines, "n1|gpu|idle|gpu:8"]))
        places = ("qos", "normal", "user", "gpus"), ("priority", "age")
        return [*(why_not_written(site, place) for place in places), why_no_share(site, None)]

    assert reasons("AccountingStorageEnforce = limits") == [None] * 3
    off = reasons("PriorityType = priority/basic", "SchedulerParameters = bf_licenses")
    for reason, word in zip(off, ("limits", "basic", "bf_licenses"), strict=True):
        assert word in reason
    assert "part of a GPU" in why_no_share(SITE, Workload.from_columns([0], [0.5], duration=[1]))


@needs_lua
def test_a_job_takes_a_licence_for_each_gpu_beside_its_own():
    calls = """slurm.log_user = function() end
        for _, job in ipairs {
          {tres_per_job = "gres/gpu=3", time_limit = 61, licenses = "matlab:2,wfq-1:1"},
          {tres_per_job = "gres/gpu=3", time_limit = 60},
          {tres_per_job = "gres/gpu=5", time_limit = 61},
        } do print(slurm_job_submit(job), job.licenses) end"""
    script = exported("slurm", WHOLE, site=SITE).files["job_submit.lua"]
    assert lua(script + calls) == ["0", "matlab:2,wfq-1:3", "0", "nil", "-1", "nil"]


@needs_lua
@pytest.mark.parametrize(
    ("config", "site"), [(WHOLE, SITE), (Config(queues=[QUEUES[0], {"weight": 1}]), None)]
)
def test_only_a_job_that_has_started_may_change_its_nodes(config, site):
    calls = """slurm.log_user = function() end
        job = {tres_per_node = "gres/gpu=1", min_nodes = 4, time_limit = 5} slurm_job_submit(job)
        for state = 0, 1 do
          job.job_state = state print(slurm_job_modify({min_nodes = 2}, job, {}, 1000)) end"""
    assert lua(exported("slurm", config, site=site).files["job_submit.lua"] + calls) == ["-1", "0"]


def test_the_cap_that_is_changed_is_not_that_of_a_partition_without_gpus():
    dump = "n1|gpu|idle|gpu:8\nAccount|User|Partition|MaxJobs\nlab|ana|cpu|50\nlab|ana||2"
    change = Config(site={"accounts": {"lab": {"users": {"ana": {"jobs": 4}}}}})
    diff = exported("slurm", change, site=parse_slurm(dump)).diff
    assert "-account lab, user ana: MaxJobs or GrpJobs=2" in diff


def test_the_usual_cap_is_one_line_of_the_diff_and_reaches_each_who_has_it():
    caps = {"ana": 1, "ben": 1, "cai": 1, "dee": 2}
    site = SITE.replace(accounts={"lab": {"users": {x: {"jobs": n} for x, n in caps.items()}}})
    change = {"accounts": USUAL["accounts"] | {"lab": {"users": {"ben": {"jobs": 1}}}}}
    result = exported("slurm", Config(site=change), site=site)
    assert result.diff.splitlines()[3:] == [
        f"{sign}each association with the usual cap: MaxJobs or GrpJobs={cap}"
        for sign, cap in ("-1", "+3")
    ]
    live = (live_row("assoc", "lab", x, "", "", MaxJobs=n) for x, n in caps.items())
    assert re.findall(r"say\|(.*)", planned(result, *live)) == [
        f"MaxJobs of {user} in the account lab: 1 -> 3" for user in ("ana", "cai")
    ]


def test_a_cap_for_other_partitions_is_another_change():
    def name(*partitions):
        script = exported("slurm", RAISED, site=CAPPED, partitions=partitions).files["uninstall.sh"]
        return re.search(r"^ID=(\w+)", script, re.MULTILINE)[1]

    assert len({name(), name("a"), name("b"), name("a", "b"), name("b", "a")}) == 4


def test_a_cap_for_some_partitions_has_no_figures_for_all_jobs():
    def scoped(change, *partitions):
        options = ExportOptions(partitions=partitions)
        return export(change, "slurm", Settings(site=CAPPED), JOBS, options)

    weight = Config(site={"priority": {"age": 5}})
    assert "would change limits.user.jobs for those too" in scoped(RAISED, "a").why_no_figures
    assert scoped(RAISED, "a", "b").target
    assert scoped(weight, "a").target
    for change in (RAISED, weight):
        with pytest.raises(InputError, match="Choose from 'a', 'b'"):
            scoped(change, "typo")


@pytest.mark.parametrize(
    ("site", "change"),
    [
        (SITE, {"limits": {"accounts": {"user": {"jobs": 2}}}}),
        (FITTED, {"accounts": {"user": {"users": {"user": {"jobs": 2}}}}}),
    ],
)
def test_an_account_or_a_user_may_be_named_user(site, change):
    assert "+account user" in exported("slurm", Config(site=change), site=site).diff


WITHOUT_GRES = (
    "partition|PartitionName=gpu QoS=N/A",
    live_row("qos", "normal", MaxJobsPU=2),
    live_row("assoc", "lab", "ana", "", ""),
    "gres|gpu|(null)",
    "default|lab|ana||normal|",
)


@pytest.mark.parametrize("jobs", [[], ["job|lab|ana|normal|gpu|node=1|node=1"]])
def test_where_gpus_are_no_gres_the_named_partitions_are_theirs(jobs):
    def plan(*partitions):
        result = exported("slurm", RAISED, site=CAPPED, partitions=partitions)
        # With a job to go by, the default QOS is not needed.
        return planned(result, *WITHOUT_GRES[: -1 if jobs else None], *jobs)

    assert "say|MaxJobsPU of the QOS normal: 2 -> 4" in plan("gpu")
    for stopped in (plan(), plan("typo")):
        assert re.fullmatch(r"stop\|No user can run .* export with --partition.\n", stopped)


def test_a_lower_cap_must_not_reach_a_user_who_has_another():
    lowered = Config(site={"limits": {"user": {"jobs": 1}}})
    result = exported("slurm", lowered, site=exempting({"jobs": 4}, {"jobs": 2}))
    jobs = [f"job|lab|{user}|normal|gpu|gres/gpu=1|" for user in ("ana", "ben", "ben")]
    live = (
        live_row("qos", "normal", MaxJobsPU=4),
        live_row("assoc", "lab", "ana", "", "", GrpJobs=2),
        live_row("assoc", "lab", "ben", "", ""),
    )
    assert "harm|limits.user.jobs shares its limit with GPU jobs that have another" in planned(
        result, *live, *jobs
    )


SHARED = parse_slurm(
    """PreemptType=preempt/qos
    PreemptMode=REQUEUE
    AccountingStorageEnforce=limits
    SelectType=select/linear
    NodeName=g[1-2] CPUs=8 Gres=gpu:4
    NodeName=c1 CPUs=8
    PartitionName=all Nodes=ALL
    Name|Preempt|MaxWall|Flags|MaxTRESPU
    normal|brief|||
    brief||00:30:00|Relative|gres/gpu=50
    """
)
TWO_QUEUES = Config(
    queues=[QUEUES[0] | {"max_gpus": 2}, {"weight": 2, "max_time": "1h"}, {"weight": 1}]
)


@needs_lua
def test_the_script_knows_the_sites_whole_nodes_and_walls_and_passes_over_other_jobs():
    calls = """for _, job in ipairs {
          {min_cpus = 4, time_limit = 5},
          {tres_per_node = "gres/gpu=1", time_limit = 5},
          {tres_per_node = "gres/gpu=1", qos = "brief"},
          {tres_per_node = "gres/gpu=1"},
        } do
          job.partition = "all"
          slurm_job_submit(job, {all = {name = "all", total_nodes = 3}})
          print(job.site_factor)
        end"""
    script = exported("slurm", TWO_QUEUES, site=SHARED).files["job_submit.lua"]
    assert lua(script + calls) == ["nil", "500", "500", "250"]


def test_a_change_that_bears_on_preemption_says_so():
    def said(change, site=SHARED):
        return [x for x in exported("slurm", change, site=site).warnings if "preempted" in x]

    assert len(said(TWO_QUEUES)) == 1
    assert "lowest QOS priority" in said(Config(site={"qos": {"brief": {"priority": 4}}}))[0]
    assert not said(Config(site={"priority": {"age": 5}}))
    assert not said(TWO_QUEUES, SITE)


def test_a_count_is_never_written_over_a_percentage():
    assert "Relative" in why_not_written(SHARED, ("qos", "brief", "user", "gpus"))
    assert not why_not_written(SHARED, ("qos", "brief", "user", "jobs"))
    result = exported("slurm", Config(site={"qos": {"normal": {"user": {"gpus": 3}}}}), site=SITE)
    row = "|".join(["qos|normal", *[""] * len(columns("qos")), "Relative"])
    assert "is a percentage" in planned(result, row)
