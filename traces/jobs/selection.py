"""From rows to a workload: the filters, and the rule for which rows are usable jobs."""

import re
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from queuetune.base.arrays import Flags, Floats, Ints, Texts
from queuetune.base.errors import InputError, LimitError
from queuetune.base.words import quoted
from queuetune.simulator.model.job_fields import FIELDS, MIN_GPUS, MIN_SECONDS
from queuetune.simulator.model.names import MAX_GPUS, MAX_SECONDS
from queuetune.simulator.model.speedups import Speedups
from queuetune.simulator.model.workload import Workload
from queuetune.traces.cells.dates import format_date, parse_date
from queuetune.traces.cells.labels import label_key, respelled
from queuetune.traces.cells.numbers import fold
from queuetune.traces.files.read_log import ReadLog
from queuetune.traces.jobs.job_rows import JobRows
from queuetune.traces.jobs.limit_units import check_limit_unit
from queuetune.traces.jobs.name_filter import NameFilter
from queuetune.traces.jobs.read_options import WHOLE_NODES, ReadOptions
from queuetune.traces.jobs.repeats import with_runs_joined
from queuetune.traces.jobs.running import LOST_END, describe_running, runaways
from queuetune.traces.jobs.trace import Trace
from queuetune.traces.jobs.without_gpus import competitors, warn_left_out

_MOST_CLUSTERS_LISTED = 50
_USABLE = " A job needs a submit time, some GPU and a run time above zero."


class SeveralClustersError(InputError):
    """`details` has the busiest clusters' numbers of jobs, for a page to offer."""

    def __init__(self, clusters: Counter[str]) -> None:
        busiest = dict(clusters.most_common(_MOST_CLUSTERS_LISTED))
        self.details = {"clusters": busiest}
        names = ", ".join(f"{name!r} ({jobs:,})" for name, jobs in busiest.items())
        super().__init__(
            f"The jobs ran on {len(clusters):,} clusters, each with its own GPUs and queue: "
            f"{names}{' and more' * (len(clusters) > len(busiest))}. "
            "Choose one with --source-cluster."
        )


class _Sieve:
    """Each row is dropped for the first reason that applies to it."""

    def __init__(self, records: JobRows, log: ReadLog) -> None:
        self._records, self._log = records, log
        self.kept: Flags = np.ones(len(records.place), dtype=np.bool_)

    def drop(self, reason: str, rows: Flags) -> None:
        self._log.skip(reason, self._records.place[self.kept & rows])
        self.kept &= ~rows

    def require(self, what: str, values: Floats, low: float, high: float) -> None:
        bad = self.kept & ((values < low) | (values > high)) & (values != 0)
        if bad.any():
            row, noun = int(np.argmax(bad)), self._log.noun
            raise InputError(
                f"{noun.capitalize()} {self._records.place[row]}: the {what} is {values[row]:g}, "
                f"but it must be from {low:g} to {high:g}. Mend or remove that {noun}."
            )


