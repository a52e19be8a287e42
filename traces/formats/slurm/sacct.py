"""Slurm's `sacct` as a table: parsable, fixed width, or saved from a spreadsheet."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import combinations_with_replacement, islice

import numpy as np

from queuetune.base.arrays import Flags, Floats, Texts
from queuetune.base.errors import InputError
from queuetune.traces.cells.column import Column
from queuetune.traces.cells.column_names import COMMON, keys_of
from queuetune.traces.files.read_log import ReadLog
from queuetune.traces.formats.format import Format
from queuetune.traces.formats.generic import (
    ENDED_STATES,
    job_rows,
    multiply,
    suggest_gpu_columns,
)
from queuetune.traces.formats.links import array_of, throttle_in
from queuetune.traces.formats.slurm.accounting import (
    CUT_OFF,
    EXPORT,
    finish_records,
    gres_gpus,
    submitted_after,
    submitted_throttle,
    tres_cpus,
    tres_gpus,
    tres_memory,
    tres_nodes,
)
from queuetune.traces.jobs.job_rows import Gpus, JobRows
from queuetune.traces.jobs.read_options import WHOLE_NODES
from queuetune.traces.tables.base_table import MISSHAPEN, Row, Table
from queuetune.traces.tables.document import Document
from queuetune.traces.tables.fields import Fields
from queuetune.traces.tables.text_table import TextTable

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
    "cpus": "alloccpus ncpus reqcpus cpusreq",
    "memory": "reqmem",
    "reservation": "reservation",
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

_FREE_TEXT = (
    "constraints submitline workdir comment admincomment systemcomment extra stdout stderr "
    "container licenses jobname"
)
_TIME = re.compile(r".*\d.*|unknown|none|", re.IGNORECASE)
_LENGTH = re.compile(r"[\d:.-]*|unlimited|partition_limit|invalid", re.IGNORECASE)
_SHAPES = {
    "jobid": re.compile(r"\d\S*"),
    "jobidraw": re.compile(r"\d\S*"),
    "state": re.compile(r"[A-Z_]+( by \S+)?"),
    "exitcode": re.compile(r"\d+:\d+|"),
    **dict.fromkeys(("submit", "eligible", "start", "end"), _TIME),
    **dict.fromkeys(("elapsed", "elapsedraw", "timelimit", "timelimitraw", "nnodes"), _LENGTH),
    **dict.fromkeys(("alloctres", "reqtres"), re.compile(r"\w[^=,]*=[^=,]*(,[^=,]+=[^=,]*)*|")),
}
_MOST_REPAIRS_TRIED = 100
_MOST_LINES_JOINED = 200


def _recognises(document: Document) -> bool:
    table = document.table
    keys, header = set(table.keys), set(table.header)
    if keys & _OWN_KEYS:
        return True
    typical = keys & _DATABASE_KEYS or ("JobID" in header and header & {"State", "NNodes"})
    return bool(typical) and not keys & _GPU_KEYS


def _read(document: Document) -> JobRows:
    fields = Fields(document, VOCABULARY, _as_sacct_wrote(document.table))
    _require_columns(fields)
    # Steps have no user, so 12.0 with a user is job 12 after a trip through floating point.
    floats = fields.matches("job_id", r"^\d+\.0$").all() and fields.matches("user", ".").all()
    fields.skip("step", fields.matches("job_id", r"^\d[\d_+]*\.") & ~floats)
    # A cut id may have lost the dot of a step, or the number of an array task.
    if (cut := fields.matches("job_id", r"^[^\[]*\+$")).any():
        raise fields["job_id"].error(cut, CUT_OFF)
    gpus, types = _gpus(fields)
    if not gpus.any():
        suggest_gpu_columns(fields)
    limits = fields.durations("time_limit")
    start, end = (fields.instants(name, dated=True) for name in ("start_time", "end_time"))
    start, end = (np.where(times > 0, times, np.nan) for times in (start, end))
    duration = fields.durations("duration", pair_unit=60)
    started = ~np.isnan(start) if "start_time" in fields else duration > 0
    ended = ~fields.matches("state", "^(running|suspended|r$|s$)")
    if "end_time" in fields:
        ended &= ~np.isnan(end) | fields.matches("state", ENDED_STATES)
    records = job_rows(
        fields,
        submit_time=fields.instants("submit_time", dated=True),
        gpus=gpus,
        start=start,
        end=end,
        duration=duration,
        eligible=fields.instants("eligible_time", dated=True),
        time_limit=np.where(limits < _NO_LIMIT_SECONDS, limits, np.nan),
        # Older versions give a job that was cancelled in the queue a start, but no resources.
        started=started & ~fields.matches("state", "^pending") & ~_unallocated(fields, start, end),
        ended=ended,
        **_allocated(fields),
    )
    if "gpu_type" not in fields:
        records = replace(records, gpu_type=types)
    records = _with_links(fields, records)
    parts = np.flatnonzero(fields.matches("job_id", r"^\d+\+\d+$"))
    wholes = {row: records.job_id[row].partition("+")[0] for row in parts.tolist()}
    del fields
    return finish_records(records, wholes, document)


def _require_columns(fields: Fields) -> None:
    options = fields.options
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


def _allocated(fields: Fields) -> dict[str, Floats]:
    """What the list of resources says beside the GPUs, where no other column is to be used."""
    readers: dict[str, Callable[[str], float]] = {"cpus": tres_cpus, "memory": tres_memory}
    if "nodes" not in fields:
        readers["nodes"] = tres_nodes
    wanted = readers.keys() - fields.mapped.keys() if "tres" in fields else set()
    return {name: fields["tres"].convert(readers[name]) for name in wanted}


def _unallocated(fields: Fields, start: Floats, end: Floats) -> Flags:
    return fields.matches("tres", "^$") & np.isclose(start, end, rtol=0)


def _gpus(fields: Fields) -> tuple[Floats, Texts]:
    """Each job's GPUs, and their type."""
    log, also = fields.log, fields.options.gpu_resources
    gpus, types, source = np.zeros(len(fields.places)), fields.texts("gpu_type"), "tres"
    if "gpus" in fields and ("gpus" in fields.mapped or not ("tres" in fields or "gres" in fields)):
        if not fields.matches("gpus", "=").any():
            return fields.numbers("gpus"), types
        source = "gpus"
    if source in fields:
        gpus, types = _listed(fields[source], lambda text: tres_gpus(text, log, also))
    if "gres" in fields and not gpus.any():
        (gpus, types), source = _listed(fields["gres"], gres_gpus), "gres"
        if fields["gres"].name.lower().startswith("req") and gpus.any():
            if "nodes" not in fields:
                raise InputError("ReqGRES counts the GPUs of one node, and NNodes is missing.")
            gpus = multiply(gpus, fields.numbers("nodes"))
    if gpus.any() and "req" in fields[source].name.lower():
        log.assume(f"Jobs held the GPUs that they asked for in {fields[source].name}.")
    return gpus, types


