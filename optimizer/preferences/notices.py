"""What an answer says in words, beside its figures."""

import numpy as np

from queuetune.optimizer.front import ALL_RULED_OUT, Point
from queuetune.optimizer.preferences.evidence import Evidence
from queuetune.optimizer.preferences.preference import Preference
from queuetune.optimizer.preferences.ranking import Ranking
from queuetune.optimizer.preferences.writing import spell_bound
from queuetune.simulator.analysis.metric_names import Metric
from queuetune.simulator.wording import format_metric


def about_left_out(preference: Preference, evidence: Evidence) -> list[str]:
    """Unstable points are worth a word only if they would have changed the answer."""
    table = evidence.searched
    if not table.feasible.any():
        return [ALL_RULED_OUT]
    unstable = int(np.sum(~table.feasible & preference.combine(preference.tests(table))))
    if unstable and not preference.matches(table).any():
        return [f"Left out: {unstable:,} that would match, but break the stability constraint."]
    return []


def about_best(
    preference: Preference, ranking: Ranking, best: Point | None, holds_out: bool | None
) -> list[str]:
    if best is None:
        if not len(ranking.ids):
            return []
        return [
            "These points match on the search's own figures only: each one that was checked fell "
            "short or was ruled out. Tighten the bounds, to check other points."
        ]
    notices = []
    if holds_out is False:
        notices.append(
            f"Point {best.id} misses the query on the held-out jobs, where it "
            f"{_shortfall(preference, best)}. A tighter bound leaves more room for later jobs."
        )
    if ranking.measure_next not in (None, best.id):
        notices.append(
            f"Point {ranking.measure_next} may be better, but it was not checked, since so many "
            "like it fell short."
        )
    sampled = [name for name in sorted(preference.metrics) if name in best.standard_errors]
    notices += [
        f"{name} comes from a sample of {best.predicted_jobs:,} jobs, with a standard error of "
        f"{format_metric(name, best.standard_errors[name])}."
        for name in sampled
    ]
    if best.verdict.diverges:
        notices.append(best.verdict.message)
    return notices


def about_estimates(
    preference: Preference, on_schederr: Preference, evidence: Evidence
) -> str | None:
    """Says what the estimates allow, if a bound on prederr leaves no match."""
    table = evidence.searched
    eligible = preference.eligible(table)
    if not eligible.any() or preference.matches(table).any():
        return None
    for bound in preference.bounds:
        if Metric.parse(bound.metric).base != "prederr" or bound.op not in ("<", "<="):
            continue
        twin = bound.metric.replace("prederr", "schederr")
        prederr, schederr = (table.column(name)[eligible] for name in (bound.metric, twin))
        if not ((prederr > bound.value) & (schederr < prederr)).any():
            continue
        lowest = format_metric(bound.metric, prederr.min())
        if prederr.min() <= bound.value:
            if not on_schederr.matches(table).any():
                continue
            opening = f"With these run-time estimates {bound.metric} goes down to {lowest}"
        elif np.nanmin(schederr) <= bound.value:
            opening = (
                f"The run-time estimates alone put {spell_bound(bound)} out of reach: the lowest "
                f"is {lowest}"
            )
        else:
            opening = f"With these run-time estimates the lowest {bound.metric} is {lowest}"
        return (
            f"{opening}, while the part that queues cause, {twin}, goes down to "
            f"{format_metric(twin, np.nanmin(schederr))}. Improve the estimates, and choose the "
            "queues by schederr."
        )
    return None


def _shortfall(preference: Preference, best: Point) -> str:
    figures = best.holdout or {}
    metrics = dict.fromkeys(bound.metric for bound in preference.bounds) or [preference.goal.metric]
    return "has " + ", ".join(
        f"{name} {format_metric(name, figures.get(name))}" for name in metrics
    )
