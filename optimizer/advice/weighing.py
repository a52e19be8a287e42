"""From a candidate to advice: every test on the held-out jobs, and the recommendation."""

import math
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

from queuetune.base.words import as_clause, counted
from queuetune.optimizer.advice import doubts, lasting, lost_work, recorded
from queuetune.optimizer.advice.advice import Recommendation, RecordedWait, Requirement
from queuetune.optimizer.advice.contest import Contest
from queuetune.optimizer.advice.demand import with_more_demand
from queuetune.optimizer.advice.harm import ends_no_worse, harms
from queuetune.optimizer.advice.judging import Hearing, contests_on
from queuetune.optimizer.advice.loosening import bounds_that_work
from queuetune.optimizer.advice.margin import margin_of
from queuetune.optimizer.advice.part_gains import part_gains
from queuetune.optimizer.advice.summary import DISTRUST
from queuetune.optimizer.advice.wish import Wish
from queuetune.optimizer.capacity.worth import worth_of
from queuetune.optimizer.front import Figures, Point
from queuetune.optimizer.preferences.evidence import Evidence
from queuetune.simulator.analysis.evaluation import Verdict
from queuetune.simulator.analysis.gains import PairedGain, paired_gains
from queuetune.simulator.analysis.trust import Trust
from queuetune.simulator.experiments import budgets
from queuetune.simulator.experiments.capacity import Worth
from queuetune.simulator.experiments.holdout import Split
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.simulator import Simulator
from queuetune.simulator.wording import format_duration

GAIN_METRICS = (
    *(f"{measure}_{base}" for base in ("wait", "jct") for measure in ("avg", "p50", "p99")),
    *("p90_wait", "short_wait", "max_jct", "avg_schederr", "avg_prederr", "avg_fairness"),
)
_NONE_HELD_OUT = (
    "The study held no jobs out, so the gain is measured on the jobs that the search saw. "
    "Search again with --holdout 0.3, on a history of a few hundred jobs or more."
)
_NO_CANDIDATE = Requirement(
    name="candidate", met=False, message="No stable point was found that differs from today."
)


def stability(point: Figures, today: Figures, excused: Collection[Verdict] = ()) -> Requirement:
    """By the verdicts that the point is shown with everywhere else."""
    parts = [(point.verdict, today.verdict)]
    if point.holdout_verdict:
        parts.append((point.holdout_verdict, today.holdout_verdict or today.verdict))
    for verdict, todays in parts:
        if verdict.starves_beside(todays) and verdict not in excused:
            unlike = " Today's policy avoids that." if verdict.feasible else ""
            message = f"Some jobs starve. {verdict.message}{unlike}"
            return Requirement(name="stable", met=False, message=message)
    if growing := next((verdict for verdict, _ in parts if verdict.diverges), None):
        message = f"It is as stable as today's policy, and no more. {growing.message}"
        return Requirement(name="stable", met=True, message=message)
    return Requirement(name="stable", met=True, message="No kind of job is seen to starve.")


class Weighed(NamedTuple):
    point: Point
    hearing: Hearing
    waits: list[RecordedWait]
    recommendation: Recommendation
    requirements: list[Requirement]
    narrowly: bool


