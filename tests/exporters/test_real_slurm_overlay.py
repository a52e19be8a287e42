"""Changes on a real Slurm that has rules of its own."""

import re
import shutil
import time
from contextlib import contextmanager

import pytest

from queuetune.base.errors import InputError
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.setting_table import SETTINGS, setting_at
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator
from queuetune.traces.queues.squeue import SlurmQueue
from queuetune.traces.sites.slurm_installed import CANNOT_TELL
from queuetune.usecases.fronts.export import write_export
from tests.exporters.samples import NAMES, OVERLAY, POINTS, THREE_QUEUES, exported, queue_of
from tests.support.ruled_slurm import (
    ANA,
    BEN,
    CAI,
    DEE,
    NEEDS,
    OWN_SCRIPT,
    WHOLE,
    dumps,
    read_site,
    ruled_slurm,
)
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.isolated, *NEEDS]

NARROW, SMALL, LARGE = POINTS
# As release 0.2.0 installed it on a fitted site, with simpler routing.
EARLIER_SCRIPT = """\
local QUEUES = {
  {name = "wfq-0-small", points = 500, max_gpus = 2},
  {name = "wfq-1-large", points = 100},
}
local TRIAL = false
local PARTITIONS = {}
local MARK = "queuetune:base=0:gpus=%d"
local SCALE = 5000 / 2000
function slurm_job_submit(job)
  local gpus = tonumber((job.tres_per_job or ""):match("%d+$"))
  if gpus then
    job.site_factor = math.floor(QUEUES[gpus <= 2 and 1 or 2].points * SCALE)
    job.admin_comment = MARK:format(gpus)
  end
  return slurm.SUCCESS
end
"""
EVERY_SETTING = {
    "limits": {"accounts": {"vision": {"jobs": 9, "gpus": None}}},
    "accounts": {
        "speech": {"shares": 5, "users": {ANA: {"jobs": 4, "gpus": 6, "shares": "parent"}}}
    },
    "qos": {
        "normal": {"user": {"jobs": None, "gpus": 5}, "priority": 3},
        "students": {"total": {"jobs": 7, "gpus": 8}, "account": {"jobs": 2, "gpus": 3}},
    },
    "backfill": {"reservations": 2, "window": "3d", "depth": 50},
    "priority": {
        **{"age": 2000, "fair_share": 9000, "size": 30, "gpus": 40, "qos": 50, "partition": 60},
        **{"favor_small": True, "max_age": "36h", "half_life": "2d", "period": "2m"},
    },
    "partitions": {"other": {"priority": 4, "tier": 2}},
}


def field(cluster, job, name):
    return cluster.run("squeue", "-h", "-j", job, "-O", f"{name}:200")


def waiting(cluster, *options):
    """sprio leaves out a held job, so this one waits for a node that is down."""
    return cluster.submit("--exclude=n1,n2", *options, user=ANA)


def points(cluster, job):
    return int(cluster.run("sprio", "-h", "-j", job, "-o", "%S").split()[0])


def edit(cluster, job, *changes, user=ANA):
    return cluster.attempt("scontrol", "update", f"job={job}", *changes, user=user).returncode == 0


def reason(cluster, user, *options):
    """Why a new job waits, or `None` once it runs."""
    job = cluster.submit("-t9", *options, seconds=600, user=user)
    wait_until(
        lambda: (
            field(cluster, job, "state") == "RUNNING"
            or any(word in field(cluster, job, "reason") for word in ("QOS", "Assoc", "Licenses"))
        )
    )
    return field(cluster, job, "reason")


def written(folder, change, site, **options):
    write_export(exported("slurm", Config.parse(change), site=site, **options), folder)
    return folder


def refusal(cluster, *command):
    """What a script says as it stops, having changed nothing."""
    before, result = dumps(cluster), cluster.attempt(*command)
    assert (result.returncode, dumps(cluster)) == (1, before), result.stdout + result.stderr
    return result.stderr


@contextmanager
def changed(cluster, owner, name, value, back=-1):
    cluster.manage("modify", *owner.split(), "set", f"{name}={value}")
    yield
    cluster.manage("modify", *owner.split(), "set", f"{name}={back}")


