"""PBS Professional, OpenPBS and Torque: accounting logs, and `qstat` as JSON."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from queuetune.base.amounts import mebibytes_in
from queuetune.base.durations import seconds_in
from queuetune.base.errors import InputError
from queuetune.traces.cells.labels import clean_text
from queuetune.traces.cells.numbers import fold
from queuetune.traces.files.read_log import ReadLog
from queuetune.traces.formats.format import Format
from queuetune.traces.formats.links import array_of, dependency_ids, throttle_in
from queuetune.traces.jobs.job_rows import JobRow, JobRows
from queuetune.traces.jobs.running import LOST_END
from queuetune.traces.tables.document import Document
from queuetune.traces.tables.json_records import Node

EXPORT = "cat $PBS_HOME/server_priv/accounting/2* > pbs.log"
QSTAT_EXPORT = "qstat -x -t -f -F json > qstat.json"

_LINE = re.compile(r"\d\d/\d\d/\d{4} \d\d:\d\d:\d\d;([A-Za-z]);([^;\s]*);(?=[\w.]+=|\s*$)")
_ATTRIBUTE = re.compile(r"""(?<!\S)([\w.-]+)=(?:"([^"]*)"|(\S*))""")
_GPU_NAMES = ("ngpus", "gpus", "gpu", "ngpu")
_ENDED_STATES = ("F", "X", "C")
_UNSTARTED_STATES = ("Q", "H", "W", "T", "M")


def _read_log(document: Document) -> JobRows:
    log = document.log
    log.noun = "line"
    runs: dict[tuple[str, float], JobRow] = {}
    for kind, job_id, job in _log_entries(document):
        row = _row(job_id, job, document)
        if kind != "S" and math.isnan(row.end):
            row = row.replace(end=row.start + row.duration)
        # S opens a run, and E or R (a rerun) closes it.
        run = job_id, np.nan_to_num(row.start)
        if (earlier := runs.get(run)) and (kind == "S" or not math.isnan(earlier.end)):
            log.skip("duplicate", [row.place])
        elif kind != "S" and math.isnan(row.end):
            log.skip("cut off", [row.place])
        else:
            runs[run] = row
    rows = []
    ends: dict[tuple[str, float], float] = {}
    last_runs = {(row.job_id, row.submit_time): row for row in runs.values()}
    for row in runs.values():
        if math.isnan(row.end) and row is not last_runs[row.job_id, row.submit_time]:
            log.skip(LOST_END, [row.place])
            continue
        # Until a rerun became eligible, the job was running and not held.
        ended = ends.get((row.job_id, row.submit_time))
        rows.append(row if ended is None else row.replace(eligible=ended, time_held=0.0))
        ends[row.job_id, row.submit_time] = row.end
    return _without_array_parents(rows, log)


def _log_entries(document: Document) -> Iterator[tuple[str, str, Node]]:
    with document.content.text() as text:
        for place, line in enumerate(text, start=1):
            entry = _LINE.search(line[:500])
            if entry and entry[1] in "SER":
                job: dict[str, object] = {}
                groups: dict[str, dict[str, str]] = {"Resource_List": {}, "resources_used": {}}
                for name, in_quotes, bare in _ATTRIBUTE.findall(line[entry.end() :]):
                    group, _, member = name.partition(".")
                    (groups.get(group, job))[member or name] = in_quotes or bare
                yield entry[1], entry[2], Node(job | groups, place, noun="line")
            elif line.strip():
                document.log.skip("neither a start nor an end", [place])


def _read_qstat(document: Document) -> JobRows:
    if not document.has_records_with("id", "job"):
        raise InputError(
            "The listing has no jobs. PBS keeps ended ones if job_history_enable is set."
        )
    jobs: dict[str, JobRow] = {}
    for record in document.records:
        job, state = record["job"], record["job"]["job_state"].word().upper()
        row = _row(record["id"].text(), job, document)
        start = math.nan if state in _UNSTARTED_STATES else job["stime"].instant()
        used = _length(job["resources_used"]["walltime"])
        end = math.nan
        if state in _ENDED_STATES or (state in ("", "E") and job["Exit_status"].text()):
            end = (job["obittime"] or job["mtime"]).instant()
            end = start + used if math.isnan(end) else end
        if earlier := jobs.pop(row.job_id, None):
            document.log.skip("duplicate", [earlier.place])
        jobs[row.job_id] = row.replace(start=start, end=end, duration=used)
    # The members of a JSON object have no order, so ids settle ties.
    rows = sorted(jobs.values(), key=lambda row: (len(row.job_id), row.job_id))
    return _without_array_parents(rows, document.log)


