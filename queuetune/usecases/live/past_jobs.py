"""A job history as the batches that a live cluster takes."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from queuetune.simulator.model.workload import Workload
from queuetune.traces.queues.queue_state import MAX_LABEL, JobBatch, QueuedJob

BATCH_JOBS = 5000
MAX_HISTORY_JOBS = 50_000
_TEXTS = ("user", "name", "account", "qos", "partition", "gpu_type")


def in_batches(jobs: Sequence[QueuedJob]) -> Iterator[JobBatch]:
    """The latest to end, oldest first."""
    latest = sorted(jobs, key=lambda job: job.ended or 0)[-MAX_HISTORY_JOBS:]
    for first in range(0, len(latest), BATCH_JOBS):
        yield JobBatch(jobs=tuple(latest[first : first + BATCH_JOBS]))


def ended_jobs(workload: Workload) -> list[QueuedJob]:
    """A job with no recorded start is taken to have started at once."""
    submit = workload.submit_time - min(workload.submit_time[0], 0)
    start = submit + np.maximum(np.nan_to_num(workload.recorded_start - workload.submit_time), 0)
    return [
        QueuedJob(
            # The prefix keeps these from the keys of later jobs.
            id=f"history/{workload.job_id[row]}"[:MAX_LABEL],
            gpus=workload.gpus[row],
            state="finished",
            submitted=submit[row],
            started=start[row],
            ended=start[row] + workload.duration[row],
            time_limit=None if math.isnan(limit := workload.time_limit[row]) else limit,
            nodes=None if math.isnan(nodes := workload.nodes[row]) else int(nodes),
            **{name: getattr(workload, name)[row][:MAX_LABEL] for name in _TEXTS},
        )
        for row in range(max(len(workload) - MAX_HISTORY_JOBS, 0), len(workload))
    ]
