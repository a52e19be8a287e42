"""A job's memory is read as MiB for the whole job."""

import numpy as np
import pytest

from tests.traces.helpers import NINE, notices, read
from tests.traces.test_pbs import entry, qstat, qstat_job
from tests.traces.test_sacct import json_job, sacct
from tests.traces.test_site_fields import fields

GIB = 1024


def table(header, *cells):
    rows = (f"0;2;60;4;2;{cell}\n" for cell in cells)
    return f"submit_time;gpus;duration;cpus;nodes;{header}\n{''.join(rows)}"


def slurm_json():
    job = json_job(1)
    job["tres"]["allocated"].append({"type": "mem", "name": "", "count": 8 * GIB})
    return {"jobs": [job]}


def ray_task(**resources):
    times = {
        "creation_time_ms": NINE * 1000,
        "start_time_ms": NINE * 1000,
        "end_time_ms": NINE * 1001,
    }
    return [{"task_id": "a", "attempt_number": 0, "required_resources": resources, **times}]


FILES = {
    "bare": table("memory", "8192"),
    "unit in the cell": table("Mem", "8 GiB"),
    "decimal comma": table("memory", "8,0G"),
    "unit in the header": table("Memory (GB)", "8"),
    "camel case": table("memoryKiB", str(8 * 2**20)),
    "bytes": table("mem_bytes", str(8 * 2**30)),
    "the cell's unit first": table("mem_gb", "8192M"),
    "unit below the header": table("memory", "8", "8").replace("\n", "\n;;s;;;GB\n", 1),
    "column for each CPU": table("mem_per_cpu", "2G"),
    "column for each node": table("mem_per_pod_GB", "4"),
    "suffix in a table": table("req_mem", "2Gc"),
    "AllocTRES": sacct({"AllocTRES": "cpu=8,gres/gpu=2,gres/gpumem=40G,mem=8G", "ReqMem": "1G"}),
    "ReqMem": sacct({"ReqMem": "8G"}),
    "ReqMem for each CPU": sacct({"ReqMem": "1024Mc"}),
    "ReqMem for each node": sacct({"ReqMem": "4Gn", "NNodes": "2"}),
    "heterogeneous": sacct(
        *({"JobID": f"5+{n}", "AllocTRES": "gres/gpu=1,mem=4G"} for n in range(2))
    ),
    "sacct json": slurm_json(),
    "pbs": entry(more="Resource_List.mem=8gb resources_used.mem=1gb"),
    "pbs bytes": entry(more=f"Resource_List.mem={8 * 2**30}"),
    "pbs chunks": entry(asked="select=3:ngpus=1:mem=2gb+1:mem=2097152kb"),
    "torque": entry(asked="nodes=2:ppn=4:gpus=1", more="Resource_List.pmem=1gb"),
    "qstat": qstat({"1.head": qstat_job(Resource_List={"ngpus": 1, "mem": "8gb"})}),
    "swf asked": f"1 0 0 60 4 -1 99 4 100 {2 * 2**20} 1 1 1 1 1 1 -1 -1\n",
    "swf used": f"1 0 0 60 4 -1 {2 * 2**20} 4 100 -1 1 1 1 1 1 1 -1 -1\n",
    "ray": ray_task(GPU=1, memory=8 * 2**30),
}


@pytest.mark.parametrize("name", FILES)
def test_memory_is_read(name):
    assert set(read(FILES[name]).workload.memory) == {8 * GIB}


@pytest.mark.parametrize(("unit", "mebibytes"), [("", 8), (":GB", 8 * GIB), (":k", 8 / 1024)])
def test_a_mapped_column_may_be_given_a_unit(unit, mebibytes):
    assert read(table("amount", "8"), map=[f"memory=amount{unit}"]).workload.memory[0] == mebibytes


@pytest.mark.parametrize("junk", ["lots", "-4", "0", "0n", "0?", "inf", "1e99", "", "4X"])
def test_junk_costs_only_that_job_its_memory(junk):
    for file in (table("memory", "1G", junk), sacct({"ReqMem": "1G"}, {"ReqMem": junk})):
        np.testing.assert_array_equal(read(file).workload.memory, [GIB, np.nan])


def test_one_cell_may_settle_what_a_comma_means_in_another():
    assert list(read(table("memory", "16,384", "1,048,576")).workload.memory) == [2**14, 2**20]


def test_an_unreadable_amount_is_named():
    assert "Line 3: 'lots' in column 'memory'" in notices(read(table("memory", "1G", "lots")))


def test_published_layouts_count_for_the_whole_job():
    openb = (
        "name,cpu_milli,memory_mib,num_gpu,gpu_milli,creation_time,deletion_time,scheduled_time\n"
        "a,1500,2048,1,500,0,9,1\n"
    )
    spot = "gpu_request,cpu_request,worker_num,submit_time,duration\n1,4,3,0,9\n"
    assert fields(read(openb), "cpus", "memory") == [(1.5, 2048)]
    assert fields(read(spot), "gpus", "cpus") == [(3, 12)]
    assert fields(read(ray_task(GPU=1, CPU=3)), "cpus", "memory") == [(3, None)]
