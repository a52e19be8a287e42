"""Accounts, types, nodes, arrays and dependencies: read, filtered, written and warned of."""

import io

import numpy as np
import pytest

from queuetune.base.errors import InputError
from queuetune.traces import write_trace
from tests.traces.helpers import assert_same, notices, read, refusal, shapes
from tests.traces.test_other_formats import swf
from tests.traces.test_sacct import fixed_width, json_job, sacct

TABLE = (
    "job_id,submit_time,gpus,duration,account,qos,partition,gpu_type,nodes,priority,array,"
    "array_throttle,after,cluster\n"
    "a,0,4,10,vision,high,gpu,A100,2,-5,,,,west\n"
    "b,1,1,10,speech,low,debug,t4,1,7,9,2,a,west\n"
    "c,2,1,10,speech,low,gpu,,,,9,2,afterok:a:b,west\n"
)


def fields(trace, *names):
    columns = [getattr(trace.workload, name).tolist() for name in names]
    return [tuple(None if x != x else x for x in row) for row in zip(*columns, strict=True)]


def test_a_table_keeps_its_fields_through_writing():
    trace = read(TABLE)
    assert fields(trace, "account", "qos", "partition", "gpu_type", "nodes", "priority") == [
        ("vision", "high", "gpu", "a100", 2, -5),
        ("speech", "low", "debug", "t4", 1, 7),
        ("speech", "low", "gpu", "", None, None),
    ]
    assert fields(trace, "array", "array_throttle", "after")[1:] == [("9", 2, "a"), ("9", 2, "a,b")]
    write_trace(trace, file := io.StringIO())
    assert_same(read(file.getvalue()).workload, trace.workload)


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({"accounts": ["speech"]}, "bc"),
        ({"gpu_types": ["A100"]}, "a"),
        ({"source_clusters": ["west"], "partitions": ["gpu"]}, "c"),
    ],
)
def test_filters(options, kept):
    assert "".join(read(TABLE.replace("west", "east", 1), **options).workload.job_id) == kept


def test_pooling_is_warned_of_until_a_filter_ends_it():
    warnings = " ".join(read(TABLE).summary().warnings)
    assert all(part in warnings for part in ("2 GPU types", "2 partitions"))
    assert read(TABLE, gpu_types=["t4"]).summary().warnings == ()


def test_columns_that_only_share_a_name_with_a_field_stop_nothing():
    trace = read("submit_time,gpus,duration,nodes,priority,array\n0,1,5,gpu[01-02],high,False\n")
    assert fields(trace, "nodes", "priority", "qos", "array") == [(None, None, "high", "")]
    listed = [{"submit_time": 0, "gpus": 1, "duration": 5, "nodes": ["a"], "after": [3, 4]}]
    assert fields(read(listed), "nodes", "after") == [(None, "3,4")]


def test_sacct():
    usual = {"Account": "lab", "QOS": "long", "Priority": "900", "SubmitLine": "sbatch x"}
    trace = read(
        sacct(
            {**usual, "JobID": "7_0", "AllocTRES": "gres/gpu:A100=8,gres/gpu=8,node=2"},
            {**usual, "JobID": "7_[1-9%2]", "State": "PENDING"},
            {
                **usual,
                "JobID": "8_1",
                "SubmitLine": "sbatch -a 1-3%1 --dependency=afterok:7,after:2 x",
            },
        )
    )
    assert fields(trace, "account", "qos", "priority")[0] == ("lab", "long", 900)
    assert fields(trace, "gpu_type", "nodes", "array", "array_throttle", "after") == [
        ("a100", 2, "7", 2, ""),
        ("", 1, "8", 1, "7"),
    ]


def test_sacct_json():
    array = {"job_id": 5, "limits": {"max": {"running": {"tasks": 3}}}}
    more = {"account": "lab", "qos": "long", "allocation_nodes": 2, "array": array}
    more |= {"priority": {"set": True, "number": 9}, "submit_line": "sbatch -d afterany:4 x"}
    trace = read({"jobs": [json_job(6, gpus=[("gpu:t4", 2)]) | more]})
    names = "account", "qos", "nodes", "priority", "gpu_type", "array", "array_throttle", "after"
    assert fields(trace, *names) == [("lab", "long", 2, 9, "t4", "5", 3, "4")]


