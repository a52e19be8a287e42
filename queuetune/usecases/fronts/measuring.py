"""Simulate stored points again, for figures that the search had no reason to pay for."""

import time
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

from queuetune.optimizer.front import Figures, Point, figures_of
from queuetune.optimizer.pareto import layers, scaled
from queuetune.optimizer.preferences.evidence import Evidence, StoredFigures
from queuetune.simulator.analysis.evaluation import Evaluation
from queuetune.simulator.model.config import Config
from queuetune.storage import points
from queuetune.storage.database import Database
from queuetune.storage.evidence import read_evidence
from queuetune.storage.records import Study
from queuetune.storage.studies import read_study
from queuetune.usecases.searching.studies import study_split

# Of one core, for the predictions of each part. Past them, a sample of the jobs is predicted.
SETTLING_SECONDS = 1.0
_FILLING_SECONDS = 0.15


class Inquiry:
    """A study's figures as the search left them, and those that one question has measured since.

    What other questions measured only saves work, so they never change this one's answer.
    """

    def __init__(self, db: Database, study_id: int) -> None:
        self._db = db
        self.study, self.evidence = read_evidence(db, study_id)
        self._measured: dict[int, Point] = {}

    def points(self, ids: Sequence[int]) -> list[Point]:
        with self._db.read() as connection:
            stored = points.read_points(connection, read_study(connection, self.study.id), ids)
        return [self._measured.get(point.id, point) for point in stored]

    def check(self, point_id: int) -> Point:
        """Give a point its verdict and figures on the held-out jobs. It predicts nothing."""
        (point,) = self.points([point_id])
        checked = with_verdict(self._db, self.study, point)
        if checked is not point:
            self._take([checked], settled=False)
        return checked

    def settle(self, point_id: int) -> None:
        """Give a point all its figures: exact, or from the largest sample worth waiting for."""
        from queuetune.simulator.experiments.measuring import measure_within

        (point,), study = self.points([point_id]), self.study
        with self._db.read() as connection:
            figures = points.read_queried(connection, study.id, point_id).get(point_id)
        if figures is None:
            split, objectives = study_split(self._db, study.id), study.options.objectives
            figures = measure_within(split, point.config, objectives, SETTLING_SECONDS)
            points.write_queried(self._db, point, *figures)
        self._take([_with_figures(point, *figures)], settled=True)

    def recall_all(self) -> None:
        """Take in every point that any question has settled."""
        with self._db.read() as connection:
            kept = points.read_queried(connection, self.study.id)
        recalled = [_with_figures(point, *kept[point.id]) for point in self.points(list(kept))]
        self._take(recalled, settled=True)

    def _take(self, measured: list[Point], settled: bool) -> None:
        self.evidence = self.evidence.updated(_as_stored(point, settled) for point in measured)
        self._measured |= {point.id: point for point in measured}


def _with_figures(point: Point, early: Evaluation, later: Evaluation | None) -> Point:
    return point.model_copy(update=figures_of(early, later))


def _as_stored(point: Point, settled: bool) -> StoredFigures:
    """Of the held-out jobs, evidence keeps only the verdict."""
    later = {"verdict": point.holdout_verdict.model_dump()} if point.holdout_verdict else None
    return StoredFigures(point.id, point.evaluation.model_dump(), later, settled)


@lru_cache(maxsize=1024)
def _on_held_out(
    db: Database, study_id: int, objectives: tuple[str, ...], config: Config
) -> Evaluation:
    holdout = study_split(db, study_id).holdout
    assert holdout is not None
    return holdout.evaluate(config, False, objectives, intervals=True)


def check_replacements(db: Database, study: Study, seconds: float) -> None:
    """Measure the points that would stand in for the front's ruled-out ones, best first."""
    inquiry = Inquiry(db, study.id)
    inquiry.recall_all()
    evidence = inquiry.evidence
    if not study.has_holdout or evidence.searched.feasible[evidence.rows(evidence.front)].all():
        return
    deadline = time.monotonic() + seconds
    for point_id in _unchecked_by_merit(evidence, study):
        if time.monotonic() > deadline:
            return
        inquiry.settle(point_id)


def _unchecked_by_merit(evidence: Evidence, study: Study) -> list[int]:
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


def with_verdict(db: Database, study: Study, point: Point) -> Point:
    """Checked on any held-out jobs, so that it has the same verdict wherever it is shown."""
    if point.holdout_verdict or not study.has_holdout:
        return point
    later = _on_held_out(db, study.id, study.options.objectives, point.config)
    return _with_figures(point, point.evaluation, later)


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
    return _with_figures(point, early, later)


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
