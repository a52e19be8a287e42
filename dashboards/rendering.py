"""Fills the templates. Every value is escaped unless a template says otherwise."""

from contextlib import nullcontext
from datetime import UTC, datetime
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from queuetune.base.words import capitalized, counted, format_number, format_span, format_times
from queuetune.dashboards import assets, controls, wait_pictures
from queuetune.dashboards.prose import prose, with_controls
from queuetune.simulator import wording
from queuetune.simulator.analysis.metric_names import Metric

_SERIES_COLOURS = 8


def render(template: str, **values: object) -> str:
    with with_controls(False) if values.get("stand_alone") else nullcontext():
        return _environment().get_template(template).render(values)


def render_macro(template: str, macro: str, *arguments: object) -> str:
    return str(getattr(_environment().get_template(template).module, macro)(*arguments))


def series_colour(index: int) -> str:
    return f"var(--series-{index % _SERIES_COLOURS})"


def metric_label(name: str) -> str:
    return capitalized(Metric.parse(name).label)


def percent(fraction: float) -> str:
    return f"{format_number(round(100 * fraction, 3))}%"


def _moment(when: datetime | float) -> Markup:
    """A time in UTC, which the browser rewrites in its own zone."""
    utc = when.astimezone(UTC) if isinstance(when, datetime) else datetime.fromtimestamp(when, UTC)
    return Markup('<time datetime="{}">{}</time>').format(
        utc.isoformat(timespec="seconds"), f"{utc:%Y-%m-%d %H:%M} UTC"
    )


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("queuetune.dashboards"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.globals |= {
        "assets": assets,
        "controls": controls,
        "format_figure": wording.format_figure,
        "format_metric": wording.format_metric,
        "format_span": format_span,
        "series_colour": series_colour,
        "stand_alone": False,
        "section": None,
        "visitor": None,
        "waits": wait_pictures,
    }
    environment.filters |= {
        "capitalized": capitalized,
        "change": wording.format_change,
        "counted": counted,
        "duration": wording.format_duration,
        "metric_label": metric_label,
        "moment": _moment,
        "number": format_number,
        "percent": percent,
        "prose": prose,
        "size": wording.format_size,
        "times": format_times,
    }
    return environment
