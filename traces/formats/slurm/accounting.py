"""What Slurm's text and JSON exports share."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from queuetune.base.arrays import Flags, Ints, Texts
from queuetune.traces.cells.labels import clean_text
from queuetune.traces.cells.numbers import MISSING, fold
from queuetune.traces.files.read_log import ReadLog
from queuetune.traces.formats.links import dependency_ids, throttle_in
from queuetune.traces.jobs.job_rows import Gpus, JobRows, total_gpus
from queuetune.traces.jobs.read_options import ReadOptions
from queuetune.traces.tables.document import Document

SACCT_FIELDS = (
    "JobID,Cluster,User,Account,Partition,QOS,Priority,State,Submit,Eligible,Start,End,"
    "ElapsedRaw,TimelimitRaw,NNodes,AllocTRES,JobName"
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
        parts.append(Gpus(counts.get(name, typed.amount), typed.type))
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
    log, repeats = document.log, _repeats(records)
    log.skip("duplicate", records.place[repeats])
    parts = np.array([row for row in wholes if records.started[row] and not repeats[row]], np.int64)
    ids = [f"{wholes[row]} {records.cluster[row]} {records.start[row]}" for row in parts]
    _, first, whole = np.unique(ids, return_index=True, return_inverse=True)
    gpus, cpus, nodes = records.gpus.copy(), records.cpus.copy(), records.nodes.copy()
    cpus[parts[first]] = np.bincount(whole, records.cpus[parts])
    gpus[parts[first]] = np.bincount(whole, records.gpus[parts])
    with_gpus = (records.gpus[parts] > 0) | ~(records.gpus > 0).any()
    nodes[parts[first]] = np.bincount(whole, np.where(with_gpus, records.nodes[parts], 0))
    merged = np.delete(parts, first)
    log.skip("added to its heterogeneous job", records.place[merged])
    keep = ~repeats
    keep[merged] = False
    records = replace(records, gpus=gpus, cpus=cpus, nodes=nodes)
    records = records if keep.all() else records.take(keep)
    _warn_of_narrow_export(records, document.options, log)
    return records


def _repeats(records: JobRows) -> Flags:
    """Joined exports repeat the jobs alive at a boundary. The copy that knows most stays."""
    repeats = np.zeros(len(records.place), dtype=np.bool_)
    ids = _codes(records.job_id)
    rows = np.flatnonzero((np.bincount(ids)[ids] > 1) & (records.job_id != ""))
    submit, start, duration = (
        np.nan_to_num(times[rows])
        for times in (records.submit_time, records.start, records.duration)
    )
    identity = [ids[rows], _codes(records.cluster[rows]), submit, start]
    order = np.lexsort([duration, records.ended[rows], *identity])
    same_as_next = np.logical_and.reduce([part[order][:-1] == part[order][1:] for part in identity])
    repeats[rows[order][:-1][same_as_next]] = True
    return repeats


def _codes(texts: Texts) -> Ints:
    return np.asarray(pa.array(texts, pa.large_string()).dictionary_encode().indices, np.int64)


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
