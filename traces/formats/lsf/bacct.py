"""LSF's `bacct -l`: a paragraph for each job, wrapped or not."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from queuetune.base.errors import InputError
from queuetune.base.words import quoted
from queuetune.traces.cells.labels import clean_text, plain_spaces
from queuetune.traces.files.input_limits import MAX_RECORD_BYTES, check_bytes
from queuetune.traces.formats.format import Format
from queuetune.traces.formats.links import array_of
from queuetune.traces.formats.lsf import resources
from queuetune.traces.formats.lsf.dates import DATE, Stamp, stamp_of, with_years
from queuetune.traces.jobs.job_rows import JobRow, JobRows
from queuetune.traces.jobs.repeats import repeats_in
from queuetune.traces.tables.document import Document

EXPORT = "LSB_DISPLAY_YEAR=Y bacct -l -gpu -u all > bacct.txt"

_OPENING = re.compile(r"^ {0,8}Job <(\d+(?:\[\d+\])?)>,", re.MULTILINE)
_SUMMARY = "Accounting information about jobs that are"
_EVENT = re.compile(rf" *({DATE}): +(.*)", re.IGNORECASE)
_KINDS = (
    re.compile(r"Submitted"),
    re.compile(r"(\[\d+\] )?([Dd]ispatched|[Ss]tarted)"),
    re.compile(r"Completed|Done successfully|Exited"),
)
# LSF wraps a line anywhere, even within a word, and indents the rest by the width of a date.
_INDENT = re.compile(r" {26}| {21}| {10,}")


class _Event(NamedTuple):
    stamp: Stamp = Stamp()
    text: str = ""


def _recognises(document: Document) -> bool:
    head = plain_spaces(document.head)
    return _SUMMARY in head or bool(_OPENING.search(head) and ": Submitted from host" in head)


def _read(document: Document) -> JobRows:
    log = document.log
    log.noun = "line"
    rows, stamps = [], []
    for place, lines in _paragraphs(document):
        submit, start, end = _events(place, lines)
        if not end.text and re.search(r"Status <(DONE|EXIT)", lines[0]):
            log.skip("cut off", [place])
            continue
        rows.append(_row(place, lines, submit.text, start.text, end.text))
        stamps.append([submit.stamp, start.stamp, end.stamp])
    if not rows:
        raise InputError("The file lists no jobs. bacct lists them only with -l.")
    records, (submits, *later) = JobRows.from_rows(rows), np.array(stamps).transpose(1, 0, 2)
    submitted, starts, ends = with_years(records.job_id, submits, later, log)
    records = replace(
        records,
        submit_time=submitted,
        start=starts,
        end=ends,
        started=~np.isnan(starts),
        ended=~np.isnan(ends),
    )
    repeats = repeats_in(records)
    log.skip("duplicate", records.place[repeats])
    return records.take(~repeats)


def _paragraphs(document: Document) -> Iterator[tuple[int, list[str]]]:
    """Each job's lines, unwrapped, at the place of the first."""
    first = size = 0
    lines: list[list[str]] = []
    in_table = False
    with document.content.text() as text:
        for place, line in enumerate((plain_spaces(line.rstrip("\n")) for line in text), start=1):
            if _OPENING.match(line):
                if lines:
                    yield first, list(map("".join, lines))
                first, lines, size, in_table = place, [[line]], 0, False
            elif lines and line.strip():
                check_bytes(size := size + len(line), MAX_RECORD_BYTES, "One job's text")
                if not in_table and (indent := _INDENT.match(line)):
                    lines[-1].append(line[indent.end() :])
                else:
                    in_table = not _EVENT.match(line)
                    lines.append([line])
    if lines:
        yield first, list(map("".join, lines))


def _events(place: int, lines: list[str]) -> list[_Event]:
    """The submission, and the last start and end."""
    events = [_Event()] * len(_KINDS)
    for found in filter(None, map(_EVENT.match, lines)):
        for at, kind in enumerate(_KINDS):
            if kind.match(found[2]):
                try:
                    events[at] = _Event(stamp_of(found[1].lower()), found[2])
                except ValueError as error:
                    raise InputError(
                        f"Line {place}: this job's {quoted(found[1])} {error}. Mend or remove it."
                    ) from None
    return events


def _row(place: int, lines: list[str], submitted: str, started: str, ended: str) -> JobRow:
    job_id = lines[0].partition("<")[2].partition(">")[0]
    # The command is free text, and may hold anything that the other fields do.
    facts = lines[0].partition(" Command <")[0]
    where, _, effective = started.partition("Effective RES_REQ")
    # The slots that were allocated follow the tasks, and are more on an exclusive host.
    listed = where.partition("Execution")[0].rpartition("Allocated")[2]
    hosts, slots = resources.hosts_and_slots(re.findall(r"<([^<>]*)>", listed))
    requirement = effective or submitted.partition("Requested Resources")[2]
    option = _named("Requested GPU", submitted)
    gpus = (
        _allocated_gpus(lines)
        or resources.reserved_gpus(requirement, hosts, slots)
        or resources.asked_gpus(option, hosts, slots)
    )
    limit = re.search(r"RUNLIMIT\s*\n\s*(\d{1,9}(?:\.\d+)?) min", "\n".join(lines[1:]))
    return JobRow(
        place=place,
        job_id=job_id,
        gpus=gpus,
        gpu_type=resources.gpu_model(f"{option} {requirement}"),
        nodes=hosts,
        cpus=slots,
        memory=resources.reserved_memory(requirement, hosts, slots),
        time_limit=60 * float(limit[1]) if limit else math.nan,
        user=_named("User", facts),
        name=re.sub(r"\[[\d,:-]+\](%\d+)?$", "", _named("Job Name", facts)),
        account=_named("Project", facts),
        partition=_named("Queue", facts),
        array=array_of(job_id),
        preempted="TERM_PREEMPT" in ended,
    )


def _named(label: str, text: str) -> str:
    # An editor may have dropped a space at which a line was wrapped.
    found = re.search(rf", ?{label.replace(' ', ' ?')} ?<([^<>]*)>", text)
    return clean_text(found[1]) if found else ""


def _allocated_gpus(lines: list[str]) -> int:
    """From the table that -gpu adds. It names a host once, and its GPUs again for each task."""
    cards, host, column = set(), 0, None
    for line in lines:
        if header := re.match(r" *HOST +TASK +(?=(GPU_)?ID)", line):
            column = header.end()
        elif column and (card := re.match(r"\d+(?= )", line[column:])) and line[0] == " ":
            host += bool(line[:2].strip())
            cards.add((host, card[0]))
        else:
            column = None
    return len(cards)


FORMAT = Format("bacct", _recognises, _read, EXPORT, has_columns=False)
