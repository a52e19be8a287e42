"""Figures and gains in an operator's words."""

import re

from queuetune.base.words import format_span
from queuetune.simulator.analysis.gains import PairedGain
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
}


def figure_label(metric: str) -> str:
    return _LABELS.get(metric) or re.sub("^average (?=wait)", "mean ", Metric.parse(metric).label)


def change_in_words(gain: PairedGain) -> str:
    return f"{format_change(gain.ratio)} (95% interval {interval_in_words(gain)})"


def interval_in_words(gain: PairedGain) -> str:
    return format_span(format_change(gain.low), format_change(gain.high))
