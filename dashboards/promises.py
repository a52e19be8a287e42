"""Plots of what a live cluster promised its jobs, against when they finished."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from queuetune.dashboards import figures
from queuetune.dashboards.figures import Figure, Trace
from queuetune.dashboards.rendering import series_colour
from queuetune.simulator.wording import format_duration, format_metric

ERROR_WINDOW = 30
"""How many jobs each value of the error over time averages."""
_LEAST_SECONDS = 0.01
GUIDE = {"color": "var(--muted)", "dash": "dash", "width": 1.2}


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
    axis = {"type": "log", "unit": "seconds"}
    return {
        "data": [
            figures.line("As promised", ends, ends, **GUIDE) | {"hoverinfo": "skip"},
            _dots("Within the 90% time", kept, series_colour(0), "circle"),
            _dots("Later", late, series_colour(5), "triangle-up"),
        ],
        "layout": {
            "showlegend": True,
            "xaxis": axis | {"title": "Promised JCT"},
            "yaxis": axis | {"title": "Actual JCT"},
        },
    }


def drift_figure(promises: Sequence[PlottedPromise], expected: float | None) -> Figure:
    """`expected` is the average error that the study predicted."""
    ordered = sorted(promises, key=lambda one: one.submitted + one.actual)
    finishes = np.array([one.submitted + one.actual for one in ordered])
    errors = np.array([one.error for one in ordered])
    means = [errors[max(0, at + 1 - ERROR_WINDOW) : at + 1].mean() for at in range(len(errors))]
    times = finishes - finishes[0]
    traces = [
        figures.line("Measured", times, means, color=series_colour(0), width=2.5)
        | {"mode": "lines" if len(times) > 1 else "markers"}
        | figures.hover(format_metric("prederr", mean) for mean in means)
    ]
    if expected is not None:
        guide = figures.line("Predicted by the study", times[[0, -1]], [expected] * 2, **GUIDE)
        traces.append(guide | figures.hover([format_metric("prederr", expected)] * 2))
    return {
        "data": traces,
        "layout": {
            "showlegend": True,
            "xaxis": {"unit": "seconds", "title": "Time since the first of these jobs finished"},
            "yaxis": {"unit": "percent", "title": "Prediction error", "rangemode": "tozero"},
        },
    }


def _dots(name: str, promises: Sequence[PlottedPromise], colour: str, symbol: str) -> Trace:
    promised = [max(one.promised, _LEAST_SECONDS) for one in promises]
    actual = [max(one.actual, _LEAST_SECONDS) for one in promises]
    return (
        figures.line(name, promised, actual)
        | {"mode": "markers", "marker": {"color": f"{colour}/0.7", "size": 7, "symbol": symbol}}
        | figures.hover(
            f"{one.label}: promised {format_duration(one.promised)}, "
            f"took {format_duration(one.actual)}"
            for one in promises
        )
    )