@pytest.fixture(scope="module")
def cluster():
    with ruled_slurm() as started:
        yield started


@pytest.fixture
def install(cluster, tmp_path):
    """Installs an export, and after the test holds the undo to the dumps from before."""

    def follow(steps):
        for command in filter(None, (step.command for step in steps)):
            cluster.run("sh", "-c", f"cd {tmp_path} && {command}")

    def apply(config=OVERLAY, **options):
        exports.append(exported("slurm", config, site=cluster.site, **options))
        write_export(exports[-1], tmp_path)
        follow(exports[-1].apply)

    exports = []
    yield apply
    follow(exports[-1].undo)
    assert dumps(cluster) == cluster.before
    assert "queuetune" not in cluster.run("squeue", "-h", "-O", "admin_comment:100")
    assert "wfq" not in cluster.run("squeue", "-h", "-o", "%W")
    cluster.cancel_all()


def test_the_sites_rules_hold_and_sprio_shows_the_simulated_points(cluster, install):
    install()
    jobs = [(1, 10), (2, 5), (2, 6), (3, 3), (4, 5), (4, 6)]
    numbers = [waiting(cluster, f"-G{gpus}", *[f"-t{t}"] * bool(t)) for gpus, t in jobs]
    workload = Workload.from_columns(
        [0] * len(jobs),
        [gpus for gpus, _ in jobs],
        duration=[1] * len(jobs),
        time_limit=[minutes and minutes * 60 for _, minutes in jobs],
    )
    queues = Simulator(workload, Settings(site=cluster.site)).run(OVERLAY, False).queue
    simulated = [OVERLAY.queue_points(cluster.site)[queue] for queue in queues]
    assert [points(cluster, job) for job in numbers] == simulated
    assert set(simulated) == set(POINTS)
    assert {field(cluster, job, "qos") for job in numbers} == {"normal"}
    assert int(cluster.run("sprio", "-h", "-j", numbers[0], "-o", "%F")) > 0

    plain = waiting(cluster, "-t1")
    assert (points(cluster, plain), field(cluster, plain, "admin_comment")) == (0, "(null)")
    assert field(cluster, numbers[0], "comment") == "seen"
    assert points(cluster, waiting(cluster, "-G1", "-Jfavoured")) == NARROW + 7
    assert cluster.attempt("sbatch", "-G1", "-Jforbidden", "--wrap=true").returncode != 0
    cluster.cancel_all()

    third = [reason(cluster, ANA, "-G1") for _ in range(3)]
    assert third == ["None", "None", "QOSMaxJobsPerUserLimit"]
    assert [reason(cluster, BEN, "-G2"), reason(cluster, CAI, "-G2")] == ["None", "AssocGrpGRES"]
    assert reason(cluster, DEE, "-G1") == "None"
    assert "QOS not permitted" in reason(cluster, CAI, "-G1", "--qos=outsider")


def test_a_cap_a_short_tier_a_share_and_a_weight_hold_beside_the_sites_limits(
    cluster, install, tmp_path
):
    install(Config.parse(WHOLE))
    installed = dumps(cluster)
    assert "installed already" in cluster.run("sh", tmp_path / "install.sh")
    assert dumps(cluster) == installed

    # The share is three GPUs, and a job that waits for it holds up no other.
    long = [reason(cluster, ANA, gpus, "-t60") for gpus in ("-G2", "-G2", "-G1")]
    assert long == ["None", "Licenses", "None"]
    # The cap is now three jobs, over both tiers.
    assert [reason(cluster, ANA, "-G1") for _ in range(2)] == ["None", "QOSMaxJobsPerUserLimit"]
    assert [reason(cluster, BEN, "-G2"), reason(cluster, CAI, "-G2")] == ["None", "AssocGrpGRES"]
    assert "at most 3 GPUs" in cluster.attempt("sbatch", "-G4", "-t60", "--wrap=true").stderr
    cluster.cancel_all()

    blocker = cluster.submit("-G8", "-t9", seconds=600, user=DEE)
    wait_until(lambda: field(cluster, blocker, "state") == "RUNNING")
    first, short = (cluster.submit(*x, seconds=600, user=ANA) for x in (["-G3", "-t60"], ["-G6"]))
    assert (points(cluster, first), points(cluster, short)) == (100, 800)
    part, given = map(float, cluster.run("sprio", "-h", "-j", short, "-o", "%f %F").split())
    assert given == pytest.approx(20_000 * part, abs=1)
    assert part > 0
    assert not edit(cluster, first, "licenses=")
    assert field(cluster, cluster.submit("--hold", "-Lwfq-1-long:3"), "licenses") in ("", "(null)")
    assert not edit(cluster, cluster.submit("--hold", user=ANA), "gres=gpu:1")
    cluster.run("scancel", blocker)
    wait_until(lambda: field(cluster, short, "state") == "RUNNING")
    assert field(cluster, first, "state") == "PENDING"
    assert reason(cluster, BEN, "-G1", "-t60") == "None"

    cluster.run("sh", tmp_path / "uninstall.sh")
    assert dumps(cluster) == cluster.before


