"""The runs of a recorded job that were preempted. `lost_runs` holds them as text."""

import re
from collections.abc import Iterable

import numpy as np

from queuetune.base.arrays import Floats
from queuetune.simulator.model.workload import Workload

LostRun = tuple[float, float]
"""The seconds that it ran, and those from its end until the next run began."""
_RUN = re.compile(r"(\d{1,12}(?:\.\d+)?)\+(\d{1,12}(?:\.\d+)?)", re.ASCII)


def as_text(runs: Iterable[LostRun]) -> str:
    return ",".join(f"{round(ran, 3):.15g}+{round(gap, 3):.15g}" for ran, gap in runs)


def runs_in(text: str) -> list[LostRun]:
    return [(float(ran), float(gap)) for ran, gap in _RUN.findall(text)]


def last_starts(jobs: Workload) -> Floats:
    """When each job's last run began; NaN if it has no recorded start."""
    starts = jobs.recorded_start.copy()
    for row in np.flatnonzero(jobs.lost_runs != ""):
        starts[row] += sum(map(sum, runs_in(jobs.lost_runs[row])))
    return starts


def recorded_ends(jobs: Workload) -> Floats:
    return last_starts(jobs) + jobs.duration


def run_by_run(jobs: Workload) -> Workload:
    """A row for each recorded run. A job's later runs are background, and start at once."""
    if not jobs.has("lost_runs"):
        return jobs
    owners, delays, lengths, last = [], [], [], []
    for row, (text, start) in enumerate(zip(jobs.lost_runs, jobs.recorded_start, strict=True)):
        delay, lost = 0.0, runs_in(text) if text and start == start else []
        for ran, gap in (*lost, (jobs.duration[row], None)):
            owners.append(row)
            delays.append(delay)
            lengths.append(max(ran, 1e-3))
            last.append(gap is None)
            delay += ran + (gap or 0)
    columns = jobs.take(np.array(owners)).columns()
    later, start = np.diff(owners, prepend=-1) == 0, columns["recorded_start"] + delays
    columns |= {
        "submit_time": np.where(later, start, columns["submit_time"]),
        "recorded_start": start,
        "work": columns["work"] * lengths / columns["duration"],
        "duration": np.array(lengths),
        "background": columns["background"] | later,
        "cut_short": columns["cut_short"] | ~np.array(last),
        "time_held": np.where(later, np.nan, columns["time_held"]),
        "lost_runs": np.full(len(owners), "", object),
    }
    order = np.argsort(columns["submit_time"], kind="stable")
    return Workload(**{name: x[order] for name, x in columns.items()}, speedups=jobs.speedups)
