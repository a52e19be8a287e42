"""The page of `backtest`: how good the promises would have been, and for which jobs."""

import numpy as np

from queuetune.dashboards import figures
from queuetune.dashboards.figures import Figure
from queuetune.dashboards.promises import GUIDE
from queuetune.dashboards.rendering import percent, render
from queuetune.simulator.analysis.accuracy import FLOOR_SECONDS
from queuetune.simulator.experiments import backtest_report
from queuetune.simulator.experiments.backtest_report import Backtest
from queuetune.simulator.site_wording import describe_site
from queuetune.simulator.wording import format_duration

_BINS = 12


def backtest_page(backtest: Backtest, title: str, **page: object) -> str:
    """`page` says how it is shown: `stand_alone=True`, or to which `visitor`."""
    return render(
        "backtest.html",
        title=title,
        backtest=backtest,
        words=backtest_report,
        site=describe_site(backtest.site) if backtest.site else [],
        calibration=calibration_figure(backtest),
        outcomes=outcomes_figure(backtest),
        **page,
    )


def calibration_figure(backtest: Backtest) -> Figure:
    levels = [100 * point.level for point in backtest.calibration]
    kept = [100 * point.finished for point in backtest.calibration]
    hints = (
        f"{point.finished:.1%} finished by their {percent(point.level)} time"
        for point in backtest.calibration
    )
    axis = {"unit": "percent", "range": [0, 102]}
    return {
        "data": [
            figures.line("Ideal", [0, 100], [0, 100], **GUIDE) | {"hoverinfo": "skip"},
            figures.line("Finishes", levels, kept, **figures.line_style(0), width=2.5)
            | {"mode": "lines+markers"}
            | figures.hover(hints),
        ],
        "layout": {
            "showlegend": True,
            "xaxis": axis | {"title": "Promised certainty"},
            "yaxis": axis | {"title": "Jobs that finished by then"},
        },
    }


def outcomes_figure(backtest: Backtest) -> Figure:
    """The spread of actual JCTs, among jobs with about the same predicted one."""
    times = backtest.times
    predicted, actual = (
        np.maximum(times[name] - times["submit"], FLOOR_SECONDS)[-backtest.scores.jobs :]
        for name in ("predicted_finish", "finish")
    )
    edges = np.unique(np.quantile(predicted, np.linspace(0, 1, _BINS + 1)[1:-1]))
    index = np.searchsorted(edges, predicted)
    bins = [index == at for at in np.unique(index)]
    middles = [float(np.median(predicted[members])) for members in bins]
    traces = [figures.line("As predicted", middles, middles, **GUIDE) | {"hoverinfo": "skip"}]
    for number, (name, level) in enumerate((("Median", 0.5), ("P90", 0.9), ("P10", 0.1))):
        took = [float(np.quantile(actual[members], level)) for members in bins]
        hints = (
            f"Predicted {format_duration(x)}: {percent(level)} took at most {format_duration(y)}"
            for x, y in zip(middles, took, strict=True)
        )
        line = figures.line(name, middles, took, **figures.line_style(number))
        traces.append(line | {"mode": "lines+markers"} | figures.hover(hints))
    axis = {"type": "log", "unit": "seconds"}
    return {
        "data": traces,
        "layout": {
            "showlegend": True,
            "xaxis": axis | {"title": "Predicted JCT"},
            "yaxis": axis | {"title": "Actual JCT"},
        },
    }