def select_jobs(
    records: JobRows, options: ReadOptions, speedups: Speedups | None, log: ReadLog, advice: str
) -> Trace:
    """The usable jobs. If there are none, the error ends with `advice`, or else with the rule."""
    _check_ranges(records, _Sieve(records, log))
    latest = _latest_moment(records)
    records = replace(records, duration=_durations(records, latest))
    # How long a run that has not ended will last is unknown, so it cannot stand for its job.
    whole = records.started & (records.ended | options.keep_running)
    whole &= (records.duration >= MIN_SECONDS) & ~np.isnan(records.submit_time)
    records = with_runs_joined(records, whole, log)
    sieve, duration = _Sieve(records, log), records.duration
    sieve.drop("no submit time", np.isnan(records.submit_time))
    _filter(records, options, sieve)
    sieve.drop("never started", ~records.started)
    records = _with_whole_nodes(records, options, sieve, log)
    others = sieve.kept & ~(records.gpus > 0)
    sieve.drop("no GPU count", np.isnan(records.gpus))
    sieve.drop("no GPU", records.gpus == 0)
    running = ~records.ended & (not options.keep_running)
    sieve.drop("not ended", running & ~(duration >= MIN_SECONDS))
    sieve.drop("ends before it starts", duration < 0)
    sieve.drop("no run time", ~(duration >= MIN_SECONDS))
    records = replace(
        records, background=running | records.background, cut_short=running | records.preempted
    )
    if not (sieve.kept & ~records.background).any():
        sieve.drop("not ended", running)
        sieve.drop("background", records.background)
        raise InputError(_explain_no_jobs(log) + (advice or _USABLE))
    lost_end = running & runaways(records, duration, sieve.kept)
    sieve.drop(LOST_END, lost_end)
    arrival = _arrivals(records)
    rows = _in_order(sieve.kept, arrival)
    scored = np.flatnonzero(~records.background[rows])
    if options.first_jobs is not None and options.first_jobs < len(scored):
        rows, later = np.split(rows, [scored[options.first_jobs - 1] + 1])
        log.skip("after the first jobs", records.place[later])
        others &= arrival <= arrival[rows[-1]]
    clusters = _one_cluster(records.cluster[rows], options, log)
    if late := np.count_nonzero((arrival - records.submit_time)[rows]):
        log.assume(f"Jobs arrive when they became eligible; for {late:,} that is after submission.")
    if not any(records.job_id[rows]):
        records = replace(records, job_id=np.arange(len(arrival)).astype(str).astype(object))
    every = workload = _workload(records, rows, arrival, speedups)
    check_limit_unit(workload, options, log)
    if (unended := ~records.ended[rows]).any():
        log.assume(
            describe_running(unended, workload.gpus * workload.duration, options.keep_running)
        )
    if (others := competitors(records, others & ~lost_end, duration, clusters, log)).any():
        others[rows] = True
        every = _workload(records, _in_order(others, arrival), arrival, speedups)
        try:
            _ = every.dependencies
        except LimitError:
            warn_left_out(log, "too many jobs depend on them")
            every = workload
    submits = records.submit_time[rows][~workload.background]
    return Trace(
        every,
        log=log,
        submit_range=(float(submits.min()), float(submits.max())),
        partition=_partitions(records)[rows],
        clusters=clusters,
        stints=_stints(records, rows, workload, latest),
        stated_gpus=records.stated_gpus,
    )


def _in_order(chosen: Flags, arrival: Floats) -> Ints:
    rows = np.flatnonzero(chosen)
    return rows[np.argsort(arrival[rows], kind="stable")]


def _workload(records: JobRows, rows: Ints, arrival: Floats, speedups: Speedups | None) -> Workload:
    held, stated = (arrival - records.submit_time)[rows], records.time_held[rows]
    starts, length = records.start[rows], records.duration[rows]
    columns: dict[str, Any] = {
        "submit_time": arrival[rows],
        "gpus": np.nan_to_num(records.gpus[rows]),
        "duration": None if records.is_work else length,
        "work": length if records.is_work else None,
        # A start before the arrival comes from a clock change, and says nothing of the wait.
        "recorded_start": np.where(starts >= arrival[rows], starts, np.nan),
        # A wild draw is refused, since leaving it out would change the job's estimate.
        "noise": records.noise[rows],
        "model": _as_in_curves(records.model[rows], speedups),
        "time_held": FIELDS["time_held"].where_valid(np.where(np.isnan(stated), held, stated)),
    }
    as_read = {
        name: field.where_valid(getattr(records, name)[rows])
        for name, field in FIELDS.items()
        if name not in columns
    }
    return Workload.from_columns(**columns, **as_read, speedups=speedups)


def _with_whole_nodes(
    records: JobRows, options: ReadOptions, sieve: _Sieve, log: ReadLog
) -> JobRows:
    """For clusters that hand out nodes, and so record no GPUs."""
    each, has_nodes = options.gpus_per_node, (records.nodes[sieve.kept] > 0).any()
    if (records.gpus[sieve.kept] > 0).any() or not sieve.kept.any():
        if each:
            log.assume("The history records GPUs, so --gpus-per-node changes no job's width.")
        return records
    if each is None:
        if has_nodes:
            log.warn(WHOLE_NODES.strip())
        return records
    if not has_nodes:
        raise InputError(
            "--gpus-per-node needs each job's number of nodes. Export NNodes, or name the column "
            "with --map nodes=COLUMN."
        )
    log.assume(f"Each job held whole nodes of {each:g} GPUs.")
    sieve.require("number of GPUs", each * records.nodes, MIN_GPUS, MAX_GPUS)
    return replace(records, gpus=each * records.nodes)


def _partitions(records: JobRows) -> Texts:
    return records.partition if any(records.partition) else records.queue