def test_every_setting_that_can_be_written_reads_back_as_it_was_simulated(cluster, install):
    change = Config(site=EVERY_SETTING)
    rows = {setting_at(place) for place in change.site}
    left = {x.path for x in SETTINGS if x not in rows and x.steps[0] not in ("kueue", "volcano")}
    # The next test has `limits.user`. The others cannot be written.
    assert {path.removesuffix(".jobs").removesuffix(".gpus") for path in left} == {
        "limits.user",
        "limits.users.*",
        "backfill.enabled",
        "max_time",
        "partitions.*.max_time",
    }
    install(change)
    expected = change.applied_to(cluster.site).replace(not_modelled=())
    assert read_site(cluster).replace(not_modelled=()) == expected
    assert "sched_interval=1,bf_interval=1" in cluster.run("scontrol", "show", "config")
    assert not (cluster.folder / "queuetune.lua").exists()


def test_a_fitted_cap_is_found_and_must_be_the_real_one(cluster, tmp_path):
    def scripts(today, change, **options):
        site = Site(gpus=16, limits={"user": today}, fitted={"until": 0})
        return written(tmp_path, {"site": {"limits": {"user": change}}}, site, **options)

    assert reason(cluster, ANA, "-G1") == "None"
    wait_until(lambda: "gres/gpu" in cluster.history())
    said = refusal(cluster, "sh", scripts({"jobs": 5}, {"jobs": 10}) / "install.sh", "--force")
    assert "Some have 2, by MaxJobsPU of the QOS normal" in said

    cluster.run("sh", scripts({"jobs": 2}, {"jobs": 4}) / "install.sh")
    assert read_site(cluster).qos["normal"].user.jobs == 4
    cluster.run("sh", tmp_path / "uninstall.sh")

    with (
        changed(cluster, "qos normal", "MaxJobsPU", -1, 2),
        changed(cluster, "account root", "MaxJobs", 2),
    ):
        with changed(cluster, f"user {ANA}", "GrpJobs", 3):
            assert f"GrpJobs of {ANA} in" in refusal(cluster, "sh", tmp_path / "install.sh")
        before = dumps(cluster)
        assert "MaxJobs of the account root: 2 -> 4" in cluster.run("sh", tmp_path / "install.sh")
        cluster.run("sh", tmp_path / "uninstall.sh")
        assert dumps(cluster) == before

    cluster.manage("add", "qos", "whole")
    cluster.run("scontrol", "update", "partition=whole", "qos=whole")
    cluster.run("sh", scripts({}, {"gpus": 4}, partitions=["whole"]) / "install.sh")
    assert read_site(cluster).qos["whole"].user.gpus == 4
    cluster.run("sh", tmp_path / "uninstall.sh")
    cluster.run("scontrol", "reconfigure")
    cluster.manage("delete", "qos", "whole")
    cluster.cancel_all()
    assert dumps(cluster) == cluster.before


