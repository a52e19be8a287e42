"""Writing native traces and curves, so that reading them gives the same numbers again."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TextIO

import numpy as np

from queuetune.base.files import writing
from queuetune.base.spreadsheet import write_csv
from queuetune.simulator.model.job_fields import FIELDS
from queuetune.simulator.model.speedups import Speedups
from queuetune.simulator.model.workload import Workload
from queuetune.traces.jobs.trace import Trace, workload_of

Destination = Path | str | TextIO


def write_trace(workload: Workload | Trace, file: Destination) -> None:
    """Write a native trace, without the columns that are unknown for every job."""
    workload = workload_of(workload)
    columns = {name: x for name, x in workload.columns().items() if FIELDS[name].in_files}
    # Either length follows from the other; keep the one that gives both to the last digit.
    by_duration = np.array_equal(workload.duration * workload.speedup, workload.work)
    del columns["work" if by_duration else "duration"]
    cells = {
        name: column.tolist() if column.dtype == object else list(map(_plain, column.tolist()))
        for name, column in columns.items()
        if workload.has(name)
    }
    if workload.has("background") or workload.has("cut_short"):
        unscored = np.where(workload.cut_short, "running", "background")
        scored = np.where(workload.cut_short, "preempted", "ended")
        cells["state"] = np.where(workload.background, unscored, scored).tolist()
    with _opened(file) as stream:
        write_csv(stream, list(cells), zip(*cells.values(), strict=True))


def write_speedups(speedups: Speedups, file: Destination) -> None:
    """Write curves as CSV with `model, gpus, speedup`."""
    rows = (
        (model, gpus, _plain(speedup))
        for model, curve in speedups.items()
        for gpus, speedup in enumerate(curve, start=1)
    )
    with _opened(file) as stream:
        write_csv(stream, ("model", "gpus", "speedup"), rows)


def _plain(number: float) -> float:
    return int(number) if number.is_integer() else number


def _opened(file: Destination) -> AbstractContextManager[TextIO]:
    return writing(file) if isinstance(file, Path | str) else nullcontext(file)
