import numpy as np
import pytest

from tests.traces.helpers import NINE, notices, read, refusal, running, shapes

USUAL = {
    "JobID": "1",
    "JobName": "fit",
    "User": "ann",
    "State": "COMPLETED",
    "Submit": "2024-05-06T09:00:00",
    "Start": "2024-05-06T09:01:00",
    "End": "2024-05-06T09:11:00",
    "Elapsed": "00:10:00",
    "AllocTRES": "cpu=8,gres/gpu=2,node=1",
}


def sacct(*changes, delimiter="|", without=(), header=True, end=""):
    """One row for each set of changes to the usual job."""
    rows = [{**USUAL, "JobID": str(n), **row} for n, row in enumerate(changes, start=1)]
    names = [name for name in rows[0] if name not in without]
    lines = [names] * header + [[row[name] for name in names] for row in rows]
    return "".join(delimiter.join(cells) + end + "\n" for cells in lines)


def fixed_width(text, widths):
    def line(cells):
        fitted = (
            cell.rjust(width) if len(cell) <= width else cell[: width - 1] + "+"
            for cell, width in zip(cells, widths, strict=True)
        )
        return " ".join(fitted) + " \n"

    header, *rows = (row.split("|") for row in text.splitlines())
    return "".join(map(line, [header, ["-" * width for width in widths], *rows]))


@pytest.mark.parametrize("delimiter", ["|", "|#", "^|^", ";", "\t"])
@pytest.mark.parametrize("trailing", [False, True])
@pytest.mark.parametrize("header", [False, True])
def test_any_delimiter_with_or_without_header_and_trailing_delimiter(delimiter, trailing, header):
    text = sacct({}, {}, delimiter=delimiter, header=header, end=delimiter * trailing)
    trace = read(text, columns=[] if header else [",".join(USUAL) + "%40"])
    assert (trace.format, shapes(trace)) == ("sacct", [(2, 600)] * 2)
    assert list(trace.workload.submit_time) == [NINE] * 2
    assert list(trace.workload.recorded_start) == [NINE + 60] * 2


def test_a_comma_as_delimiter_is_mended_or_refused():
    assert shapes(read(sacct({}, delimiter=","))) == [(2, 600)]
    assert "sacct -a" in refusal(sacct({"ReqTRES": "cpu=1,gres/gpu=1"}, delimiter=","))


def test_a_stray_line_costs_no_job():
    trace = read(sacct({}) + "sacct: error: lost contact\n" + sacct({"JobID": "2"}, header=False))
    assert len(trace.workload) == 2
    assert trace.summary().skipped_at == {"wrong number of fields": "line 3"}


def test_a_missing_header_or_a_wrong_list_of_columns_is_named():
    assert "--columns" in refusal(sacct({}, header=False))
    assert "have 9 fields" in refusal(sacct({}, header=False), columns=["JobID,Submit"])


@pytest.mark.parametrize(
    ("tres", "gpus"),
    [
        ("gres/gpu:a100=2,gres/gpu=2", 2),
        ("gres/gpu:a100=2,gres/gpu:v100=1", 3),
        ("billing=64,gres/gpu=1,gres/gpumem=40G,gres/gpuutil=97", 1),
        ("gres/gpu:1g.10gb=1,gres/gpu=1", 1),
    ],
)
def test_gpus_are_counted_once(tres, gpus):
    assert shapes(read(sacct({"AllocTRES": tres}))) == [(gpus, 600)]


@pytest.mark.parametrize(
    ("columns", "gpus"),
    [
        ({"AllocGRES": "gpu:v100:4", "NNodes": "2"}, 4),
        ({"ReqGRES": "PER_NODE:gpu:8", "NNodes": "2"}, 16),
        ({"ReqGRES": "gpu", "NNodes": "1"}, 1),
        ({"ReqTRES": "gres/gpu=3"}, 3),
    ],
)
def test_other_sources_of_gpus(columns, gpus):
    assert shapes(read(sacct(columns, without=["AllocTRES"]))) == [(gpus, 600)]


def test_gpus_per_node_need_the_nodes():
    assert "NNodes" in refusal(sacct({"ReqGRES": "gpu:2"}, without=["AllocTRES"]))


def test_a_cluster_that_records_no_gpus_is_told_so():
    message = refusal(sacct({"AllocTRES": "cpu=8,gres/shard=2"}))
    assert all(part in message for part in ("AccountingStorageTRES", "gres/shard", "sacct -a -X"))


def test_each_dropped_row_has_a_reason():
    trace = read(
        sacct(
            {"State": "CANCELLED by 42"},
            {"JobID": "1.batch"},
            {"JobID": "3_[4-9%2]", "State": "PENDING", "Start": "Unknown", "End": "Unknown"},
            {"Start": "None", "AllocTRES": ""},
            {"Start": USUAL["End"], "Elapsed": "00:00:00", "AllocTRES": ""},
            {"AllocTRES": "cpu=1"},
            {"State": "RUNNING", "End": "Unknown"},
            {"Elapsed": "00:00:00"},
            {"JobID": "12_3"},
        )
    )
    assert list(trace.workload.gpu_jobs.job_id) == ["1", "7", "12_3"]
    assert trace.summary().skipped_at == {
        "step": "line 3",
        "never started": "lines 4, 5, 6",
        "no GPU": "line 7",
        "no run time": "line 9",
    }


