"""Slurm's `sacct` as a table: parsable, fixed width, or saved from a spreadsheet."""

from collections.abc import Callable
from typing import Any

import numpy as np

from queuetune.base.arrays import Flags, Floats, Ints, Texts
from queuetune.base.errors import InputError
from queuetune.traces.cells.column import Column
from queuetune.traces.files.read_log import ReadLog
from queuetune.traces.formats.format import Format
from queuetune.traces.formats.generic import multiply, site_columns, suggest_gpu_columns
from queuetune.traces.formats.links import array_of, throttle_in
from queuetune.traces.formats.slurm.accounting import (
    CUT_OFF,
    EXPORT,
    finish_records,
    gres_gpus,
    submitted_after,
    submitted_throttle,
    tres_gpus,
    tres_nodes,
)
from queuetune.traces.formats.slurm.sacct_lines import as_sacct_wrote
from queuetune.traces.jobs.job_rows import Gpus, JobRows
from queuetune.traces.jobs.read_options import WHOLE_NODES, ReadOptions
from queuetune.traces.tables.column_names import COMMON, keys_of
from queuetune.traces.tables.document import Document
from queuetune.traces.tables.fields import Fields

# The last names of some fields are those of Slurm's own database, or cut to a fixed width.
VOCABULARY = {
    "job_id": "jobid jobidraw idjob",
    "submit_time": "submit timesubmit eligible",
    "eligible_time": "eligible timeeligible",
    "start_time": "start timestart",
    "end_time": "end timeend",
    "duration": "elapsedraw elapsed",
    "time_limit": "timelimitraw:min timelimit:min timelimitr:min",
    "tres": "alloctres reqtres tresalloc tresreq",
    "gres": "allocgres reqgres gresalloc",
    "gpus": COMMON["gpus"],
    "nodes": "nnodes allocnodes nodesalloc",
    "state": "state",
    "cluster": "cluster",
    "user": "user uid iduser",
    "name": "jobname",
    "partition": "partition",
    "account": "account",
    "qos": "qos",
    "priority": "priority",
    "array": "arrayjobid idarrayjob",
    "array_throttle": "arraymaxtasks",
    "after": "dependency",
    "submit_line": "submitline",
}
_OWN_KEYS = {"alloctres", "reqtres", "allocgres", "reqgres", "elapsedraw", "timelimitraw"}
_DATABASE_KEYS = {"tresalloc", "tresreq"}
_GPU_KEYS = keys_of({field: COMMON[field] for field in ("gpus", "gpus_per_node")})
# The longest limit that Slurm's database holds; larger numbers are codes for `none`.
_NO_LIMIT_SECONDS = 60 * 0xFFFFFFFE


def _recognises(document: Document) -> bool:
    table = document.table
    keys, header = set(table.keys), set(table.header)
    if keys & _OWN_KEYS:
        return True
    typical = keys & _DATABASE_KEYS or ("JobID" in header and header & {"State", "NNodes"})
    return bool(typical) and not keys & _GPU_KEYS


def _read(document: Document, options: ReadOptions, log: ReadLog) -> JobRows:
    fields = Fields(as_sacct_wrote(document.table), VOCABULARY, options, log)
    _require_columns(fields, options)
    # Steps have no user, so 12.0 with a user is job 12 after a trip through floating point.
    floats = fields.matches("job_id", r"^\d+\.0$").all() and fields.matches("user", ".").all()
    fields.skip("step", fields.matches("job_id", r"^\d[\d_+]*\.") & ~floats)
    # A cut id may have lost the dot of a step, or the number of an array task.
    if (cut := fields.matches("job_id", r"^[^\[]*\+$")).any():
        raise fields["job_id"].error(cut, CUT_OFF)
    site = site_columns(fields)
    if "nodes" not in fields and "tres" in fields:
        site["nodes"] = fields["tres"].convert(tres_nodes)
    gpus, types = _gpus(fields, options, log)
    if "gpu_type" not in fields:
        site["gpu_type"] = types
    if not gpus.any():
        suggest_gpu_columns(fields, log)
    ids, limits = fields.ids(), fields.durations("time_limit")
    site |= _links(fields, ids, site)
    start, end = (fields.instants(name, dated=True) for name in ("start_time", "end_time"))
    start, end = (np.where(times > 0, times, np.nan) for times in (start, end))
    duration = fields.durations("duration", pair_unit=60)
    started = ~np.isnan(start) if "start_time" in fields else duration > 0
    ended = ~fields.matches("state", "^(running|suspended|r$|s$)")
    records = JobRows(
        place=fields.places,
        job_id=ids,
        submit=fields.instants("submit_time", dated=True),
        gpus=gpus,
        start=start,
        end=end,
        duration=duration,
        eligible=fields.instants("eligible_time", dated=True),
        time_limit=np.where(limits < _NO_LIMIT_SECONDS, limits, np.nan),
        user=fields.labels("user"),
        name=fields.labels("name"),
        # Older versions give a job that was cancelled in the queue a start, but no resources.
        started=started & ~fields.matches("state", "^pending") & ~_unallocated(fields, start, end),
        ended=ended & ~np.isnan(end) if "end_time" in fields else ended,
        model=fields.labels("model") if "model" in fields else None,
        **site,
    )
    runs, wholes = _identities(fields, records)
    del fields
    return finish_records(records, runs, wholes, options, log)


