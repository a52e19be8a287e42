"""Exporting a configuration to a scheduler."""

import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from queuetune.base.errors import InputError
from queuetune.base.files import write_files
from queuetune.exporters.alerts import DO_NOT_APPLY, WORSE, why_ruled_out
from queuetune.exporters.assemble import assemble
from queuetune.exporters.expectations import ExpectedFigures, Subject
from queuetune.exporters.options import ExportOptions
from queuetune.exporters.result import Export
from queuetune.exporters.router.router_file import ROUTER_FILE, read_router
from queuetune.optimizer.site_fit.record import Record
from queuetune.simulator.analysis.evaluation import Evaluation
from queuetune.simulator.analysis.trust import todays_policy
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.fitting import competing
from queuetune.simulator.model.names import NO_SITE, ExportFormat
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.workload import Workload
from queuetune.traces import Trace, workload_of

if TYPE_CHECKING:
    from queuetune.optimizer.front import Figures
    from queuetune.storage.database import Database

_EXPORTED_OPENING = re.compile(
    rb'.{0,30}Written by queuetune |{\n  ("version": 1,\n  )?"source": '
    rb"|--- a/(volcano-sched|site\n)"
    + rf"|# (Queues|Settings) for \w+\n\n\*\*({WORSE}|{DO_NOT_APPLY}):".encode(),
    re.DOTALL,
)


def export(
    config: Config,
    to: ExportFormat,
    settings: Settings,
    workload: Workload | Trace | None = None,
    options: ExportOptions | None = None,
    *,
    name: str | None = None,
) -> Export:
    """Export any configuration. It gets figures only if there is a workload to simulate.

    One that starves jobs there is refused, unless `options.force`.
    """
    settings = settings.replace(mode=settings.mode or config.mode)
    jobs = None if workload is None else competing(workload_of(workload), settings.cluster)[0]
    if jobs is not None:
        settings = settings.resolved(jobs)
    else:
        settings = settings.replace(
            mode=settings.mode
            or ("elastic" if config.min_efficiency and settings.pooled else "gang"),
            estimates=settings.estimates or config.estimates or "exact",
        )
    config.require_mode(settings.mode or "gang")
    # The name goes into comments in scripts, which it must not be able to end.
    source = f"configuration {name[:200]!a}" if name else "a configuration"
    return assemble(Subject(source, config, settings, jobs), to, options or ExportOptions())


def shares_the_site(site: Site, jobs: Workload) -> bool:
    """Whether an overlay's figures need the history's other partitions, beside the routed ones.

    Nodes that name no partition take any job, unless the record shows that they cannot have.
    """
    if site.nodes and all(group.partitions for group in site.nodes):
        return True
    if not jobs.has("recorded_start"):
        return True
    record = Record(jobs.take(np.isfinite(jobs.recorded_start)))
    in_use = record.running(record.start, record.jobs.gpus)
    return bool(np.percentile(in_use, 95) <= site.total_gpus)


def export_point(
    db: "Database",
    point_id: int,
    to: ExportFormat,
    options: ExportOptions | None = None,
    *,
    site: Site | Literal["fit", "none"] | None = None,
) -> Export:
    """Export a stored configuration, with figures on its study's workload and split.

    `site` takes the place of the study's own, if it has one. A point that is ruled out, in its
    study or under these rules, is refused unless `options.force`.
    """
    from queuetune.usecases.fronts.results import get_front, get_point
    from queuetune.usecases.installed import mark_of
    from queuetune.usecases.searching.studies import get_study, study_jobs

    point = get_point(db, point_id)
    study = get_study(db, point.study)
    front, history = get_front(db, study.id), study_jobs(db, study)
    workload, _ = competing(history, study.settings.cluster)
    own = study.settings.resolved(workload)
    today = next((each for each in front.baselines if each.name == todays_policy(own)), None)
    subject = Subject(
        source=f"configuration {point.id} of study {study.id}",
        config=point.config,
        settings=own,
        workload=workload,
        holdout=study.options.holdout,
        objectives=front.objectives,
        stored=_as_stored(point, study.has_holdout),
        stored_today=_as_stored(today, study.has_holdout) if today else None,
        trust=front.trust,
        ruled_out=why_ruled_out(point.verdict, point.holdout_verdict),
        mark=mark_of(db, point),
    )
    if site is not None:
        from queuetune.usecases.settings import settings_for

        given = {"site": site, "gpus": own.gpus if isinstance(site, str) else None}
        given |= {} if site == NO_SITE else {"target": None, "in_force": None}
        if (other := settings_for(dict(own) | given, lambda: history)) != own:
            # Which of the history's jobs are in a GPU job's way depends on the site.
            subject = replace(subject, workload=history).under(other)
    return assemble(subject, to, options or ExportOptions())


def write_export(export: Export, folder: Path | str) -> list[Path]:
    """Write the files, over those of an earlier export but over nothing else."""
    paths = [Path(folder) / name for name in export.files]
    for path in paths:
        if path.exists() and not _is_exported(path):
            raise InputError(
                f"{path} exists and is not from an export, so nothing was written. "
                "Choose another folder."
            )
    router = Path(folder) / ROUTER_FILE
    if export.trial and router in paths and router.exists() and not read_router(router).trial:
        raise InputError(
            f"{router} is that of a real export, and a router that follows it would stop routing. "
            "Nothing was written. Choose another folder, or undo that export and delete the file."
        )
    Path(folder).mkdir(parents=True, exist_ok=True)
    write_files(dict(zip(paths, export.files.values(), strict=True)))
    return paths


def _is_exported(path: Path) -> bool:
    with path.open("rb") as file:
        opening = file.read(100)
    return not opening or _EXPORTED_OPENING.match(opening) is not None


def _as_stored(figures: "Figures", has_holdout: bool) -> ExpectedFigures | None:
    """Only complete and stable figures: the others deserve a closer look."""
    holdout = figures.holdout_evaluation if figures.holdout else None
    if figures.ruled_out or "avg_prederr" not in figures.metrics or (has_holdout and not holdout):
        return None
    searched = Evaluation(**figures.model_dump(include={*Evaluation.model_fields} - {"intervals"}))
    return ExpectedFigures(searched, holdout and holdout.replace(intervals={}))
