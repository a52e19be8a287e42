"""How far simulated waits match those that the real scheduler gave, job by job."""

import operator
from typing import Literal

import numpy as np
from pydantic import Field

from queuetune.base.arrays import Flags, Floats, Ints
from queuetune.base.value import Value
from queuetune.base.words import format_factor, format_times
from queuetune.simulator.analysis.accuracy import log_error
from queuetune.simulator.model.in_force import Era, eras
from queuetune.simulator.model.names import TODAY
from queuetune.simulator.model.run import Run
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.workload import Workload

Grade = Literal["good", "fair", "poor", "unknown"]
# Mean waits below this are a scheduler's own delay, whose ratio says nothing.
_NEGLIGIBLE_MEAN_SECONDS = 1.0
_ENOUGH_FOR_AN_ERA = 100
_ADVICE: dict[Grade, str] = {
    "good": "The figures can be taken as they stand.",
    "fair": "Rely on which policy is better, but not on the exact gain.",
    "poor": "Simulated gains may not appear on the real cluster.",
    "unknown": "The history has no recorded starts, so the model cannot be checked. "
    "Use a history with start times, such as sacct's.",
}


class Trust(Value):
    """Whether the simulated cluster behaves like the real one."""

    verdict: Grade
    log_error: float | None = None
    """The mean of abs(ln((simulated + 600) / (recorded + 600))), of waits in seconds."""
    rank_correlation: float | None = None
    """Spearman's. Absent if either side's waits are all equal."""
    mean_ratio: float | None = None
    """The mean simulated wait over the mean recorded one. Absent if only the model has waits."""
    policy: str | None = None
    """What was compared with the record: `today`, or with no site a baseline."""
    jobs: int = 0
    """How many jobs were compared."""
    in_sample: bool = False
    """True if the site was fitted to those very jobs, which flatters it."""
    before_change: bool = Field(default=False, exclude_if=operator.not_)
    """True if too few jobs ran since the installed change, so that earlier ones were compared."""
    advice: str = ""
    """What to do about the verdict."""

    @property
    def summary(self) -> str:
        """The verdict, its grounds and the advice, for a person to read."""
        if self.log_error is None:
            return f"Trust: {self.verdict}. {self.advice}"
        ratio = self.mean_ratio
        mean = "" if ratio is None else f", and average {format_times(ratio)} as long"
        factor = format_factor(np.exp(self.log_error))
        seen = " that the site was fitted to" if self.in_sample else ""
        rules = "the rules from before the installed change" if self.before_change else self.policy
        return (
            f"Trust: {self.verdict}. On {self.jobs:,} jobs{seen}, waits under {rules} are "
            f"typically {factor} the recorded ones{mean}. {self.advice}"
        )


def todays_policy(settings: Settings, current: str | None = None) -> str:
    """What stands for the real scheduler: the site or our queues, a baseline, or the usual."""
    if settings.site or settings.in_force:
        return TODAY
    return current or ("fifo" if settings.mode == "elastic" else "easy")


def recorded_era(jobs: Workload, settings: Settings, among: slice | Ints = slice(None)) -> Era:
    """The latest in which enough of these jobs have a recorded start, or else the fullest."""

    def count(era: Era) -> int:
        known = np.isfinite(jobs.recorded_start) & ~jobs.background & era.holds_for(jobs)
        return min(int(known[among].sum()), _ENOUGH_FOR_AN_ERA)

    return max(eras(settings, jobs), key=count)


def trust_in(run: Run, site: Site | None, among: Flags | bool = True) -> Trust:
    """The verdict on a run of today's policy. Jobs that a fit saw count only if all are such."""
    jobs = run.workload
    known = np.isfinite(jobs.recorded_start) & np.isfinite(run.start) & ~jobs.background & among
    if not known.any():
        return unknown_trust()
    unseen = known & (jobs.submit_time >= site.fitted.until) if site and site.fitted else known
    rows = unseen if unseen.any() else known
    simulated, recorded = (
        np.maximum(start - jobs.submit_time, 0)[rows] for start in (run.start, jobs.recorded_start)
    )
    error, ratio = log_error(simulated, recorded), mean_ratio(simulated, recorded)
    verdict = _grade(error, ratio, log_error(np.zeros_like(recorded), recorded))
    policy = run.policy if isinstance(run.policy, str) else "current"
    return Trust(
        verdict=verdict,
        log_error=error,
        rank_correlation=rank_correlation(simulated, recorded),
        mean_ratio=ratio,
        policy=policy,
        jobs=len(recorded),
        in_sample=not unseen.any(),
        advice=" ".join(
            [_ADVICE[verdict], *([] if verdict == "good" else [_remedy(policy, site)])]
        ),
    )


def mean_ratio(simulated: Floats, recorded: Floats) -> float | None:
    if max(simulated.mean(), recorded.mean()) < _NEGLIGIBLE_MEAN_SECONDS:
        return 1.0
    return float(simulated.mean() / recorded.mean()) if recorded.any() else None


def rank_correlation(simulated: Floats, recorded: Floats) -> float | None:
    if np.ptp(simulated) == 0 or np.ptp(recorded) == 0:
        return None
    return float(np.corrcoef(_ranks(simulated), _ranks(recorded))[0, 1])


def _ranks(values: Floats) -> Floats:
    """Ties share their mean rank. Importing scipy.stats would take longer than most runs."""
    _, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray(np.cumsum(counts) - (counts - 1) / 2)[level]


def _grade(error: float, ratio: float | None, error_if_nobody_waits: float) -> Grade:
    if ratio is None:
        return "poor"
    if error <= 0.5 and 0.8 <= ratio <= 1.25:
        return "good"
    if error <= 0.95 and error < error_if_nobody_waits and 0.5 <= ratio <= 2:
        return "fair"
    return "poor"


def _remedy(policy: str, site: Site | None) -> str:
    if policy != TODAY or site is None:
        return (
            "To model the cluster's own caps and priorities, use a site, in gang mode: fitted "
            "(--site fit), or read with `queuetune site read`."
        )
    if site.fitted:
        return "For a closer model, read the scheduler's own settings with `queuetune site read`."
    return (
        "Check that the site file held while the history was recorded, "
        "and that the history has all of the site's jobs."
    )


def unknown_trust() -> Trust:
    return Trust(verdict="unknown", advice=_ADVICE["unknown"])
