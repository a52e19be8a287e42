"""Exporting a configuration to a scheduler, and checking Volcano's own configuration."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from queuetune.base.errors import InputError
from queuetune.base.files import write_files
from queuetune.exporters.assemble import Subject, assemble
from queuetune.exporters.expectations import Expectation
from queuetune.exporters.options import ExportOptions
from queuetune.exporters.result import Export
from queuetune.exporters.volcano.check import check_volcano
from queuetune.simulator.analysis.evaluation import Evaluation
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.names import ExportFormat, Target
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.workload import Workload
from queuetune.traces import Trace, workload_of

if TYPE_CHECKING:
    from queuetune.optimizer.front import Point
    from queuetune.storage.database import Database

__all__ = ["check_volcano", "export", "export_point", "write_export"]

_EXPORTED_OPENING = re.compile(
    rb'.{0,30}Written by queuetune |{\n  ("version": 1,\n  )?"source": |--- a/volcano-sched',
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
    """Export any configuration. It gets figures only if there is a workload to simulate."""
    _require_format(to)
    settings = settings.replace(mode=settings.mode or config.mode)
    jobs = None if workload is None else workload_of(workload)
    if jobs is not None:
        settings = settings.resolved(jobs)
    else:
        settings = settings.replace(
            mode=settings.mode or ("elastic" if config.min_efficiency else "gang"),
            estimates=settings.estimates or config.estimates or "exact",
        )
    config.require_mode(settings.mode or "gang")
    # The name goes into comments in scripts, which it must not be able to end.
    source = f"configuration {name[:200]!a}" if name else "a configuration"
    return assemble(Subject(source, config, settings, jobs), to, options or ExportOptions())


def export_point(
    db: "Database", point_id: int, to: ExportFormat, options: ExportOptions | None = None
) -> Export:
    """Export a stored configuration, with figures on its study's workload and split."""
    from queuetune.usecases.results import get_point
    from queuetune.usecases.searching.studies import get_study
    from queuetune.usecases.workloads import load_workload

    _require_format(to)
    point = get_point(db, point_id)
    study = get_study(db, point.study)
    subject = Subject(
        source=f"configuration {point.id} of study {study.id}",
        config=point.config,
        settings=study.settings,
        workload=load_workload(db, study.workload),
        holdout=study.options.holdout,
        objectives=study.options.objectives,
        stored=_stored_figures(point, study.has_holdout),
    )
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
    Path(folder).mkdir(parents=True, exist_ok=True)
    write_files(dict(zip(paths, export.files.values(), strict=True)))
    return paths


def _is_exported(path: Path) -> bool:
    with path.open("rb") as file:
        opening = file.read(100)
    return not opening or _EXPORTED_OPENING.match(opening) is not None


def _require_format(to: str) -> None:
    if to not in get_args(ExportFormat):
        raise InputError(f"Cannot export to {to!r}. Use {', '.join(get_args(ExportFormat))}.")


def _stored_figures(point: "Point", has_holdout: bool) -> dict[Target | None, Expectation]:
    """Only exact, complete and stable ones: the others deserve a closer look."""
    searched = Evaluation(metrics=point.metrics, verdict=point.verdict, exact=point.exact)
    holdout = None
    if point.holdout and point.holdout_verdict and point.holdout_exact:
        holdout = Evaluation(metrics=point.holdout, verdict=point.holdout_verdict)
    parts = [searched, holdout] if has_holdout else [searched]
    if all(part and part.exact and part.verdict.feasible for part in parts):
        return {point.target: Expectation(searched, holdout)}
    return {}
