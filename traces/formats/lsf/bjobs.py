"""LSF's `bjobs`: with -o, -o and -json, or -W."""

import math
import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from queuetune.base.arrays import Flags, Floats, Texts
from queuetune.base.errors import InputError
from queuetune.traces.cells.column_names import COMMON
from queuetune.traces.cells.labels import plain_spaces
from queuetune.traces.cells.numbers import MISSING, fold
from queuetune.traces.files.read_log import ReadLog
from queuetune.traces.formats.format import Format
from queuetune.traces.formats.generic import first_known, job_rows
from queuetune.traces.formats.lsf import resources
from queuetune.traces.formats.lsf.dates import DATE, Stamp, stamp_of, with_years
from queuetune.traces.formats.lsf.spaced_table import find_spaced_table
from queuetune.traces.jobs.job_rows import JobRows
from queuetune.traces.jobs.read_options import WHOLE_NODES
from queuetune.traces.jobs.repeats import repeats_in
from queuetune.traces.tables.base_table import Table
from queuetune.traces.tables.document import Document
from queuetune.traces.tables.fields import Fields

EXPORT = (
    'LSB_DISPLAY_YEAR=Y bjobs -a -u all -o "jobid jobindex user stat queue proj_name submit_time '
    "start_time finish_time run_time runtimelimit gpu_num nexec_host nalloc_slot exit_reason "
    'effective_resreq job_name" -json > bjobs.json'
)
_VOCABULARY = {
    **COMMON,
    "state": f"stat {COMMON['state']}",
    "time_limit": f"runtimelimit:min runlimit:min {COMMON['time_limit']}",
    "account": f"projname {COMMON['account']}",
    "nodes": f"nexechost {COMMON['nodes']}",
    "cpus": f"nallocslot slots nreqslot minreqproc {COMMON['cpus']}",
    # MEM is what a job has used, which keeps no other from starting.
    "memory": "memlimit",
    "priority": "jobpriority",
    "model": "",
    "index": "jobindex",
    "hosts": "allocslot exechost",
    "cards": "gpualloc",
    "requirement": "effectiveresreq combinedresreq",
    "reason": "exitreason",
}
_TIMES = ("submit_time", "start_time", "end_time")
_WHOLE_DATE = f"^{DATE}( [elx])?$"
_SOME_DATE = re.compile(rf"\b{DATE}", re.IGNORECASE)
_TASK = r"\[(\d+)\]$"
# Most dates are cut to the minute.
_ROUNDING_SECONDS = 120


def _table(document: Document) -> Table:
    spaced = document.head and not document.options.columns and find_spaced_table(document.content)
    return spaced or document.table


def _recognises(document: Document) -> bool:
    """By how it writes times, since any table may have such column names."""
    table = _table(document)
    if not table.has("submittime"):
        return False
    text = plain_spaces(document.content.head) if document.content.kind in ("text", "json") else ""
    if " second(s)" in text:
        return True
    if not table.has("stat") and not _SOME_DATE.search(text):
        return False
    try:
        (submits,) = table.load([table.keys.index("submittime")], ReadLog())
    except InputError:
        return table.has("jobid", "stat") and bool(_SOME_DATE.search(text))
    ours = table.has("stat") | ~submits.matches(r" \d{4}$")
    return bool((ours & submits.matches(_WHOLE_DATE)).any())


def _read(document: Document) -> JobRows:
    fields = Fields(document, _VOCABULARY, _table(document))
    _require_columns(fields)
    fields.strip("duration", r"\(s\)")
    fields.strip("time_limit", r"\(s\)|/.*")
    submit, start, end = _moments(fields)
    duration = fields.durations("duration")
    started = ~np.isnan(start) if "start_time" in fields else duration > 0
    # A waiting job's start and finish are estimates.
    started &= ~fields.matches("state", "^(pend|psusp|wait|prov)")
    ended = started & _ended(fields, end - start, duration)
    hosts, slots = _hosts(fields).T
    nodes = first_known(fields.optional_numbers("nodes"), hosts)
    cpus = first_known(fields.read("cpus"), slots)
    memory = _reserved(fields, resources.reserved_memory, nodes, cpus)
    records = job_rows(
        fields,
        submit_time=submit,
        gpus=_gpus(fields, nodes, cpus),
        start=np.where(started, start, np.nan),
        end=np.where(ended, end, np.nan),
        duration=duration,
        started=started,
        ended=ended,
        preempted=fields.matches("reason", "term_preempt|after preemption"),
        nodes=nodes,
        cpus=cpus,
        memory=None if "memory" in fields.mapped else memory,
        name=fields.rewritten("name", lambda name: re.sub(_TASK, "", name)),
        after=fields.rewritten("after", _awaited),
    )
    if "gpu_type" not in fields:
        records = replace(records, gpu_type=fields.rewritten("requirement", resources.gpu_model))
    return _with_tasks(fields, records)


