"""Any table with common column names, the native trace among them."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from queuetune.base.arrays import Floats
from queuetune.base.durations import UNITS
from queuetune.base.errors import InputError
from queuetune.base.words import listed, quoted
from queuetune.simulator.model.job_fields import FIELDS
from queuetune.traces.cells.column_names import COMMON, LENGTH_FIELDS, Vocabulary, key
from queuetune.traces.cells.labels import clean_text
from queuetune.traces.cells.memory import PER_CPU, PER_NODE
from queuetune.traces.files.read_log import ReadLog
from queuetune.traces.formats.format import Format
from queuetune.traces.formats.links import dependency_ids, throttle_in
from queuetune.traces.jobs.job_rows import JobRows
from queuetune.traces.jobs.limit_units import evident_unit
from queuetune.traces.jobs.read_options import WHOLE_NODES
from queuetune.traces.tables.document import Document
from queuetune.traces.tables.fields import Fields

ENDED_STATES = (
    "^(completed?$|succe|finish|done|ended|pass|fail|error|cancel|kill|abort|terminated|stopped|"
    "time.?out|node.?fail|out.?of.?me|preempted|requeued)"
)
"""A job in such a state holds no GPUs, even if its end was not recorded."""
_PREEMPTED_STATES = "^(preempt|pr$)"
_RUNNING_STATES = "^(r|run|running|in.?progress|executing|suspended|active)$"
_NEEDS = {
    "submit_time": ("the submit time", [["submit_time"]]),
    "gpus": ("the number of GPUs", [["gpus"], ["gpus_per_node", "nodes"]]),
    "duration": ("the run time", [["duration"], ["work"], ["start_time", "end_time"]]),
}


def open_fields(document: Document, vocabulary: Vocabulary) -> Fields:
    """The table's fields, if they are enough to replay jobs."""
    fields, table = Fields(document, vocabulary), document.table
    missing = {
        field: words
        for field, (words, ways) in _NEEDS.items()
        if not any(all(part in fields for part in way) for way in ways)
    }
    if document.options.gpus_per_node and "nodes" in fields:
        missing.pop("gpus", None)
    if not missing:
        return fields
    if sum(bool(re.match(r"[-+]?\d", name)) for name in table.header) > 1:
        raise InputError(
            "The file seems to have no header. Name its columns, in order, with --columns, such "
            "as --columns submit_time,gpus,duration; for sacct, give the list that followed -o."
        )
    raise InputError(
        f"No column gives {' or '.join(missing.values())}. The columns are "
        f"{listed(table.header)}. If the file lists jobs, say which column is which with "
        f"{' '.join(f'--map {field}=COLUMN' for field in missing)}."
        + (WHOLE_NODES if "gpus" in missing and "nodes" in fields else "")
    )


def table_records(fields: Fields) -> JobRows:
    is_work = "work" in fields and ("duration" not in fields or "work" in fields.mapped)
    if "work" in fields and not is_work:
        fields.log.assume("The table has both duration and work; work is left unread.")
    length_field = "work" if is_work else "duration"
    submit, length = fields.instants("submit_time"), fields.durations(length_field)
    start, end = (
        _unless_zero(fields.instants(name), submit) for name in ("start_time", "end_time")
    )
    if "start_time" not in fields:
        start = submit + fields.durations("wait")
    if "duration" in fields and "duration" not in fields.mapped and not is_work:
        _compare_with_timestamps(length, end - start, fields["duration"].name, fields.log)
    ended = ~fields.matches("state", _RUNNING_STATES)
    if "end_time" in fields and (length_field not in fields or np.isfinite(end).any()):
        ended &= ~np.isnan(end) | fields.matches("state", ENDED_STATES)
    started = ~fields.matches("state", "^(pending|queued|waiting|held)$")
    if "start_time" in fields:
        started &= ~np.isnan(start) | (length > 0)
    if "gpus" in fields:
        gpus = fields.numbers("gpus")
    else:
        gpus = multiply(fields.numbers("gpus_per_node"), fields.numbers("nodes"))
    if not (gpus > 0).any():
        suggest_gpu_columns(fields)
    records = job_rows(
        fields,
        submit_time=submit,
        gpus=gpus,
        start=start,
        end=end,
        duration=length,
        eligible=fields.instants("eligible_time"),
        started=started,
        ended=ended,
        background=fields.matches("state", "^background$"),
        is_work=is_work,
    )
    return records if is_work else _with_limits_in_their_unit(fields, records)


def _with_limits_in_their_unit(fields: Fields, records: JobRows) -> JobRows:
    """Tables made from Slurm's often keep its limits in minutes, beside run times in seconds."""
    if "time_limit" not in fields or fields["time_limit"].unit:
        return records
    if fields.matches("time_limit", r"\d.*[a-z:]").any():
        return records
    lengths = np.where(np.isnan(records.duration), records.end - records.start, records.duration)
    counted = records.ended & (records.gpus != 0)
    if not (unit := evident_unit(lengths[counted], records.time_limit[counted])):
        return records
    name = fields["time_limit"].name
    fields.log.units["time_limit"] = unit
    fields.log.assume(
        f"Column {quoted(name)} counts {unit}: as seconds, jobs would far outlast their limits. "
        f"Change that with --map 'time_limit={name}:UNIT'."
    )
    return replace(records, time_limit=records.time_limit * UNITS[unit])