def _row(job_id: str, job: Node, document: Document) -> JobRow:
    """The log and qstat have other names for some attributes."""
    asked = job["Resource_List"]
    start, end = (job["start"] or job["stime"]).instant(), job["end"].instant()
    throttle = throttle_in((job["array_indices_submitted"] or job["array_indices"]).text())
    project = job["project"].text().replace("_pbs_project_default", "")
    cpus = _cpus(job)
    return JobRow(
        place=job.place,
        job_id=clean_text(job_id),
        submit_time=(job["ctime"] or job["qtime"]).instant(),
        gpus=_gpus(job, document),
        start=start,
        end=end,
        # After a rerun, the time used may include the earlier runs.
        duration=float(np.fmin(_length(job["resources_used"]["walltime"]), np.abs(end - start))),
        eligible=job["etime"].instant(),
        time_limit=_length(asked["walltime"]),
        user=(job["user"] or job["euser"] or job["Job_Owner"]).text().partition("@")[0],
        name=(job["jobname"] or job["Job_Name"]).text(),
        partition=job["queue"].text(),
        cluster=_server(job_id),
        account=(job["account"] or job["Account_Name"]).text() or project,
        gpu_type=(asked["gpu_type"] or asked["gpu_model"]).text().lower(),
        nodes=_hosts(job) or asked["nodect"].number(),
        cpus=cpus,
        memory=_memory(asked, cpus),
        priority=job["Priority"].number(low=-1e9),
        array=array_of(job_id),
        array_throttle=job["max_run_subjobs"].number(throttle),
        after=dependency_ids(job["depend"].text()),
    )


def _server(job_id: str) -> str:
    """From `12.head` or `12.head.example.org`."""
    found = re.match(r"[^.]*\.([A-Za-z][\w-]{0,62})", job_id)
    return found[1].lower() if found else ""


def _length(node: Node) -> float:
    if not node.text():
        return math.nan
    seconds = seconds_in(node.text(), pair_unit=60)
    return node.refuse("a time such as 01:30:00") if seconds is None else seconds


def _hosts(job: Node) -> int:
    """`nodect` counts chunks, and several may share a host."""
    return len(set(re.findall(r"(?:^|\+)([^/+]+)/", str(job["exec_host"].value or ""))))


def _gpus(job: Node, document: Document) -> float:
    asked, names = job["Resource_List"], (*document.options.gpu_resources, *_GPU_NAMES)
    if whole_job := next(filter(None, (asked[name].number(0) for name in names)), 0):
        return whole_job
    gpus = _in_chunks(asked, names)
    for name in [] if gpus else asked.names():
        if "gpu" in name.lower() and re.fullmatch(r"[1-9]\d*", asked[name].text()):
            document.log.left_out(name)
    return gpus or str(job["exec_gpus"].value or "").count("-gpu/")


def _cpus(job: Node) -> float:
    asked = job["Resource_List"]
    if whole_job := asked["ncpus"] or asked["procs"]:
        return whole_job.number_if_any()
    return _in_chunks(asked, ("ncpus", "ppn")) or job["resources_used"]["ncpus"].number_if_any()


def _memory(asked: Node, cpus: float) -> float:
    """Torque's pmem is for each CPU."""
    whole_job, each = (_size(str(asked[name].value)) for name in ("mem", "pmem"))
    return whole_job or _in_chunks(asked, ("mem",), _size) or each * cpus or math.nan


def _size(text: str) -> float:
    """MiB, or 0. PBS counts bytes, or words of eight."""
    text = fold(text)
    amount = mebibytes_in(f"{text.removesuffix('w').removesuffix('b')}b") or 0
    return amount * (8 if text.endswith("w") else 1)


def _whole_number(text: str) -> float:
    return float(re.split(r"\D", text)[0])


def _in_chunks(
    asked: Node, names: Sequence[str], read: Callable[[str], float] = _whole_number
) -> float:
    """The sum over such as 2:ncpus=8:ngpus=4+1:ngpus=1, or Torque's 2:ppn=8:gpus=4."""
    total = 0.0
    for chunk in str((asked["select"] or asked["nodes"]).value or "").split("+"):
        count = re.match(r"\d+(?=:)", chunk)
        amounts = dict(re.findall(r"\b(\w+)=(\d[\w.]*)", chunk))
        each = next((read(amounts[name]) for name in names if name in amounts), 0)
        total += each * (float(count[0]) if count else 1)
    return total


def _without_array_parents(rows: list[JobRow], log: ReadLog) -> JobRows:
    """The parent, `12[]`, spans all of its tasks, and alone has their throttle."""
    parents = [row for row in rows if "[]" in row.job_id]
    jobs = [row for row in rows if "[]" not in row.job_id]
    throttles = {parent.array: parent.array_throttle for parent in parents}
    log.skip("array of jobs", [parent.place for parent in parents])
    if throttles.keys() - {job.array for job in jobs}:
        log.warn("Some job arrays are listed without their tasks. qstat shows those only with -t.")
    inherited = [throttles.get(job.array, job.array_throttle) for job in jobs]
    return replace(JobRows.from_rows(jobs), array_throttle=np.array(inherited))


def _is_log(document: Document) -> bool:
    return any(entry[2] for entry in _LINE.finditer(document.head))


def _is_qstat(document: Document) -> bool:
    by_id = document.record_keys == ["id", "job"] and '"job_state"' in document.content.head
    return by_id or document.has_records_with("pbs_version")


FORMATS = (
    Format("pbs", _is_log, _read_log, EXPORT, has_columns=False),
    Format("pbs-json", _is_qstat, _read_qstat, QSTAT_EXPORT, has_columns=False),
)
