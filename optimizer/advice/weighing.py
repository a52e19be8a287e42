"""From a candidate to advice: every test on the held-out jobs, and the recommendation."""

from functools import partial
from typing import Any

from queuetune.optimizer.advice import doubts, lasting, recorded
from queuetune.optimizer.advice.advice import Recommendation, RecordedWait, Requirement
from queuetune.optimizer.advice.contest import Contest
from queuetune.optimizer.advice.judging import Hearing, contests_on
from queuetune.optimizer.advice.phrases import as_clause
from queuetune.optimizer.advice.wish import Wish
from queuetune.optimizer.front import Figures, Point
from queuetune.optimizer.preferences.evidence import Evidence
from queuetune.simulator.analysis.gains import paired_gains
from queuetune.simulator.analysis.trust import Trust
from queuetune.simulator.experiments import budgets
from queuetune.simulator.experiments.holdout import Split
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.simulator import Simulator
from queuetune.simulator.wording import format_duration

GAIN_METRICS = (
    *(f"{measure}_{base}" for base in ("wait", "jct") for measure in ("avg", "p50", "p99")),
    *("max_jct", "avg_schederr", "avg_prederr", "avg_fairness"),
)
_NONE_HELD_OUT = (
    "The study held no jobs out, so the gain is measured on the jobs that the search saw. "
    "Search again with --holdout 0.3, on a history of a few hundred jobs or more."
)


def stability(point: Figures, today: Figures) -> Requirement:
    """By the verdicts that the point is shown with everywhere else."""
    parts = [(point.verdict, today.verdict)]
    if point.holdout_verdict:
        parts.append((point.holdout_verdict, today.holdout_verdict or today.verdict))
    for verdict, todays in parts:
        if verdict.starves_beside(todays):
            unlike = " Today's policy avoids that." if verdict.feasible else ""
            message = f"Some jobs starve. {verdict.message}{unlike}"
            return Requirement(name="stable", met=False, message=message)
    if growing := next((verdict for verdict, _ in parts if verdict.diverges), None):
        message = f"It is as stable as today's policy, and no more. {growing.message}"
        return Requirement(name="stable", met=True, message=message)
    return Requirement(name="stable", met=True, message="No kind of job is seen to starve.")


class Weighing:
    """Gives the fields of Advice that rest on simulation."""

    def __init__(
        self, split: Split, evidence: Evidence, wish: Wish, trust: Trust, short_limit: float
    ) -> None:
        self._split, self._wish, self._trust, self._short_limit = split, wish, trust, short_limit
        self._settings = split.search.settings
        self._today = next(each for each in evidence.baselines if each.name == wish.today)
        self._baselines = evidence.baseline_figures(held_out=True)
        self._parts = [split.search]
        self._held_out = [Requirement(name="held_out", met=False, message=_NONE_HELD_OUT)]
        if split.holdout:
            self._parts = [split.holdout, Simulator(split.whole, self._settings)]
            self._held_out = []
        self._contests = partial(contests_on, self._parts, wish, self._baselines)

    def without_candidate(self) -> dict[str, Any]:
        contest = Contest(self._parts[0], self._wish, self._baselines, None)
        waits = recorded.recorded_waits(contest.today.runs, None, self._short_limit)
        distrust = self._distrust(waits)
        bounded = " and meets your bounds" if self._wish.preference.bounds else ""
        message = (
            f"No stable point was found that differs from today{bounded} on the searched jobs."
        )
        none = Requirement(name="candidate", met=False, message=message)
        return {
            "recommendation": "unsure" if distrust else "keep",
            "requirements": [*distrust, none, *self._held_out],
            "recorded": waits,
        }

    def of(self, point: Point) -> dict[str, Any]:
        wish, jobs = self._wish, self._parts[0].scored_count
        contests = self._contests(budgets.CLOSE, metrics=GAIN_METRICS)
        hearing = Hearing(contests, point.config)
        today, entry, overall = contests[0].today, hearing.entries[0], hearing.entries[-1]
        waits = recorded.recorded_waits(today.runs, entry.runs, self._short_limit)
        recommendation, requirements = self._decide(point, hearing, self._distrust(waits))
        gain = paired_gains(today.runs, entry.runs, dict.fromkeys([*GAIN_METRICS, wish.goal]))
        later = self._split.holdout.scored.start if self._split.holdout else len(self._split.whole)
        delay = gain.get(f"avg_{wish.delay}") if recommendation == "change" else None
        return {
            "recommendation": recommendation,
            "requirements": requirements,
            "point": point if recommendation == "change" else None,
            "candidate": point,
            "gain": gain,
            "hours_saved": delay and recorded.hours_saved(delay, jobs, waits[0] if waits else None),
            "recorded": waits,
            "users": overall.groups["user"],
            "accounts": overall.groups["account"],
            "sizes": overall.groups["size"],
            "windows": lasting.periods(contests[-1], overall, later),
            "stresses": lasting.stresses(contests[-1], overall, point.config),
        }

    def _decide(
        self, point: Point, hearing: Hearing, distrust: list[Requirement]
    ) -> tuple[Recommendation, list[Requirement]]:
        grounds = [*self._held_out, stability(point, self._today)]
        requirements = [*distrust, *grounds, *hearing.requirements]
        if distrust or not all(each.met for each in grounds):
            return "unsure" if distrust else "keep", requirements
        others = [self._hear(point, settings) for settings in doubts.near_fits(self._settings)]
        passed = [not each.failed for each in (hearing, *others)]
        if not any(passed):
            return "keep", requirements
        assumed = doubts.flattering_assumptions(self._settings, hearing.entries[-1].evicts)
        doubted = [_despite(doubt, self._hear(point, doubt.settings)) for doubt in assumed]
        requirements += [*doubted, *_under_other_fits(hearing, others)]
        if not all(each.met for each in doubted):
            return "keep", requirements
        return "change" if all(passed) else "unsure", requirements

    def _hear(self, point: Point, settings: Settings) -> Hearing:
        return Hearing(self._contests(budgets.USUAL, settings), point.config)

    def _distrust(self, waits: list[RecordedWait]) -> list[Requirement]:
        if self._trust.verdict == "poor":
            message = "The model matches the recorded waits poorly, so its gains may not be real."
        elif waits and recorded.invents_waits(waits[0]):
            message = (
                f"The record contradicts the model. The jobs that test a change waited "
                f"{format_duration(waits[0].recorded)} on average, under half of what it simulates."
            )
        else:
            return []
        return [Requirement(name="trust", met=False, message=message)]


def _despite(doubt: doubts.Doubt, hearing: Hearing) -> Requirement:
    if not hearing.failed:
        return Requirement(name=doubt.name, met=True, message=f"It also passes {doubt.condition}.")
    message = f"It fails {doubt.condition}. Then {as_clause(hearing.failed[0].message)}"
    return Requirement(name=doubt.name, met=False, message=message)


def _under_other_fits(own: Hearing, others: list[Hearing]) -> list[Requirement]:
    """One line for the sites that fit the history nearly as well."""
    if not others:
        return []
    failed = [each.failed[0] for each in others if each.failed]
    fits = f"{len(others)} other model{'s' * (len(others) > 1)} of the site that fit about as well"
    if own.failed:
        message = f"It does pass under {len(others) - len(failed)} of the {fits}."
    elif failed:
        reason = as_clause(failed[0].message)
        message = f"It fails under {len(failed)} of the {fits}. Under one, {reason}"
    else:
        message = f"It also passes under the {fits}."
    return [Requirement(name="fits", met=not (own.failed or failed), message=message)]