def _listed(column: Column, read: Callable[[str], Gpus]) -> tuple[Floats, Texts]:
    amounts, types = column.mapped(read).reshape(-1, 2).T
    return amounts.astype(np.float64), types


def _with_links(fields: Fields, records: JobRows) -> JobRows:
    """Arrays show in the ids. A throttle shows in waiting tasks' ids, or in the submit line."""
    ids, after = records.job_id, records.after
    arrays, throttles = records.array.copy(), records.array_throttle.copy()
    tasks = np.flatnonzero(fields.matches("job_id", r"^\d+_"))
    arrays[tasks] = [array_of(job_id) for job_id in ids[tasks]]
    limited = {array_of(job_id): throttle_in(job_id) for job_id in ids[tasks] if "%" in job_id}
    if limited:
        throttles[tasks] = [limited.get(array, np.nan) for array in arrays[tasks]]
    if "submit_line" in fields:
        throttles = np.fmin(throttles, fields["submit_line"].convert(submitted_throttle))
        if "after" not in fields:
            after = fields["submit_line"].mapped(submitted_after)
    return replace(records, array=arrays, array_throttle=throttles, after=after)


def _as_sacct_wrote(table: Table) -> Table:
    """The same table with sacct's rules, unless a spreadsheet has saved it with quotes."""
    if not isinstance(table, TextTable) or not table.dialect.delimiter:
        return table
    delimiter = re.escape(table.dialect.delimiter)
    quoted_figure = rf'(^|{delimiter}) ?"(JobID"|\d[^"\n]*"{delimiter}|\w+=\d[^"\n]*")'
    if re.search(quoted_figure, table.content.head, re.MULTILINE):
        return table
    return _UnquotedTable(table)


