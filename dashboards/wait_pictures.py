"""Where the marks of an explanation's pictures go, in percent of a picture's width and height.

So a picture fills any width, while its text keeps its size.
"""

import math
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import accumulate
from typing import NamedTuple

from queuetune.base.words import format_number
from queuetune.optimizer.explaining.explanation import LABELS, Explanation, TimeLimits, Timeline
from queuetune.optimizer.explaining.figures import is_date
from queuetune.optimizer.explaining.sentences import describe_price, share
from queuetune.simulator.analysis.waiting.causes import Cause
from queuetune.simulator.wording import format_duration

__all__ = ["LABELS", "describe_price", "share"]

_DAY = 86_400
_TIME_LABELS = 4
_LENGTHS = {"1m": 60, "10m": 600, "1h": 3600, "6h": 21_600, "1d": _DAY, "7d": 7 * _DAY}
_LARGEST_DOT = 9
Ticks = list[tuple[float, str]]


class Bar(NamedTuple):
    cause: str
    x: float
    y: float
    width: float
    height: float


class Plot(NamedTuple):
    across: Ticks
    up: Ticks
    unit: str = ""
    bars: Sequence[Bar] = ()
    outline: str = ""
    """The points of a polygon."""
    rule: float | None = None
    """The height of the cluster's size."""
    dots: Sequence[tuple[float, float, float]] = ()
    """Each with its radius in pixels."""


def stacked(shares: dict[Cause, float]) -> list[tuple[Cause, float, float]]:
    """Each part's name, beginning and width."""
    begins = accumulate(shares.values(), initial=0.0)
    pairs = zip(shares.items(), begins, strict=False)
    return [(name, round(100 * begin, 2), round(100 * part, 2)) for (name, part), begin in pairs]


def causes_over_time(timeline: Timeline) -> Plot:
    steps = list(zip(*timeline.causes.values(), strict=True))
    longest = max(map(sum, steps))
    spans = (("days", _DAY), ("hours", 3600), ("minutes", 60))
    unit, span = next((each for each in spans if longest >= 4 * each[1]), ("seconds", 1))
    top, up = _scale(longest / span)
    width, bars = 100 / len(steps), []
    for index, step in enumerate(steps):
        parts = {x: y / span / top for x, y in zip(timeline.causes, step, strict=True) if y}
        x = round((index + 0.08) * width, 2)
        bars += [
            Bar(cause, x, round(100 - begin - height, 2), round(0.84 * width, 2), height)
            for cause, begin, height in stacked(parts)
            if height >= 0.05
        ]
    return Plot(_dates(timeline), up, unit, bars)


def amounts_over_time(explanation: Explanation, gpus: Sequence[float]) -> Plot:
    size = explanation.node_gpus or 1
    top, up = _scale(max(*gpus, explanation.gpus) / size)
    width, heights = 100 / len(gpus), (100 - 100 * each / size / top for each in gpus)
    points = (
        f"{i * width:.2f},{y:.1f} {(i + 1) * width:.2f},{y:.1f}" for i, y in enumerate(heights)
    )
    return Plot(
        _dates(explanation.timeline),
        up,
        "nodes" if explanation.node_gpus else "GPUs",
        outline=f"0,100 {' '.join(points)} 100,100",
        rule=round(100 - 100 * explanation.gpus / size / top, 2),
    )


def limits_against_run_times(limits: TimeLimits) -> Plot:
    """Both axes are the same, so an exact limit lies on the diagonal."""
    lengths = [length for cell in limits.cells for length in cell[:2]]
    low, high = math.log(min(*lengths, 600) / 1.6), math.log(max(*lengths, 3600) * 1.6)
    most = max(count for *_, count in limits.cells)

    def along(seconds: float) -> float:
        return round(100 * (math.log(seconds) - low) / (high - low), 2)

    across = [(along(x), name) for name, x in _LENGTHS.items() if 0 <= along(x) <= 100]
    dots = [
        (along(limit), 100 - along(run), round(max(_LARGEST_DOT * math.sqrt(count / most), 1), 1))
        for limit, run, count in limits.cells
    ]
    return Plot(across, [(100 - at, name) for at, name in across], dots=dots)


def _scale(highest: float) -> tuple[float, Ticks]:
    """The value at the top of an axis, and round values below it."""
    top = 1.05 * highest or 1
    power = 10 ** math.floor(math.log10(top / 4))
    step = next(power * times for times in (1, 2, 5, 10) if top / (power * times) < 4.5)
    values = (step * index for index in range(int(top / step) + 1))
    return top, [(round(100 - 100 * value / top, 2), _briefly(value)) for value in values]


def _briefly(value: float) -> str:
    for size, letter in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if value >= size:
            return f"{value / size:.3g}{letter}"
    return format_number(value)


def _dates(timeline: Timeline) -> Ticks:
    count = len(timeline.gpus_in_use)
    every = math.ceil(count / _TIME_LABELS)
    if every * timeline.step > _DAY > timeline.step:
        every = math.ceil(every * timeline.step / _DAY) * round(_DAY / timeline.step)
    apart = every * timeline.step
    form = "%b %Y" if apart > 75 * _DAY else "%-d %b" if apart >= _DAY else "%-d %b %H:%M"

    def name(seconds: float) -> str:
        if is_date(timeline.start) and is_date(moment := timeline.start + seconds):
            return datetime.fromtimestamp(moment, UTC).strftime(form)
        return format_duration(seconds) if seconds else "0"

    steps = (step for step in range(0, count, every) if step / count < 0.9)
    return [(round(100 * step / count, 2), name(step * timeline.step)) for step in steps]


def period(explanation: Explanation) -> str:
    first, last = explanation.first_submit, explanation.last_submit
    if not (is_date(first) and is_date(last)):
        return f"over {format_duration(last - first)}"
    days = (f"{datetime.fromtimestamp(moment, UTC):%-d %b %Y}" for moment in (first, last))
    return " to ".join(dict.fromkeys(days))
