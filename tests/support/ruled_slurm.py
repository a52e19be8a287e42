"""A real Slurm that has accounts, caps, partitions and a job_submit.lua of its own."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from queuetune.traces.sites.slurm import parse_slurm
from queuetune.traces.sites.slurm_dumps import DUMP
from tests.support.daemons import missing_programs
from tests.support.slurm import FAIR_SHARE, PROGRAMS, USERS, slurm

NEEDS = [
    pytest.mark.skipif(bool(missing_programs(*PROGRAMS)), reason="needs Slurm, munge and MariaDB"),
    pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to submit as another user"),
]

ANA, BEN, CAI, DEE = USERS[:4]
PARTITIONS = (
    "PartitionName=gpu Nodes=ALL Default=YES DefaultTime=5 AllowQos=normal,students",
    "PartitionName=whole Nodes=ALL OverSubscribe=EXCLUSIVE MaxTime=60",
    "PartitionName=other Nodes=ALL",
)
# With a final return, a comment and no final line end, as people write them.
OWN_SCRIPT = """\
function slurm_job_submit(job, partitions, uid)
  if job.name == "forbidden" then return slurm.ERROR end
  if job.name == "favoured" then job.site_factor = 7 end
  job.comment = "seen"
  return slurm.SUCCESS
end
function slurm_job_modify(change, job, partitions, uid) return slurm.SUCCESS end
return slurm.SUCCESS
--[[
The end
]]"""
WHOLE = {
    "queues": [
        {"name": "short", "weight": 8, "max_time": "10m"},
        {"name": "long", "weight": 1, "max_share": 0.2},
    ],
    "points": 800,
    "site": {"qos": {"normal": {"user": {"jobs": 3}}}, "priority": {"fair_share": 20_000}},
}


def dumps(cluster):
    commands = (
        "scontrol show config | tail -n +2 | grep -v NEXT_JOB_ID",
        "scontrol -o show partition",
        "sacctmgr -P show qos",
        "sacctmgr -P show assoc",
        "sacctmgr -P show assoc WOPLimits",
        "cksum *.lua* *.conf; find . -maxdepth 1 -name 'queuetune*'",
    )
    with ThreadPoolExecutor(len(commands)) as pool:
        return list(pool.map(lambda command: cluster.run("sh", "-c", command), commands))


def read_site(cluster, user=None):
    return parse_slurm(cluster.run("sh", "-c", DUMP.rpartition(">")[0], user=user))


@contextmanager
def ruled_slurm():
    with slurm(gpus=4, nodes=4, running=2, lines=[*FAIR_SHARE, *PARTITIONS]) as cluster:
        cluster.add_account("vision", "GrpTRES=gres/gpu=3", users=[BEN, CAI])
        cluster.add_account("speech", users=[ANA, DEE])
        cluster.add_qos("outsider")
        cluster.manage("add", "qos", "students")
        cluster.manage("modify", "user", DEE, "set", "qos=students")
        cluster.manage("modify", "qos", "normal", "set", "MaxJobsPU=2")
        cluster.restart(job_submit=OWN_SCRIPT)
        # As people write it: with an included file, a continued line and no final line end.
        conf = cluster.folder / "slurm.conf"
        text = conf.read_text().replace("PriorityWeightAge=1000", "Include priority.conf")
        conf.write_text(text.replace(",bf_interval", ",\\\nbf_interval").rstrip())
        (cluster.folder / "priority.conf").write_text("priorityweightage = 1000  # a week\n")
        cluster.run("scontrol", "reconfigure")
        cluster.run("scontrol", "update", "nodename=n3,n4", "state=drain", "reason=spare")
        cluster.before = dumps(cluster)
        cluster.site = read_site(cluster)
        yield cluster
