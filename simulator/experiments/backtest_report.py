"""How good the promises on a recorded history would have been."""

from collections.abc import Iterator
from typing import ClassVar, NamedTuple, TextIO

import numpy as np
from pydantic import PrivateAttr

from queuetune.base.arrays import Flags, Floats, Ints
from queuetune.base.spreadsheet import write_csv
from queuetune.base.value import Value
from queuetune.simulator.analysis import accuracy
from queuetune.simulator.analysis.stability import width_classes
from queuetune.simulator.model.lost_runs import recorded_ends
from queuetune.simulator.model.names import FIRST_DATE, LAST_DATE
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.wording import format_duration

_METHODS = {"on_limits": "On limits", "starts_at_once": "It starts at once"}
TOPICS = {
    "predicted_wait": "Predicted wait",
    "month": "Submitted in",
    "gpus": "GPU count",
    "wait": "Recorded wait",
    "preemption": "Preemptible",
}

_MONTH_DAYS = 30
_MOST_MONTHS = 36


class Promised(NamedTuple):
    """For each job, seconds from its submission."""

    wait: Floats
    jct: Floats
    p90_wait: Floats
    p90_jct: Floats

    def take(self, rows: Ints | Flags) -> "Promised":
        return Promised(*(column[rows] for column in self))


class Scores(Value):
    """Shares are from 0 to 1. In ratios, a time under ten minutes counts as ten minutes."""

    jobs: int
    jct_within_2x: float
    wait_within_2x: float
    typical_error: float
    """Half of the predicted finishes were off by no more than these seconds."""
    log_error: float
    """The mean of abs(ln((predicted + 600) / (actual + 600))), of JCTs in seconds."""
    coverage: float
    """The share that finished by the 90% time."""
    start_coverage: float
    """The share that started by the 90% start."""
    width: float
    """The median of the 90% JCT over the real one."""
    pinball: float
    """Lower for 90% times that are both safe and tight."""

    HEADINGS: ClassVar = ("Typical error", "90% time kept", "90% time ÷ real", "JCT within 2×")

    def cells(self) -> list[str]:
        """In the order of HEADINGS."""
        error = format_duration(self.typical_error)
        return [error, f"{self.coverage:.1%}", f"{self.width:,.1f}×", f"{self.jct_within_2x:.1%}"]


class Slice(Value):
    """Some of the scored jobs."""

    label: str
    scores: Scores
    baselines: dict[str, Scores]


class CalibrationPoint(Value):
    """Of the jobs that were given a time at this `level` of certainty, the share that kept it."""

    level: float
    finished: float
    started: float


class Backtest(Value):
    """Every job was predicted from its past alone. The later half of them is scored."""

    jobs: int
    gpus: int
    site: Site | None
    """The one given, or the last that was fitted. None if the GPUs were one pool throughout."""
    scores: Scores
    baselines: dict[str, Scores]
    """`on_limits` plays the queue with every job at its limit. `starts_at_once` has no wait."""
    by: dict[str, list[Slice]]
    """By `predicted_wait`, `month`, `gpus` and recorded `wait`; and by `preemption`, if some job
    is preemptible."""
    calibration: list[CalibrationPoint]
    notices: list[str]
    _workload: Workload = PrivateAttr()
    _promised: Promised = PrivateAttr()

    @property
    def summary(self) -> str:
        ours, limits = self.scores, self.baselines["on_limits"]
        return (
            f"Predicted finishes were typically off by {format_duration(ours.typical_error)}, "
            f"against {format_duration(limits.typical_error)} on time limits, and "
            f"{ours.coverage:.0%} of jobs ended by their 90% time. "
            f"{accuracy.width_words(ours.width)}"
        )

    @property
    def methods(self) -> dict[str, Scores]:
        """Ours and the baselines', by title."""
        return {"queuetune": self.scores} | {_METHODS[k]: v for k, v in self.baselines.items()}

    @property
    def times(self) -> dict[str, Floats]:
        """Each job's recorded and predicted times, on the trace's clock."""
        jobs, promised = self._workload, self._promised
        submit, start = jobs.submit_time, np.fmax(jobs.recorded_start, jobs.submit_time)
        names = ("predicted_start", "predicted_finish", "p90_start", "p90_finish")
        recorded = {"submit": submit, "start": start, "finish": start + _spans(jobs)}
        return recorded | {name: submit + x for name, x in zip(names, promised, strict=True)}

    def write_jobs(self, file: TextIO) -> None:
        """A CSV row for each job, the unscored earlier half too."""
        times = self.times
        columns = (column.tolist() for column in times.values())
        write_csv(file, ["job_id", *times], zip(self._workload.job_id, *columns, strict=True))


