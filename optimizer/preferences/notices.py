"""What an answer says in words, beside its figures."""

import numpy as np

from queuetune.base.arrays import Flags, Floats
from queuetune.optimizer.front import ALL_RULED_OUT, Point
from queuetune.optimizer.preferences.answer import Bound
from queuetune.optimizer.preferences.evidence import Evidence
from queuetune.optimizer.preferences.preference import Preference
from queuetune.optimizer.preferences.ranking import Ranking
from queuetune.optimizer.preferences.table import FigureTable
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


def _blurred_by_estimates(preference: Preference, table: FigureTable, among: Flags) -> list[Bound]:
    """The upper bounds on prederr that some point misses, partly for its wrong estimates."""
    found = []
    for bound in preference.bounds:
        if Metric.parse(bound.metric).base == "prederr" and bound.op in ("<", "<="):
            prederr, schederr = _both_errors(bound, table, among)
            found += [bound] if ((prederr > bound.value) & (schederr < prederr)).any() else []
    return found


def _both_errors(bound: Bound, table: FigureTable, among: Flags) -> tuple[Floats, Floats]:
    twin = bound.metric.replace("prederr", "schederr")
    return table.column(bound.metric)[among], table.column(twin)[among]


def about_estimates(preference: Preference, evidence: Evidence) -> str | None:
    """Says what the estimates allow, if a bound on prederr leaves no match."""
    table = evidence.searched
    if preference.matches(table).any():
        return None
    eligible = preference.eligible(table)
    for bound in _blurred_by_estimates(preference, table, eligible):
        twin = bound.metric.replace("prederr", "schederr")
        prederr, schederr = _both_errors(bound, table, eligible)
        lowest = format_metric(bound.metric, prederr.min())
        if prederr.min() <= bound.value:
            if not preference.on_schederr(evidence).matches(table).any():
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
