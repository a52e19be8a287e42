"""The command that we recommend, on a real Slurm, and schedules that its rules decide."""

import io
import os

import pytest

from queuetune import Config, Settings, read_site, read_trace, simulate
from queuetune.simulator.model.sites.entitlements import Cap
from queuetune.simulator.model.sites.nodes import NodeGroup
from queuetune.traces.sites.slurm import read_slurm
from queuetune.traces.sites.slurm_dumps import DUMP
from queuetune.usecases.fronts.export import write_export
from tests.exporters.samples import exported
from tests.support.daemons import missing_programs
from tests.support.slurm import FAIR_SHARE, PROGRAMS, SHARED_NODES, USERS, slurm
from tests.support.waiting import wait_until

pytestmark = [
    pytest.mark.isolated,
    pytest.mark.skipif(bool(missing_programs(*PROGRAMS)), reason="needs Slurm, munge and MariaDB"),
    pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to submit as other users"),
]
LINES = (
    *FAIR_SHARE,
    "SchedulerParameters=bf_window=2880",
    "PartitionName=gpu Nodes=ALL Default=YES DefaultTime=60 TRESBillingWeights=GRES/gpu=2",
    "PartitionName=debug Nodes=n3 PriorityTier=2",
)
CAP = "cpu=64,mem=200G,gres/gpu=8,gres/gpu:a100=6"


def test_site_read_models_a_real_cluster(cli, tmp_path):
    capped, other = USERS[0], USERS[2]
    with slurm(gpus=4, nodes=3, running=3, lines=LINES) as cluster:
        cluster.add_account("vision", "fairshare=3", users=USERS[:2])
        cluster.add_account("speech", "GrpTRES=gres/gpu=8", users=USERS[2:4])
        cluster.add_qos("high", "priority=5", "MaxSubmitJobsPerUser=9")
        cluster.manage("modify", "user", capped, "set", "MaxJobs=2")
        cluster.restart()
        cluster.run("sh", "-c", DUMP)
        result = cli(
            "site",
            "read",
            "slurm",
            cluster.folder / "slurm.txt",
            "--out",
            tmp_path / "s.yaml",
            "--json",
        )

        jobs = [(other, 2, 4), (capped, 1, 1), (capped, 1, 1), (capped, 1, 1), (other, 1, 1)]
        numbers = [
            cluster.submit(f"-N{nodes}", f"--gres=gpu:{gpus}", seconds=600, user=user)
            for user, nodes, gpus in jobs
        ]

        def reasons():
            rows = dict(map(str.split, cluster.run("squeue", "-h", "-o", "%i %r").splitlines()))
            return [rows[number] for number in numbers]

        waits = ["None", "None", "None", "AssocMaxJobsLimit", "AssocGrpGRES"]
        wait_until(lambda: reasons() == waits, pause=0.5)

    site = read_site(tmp_path / "s.yaml")
    assert site.model_dump(mode="json") == result.json["site"]
    assert site.nodes == (
        NodeGroup(count=2, gpus=4, cpus=32, type="a100", partitions=["gpu"]),
        NodeGroup(count=1, gpus=4, cpus=32, type="a100", partitions=["debug", "gpu"]),
    )
    assert (site.priority.fair_share, site.priority.age, site.priority.period) == (10_000, 1000, 60)
    assert [site.accounts[name].shares for name in ("vision", "speech")] == [3, 1]
    assert site.accounts["vision"].users[capped].jobs == 2
    assert site.limits.accounts == {"speech": Cap(gpus=8)}
    assert (site.backfill.window, site.qos["high"].priority) == (172_800, 5)
    assert (site.partitions["gpu"].billing, site.partitions["debug"].tier) == (2, 2)
    assert any("MaxSubmitPU" in sentence for sentence in result.json["not_modelled"])

    history = tmp_path / "jobs.csv"
    rows = [
        f"{at},{user},{nodes},{nodes * gpus},600" for at, (user, nodes, gpus) in enumerate(jobs)
    ]
    history.write_text("\n".join(["submit_time,user,nodes,gpus,duration", *rows]))
    run = simulate(read_trace(history), Settings(site=site), "today").run
    assert (run.start > run.workload.submit_time).tolist() == [reason != "None" for reason in waits]


@pytest.fixture(scope="module")
def shared_cluster():
    lines = (*FAIR_SHARE, *SHARED_NODES, "AccountingStorageTRES=gres/gpu,gres/gpu:a100")
    with slurm(gpus=4, nodes=3, running=3, lines=lines) as cluster:
        cluster.add_account("vision", users=USERS[:2])
        cluster.add_preemptible_qos("scavenger", "MaxWall=30")
        cluster.manage("modify", "qos", "normal", "set", f"MaxTRESPU={CAP}")
        cluster.reserve("upgrade", "n3", begins_in=3600, minutes=60)
        yield cluster