def report_backtest(
    workload: Workload,
    promised: Promised,
    baselines: dict[str, Promised],
    quantiles: dict[float, tuple[Floats, Floats]],
    *,
    preemptible: Flags,
    gpus: int,
    site: Site | None,
    notices: list[str],
) -> Backtest:
    """`quantiles` gives each job's predicted wait and JCT at some levels."""
    # A job that preemption cancelled has no finish to hold its promise against.
    scored = ~(workload.background | workload.cut_short)
    workload, promised = workload.take(scored), promised.take(scored)
    baselines = {name: other.take(scored) for name, other in baselines.items()}
    quantiles = {level: (x[scored], y[scored]) for level, (x, y) in quantiles.items()}
    wait = np.maximum(workload.recorded_start - workload.submit_time, 0)
    jct, later = wait + _spans(workload), np.arange(len(workload) // 2, len(workload))

    def part(label: str, rows: Ints) -> Slice:
        others = {name: _score(wait, jct, other, rows) for name, other in baselines.items()}
        return Slice(label=label, scores=_score(wait, jct, promised, rows), baselines=others)

    def parts(index: Ints, labels: list[str]) -> Iterator[Slice]:
        return (part(labels[at], later[index == at]) for at in np.unique(index))

    whole = part("", later)
    divisions = {
        "predicted_wait": accuracy.wait_classes(promised.wait[later]),
        "month": _months(workload.submit_time[later], workload.submit_time[0]),
        "gpus": width_classes(workload.gpus[later]),
        "wait": accuracy.wait_classes(wait[later]),
    }
    if (exposed := preemptible[scored][later]).any():
        divisions["preemption"] = exposed.astype(np.int64), ["no", "yes"]
    backtest = Backtest(
        jobs=len(workload),
        gpus=gpus,
        site=site,
        scores=whole.scores,
        baselines=whole.baselines,
        by={topic: list(parts(*division)) for topic, division in divisions.items()},
        calibration=[
            CalibrationPoint(
                level=level,
                finished=float(np.mean(jct[later] <= jcts[later])),
                started=float(np.mean(wait[later] <= waits[later])),
            )
            for level, (waits, jcts) in quantiles.items()
        ],
        notices=notices,
    )
    backtest._workload, backtest._promised = workload, promised
    return backtest


def _spans(jobs: Workload) -> Floats:
    """From each job's first start to the end of its last run."""
    return jobs.duration + (recorded_ends(jobs) - (jobs.recorded_start + jobs.duration))


def _score(wait: Floats, jct: Floats, promised: Promised, rows: Ints) -> Scores:
    wait, jct, promised = wait[rows], jct[rows], promised.take(rows)
    return Scores(
        jobs=len(rows),
        jct_within_2x=float(accuracy.within_2x(jct, promised.jct).mean()),
        wait_within_2x=float(accuracy.within_2x(wait, promised.wait).mean()),
        typical_error=accuracy.typical_error(jct, promised.jct),
        log_error=accuracy.log_error(promised.jct, jct),
        coverage=float(np.mean(jct <= promised.p90_jct)),
        start_coverage=float(np.mean(wait <= promised.p90_wait)),
        width=accuracy.width(jct, promised.p90_jct),
        pinball=accuracy.pinball(jct, promised.p90_jct),
    )


def _months(submit: Floats, origin: float) -> tuple[Ints, list[str]]:
    """Calendar months in UTC, or years if those are many. Without a calendar, spans of days."""
    if submit[0] > FIRST_DATE and submit[-1] < LAST_DATE:
        moments = submit.astype(np.int64).astype("datetime64[s]")
        months = moments.astype("datetime64[M]")
        if len(np.unique(months)) > _MOST_MONTHS:
            months = moments.astype("datetime64[Y]")
        found, index = np.unique(months, return_inverse=True)
        return index, [str(month) for month in found]
    days = (submit - origin) / 86_400
    span = _MONTH_DAYS * (1 + int((days[-1] - days[0]) / _MONTH_DAYS / _MOST_MONTHS))
    spans, index = np.unique((days // span).astype(np.int64), return_inverse=True)
    return index, [f"days {at * span + 1:,} to {(at + 1) * span:,}" for at in spans]
