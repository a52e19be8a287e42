"""Parts of Plotly figures, as plain data. plots/plot.js adds the theme and the human ticks."""

import math
import re
from collections.abc import Iterable
from functools import partial
from typing import Any

from queuetune.dashboards.rendering import series_colour

Figure = dict[str, Any]
Trace = dict[str, Any]
Style = dict[str, Any]
Axis = dict[str, Any]

_DASHES = ("solid", "dash", "dot", "dashdot", "longdash")
_LINE_COLOURS = (0, 1, 2, 3, 5, 7, 4, 6)
GUIDE: Style = {"color": "var(--muted)", "dash": "dash", "width": 1.2}


def plain_text(text: str) -> str:
    """Plotly reads tags in labels, and `%{…}` in hover text."""
    return re.sub(r"[&<>%]", lambda match: f"&#{ord(match[0])};", text)


def compact(values: Iterable[float | None]) -> list[float | None]:
    """Five significant digits. What JSON cannot hold becomes a gap."""
    return [
        float(f"{value:.5g}") if value is not None and math.isfinite(value) else None
        for value in values
    ]


def figure(traces: Iterable[Trace], x: Axis, y: Axis, **layout: Any) -> Figure:
    return {"data": list(traces), "layout": {"showlegend": True, "xaxis": x, "yaxis": y, **layout}}


def axis(title: str, unit: str, **options: Any) -> Axis:
    return {"title": title, "unit": unit, **options}


log_time_axis = partial(axis, unit="seconds", type="log")
share_axis = partial(axis, unit="percent", range=(0, 102))


def line(
    name: str,
    x: Iterable[float],
    y: Iterable[float | None],
    hints: Iterable[str] = (),
    mode: str = "lines",
    **style: Any,
) -> Trace:
    """`hints` has the text that each point shows under the pointer."""
    texts = [plain_text(hint) for hint in hints]
    return {
        "type": "scatter",
        "mode": mode,
        "name": plain_text(name),
        "x": compact(x),
        "y": compact(y),
        "line": {"width": 1.6, **style},
        "hoverinfo": "text" if texts else "skip",
        "hovertext": texts,
    }


def line_style(index: int) -> Style:
    """Colour alone must not tell two lines apart."""
    colour = _LINE_COLOURS[index % len(_LINE_COLOURS)]
    return {"color": series_colour(colour), "dash": _DASHES[index % len(_DASHES)]}
