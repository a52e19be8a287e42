"""Figures and gains in an operator's words."""

import re

from queuetune.base.words import format_span
from queuetune.simulator.analysis.gains import PairedGain, floor_of
from queuetune.simulator.analysis.metric_names import Metric
from queuetune.simulator.wording import format_change, format_metric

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
    """The change and how sure it is, if a side is so small that the ratio tells of its floor."""
    less, more = sorted((gain.today, gain.point))
    floor = floor_of(Metric.parse(metric))
    if less >= floor:
        return None
    sure = "beyond noise" if side_of_noise(metric, gain) else "within noise"
    if more <= floor:
        return "slight" if less < more else "none", sure
    return "up" if gain.point > gain.today else "down", sure


def from_and_to(metric: str, gain: PairedGain) -> str:
    return f"from {format_metric(metric, gain.today)} to {format_metric(metric, gain.point)}"


def change_in_words(metric: str, gain: PairedGain) -> str:
    if without_a_ratio(metric, gain):
        return from_and_to(metric, gain)
    change, interval = format_change(gain.ratio), interval_in_words(gain)
    if interval == change:
        return f"{change} (at both ends of its 95% interval)"
    return f"{change} (95% interval {interval})"


def change_after_figures(metric: str, gain: PairedGain) -> str:
    """The end of a sentence that has given both figures."""
    return "" if without_a_ratio(metric, gain) else f": {change_in_words(metric, gain)}"


def interval_in_words(gain: PairedGain) -> str:
    return format_span(format_change(gain.low), format_change(gain.high))
