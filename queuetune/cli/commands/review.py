"""`review`."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument

import queuetune
from queuetune.base.errors import InputError
from queuetune.cli.options.clusters import seconds_of
from queuetune.cli.options.common import DATABASE, INSTALLED, AsJson, History, SettingsOptions
from queuetune.cli.options.groups import given
from queuetune.cli.options.headings import choosing, expert, option
from queuetune.cli.options.search import RAY, WORKERS, PreferenceArgument, SearchFlags, study_name
from queuetune.cli.options.traces import TraceOptions
from queuetune.cli.render.output import notify, present
from queuetune.cli.render.progress import watching_steps, working
from queuetune.cli.render.review_text import print_review
from queuetune.simulator.model.names import FIT

_SLURM = "slurm"
_TRACE_HELP = "A job history, - for standard input, or `slurm` to ask Slurm from a login node."


def review(
    trace: Annotated[str, Argument(metavar="TRACE|slurm", help=_TRACE_HELP)],
    settings: SettingsOptions,
    reading: TraceOptions,
    search: SearchFlags,
    preference: PreferenceArgument = "",
    out: Path = option("The page. An export goes beside it.", "FILE", default=Path("review.html")),
    installed: int | None = INSTALLED,
    history_span: str | None = choosing("How far back to ask Slurm. [default: 90d]", "TIME"),
    name: str | None = expert("The study's name. [default: the trace's, or the cluster's]"),
    warm_start: int | None = expert("Start from this front. [default: the last review's]", "STUDY"),
    workers: int | None = WORKERS,
    ray: str | None = RAY,
    db: str | None = DATABASE,
    as_json: AsJson = False,
) -> None:
    """Say why jobs wait and what to do, on one page.

    With no budget, its search takes 60 s.
    """
    if out.is_dir() or not os.access(out if out.exists() else out.parent, os.W_OK):
        raise InputError(f"Cannot write {out}. Give --out a file in a folder that you can write.")
    options, database = search.options().replace(preference=preference), queuetune.Database(db)
    if trace == _SLURM:
        span = seconds_of("--history-span", history_span or "90d")
        history, cluster = _from_slurm(span, settings, reading, installed, db)
        name = name or next(iter(history().clusters), _SLURM)
    elif history_span:
        raise InputError("--history-span is for `review slurm`. For a file, use --since.")
    else:
        history = reading.when_needed(trace)
        sized = settings.site or settings.gpus or installed
        if not sized and history().workload.has("recorded_start"):
            settings = replace(settings, site=[FIT])
        cluster = settings.of_study(history, installed, db)
    with watching_steps() as (observer, on_step):
        found = queuetune.review(
            database,
            history(),
            cluster,
            options,
            site=None if cluster.site else "none",
            installed=installed,
            name=name or study_name(trace),
            warm_start=warm_start,
            workers=workers,
            ray=ray,
            observer=observer,
            on_step=on_step,
        )
        on_step("Writing the page")
        folder = queuetune.write_review(database, found, out)
    present(found, as_json, print_review)
    notify("", f"Wrote {out}: open it in a browser.")
    if folder:
        notify(f"Wrote {folder}/: the change, with the steps to check, apply and undo it.")


def _from_slurm(
    span: float,
    settings: SettingsOptions,
    reading: TraceOptions,
    installed: int | None,
    db: str | None,
) -> tuple[History, "queuetune.Settings"]:
    from queuetune.traces.queues.slurm_history import slurm_history
    from queuetune.traces.queues.slurm_layout import present_site

    # Nodes and caps change, and one old job that could no longer run must not stop a timer's run.
    settings, site = replace(settings, too_wide=settings.too_wide or "drop"), None
    with working("Asking Slurm"):
        if not (settings.site or settings.gpus):
            site = present_site(reading.partition or ())
        trace = reading.read(slurm_history(span))
    if site:
        return lambda: trace, queuetune.Settings.parse(given(settings) | {"site": site})
    return lambda: trace, settings.of_study(lambda: trace, installed, db)
