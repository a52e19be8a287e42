from dataclasses import replace

import numpy as np
import pytest

from queuetune.base.errors import ConflictError, InputError, LimitError, NotFoundError
from queuetune.simulator.model.speedups import Speedups
from queuetune.simulator.model.workload import Workload
from queuetune.storage.workloads import (
    add_workload,
    delete_workload,
    get_workload,
    list_workloads,
    load_workload,
    receive_upload,
)
from queuetune.traces import Trace
from queuetune.usecases.searching.studies import delete_study
from tests.support.studies import new_study


def jobs(speedup=1.7):
    return Workload.from_columns(
        [1.7e9 + 0.1, 1.7e9 + 1 / 3],
        [0.25, 2],
        work=[1e-3, 1e7 / 3],
        time_limit=[np.nan, 60],
        model=["", "net"],
        user=["Zoë", "'); DROP TABLE workloads; --"],
        name=["a\0b", "训练"],
        account=["lab", ""],
        gpu_type=["", "a100"],
        nodes=[np.nan, 2],
        after=["", "0"],
        speedups=Speedups({"net": [1, speedup]}),
    )


def test_jobs_come_back_bit_for_bit(db):
    loaded = load_workload(db, add_workload(db, jobs()).id)
    for name, column in jobs().columns().items():
        assert loaded.columns()[name].dtype == column.dtype
        np.testing.assert_array_equal(loaded.columns()[name], column)
    assert loaded.speedups == jobs().speedups


def test_background_jobs_are_stored_but_not_counted(db):
    marked = replace(jobs(), background=[True, False], cut_short=[True, False])
    added = add_workload(db, marked)
    loaded = load_workload(db, added.id)
    assert loaded.background.tolist() == loaded.cut_short.tolist() == [True, False]
    assert (added.jobs, added.span_seconds) == (1, 0)


@pytest.mark.parametrize("shared", [False, True])
def test_an_upload_is_taken_back_unless_its_workload_was_handed_to_another(db, shared):
    first, receipt = receive_upload(db, Trace(jobs()), "jobs", True, None)
    if shared:
        assert add_workload(db, jobs(), "jobs", reuse=True) == first
    receive_upload(db, Trace(jobs(1.6)), "jobs", True, "\0")
    receive_upload(db, Trace(jobs(1.5)), "jobs", True, receipt)
    assert (first in list_workloads(db).items) == shared


def test_the_record_describes_the_jobs(db):
    added = add_workload(db, jobs(), "<b>'x'</b> \0\udcff")
    assert get_workload(db, added.id) == added
    assert (added.name, added.jobs) == ("<b>'x'</b> \ufffd\ufffd", 2)
    assert added.gpu_seconds == jobs().gpu_seconds
    assert added.created_at.utcoffset().total_seconds() == 0
    with pytest.raises(LimitError, match="200 characters"):
        add_workload(db, jobs(), "x" * 201)


def test_only_equal_jobs_under_the_same_name_are_reused(db):
    first = add_workload(db, jobs(), "a")
    assert add_workload(db, jobs(), "a", reuse=True) == first
    add_workload(db, jobs(), "a")
    add_workload(db, jobs(), "b", reuse=True)
    add_workload(db, jobs(speedup=1.9), "a", reuse=True)
    assert list_workloads(db).total == 4


def test_pages_run_from_the_newest(db):
    for name in "abcde":
        add_workload(db, jobs(), name)
    pages = [list_workloads(db, 2, offset) for offset in (0, 2, 4, 10**30)]
    assert ["".join(item.name for item in page.items) for page in pages] == ["ed", "cb", "a", ""]
    assert {page.total for page in pages} == {5}
    for limit, offset in ((0, 0), (1001, 0), (1, -1)):
        with pytest.raises(InputError, match="limit from 1 to 1,000"):
            list_workloads(db, limit, offset)


def test_a_workload_outlives_its_studies(db):
    study = new_study(db)
    with pytest.raises(ConflictError, match=f"Delete its studies first: {study.id}"):
        delete_workload(db, study.workload)
    delete_study(db, study.id)
    delete_workload(db, study.workload)
    assert list_workloads(db).total == 0
    assert add_workload(db, jobs()).id != study.workload


def test_an_unknown_id_is_not_found(db):
    for action in (get_workload, load_workload, delete_workload):
        for unknown in (1, -1, 2**31, 2**70):
            with pytest.raises(NotFoundError, match=f"no workload {unknown}"):
                action(db, unknown)
