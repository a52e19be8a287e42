"""What Slurm's text and JSON exports share."""

import re
from collections.abc import Iterable
from dataclasses import fields, replace
from typing import Any

import numpy as np

from queuetune.base.arrays import Flags, Floats, Ints
from queuetune.traces.files.read_log import ReadLog
from queuetune.traces.jobs.job_rows import JobRows

EXPORT = (
    "TZ=UTC SLURM_TIME_FORMAT=standard sacct -a -X -D -P -S now-90days -E now -o JobID,User,"
    "Partition,State,Submit,Eligible,Start,End,ElapsedRaw,TimelimitRaw,AllocTRES,JobName "
    "> sacct.txt"
)


def count_gpus(resources: Iterable[tuple[str, float]], log: ReadLog) -> float:
    """From generic resources such as `gpu` and `gpu:a100`. The untyped one includes the rest."""
    counts = dict(resources)
    if any(re.match(r"gpu:.*\dg\.\d+gb", name) for name in counts):
        log.assume("Each MIG slice counts as one GPU.")
    if counts.keys() & {"shard", "mps"}:
        log.warn("Shares of a GPU (gres/shard, gres/mps) are not counted.")
    typed = sum(count for name, count in counts.items() if name.startswith("gpu:"))
    return counts.get("gpu", typed)


def finish_records(records: JobRows, runs: Ints, wholes: Ints, log: ReadLog) -> JobRows:
    """One row for each run.

    `runs` is equal for rows with one cluster and id. `wholes` is equal for the parts of one
    heterogeneous job, and negative for other jobs.
    """
    repeats = _repeats(records, runs)
    log.skip("duplicate", records.place[repeats])
    parts = np.flatnonzero((wholes >= 0) & ~repeats & records.started)
    _, first, whole = np.unique(
        np.column_stack([wholes[parts], records.start[parts]]),
        axis=0,
        return_index=True,
        return_inverse=True,
    )
    gpus = records.gpus.copy()
    gpus[parts[first]] = np.bincount(whole, records.gpus[parts])
    merged = np.delete(parts, first)
    log.skip("added to its heterogeneous job", records.place[merged])
    keep = ~repeats
    keep[merged] = False
    records = replace(records, gpus=gpus)
    if not keep.all():
        columns = ((field.name, getattr(records, field.name)) for field in fields(records))
        kept: dict[str, Any] = {name: column[keep] for name, column in columns if np.ndim(column)}
        records = replace(records, **kept)
    _warn_of_narrow_export(records, log)
    return records


def _repeats(records: JobRows, runs: Ints) -> Flags:
    """Joined exports repeat the jobs alive at a boundary. The copy that knows most stays."""
    repeats = np.zeros(len(runs), dtype=np.bool_)
    rows = np.flatnonzero(np.bincount(runs)[runs] > 1)
    identity = [runs[rows], _or_zero(records.submit[rows]), _or_zero(records.start[rows])]
    order = np.lexsort([_or_zero(records.duration[rows]), records.ended[rows], *identity])
    same_as_next = np.logical_and.reduce([part[order][:-1] == part[order][1:] for part in identity])
    repeats[rows[order][:-1][same_as_next]] = True
    return repeats


def _or_zero(values: Floats) -> Floats:
    return np.nan_to_num(values)


def _warn_of_narrow_export(records: JobRows, log: ReadLog) -> None:
    if not records.started.any():
        return
    if not (records.gpus > 0).any():
        log.warn(
            "No job shows a GPU. If they did use GPUs, Slurm is not recording them: add gres/gpu "
            "to AccountingStorageTRES in slurm.conf."
        )
        return
    if records.user[0] and (records.user == records.user[0]).all():
        log.warn("All jobs are one user's. sacct shows the others only with -a.")
    latest_ends = records.end[records.started & np.isfinite(records.end)]
    if len(latest_ends) and np.ptp(latest_ends) < 86400:
        log.warn("All jobs ended within one day. sacct shows earlier days only with -S.")
    earliest = np.nanmin(records.start, initial=np.inf)
    clipped = (records.start == earliest) & (records.submit < earliest)
    if clipped.sum() > 1 and earliest % 3600 == 0:
        log.warn(
            "Several jobs start just as the export does. sacct -T shortens jobs: leave it out."
        )