def _require_columns(fields: Fields, options: ReadOptions) -> None:
    has_gpus = any(field in fields for field in ("tres", "gres", "gpus"))
    needs = {
        "the GPUs (AllocTRES)": has_gpus or bool(options.gpus_per_node and "nodes" in fields),
        "the submit time (Submit)": "submit_time" in fields,
        "the run time (ElapsedRaw)": "duration" in fields
        or ("start_time" in fields and "end_time" in fields),
    }
    if missing := [what for what, present in needs.items() if not present]:
        hint = WHOLE_NODES if "nodes" in fields and not (has_gpus or options.gpus_per_node) else ""
        raise InputError(f"This sacct output has no column for {' or '.join(missing)}.{hint}")


def _unallocated(fields: Fields, start: Floats, end: Floats) -> Flags:
    return fields.matches("tres", "^$") & np.isclose(start, end, rtol=0)


def _gpus(fields: Fields, options: ReadOptions, log: ReadLog) -> tuple[Floats, Texts]:
    """Each job's GPUs, and their type."""
    names = fields.names()
    gpus, types, source = np.zeros(len(fields.places)), fields.texts("gpu_type"), "tres"
    if "gpus" in fields and ("gpus" in fields.mapped or not names.keys() & {"tres", "gres"}):
        if not fields.matches("gpus", "=").any():
            return fields.numbers("gpus"), types
        source = "gpus"
    if source in fields:
        gpus, types = _listed(
            fields[source], lambda text: tres_gpus(text, log, options.gpu_resources)
        )
    if "gres" in fields and not gpus.any():
        (gpus, types), source = _listed(fields["gres"], gres_gpus), "gres"
        if names["gres"].lower().startswith("req") and gpus.any():
            if "nodes" not in fields:
                raise InputError("ReqGRES counts the GPUs of one node, and NNodes is missing.")
            gpus = multiply(gpus, fields.numbers("nodes"))
    if gpus.any() and "req" in names[source].lower():
        log.assume(f"Jobs held the GPUs that they asked for in {names[source]}.")
    return gpus, types


def _listed(column: Column, read: Callable[[str], Gpus]) -> tuple[Floats, Texts]:
    found, codes = column.mapped(read)
    amounts = np.array([gpus.amount for gpus in found], dtype=np.float64)
    return amounts[codes], np.array([gpus.type for gpus in found], dtype=object)[codes]


def _links(fields: Fields, ids: Texts, site: dict[str, Any]) -> dict[str, Any]:
    """Arrays show in the ids. A throttle shows in waiting tasks' ids, or in the submit line."""
    arrays, throttles, after = (site[name].copy() for name in ("array", "array_throttle", "after"))
    tasks = np.flatnonzero(fields.matches("job_id", r"^\d+_"))
    arrays[tasks] = [array_of(job_id) for job_id in ids[tasks]]
    limited = {array_of(job_id): throttle_in(job_id) for job_id in ids[tasks] if "%" in job_id}
    if limited:
        throttles[tasks] = [limited.get(array, np.nan) for array in arrays[tasks]]
    if "submit_line" in fields:
        lines = fields["submit_line"]
        given = lines.convert(submitted_throttle)
        throttles = np.fmin(throttles, given)
        if "after" not in fields:
            awaited, codes = lines.mapped(submitted_after)
            after = np.array(awaited, dtype=object)[codes]
    return {"array": arrays, "array_throttle": throttles, "after": after}


def _identities(fields: Fields, records: JobRows) -> tuple[Ints, Ints]:
    count = len(records.place)
    wholes = np.full(count, -1)
    if "job_id" not in fields:
        return np.arange(count), wholes
    runs = fields["job_id"].codes()
    clusters = fields["cluster"].codes() if "cluster" in fields else np.zeros(count, dtype=np.int64)
    if clusters.any():
        runs = np.unique(clusters * count + runs, return_inverse=True)[1]
    codes: dict[tuple[int, str], int] = {}
    for row in np.flatnonzero(fields.matches("job_id", r"^\d+\+\d+$")):
        whole = (clusters[row], records.job_id[row].partition("+")[0])
        wholes[row] = codes.setdefault(whole, len(codes))
    return runs, wholes


FORMAT = Format("sacct", _recognises, _read, EXPORT)
