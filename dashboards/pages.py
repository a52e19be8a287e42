"""The small pages and forms: an error, signing in, and starting a study."""

from http import HTTPStatus

from queuetune.base.value import Value
from queuetune.dashboards.rendering import render
from queuetune.optimizer import options
from queuetune.simulator.analysis.metric_names import DEFAULT_OBJECTIVES


def error_page(status: int, detail: str) -> str:
    return render("error.html", status=status, phrase=HTTPStatus(status).phrase, detail=detail)


def sign_in_page(error: str | None = None) -> str:
    return render("sign_in.html", error=error)


def study_form(workload: Value) -> str:
    """What was read from a stored workload, beside the options of a new study."""
    return render(
        "parts/new_study.html",
        workload=workload,
        defaults=options.SearchOptions(),
        default_objectives=DEFAULT_OBJECTIVES,
        default_evaluations=options.DEFAULT_EVALUATIONS,
        default_time_limit=options.DEFAULT_TIME_LIMIT,
    )
