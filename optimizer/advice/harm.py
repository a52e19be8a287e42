"""What a change would do to those whom its goal leaves out."""

import numpy as np

from queuetune.base.words import all_of
from queuetune.optimizer.advice.contest import Contest, Contestant
from queuetune.optimizer.advice.phrases import figure_label
from queuetune.optimizer.advice.wish import GROUPINGS, LEAST_SECONDS, LOST, Wish
from queuetune.simulator.analysis.evaluation import QUEUE_GROUP, Verdict
from queuetune.simulator.analysis.losers import delays, groups_of
from queuetune.simulator.wording import format_duration, format_metric

_LATEST_FROM = 0.75
# Of the jobs' GPU time. Losing so little more is no harm.
_LEAST_LOST = 0.005


def longest_allowed(today: float, most: float, negligible: float = LEAST_SECONDS) -> float:
    """Seconds, for a time that may be `most` times today's."""
    return max(most * today, today + negligible)


def ends_no_worse(contest: Contest, entry: Contestant, verdict: Verdict) -> bool:
    """Whether the latest jobs of a backlog that grows still wait no longer than today.

    One that follows the arrivals passes for growth, once the larger one before it is gone.
    """
    run = entry.runs[0]
    classes, names = groups_of(run.workload, "size")
    queues = [QUEUE_GROUP + name for name in run.queue_names]
    groups = [
        (classes == names.index(name) if name in names else run.queue == queues.index(name))
        for name in verdict.groups
        if name in names or name in queues
    ]
    if not verdict.feasible or len(groups) < len(verdict.groups):
        return False
    before, after = (
        delays(x.runs, contest.wish.delay).mean(axis=0) for x in (contest.today, entry)
    )
    latest = np.arange(len(before)) >= _LATEST_FROM * len(before)
    counted = [latest & rows[run.scored] for rows in groups] or [latest]
    return all(
        after[rows].sum() <= before[rows].sum() + LEAST_SECONDS * rows.sum() for rows in counted
    )


def harms(contest: Contest, entry: Contestant) -> list[str]:
    """One clause for each bound on harm that is passed."""
    found = []
    pairs = zip(entry.verdicts, contest.today.verdicts, strict=True)
    starving = sum(
        verdict.starves_beside(todays) and not ends_no_worse(contest, entry, verdict)
        for verdict, todays in pairs
    )
    if 2 * starving > len(entry.runs):
        found.append(f"some jobs wait longer and longer in {starving} of {len(entry.runs)} replays")
    for metric, most in contest.wish.harm_bounds.items():
        if metric in GROUPINGS:
            if entry.figures[metric] <= most:
                continue
            losers = (group for group in entry.groups[GROUPINGS[metric]] if group.loses)
            loser = max(losers, key=lambda group: group.low)
            label = figure_label(f"avg_{contest.wish.delay}")
            what = f"the {label} of {GROUPINGS[metric]} {loser.name} ({loser.jobs:,} jobs)"
            today, point = map(format_duration, (loser.today, loser.point))
        elif metric in entry.figures and metric in contest.today.figures:
            what = f"the {figure_label(metric)}"
            before, after = contest.today.figures[metric], entry.figures[metric]
            if after <= longest_allowed(before, most, _negligible(contest, metric)):
                continue
            today, point = format_metric(metric, before), format_metric(metric, after)
        else:
            continue
        found.append(
            f"{what} goes from {today} to {point}, "
            f"past the bound {metric} <= {most:g}{'' if metric in GROUPINGS else 'x today'}"
        )
    return found


def _negligible(contest: Contest, metric: str) -> float:
    """How much a figure may grow, however small it is today."""
    if metric != LOST:
        return LEAST_SECONDS
    simulator = contest.replicas.original
    jobs = simulator.workload
    return _LEAST_LOST * float((jobs.gpus * jobs.duration)[simulator.scored_rows].sum())


def bounds_kept(wish: Wish) -> str:
    """What it means that `harms` found nothing."""
    bounds = wish.harm_bounds
    figures = [metric for metric in bounds if metric not in GROUPINGS]
    groups = [metric for metric in bounds if metric in GROUPINGS]
    clauses = []
    if figures:
        listed = all_of([f"the {figure_label(metric)}" for metric in figures])
        verb = "are" if figures[1:] else "is"
        clauses.append(f"{listed} {verb} at most {bounds[figures[0]]:g}× today's")
    if groups:
        who = " or ".join(GROUPINGS[metric] for metric in groups)
        clauses.append(f"no {who} with ten jobs is at over {bounds[groups[0]]:g}× beyond noise")
    return ", and ".join(clauses) or "your own bounds replace the usual ones"