def job_rows(fields: Fields, **given: Any) -> JobRows:
    """With every field that is not given read from its column, if the table has one.

    CPUs and memory are also read for each job whose given ones are unknown.
    """
    columns: dict[str, Any] = {
        "job_id": fields.ids(),
        "queue": fields.labels("queue"),
        "cluster": fields.labels("cluster"),
        "preempted": fields.matches("state", _PREEMPTED_STATES),
        "gpu_type": fields.rewritten("gpu_type", str.lower),
        "array": fields.rewritten("array", _array_id),
        "after": fields.rewritten("after", lambda text: dependency_ids(text.removesuffix(".0"))),
        **given,
    }
    if "nodes" not in given:
        columns["nodes"] = fields.optional_numbers("nodes")
    cpus = columns["cpus"] = first_known(given.get("cpus"), _cpus(fields, columns["nodes"]))
    columns["memory"] = first_known(given.get("memory"), _memory(fields, cpus, columns["nodes"]))
    if "lost_runs" in fields:
        columns["lost_runs"] = fields["lost_runs"].mapped(_lost_runs)
    for name, field in FIELDS.items():
        if name in fields and name not in columns and not field.required:
            columns[name] = fields.read(name)
    if "priority" in fields and "qos" not in fields and np.isnan(columns["priority"]).all():
        columns["qos"] = fields.rewritten("priority", str)
    if "array_throttle" not in fields and fields.matches("array", "%").any():
        columns["array_throttle"] = fields["array"].convert(throttle_in)
    return JobRows(place=fields.places, **columns)


def first_known(best: Floats | None, other: Floats) -> Floats:
    return other if best is None else np.where(best > 0, best, other)


def _cpus(fields: Fields, nodes: Floats) -> Floats:
    if "cpus_per_node" not in fields:
        return fields.read("cpus")
    return first_known(fields.read("cpus"), multiply(fields.read("cpus_per_node"), nodes))


def _memory(fields: Fields, cpus: Floats, nodes: Floats) -> Floats:
    memory = fields.read("memory")
    for field, suffix, count in (
        ("memory_per_cpu", PER_CPU, cpus),
        ("memory_per_node", PER_NODE, nodes),
    ):
        if (each := fields.matches("memory", suffix)).any():
            memory = np.where(each, multiply(memory, count), memory)
        if field in fields:
            memory = first_known(memory, multiply(fields.read(field), count))
    return memory


def _lost_runs(text: str) -> str:
    return text if re.fullmatch(r"[\d.+,]*", text, re.ASCII) else clean_text(text)


def _array_id(text: str) -> str:
    # Databases write 0 for a job in no array, and a column of yes and no names none.
    name = text.partition("%")[0].removesuffix(".0")
    return "" if name.lower() in ("0", "true", "false", "yes", "no") else name


def suggest_gpu_columns(fields: Fields) -> None:
    """For a table in which no job shows a GPU."""
    counts = fields.unread_with(
        r"^(?!.*(mem|util|hour|time|sec|type|model|id$)).*(gpu|card|accel|gres)",
        r"^(gpu:(\w+:)?)?[0.]*[1-9]",
    )
    lists = fields.unread_with("tres", "gres/gpu") if "tres" in fields else []
    if likely := (counts + lists)[:5]:
        maps = " or ".join(f"--map {f'gpus={name}'!r}" for name in likely)
        fields.log.warn(f"No job shows a GPU in the column that was read. Try {maps}.")


def multiply(each: Floats, count: Floats) -> Floats:
    """Two negative factors must not pass for a number of GPUs."""
    return np.where(count < 0, count, each * count)


def _unless_zero(times: Floats, submit: Floats) -> Floats:
    """Beside calendar times, 0 and -1 mean `not yet`."""
    return np.where((times <= 0) & (submit > 1e8), np.nan, times)


def _compare_with_timestamps(duration: Floats, between: Floats, name: str, log: ReadLog) -> None:
    both = (duration > 0) & (between > 0)
    ratio = np.median(between[both] / duration[both]) if both.any() else 1
    if not 0.1 < ratio < 10:
        raise InputError(
            f"End minus start is about {ratio:.3g} times column {quoted(name)}, so that column is "
            f"hardly in seconds. Give its unit, as in --map 'duration={name}:min', or leave it "
            "unread with --map duration=."
        )
    if not 0.95 < ratio < 1.05:
        log.warn(
            f"Column {quoted(name)} is used, but differs from end minus start for most jobs. "
            "To use those instead, add --map duration=."
        )


def _read(document: Document) -> JobRows:
    fields, log = open_fields(document, COMMON), document.log
    rows = table_records(fields)
    units = {field: f" (in {log.units[field]})" for field in LENGTH_FIELDS if field in log.units}
    guessed = [
        f"{field} from {quoted(name)}{units.get(field, '')}"
        for field, name in log.columns.items()
        if key(name) not in (key(field), "recordedstart")
        and (field not in fields.mapped or field in units)
    ]
    if guessed:
        log.assume(f"Read {', '.join(guessed)}. Change that with --map FIELD=COLUMN.")
    return rows


def _is_native(document: Document) -> bool:
    table = document.table
    return table.has("submittime", "gpus") and (table.has("duration") or table.has("work"))


NATIVE = Format("native", _is_native, _read)
TABLE = Format("table", lambda _: True, _read)