def test_running_jobs_are_weighed_and_can_be_kept():
    text = sacct({}, {"State": "RUNNING", "End": "Unknown", "Elapsed": "01:30:00"})
    assert "have 90% of the GPU time" in notices(read(text))
    assert (running(read(text)), running(read(text, keep_running=True))) == ([(2, 5400)], [])
    assert shapes(read(text, keep_running=True)) == [(2, 600), (2, 5400)]


@pytest.mark.parametrize(
    ("column", "text", "seconds"),
    [
        ("Timelimit", "1-02:03:04", 93784),
        ("Timelimit", "30:00", 1800),
        ("Timelimit", "2-12", 216000),
        ("Timelimit", "90", 5400),
        ("TimelimitRaw", "90", 5400),
        ("TimelimitRaw", "UNLIMITED", np.nan),
        ("Timelimit", "Partition_Limit", np.nan),
        ("Timelimit", "", np.nan),
    ],
)
def test_limits(column, text, seconds):
    np.testing.assert_equal(read(sacct({column: text})).workload.time_limit[0], seconds)


def test_elapsed_survives_a_clock_change_and_has_minutes_first():
    backwards = {"End": "2024-05-06T08:30:00", "Elapsed": "12:30"}
    assert shapes(read(sacct(backwards))) == [(2, 750)]
    without_elapsed = read(sacct(backwards, {}, without=["Elapsed"]))
    assert without_elapsed.summary().skipped == {"ends before it starts": 1}


def test_epoch_times_are_read_and_relative_ones_refused():
    epoch = {"Submit": str(NINE), "Start": str(NINE + 60), "End": str(NINE + 660)}
    assert read(sacct(epoch)).summary().first_submit == USUAL["Submit"]
    for relative in ("Ystday 09:00", "09:00:00"):
        assert "SLURM_TIME_FORMAT=standard" in refusal(sacct({"Submit": relative}))


def test_jobs_arrive_when_eligible_but_the_span_is_of_submit_times():
    trace = read(sacct({"Eligible": "2024-05-06T09:00:40"}, {"Eligible": "Unknown"}))
    assert list(trace.workload.job_id) == ["2", "1"]
    assert list(trace.workload.submit_time) == [NINE, NINE + 40]
    assert trace.summary().span_seconds == 0


def test_the_parts_of_a_heterogeneous_job_are_one_job():
    parts = [{"JobID": "7+0", "AllocTRES": "cpu=1"}, {"JobID": "7+1"}, {"JobID": "7+2"}]
    assert shapes(read(sacct(*parts, {"JobID": "8+0"}))) == [(4, 600), (2, 600)]


def test_joined_exports_count_each_run_once_and_keep_the_finished_copy():
    running = {"State": "RUNNING", "End": "Unknown", "Elapsed": "00:01:00"}
    requeued = {"JobID": "1", "Submit": "2024-05-06T09:00:30", "Elapsed": "00:02:00"}
    trace = read(sacct({}, requeued) + sacct(running), keep_running=True)
    assert shapes(trace) == [(2, 600), (2, 120)]
    assert trace.summary().skipped == {"repeated header": 1, "duplicate": 1}


def test_one_id_on_two_clusters_is_two_jobs():
    text = sacct({"Cluster": "a"}, {"JobID": "1", "Cluster": "b"})
    assert len(read(text, source_clusters=["a,b"]).workload) == 2


@pytest.mark.parametrize(
    ("name", "constraints", "submit_line"),
    [
        ("a|b|c", "", "sbatch x"),
        ("fit", "a100|h100", "sbatch x"),
        ("a|b", "a100|h100", "cat x | sbatch"),
        ('"fit', "", "sbatch --wrap 'a ||\nb\n\nc'"),
    ],
)
def test_free_text_may_hold_the_delimiter_quotes_and_line_breaks(name, constraints, submit_line):
    plain = {"Constraints": "", "ExitCode": "0:0", "SubmitLine": "", "NNodes": "1"}
    odd = {**plain, "JobName": name, "Constraints": constraints, "SubmitLine": submit_line}
    trace = read(sacct(odd, plain))
    assert shapes(trace) == [(2, 600)] * 2
    assert list(trace.workload.name) == [name, "fit"]
    assert list(trace.workload.user) == ["ann", "ann"]


def test_records_of_several_lines_are_whole_wherever_they_fall_in_a_long_file():
    names = ["a\nb\nc" if 500 < row < 1100 and row % 5 else f"fit{row}" for row in range(2500)]
    trace = read(sacct(*({"JobName": name} for name in names), {"AllocTRES": "cpu=1"}))
    assert list(trace.workload.gpu_jobs.name) == [name.replace("\n", " ") for name in names]
    assert trace.summary().skipped_at == {"no GPU": f"line {2502 + 2 * names.count(names[501])}"}


