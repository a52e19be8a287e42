"""What an answer says in words, beside its figures."""

import numpy as np

from queuetune.optimizer.front import Point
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
        return [
            "Every point breaks the stability constraint, so none can be recommended. The "
            "cluster may be too small for this load."
        ]
    unstable = int(np.sum(~table.feasible & preference.combine(preference.tests(table))))
    if unstable and not preference.matches(table).any():
        return [f"Left out: {unstable:,} that would match, but break the stability constraint."]
    return []


def about_best(
    preference: Preference, evidence: Evidence, ranking: Ranking, best: Point | None
) -> list[str]:
    if best is None:
        if not len(ranking.ids):
            return []
        return [
            "These points match on sampled figures only: each one that was measured exactly fell "
            "short. Ask again to measure more of them, or loosen a bound."
        ]
    notices = []
    if evidence.has_holdout and not ranking.holds:
        which = "match that was measured" if ranking.unmeasured else "match"
        notices.append(
            f"No {which} also meets the query on the held-out jobs. There, the best one "
            f"{_shortfall(preference, best)}."
        )
    if ranking.measure_next is not None:
        notices.append(
            f"Point {ranking.measure_next} may be better, but measuring it exactly would have "
            "taken too long."
        )
    if best.verdict.state in ("overload", "starvation"):
        notices.append(best.verdict.message)
    return notices


def about_estimates(preference: Preference, evidence: Evidence) -> str | None:
    """Says so if a bound on prederr that the queues could meet is beyond every point."""
    table = evidence.searched
    for bound, met in zip(preference.bounds, preference.tests(table), strict=True):
        if Metric.parse(bound.metric).base != "prederr" or bound.op not in ("<", "<="):
            continue
        twin = bound.metric.replace("prederr", "schederr")
        prederr, schederr = (table.column(name)[table.feasible] for name in (bound.metric, twin))
        if not met[table.feasible].any() and (schederr <= bound.value).any():
            return (
                f"The run-time estimates alone put {spell_bound(bound)} out of reach: the lowest "
                f"is {format_metric(bound.metric, np.nanmin(prederr))}, while the part that queues "
                f"cause, {twin}, goes down to {format_metric(twin, np.nanmin(schederr))}. Improve "
                "the estimates, and choose the queues by schederr."
            )
    return None


def _shortfall(preference: Preference, best: Point) -> str:
    if best.holdout_verdict and not best.holdout_verdict.feasible:
        return f"is unstable ({best.holdout_verdict.message.rstrip('.')})"
    figures = best.holdout or {}
    metrics = dict.fromkeys(bound.metric for bound in preference.bounds) or [preference.goal.metric]
    return "has " + ", ".join(
        f"{name} {format_metric(name, figures.get(name))}" for name in metrics
    )
