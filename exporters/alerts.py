"""What an operator must read before anything else: that an export is worse, or ruled out."""

from collections.abc import Sequence

from queuetune.exporters.expectations import Comparison, Subject
from queuetune.exporters.scope import Scope
from queuetune.simulator.analysis.evaluation import Verdict, ruled_out_by
from queuetune.simulator.analysis.metric_names import Metric
from queuetune.simulator.analysis.trust import todays_policy
from queuetune.simulator.model.names import TODAY, ExportFormat
from queuetune.simulator.wording import format_metric

WORSE = "Worse than today"
DO_NOT_APPLY = "Do not apply this configuration"
_SAME_WITHIN = 1.02
_NOISE_OF_ONE_REPLAY = 1.1
_NEGLIGIBLE_SECONDS = 1.0


def alerts_on(subject: Subject, to: ExportFormat, figures: Comparison, scope: Scope) -> list[str]:
    settings = subject.settings_as(to)
    # A job's wait ends at its first start, so only its JCT shows what evictions and shares cost.
    goals = ["avg_wait", "avg_jct"] if settings.mode == "gang" else ["avg_jct"]
    goals += [x for x in subject.objectives[:1] if not Metric.parse(x).quantity.needs_predictions]
    worse = _worse_than_today(figures, todays_policy(settings), goals)
    if worse and scope.unknown:
        worse += " That is if the change reached every job."
    why_not = ruled_out(subject, figures)
    return list(filter(None, [worse, why_not and f"{DO_NOT_APPLY}: {why_not}"]))


def why_ruled_out(searched: Verdict | None, held_out: Verdict | None) -> str | None:
    verdict = searched and ruled_out_by(searched, held_out)
    if not verdict:
        return None
    where = "" if verdict is searched else " on the held-out jobs"
    return f"it is ruled out{where}. {verdict.message}"


def ruled_out(subject: Subject, figures: Comparison) -> str | None:
    """A study's verdict stands, even where other rules or options would hide the fault."""
    ours, today = figures.real, figures.today
    verdicts = (part.verdict if part else None for part in (ours.searched, ours.holdout))
    if why_not := subject.ruled_out or why_ruled_out(*verdicts):
        return why_not
    # Arrival order may starve jobs too, which keeps a point in a study but not from harm.
    for after, before in ((ours.searched, today.searched), (ours.holdout, today.holdout)):
        if after and before and after.verdict.starves_beside(before.verdict):
            return f"it starves jobs that today's policy does not. {after.verdict.message}"
    return None


def _worse_than_today(figures: Comparison, policy: str, goals: Sequence[str]) -> str | None:
    """A sentence on the first goal that is worse on either part. `policy` stands for today."""
    ours, today = figures.real, figures.today
    parts = [("held-out ", ours.holdout, today.holdout)]
    parts += [("searched " if ours.holdout else "", ours.searched, today.searched)]
    for goal in goals:
        pairs = {
            part: (after.metrics[goal], before.metrics[goal])
            for part, after, before in parts
            if after and before and goal in after.metrics and goal in before.metrics
        }
        worse = [part for part, pair in pairs.items() if _loses(goal, *pair, _SAME_WITHIN)]
        if not worse:
            continue
        phrases = [
            f"{format_metric(goal, after)} against {format_metric(goal, before)}"
            + (f" on the {part}jobs" if part else "")
            for part, (after, before) in sorted(pairs.items(), key=lambda x: x[0] not in worse)
        ]
        joint = ", and " if len(worse) == len(pairs) else ", though "
        text = f"{WORSE}: the simulated {Metric.parse(goal).label} is {joint.join(phrases)}."
        if policy != TODAY:
            text += f" With no site, `{policy}` stands for today."
        if not any(_loses(goal, *pair, _NOISE_OF_ONE_REPLAY) for pair in pairs.values()):
            text += " So small a loss may be the noise of one replay."
        return text
    return None


def _loses(goal: str, after: float, before: float, margin: float) -> bool:
    quantity = Metric.parse(goal).quantity
    if quantity.higher_is_better:
        return before > after * margin
    return after > before * margin + _NEGLIGIBLE_SECONDS * (quantity.unit == "seconds")
