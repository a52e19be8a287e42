"""The page of `compare`: policies side by side, what-ifs, more nodes, sweeps and recorded waits."""

from itertools import groupby
from typing import Any, NamedTuple

from queuetune.base.words import capitalized
from queuetune.dashboards.figures import (
    Figure,
    Style,
    Trace,
    axis,
    figure,
    line,
    line_style,
    log_time_axis,
    plain_text,
    share_axis,
)
from queuetune.dashboards.rendering import metric_label, percent, render
from queuetune.optimizer.advice import summary
from queuetune.simulator.analysis.metric_names import Metric
from queuetune.simulator.experiments.comparison import Comparison, Sweep, WaitCheck
from queuetune.simulator.model.names import TODAY
from queuetune.simulator.site_wording import describe_site
from queuetune.simulator.wording import YARDSTICKS, about_yardsticks, format_duration, format_metric

_COLUMNS = ("avg_jct", "p99_jct", "avg_prederr", "avg_fairness", "preemptions")
_LOG_RATIO = 8
_LEAST_WAIT = 1.0
_MARKER_SIZES = {"star": 14, "circle": 6, "x": 9}


class Reign(NamedTuple):
    """Consecutive steps of a sweep with one winner."""

    winner: str | None
    first: int
    last: int


def comparison_page(comparison: Comparison, title: str) -> str:
    """One HTML file that needs neither a server nor a network."""
    styles = {name: line_style(index) for index, name in enumerate(comparison.results)}
    real, waits, waits_plot = comparison.trust.policy, comparison.waits, None
    if waits:
        # No other policy ever ran, so a likeness to the record would mean nothing.
        waits = waits.replace(simulated={k: v for k, v in waits.simulated.items() if k == real})
        waits_plot = waits_figure(waits, styles.get(real or "") or line_style(len(styles)))
    sweeps = [
        (
            sweep,
            _topic(sweep),
            describe_sweep(sweep),
            sweep_figure(sweep, comparison.metric, styles),
        )
        for sweep in comparison.sweeps
    ]
    return render(
        "comparison.html",
        stand_alone=True,
        title=title,
        comparison=comparison,
        styles=styles,
        summary=summary,
        yardsticks=YARDSTICKS,
        about_yardsticks=about_yardsticks(comparison.results),
        columns=list(dict.fromkeys([comparison.metric, *_COLUMNS])),
        sweeps=sweeps,
        check=waits,
        waits=waits_plot,
        sites={
            name: describe_site(site)
            for name, site in ({TODAY: comparison.settings.site} | comparison.other_sites).items()
            if site
        },
    )


def reigns(sweep: Sweep) -> list[Reign]:
    grouped = groupby(range(len(sweep.steps)), key=lambda at: sweep.steps[at].winner)
    return [Reign(winner, min(steps := list(group)), max(steps)) for winner, group in grouped]


def describe_sweep(sweep: Sweep) -> str:
    """Such as `easy wins at 0s; fcfs wins from 10m to 1h.`"""
    found, labels = reigns(sweep), _step_labels(sweep)
    parts = []
    for winner, first, last in found:
        who = f"{winner} wins" if winner else "no policy is stable"
        where = (
            f"at {labels[first]}" if first == last else f"from {labels[first]} to {labels[last]}"
        )
        parts.append(f"{who} {where if len(found) > 1 else 'throughout'}")
    return "; ".join(parts) + "."


def sweep_figure(sweep: Sweep, metric: str, styles: dict[str, Style]) -> Figure:
    """Steps are evenly spaced, as their values often run from 0 over several powers of ten."""
    traces = [_policy_trace(sweep, name, metric, styles[name]) for name in sweep.steps[0].results]
    values = [value for trace in traces for value in trace["y"] if value is not None]
    is_wide = bool(values) and 0 < _LOG_RATIO * min(values) < max(values)
    x = {
        "title": capitalized(_topic(sweep)),
        "range": [-0.5, len(sweep.steps) - 0.5],
        "tickvals": list(range(len(sweep.steps))),
        "ticktext": _step_labels(sweep),
        "ticklabeloverflow": "allow",
        "showgrid": False,
    }
    unit, scale = Metric.parse(metric).quantity.unit, "log" if is_wide else "linear"
    y = axis(metric_label(metric), unit, type=scale, domain=[0, 0.9], rangemode="tozero")
    found = reigns(sweep)
    bands = [_band(name, first, last, styles[name]) for name, first, last in found if name]
    return figure(traces, x, y, shapes=[*bands, *map(_border, found[:-1])])


def waits_figure(check: WaitCheck, style: Style) -> Figure:
    broad: Style = {"color": "var(--ink)/0.25", "width": 8}
    curves = [("Recorded", check.recorded, broad)]
    curves += [(f"{name}, simulated", waits, style) for name, waits in check.simulated.items()]
    traces = []
    for name, waits, look in curves:
        shown = [max(wait, _LEAST_WAIT) for wait in waits.percentiles]
        hints = (
            f"{name}: {share}% within {format_duration(wait)}"
            for share, wait in enumerate(waits.percentiles)
        )
        traces.append(line(name, shown, range(101), hints, **look))
    return figure(traces, log_time_axis("Wait", floor=_LEAST_WAIT), share_axis("Jobs within it"))


def _policy_trace(sweep: Sweep, name: str, metric: str, style: Style) -> Trace:
    values, symbols, hints = [], [], []
    for step in sweep.steps:
        value, verdict = step.results[name].metrics.get(metric), step.results[name].verdict
        values.append(value)
        symbols.append("star" if step.winner == name else "circle" if verdict.feasible else "x")
        remark = "" if verdict.feasible else f" ({verdict.state})"
        hints.append(f"{name}: {format_metric(metric, value)}{remark}")
    sizes = [_MARKER_SIZES[symbol] for symbol in symbols]
    marker = {"symbol": symbols, "size": sizes, "opacity": 1, "line": {"width": 0}}
    trace = line(name, range(len(values)), values, hints, "lines+markers", **style)
    return trace | {"marker": marker, "cliponaxis": False}


def _band(winner: str, first: int, last: int, style: Style) -> dict[str, Any]:
    return {
        "type": "rect",
        "yref": "paper",
        "x0": first - 0.5,
        "x1": last + 0.5,
        "y0": 0.92,
        "y1": 1,
        "fillcolor": f"{style['color']}/0.25",
        "line": {"width": 0},
        "label": {"text": plain_text(winner), "font": {"color": "var(--ink)"}},
    }


def _border(reign: Reign) -> dict[str, Any]:
    at = reign.last + 0.5
    style = {"color": "var(--edge)", "width": 1, "dash": "dash"}
    return {"type": "line", "yref": "paper", "x0": at, "x1": at, "y0": 0, "y1": 1, "line": style}


def _topic(sweep: Sweep) -> str:
    """The steps carry their own units of time."""
    return sweep.label.removesuffix(" (seconds)")


def _step_labels(sweep: Sweep) -> list[str]:
    values = [step.value for step in sweep.steps]
    if sweep.label.endswith(" (seconds)"):
        return [format_duration(value) for value in values]
    return [percent(value) if sweep.factor == "load" else f"{value:,g}" for value in values]