class Scales:
    """Holds the held-out jobs and the whole history under today's policy, for each candidate."""

    def __init__(
        self, split: Split, evidence: Evidence, wish: Wish, trust: Trust, searched: Contest
    ) -> None:
        self._searched = searched
        self._split, self._wish, self._trust = split, wish, trust
        self._settings, later = split.search.settings, split.holdout
        self._todays, baselines = evidence.baseline(wish.today), evidence.baseline_figures(True)
        parts = [later, Simulator(split.whole, self._settings)] if later else [split.search]
        self._contests = contests_on(parts, wish, baselines, budgets.CLOSE, metrics=GAIN_METRICS)
        self._under = cache(partial(contests_on, parts, wish, baselines, budgets.USUAL))
        self._recorded_waits = recorded.beside_the_record(self._contests[0])
        self._grounds = (
            [] if later else [Requirement(name="held_out", met=False, message=_NONE_HELD_OUT)]
        )

    def weigh(self, candidates: Iterable[Point]) -> dict[str, Any]:
        """The fields of Advice that rest on simulation, for the first candidate that passes.

        One that passes narrowly gives way to a later one. If none passes, they are for the first of
        those that came furthest.
        """
        tried: list[Weighed] = []
        for point in candidates:
            tried.append(last := self._weighed(point))
            hopeless = any(each.name in ("trust", "held_out") for each in last.requirements)
            if hopeless or (last.recommendation == "change" and not last.narrowly):
                break
        if not tried:
            waits = self._recorded_waits(None)
            distrust = _distrust(self._trust, waits, self._split)
            return {
                "recommendation": "unsure" if distrust else "keep",
                "requirements": [*distrust, _NO_CANDIDATE, *self._grounds],
                "recorded": waits,
            }
        best = min(tried, key=_merit)
        return {
            "tried": tried.index(best) + 1,
            "passed_over": self._passed_over(tried, best),
            **self._evidence(best),
        }

    def _passed_over(self, tried: list[Weighed], best: Weighed) -> str | None:
        if not self._wish.preempts or best.recommendation == "unsure":
            return None

        def goal(weighed: Weighed) -> float:
            gain = weighed.hearing.overall
            return self._wish.quantity.sign * gain.point if gain else math.inf

        for each in sorted(tried, key=goal):
            unmet = [x.name for x in each.requirements if not x.met]
            better = goal(each) < goal(best) or each is best
            if better and unmet == ["harm"] and lost_work.only_harm(self._contests, each.hearing):
                contests = [self._searched, *self._contests]
                return lost_work.about_passing_over(contests, each.point.config)
        return None

    def harmless(self, config: Config) -> bool:
        """With room to spare, since one of several may do no harm by luck.

        It tells nothing of the gain, which stays a fair test of what is chosen by this.
        """
        contests = self._without_predictions
        entries = [each.enter(config) for each in contests]
        if any(map(harms, contests, entries)):
            return False
        risks = margin_of(contests[-1], entries[-1]).requirements
        return all(each.met for each in [*risks, *with_more_demand(contests[-1], config)])

    @cached_property
    def _without_predictions(self) -> list[Contest]:
        return [Contest(x.replicas.original, self._wish, {}, None) for x in self._contests]

    def _weighed(self, point: Point) -> Weighed:
        hearing = Hearing(self._contests, point.config)
        waits = self._recorded_waits(hearing.entries[0].runs)
        distrust = _distrust(self._trust, waits, self._split)
        grounds = [*self._grounds, self._stability(point, hearing)]
        recommendation: Recommendation = "unsure" if distrust else "keep"
        doubted: list[Requirement] = []
        if not distrust and all(each.met for each in grounds):
            recommendation, doubted = _in_doubt(
                hearing, self._settings, lambda other: Hearing(self._under(other), point.config)
            )
        narrowly = False
        if recommendation != "keep" and not distrust:
            risks: list[Requirement] = []
            # Queues move waits from some jobs to others, so their near losses recur.
            if len(point.config.queues) > 1 and not self._settings.pooled:
                narrowly, risks = margin_of(self._contests[-1], hearing.entries[-1])
            risks += with_more_demand(self._contests[-1], point.config)
            recommendation = recommendation if all(each.met for each in risks) else "keep"
            doubted = [*risks, *doubted]
        requirements = [*distrust, *grounds, *hearing.requirements, *doubted]
        return Weighed(point, hearing, waits, recommendation, requirements, narrowly)

    def _stability(self, point: Point, hearing: Hearing) -> Requirement:
        excused = []
        if point.verdict.diverges:
            entry = self._searched.enter(point.config)
            excused += [point.verdict] * ends_no_worse(self._searched, entry, point.verdict)
        if (later := point.holdout_verdict) and later.diverges:
            excused += [later] * ends_no_worse(self._contests[0], hearing.entries[0], later)
        return stability(point, self._todays, excused)

    def _evidence(self, weighed: Weighed) -> dict[str, Any]:
        point, hearing, waits, recommendation, requirements, _ = weighed
        (first, *_), whole, wish = self._contests, self._contests[-1], self._wish
        entry, overall, later = hearing.entries[0], hearing.entries[-1], self._split.holdout
        metrics = dict.fromkeys([*GAIN_METRICS, wish.goal])
        gain = paired_gains(first.today.runs, entry.runs, metrics, wish.short)
        delay = gain.get(f"avg_{wish.delay}") if recommendation == "change" else None
        first_held_out = later.scored.start if later else len(self._split.whole)
        # Nothing is predicted on the whole history.
        of_parts = (first, entry) if wish.quantity.needs_predictions else (whole, overall)
        would_work = None
        if any(each.name == "preference" and not each.met for each in requirements):
            judged = replace(entry, figures=hearing.figures)
            would_work = bounds_that_work(
                [(first, judged), (self._searched, self._searched.enter(point.config))]
            )
        return {
            "recommendation": recommendation,
            "requirements": requirements,
            "point": point if recommendation == "change" else None,
            "candidate": point,
            "gain": gain,
            "overall": hearing.overall,
            "worth": _worth(whole, hearing.overall) if recommendation == "change" else None,
            "parts": part_gains(*of_parts, point.config),
            "would_work": would_work,
            "hours_saved": delay and recorded.hours_saved(delay, entry.runs[0].scored_count, waits),
            "recorded": waits,
            **{f"{who}s": groups for who, groups in overall.groups.items()},
            "windows": lasting.periods(whole, overall, first_held_out),
            "stresses": lasting.stresses(whole, overall, point.config),
        }