def _stints(records: JobRows, rows: Ints, workload: Workload, latest: float) -> Floats | None:
    """When GPUs were held, if some jobs did not run in one piece."""
    if records.stints is None or not any(pieces is not None for pieces in records.stints[rows]):
        return None
    wholes = zip(workload.recorded_start, workload.duration, workload.gpus, strict=True)
    stints = np.array(
        [
            stint
            for pieces, (start, length, gpus) in zip(records.stints[rows], wholes, strict=True)
            for stint in ([(start, start + length, gpus)] if pieces is None else pieces)
        ]
    ).reshape(-1, 3)
    stints[np.isnan(stints[:, 1]), 1] = latest
    return stints


def _as_in_curves(models: Texts, speedups: Speedups | None) -> Texts:
    if not speedups:
        return models
    curves = {label_key(model): model for model in speedups}
    others = set(models) - set(speedups)
    return respelled(models, {model: curves.get(label_key(model), model) for model in others})


def _check_ranges(records: JobRows, sieve: _Sieve) -> None:
    times = {
        "submit time": records.submit_time,
        "eligible time": records.eligible,
        "start time": records.start,
        "end time": records.end,
    }
    for what, values in times.items():
        sieve.require(what, values, -MAX_SECONDS, MAX_SECONDS)
    sieve.require("number of GPUs", records.gpus, MIN_GPUS, MAX_GPUS)
    sieve.require("run time", records.duration, 0, MAX_SECONDS)


def _filter(records: JobRows, options: ReadOptions, sieve: _Sieve) -> None:
    filters = (
        NameFilter("cluster", "source_clusters", records.cluster, options.source_clusters),
        NameFilter("partition", "partitions", _partitions(records), options.partitions),
        NameFilter(
            "GPU type", "gpu_types", records.gpu_type, tuple(map(str.lower, options.gpu_types))
        ),
        NameFilter("account", "accounts", records.account, options.accounts),
        NameFilter("user", "users", records.user, options.users),
    )
    # A history that records no GPUs may yet be one of whole nodes.
    useful = records.gpus > 0 if (records.gpus > 0).any() else sieve.kept.copy()
    for each in filters:
        if each.wanted:
            sieve.drop(f"other {each.noun}", ~each.rows(useful & sieve.kept))
    if (options.since or options.until) and sieve.kept.any():
        submits = records.submit_time[sieve.kept]
        since = _moment("--since", options.since) if options.since else -np.inf
        until = _moment("--until", options.until) if options.until else np.inf
        sieve.drop(
            "outside the time window",
            (records.submit_time < since) | (records.submit_time >= until),
        )
        if not sieve.kept.any():
            raise InputError(
                "No job was submitted between --since and --until. The trace runs from "
                f"{format_date(submits.min())} to {format_date(submits.max())}."
            )


def _moment(option: str, text: str) -> float:
    folded = fold(text)
    try:
        if re.fullmatch(r"-?\d+(\.\d*)?(e\+?\d+)?", folded):
            return float(folded)
        return parse_date(folded)
    except ValueError:
        raise InputError(
            f"{option} {quoted(text)} must be a date such as 2025-01-31 or 2025-01-31T09:00, "
            "or a second of the trace's own clock."
        ) from None


def _latest_moment(records: JobRows) -> float:
    """A job with no end has run until the last moment that the file knows of."""
    moments = (records.submit_time, records.start + records.paused, records.end)
    return float(max(np.nanmax(values, initial=-np.inf) for values in moments))


def _durations(records: JobRows, latest: float) -> Floats:
    between = np.where(records.ended, records.end, latest) - records.start - records.paused
    return np.where(np.isnan(records.duration), between, records.duration)


def _one_cluster(names: Texts, options: ReadOptions, log: ReadLog) -> Counter[str]:
    """The jobs of each cluster. Several share one pool only if the user named them all."""
    clusters = Counter(filter(None, names))
    if len(clusters) > 1 and not options.source_clusters:
        raise SeveralClustersError(clusters)
    if len(clusters) > 1:
        log.assume(f"The {len(clusters):,} clusters that were named are simulated as one.")
    return clusters


def _arrivals(records: JobRows) -> Floats:
    """A hold or a dependency is not the scheduler's doing, so a job arrives when eligible."""
    eligible = np.where(records.eligible > records.start, records.start, records.eligible)
    return np.asarray(np.fmax(records.submit_time, eligible), dtype=np.float64)


def _explain_no_jobs(log: ReadLog) -> str:
    if not log.skipped:
        return "The file has column names but no jobs."
    message = f"The file has no usable job. Skipped: {log.describe_skipped()}."
    if log.skipped["not ended"]:
        message += " Add --keep-running to score the jobs that had not ended."
    return " ".join([message, *log.warnings])
