"""The command that we recommend, run against a real Slurm."""

import pytest

from queuetune.traces import read_trace
from queuetune.traces.formats.slurm.accounting import EXPORT
from tests.support.daemons import missing_programs
from tests.support.slurm import PROGRAMS, slurm
from tests.support.waiting import wait_until
from tests.traces.helpers import read

MISSING = missing_programs(*PROGRAMS)
pytestmark = [pytest.mark.isolated, pytest.mark.skipif(bool(MISSING), reason=f"needs {MISSING}")]


def test_the_recommended_command_and_other_layouts_give_the_jobs_that_ran():
    with slurm(gpus=8) as cluster:
        cluster.submit("--gres=gpu:3", "--time=7", "--job-name=a|b", seconds=2)
        cluster.submit("--gres=gpu:1", "--time=1-0", "--job-name=fit", "--array=0-1", seconds=2)
        cluster.submit("--gres=gpu:2", "--hold")

        def exported():
            cluster.run("sh", "-c", EXPORT)
            return (cluster.folder / "sacct.txt").read_text().count("|COMPLETED|") == 3

        wait_until(exported, pause=0.5)
        jobs = read_trace(cluster.folder / "sacct.txt").workload
        columns = "JobID,JobName,Submit,Start,End,Elapsed,Timelimit,AllocTRES%90"
        layouts = [cluster.run("sacct", "-a", *flags, "-o", columns) for flags in ([], ["-p"])]

    assert sorted(zip(jobs.name, jobs.gpus, jobs.time_limit, strict=True)) == [
        ("a|b", 3, 420),
        ("fit", 1, 86400),
        ("fit", 1, 86400),
    ]
    assert all(map(jobs.has, ("account", "qos", "priority", "partition")))
    assert list(jobs.nodes) == [1, 1, 1]
    assert sorted(jobs.array) == sorted(job.partition("_")[0] * ("_" in job) for job in jobs.job_id)
    for layout in layouts:
        trace = read(layout)
        assert trace.workload.gpu_seconds == jobs.gpu_seconds >= 10
        assert trace.summary().skipped["step"] >= 3
