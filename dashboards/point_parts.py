"""The part of a study's page that shows a point's simulation: queues, plots and gains."""

import math
from collections.abc import Iterator

from queuetune.base.arrays import Floats
from queuetune.dashboards import figures
from queuetune.dashboards.breakdown import (
    SAME_WITHIN,
    Explanation,
    Gain,
    JobResults,
    gain_table,
    queue_rows,
)
from queuetune.dashboards.figures import Curve, Figure, Style
from queuetune.dashboards.rendering import render, series_colour
from queuetune.simulator.wording import format_duration, format_number

_LEAST_PREDERR = 0.1
# A cell has its full colour at this ratio of JCTs.
_FULL_TINT_RATIO = 30


def breakdown_part(explanation: Explanation) -> str:
    timeline = explanation.timeline
    return render(
        "parts/breakdown.html",
        queues=queue_rows(explanation),
        gains={name: gain_table(explanation, name) for name in explanation.baselines},
        describe_gain=describe_gain,
        sampled=bool((explanation.results.prediction_weight != 1).any()),
        jct=jct_figure(explanation),
        prederr=prederr_figure(explanation),
        shares=_over_time(explanation, timeline.gpus, "GPUs in use"),
        backlog=_over_time(explanation, timeline.backlog, "Waiting jobs"),
    )


def describe_gain(gain: Gain) -> tuple[str, str, float]:
    """A cell's words, its tone, and the strength of its colour from 0 to 1."""
    ratio = gain.speed_up
    if math.isinf(gain.jct):
        return "never end", "bad", 1
    if math.isinf(ratio):
        return "now end", "accent", 1
    if 1 / SAME_WITHIN <= ratio <= SAME_WITHIN:
        return "same", "muted", 0
    factor = max(ratio, 1 / ratio)
    strength = min(1, 0.15 + math.log(factor, _FULL_TINT_RATIO))
    times = f"{factor:.2f}" if factor < 1.1 else format_number(float(f"{factor:.2g}"))
    if ratio > 1:
        return f"{times}× sooner", "accent", strength
    return f"{times}× later", "bad", strength


def jct_figure(explanation: Explanation) -> Figure:
    curves = [Curve(name, one.jct, None, style) for name, one, style in _policies(explanation)]
    return figures.distributions(curves, "jct", "Job completion time")


def prederr_figure(explanation: Explanation) -> Figure:
    curves = [
        Curve(name, one.prederr, one.prediction_weight, style)
        for name, one, style in _policies(explanation)
        if one.prediction_weight.any()
    ]
    return figures.distributions(curves, "prederr", "Prediction error", _LEAST_PREDERR)


def _policies(explanation: Explanation) -> Iterator[tuple[str, JobResults, Style]]:
    for index, (name, results) in enumerate(explanation.baselines.items()):
        yield name, results, figures.line_style(index + 1)
    yield "This point", explanation.results, figures.line_style(0) | {"width": 3}


def _over_time(explanation: Explanation, by_queue: Floats, title: str) -> Figure:
    times = explanation.timeline.times - explanation.timeline.times[0]
    traces = [
        figures.line(queue.name, times, by_queue[index], color=series_colour(index), width=0)
        | {"stackgroup": "queues", "fillcolor": f"{series_colour(index)}/0.85"}
        | figures.hover(
            f"{queue.name}: {format_number(value)} at {format_duration(at)}"
            for at, value in zip(times, by_queue[index], strict=True)
        )
        for index, queue in enumerate(explanation.config.queues)
    ]
    top = 1.04 * float(by_queue.sum(axis=0).max()) or 1
    return {
        "data": traces,
        "layout": {
            "showlegend": True,
            "xaxis": {"unit": "seconds", "title": "Time since the first job"},
            "yaxis": {"unit": "count", "title": title, "range": [0, top]},
        },
    }
