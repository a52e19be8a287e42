"""Filters and the summary."""

import pytest
from pydantic import ValidationError

from queuetune.simulator.model.speedups import Speedups
from queuetune.traces import ReadOptions, Trace, generate
from tests.traces.helpers import read, refusal

TABLE = """job_id,submit_time,recorded_start,gpus,duration,time_limit,user,partition,model
c,2024-05-03,2024-05-03,8,86400,172800,bo,long,big
a,2024-05-01,2024-05-02,4,86400,864000,ann,long,
b,2024-05-02,2024-05-02,1,600,2400,ann,short,small
"""


@pytest.mark.parametrize(
    ("options", "kept", "reason"),
    [
        ({"since": "2024-05-02"}, "bc", "outside the time window"),
        ({"until": "2 May 2024"}, "a", "outside the time window"),
        ({"since": "1714608000", "until": "2024-05-02T00:01"}, "b", "outside the time window"),
        ({"partitions": ["long"]}, "ac", "other partition"),
        ({"users": ["bo"], "partitions": ["long,short"]}, "c", "other user"),
        ({"first_jobs": 2}, "ab", "after the first jobs"),
    ],
)
def test_filters(options, kept, reason):
    trace = read(TABLE, **options)
    assert "".join(trace.workload.job_id) == kept
    assert trace.summary().skipped == {reason: 3 - len(kept)}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"since": "2025-01-01"}, "runs from 2024-05-01T00:00:00 to 2024-05-03T00:00:00"),
        ({"since": "01/02/2024"}, "must be a date such as"),
        ({"users": ["anne"]}, "Choose from 'ann', 'bo'"),
        ({"users": ["ann"], "map": ["user="]}, "names no users"),
    ],
)
def test_a_filter_that_cannot_work_says_what_would(options, cause):
    assert cause in refusal(TABLE, **options)


def test_a_map_of_an_unknown_field_lists_the_fields():
    with pytest.raises(ValidationError, match="submit_time, gpus"):
        ReadOptions(map=["colour=red"])


def test_the_summary():
    summary = read(TABLE, Speedups({"small": [1]})).summary(gpus=6)
    assert (summary.jobs, summary.users, summary.span_seconds) == (3, 2, 2 * 86400)
    assert summary.gpu_seconds == 12 * 86400 + 600
    assert summary.offered_load == pytest.approx(1 + 600 / (12 * 86400))
    # Job a hands its GPUs to job c at one instant.
    assert (summary.peak_gpus, summary.suggested_gpus, summary.widest_job) == (8, 8, 8)
    assert (summary.median_limit_used, summary.partitions) == (0.25, {"long": 2, "short": 1})
    assert [band.label for band in summary.widths] == ["1 GPU", "3–4 GPUs", "5–8 GPUs"]
    assert [(band.label, band.jobs) for band in summary.sizes] == [
        ("up to 10 GPU-minutes", 1),
        ("up to 14 GPU-days", 2),
    ]
    pooled, too_wide, no_curve = summary.warnings
    assert "2 partitions ('long', 'short')" in pooled
    assert summary.waits.model_dump() == {
        "jobs": 3,
        "mean": 28800,
        "median": 0,
        "p90": 69120,
        "longest": 86400,
    }
    assert "wider than 6" in too_wide
    assert "'big'" in no_curve


def test_without_starts_the_suggested_size_follows_from_the_load():
    summary = Trace(generate(gpus=40, load=0.84)).summary()
    assert (summary.peak_gpus, summary.suggested_gpus) == (None, 40)


def test_a_long_quiet_start_is_warned_of():
    rows = "".join(f"{time},1,5\n" for time in (*range(0, 9000, 400), *range(10_000, 13_000)))
    (warning,) = read("submit_time,gpus,duration\n" + rows).summary().warnings
    assert "from 10000 to 12999" in warning


def test_a_wrong_name_gets_those_of_gpu_jobs_with_the_nearest_and_the_busiest_first():
    rows = [f"0,1,9,p{at:02},ann" for at in range(30)] + ["0,1,9,zeta,ann"] * 3
    rows += ["0,2,9,volta,bo", "0,0,9,cpu,bo"]
    text = "\n".join(["submit,gpus,duration,partition,user", *rows])
    assert "Choose from 'volta', 'zeta', 'p00'," in refusal(text, partitions=["Voltaa"])
    for wrong in ("nope", "cpu"):
        said = refusal(text, partitions=[wrong])
        assert f"'{wrong}'. Choose from 'zeta', 'p00'," in said
        assert "'cpu'" not in said.partition("Choose")[2]
    assert refusal(text, partitions=["volta"], users=["ann"]).endswith("Choose from 'bo'.")
