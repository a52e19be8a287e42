"""The command that we recommend, on a real Slurm, and a schedule that its caps decide."""

import os

import pytest

from queuetune import Settings, read_site, read_trace, simulate
from queuetune.simulator.model.sites.site import Cap, NodeGroup
from queuetune.traces.sites.slurm_dumps import DUMP
from tests.support.daemons import missing_programs
from tests.support.slurm import FAIR_SHARE, PROGRAMS, USERS, slurm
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
