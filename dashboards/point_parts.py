"""The part of a study's page that shows a point's simulation: queues, plots and gains."""

import math
from typing import Literal

import numpy as np

from queuetune.base.arrays import Floats
from queuetune.base.words import format_number, format_times
from queuetune.dashboards.breakdown import SAME_WITHIN, Breakdown, Gain, gain_table, queue_rows
from queuetune.dashboards.figures import (
    Figure,
    axis,
    figure,
    line,
    line_style,
    share_axis,
)
from queuetune.dashboards.rendering import percent, render, series_colour
from queuetune.simulator.analysis.metric_names import Metric
from queuetune.simulator.wording import format_duration, format_metric, has_queues

_LEAST_PREDERR = 0.1
_CURVE_POINTS = 80
# A cell has its full colour at this ratio of JCTs.
_FULL_TINT_RATIO = 30


def breakdown_part(breakdown: Breakdown) -> str:
    timeline = breakdown.timeline
    return render(
        "parts/breakdown.html",
        queues=queue_rows(breakdown),
        gains={name: gain_table(breakdown, name) for name in breakdown.baselines},
        describe_gain=describe_gain,
        sampled=bool((breakdown.results.prediction_weight != 1).any()),
        jct=spread_figure(breakdown, "jct", "Job completion time"),
        prederr=spread_figure(breakdown, "prederr", "Prediction error", _LEAST_PREDERR),
        shares=_over_time(breakdown, timeline.gpus, "GPUs in use"),
        backlog=_over_time(breakdown, timeline.backlog, "Waiting jobs"),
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
    # A cell has few jobs, so two digits are all that it can bear.
    times = f"{factor:.2g}×" if 1.1 <= factor < 10 else format_times(factor)
    if ratio > 1:
        return f"{times} sooner", "accent", strength
    return f"{times} later", "bad", strength


def spread_figure(
    breakdown: Breakdown, metric: Literal["jct", "prederr"], title: str, floor: float = 0
) -> Figure:
    """Each policy's share of jobs at or below each value, on a log axis that starts at `floor`."""
    baselines = enumerate(breakdown.baselines.items(), 1)
    policies = [(name, results, line_style(index)) for index, (name, results) in baselines]
    policies.append(("This point", breakdown.results, line_style(0) | {"width": 3}))
    every = np.concatenate([getattr(results, metric) for _, results, _ in policies])
    positive = every[np.isfinite(every) & (every > 0)]
    floor = floor or (float(np.quantile(positive, 0.005)) if len(positive) else 1.0)
    steps = np.geomspace(floor, positive.max(initial=10 * floor), _CURVE_POINTS)
    traces = []
    for name, results, style in policies:
        values = getattr(results, metric)
        weights = results.prediction_weight if metric == "prederr" else np.ones(len(values))
        if weights.any():
            shares = _shares_within(steps, values, weights)
            hints = (
                f"{name}: {percent(share)} within {format_metric(metric, value)}"
                for value, share in zip(steps, shares, strict=True)
            )
            traces.append(line(name, steps, 100 * shares, hints, **style))
    unit = Metric.parse(metric).quantity.unit
    return figure(traces, axis(title, unit, type="log"), share_axis("Jobs within it"))


def _shares_within(steps: Floats, values: Floats, weights: Floats) -> Floats:
    """A value of NaN is unknown, and does not count."""
    known = ~np.isnan(values)
    first_step = np.searchsorted(steps * (1 + 1e-9), values[known])
    reached: Floats = np.bincount(first_step, weights[known], len(steps) + 1).cumsum()
    return reached[:-1] / (float(reached[-1]) or 1)


def _over_time(breakdown: Breakdown, by_queue: Floats, title: str) -> Figure:
    times, traces = breakdown.timeline.times - breakdown.timeline.times[0], []
    config = breakdown.config
    names = [x.name for x in config.queues] if has_queues(config, breakdown.site) else ["All jobs"]
    for index, name in enumerate(names):
        hints = (
            f"{name}: {format_number(value)} at {format_duration(at)}"
            for at, value in zip(times, by_queue[index], strict=True)
        )
        edge = line(name, times, by_queue[index], hints, color=series_colour(index), width=0)
        traces.append(edge | {"stackgroup": "queues", "fillcolor": f"{series_colour(index)}/0.85"})
    top = 1.04 * float(by_queue.sum(axis=0).max()) or 1
    since = axis("Time since the first job", "seconds")
    return figure(traces, since, axis(title, "count", range=[0, top]))
