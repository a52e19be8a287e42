"""What a change would do to those whom its goal leaves out."""

import numpy as np

from queuetune.optimizer.advice.contest import Contest, Contestant
from queuetune.optimizer.advice.phrases import figure_label
from queuetune.optimizer.advice.wish import GROUPINGS, LEAST_SECONDS, MOST_LONGER, Wish
from queuetune.simulator.analysis.evaluation import QUEUE_GROUP, Verdict
from queuetune.simulator.analysis.losers import delays, groups_of
from queuetune.simulator.wording import format_duration

_LATEST_FROM = 0.75
_LOST = "wasted_gpu_seconds"
# Of the jobs' GPU time. Losing so little more is no harm.
_LEAST_LOST = 0.005


def longest_allowed(today: float, most: float) -> float:
    """Seconds, for a time that may be `most` times today's."""
    return max(most * today, today + LEAST_SECONDS)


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
            today, point = loser.today, loser.point
        elif metric in entry.figures and metric in contest.today.figures:
            what = f"the {figure_label(metric)}"
            today, point = contest.today.figures[metric], entry.figures[metric]
            if point <= longest_allowed(today, most):
                continue
        else:
            continue
        found.append(
            f"{what} goes from {format_duration(today)} to {format_duration(point)}, "
            f"past the bound {metric} <= {most:g}{'' if metric in GROUPINGS else 'x today'}"
        )
    return found + _lost_work(contest, entry)


def _lost_work(contest: Contest, entry: Contestant) -> list[str]:
    """A wait ends at the first start, so it does not show a job that is then preempted."""
    simulator, own = contest.replicas.original, contest.wish.preference.required
    if not simulator.settings.cluster.preempts or any(bound.metric == _LOST for bound in own):
        return []
    jobs, today, point = simulator.workload, contest.today.figures[_LOST], entry.figures[_LOST]
    asked = (jobs.gpus * jobs.duration)[simulator.scored_rows].sum()
    if point <= max(MOST_LONGER * today, today + _LEAST_LOST * asked):
        return []
    return [
        f"the GPU time lost to preemption goes from {today / 3600:,.0f} to {point / 3600:,.0f} "
        f"hours, past the bound {_LOST} <= {MOST_LONGER:g}x today"
    ]


def bounds_kept(wish: Wish) -> str:
    """What it means that `harms` found nothing."""
    bounds = wish.harm_bounds
    figures = [metric for metric in bounds if metric not in GROUPINGS]
    groups = [metric for metric in bounds if metric in GROUPINGS]
    clauses = []
    if figures:
        listed = " and the ".join(map(figure_label, figures))
        verb = "are" if figures[1:] else "is"
        clauses.append(f"the {listed} {verb} at most {bounds[figures[0]]:g}× today's")
    if groups:
        who = " or ".join(GROUPINGS[metric] for metric in groups)
        clauses.append(f"no {who} with ten jobs is at over {bounds[groups[0]]:g}× beyond noise")
    return ", and ".join(clauses) or "your own bounds replace the usual ones"
