"""A job history as the batches that a live cluster takes."""

from collections.abc import Iterator, Sequence

import numpy as np

from queuetune.base.arrays import Floats
from queuetune.scheduler.runs import cancelled, spans_of
from queuetune.simulator.model.job_requests import MAX_LABEL, asked_in
from queuetune.simulator.model.workload import Workload
from queuetune.traces.queues.queue_state import MAX_DEPENDENCIES, JobBatch, QueuedJob

BATCH_JOBS = 5000
MAX_HISTORY_JOBS = 50_000


def in_batches(jobs: Sequence[QueuedJob]) -> Iterator[JobBatch]:
    """The latest to end, oldest first. Jobs without GPUs crowd out none of the others."""
    jobs = sorted(jobs, key=lambda job: job.ended or 0)
    kept = _latest(np.array([job.gpus for job in jobs]))
    for first in range(0, len(kept), BATCH_JOBS):
        yield JobBatch(jobs=tuple(jobs[at] for at in kept[first : first + BATCH_JOBS]))


def ended_jobs(workload: Workload) -> list[QueuedJob]:
    """One for each run. A job with no recorded start is taken to have started at once."""
    workload = workload.take(~workload.cut_short | cancelled(workload))
    submit = workload.submit_time - min(workload.submit_time[0], 0)
    start = submit + np.maximum(np.nan_to_num(workload.recorded_start - workload.submit_time), 0)
    runs = []
    for row in _latest(workload.gpus):
        job = {
            "id": _key(workload.job_id[row]),
            "array": _key(array) if (array := workload.array[row]) else None,
            "after": _keys(workload.after[row]),
            **asked_in(workload, row, "priority", "array_throttle", "reservation"),
        }
        spans = spans_of(start[row], workload.lost_runs[row], workload.duration[row])
        since = submit[row]
        for number, (began, end) in enumerate(spans, 1):
            lost = bool(number < len(spans) or workload.cut_short[row])
            run = {"submitted": since, "started": began, "ended": end, "preempted": lost}
            runs.append(QueuedJob(**job, **run, state="failed" if lost else "finished"))
            since = end
    return runs


def _latest(gpus: Floats) -> list[int]:
    kinds = (np.flatnonzero(own)[-MAX_HISTORY_JOBS:] for own in (gpus > 0, gpus == 0))
    return sorted(np.concatenate(list(kinds)).tolist())


def _key(job_id: str) -> str:
    """The prefix keeps these from the keys of later jobs."""
    return f"history/{job_id}"[:MAX_LABEL]


def _keys(job_ids: str) -> tuple[str, ...]:
    names = filter(None, map(str.strip, job_ids.split(",")))
    return tuple(map(_key, names))[-MAX_DEPENDENCIES:]