def test_an_inherited_cap_is_raised_and_is_inherited_again_after_the_undo(cluster, tmp_path):
    def raised(*users):
        caps = {name: {"jobs": 3} for name in users}
        return written(tmp_path, {"site": {"accounts": {"speech": {"users": caps}}}}, site)

    with (
        changed(cluster, "account speech", "MaxJobs", 1),
        changed(cluster, f"user {DEE}", "GrpJobs", 2),
    ):
        site = read_site(cluster)
        elsewhere = ("user", DEE, "account=speech", "partition=other")
        cluster.manage("add", *elsewhere, "MaxJobs=9")
        before, columns = dumps(cluster), "User,Partition,MaxJobs,GrpJobs"
        for users, where in (([DEE], f"{DEE} in the account"), ([ANA, DEE], "the account")):
            assert f"MaxJobs of {where} speech" in cluster.run("sh", raised(*users) / "install.sh")
            now = cluster.run("sacctmgr", "-nP", "show", "assoc", f"format={columns}").split()
            hers = f"{ANA}||{3 if ANA in users else 1}|"
            assert {hers, f"{DEE}||3|3", f"{DEE}|other|9|"} <= set(now)
            cluster.run("sh", tmp_path / "uninstall.sh")
            assert dumps(cluster) == before
        cluster.manage("delete", *elsewhere)


def test_a_setting_that_has_drifted_stops_the_install_and_outlasts_the_undo(cluster, tmp_path):
    change = {"site": {"qos": {"normal": {"user": {"jobs": 3}}}, "priority": {"age": 2000}}}
    trial = written(tmp_path / "trial", change, cluster.site, trial=True)
    assert [path.name for path in trial.glob("*.sh")] == ["check.sh"]
    assert "PriorityWeightAge: 1000 -> 2000" in cluster.run("sh", trial / "check.sh")
    assert dumps(cluster) == cluster.before

    written(tmp_path, change, cluster.site)
    with changed(cluster, "qos normal", "MaxJobsPU", 7, 2):
        for script in (trial / "check.sh", tmp_path / "install.sh"):
            assert "QOS normal is 7, but the site has 2" in refusal(cluster, "sh", script)
    cluster.run("sh", tmp_path / "install.sh")
    included = cluster.folder / "priority.conf"
    included.write_text(included.read_text().replace("=2000", "=2500"))
    assert "has not loaded" in refusal(cluster, "sh", tmp_path / "uninstall.sh")
    cluster.run("scontrol", "reconfigure")
    with changed(cluster, "qos normal", "MaxJobsPU", 7, 2):
        said = cluster.run("sh", *cluster.folder.glob("queuetune-undo/*/uninstall.sh"))
        now = read_site(cluster)
    assert "QOS normal is 7, and not 3. It was changed since the install, and stays." in said
    assert (now.qos["normal"].user.jobs, now.priority.age) == (7, 2500)
    assert included.read_text() == "PriorityWeightAge=2500\n"
    included.write_text("priorityweightage = 1000  # a week\n")
    cluster.run("scontrol", "reconfigure")
    assert dumps(cluster) == cluster.before


def test_the_undo_takes_only_its_own_values_from_lines_that_the_site_has_edited(cluster, tmp_path):
    change = {"site": {"backfill": {"depth": 50}, "partitions": {"other": {"tier": 2}}}}
    conf = cluster.folder / "slurm.conf"
    original = conf.read_text()
    cluster.run("sh", written(tmp_path, change, cluster.site) / "install.sh")
    later = written(tmp_path / "later", {"site": {"backfill": {"window": "2d"}}}, cluster.site)
    cluster.run("sh", later / "install.sh")
    assert "Undo it first" in refusal(cluster, "sh", tmp_path / "uninstall.sh")
    cluster.run("sh", later / "uninstall.sh")

    text = conf.read_text().replace("bf_max_job_test=50", "bf_max_job_test=50,bf_continue")
    conf.write_text(text.replace("PriorityTier=2", "PriorityTier=2 MaxTime=90"))
    cluster.run("scontrol", "reconfigure")
    cluster.run("sh", tmp_path / "uninstall.sh")
    other, text = read_site(cluster).partitions["other"], conf.read_text()
    assert (other.tier, other.max_wall) == (1, 5400)
    assert [word in text for word in ("bf_continue", "job_test", "queuetune")] == [
        True,
        False,
        False,
    ]
    conf.write_text(original)
    cluster.run("scontrol", "reconfigure")
    assert dumps(cluster) == cluster.before


