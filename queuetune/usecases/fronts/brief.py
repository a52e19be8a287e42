"""Advice as one printed page, and as the top of a study's page."""

from pathlib import Path
from typing import Any

from queuetune.base.errors import InputError
from queuetune.base.files import write_text
from queuetune.dashboards.rendering import render
from queuetune.exporters.result import Rollout
from queuetune.exporters.rollout import describe_rollout
from queuetune.optimizer.advice import summary
from queuetune.optimizer.advice.advice import Advice
from queuetune.simulator.model.config import Config
from queuetune.simulator.wording import describe_config, has_queues
from queuetune.storage.database import Database
from queuetune.storage.workloads import get_workload, load_workload
from queuetune.usecases.explain import Explanation, can_explain, explain_under
from queuetune.usecases.searching.studies import get_study, study_split


def write_brief(db: Database, advice: Advice, path: Path | str) -> Path:
    """Write advice as an HTML file that prints on one page."""
    write_text(Path(path), brief_html(db, advice))
    return Path(path)


def brief_html(db: Database, advice: Advice) -> str:
    values = brief_values(db, advice) | {"explanation": _explanation(db, advice)}
    return render("brief.html", stand_alone=True, **values)


def brief_values(db: Database, advice: Advice) -> dict[str, Any]:
    """What templates need to show advice, with the steps to follow it."""
    return _values(db, advice) | {"rollout": _rollout(db, advice)}


def advice_part(db: Database, advice: Advice, by_preference: bool) -> dict[str, Any]:
    """What static/study/advice.js reads. `by_preference`: it goes by that of the page."""
    return {
        "html": render("parts/advice.html", **_values(db, advice)),
        "by_preference": by_preference,
        "point": advice.point and advice.point.id,
        "candidate": advice.candidate and advice.candidate.id,
        **advice.model_dump(include={"recommendation", "reading", "today"}),
    }


def queues_in_words(db: Database, advice: Advice) -> list[str]:
    """The candidate's queues, each with what it gets on this cluster."""
    if advice.candidate is None:
        return []
    config, settings = advice.candidate.config, get_study(db, advice.study).settings
    sentences = describe_config(config, settings.target, settings.site)
    # A share goes by its queue's name.
    named = config.has_max_share
    return [
        f"{x} (queue {y.name})" if named else x
        for x, y in zip(sentences, config.queues, strict=False)
    ]


def about_trial(config: Config) -> str:
    """What `export --trial` does, as a clause."""
    if not has_queues(config):
        return "only reads your settings, and shows what would change"
    return f"only {'checks your settings, and ' * bool(config.site)}logs where each job would go"


def about_points(db: Database, advice: Advice) -> str:
    """A sentence if the queues' points are on the scale of a fit."""
    site = get_study(db, advice.study).settings.cluster
    if not site.fitted:
        return ""
    return (
        f"The points suit the fitted model, whose weights add up to {site.priority_scale:,}. "
        "Those are not your real weights."
    )


def _explanation(db: Database, advice: Advice) -> Explanation | None:
    """None if the history has no recorded starts."""
    study = get_study(db, advice.study)
    if not can_explain(jobs := load_workload(db, study.workload)):
        return None
    return explain_under(jobs, study.settings)


def _rollout(db: Database, advice: Advice) -> Rollout | None:
    """None if there is nothing to apply, or the study names no scheduler that can apply it."""
    study = get_study(db, advice.study)
    if advice.point is None or not study.settings.scheduler:
        return None
    jobs = study_split(db, study.id).whole
    try:
        return describe_rollout(advice.point.config, study.scheduler, study.settings, jobs)
    except InputError:
        return None


def _values(db: Database, advice: Advice) -> dict[str, Any]:
    study, point = get_study(db, advice.study), advice.candidate
    return {
        "about_trial": point and about_trial(point.config),
        "advice": advice,
        "study": study,
        "workload": get_workload(db, study.workload),
        "summary": summary,
        "queues": queues_in_words(db, advice),
        "about_points": about_points(db, advice),
    }