def test_numeric_resources_need_the_id_of_the_gpu():
    dump = "id_job\ttime_submit\ttime_start\ttime_end\ttimelimit\ttres_alloc\n"
    dump += "1\t1714986000\t1714986060\t1714986660\t4294967295\t1=20,2=4000,4=2,1001=9,1002=2\n"
    assert "--gpu-resource 1001" in refusal(dump)
    trace = read(dump, gpu_resources=["1002"])
    assert fields(trace, "gpus", "duration", "nodes", "time_limit") == [(2, 600, 2, None)]
    assert shapes(read(sacct({"AllocTRES": "1=20,1002=3"}), gpu_resources=["1002"])) == [(3, 600)]


def test_another_generic_resource_is_warned_of_and_can_be_counted():
    text = sacct({}, {"AllocTRES": "cpu=1,gres/npu:x=4,gres/npu=4,gres/tmpdisk=9"})
    assert "--gpu-resource 'gres/npu'" in notices(read(text))
    assert shapes(read(text, gpu_resources=["gres/npu,gpu"])) == [(2, 600), (4, 600)]


@pytest.mark.parametrize(
    "text",
    [
        "submit_time,nodes,duration\n0,2,600\n",
        "submit_time,gpus,nodes,duration\n0,0,2,600\n",
        sacct({"AllocTRES": "cpu=8,node=2"}),
        sacct({"NNodes": "2"}, without=["AllocTRES"]),
    ],
)
def test_whole_nodes(text):
    assert "--gpus-per-node" in refusal(text)
    assert shapes(read(text, gpus_per_node=3)) == [(6, 600)]


def test_gpus_per_node_never_overrules_recorded_gpus():
    assert shapes(read(sacct({}), gpus_per_node=8)) == [(2, 600)]
    assert "number of nodes" in refusal("submit_time,gpus,duration\n0,0,5\n", gpus_per_node=8)


def test_a_column_of_zeros_points_to_the_likely_ones():
    text = "submit_time,gpus,duration,gpus_req,gpu_mem,gpu_idle\n0,0,5,2,40,0\n"
    assert "Try --map 'gpus=gpus_req'." in refusal(text)
    asked = sacct({"AllocTRES": "cpu=1", "ReqTRES": "gres/gpu=3"})
    assert "--map 'gpus=ReqTRES'" in refusal(asked)
    assert shapes(read(asked, map=["gpus=ReqTRES"])) == [(3, 600)]


@pytest.mark.parametrize("separator", ["\t", " "])
def test_other_separators_under_a_fixed_width_header(separator):
    text = sacct({})
    header = fixed_width(text, [12, 10, 9, 10, 19, 19, 19, 10, 30]).splitlines(keepends=True)[:2]
    assert shapes(read("".join(header) + text.splitlines()[1].replace("|", separator))) == [
        (2, 600)
    ]


def test_swf_partitions_and_size():
    one, other = swf(1, 9, 4), swf(2, 9, 2).replace("1 -1 -1 -1\n", "1 2 1 -1\n")
    plain = read(f"; MaxNodes: 8\n; MaxProcs: 64\n{one}").summary()
    assert (plain.suggested_gpus, plain.partitions, plain.warnings) == (64, {"1": 1}, ())
    text = "; MaxProcs: 64\n" + one.replace("1 -1 -1 -1\n", "1 1 -1 -1\n") + other
    assert fields(read(text), "partition", "qos", "after") == [("1", "1", ""), ("2", "1", "1")]
    assert read(text, partitions=["2"]).summary().suggested_gpus == 2


def test_what_a_form_needs_to_know_of_the_columns():
    text = "When,Cards,Took\n0,2,3\n"
    with pytest.raises(InputError) as refused:
        read(text)
    assert refused.value.header == ("When", "Cards", "Took")
    pasted = "--map submit_time=When --map gpus=Cards --map 'duration=Took:min'"
    trace = read(text, map=[pasted])
    assert trace.summary().read_as["duration"].model_dump() == {"column": "Took", "unit": "minutes"}
    assert "duration from 'Took' (in minutes)" in notices(trace)
    np.testing.assert_equal(trace.workload.duration, [180])


def test_a_bad_number_in_an_optional_column_is_warned_of():
    trace = read(TABLE.replace("-5", "#REF!"))
    assert "Line 2: '#REF!' in column 'priority'" in notices(trace)
    assert not trace.workload.has("priority")
