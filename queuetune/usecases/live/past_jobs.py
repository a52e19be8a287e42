"""A job history as the batches that a live cluster takes."""

from collections.abc import Iterator, Sequence

import numpy as np

from queuetune.simulator.model.job_requests import MAX_LABEL, asked_in
from queuetune.simulator.model.workload import Workload
from queuetune.traces.queues.queue_state import MAX_DEPENDENCIES, JobBatch, QueuedJob

BATCH_JOBS = 5000
MAX_HISTORY_JOBS = 50_000


def in_batches(jobs: Sequence[QueuedJob]) -> Iterator[JobBatch]:
    """The latest to end, oldest first."""
    latest = sorted(jobs, key=lambda job: job.ended or 0)[-MAX_HISTORY_JOBS:]
    for first in range(0, len(latest), BATCH_JOBS):
        yield JobBatch(jobs=tuple(latest[first : first + BATCH_JOBS]))


def ended_jobs(workload: Workload) -> list[QueuedJob]:
    """A job with no recorded start is taken to have started at once."""
    workload = workload.take(~workload.cut_short)
    submit = workload.submit_time - min(workload.submit_time[0], 0)
    start = submit + np.maximum(np.nan_to_num(workload.recorded_start - workload.submit_time), 0)
    return [
        QueuedJob(
            id=_key(workload.job_id[row]),
            array=_key(array) if (array := workload.array[row]) else None,
            after=_keys(workload.after[row]),
            state="finished",
            submitted=submit[row],
            started=start[row],
            ended=start[row] + workload.duration[row],
            **asked_in(workload, row, "priority", "array_throttle"),
        )
        for row in range(max(len(workload) - MAX_HISTORY_JOBS, 0), len(workload))
    ]


def _key(job_id: str) -> str:
    """The prefix keeps these from the keys of later jobs."""
    return f"history/{job_id}"[:MAX_LABEL]


def _keys(job_ids: str) -> tuple[str, ...]:
    names = filter(None, map(str.strip, job_ids.split(",")))
    return tuple(map(_key, names))[-MAX_DEPENDENCIES:]
