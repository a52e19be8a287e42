"""Rows that stand for the same run, or for runs of the same job."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from queuetune.base.arrays import Flags, Floats, Ints, Texts
from queuetune.simulator.model.lost_runs import LostRun, as_text
from queuetune.traces.files.read_log import ReadLog
from queuetune.traces.jobs.job_rows import JobRows

# A job is back in the queue once its nodes are cleaned up. Much later, its id is another job's.
_LATEST_REQUEUE_SECONDS = 86_400
_OF_THE_FIRST_RUN = ("place", "submit_time", "eligible", "start", "time_held")


def repeats_in(records: JobRows) -> Flags:
    """Joined exports repeat the jobs alive at a boundary. The copy that knows most stays."""
    repeats = np.zeros(len(records.place), dtype=np.bool_)
    ids = _codes(records.job_id)
    rows = np.flatnonzero((np.bincount(ids)[ids] > 1) & (records.job_id != ""))
    submit, start, duration = (
        np.nan_to_num(times[rows])
        for times in (records.submit_time, records.start, records.duration)
    )
    identity = [ids[rows], _codes(records.cluster[rows]), submit, start]
    order = np.lexsort([duration, records.ended[rows], *identity])
    same_as_next = np.logical_and.reduce([part[order][:-1] == part[order][1:] for part in identity])
    repeats[rows[order][:-1][same_as_next]] = True
    return repeats


def with_runs_joined(records: JobRows, joinable: Flags, log: ReadLog) -> JobRows:
    """One row for a preempted job: its last run, but submitted and started as its first.

    A run that ended in any other way, as when a job requeues itself at a checkpoint, did work
    that was kept, and so stays a job of its own.
    """
    earlier, later = _requeues(records, joinable)
    if not len(earlier):
        return records
    gaps = np.fmax(records.start[later] - _ends(records, earlier), 0)
    chains: dict[int, tuple[int, list[LostRun]]] = {}
    for before, after, gap in zip(earlier.tolist(), later.tolist(), gaps.tolist(), strict=True):
        first, lost = chains[after] = chains.pop(before, (before, []))
        lost.append((float(records.duration[before]), gap))
    columns = {name: getattr(records, name).copy() for name in (*_OF_THE_FIRST_RUN, "lost_runs")}
    for last, (first, lost) in chains.items():
        columns["lost_runs"][last] = as_text(lost)
        for name in _OF_THE_FIRST_RUN:
            columns[name][last] = columns[name][first]
    log.skip("joined to its preempted job", np.sort(records.place[later]))
    kept = np.ones(len(records.place), np.bool_)
    kept[earlier] = False
    return replace(records, **columns).take(kept)


def _requeues(records: JobRows, joinable: Flags) -> tuple[Ints, Ints]:
    """The rows of the preempted runs that were followed by another, in order, and of those."""
    if not records.preempted.any():
        return np.array([], np.int64), np.array([], np.int64)
    rows = np.flatnonzero(joinable & (records.job_id != "") & (records.lost_runs == ""))
    job = [_codes(names[rows]) for names in (records.job_id, records.cluster, records.user)]
    order = np.lexsort([records.start[rows], records.submit_time[rows], *job])
    earlier, later = rows[order][:-1], rows[order][1:]
    follows = np.logical_and.reduce([part[order][:-1] == part[order][1:] for part in job])
    too_late = records.submit_time[later] > _ends(records, earlier) + _LATEST_REQUEUE_SECONDS
    follows &= records.preempted[earlier] & ~too_late
    follows &= records.start[later] != records.start[earlier]
    return earlier[follows], later[follows]


def _ends(records: JobRows, rows: Ints) -> Floats:
    return np.asarray(records.start[rows] + records.duration[rows])


def _codes(texts: Texts) -> Ints:
    return np.asarray(pa.array(texts, pa.large_string()).dictionary_encode().indices, np.int64)
