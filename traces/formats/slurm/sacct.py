"""Slurm's `sacct` as a table: parsable, fixed width, or saved from a spreadsheet."""

import re

import numpy as np

from queuetune.base.arrays import Flags, Floats, Ints
from queuetune.base.errors import InputError
from queuetune.traces.files.read_log import ReadLog
from queuetune.traces.formats.format import Format
from queuetune.traces.formats.generic import multiply
from queuetune.traces.formats.slurm.accounting import EXPORT, count_gpus, finish_records
from queuetune.traces.formats.slurm.sacct_lines import as_sacct_wrote
from queuetune.traces.jobs.job_rows import JobRows
from queuetune.traces.jobs.read_options import ReadOptions
from queuetune.traces.tables.column_names import COMMON
from queuetune.traces.tables.document import Document
from queuetune.traces.tables.fields import Fields

VOCABULARY = {
    "job_id": "jobid jobidraw",
    "submit_time": "submit eligible",
    "eligible_time": "eligible",
    "start_time": "start",
    "end_time": "end",
    "duration": "elapsedraw elapsed",
    "time_limit": "timelimitraw:min timelimit:min",
    "tres": "alloctres reqtres",
    "gres": "allocgres reqgres",
    "gpus": COMMON["gpus"],
    "nodes": "nnodes allocnodes",
    "state": "state",
    "cluster": "cluster",
    "user": "user uid",
    "name": "jobname",
    "partition": "partition",
}
_OWN_KEYS = {"alloctres", "reqtres", "allocgres", "reqgres", "elapsedraw", "timelimitraw"}
_CUT_OFF = "is cut off, because the column is too narrow. Export with -P."


def _recognises(document: Document) -> bool:
    table = document.table
    keys = set(table.keys)
    if keys & _OWN_KEYS:
        return True
    return (
        "JobID" in table.header
        and not keys & set(COMMON["gpus"].split())
        and "State" in table.header
    )


def _read(document: Document, options: ReadOptions, log: ReadLog) -> JobRows:
    fields = Fields(as_sacct_wrote(document.table), VOCABULARY, options, log)
    _require_columns(fields)
    # Steps have no user, so 12.0 with a user is job 12 after a trip through floating point.
    floats = fields.matches("job_id", r"^\d+\.0$").all() and fields.matches("user", ".").all()
    fields.skip("step", fields.matches("job_id", r"^\d[\d_+]*\.") & ~floats)
    # A cut id may have lost the dot of a step, or the number of an array task.
    if (cut := fields.matches("job_id", r"^[^\[]*\+$")).any():
        raise fields["job_id"].error(cut, _CUT_OFF)
    gpus = _gpus(fields, log)
    start, end = (fields.instants(name, dated=True) for name in ("start_time", "end_time"))
    start, end = (np.where(times > 0, times, np.nan) for times in (start, end))
    duration = fields.durations("duration", pair_unit=60)
    started = ~np.isnan(start) if "start_time" in fields else duration > 0
    ended = ~fields.matches("state", "^(running|suspended|r$|s$)")
    records = JobRows(
        place=fields.places,
        job_id=fields.ids(),
        submit=fields.instants("submit_time", dated=True),
        gpus=gpus,
        start=start,
        end=end,
        duration=duration,
        eligible=fields.instants("eligible_time", dated=True),
        time_limit=fields.durations("time_limit"),
        user=fields.labels("user"),
        name=fields.labels("name"),
        partition=fields.labels("partition"),
        # Older versions give a job that was cancelled in the queue a start, but no resources.
        started=started & ~fields.matches("state", "^pending") & ~_unallocated(fields, start, end),
        ended=ended & ~np.isnan(end) if "end_time" in fields else ended,
        model=fields.labels("model") if "model" in fields else None,
    )
    runs, wholes = _identities(fields, records)
    del fields
    return finish_records(records, runs, wholes, log)


def _require_columns(fields: Fields) -> None:
    needs = {
        "the GPUs (AllocTRES)": any(field in fields for field in ("tres", "gres", "gpus")),
        "the submit time (Submit)": "submit_time" in fields,
        "the run time (ElapsedRaw)": "duration" in fields
        or ("start_time" in fields and "end_time" in fields),
    }
    if missing := [what for what, present in needs.items() if not present]:
        raise InputError(f"This sacct output has no column for {' or '.join(missing)}.")


def _unallocated(fields: Fields, start: Floats, end: Floats) -> Flags:
    return fields.matches("tres", "^$") & np.isclose(start, end, rtol=0)


def _gpus(fields: Fields, log: ReadLog) -> Floats:
    names = fields.names()
    if "gpus" in fields and ("gpus" in fields.mapped or not names.keys() & {"tres", "gres"}):
        return fields.numbers("gpus")
    gpus, source = np.zeros(len(fields.places)), "tres"
    if "tres" in fields:
        gpus = np.nan_to_num(fields["tres"].convert(lambda text: _tres_gpus(text, log)))
    if "gres" in fields and not gpus.any():
        gpus, source = np.nan_to_num(fields["gres"].convert(_gres_gpus)), "gres"
        if names["gres"].lower().startswith("req") and gpus.any():
            if "nodes" not in fields:
                raise InputError("ReqGRES counts the GPUs of one node, and NNodes is missing.")
            gpus = multiply(gpus, fields.numbers("nodes"))
    if names[source].lower().startswith("req") and gpus.any():
        log.assume(f"Jobs held the GPUs that they asked for in {names[source]}.")
    return gpus


def _tres_gpus(text: str, log: ReadLog) -> float:
    # Names are sorted, so a cut does no harm once it comes after every GPU.
    if text.endswith("+") and not re.search(r"gres/gpu=\d+,|(^|,)(mem|node)", text):
        raise ValueError(_CUT_OFF)
    if "=" not in text:
        raise ValueError("is not a list such as cpu=8,gres/gpu=2")
    resources = re.findall(r'(?:^|[,"]) ?gres/([^=,]+)=([^,"]*)', text.rstrip("+"))
    counts = [(name, count) for name, count in resources if re.match(r"(gpu|shard|mps)(:|$)", name)]
    if not all(re.fullmatch(r"[0-9]+(\.[0-9]+)?", count) for _, count in counts):
        raise ValueError("has no readable number of GPUs")
    return count_gpus(((name, float(count)) for name, count in counts), log)


def _gres_gpus(text: str) -> float:
    """From `gpu`, `gpu:4`, `gpu:v100:4` or `PER_NODE:gpu:8`."""
    if text.endswith("+"):
        raise ValueError(_CUT_OFF)
    counts = re.findall(r"(?:^|[,:/])gpu(?::[a-z][^:,]*)?(?::([0-9]+))?(?=$|[,(])", text)
    return sum(float(count or 1) for count in counts)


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
