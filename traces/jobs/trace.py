"""A workload with the account of how it was read."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pydantic import Field

from queuetune.base.arrays import Floats, Texts
from queuetune.base.errors import InputError
from queuetune.base.value import Value
from queuetune.base.words import listed
from queuetune.simulator.model.lost_runs import run_by_run, runs_in
from queuetune.simulator.model.pooling import pooling_warnings
from queuetune.simulator.model.workload import Workload
from queuetune.traces.cells.dates import format_date
from queuetune.traces.files.read_log import ReadLog
from queuetune.traces.jobs.read_options import ReadOptions

# Each band's label, by the most that it holds.
_WIDTHS = {0.999: "part of a GPU", 1: "1 GPU", 2: "2 GPUs"} | {
    2 * half: f"{half + 1}–{2 * half} GPUs" for half in (2**power for power in range(1, 20))
}
_SIZES = {
    600: "up to 10 GPU-minutes",
    3600: "up to 1 GPU-hour",
    8 * 3600: "up to 8 GPU-hours",
    2 * 86400: "up to 2 GPU-days",
    14 * 86400: "up to 14 GPU-days",
    math.inf: "larger",
}
_GROUPS_SHOWN = 20


class Band(Value):
    """The jobs in one range of widths or sizes."""

    label: str
    jobs: int
    gpu_seconds: float


class RecordedWaits(Value):
    """Seconds from arrival to the real start."""

    jobs: int
    mean: float
    median: float
    p90: float
    longest: float


class ColumnUse(Value):
    """Where a field was read from."""

    column: str
    unit: str | None
    """What its bare numbers were taken to count, such as `minutes`."""


class TraceSummary(Value):
    """All that `inspect` says."""

    format: str
    jobs: int
    """Those that are scored. So are the jobs of every other figure, but for the load and peak."""
    gpu_seconds: float
    span_seconds: float
    """From the first submit time to the last, even where jobs are replayed from later."""
    first_submit: str
    last_submit: str
    skipped: dict[str, int]
    """How many rows did not become GPU jobs, by reason."""
    skipped_at: dict[str, str]
    """Where the first few of them are."""
    users: int
    partitions: dict[str, int]
    """The jobs of the busiest partitions."""
    jobs_with_limits: int
    median_limit_used: float | None
    """Run time over time limit."""
    widest_job: float
    mean_gpus: float | None
    """The GPUs that the jobs would keep busy over their span."""
    peak_gpus: float | None
    """The most GPUs in use at once, where the trace records starts."""
    suggested_gpus: int
    """The size that the file states, else the peak, else that at which the offered load is 85%."""
    gpus: int
    """The size of the cluster that `offered_load` refers to: as given, else as suggested."""
    offered_load: float | None
    widths: tuple[Band, ...]
    sizes: tuple[Band, ...]
    assumptions: tuple[str, ...]
    warnings: tuple[str, ...]
    stated_gpus: float | None = None
    """The size of the cluster, if the file gives it."""
    waits: RecordedWaits | None = None
    accounts: dict[str, int] = Field(default_factory=dict)
    """As `partitions`, like the next two."""
    gpu_types: dict[str, int] = Field(default_factory=dict)
    clusters: dict[str, int] = Field(default_factory=dict)
    arrays: int = 0
    jobs_with_dependencies: int = 0
    running_jobs: int = 0
    """Jobs that had not ended. They hold GPUs, but are not scored."""
    running_gpu_seconds: float = 0
    jobs_without_gpus: int = 0
    """Those of the rows with no GPU that hold CPUs or memory on a site. They are not scored."""
    preempted_jobs: int = 0
    lost_gpu_seconds: float = 0
    """Of preempted runs that were begun again. They are not part of `gpu_seconds`."""
    header: tuple[str, ...] = ()
    """The file's column names."""
    read_as: dict[str, ColumnUse] = Field(default_factory=dict)
    read_with: dict[str, Any] = Field(default_factory=dict)
    """The options that were given, which tell two readings of one file apart."""


