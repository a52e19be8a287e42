"""The page of `compare`: policies side by side, where the winner changes, and recorded waits."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Any

from queuetune.dashboards import figures
from queuetune.dashboards.figures import Figure, Style, Trace
from queuetune.dashboards.rendering import capitalized, metric_label, percent, render
from queuetune.simulator.analysis.metric_names import Metric
from queuetune.simulator.experiments.comparison import Comparison, Sweep, WaitCheck
from queuetune.simulator.model.names import TODAY
from queuetune.simulator.site_wording import describe_site
from queuetune.simulator.wording import format_duration, format_metric

_COLUMNS = ("avg_jct", "p99_jct", "avg_prederr", "avg_fairness", "preemptions")
_LOG_RATIO = 8
_LEAST_WAIT = 1.0


@dataclass(frozen=True)
class Reign:
    """Consecutive steps of a sweep with one winner."""

    winner: str | None
    first: int
    last: int


def comparison_page(comparison: Comparison, title: str) -> str:
    """One HTML file that needs neither a server nor a network."""
    styles = {name: figures.line_style(index) for index, name in enumerate(comparison.results)}
    real, waits = comparison.trust.policy, comparison.waits
    if waits:
        # No other policy ever ran, so a likeness to the record would mean nothing.
        waits = waits.replace(simulated={k: v for k, v in waits.simulated.items() if k == real})
        styles_with_real = {real or "": figures.line_style(len(styles))} | styles
    return render(
        "comparison.html",
        stand_alone=True,
        title=title,
        comparison=comparison,
        styles=styles,
        columns=list(dict.fromkeys([comparison.metric, *_COLUMNS])),
        sweeps=[
            (
                sweep,
                _topic(sweep),
                describe_sweep(sweep),
                sweep_figure(sweep, comparison.metric, styles),
            )
            for sweep in comparison.sweeps
        ],
        check=waits,
        waits=waits and waits_figure(waits, styles_with_real),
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

    def where(reign: Reign) -> str:
        if len(found) == 1:
            return "throughout"
        first, last = labels[reign.first], labels[reign.last]
        return f"at {first}" if reign.first == reign.last else f"from {first} to {last}"

    def who(reign: Reign) -> str:
        return f"{reign.winner} wins" if reign.winner else "no policy is stable"

    return "; ".join(f"{who(reign)} {where(reign)}" for reign in found) + "."


def sweep_figure(sweep: Sweep, metric: str, styles: dict[str, Style]) -> Figure:
    """Steps are evenly spaced, as their values often run from 0 over several powers of ten."""
    traces = [_policy_trace(sweep, name, metric, styles[name]) for name in sweep.steps[0].results]
    values = [value for trace in traces for value in trace["y"] if value is not None]
    found = reigns(sweep)
    return {
        "data": traces,
        "layout": {
            "showlegend": True,
            "xaxis": {
                "title": capitalized(_topic(sweep)),
                "range": [-0.5, len(sweep.steps) - 0.5],
                "tickvals": list(range(len(sweep.steps))),
                "ticktext": _step_labels(sweep),
                "showgrid": False,
            },
            "yaxis": {
                "title": metric_label(metric),
                "unit": Metric.parse(metric).quantity.unit,
                "type": "log" if _suits_log(values) else "linear",
                "domain": [0, 0.9],
                "rangemode": "tozero",
            },
            "shapes": [
                *(_band(reign, styles) for reign in found if reign.winner),
                *(_border(reign) for reign, _ in pairwise(found)),
            ],
        },
    }


def waits_figure(check: WaitCheck, styles: dict[str, Style]) -> Figure:
    recorded = ("Recorded", check.recorded, {"color": "var(--ink)/0.25", "width": 8})
    simulated = [
        (f"{name}, simulated", waits, styles[name]) for name, waits in check.simulated.items()
    ]
    return {
        "data": [
            figures.line(
                name, [max(wait, _LEAST_WAIT) for wait in waits.percentiles], range(101), **style
            )
            | figures.hover(
                f"{name}: {share}% within {format_duration(wait)}"
                for share, wait in enumerate(waits.percentiles)
            )
            for name, waits, style in [recorded, *simulated]
        ],
        "layout": {
            "showlegend": True,
            "xaxis": {"type": "log", "unit": "seconds", "floor": _LEAST_WAIT, "title": "Wait"},
            "yaxis": {"unit": "percent", "title": "Jobs within it", "range": [0, 102]},
        },
    }


def _policy_trace(sweep: Sweep, name: str, metric: str, style: Style) -> Trace:
    results = [step.results[name] for step in sweep.steps]
    values = [result.metrics.get(metric) for result in results]
    wins = [step.winner == name for step in sweep.steps]
    symbols = [
        "star" if won else "circle" if result.verdict.feasible else "x"
        for won, result in zip(wins, results, strict=True)
    ]
    sizes = {"star": 14, "circle": 6, "x": 9}
    marker = {
        "symbol": symbols,
        "size": [sizes[symbol] for symbol in symbols],
        "opacity": 1,
        "line": {"width": 0},
    }
    return (
        figures.line(name, range(len(values)), values, **style)
        | {"mode": "lines+markers", "marker": marker, "cliponaxis": False}
        | figures.hover(
            f"{name}: {format_metric(metric, value)}"
            + ("" if result.verdict.feasible else f" ({result.verdict.state})")
            for value, result in zip(values, results, strict=True)
        )
    )


def _band(reign: Reign, styles: dict[str, Style]) -> dict[str, Any]:
    assert reign.winner
    return {
        "type": "rect",
        "yref": "paper",
        "x0": reign.first - 0.5,
        "x1": reign.last + 0.5,
        "y0": 0.92,
        "y1": 1,
        "fillcolor": f"{styles[reign.winner]['color']}/0.25",
        "line": {"width": 0},
        "label": {"text": figures.plain_text(reign.winner), "font": {"color": "var(--ink)"}},
    }


def _border(reign: Reign) -> dict[str, Any]:
    at = reign.last + 0.5
    line = {"color": "var(--edge)", "width": 1, "dash": "dash"}
    return {"type": "line", "yref": "paper", "x0": at, "x1": at, "y0": 0, "y1": 1, "line": line}


def _topic(sweep: Sweep) -> str:
    """The steps carry their own units of time."""
    return sweep.label.removesuffix(" (seconds)")


def _step_labels(sweep: Sweep) -> list[str]:
    return [_label(sweep, step.value) for step in sweep.steps]


def _label(sweep: Sweep, value: float) -> str:
    if sweep.label.endswith(" (seconds)"):
        return format_duration(value)
    return percent(value) if sweep.factor == "load" else f"{value:,g}"


def _suits_log(values: Iterable[float]) -> bool:
    ranked = sorted(values)
    return bool(ranked) and 0 < _LOG_RATIO * ranked[0] < ranked[-1]