def test_a_script_that_does_not_load_is_put_back_and_a_killed_install_is_undone(cluster, tmp_path):
    install = written(tmp_path, WHOLE, cluster.site) / "install.sh"
    own = cluster.folder / "job_submit.lua"
    own.write_text(f"{OWN_SCRIPT}\nend")
    assert "was taken back" in refusal(cluster, "sh", install)
    own.write_text(OWN_SCRIPT)

    # It is killed with slurm.conf edited, and with the script in.
    for command, words in (("scontrol", "reconfigure"), ("sbatch", "--test-only")):
        trap = f'{command}() {{ [ "$1" != {words} ] || kill -9 $$; command {command} "$@"; }}'
        killed = cluster.attempt("sh", "-c", f'{trap}; . "$0"', install)
        assert killed.returncode == -9
        assert "cut short" in refusal(cluster, "sh", install)
        for _ in range(2):
            cluster.run("sh", tmp_path / "uninstall.sh")
            assert dumps(cluster) == cluster.before


def test_jobs_from_before_the_install_get_what_new_ones_get(cluster, install, tmp_path):
    def submit_each():
        return [waiting(cluster, *request.split()) for request in requests]

    def comment(job):
        return cluster.run("squeue", "-h", "-j", job, "-O", "admin_comment:")

    requests = [
        *("-G1", "-G3", "-G4 -t60", "-t5", "-G1 -Jfavoured", "-G1 -t5 --exclusive", "-t5 -pwhole"),
        *("--gres=gpu:2 -N1-2 -t5", "--gpus-per-task=1 -n3", "--gres=gpu:2 -n64 -t5"),
    ]
    before, held = submit_each(), cluster.submit("--hold", "-G1", user=ANA)
    array = cluster.submit("-G1", "-t5", "--array=1-9:2,20-99%1", seconds=600, user=BEN)
    wait_until(lambda: "RUNNING" in field(cluster, array, "state"))
    noted = 'a "note" \\n of|ours\nin two lines'
    assert edit(cluster, before[0], f"admincomment={noted} ", user=None)
    noted = comment(before[0])

    install()
    given = [points(cluster, job) for job in before]
    assert given == [points(cluster, job) for job in submit_each()]
    assert set(given) == {0, NARROW + 7, *POINTS}
    assert cluster.run("squeue", "-h", "-r", "-j", array, "-O", "admin_comment:").split() == (
        ["queuetune:base=0:gpus=1"] * 85
    )
    assert len(set(cluster.run("squeue", "-h", "-r", "-j", array, "-O", "jobid").split())) == 2
    assert field(cluster, held, "reason") == "JobHeldUser"
    assert edit(cluster, before[1], "sitefactor=12345", user=None)
    cluster.run("sh", tmp_path / "uninstall.sh")
    assert [points(cluster, job) for job in before[:5]] == [0, 12345, 0, 0, 7]
    assert comment(before[0]) == noted


def test_a_share_counts_earlier_jobs_and_takes_a_heterogeneous_one(cluster, install):
    assert reason(cluster, ANA, "-G2", "-t60") == "None"
    wide = waiting(cluster, "-G4", "-t60")
    parts = ("sbatch", "--parsable", "--hold", "-G1", "-t60", ":", "-G1", "-t60", "--wrap=true")
    early = cluster.run(*parts, user=DEE)
    install(Config.parse(WHOLE))
    assert reason(cluster, BEN, "-G2", "-t60") == "Licenses"
    assert (points(cluster, wide), field(cluster, wide, "licenses")) == (100, "(null)")
    for job in (early, cluster.run(*parts, user=DEE)):
        rows = cluster.run("squeue", "-h", "-j", job, "-O", "admin_comment:40,licenses")
        assert sorted(map(str.split, rows.splitlines())) == [
            ["queuetune:base=0:gpus=1", "wfq-1-long:1"],
            ["queuetune:base=0:gpus=2", "(null)"],
        ]


