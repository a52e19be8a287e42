"""A review as one page, with its export beside it."""

from pathlib import Path
from typing import Any

from queuetune.base.errors import InputError
from queuetune.base.files import write_text
from queuetune.dashboards.rendering import render
from queuetune.optimizer.review import findings
from queuetune.optimizer.review.review import Review
from queuetune.simulator.site_wording import describe_site
from queuetune.storage.database import Database
from queuetune.usecases.fronts.brief import brief_values
from queuetune.usecases.fronts.export import export_point, write_export
from queuetune.usecases.searching.studies import get_study


def write_review(db: Database, review: Review, path: Path | str) -> Path | None:
    """Write an HTML file that needs no server. If the advice is to change, its export goes in a
    folder beside that, which is returned.
    """
    path, folder = Path(path), None
    if (point := review.advice.point) and not review.advice.ideal:
        # Named by its point, since the folder of an installed change is needed to undo that.
        folder = path.with_name(f"{path.stem}-change-{point.id}")
        try:
            write_export(export_point(db, point.id, get_study(db, review.study).scheduler), folder)
        except InputError as error:
            notices = (f"The change was not exported. {error}", *review.notices)
            review, folder = review.model_copy(update={"notices": notices}), None
    write_text(path, review_html(db, review, folder.name if folder else None))
    return folder


def review_html(db: Database, review: Review, folder: str | None = None) -> str:
    return render("review.html", stand_alone=True, folder=folder, **_values(db, review))


def review_part(db: Database, review: Review) -> str:
    """For the dashboard, whose frame is there already."""
    return render("parts/review.html", folder=None, **_values(db, review))


def _values(db: Database, review: Review) -> dict[str, Any]:
    values = brief_values(db, review.advice)
    site = values["study"].settings.site
    return values | {
        "review": review,
        "site_rules": describe_site(site) if site else [],
        "jobs_a_day": findings.jobs_a_day,
    }
