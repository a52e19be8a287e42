"""What Slurm's text and JSON exports share."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from queuetune.base.amounts import mebibytes_in
from queuetune.base.arrays import Ints
from queuetune.traces.cells.labels import clean_text
from queuetune.traces.cells.numbers import MISSING, fold
from queuetune.traces.files.read_log import ReadLog
from queuetune.traces.formats.links import dependency_ids, throttle_in
from queuetune.traces.jobs.job_rows import Gpus, JobRows, total_gpus
from queuetune.traces.jobs.read_options import ReadOptions
from queuetune.traces.jobs.repeats import repeats_in
from queuetune.traces.tables.document import Document

SACCT_FIELDS = (
    "JobID,Cluster,User,Account,Partition,QOS,Priority,State,Submit,Eligible,Start,End,"
    "ElapsedRaw,TimelimitRaw,NNodes,AllocTRES,Reservation,JobName"
)
EXPORT = (
    "TZ=UTC SLURM_TIME_FORMAT=standard sacct -a -X -D -P -S now-90days -E now "
    f"-o {SACCT_FIELDS} > sacct.txt"
)
CUT_OFF = "is cut off, because the column is too narrow. Export with -P."
_OTHER_ACCELERATOR = re.compile(
    r"(?!gpu(mem|util)).*(gpu|[tnxi]pu|gaudi|dcu|mlu|fpga|accel|neuron).*"
)
# Slurm numbers its built-in resources from 1, and a site's own from here.
_FIRST_SITE_ID = 1001


def count_gpus(
    resources: Iterable[tuple[str, float]], log: ReadLog, also: Sequence[str] = ()
) -> Gpus:
    """From generic resources such as `gpu` and `gpu:a100`. The untyped one includes the rest."""
    counts = dict(resources)
    if any(re.match(r"gpu:.*\dg\.\d+gb", name) for name in counts):
        log.assume("Each MIG slice counts as one GPU.")
    names = {"gpu", *(name.lower().removeprefix("gres/") for name in also)}
    # A typed name is part of its untyped one.
    names = {name for name in names if name.partition(":")[0] not in names - {name}}
    if counts.keys() & {"shard", "mps"} - names:
        log.warn("Shares of a GPU (gres/shard, gres/mps) are not counted.")
    parts = []
    for name in names:
        typed = total_gpus(
            Gpus(count, clean_text(other.partition(":")[2]).lower())
            for other, count in counts.items()
            if other.startswith(f"{name}:")
        )
        amount = counts.get(name, typed.amount)
        # Accounting may track only some of the types.
        parts.append(Gpus(amount, typed.type if typed.amount >= amount else ""))
    for name, count in counts.items():
        if count and name.partition(":")[0] not in names and _OTHER_ACCELERATOR.fullmatch(name):
            log.left_out(f"gres/{name.partition(':')[0]}")
    return total_gpus(parts)


def tres_gpus(text: str, log: ReadLog, also: Sequence[str] = ()) -> Gpus:
    """From `cpu=8,gres/gpu=2`, or from the database's `1=8,1001=2` if `also` has the GPU's id."""
    if (text := fold(text)) in MISSING:
        return Gpus(0)
    # Names are sorted, so a cut does no harm once it comes after every GPU.
    if text.endswith("+") and not re.search(r"gres/gpu=\d+,|(^|,)(mem|node)", text):
        raise ValueError(CUT_OFF)
    if "=" not in text:
        raise ValueError("is not a list such as cpu=8,gres/gpu=2")
    found = re.findall(r'(?:^|[,"]) ?(?:gres/([^=,]+)|(\d{4}))=([^,"]*)', text.rstrip("+"))
    counts = []
    for name, number, count in found:
        if re.fullmatch(r"[0-9]+(\.[0-9]+)?", count):
            counts.append((name or number, float(count)))
        elif re.match(r"gpu(:|$)", name) or number in also:
            raise ValueError("has no readable number of GPUs")
    ids = [name for name, _ in counts if name.isdecimal() and int(name) >= _FIRST_SITE_ID]
    if ids and not any(map(str.isdecimal, also)):
        log.warn(
            f"Resources are given by number, such as {ids[0]}. Find the id of gres/gpu with "
            f"`sacctmgr show tres`, and name it as in --gpu-resource {ids[0]}."
        )
    return count_gpus(counts, log, also)


def _tres_count(name_or_id: str, text: str) -> float:
    found = re.search(rf"(?:^|,) ?(?:{name_or_id})=(\d+)(?![\d+k.])", text)
    return float(found[1]) if found else math.nan


tres_nodes, tres_cpus = partial(_tres_count, "node|4"), partial(_tres_count, "cpu|1")


def tres_memory(text: str) -> float:
    """MiB, for the whole job."""
    found = re.search(r'(?:^|[,"]) ?(?:mem|2)=([^,"]+)', text)
    return (found and mebibytes_in(found[1])) or math.nan


def gres_gpus(text: str) -> Gpus:
    """From `gpu`, `gpu:4`, `gpu:v100:4` or `PER_NODE:gpu:8`."""
    if text.endswith("+"):
        raise ValueError(CUT_OFF)
    found = re.findall(r"(?:^|[,:/])gpu(?::([a-z][^:,]*))?(?::([0-9]+))?(?=$|[,(])", fold(text))
    return total_gpus(Gpus(float(count or 1), clean_text(model)) for model, count in found)


def submitted_throttle(line: str) -> float:
    return throttle_in(_option(line, "a", "array"))


def submitted_after(line: str) -> str:
    """Accounting keeps dependencies only in the command that submitted the job."""
    text = _option(line, "d", "dependency")
    return dependency_ids(text) if text.startswith("after") else ""


def _option(line: str, short: str, long: str) -> str:
    found = re.search(rf"""\s(?:-{short} ?|--{long}[ =])['"]?([\w:,?%+-]+)""", line)
    return found[1] if found else ""


def finish_records(records: JobRows, wholes: Mapping[int, str], document: Document) -> JobRows:
    """One row for each run. `wholes` has the id of the heterogeneous job that a row is part of."""
    log, repeats = document.log, repeats_in(records)
    log.skip("duplicate", records.place[repeats])
    parts = np.array([row for row in wholes if records.started[row] and not repeats[row]], np.int64)
    ids = [f"{wholes[row]} {records.cluster[row]} {records.start[row]}" for row in parts]
    _, first, whole = np.unique(ids, return_index=True, return_inverse=True)
    if len(parts):
        records = _with_parts_added(records, parts, first, whole)
    merged = np.delete(parts, first)
    log.skip("added to its heterogeneous job", records.place[merged])
    keep = ~repeats
    keep[merged] = False
    records = records if keep.all() else records.take(keep)
    _warn_of_narrow_export(records, document.options, log)
    return records


def _with_parts_added(records: JobRows, parts: Ints, first: Ints, whole: Ints) -> JobRows:
    """`whole` numbers the job of each of the rows `parts`, and `first` has each job's first."""
    sums = {name: getattr(records, name).copy() for name in ("gpus", "cpus", "memory", "nodes")}
    # A job's nodes are those that share its GPUs, if it has any.
    counts = (records.gpus[parts] > 0) | (np.bincount(whole, records.gpus[parts]) == 0)[whole]
    for name, column in sums.items():
        amounts = np.where(counts | (name != "nodes"), column[parts], 0)
        column[parts[first]] = np.bincount(whole, amounts)
    held = [Gpus(0)] * len(first)
    for row, job in zip(parts, whole, strict=True):
        held[job] = total_gpus([held[job], Gpus(records.gpus[row], records.gpu_type[row])])
    types = records.gpu_type.copy()
    types[parts[first]] = [each.type for each in held]
    return replace(records, gpu_type=types, **sums)


def _warn_of_narrow_export(records: JobRows, options: ReadOptions, log: ReadLog) -> None:
    if not records.started.any():
        return
    if not (records.gpus > 0).any() and not options.gpus_per_node:
        if not any("--gpu-resource" in warning for warning in log.warnings):
            log.warn(
                "No job shows a GPU. If they did use GPUs, Slurm is not recording them: add "
                "gres/gpu to AccountingStorageTRES in slurm.conf."
            )
        return
    if records.user[0] and (records.user == records.user[0]).all():
        log.warn("All jobs are one user's. sacct shows the others only with -a.")
    latest_ends = records.end[records.started & np.isfinite(records.end)]
    if len(latest_ends) and np.ptp(latest_ends) < 86400:
        log.warn("All jobs ended within one day. sacct shows earlier days only with -S.")
    earliest = np.nanmin(records.start, initial=np.inf)
    clipped = (records.start == earliest) & (records.submit_time < earliest)
    if clipped.sum() > 1 and earliest % 3600 == 0:
        log.warn(
            "Several jobs start just as the export does. sacct -T shortens jobs: leave it out."
        )
