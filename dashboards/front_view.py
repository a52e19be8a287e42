"""A study's results in the compact form that static/study/front.js reads."""

from collections.abc import Mapping, Sequence
from typing import Any

from queuetune.base.words import capitalized
from queuetune.dashboards.figures import compact
from queuetune.dashboards.prose import prose
from queuetune.optimizer.front import Figures, Front, Point
from queuetune.simulator.analysis.metric_names import PER_JOB, STORED_MEASURES, WHOLE_RUN, Metric
from queuetune.simulator.analysis.trust import todays_policy
from queuetune.simulator.change_wording import change_phrase
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.wording import describe_config, describe_limits, describe_rules

DOMINATED_POINTS = 500
"""How many to draw behind the front. More would only slow the plot down."""


def front_view(
    front: Front, settings: Settings, others: Sequence[Mapping[str, float]]
) -> dict[str, Any]:
    """Figures are rows in the order of `metrics`. `others` are those of dominated points.

    The warnings and the summary of trust are HTML.
    """
    names, site = _metric_names(front), settings.site

    def row(figures: Mapping[str, float] | None) -> list[float | None] | None:
        return None if figures is None else [figures.get(name) for name in names]

    def rows(figures: Figures) -> dict[str, Any]:
        return {
            "metrics": row(figures.metrics),
            "holdout": row(figures.holdout),
            "feasible": not figures.ruled_out,
            "exact": figures.exact,
            "holdout_exact": figures.holdout_exact,
        }

    return {
        "on_site": site is not None,
        "objectives": front.objectives,
        "metrics": [describe_metric(name) for name in names],
        "points": [
            {"id": point.id, "change": _change(point, site), **rows(point)} for point in front.front
        ],
        "baselines": [
            each.model_dump(mode="json", include={"name", "verdict", "holdout_verdict"})
            | rows(each)
            for each in front.baselines
        ],
        "others": [compact(figures.get(name) for name in names) for figures in others],
        "reference": front.reference,
        "today": todays_policy(settings),
        "warnings": list(map(prose, front.warnings)),
        "trust": front.trust
        and {"verdict": front.trust.verdict, "summary": prose(front.trust.summary)},
        "highlights": [
            {"id": front.highlights[kind], "kind": kind, "label": capitalized(label)}
            for kind, label in front.labels.items()
        ],
    }


def _change(point: Point, site: Site | None) -> str | None:
    return change_phrase(point.config, site) if site else None


def describe_metric(name: str) -> dict[str, Any]:
    metric = Metric.parse(name)
    group = metric.quantity.label if metric.measure else "whole run"
    return {
        "name": name,
        "label": metric.label,
        "group": "wait of some jobs" if metric.of_some_jobs else group,
        "of_some_jobs": metric.of_some_jobs,
        "unit": metric.quantity.unit,
        "higher": metric.quantity.higher_is_better,
        "predicted": metric.quantity.needs_predictions,
    }


def point_view(point: Point, site: Site | None) -> dict[str, Any]:
    """A point with its configuration in plain words. `site` is that of its study."""
    config = point.config
    queues = zip(config.shares, describe_config(config, point.target, site), strict=False)
    return {
        **point.model_dump(mode="json"),
        "ruled_out": point.ruled_out and point.ruled_out.message,
        "queues": [{"share": share, "sentence": f"{capitalized(text)}."} for share, text in queues],
        "change": _change(point, site),
        "limits": describe_limits(config, site),
        "rules": describe_rules(config, point.target, site),
    }


def _metric_names(front: Front) -> list[str]:
    measured = {name for one in (*front.front, *front.baselines) for name in one.metrics}
    usual = [f"{measure}_{base}" for base in PER_JOB for measure in STORED_MEASURES]
    offered = [name for name in (*usual, *WHOLE_RUN) if name in measured]
    return list(dict.fromkeys([*front.objectives, *offered, *sorted(measured)]))