def test_shared_nodes_preemption_and_a_reservation(shared_cluster, cli, tmp_path):
    cluster, (ana, ben) = shared_cluster, USERS[:2]

    def states():
        return dict(map(str.split, cluster.run("squeue", "-h", "-o", "%i %T,%r").splitlines()))

    def submit(user, options, state):
        job = cluster.submit("-N1", *options.split(), seconds=600, user=user)
        wait_until(lambda: states()[job].startswith(state) and states()[job] != "PENDING,None")
        return job

    # Three hours reach into the reservation, which leaves those jobs two nodes.
    on_cpus = submit(ana, "-t180 -c32 --mem=1G", "RUNNING")
    on_memory = submit(ana, "-t180 --gres=gpu:1 --mem=128G", "RUNNING")
    stranded = submit(ben, "-t180 --gres=gpu:1", "PENDING")
    victim = submit(ana, "--qos=scavenger --gres=gpu:4", "RUNNING")
    urgent = submit(ben, "-t20 --gres=gpu:2", "RUNNING")
    assert (states()[stranded][:7], states()[victim]) == ("PENDING", "PENDING,BeginTime")
    cluster.dump()
    wait_until(lambda: cluster.history().count("RUNNING") == 3)
    history = cluster.history()
    cluster.cancel_all()

    result = cli(
        "site", "read", "slurm", cluster.folder / "slurm.txt", "--out", tmp_path / "s.yaml"
    )
    assert result.code == 0
    site = read_site(tmp_path / "s.yaml")
    node = NodeGroup(gpus=4, cpus=32, memory="128G", type="a100", partitions=["gpu"])
    assert site.nodes == (node.replace(count=2), node.replace(reservations=["upgrade"]))
    assert read_slurm([cluster.folder / "slurm.conf"]).nodes == (node.replace(count=3),)
    assert site.qos["normal"].user == Cap(gpus=8, cpus=64, memory="200G", types={"a100": 6})
    assert [(x.until - x.start, x.gpus) for x in site.reservations] == [(3600, 4)]
    assert (site.qos["normal"].preempts, site.preemption.requeue_delay) == (("scavenger",), 121)
    assert not [x for x in site.not_modelled if x.startswith("The model")]

    # The requests as Slurm recorded them, a second apart, and each for ten minutes.
    header, *rows = (line.split("|") for line in history.splitlines())
    asked = {row[0]: dict(zip(header, row, strict=True)) for row in reversed(rows)}
    lines = ["JobID|Submit|ElapsedRaw|TimelimitRaw|State|AllocTRES|User|QOS"]
    for at, job in enumerate((on_cpus, on_memory, stranded, victim, urgent)):
        submitted = int(asked[on_cpus]["Submit"]) + at
        row = asked[job]
        lines.append(
            f"{job}|{submitted}|600|{row['TimelimitRaw']}|COMPLETED|{row['ReqTRES']}|"
            f"{row['User']}|{row['QOS']}"
        )
    run = simulate(
        read_trace(io.BytesIO("\n".join(lines).encode())), Settings(site=site), "today"
    ).run
    waited = dict(zip(run.workload.job_id, run.start > run.workload.submit_time, strict=True))
    assert [job for job in waited if waited[job]] == [stranded]
    assert run.workload.job_id[run.preemptions > 0].tolist() == [victim]


def test_a_change_on_such_a_site_keeps_the_rest_of_a_limit_and_is_undone(shared_cluster, tmp_path):
    cluster = shared_cluster

    def cap():
        return cluster.run("sacctmgr", "-nP", "show", "qos", "normal", "format=MaxTRESPU")

    def points(*options):
        job = cluster.submit("--hold", "-t5", *options, user=USERS[0])
        return "queuetune" in cluster.run("squeue", "-h", "-j", job, "-O", "admin_comment:99")

    site, before = read_slurm([io.BytesIO(cluster.dump().encode())]), cap()
    change = Config(
        queues=[{"weight": 4, "max_time": "1h"}, {"weight": 1}],
        site={"qos": {"normal": {"user": {"gpus": 5}}}},
    )
    write_export(exported("slurm", change, site=site), tmp_path)
    cluster.manage("modify", "qos", "scavenger", "set", "PreemptMode=within")
    assert "who is preempted" in cluster.attempt("sh", tmp_path / "check.sh").stderr
    cluster.manage("modify", "qos", "scavenger", "set", "PreemptMode=requeue")
    cluster.run("sh", "-c", f"cd {tmp_path} && sh install.sh")
    assert cap() == before.replace("gres/gpu=8", "gres/gpu=5") != before
    assert (points("--gres=gpu:1"), points("-c4")) == (True, False)
    cluster.run("sh", tmp_path / "uninstall.sh")
    assert cap() == before
