"""Advice in sentences and rows, the same in a terminal, on a page and in print."""

from collections.abc import Sequence
from typing import NamedTuple

from queuetune.optimizer.advice.advice import Advice
from queuetune.optimizer.advice.judging import change_in_words, interval_in_words
from queuetune.simulator.analysis.gains import PairedGain
from queuetune.simulator.analysis.losers import GroupWait
from queuetune.simulator.analysis.metric_names import Metric
from queuetune.simulator.wording import format_change, format_duration, format_metric, format_number

_LABELS = {
    "avg_wait": "Mean wait",
    "p50_wait": "Median wait",
    "p99_wait": "Wait, worst 1%",
    "avg_jct": "Mean turnaround",
    "p50_jct": "Median turnaround",
    "p99_jct": "Turnaround, worst 1%",
    "max_jct": "Longest turnaround",
    "avg_schederr": "ETA error from queues",
    "avg_prederr": "ETA error in all",
    "avg_fairness": "Fairness (1 is best)",
}
_WORST_SHOWN = {"User": 3, "Account": 2, "Size": 2}


class GainRow(NamedTuple):
    label: str
    today: str
    point: str
    change: str
    interval: str
    tone: str
    """`good` or `bad` beyond noise, else empty."""


def headline(advice: Advice) -> str:
    guide = "These figures are only a guide, since the model matches the recorded waits poorly. "
    opening = guide if advice.trust.verdict == "poor" else ""
    if advice.point is None:
        reason = next(each.message for each in advice.requirements if not each.met)
        best = f" The best candidate is point {advice.candidate.id}." if advice.candidate else ""
        return f"{opening}Keep what runs today.{best} {reason}"
    gain, what = advice.gain[advice.metric], _LABELS[advice.metric].lower()
    hours = (gain.today - gain.point) * advice.jobs / 3600
    return (
        f"{opening}Change to point {advice.point.id}. On {advice.jobs:,} held-out jobs, the "
        f"{what} goes from {format_duration(gain.today)} to {format_duration(gain.point)}: "
        f"{change_in_words(gain)}, or {format_number(abs(hours))} hours "
        f"{'less' if hours >= 0 else 'more'} in all."
    )


def gain_rows(advice: Advice) -> list[GainRow]:
    return [
        _row(_LABELS.get(name, Metric.parse(name).label), name, gain)
        for name, gain in advice.gain.items()
    ]


def stress_rows(advice: Advice) -> list[GainRow]:
    return [
        _row(each.label + ("" if each.stable else " (some jobs starve)"), advice.metric, each.gain)
        for each in advice.stresses
    ]


def loser_rows(advice: Advice) -> list[tuple[str, str, str, str, str]]:
    """Who, how many jobs, both mean waits and the change, for those with the worst ratios."""
    kinds = zip(_WORST_SHOWN.items(), (advice.users, advice.accounts, advice.sizes), strict=True)
    return [
        (
            group.name if kind == "Size" else f"{kind} {group.name}",
            f"{group.jobs:,}",
            format_duration(group.today),
            format_duration(group.point),
            format_change(group.point / group.today) if group.today >= 60 else "–",
        )
        for (kind, count), groups in kinds
        for group in [each for each in groups if each.loses][:count]
    ]


def about_losers(advice: Advice) -> str:
    kinds = {"users": advice.users, "accounts": advice.accounts, "job sizes": advice.sizes}
    counts = [_losing(groups, noun) for noun, groups in kinds.items() if groups]
    listed = counts[0] if len(counts) == 1 else f"{', '.join(counts[:-1])} and {counts[-1]}"
    return f"Over the whole history, {listed} would wait over 5% longer on average."


def about_windows(advice: Advice) -> str:
    windows = advice.windows
    if not windows:
        return ""
    better, worst = (
        sum(each.ratio < 1 for each in windows),
        max(windows, key=lambda w: w.point - w.today),
    )
    said = f"The {_LABELS[advice.metric].lower()} falls in {better} of {len(windows)} periods."
    if worst.point > worst.today:
        said += (
            f" It loses most in {worst.label}: {format_duration(worst.point)} in place of "
            f"{format_duration(worst.today)}."
        )
    return said


def _losing(groups: Sequence[GroupWait], noun: str) -> str:
    return f"{sum(group.loses for group in groups):,} of {len(groups):,} {noun}"


def _row(label: str, metric: str, gain: PairedGain) -> GainRow:
    lower = (gain.high < 1) - (gain.low > 1)
    better = -lower if Metric.parse(metric).quantity.higher_is_better else lower
    return GainRow(
        label,
        format_metric(metric, gain.today),
        format_metric(metric, gain.point),
        format_change(gain.ratio),
        interval_in_words(gain),
        {1: "good", -1: "bad"}.get(better, ""),
    )
