"""What one node has for jobs, from its line in slurm.conf, scontrol or sinfo."""

import math
import re
from collections import Counter
from typing import NamedTuple

from queuetune.traces.sites.slurm.hostlists import Hostlists
from queuetune.traces.sites.slurm.rows import Row

_GPUS = re.compile(r"gpu(?::(?!\d+$)([^:]+))?(?::(\d{1,7}))?")


class Hardware(NamedTuple):
    gpus: list[tuple[str | None, int]]
    """Each type, and its count."""
    cpus: float | None
    """Without those that are kept for the system, as is `memory`."""
    memory: float | None
    other_gres: list[str]
    features: list[str]
    weight: float
    uneven: bool
    """Whether sinfo has put it in one row with nodes of other sizes."""


def hardware_of(row: Row, gres_conf_type: str, lists: Hostlists) -> Hardware:
    counts, others = Counter[str | None](), []
    for entry in re.sub(r"\([^()]*+(\)|$)", "", row["Gres"]).lower().split(","):
        found = _GPUS.fullmatch(entry := entry.strip())
        # sinfo always prints a count, unless its column is too narrow.
        if found and (found[2] or "nodename" in row.cells):
            counts[found[1] or gres_conf_type or None] += int(found[2] or 1)
        elif entry.partition(":")[0] == "gpu" and "no_consume" not in entry:
            raise row.refuse("Gres", "a whole list such as gpu:a100:4")
        elif entry:
            others.append(entry.partition(":")[0])
    uneven = {name for name in ("cpus", "memory", "weight") if row[name].endswith("+")}
    row = Row({key: x for key, x in row.cells.items() if key not in uneven}, row.where)
    # Slurm takes a node whose memory is not given to have 1 MiB.
    memory = row.number("RealMemory") or row.number("Memory") or 1
    cpus = _cpus(row, lists)
    return Hardware(
        [(kind, count) for kind, count in counts.items() if count],
        cpus,
        max(memory - (row.number("MemSpecLimit") or 0), 1) if memory > 1 else None,
        others,
        row.words("Feature") + row.words("Features") + row.words("AvailableFeatures"),
        row.number("Weight") or 1,
        ("cpus" in uneven and not cpus) or ("memory" in uneven and memory == 1),
    )


def _cpus(row: Row, lists: Hostlists) -> float | None:
    """As Slurm counts them, and so as a history does: threads, unless CPUs= gives the cores."""
    if usable := row.number("CPUEfctv"):
        return usable
    boards, threads = row.number("Boards") or 1, row.number("ThreadsPerCore") or 1
    sockets = row.number("Sockets") or boards * (row.number("SocketsPerBoard") or 1)
    cores = sockets * (row.number("CoresPerSocket") or 1)
    cpus = row.number("CPUTot") or row.number("CPUs") or row.number("Procs")
    if not cpus and (cores * threads == 1 or "nodename" not in row.cells):
        return None
    cpus = cpus or cores * threads
    a_core = 1 if cpus == cores else threads
    kept = row.number("CoreSpecCount") or 0
    if row["CpuSpecList"]:
        kept = math.ceil(len(lists.expand(f"[{row['CpuSpecList']}]", row.where)) / a_core)
    return max(cpus - kept * a_core, 1)
