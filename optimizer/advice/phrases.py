"""Figures and gains in an operator's words."""

import re

from queuetune.base.words import format_span
from queuetune.simulator.analysis.gains import PairedGain, floor_of
from queuetune.simulator.analysis.metric_names import Metric
from queuetune.simulator.wording import format_change

_LABELS = {
    "avg_jct": "mean turnaround",
    "p50_jct": "median turnaround",
    "p99_jct": "p99 turnaround",
    "max_jct": "longest turnaround",
    "avg_schederr": "ETA error from queues",
    "avg_prederr": "ETA error in all",
    "avg_fairness": "fairness (1 is best)",
    "wasted_gpu_seconds": "GPU time lost to preemption",
}


def figure_label(metric: str) -> str:
    return _LABELS.get(metric) or re.sub("^average (?=wait)", "mean ", Metric.parse(metric).label)


def is_loss(metric: str, gain: PairedGain) -> bool:
    """Whether the figure gets worse, be it beyond noise or not."""
    return Metric.parse(metric).quantity.sign * (gain.point - gain.today) > 0


def side_of_noise(metric: str, gain: PairedGain) -> int:
    """1 if it is surely better, and -1 if it is surely worse."""
    return Metric.parse(metric).quantity.sign * ((gain.high < 1) - (gain.low > 1))


def without_a_ratio(metric: str, gain: PairedGain) -> tuple[str, str] | None:
    """The change and how sure it is, if one side is so small that the ratio tells of its floor."""
    less, more = sorted((gain.today, gain.point))
    if not less < floor_of(Metric.parse(metric)) < more:
        return None
    sure = "beyond noise" if side_of_noise(metric, gain) else "within noise"
    return "up" if gain.point > gain.today else "down", sure


def change_in_words(gain: PairedGain) -> str:
    return f"{format_change(gain.ratio)} (95% interval {interval_in_words(gain)})"


def interval_in_words(gain: PairedGain) -> str:
    return format_span(format_change(gain.low), format_change(gain.high))
