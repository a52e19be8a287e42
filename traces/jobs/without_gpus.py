"""Jobs without GPUs. They are kept, since only a site knows which may run on its GPU nodes."""

from collections.abc import Collection

import numpy as np

from queuetune.base.arrays import Flags, Floats
from queuetune.simulator.model.job_fields import FIELDS, MIN_SECONDS
from queuetune.simulator.model.names import MAX_SECONDS
from queuetune.traces.cells.labels import among
from queuetune.traces.files import input_limits
from queuetune.traces.files.read_log import ReadLog
from queuetune.traces.jobs.job_rows import JobRows


def competitors(
    records: JobRows, rows: Flags, duration: Floats, clusters: Collection[str], log: ReadLog
) -> Flags:
    """Those of `rows` that held CPUs or memory on these clusters. A faulty one is just left out."""
    if not rows.any():
        return rows
    amounts = (FIELDS[name].where_valid(getattr(records, name)) for name in ("cpus", "memory"))
    rows = np.asarray(rows & np.any([np.isfinite(each) for each in amounts], axis=0), np.bool_)
    rows &= (duration >= MIN_SECONDS) & (duration <= MAX_SECONDS)
    rows &= np.isnan(records.noise) | np.isfinite(FIELDS["noise"].where_valid(records.noise))
    if clusters:
        rows &= among(records.cluster, {*clusters, ""})
    if rows.sum() > (most := input_limits.MAX_JOBS_WITHOUT_GPUS):
        warn_left_out(log, f"there are more than {most:,}")
        return np.zeros_like(rows)
    return rows


def warn_left_out(log: ReadLog, reason: str) -> None:
    log.warn(
        f"The jobs without GPUs are left out, because {reason}. To keep those that share the GPU "
        "nodes, take fewer with --partition or --since."
    )