def test_a_job_without_a_limit_is_routed_by_the_one_that_slurm_gives_it(cluster, install, tmp_path):
    def minutes(job):
        hours, rest, _ = ["0", *field(cluster, job, "timelimit").split(":")][-3:]
        return int(hours) * 60 + int(rest)

    cluster.add_qos("brief", "MaxWall=8")
    cluster.add_qos("minutes", "MaxTRESMins=gres/gpu=18", "Flags=DenyOnLimit")
    with changed(cluster, f"user {ANA}", "MaxWall", 20):
        # The site was read before these limits were set, as a fit would lack them.
        install()
        requests = {"-G1": 1, "-G2": 2, "-G1 -qbrief": 1, "-G2 -qbrief": 2, "-G2 -qminutes": 2}
        jobs = [waiting(cluster, "-pother", *request.split()) for request in requests]
        limits = list(map(minutes, jobs))
    assert limits == [20, 20, 8, 8, 9]
    queues = [queue_of(OVERLAY, *pair) for pair in zip(requests.values(), limits, strict=True)]
    assert [points(cluster, job) for job in jobs] == [POINTS[queue] for queue in queues]
    assert set(queues) == {0, 1, 2}
    cluster.cancel_all()
    cluster.manage("modify", "qos", "brief", "set", "MinPrioThresh=300")
    assert (
        "MinPrioThreshold of the QOS brief" in cluster.attempt("sh", tmp_path / "check.sh").stderr
    )
    cluster.manage("modify", "account", "root", "set", "qos-=brief,minutes")
    cluster.manage("delete", "qos", "brief,minutes")


def test_running_jobs_shrink_and_whole_arrays_are_edited(cluster, install):
    cluster.manage("modify", "user", CAI, "set", "AdminLevel=Operator")
    install(Config(queues=[{"weight": 1, "max_time": "5m"}, {"weight": 2}], points=500))
    for user in (ANA, CAI):
        job = cluster.submit("--gres=gpu:1", "-N2", "-t9", seconds=600, user=ANA)
        wait_until(lambda job=job: field(cluster, job, "state") == "RUNNING")
        edit(cluster, job, "numnodes=1", user=user)
        assert field(cluster, job, "numnodes") == "1"

    job = waiting(cluster, "--gres=gpu:1", "-t9")
    assert not edit(cluster, job, "numnodes=2")
    assert edit(cluster, job, "numnodes=2", user=CAI)
    assert points(cluster, job) == 250
    cluster.manage("modify", "user", CAI, "set", "AdminLevel=None")

    array = waiting(cluster, "-G1", "-t9", "--array=1-4")
    for task in (2, 3):
        assert edit(cluster, f"{array}_{task}", "comment=apart")
    assert edit(cluster, array, "timelimit=5")
    assert cluster.run("squeue", "-h", "-r", "-j", array, "-o", "%l").split() == ["5:00"] * 4


def test_an_install_that_fails_at_its_last_step_leaves_nothing_behind(cluster, tmp_path):
    lua = written(tmp_path, WHOLE, cluster.site) / "job_submit.lua"
    lua.write_text(lua.read_text()[:-10])
    said = refusal(cluster, "sh", tmp_path / "install.sh")
    assert "new script did not answer" in said
    assert "was taken back" in said
    # Also when nobody reads what it says: this pipe's only reader is closed before it starts.
    unread = "mkfifo pipe; exec 3<> pipe 4> pipe 3<&-; sh install.sh 2>&4"
    refusal(cluster, "sh", "-c", f"cd {tmp_path}; {unread}")
    assert field(cluster, cluster.submit("--hold", "-G1"), "comment") == "seen"
    cluster.cancel_all()


def test_fitted_points_are_scaled_only_by_the_weights_that_were_fitted(cluster, tmp_path):
    def check(**weights):
        site = Site(gpus=16, priority=weights, fitted={"until": 0})
        return written(tmp_path, OVERLAY.to_dict(), site) / "check.sh"

    unrelated = written(tmp_path / "qos", {"site": {"priority": {"qos": 1e6}}}, cluster.site)
    cluster.run("sh", unrelated / "install.sh")
    assert "multiplied by 2," in cluster.run("sh", check(age=500, fair_share=5000))
    scaled = check(age=500, fair_share=5000).with_name("install.sh")
    cluster.run("sh", scaled)
    assert [x.points for x in read_site(cluster).installed.queues] == [2 * x for x in POINTS]
    cluster.run("sh", scaled.with_name("uninstall.sh"))
    assert read_site(cluster).installed is None
    assert "WeightAge is 1000" in refusal(cluster, "sh", check(age=1000, fair_share=300))
    assert "WeightFairshare is 10000" in refusal(cluster, "sh", check(age=1000))
    cluster.run("sh", unrelated / "uninstall.sh")
    assert dumps(cluster) == cluster.before


