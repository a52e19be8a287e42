"""Plots of what a live cluster promised its jobs, against when they finished."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from queuetune.dashboards.figures import GUIDE, Figure, Trace, axis, figure, line, log_time_axis
from queuetune.dashboards.rendering import series_colour
from queuetune.simulator.wording import format_duration, format_metric

ERROR_WINDOW = 30
"""How many jobs each value of the error over time averages."""
_LEAST_SECONDS = 0.01


@dataclass(frozen=True)
class PlottedPromise:
    """A finished job. Lengths are seconds from its submission."""

    label: str
    submitted: float
    promised: float
    p90: float
    actual: float

    @property
    def error(self) -> float:
        return 100 * abs(self.actual - self.promised) / max(self.promised, _LEAST_SECONDS)


def promises_figure(promises: Sequence[PlottedPromise]) -> Figure:
    lengths = [length for one in promises for length in (one.promised, one.actual)]
    ends = [max(min(lengths), _LEAST_SECONDS) / 1.3, max(*lengths, _LEAST_SECONDS) * 1.3]
    kept = [one for one in promises if one.actual <= one.p90]
    late = [one for one in promises if one.actual > one.p90]
    traces = [
        line("As promised", ends, ends, **GUIDE),
        _dots("Within the 90% time", kept, series_colour(0), "circle"),
        _dots("Later", late, series_colour(5), "triangle-up"),
    ]
    return figure(traces, log_time_axis("Promised JCT"), log_time_axis("Actual JCT"))


def drift_figure(promises: Sequence[PlottedPromise], expected: float | None) -> Figure:
    """`expected` is the average error that the study predicted."""
    ordered = sorted(promises, key=lambda one: one.submitted + one.actual)
    finishes = np.array([one.submitted + one.actual for one in ordered])
    errors = np.array([one.error for one in ordered])
    means = [errors[max(0, at + 1 - ERROR_WINDOW) : at + 1].mean() for at in range(len(errors))]
    times = finishes - finishes[0]
    hints = (format_metric("prederr", mean) for mean in means)
    mode = "lines" if len(times) > 1 else "markers"
    traces = [line("Measured", times, means, hints, mode, color=series_colour(0), width=2.5)]
    if expected is not None:
        said = [format_metric("prederr", expected)] * 2
        traces.append(line("Predicted by the study", times[[0, -1]], [expected] * 2, said, **GUIDE))
    since = axis("Time since the first of these jobs finished", "seconds")
    return figure(traces, since, axis("Prediction error", "percent", rangemode="tozero"))


def _dots(name: str, promises: Sequence[PlottedPromise], colour: str, symbol: str) -> Trace:
    promised = [max(one.promised, _LEAST_SECONDS) for one in promises]
    actual = [max(one.actual, _LEAST_SECONDS) for one in promises]
    hints = (
        f"{one.label}: promised {format_duration(one.promised)}, took {format_duration(one.actual)}"
        for one in promises
    )
    marker = {"color": f"{colour}/0.7", "size": 7, "symbol": symbol}
    return line(name, promised, actual, hints, "markers") | {"marker": marker}