class _UnquotedTable(TextTable):
    """`sacct -P` quotes nothing, so free text may hold the delimiter or a line break."""

    def __init__(self, table: TextTable) -> None:
        super().__init__(table.content, table.header, table.dialect, table.lines_before)
        self._delimiter = table.dialect.delimiter or "|"
        free = _FREE_TEXT.split()
        # Two lists of resources side by side could be cut anywhere, so only one is mended.
        if self._delimiter == "," and not self.has("reqtres"):
            free += ["alloctres", "nodelist"]
        self._free = [self.keys.index(name) for name in free if name in self.keys]
        self._shapes = [(at, _SHAPES[name]) for at, name in enumerate(self.keys) if name in _SHAPES]

    def rows(self, log: ReadLog) -> Iterator[Row]:
        width = len(self.header)
        for place, lines in self._records():
            if len(lines) == 1 and len(lines[0]) == width:
                yield place, lines[0]
            elif row := self._mended(place, lines, log):
                yield place, row

    def _records(self) -> Iterator[tuple[int, list[list[str]]]]:
        """The split lines of each record, at the place of the first."""
        width, delimiter = len(self.header), self._delimiter
        lines: list[list[str]] = []
        first = fields = 0
        for place, line in self.lines():
            cells = line.rstrip("\n").split(delimiter)
            if len(cells) < width or fields < width:
                if not line.strip() or line.startswith("```"):
                    continue
                if 0 < len(lines) < _MOST_LINES_JOINED and self._continues(fields, cells):
                    lines.append(cells)
                    fields += len(cells) - 1
                    continue
            if lines:
                yield first, lines
            first, lines, fields = place, [cells], len(cells)
        if lines:
            yield first, lines

    def _continues(self, fields_so_far: int, cells: list[str]) -> bool:
        width, first_free = len(self.header), min(self._free, default=len(self.header))
        if fields_so_far <= first_free:
            return False
        if fields_so_far < width:
            return len(cells) < width or not self._looks_right(cells)
        leading = [(at, shape) for at, shape in self._shapes if at < min(first_free, len(cells))]
        if not leading:
            return len(cells) < width / 2
        return not all(shape.fullmatch(cells[at][:500]) for at, shape in leading)

    def _mended(self, place: int, lines: list[list[str]], log: ReadLog) -> list[str] | None:
        text = "\n".join(map(self._delimiter.join, lines))
        if row := self._repaired(text.split(self._delimiter), log):
            return row
        # What followed a whole record may be a stray line, and not the rest of its text.
        row = self._repaired(lines[0], log) if len(lines) > 1 else None
        log.skip(MISSHAPEN, [place + 1 if row else place])
        return row

    def _repaired(self, cells: list[str], log: ReadLog) -> list[str] | None:
        """Give the surplus fields to free-text columns, so that the others look as they should."""
        surplus = len(cells) - len(self.header)
        if surplus <= 0:
            return cells if not surplus and self._looks_right(cells) else None
        plans = [{column: surplus} for column in self._free]
        if surplus < 10:
            shared = combinations_with_replacement(self._free, surplus)
            plans += map(Counter, islice(shared, _MOST_REPAIRS_TRIED))
        fallback = None
        for plan in plans:
            row = list(cells)
            for column, extra in sorted(plan.items()):
                pieces = slice(column, column + extra + 1)
                row[pieces] = [self._delimiter.join(row[pieces])]
            if self._looks_right(row):
                log.assume(f"A surplus {self._delimiter} is part of a name or other free text.")
                # Text that starts or ends with the delimiter has more likely eaten an empty field.
                if all(row[column] == row[column].strip(self._delimiter) for column in plan):
                    return row
                fallback = fallback or row
        return fallback

    def _looks_right(self, row: list[str]) -> bool:
        if any("\n" in cell for column, cell in enumerate(row) if column not in self._free):
            return False
        return all(shape.fullmatch(row[column].strip()[:500]) for column, shape in self._shapes)


FORMAT = Format("sacct", _recognises, _read, EXPORT)