@dataclass(frozen=True)
class Trace:
    """`Trace(workload)` describes a workload that came from no file."""

    workload: Workload
    format: str = "native"
    log: ReadLog = field(default_factory=ReadLog)
    submit_range: tuple[float, float] | None = None
    partition: Texts | None = None
    """Each GPU job's partition, or its queue where there are no partitions."""
    clusters: Counter[str] = field(default_factory=Counter)
    stints: Floats | None = None
    """Rows of start, end and GPUs, where some jobs did not run in one piece."""
    stated_gpus: float | None = None
    options: ReadOptions = field(default_factory=ReadOptions)

    @property
    def notices(self) -> list[str]:
        """What a user should see before trusting a result."""
        skipped = [f"Skipped rows: {self.log.describe_skipped()}."] if self.log.skipped else []
        if skipped and (others := self._jobs_without_gpus):
            skipped[0] += f" Jobs without GPUs ({others:,}) still hold CPUs and memory on a site."
        return [*skipped, *self.log.assumptions, *self.log.warnings]

    @property
    def _jobs_without_gpus(self) -> int:
        return int(np.count_nonzero(self.workload.gpus == 0))

    def summary(self, gpus: int | None = None) -> TraceSummary:
        every, workload, log = self.workload.gpu_jobs, self.workload.foreground, self.log
        running, requeued = every.cut_short & every.background, workload.lost_runs != ""
        partition = every.partition if self.partition is None else self.partition
        first, last = self.submit_range or workload.submit_time[[0, -1]]
        sizes = workload.gpus * workload.duration
        limit_used = (workload.duration / workload.time_limit)[np.isfinite(workload.time_limit)]
        mean, peak, widest = every.offered_load(1), self._peak_gpus(), workload.gpus.max()
        mean = mean if mean and mean < 1e15 else None
        suggested = math.ceil(max(every.gpus.max(), self.stated_gpus or peak or (mean or 0) / 0.85))
        return TraceSummary(
            format=self.format,
            jobs=len(workload),
            gpu_seconds=workload.gpu_seconds,
            span_seconds=last - first,
            first_submit=format_date(first),
            last_submit=format_date(last),
            skipped=dict(log.skipped.most_common()),
            skipped_at={reason: _places(log, reason) for reason in log.skipped},
            users=len(set(workload.user) - {""}),
            partitions=_busiest(partition[~every.background]),
            jobs_with_limits=len(limit_used),
            median_limit_used=float(np.median(limit_used)) if len(limit_used) else None,
            widest_job=widest,
            mean_gpus=mean,
            peak_gpus=peak,
            suggested_gpus=suggested,
            gpus=gpus or suggested,
            offered_load=mean and mean / (gpus or suggested),
            widths=_bands(workload.gpus, sizes, _WIDTHS),
            sizes=_bands(sizes, sizes, _SIZES),
            assumptions=tuple(log.assumptions),
            warnings=(*log.warnings, *_workload_warnings(workload, gpus)),
            stated_gpus=self.stated_gpus,
            waits=_recorded_waits(workload),
            accounts=_busiest(workload.account),
            gpu_types=_busiest(workload.gpu_type),
            clusters=dict(self.clusters.most_common(_GROUPS_SHOWN)),
            arrays=len(set(workload.array) - {""}),
            jobs_with_dependencies=int(np.count_nonzero(workload.after)),
            running_jobs=int(running.sum()),
            running_gpu_seconds=float((every.gpus * every.duration)[running].sum()),
            jobs_without_gpus=self._jobs_without_gpus,
            preempted_jobs=int(np.count_nonzero(requeued | workload.cut_short)),
            lost_gpu_seconds=sum(
                workload.gpus[row] * ran
                for row in np.flatnonzero(requeued)
                for ran, _ in runs_in(workload.lost_runs[row])
            ),
            header=log.header,
            read_with=self.options.model_dump(mode="json", exclude_defaults=True)
            | ({"speedups": True} if workload.speedups else {}),
            read_as={
                name: ColumnUse(column=column, unit=log.units.get(name))
                for name, column in log.columns.items()
            },
        )

    def _peak_gpus(self) -> float | None:
        jobs = run_by_run(self.workload.gpu_jobs)
        wholes = jobs.recorded_start, jobs.recorded_start + jobs.duration, jobs.gpus
        starts, ends, gpus = wholes if self.stints is None else self.stints.T
        if not (known := ends > starts).any():
            return None
        # Ends come first, so that a GPU handed over at one instant counts once.
        order = np.argsort(np.concatenate([ends[known], starts[known]]), kind="stable")
        return round(float(np.cumsum(np.concatenate([-gpus[known], gpus[known]])[order]).max()), 3)


def _busiest(names: Texts) -> dict[str, int]:
    return dict(Counter(filter(None, names)).most_common(_GROUPS_SHOWN))


def _recorded_waits(workload: Workload) -> RecordedWaits | None:
    waits = (workload.recorded_start - workload.submit_time)[np.isfinite(workload.recorded_start)]
    if not len(waits):
        return None
    median, p90, longest = np.quantile(waits, [0.5, 0.9, 1])
    return RecordedWaits(
        jobs=len(waits), mean=waits.mean(), median=median, p90=p90, longest=longest
    )


def _places(log: ReadLog, reason: str) -> str:
    places, count = log.places[reason], log.skipped[reason]
    more = " …" if count > len(places) else ""
    return f"{log.noun}{'s' if count > 1 else ''} {', '.join(map(str, places))}{more}"


def _bands(values: Floats, sizes: Floats, labels: dict[float, str]) -> tuple[Band, ...]:
    bands = np.searchsorted(list(labels), values)
    return tuple(
        Band(label=label, jobs=int(members.sum()), gpu_seconds=sizes[members].sum())
        for band, label in enumerate(labels.values())
        if (members := bands == band).any()
    )


def _workload_warnings(workload: Workload, gpus: int | None) -> list[str]:
    warnings = pooling_warnings(workload)
    submit = workload.submit_time[workload.window]
    if stragglers := len(workload) - len(submit):
        warnings.append(
            f"Some jobs ({stragglers:,}) were submitted long before or after the rest, so the "
            f"offered load is that from {format_date(submit[0])} to {format_date(submit[-1])}."
        )
    early, late = np.quantile(submit, [0.01, 0.99])
    if len(submit) >= 200 and 0 < late - early < np.ptp(submit) / 2:
        warnings.append(
            "98% of the jobs arrive in less than half of the span, so the offered load "
            f"understates the busy part. Try --since {format_date(math.floor(early))} "
            f"--until {format_date(math.ceil(late))}."
        )
    if gpus and (too_wide := int(np.sum(workload.gpus > gpus))):
        warnings.append(
            f"Some jobs ({too_wide:,}) are wider than {gpus:,} GPUs. "
            "Gang mode needs --too-wide drop or --too-wide clip for them."
        )
    if workload.speedups and (unknown := workload.unknown_models()):
        warnings.append(f"These models have no curve, and scale linearly: {listed(unknown)}.")
    return warnings


def workload_of(source: Trace | Workload) -> Workload:
    """The jobs of a trace, or the workload itself."""
    if isinstance(source, Trace):
        return source.workload
    if not isinstance(source, Workload):
        raise InputError(
            f"Expected a trace or a workload, not a {type(source).__name__}. "
            "Read a file with read_trace first."
        )
    return source