def test_whole_nodes_and_scope_count_and_no_edit_keeps_points(cluster, install):
    install(trial=True)
    tried = read_site(cluster)
    assert (tried.installed, CANNOT_TELL in tried.not_modelled) == (None, False)
    assert points(cluster, waiting(cluster, "-G1")) == 0
    logs = "".join(log.read_text() for log in cluster.folder.glob("slurmctld*.log"))
    assert f"1 GPUs would get {NARROW} points, in {NAMES[0]}" in logs

    install(partitions=["gpu", "whole"])
    assert any("queues leave out 'other':" in each for each in read_site(cluster).not_modelled)
    requests = {
        "-G2": NARROW,
        "-G3": SMALL,
        "-G1 -t5 --exclusive": SMALL,
        "-t5 -pwhole": SMALL,
        "-G1 -pwhole": LARGE,
        "--gres=gpu:2 -N1-2 -t5": SMALL,
        "--gres=gpu:2 -n64 -t5": SMALL,
        "-G1 -t5 -pother": 0,
    }
    assert {each: points(cluster, waiting(cluster, *each.split())) for each in requests} == requests

    job = waiting(cluster, "--gres=gpu:1", "-t5", "-Jfavoured")
    for change in (
        "gres=gpu:4",
        "numnodes=2",
        "partition=other",
        "partition=whole",
        "sitefactor=9",
    ):
        assert not edit(cluster, job, change), change
    assert edit(cluster, job, "comment=mine", "timelimit=4")
    assert points(cluster, job) == NARROW + 7
    assert edit(cluster, job, "timelimit=15", user=None)
    assert points(cluster, job) == SMALL + 7
    large = waiting(cluster, "--gres=gpu:2", "-t60")
    assert edit(cluster, large, "gres=gpu:4")
    assert edit(cluster, large, "gres=gpu:1", "timelimit=1")
    assert points(cluster, large) == LARGE


def test_a_trial_leaves_live_queues_and_the_undo_takes_their_points_off(cluster, install, tmp_path):
    install()
    trial = written(tmp_path / "trial", OVERLAY.to_dict(), cluster.site, trial=True)
    assert "would switch them off" in refusal(cluster, "sh", trial / "install.sh", "--force")
    job = waiting(cluster, "-G1", "-Jfavoured")
    cluster.run("sh", tmp_path / "uninstall.sh")
    assert [points(cluster, each) for each in (job, waiting(cluster, "-G1"))] == [7, 0]


def test_a_user_reads_the_installed_queues_and_new_ones_replace_them_until_their_undo(
    cluster, install, tmp_path, monkeypatch
):
    def next_job():
        return re.search("NEXT_JOB_ID.*", cluster.run("scontrol", "show", "config"))[0]

    first, began = next_job(), int(time.time())
    assert CANNOT_TELL in read_site(cluster).not_modelled
    assert next_job() == first

    whole = Config.parse(WHOLE)
    install(whole)
    # As on a login node, which lacks the controller's scripts.
    (cluster.folder / "queuetune.lua").chmod(0o600)
    site, with_first = read_site(cluster, user=BEN), dumps(cluster)
    assert [(x.name, x.points, x.max_time, x.max_share) for x in site.installed.queues] == [
        ("short", 800, 600, None),
        ("long", 100, None, 3 / 16),
    ]
    assert began <= site.installed.since <= time.time()
    assert CANNOT_TELL not in site.not_modelled
    monkeypatch.setenv("SLURM_CONF", cluster.env["SLURM_CONF"])
    assert SlurmQueue().site() == site

    wide = waiting(cluster, "-G3", "-t60")
    narrower = [WHOLE["queues"][0], WHOLE["queues"][1] | {"max_share": 0.125}]
    change = {"queues": narrower, "points": 1600}
    unaware = written(tmp_path / "unaware", change, site.replace(installed=None))
    assert "have shares" in refusal(cluster, "sh", unaware / "install.sh", "--force")
    second = written(tmp_path / "second", change, site)
    # It is interrupted as it begins to walk the queue.
    cut = cluster.attempt("sh", "-c", 'squeue() { kill $$; false; }; . "$0"', second / "install.sh")
    assert "not all jobs in the queue were routed" in cut.stderr
    cluster.run("sh", second / "install.sh")
    now = read_site(cluster)
    assert [(x.points, x.max_share) for x in now.installed.queues] == [(1600, None), (200, 0.125)]
    assert (now.qos, now.priority) == (site.qos, site.priority)
    assert field(cluster, wide, "licenses") in ("", "(null)")
    assert points(cluster, wide) == 200
    assert "Undo it first" in refusal(cluster, "sh", tmp_path / "uninstall.sh")

    cluster.run("sh", second / "uninstall.sh")
    assert dumps(cluster) == with_first
    assert [points(cluster, job) for job in (wide, waiting(cluster, "-G3", "-t60"))] == [100, 100]