def _worth(whole: Contest, gain: PairedGain | None) -> Worth | None:
    wish = whole.wish
    if not gain or wish.quantity.needs_predictions or wish.quantity.sign * (gain.ratio - 1) >= 0:
        return None
    return worth_of(whole.replicas.original, wish.today, wish.goal, gain.point, wish.short)


def _merit(weighed: Weighed) -> tuple[int, bool]:
    rank = ("change", "unsure", "keep").index(weighed.recommendation)
    return rank, weighed.narrowly and not rank


def _distrust(trust: Trust, waits: list[RecordedWait], split: Split) -> list[Requirement]:
    if split.search.settings.cluster.fitted and split.whole.has("kubernetes_kind"):
        message = "The fit follows Slurm's rules, and these jobs ran on Kubernetes."
    elif trust.verdict == "poor":
        message = DISTRUST
    elif waits and recorded.invents_waits(waits[0]):
        message = (
            f"The record contradicts the model. The jobs that test a change waited "
            f"{format_duration(waits[0].recorded)} on average, under half of what it simulates."
        )
    else:
        return []
    return [Requirement(name="trust", met=False, message=message)]


def _in_doubt(
    own: Hearing, settings: Settings, hear_under: Callable[[Settings], Hearing]
) -> tuple[Recommendation, list[Requirement]]:
    """The recommendation, once the other ways that the cluster may be have been heard."""
    others = list(map(hear_under, doubts.near_fits(settings)))
    passed = [not each.failed for each in (own, *others)]
    if not any(passed):
        return "keep", []
    assumed = doubts.flattering_assumptions(settings, own.entries[-1].evicts)
    doubted = [_despite(doubt, hear_under(doubt.settings)) for doubt in assumed]
    requirements = [*doubted, *_under_other_fits(own, others)]
    if not all(each.met for each in doubted):
        return "keep", requirements
    return "change" if all(passed) else "unsure", requirements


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
    fits = f"{counted(len(others), 'other model')} of the site that fit about as well"
    if own.failed:
        message = f"It does pass under {len(others) - len(failed)} of the {fits}."
    elif failed:
        reason = as_clause(failed[0].message)
        message = f"It fails under {len(failed)} of the {fits}. Under one, {reason}"
    else:
        message = f"It also passes under the {fits}."
    return [Requirement(name="fits", met=not (own.failed or failed), message=message)]
