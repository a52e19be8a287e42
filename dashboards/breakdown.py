"""What a configuration does to each kind of job: by queue, and by size and width."""

from dataclasses import dataclass

import numpy as np

from queuetune.base.arrays import Flags, Floats, Ints
from queuetune.simulator.experiments.timeline import Timeline
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.names import Target
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.wording import describe_jobs, describe_weights, has_queues

# Inclusive upper edges. One more class takes whatever lies above the last.
_SIZE_EDGES = (60, 600, 3600, 36_000, 360_000, 3_600_000)
_SIZE_LABELS = (
    "up to 1 min",
    "1 to 10 min",
    "10 to 60 min",
    "1 to 10 h",
    "10 to 100 h",
    "100 to 1,000 h",
    "over 1,000 h",
)
_WIDTH_EDGES = (1, 2, 4, 8, 16, 64)
# On a clock of dates, the shortest jobs round to no time at all.
_LEAST_JCT = 1e-6
SAME_WITHIN = 1.01
"""A JCT within this ratio of the baseline's counts as unchanged."""


@dataclass(frozen=True, eq=False)
class JobResults:
    """How each job fared under one policy."""

    jct: Floats
    """Infinite for a job that never finished."""
    prederr: Floats
    """NaN for a job that was not predicted."""
    prediction_weight: Floats


@dataclass(frozen=True, eq=False)
class Breakdown:
    """The searched jobs of a study under one configuration, and under the baselines."""

    config: Config
    gpus: Floats
    gpu_seconds: Floats
    queue: Ints
    results: JobResults
    baselines: dict[str, JobResults]
    timeline: Timeline
    target: Target | None = None
    site: Site | None = None


@dataclass(frozen=True)
class QueueRow:
    name: str
    takes: str
    gets: str
    jobs: int
    job_share: float
    work_share: float
    avg_jct: float | None
    avg_prederr: float | None


@dataclass(frozen=True)
class Gain:
    """The jobs of one size and width, and their average JCT."""

    jobs: int
    jct: float
    baseline_jct: float

    @property
    def speed_up(self) -> float:
        """Above 1 if the jobs finish sooner than under the baseline."""
        if self.jct == self.baseline_jct:
            return 1.0
        return max(self.baseline_jct, _LEAST_JCT) / max(self.jct, _LEAST_JCT)


@dataclass(frozen=True)
class GainTable:
    sooner: float
    """The share of jobs that finish sooner than under the baseline."""
    later: float
    widths: list[str]
    rows: dict[str, list[Gain | None]]
    """By size, then by width. None where there is no such job."""


def queue_rows(breakdown: Breakdown) -> list[QueueRow]:
    config, results = breakdown.config, breakdown.results
    if not has_queues(config, breakdown.site):
        return []
    rows, gets = [], describe_weights(config, breakdown.target, breakdown.site)
    for index, queue in enumerate(config.queues):
        member = breakdown.queue == index
        predicted = member & np.isfinite(results.prederr)
        weights = results.prediction_weight[predicted]
        work = breakdown.gpu_seconds[member].sum() / breakdown.gpu_seconds.sum()
        rows.append(
            QueueRow(
                name=queue.name,
                takes=describe_jobs(config, index),
                gets=gets[index],
                jobs=int(member.sum()),
                job_share=float(member.mean()),
                work_share=float(work),
                avg_jct=float(results.jct[member].mean()) if member.any() else None,
                avg_prederr=float(np.average(results.prederr[predicted], weights=weights))
                if predicted.any()
                else None,
            )
        )
    return rows


def gain_table(breakdown: Breakdown, baseline: str) -> GainTable:
    ours, theirs = breakdown.results.jct, breakdown.baselines[baseline].jct
    size_class = np.searchsorted(_SIZE_EDGES, breakdown.gpu_seconds)
    width_class = np.searchsorted(_WIDTH_EDGES, breakdown.gpus)
    columns = [width_class == found for found in np.unique(width_class)]

    def gain(member: Flags) -> Gain | None:
        if not member.any():
            return None
        return Gain(int(member.sum()), float(ours[member].mean()), float(theirs[member].mean()))

    return GainTable(
        sooner=float(np.mean(ours * SAME_WITHIN < theirs)),
        later=float(np.mean(theirs * SAME_WITHIN < ours)),
        widths=[_width_label(breakdown.gpus[column]) for column in columns],
        rows={
            _SIZE_LABELS[found]: [gain(column & (size_class == found)) for column in columns]
            for found in np.unique(size_class)
        },
    )


def _width_label(gpus: Floats) -> str:
    low, high = gpus.min(), gpus.max()
    span = f"{low:g}" if low == high else f"{low:g}–{high:g}"
    return f"{span} GPU{'s' if high > 1 else ''}"