def _require_columns(fields: Fields) -> None:
    has_nodes = "nodes" in fields or "hosts" in fields
    needs = {
        "the GPUs (gpu_num)": any(name in fields for name in ("gpus", "cards", "requirement"))
        or bool(fields.options.gpus_per_node and has_nodes),
        "the run time (run_time)": "duration" in fields
        or ("start_time" in fields and "end_time" in fields),
        "the submit time (submit_time)": "submit_time" in fields,
    }
    if missing := [what for what, present in needs.items() if not present]:
        hint = WHOLE_NODES if has_nodes and missing == list(needs)[:1] else ""
        raise InputError(f"This bjobs output has no column for {' or '.join(missing)}.{hint}")


def _moments(fields: Fields) -> list[Floats]:
    if not fields.matches("submit_time", _WHOLE_DATE).any():
        return [fields.instants(name) for name in _TIMES]

    def stamp(cell: str) -> Stamp:
        return Stamp() if (text := fold(cell)) in MISSING else stamp_of(re.sub(" [elx]$", "", text))

    unknown = np.full((len(fields.places), len(Stamp())), np.nan)
    submits, *later = (
        fields[name].mapped(stamp, np.float64) if name in fields else unknown for name in _TIMES
    )
    return with_years(fields.ids(), submits, later, fields.log)


def _ended(fields: Fields, between: Floats, duration: Floats) -> Flags:
    """A running job has a finish time too: E marks it as an estimate, and L as its limit.

    LSF leaves that L on some jobs that have ended.
    """
    if "state" in fields:
        return ~fields.matches("state", "^(run|[us]susp|unkwn)")
    if "end_time" not in fields:
        return np.ones(len(duration), np.bool_)
    ahead = fields.matches("end_time", " l$") & (between > duration + _ROUNDING_SECONDS)
    return fields.matches("end_time", r"\d") & ~fields.matches("end_time", " e$") & ~ahead


def _hosts(fields: Fields) -> Floats:
    """Rows of hosts and slots."""

    def count(cell: str) -> tuple[float, float]:
        return resources.hosts_and_slots([] if fold(cell) in MISSING else cell.split(":"))

    if "hosts" not in fields:
        return np.full((len(fields.places), 2), np.nan)
    return fields["hosts"].mapped(count, np.float64).reshape(-1, 2)


def _gpus(fields: Fields, nodes: Floats, cpus: Floats) -> Floats:
    gpus = fields.numbers("gpus")
    if "gpus" not in fields.mapped:
        cards = fields["cards"].convert(_cards) if "cards" in fields else None
        unstated = first_known(cards, _reserved(fields, resources.reserved_gpus, nodes, cpus))
        gpus = np.where(np.isnan(gpus), unstated, gpus)
    return np.where(np.isnan(gpus), 0, gpus)


def _cards(allocation: str) -> float:
    """From `a:0,1,0,1;b:0`, which lists a host's GPUs again for each task."""
    hosts = (part.partition(":") for part in allocation.split(";"))
    return len({(host, card) for host, _, cards in hosts for card in cards.split(",") if card})


def _reserved(fields: Fields, read: Callable[..., float], nodes: Floats, cpus: Floats) -> Floats:
    if "requirement" not in fields:
        return np.full(len(nodes), math.nan)
    return np.array(list(map(read, fields["requirement"].mapped(str), nodes, cpus)), np.float64)


def _awaited(condition: str) -> str:
    """From `done(12) && ended(13)`. Waiting for any one of several jobs has no equal here."""
    found = re.findall(r"(?<![\w(])(?:(?:done|ended|exit)\()?(\d+(?:\[\d+\])?)", condition)
    return "" if "||" in condition else ",".join(found)


def _with_tasks(fields: Fields, records: JobRows) -> JobRows:
    """An array's tasks share their id, and differ only in their index or the end of their name."""
    if "index" not in fields and "name" not in fields:
        return records
    indices: Texts = fields.rewritten("index", lambda text: text.removesuffix(".0").lstrip("0"))
    if "index" not in fields:
        indices = fields.rewritten("name", lambda name: "".join(re.findall(_TASK, name)))
    ids = np.where(indices != "", records.job_id + "[" + indices + "]", records.job_id)
    records = replace(records, job_id=ids, array=np.where(indices != "", records.job_id, ""))
    repeats = repeats_in(records)
    fields.log.skip("duplicate", records.place[repeats])
    return records.take(~repeats)


FORMAT = Format("bjobs", _recognises, _read, EXPORT)
