"""A job's CPUs are read and kept."""

import numpy as np
import pytest

from queuetune.storage.workloads import add_workload, load_workload
from tests.traces.helpers import read, shapes
from tests.traces.test_pbs import entry, qstat, qstat_job
from tests.traces.test_sacct import json_job, sacct

TABLE = "submit_time,gpus,duration,cpus\n0,2,60,8\n1,2,60,{}\n"
SLURM_JSON = json_job(1)
SLURM_JSON["tres"]["allocated"].append({"type": "cpu", "name": "", "count": 8})
FILES = {
    "table": "submit,gpus,runtime,Num CPUs\n0,1,60,8\n",
    "json": [{"submit_time": 0, "gpus": 1, "duration": 60, "cores": 8}],
    "AllocTRES": sacct({"ReqCPUS": "2"}),
    "ReqTRES": sacct({"ReqTRES": "cpu=8,gres/gpu=1"}, without=["AllocTRES"]),
    "NCPUS": sacct({"AllocTRES": "gres/gpu=1", "NCPUS": "8"}),
    "heterogeneous": sacct(
        {"JobID": "5+0", "AllocTRES": "cpu=6,gres/gpu=1"}, {"JobID": "5+1", "AllocTRES": "cpu=2"}
    ),
    "sacct json": {"jobs": [SLURM_JSON]},
    "pbs": entry(more="Resource_List.ncpus=8"),
    "qstat": qstat({"1.head": qstat_job(Resource_List={"ngpus": 1, "ncpus": 8})}),
}


@pytest.mark.parametrize("name", FILES)
def test_cpus_are_read(name):
    assert list(read(FILES[name]).workload.cpus) == [8]


def test_cpus_are_stored(db):
    stored = add_workload(db, read(TABLE.format(0.5)))
    assert list(load_workload(db, stored.id).cpus) == [8, 0.5]


@pytest.mark.parametrize("junk", ["many", "-4", "0", "inf", "1e99", ""])
def test_junk_leaves_the_file_readable(junk):
    files = (
        TABLE.format(junk),
        sacct({"AllocTRES": "cpu=x,gres/gpu=2", "NCPUS": junk}),
        entry(more=f"Resource_List.ncpus={junk}"),
    )
    for file in files:
        jobs = read(file).workload
        assert (jobs.gpus[-1], np.isnan(jobs.cpus[-1])) == (2, True)


def test_cpus_are_not_taken_for_gpus_unless_mapped():
    assert shapes(read(TABLE.format(4))) == [(2, 60)] * 2
    mapped = read(TABLE.format(4), map=["gpus=cpus"])
    assert (shapes(mapped), mapped.workload.has("cpus")) == ([(8, 60), (4, 60)], False)
    swf = read("1 0 0 60 4 -1 -1 4 100 -1 1 1 1 1 1 1 -1 -1\n")
    assert (shapes(swf), swf.workload.has("cpus")) == ([(4, 60)], False)
