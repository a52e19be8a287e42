"""Microsoft's Philly `cluster_job_log`."""

import math

from queuetune.traces.formats.format import json_format
from queuetune.traces.jobs.job_rows import JobRow, JobRows, Stint
from queuetune.traces.tables.document import Document
from queuetune.traces.tables.json_records import Node


def _read(document: Document) -> JobRows:
    document.log.assume(
        "A job's attempts are added up, without the gaps between them, at the width of the widest."
    )
    return JobRows.from_rows([_record(job) for job in document.records])


def _record(job: Node) -> JobRow:
    attempts = [
        Stint(start, attempt["end_time"].instant(), _gpus(attempt))
        for attempt in job["attempts"].each()
        if not math.isnan(start := attempt["start_time"].instant())
    ]
    widest = max((gpus for _, _, gpus in attempts), default=0)
    gpu_seconds = sum(gpus * (end - start) for start, end, gpus in attempts if end > start)
    last_start, last_end, _ = attempts[-1] if attempts else (math.nan, math.nan, 0)
    ended = not math.isnan(last_end)
    return JobRow(
        place=job.place,
        job_id=job["jobid"].text(),
        submit_time=job["submitted_time"].instant(),
        gpus=widest,
        start=attempts[0][0] if ended else last_start,
        end=last_end,
        duration=gpu_seconds / widest if ended and widest else math.nan,
        user=job["user"].text(),
        partition=job["vc"].text(),
        nodes=max((len(attempt["detail"].each()) for attempt in job["attempts"].each()), default=0),
        stints=tuple(each for each in attempts if each.end > each.start or each is attempts[-1]),
    )


def _gpus(attempt: Node) -> int:
    return sum(len(machine["gpus"].each()) for machine in attempt["detail"].each())


FORMAT = json_format("philly", "jobid attempts", _read)