def test_queues_of_release_0_2_0_are_replaced_and_come_back_with_the_jobs_points(cluster, tmp_path):
    def beside_a_new_job(script):
        """It is submitted after the script was replaced, and before the queue is read."""
        submit = f"[ -s {new} ] || sbatch --parsable -G1 -t5 --exclude=n1,n2 --wrap=true > {new}"
        new.unlink(missing_ok=True)
        said = cluster.run(
            "sh", "-c", f'squeue() {{ {submit}; command squeue "$@"; }}; . "$0"', script
        )
        jobs.append(new.read_text().strip())
        return said

    own, ours = cluster.folder / "job_submit.lua", cluster.folder / "queuetune.lua"
    new, hook = tmp_path / "new", f"dofile([[{ours}]]) -- queuetune"
    ours.write_text(EARLIER_SCRIPT)
    wait_until(lambda: int(time.time()) > own.stat().st_mtime)
    shutil.copy(own, f"{own}.before-queuetune")
    own.write_text(OWN_SCRIPT.replace("\nreturn", f"\n{hook}\nreturn"))
    jobs = [waiting(cluster, "-G1", "-t5"), waiting(cluster, "-G3", "-t60")]
    assert [points(cluster, job) for job in jobs] == [1250, 250]

    queues = [{"name": "small", "points": 1250, "max_gpus": 2}, {"name": "large", "points": 250}]
    site = cluster.site.replace(installed={"queues": queues})
    change = {"queues": WHOLE["queues"], "points": 800}
    folder = written(tmp_path / "out", change, site)
    assert "another export" in cluster.attempt("sh", folder / "uninstall.sh").stderr
    assert "replaced, until the undo" in beside_a_new_job(folder / "install.sh")
    assert [points(cluster, job) for job in jobs] == [800, 100, 800]

    assert "in force again" in beside_a_new_job(folder / "uninstall.sh")
    cluster.run("sh", folder / "uninstall.sh")
    jobs.append(waiting(cluster, "-G3"))
    assert [points(cluster, job) for job in jobs] == [1250, 250, 1250, 1250, 250]
    assert ours.read_text() == EARLIER_SCRIPT

    cluster.run("sh", folder / "uninstall.sh", "--force")
    assert {points(cluster, job) for job in jobs} == {0}
    cluster.cancel_all()
    assert dumps(cluster) == cluster.before


def test_queues_with_a_qos_each_stop_before_doing_harm(cluster, tmp_path):
    capped = THREE_QUEUES.replace(slurm_mapping="priority-caps")
    with pytest.raises(InputError, match=r"default QOS 'normal'.*fair_share.*'vision'"):
        exported("slurm", capped, site=cluster.site, overlay=False)
    write_export(exported("slurm", capped), tmp_path)
    stopped = cluster.attempt("sh", tmp_path / "create-qos.sh")
    assert stopped.returncode == 1
    for harm in (
        "GPU limit of the account vision",
        f"jobs of {DEE} in speech would be refused",
        "partition gpu has AllowQos",
        "default QOS normal sets: MaxJobsPU",
        "swamp your PriorityWeightFairShare",
    ):
        assert harm in stopped.stderr
    assert dumps(cluster) == cluster.before
