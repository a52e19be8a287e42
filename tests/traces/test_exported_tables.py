"""Tables that other tools export: XDMoD's, PM100's, and PBS's attributes."""

import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.traces.helpers import NINE, read, refusal
from tests.traces.test_site_fields import fields

XDMOD = (
    "Local Job Id,Resource,System Username (Deidentified),User,Quality of Service,"
    "Submit Time (Timestamp),Start Time (Timestamp),End Time (Timestamp),"
    "Eligible Time (Timestamp),Nodes,Cores,GPUs,Memory Used,Wall Time,Wait Time,GPU Time,"
    "Exit State,Requested memory,Requested Wall Time,Queue\n"
    f'1,heron,x1,"Vale, Ines",high,{NINE},{NINE + 60},{NINE + 3660},{NINE + 10},1,8,2,5,3600,60,'
    f"7200,COMPLETED,{2**33},7200,gpu\n"
    f'2,heron,x2,"Roy, O",low,{NINE},{NINE},{NINE + 900},{NINE},1,8,0,5,900,0,0,FAILED,,900,cpu\n'
)


@pytest.mark.parametrize("suffix", [" (Timestamp)", ""])
def test_xdmod(suffix):
    trace = read(XDMOD.replace(" (Timestamp)", suffix))
    numbers = "submit_time", "recorded_start", "duration", "gpus", "cpus", "memory", "time_limit"
    assert fields(trace, *numbers)[1] == (NINE + 10, NINE + 60, 3600, 2, 8, 8192, 7200)
    assert fields(trace, "job_id", "user", "qos", "partition")[1] == ("1", "x1", "high", "gpu")
    assert (trace.format, trace.summary().jobs_without_gpus) == ("xdmod", 1)


def test_xdmods_resources_are_clusters():
    second = XDMOD.splitlines()[1].replace("heron", "stork")
    assert "--source-cluster" in refusal(XDMOD + second)


@pytest.mark.parametrize("mapping", [[], ["gpus=num_gpus_alloc", "nodes=num_nodes_alloc"]])
def test_pm100_has_limits_in_minutes_however_short_its_jobs_are(mapping):
    job = {"submit_time": 0, "run_time": 30, "time_limit": 60, "nodes": [4, 5]}
    amounts = {"num_gpus_req": 2, "num_gpus_alloc": 8, "num_nodes_alloc": 2, "num_cores_alloc": 64}
    pq.write_table(pa.Table.from_pylist([job | amounts]), file := io.BytesIO())
    trace = read(file.getvalue(), map=mapping)
    assert fields(trace, "gpus", "nodes", "cpus", "time_limit") == [(8, 2, 64, 3600)]


def test_a_table_of_pbs_attributes():
    text = (
        "id,job_state,ctime,stime,resources_used.walltime,Resource_List.walltime,"
        f"Resource_List.ngpus,Resource_List.mem\n1,F,{NINE},{NINE + 5},00:10:00,01:00:00,2,8gb\n"
    )
    names = "recorded_start", "duration", "time_limit", "gpus", "memory", "background"
    assert fields(read(text), *names) == [(NINE + 5, 600, 3600, 2, 8192, False)]


@pytest.mark.parametrize(
    ("name", "figures"),
    [
        ("limit_in_minutes.parquet", {"jobs": 3, "gpu_seconds": 756_000, "median_limit_used": 0.5}),
        ("xdmod_export.csv", {"jobs": 2, "gpu_seconds": 9600, "span_seconds": 1200}),
        ("lsf_bjobs.txt", {"jobs": 2, "gpu_seconds": 9600, "span_seconds": 1800}),
    ],
)
def test_the_reference_cases(shared, name, figures):
    summary = read((shared / "data" / "site-cases" / name).read_bytes()).summary()
    assert {figure: getattr(summary, figure) for figure in figures} == figures
