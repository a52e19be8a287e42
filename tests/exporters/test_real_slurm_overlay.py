"""The overlay on a real Slurm that has rules of its own."""

import os

import pytest

from queuetune.base.errors import InputError
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator
from queuetune.traces.sites.slurm import parse_slurm
from queuetune.traces.sites.slurm_dumps import DUMP
from queuetune.usecases.fronts.export import write_export
from tests.exporters.samples import NAMES, OVERLAY, POINTS, THREE_QUEUES, exported
from tests.support.daemons import missing_programs
from tests.support.slurm import FAIR_SHARE, PROGRAMS, USERS, slurm
from tests.support.waiting import wait_until

pytestmark = [
    pytest.mark.isolated,
    pytest.mark.skipif(bool(missing_programs(*PROGRAMS)), reason="needs Slurm, munge and MariaDB"),
    pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to submit as another user"),
]

ANA, BEN, CAI, DEE = USERS[:4]
NARROW, SMALL, LARGE = POINTS
PARTITIONS = (
    "PartitionName=gpu Nodes=ALL Default=YES DefaultTime=5 AllowQos=normal,students",
    "PartitionName=whole Nodes=ALL OverSubscribe=EXCLUSIVE MaxTime=60",
    "PartitionName=other Nodes=ALL",
)
# With a final return and no final line end, as people write them.
OWN_SCRIPT = """\
function slurm_job_submit(job, partitions, uid)
  if job.name == "forbidden" then return slurm.ERROR end
  if job.name == "favoured" then job.site_factor = 7 end
  job.comment = "seen"
  return slurm.SUCCESS
end
function slurm_job_modify(change, job, partitions, uid) return slurm.SUCCESS end
return slurm.SUCCESS"""


def dumps(cluster):
    commands = (
        "scontrol show config | tail -n +2 | grep -v NEXT_JOB_ID",
        "scontrol -o show partition",
        "sacctmgr -P show qos",
        "sacctmgr -P show assoc",
        "cksum *.lua* slurm.conf",
    )
    return [cluster.run("sh", "-c", command) for command in commands]


def field(cluster, job, name):
    return cluster.run("squeue", "-h", "-j", job, "-O", f"{name}:200")


def waiting(cluster, *options):
    """sprio leaves out a held job, so this one waits for a node that is down."""
    return cluster.submit("--exclude=n1,n2", *options, user=ANA)


def points(cluster, job):
    return int(cluster.run("sprio", "-h", "-j", job, "-o", "%S").split()[0])


def edit(cluster, job, *changes, user=ANA):
    return cluster.attempt("scontrol", "update", f"job={job}", *changes, user=user).returncode == 0


@pytest.fixture(scope="module")
def cluster():
    with slurm(gpus=4, nodes=4, running=2, lines=[*FAIR_SHARE, *PARTITIONS]) as cluster:
        cluster.add_account("vision", "GrpTRES=gres/gpu=3", users=[BEN, CAI])
        cluster.add_account("speech", users=[ANA, DEE])
        cluster.add_qos("outsider")
        cluster.manage("add", "qos", "students")
        cluster.manage("modify", "user", DEE, "set", "qos=students")
        cluster.manage("modify", "qos", "normal", "set", "MaxJobsPU=2")
        cluster.restart(job_submit=OWN_SCRIPT)
        cluster.run("scontrol", "update", "nodename=n3,n4", "state=drain", "reason=spare")
        cluster.before = dumps(cluster)
        cluster.site = parse_slurm(cluster.run("sh", "-c", DUMP.rpartition(">")[0]))
        yield cluster


@pytest.fixture
def install(cluster, tmp_path):
    """Installs an export, and after the test holds the undo to the dumps from before."""

    def follow(steps):
        for command in filter(None, (step.command for step in steps)):
            cluster.run("sh", "-c", f"cd {tmp_path} && {command}")

    def apply(**options):
        exports.append(exported("slurm", OVERLAY, site=cluster.site, **options))
        write_export(exports[-1], tmp_path)
        follow(exports[-1].apply)

    exports = []
    yield apply
    follow(exports[-1].undo)
    assert dumps(cluster) == cluster.before
    assert "queuetune" not in cluster.run("squeue", "-h", "-O", "admin_comment:100")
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

    def reason(user, *options):
        job = cluster.submit("-t9", *options, seconds=600, user=user)
        wait_until(
            lambda: (
                field(cluster, job, "state") == "RUNNING"
                or any(word in field(cluster, job, "reason") for word in ("QOS", "Assoc"))
            )
        )
        return field(cluster, job, "reason")

    assert [reason(ANA, "-G1") for _ in range(3)] == ["None", "None", "QOSMaxJobsPerUserLimit"]
    assert [reason(BEN, "-G2"), reason(CAI, "-G2")] == ["None", "AssocGrpGRES"]
    assert reason(DEE, "-G1") == "None"
    assert "QOS not permitted" in reason(CAI, "-G1", "--qos=outsider")


def test_whole_nodes_and_scope_count_and_no_edit_keeps_points(cluster, install):
    install(trial=True)
    assert points(cluster, waiting(cluster, "-G1")) == 0
    logs = "".join(log.read_text() for log in cluster.folder.glob("slurmctld*.log"))
    assert f"1 GPUs would get {NARROW} points, in {NAMES[0]}" in logs

    install(partitions=["gpu", "whole"])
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


def test_the_undo_takes_the_points_off_waiting_jobs(cluster, install, tmp_path):
    install()
    job = waiting(cluster, "-G1", "-Jfavoured")
    cluster.run("sh", tmp_path / "uninstall.sh")
    assert [points(cluster, each) for each in (job, waiting(cluster, "-G1"))] == [7, 0]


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