def test_a_line_break_in_the_last_column_loses_no_job():
    text = sacct({"SubmitLine": "sbatch \\\n  x \\\n  y"}, {"SubmitLine": "sbatch"})
    assert len(read(text).workload) == 2


def test_a_cut_off_last_line_is_reported():
    trace = read(sacct({}, {})[:-40])
    assert (len(trace.workload), trace.summary().skipped) == (1, {"wrong number of fields": 1})


def test_an_export_saved_by_a_spreadsheet():
    text = sacct({"AllocTRES": '"cpu=8,gres/gpu=2"', "JobName": '"a,b"'}, delimiter=",")
    trace = read(text)
    assert (shapes(trace), trace.workload.name[0]) == ([(2, 600)], "a,b")


def test_fixed_width_goes_by_the_dashes_and_refuses_what_was_cut():
    text = sacct({"State": "CANCELLED by 42", "User": ""}, {"JobID": "1234567.batch"})
    widths = [12, 10, 9, 10, 19, 19, 19, 10]
    assert shapes(read(fixed_width(text, [*widths, 40]))) == [(2, 600)]
    assert shapes(read(fixed_width(text, [*widths, 20]))) == [(2, 600)]
    assert "'AllocTRES' is cut off" in refusal(fixed_width(text, [*widths, 17]))
    assert "'JobID' is cut off" in refusal(fixed_width(text, [7, *widths[1:], 40]))


def test_plain_sacct_is_refused_with_the_command_to_run():
    message = refusal(sacct({}, without=["Submit", "AllocTRES"]))
    assert all(part in message for part in ("AllocTRES", "Submit", "sacct -a -X -D -P"))


def test_a_narrow_or_clipped_export_is_warned_of():
    clipped = {"Start": "2024-05-07T00:00:00"}
    assert all(flag in notices(read(sacct(clipped, clipped))) for flag in ("-a", "-S", "-T"))
    assert not read(sacct({}, {"User": "bo", "End": "2024-06-06T09:11:00"})).notices


def json_job(number, limit=60, gpus=(("gpu", 2),), whole=0, **time):
    times = {"submission": NINE, "start": NINE + 5, "end": NINE + 105, "elapsed": 100}
    return {
        "job_id": number,
        "het": {"job_id": whole},
        "time": {**times, "limit": limit, **time},
        "tres": {
            "allocated": [
                {"type": "energy", "name": "", "count": 18446744073709551614},
                *({"type": "gres", "name": name, "count": count} for name, count in gpus),
            ]
        },
        "steps": [{"tres": {"allocated": [{"type": "gres", "name": "gpu", "count": 9}]}}],
    }


def test_json_in_the_shapes_of_every_version():
    jobs = [
        json_job(1),
        json_job(2, {"set": True, "infinite": False, "number": 2}, [("gpu:a100", 4)]),
        json_job(3, {"set": False, "infinite": True, "number": 0}, [("gpu", 1), ("gpu:t4", 1)]),
        json_job(4, start=0, end=0),
        json_job(5, end=0),
        json_job(6, 4294967295, whole=6),
        json_job(7, whole=6),
    ]
    trace = read({"meta": {"errors": []}, "jobs": jobs})
    ended = trace.workload.foreground
    assert (trace.format, list(ended.gpus)) == ("sacct-json", [2, 4, 1, 4])
    np.testing.assert_array_equal(ended.time_limit, [3600, 120, np.nan, np.nan])
    assert trace.workload.job_id[trace.workload.cut_short].tolist() == ["5"]


@pytest.mark.parametrize(
    ("tres", "types"),
    [
        (["gres/gpu:v100=3,gres/gpu:t4=1,gres/gpu=4"], "t4,v100"),
        (["gres/gpu:v100=3,gres/gpu=4"], ""),
        (["gres/gpu:v100=3", "cpu=1", "gres/gpu:t4=1"], "t4,v100"),
    ],
)
def test_a_job_has_all_its_gpu_types(tres, types):
    parts = ({"JobID": f"7+{n}", "AllocTRES": each} for n, each in enumerate(tres))
    assert list(read(sacct(*parts)).workload.gpu_type) == [types]


def test_a_job_that_lists_partitions_or_types_is_kept_by_any_of_them():
    both = {"Partition": "north,south", "AllocTRES": "gres/gpu:t4=1,gres/gpu:v100=1"}
    text = sacct(both, {"Partition": "north", "AllocTRES": "gres/gpu:t4=1"})
    for only in ({"partitions": ["south"]}, {"gpu_types": ["v100"]}):
        assert list(read(text, **only).workload.partition) == ["north,south"]
    assert len(read(text, partitions=["north"]).workload) == 2


@pytest.mark.parametrize("reservation", ["course", {"id": 3, "name": "course"}])
def test_json_names_the_reservation(reservation):
    jobs = [json_job(1) | {"reservation": reservation}, json_job(2) | {"reservation": {"name": 0}}]
    assert list(read({"jobs": jobs}).workload.reservation) == ["course", ""]
