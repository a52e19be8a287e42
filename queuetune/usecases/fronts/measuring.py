"""Simulate stored points again, for figures that the search had no reason to pay for."""

import time
from collections.abc import Iterable
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from queuetune.optimizer.front import Figures, Point, figures_of
from queuetune.optimizer.pareto import layers, scaled
from queuetune.simulator.analysis.evaluation import Evaluation
from queuetune.simulator.model.config import Config
from queuetune.storage import points
from queuetune.storage.database import Database
from queuetune.storage.evidence import read_evidence
from queuetune.storage.records import Study
from queuetune.usecases.searching.studies import study_split

if TYPE_CHECKING:
    from queuetune.optimizer.preferences.evidence import Evidence

# Of one core, for the predictions of each part. Past them, a sample of the jobs is predicted.
SETTLING_SECONDS = 1.0
_FILLING_SECONDS = 0.15


def check(db: Database, study: Study, point: Point) -> None:
    """Store a point's verdict and figures on the held-out jobs. It predicts nothing."""
    holdout = study_split(db, study.id).holdout
    assert holdout is not None
    later = holdout.evaluate(point.config, False, study.options.objectives, intervals=True)
    points.write_queried(db, point, None, later)


def settle(db: Database, study: Study, point: Point) -> None:
    """Store all of a point's figures: exact, or from the largest sample worth waiting for."""
    from queuetune.simulator.experiments.measuring import measure_within

    split, objectives = study_split(db, study.id), study.options.objectives
    points.write_queried(
        db, point, *measure_within(split, point.config, objectives, SETTLING_SECONDS)
    )


def check_replacements(db: Database, study: Study, seconds: float) -> None:
    """Measure the points that would stand in for the front's ruled-out ones, best first."""
    _, evidence = read_evidence(db, study.id)
    if not study.has_holdout or evidence.searched.feasible[evidence.rows(evidence.front)].all():
        return
    deadline = time.monotonic() + seconds
    for point_id in _unchecked_by_merit(evidence, study):
        if time.monotonic() > deadline:
            return
        settle(db, study, points.get_point(db, point_id))


def _unchecked_by_merit(evidence: "Evidence", study: Study) -> list[int]:
    table, objectives = evidence.searched, study.options.objectives
    rows = np.flatnonzero(table.feasible & table.have(objectives))
    costs = [scaled({o: table.column(o)[row] for o in objectives}, objectives) for row in rows]
    rows = rows[np.argsort(layers(np.reshape(costs, (len(rows), len(objectives)))), kind="stable")]
    return list(map(int, table.ids[rows[~evidence.checked(objectives)[rows]]]))


def lacks_figures(point: Figures, *, intervals: bool = False) -> bool:
    """A search on schederr leaves prederr out, and so does a check of the held-out jobs."""
    # A part in which some job never started has nothing more to measure.
    parts = [each for each in (point.metrics, point.holdout) if each and "avg_wait" in each]
    missing = any("avg_prederr" not in metrics for metrics in parts)
    return missing or bool(intervals and parts and not point.intervals)


def completed(db: Database, study: Study, point: Point, keep: Iterable[str] = ()) -> Point:
    """A point with every metric, for showing. The metrics in `keep` stay as they are stored."""
    early, later = _quick_figures(
        db, study.id, study.options.objectives, point.config, bool(point.holdout)
    )
    if point.holdout_verdict:
        assert later is not None
        later = _merged(
            later, point.holdout, point.holdout_exact, point.holdout_standard_errors, keep
        )
    early = _merged(early, point.metrics, point.exact, point.standard_errors, keep)
    return point.model_copy(update=figures_of(early, later))


def _merged(
    new: Evaluation,
    stored: dict[str, float] | None,
    stored_exact: bool | None,
    stored_errors: dict[str, float],
    keep: Iterable[str],
) -> Evaluation:
    """An exact figure is never given up for a sampled one."""
    kept = {n: value for n, value in (stored or {}).items() if stored_exact or n in keep}
    errors = {name: error for name, error in new.standard_errors.items() if name not in kept}
    errors |= {name: error for name, error in stored_errors.items() if name in kept}
    return new.replace(
        metrics=new.metrics | kept, standard_errors=errors, exact=new.exact and not errors
    )


@lru_cache(maxsize=256)
def _quick_figures(
    db: Database, study_id: int, objectives: tuple[str, ...], config: Config, held_out: bool
) -> tuple[Evaluation, Evaluation | None]:
    from queuetune.simulator.experiments.holdout import Split
    from queuetune.simulator.experiments.measuring import measure_within

    split = study_split(db, study_id)
    parts = split if held_out else Split(split.search, None, [])
    return measure_within(parts, config, objectives, _FILLING_SECONDS)
