"""Jobs run by run. One that is preempted and requeued has lost all but its last."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from queuetune.base.arrays import Flags, Ints
from queuetune.simulator.estimates.record import ENTRY, Record, record_of
from queuetune.simulator.model.lost_runs import recorded_ends, runs_in
from queuetune.simulator.model.workload import Workload

RUN = np.dtype([("job", np.int64), ("lost", np.bool_), ("entry", ENTRY)])
"""A later run counts as submitted when the one before it ended."""
Runs = NDArray[np.void]
Span = tuple[float, float]
"""A run's start and end, which are infinite until they happen."""

# So that no moment sees two runs of one job.
_MOMENT = 1e-3


def whole_runs(jobs: Ints, entries: Record) -> Runs:
    runs = np.zeros(len(entries), RUN)
    runs["job"], runs["entry"] = jobs, entries
    return runs


def requeued_at(lost: Span, following: float) -> float:
    return min(lost[1] + _MOMENT, following)


def runs_of(job: int, entry: np.void, spans: Sequence[Span], cut_short: bool = False) -> Runs:
    """`entry` has the job's first submission. If it was `cut_short`, its last run is lost too."""
    runs = whole_runs(np.full(len(spans), job), np.repeat(entry, len(spans)))
    own = runs["entry"]
    own["start"], own["end"] = np.transpose(spans)
    own["submit"][1:] = list(map(requeued_at, spans, own["start"][1:]))
    own["submit"][0] = min(own["submit"][0], own["start"][0])
    runs["lost"][: len(spans) - (not cut_short)] = True
    own["run"][runs["lost"]] = own["end"][runs["lost"]] - own["start"][runs["lost"]]
    return runs


def in_turn(record: Record, preempted: Mapping[int, Runs]) -> Runs:
    """The runs of a record's jobs in order of submission, given those of some of its rows."""
    runs = whole_runs(np.arange(len(record)), record)
    if not preempted:
        return runs
    runs = np.concatenate([np.delete(runs, list(preempted)), *preempted.values()])
    return runs[np.lexsort((runs["job"], runs["entry"]["submit"]))]


def spans_of(start: float, lost_runs: str, duration: float) -> list[Span]:
    """From a workload's columns."""
    spans = []
    for ran, gap in (*runs_in(lost_runs), (duration, 0)):
        spans.append((start, start + ran))
        start += ran + gap
    return spans


def cancelled(jobs: Workload) -> Flags:
    """Those that preemption ended for good. Any other job that is cut short still runs.

    Only the time tells the two apart for jobs without GPUs, which are all background.
    """
    ended = (jobs.gpus == 0) & (recorded_ends(jobs) < jobs.submit_time[-1])
    return np.asarray(jobs.cut_short & (~jobs.background | ended))


def recorded_runs(jobs: Workload) -> Runs:
    record, gone, preempted = record_of(jobs), cancelled(jobs), {}
    for row in np.flatnonzero((jobs.lost_runs != "") | gone).tolist():
        spans = spans_of(record["start"][row], jobs.lost_runs[row], jobs.duration[row])
        if jobs.cut_short[row] and not gone[row]:
            spans[-1] = spans[-1][0], np.inf
        preempted[row] = runs_of(row, record[row], spans, bool(gone[row]))
    return in_turn(record, preempted)


def are_later(runs: Runs) -> Flags:
    """Which of them follow another run of their job."""
    order = np.argsort(runs["entry"]["submit"], kind="stable")
    later = np.ones(len(runs), bool)
    later[order[np.unique(runs["job"][order], return_index=True)[1]]] = False
    return later


def by_job(runs: Runs) -> Record:
    """From `in_turn`: each job from its first start to its last end. One cut short never ends."""
    record = runs["entry"][np.unique(runs["job"], return_index=True)[1]]
    last = runs[::-1][np.unique(runs["job"][::-1], return_index=True)[1]]
    record["end"] = np.where(last["lost"], np.inf, last["entry"]["end"])
    record["run"] = last["entry"]["run"]
    return record
