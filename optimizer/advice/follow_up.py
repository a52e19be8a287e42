"""After a change: whether the gain that was promised has come."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from queuetune.base.errors import InputError
from queuetune.base.value import Value
from queuetune.optimizer.advice.phrases import change_after_figures
from queuetune.simulator.analysis.gains import PairedGain, paired_gain
from queuetune.simulator.analysis.metric_names import Metric
from queuetune.simulator.analysis.metrics import JobValues
from queuetune.simulator.model.in_force import Era
from queuetune.simulator.model.names import FIRST_DATE
from queuetune.simulator.model.run import Run
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.wording import format_change, format_duration, format_moment

Sequel = Literal["came", "partly", "did_not_come", "unclear"]
FEWEST_JOBS = 100
_MOST_COINCIDENCES = 2
WAIT = Metric.parse("avg_wait")
_OPENINGS: dict[Sequel, str] = {
    "came": "The gain came",
    "partly": "Part of the gain came",
    "did_not_come": "The gain did not come",
    "unclear": "It is too early to say",
}


class FollowUp(Value):
    """What became of a change. Each figure is a mean wait, with the change over without it."""

    point: int
    result: Sequel
    headline: str
    jobs: int
    promised: PairedGain
    """Simulated on the study's held-out jobs."""
    expected: PairedGain
    """Simulated on the jobs since the change, whose load may differ."""
    observed: PairedGain
    """The recorded waits, over those that the same jobs would have had under the old policy."""
    notices: tuple[str, ...] = ()


def on_one_clock(jobs: Workload, studied: Workload) -> bool:
    """Clocks that count from a trace's own start overlap by chance, so there jobs must match."""
    if studied.submit_time[-1] >= FIRST_DATE:
        return True
    own = set(zip(studied.submit_time, studied.duration, studied.gpus, strict=True))
    rows = zip(jobs.submit_time, jobs.duration, jobs.gpus, strict=True)
    return sum(row in own for row in rows) > _MOST_COINCIDENCES


def after_change(
    jobs: Workload, studied: Workload, since: float | None
) -> tuple[Workload, list[str]]:
    """The history, in which jobs from before the change only make up the backlog.

    Those are the study's own, and any up to `since`.
    """
    last = studied.submit_time[-1] if on_one_clock(jobs, studied) else -math.inf
    when = "the study's end"
    if (
        since is not None
        and since > last
        and (since < FIRST_DATE) == (jobs.submit_time[-1] < FIRST_DATE)
    ):
        last, when = since, f"the install at {format_moment(since)}"
    before = jobs.submit_time <= last
    if np.count_nonzero(~before) < FEWEST_JOBS and before.any():
        raise InputError(
            f"{before.sum():,} of these {len(jobs):,} jobs are from before {when}, "
            f"so they ran before the change. Give {FEWEST_JOBS} or more jobs that "
            "were submitted since the change."
        )
    said = f"{before.sum():,} jobs are from before {when}, and so are not counted."
    return replace(jobs, background=jobs.background | before), [said] if before.any() else []


def recorded_over_simulated(runs: Sequence[Run], era: Era | None = None) -> PairedGain | None:
    jobs = runs[0].workload
    starts = np.array([jobs.recorded_start, *(run.start for run in runs)])
    known = np.isfinite(starts).all(axis=0) & ~jobs.background
    known &= era.holds_for(jobs) if era else True
    if known.sum() < FEWEST_JOBS:
        return None
    recorded, *simulated = map(JobValues.whole, np.maximum(starts - jobs.submit_time, 0)[:, known])
    return paired_gain(WAIT, simulated, [recorded] * len(simulated))


def against_the_record(
    point: int,
    promised: PairedGain,
    expected: PairedGain,
    since: Sequence[Run],
    bias: PairedGain | None,
) -> FollowUp:
    """`since` has the old policy's runs on replicas of the jobs since the change.

    Waits before and after a change differ mostly by load, so the record is held against a
    simulation of the same jobs. Its `bias` on the study's own history is taken out.
    """
    observed = recorded_over_simulated(since)
    if observed is None:
        raise InputError(
            f"The history since the change needs {FEWEST_JOBS} jobs with recorded starts. "
            "Use a longer one that has start times, such as sacct's."
        )
    notices = []
    if bias:
        observed = _without(bias, observed)
    else:
        notices.append(
            "The study's history has no recorded starts, so any error of the model counts as "
            "an effect of the change."
        )
    if promised.ratio >= 1:
        notices.append("The study promised no gain in the mean wait for this point.")
    short = observed.low > max(promised.ratio, expected.ratio)
    result: Sequel = "did_not_come" if short else "unclear"
    if observed.low > 1:
        result = "did_not_come"
    elif observed.high < 1:
        result = "partly" if short else "came"
    headline = (
        f"{_OPENINGS[result]}. The mean wait was {format_duration(observed.point)}, against about "
        f"{format_duration(observed.today)} without the change"
        f"{change_after_figures('avg_wait', observed)}. "
        f"The promise was {format_change(promised.ratio)}, and on these jobs the model expects "
        f"{format_change(expected.ratio)}."
    )
    return FollowUp(
        point=point,
        result=result,
        headline=headline,
        jobs=since[0].scored_count,
        promised=promised,
        expected=expected,
        observed=observed,
        notices=tuple(notices),
    )


def _without(bias: PairedGain, gain: PairedGain) -> PairedGain:
    """The two come from different jobs, so their errors add as squares."""
    ratio = gain.ratio / bias.ratio
    down = math.hypot(math.log(gain.ratio / gain.low), math.log(bias.high / bias.ratio))
    up = math.hypot(math.log(gain.high / gain.ratio), math.log(bias.ratio / bias.low))
    return gain.replace(
        ratio=ratio,
        low=ratio / math.exp(down),
        high=ratio * math.exp(up),
        today=gain.today * bias.ratio,
    )
