"""The page of `backtest`: how good the promises would have been, and for which jobs."""

import numpy as np

from queuetune.dashboards.figures import (
    GUIDE,
    Figure,
    figure,
    line,
    line_style,
    log_time_axis,
    share_axis,
)
from queuetune.dashboards.rendering import percent, render
from queuetune.simulator.analysis.accuracy import FLOOR_SECONDS
from queuetune.simulator.experiments import backtest_report
from queuetune.simulator.experiments.backtest_report import Backtest
from queuetune.simulator.site_wording import describe_site
from queuetune.simulator.wording import format_duration

_BINS = 12


def backtest_page(backtest: Backtest, title: str, **page: object) -> str:
    """`page` says how it is shown, such as `stand_alone=True`."""
    return _render("backtest.html", backtest, title=title, **page)


def backtest_part(backtest: Backtest) -> str:
    """For the dashboard, where it stands under its form."""
    return _render("parts/backtest.html", backtest)


def _render(template: str, backtest: Backtest, **page: object) -> str:
    return render(
        template,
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
    traces = [
        line("Ideal", [0, 100], [0, 100], **GUIDE),
        line("Finishes", levels, kept, hints, "lines+markers", **line_style(0), width=2.5),
    ]
    return figure(
        traces, share_axis("Promised certainty"), share_axis("Jobs that finished by then")
    )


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
    traces = [line("As predicted", middles, middles, **GUIDE)]
    for number, (name, level) in enumerate((("Median", 0.5), ("P90", 0.9), ("P10", 0.1))):
        took = [float(np.quantile(actual[members], level)) for members in bins]
        hints = (
            f"Predicted {format_duration(x)}: {percent(level)} took at most {format_duration(y)}"
            for x, y in zip(middles, took, strict=True)
        )
        traces.append(line(name, middles, took, hints, "lines+markers", **line_style(number)))
    return figure(traces, log_time_axis("Predicted JCT"), log_time_axis("Actual JCT"))
