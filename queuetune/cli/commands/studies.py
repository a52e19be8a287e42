"""`studies` and `show`."""

from pathlib import Path
from typing import TYPE_CHECKING

import queuetune
from queuetune.base.errors import ConflictError
from queuetune.base.files import write_text
from queuetune.cli.options.common import DATABASE, AsJson, Limit, Offset
from queuetune.cli.options.headings import option
from queuetune.cli.options.search import StudyArgument
from queuetune.cli.render.output import notify, print_json, print_table, say

if TYPE_CHECKING:
    from queuetune.storage.paging import Page


def studies(
    limit: Limit = 20,
    offset: Offset = 0,
    cancel: int | None = option("First stop this study, keeping its results.", "STUDY"),
    delete: int | None = option("First delete this study, and its unshared jobs.", "STUDY"),
    db: str | None = DATABASE,
    as_json: AsJson = False,
) -> None:
    """List the stored studies; cancel or delete one."""
    from queuetune.usecases.searching.studies import cancel_study

    database = queuetune.Database(db)
    if cancel is not None:
        cancel_study(database, cancel)
        notify(f"Cancelled study {cancel}. Go on with: queuetune resume {cancel}")
    if delete is not None:
        _delete(database, delete)
    page = queuetune.list_studies(database, limit, offset)
    if as_json:
        print_json(page)
    elif page.items:
        _print_studies(database, page)
    elif page.total:
        say(f"The list ends at {page.total:,}. Give a smaller --offset.")
    else:
        say(f"There is no study in {database}. Start one with: queuetune optimize TRACE --gpus N")


def show(
    study: StudyArgument,
    point: int | None = option("Show this point in words and figures.", "ID"),
    everything: bool = option("List every point of the front.", flag="--all"),
    csv: Path | None = option("Also write the front as CSV.", "FILE"),
    optuna: str | None = option("Also copy every evaluation to an Optuna storage.", "URL"),
    db: str | None = DATABASE,
    as_json: AsJson = False,
) -> None:
    """Show a study's front, or one point in full."""
    from queuetune.cli.render.front_tables import print_front, print_next_steps, print_point
    from queuetune.usecases.fronts import results

    database = queuetune.Database(db)
    stored, front = queuetune.get_study(database, study), results.get_front(database, study)
    chosen = None if point is None else results.study_point(database, study, point)
    if csv:
        write_text(csv, results.front_csv(front))
        notify(f"Wrote {csv}.")
    if optuna:
        name = results.write_to_optuna(database, study, optuna)
        notify(f"Wrote the Optuna study {name!r}. optuna-dashboard opens that storage.")
    if as_json:
        print_json(chosen or front)
    elif chosen:
        say(f"Point {chosen.id} of study {study}, {'on' if chosen.on_front else 'off'} the front\n")
        print_point(chosen, front.objectives, stored.settings.site)
    else:
        notify(*stored.notices)
        print_front(stored, front, everything=everything)
        print_next_steps(stored, front)


def _delete(database: "queuetune.Database", study_id: int) -> None:
    from queuetune.storage.live.store import clusters_running
    from queuetune.storage.workloads import delete_workload

    workload = queuetune.get_study(database, study_id).workload
    queuetune.delete_study(database, study_id)
    for name in clusters_running(database, study_id):
        notify(f"Cluster {name} runs one of its points, and keeps that configuration.")
    try:
        delete_workload(database, workload)
    except ConflictError:
        notify(f"Deleted study {study_id}. Its workload stays, since another study uses it.")
    else:
        notify(f"Deleted study {study_id} and its workload.")


def _print_studies(database: "queuetune.Database", page: "Page[queuetune.Study]") -> None:
    from queuetune.simulator.wording import format_duration
    from queuetune.usecases.searching.studies import interrupted_studies

    interrupted = interrupted_studies(database)
    rows = []
    for study in page.items:
        progress, state = study.progress, str(study.state)
        if study.id in interrupted:
            state = "interrupted"
        elif study.state == "running" and progress:
            state += f" {progress.fraction:.0%}"
        rows.append(
            [
                str(study.id),
                study.name,
                state,
                f"{study.created_at.astimezone():%Y-%m-%d %H:%M}",
                str(study.settings.mode),
                f"{study.settings.gpus:,}",
                f"{study.evaluations:,}",
                str(progress.front_size) if progress else "",
                format_duration(progress.seconds) if progress else "",
            ]
        )
    headers = ["id", "name", "state", "created", "mode", "GPUs", "tried", "front", "took"]
    print_table(headers, rows, text_columns=5)
    if (older := page.total - page.offset - len(rows)) > 0:
        say(f"\n{older:,} older: queuetune studies --offset {page.offset + len(rows)}")
    for study_id in interrupted:
        say(
            f"\nThe process that ran study {study_id} died. Go on with: queuetune resume {study_id}"
        )
