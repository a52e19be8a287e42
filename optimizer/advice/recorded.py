"""The waits that the history records, beside those that the model gives the same jobs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from queuetune.base.arrays import Flags
from queuetune.optimizer.advice.advice import RecordedWait
from queuetune.optimizer.advice.contest import Contest
from queuetune.optimizer.advice.wish import LEAST_SECONDS
from queuetune.simulator.analysis.gains import PairedGain
from queuetune.simulator.analysis.metrics import per_job, short_jobs
from queuetune.simulator.analysis.trust import recorded_era, todays_policy
from queuetune.simulator.experiments.checking import simulator_of
from queuetune.simulator.experiments.replicas import Replicas
from queuetune.simulator.model.in_force import Era
from queuetune.simulator.model.run import Run
from queuetune.simulator.wording import format_duration

_MOST_OVERSTATED = 2


def beside_the_record(contest: Contest) -> Callable[[Sequence[Run] | None], list[RecordedWait]]:
    """Gives the waits of the contest's jobs, from a change's runs if there is one.

    The record is only held against the rules that it was made under.
    """
    original, runs = contest.replicas.original, contest.today.runs
    jobs = original.workload
    era = recorded_era(jobs, original.settings, original.scored_rows)
    if not era.is_present:
        unscored = np.ones(len(jobs), np.bool_)
        unscored[original.scored_rows] = False
        then = simulator_of(era, replace(jobs, background=unscored))
        runs = Replicas(then).run(todays_policy(era.settings))
    return partial(recorded_waits, runs, short_limit=contest.wish.short, era=era)


def recorded_waits(
    today: Sequence[Run], point: Sequence[Run] | None, short_limit: float, era: Era
) -> list[RecordedWait]:
    """Of the era's scored jobs that have a recorded start: all, and then the short ones.

    `today` ran under its rules.
    """
    jobs, scored = today[0].workload, today[0].scored
    recorded = np.maximum(jobs.recorded_start - jobs.submit_time, 0)[scored]
    what = "limit" if jobs.has_limits else "run time"
    within = era.holds_for(jobs)[scored]
    known = np.isfinite(recorded) & within
    when = "" if within.all() else " since the change"
    if not era.is_present:
        when, point = " before the installed change", None

    def mean(runs: Sequence[Run] | None, rows: Flags) -> float | None:
        waits = [per_job(run, "wait")[scored][rows].mean() for run in runs or ()]
        return float(np.mean(waits)) if waits and np.isfinite(waits).all() else None

    short = f"Short jobs ({what} up to {format_duration(short_limit)})"
    return [
        RecordedWait(
            kind="all" if rows is known else "short",
            label=label + when,
            jobs=int(rows.sum()),
            recorded=float(recorded[rows].mean()),
            today=mean(today, rows),
            point=mean(point, rows),
        )
        for label, rows in (
            ("All jobs", known),
            (short, known & short_jobs(jobs, short_limit)[scored]),
        )
        if rows.any()
    ]


def invents_waits(waits: RecordedWait) -> bool:
    """Whether most of what a change could save in the model was never waited."""
    return waits.today is None or waits.today > _MOST_OVERSTATED * waits.recorded + LEAST_SECONDS


def hours_saved(gain: PairedGain, jobs: int, waits: Sequence[RecordedWait]) -> float:
    """Where the model waits longer than the record, the saving shrinks by as much."""
    saved = gain.today - gain.point
    if waits and (today := waits[0].today) and saved > 0:
        recorded, jobs = waits[0].recorded, waits[0].jobs
        saved = min(saved * min(recorded / today, 1), recorded)
    return saved * jobs / 3600
