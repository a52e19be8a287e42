"""Parts of Plotly figures, as plain data. plots/plot.js adds the theme and the human ticks."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from queuetune.base.arrays import Floats
from queuetune.dashboards.rendering import percent, series_colour
from queuetune.simulator.analysis.metric_names import Metric
from queuetune.simulator.wording import format_metric

Figure = dict[str, Any]
Trace = dict[str, Any]
Style = dict[str, Any]

_DASHES = ("solid", "dash", "dot", "dashdot", "longdash")
_LINE_COLOURS = (0, 1, 2, 3, 5, 7, 4, 6)
_CURVE_POINTS = 80


@dataclass(frozen=True, eq=False)
class Curve:
    """One value for each job, where NaN means unknown."""

    name: str
    values: Floats
    weights: Floats | None
    style: Style


def plain_text(text: str) -> str:
    """Plotly reads tags in labels, and `%{…}` in hover text."""
    return re.sub(r"[&<>%]", lambda match: f"&#{ord(match[0])};", text)


def hover(texts: Iterable[str]) -> Trace:
    return {"hoverinfo": "text", "hovertext": [plain_text(text) for text in texts]}


def compact(values: Iterable[float | None]) -> list[float | None]:
    """Five significant digits. What JSON cannot hold becomes a gap."""
    return [
        float(f"{value:.5g}") if value is not None and math.isfinite(value) else None
        for value in values
    ]


def line(name: str, x: Iterable[float], y: Iterable[float | None], **style: Any) -> Trace:
    return {
        "type": "scatter",
        "mode": "lines",
        "name": plain_text(name),
        "x": compact(x),
        "y": compact(y),
        "line": {"width": 1.6, **style},
    }


def line_style(index: int) -> Style:
    """Colour alone must not tell two lines apart."""
    colour = _LINE_COLOURS[index % len(_LINE_COLOURS)]
    return {"color": series_colour(colour), "dash": _DASHES[index % len(_DASHES)]}


def distributions(
    curves: Sequence[Curve], metric: str, title: str, floor: float | None = None
) -> Figure:
    """The share of jobs at or below each value, on a log axis that starts at `floor`."""
    values = np.concatenate([[], *(curve.values for curve in curves)])
    positive = values[np.isfinite(values) & (values > 0)]
    floor = floor or (float(np.quantile(positive, 0.005)) if len(positive) else 1.0)
    steps = np.geomspace(floor, positive.max(initial=10 * floor), _CURVE_POINTS)
    return {
        "data": [_distribution(curve, metric, steps) for curve in curves],
        "layout": {
            "showlegend": True,
            "xaxis": {"type": "log", "unit": Metric.parse(metric).quantity.unit, "title": title},
            "yaxis": {"unit": "percent", "title": "Jobs within it", "range": [0, 102]},
        },
    }


def _distribution(curve: Curve, metric: str, steps: Floats) -> Trace:
    known = ~np.isnan(curve.values)
    values = curve.values[known]
    weights = np.ones(len(values)) if curve.weights is None else curve.weights[known]
    order = np.argsort(values)
    reached = np.append(0, np.cumsum(weights[order]) / weights.sum())
    shares = reached[np.searchsorted(values[order], steps * (1 + 1e-9), side="right")]
    return line(curve.name, steps, 100 * shares, **curve.style) | hover(
        f"{curve.name}: {percent(share)} within {format_metric(metric, value)}"
        for value, share in zip(steps, shares, strict=True)
    )
