"""Simulate stored points again, for figures that the search had no reason to pay for."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache

from queuetune.base.cores import on_all_cores
from queuetune.optimizer.front import Figures, Point, figures_of
from queuetune.optimizer.preferences.evidence import StoredFigures, need_predictions
from queuetune.simulator.analysis.evaluation import Evaluation
from queuetune.simulator.analysis.trust import todays_policy
from queuetune.simulator.experiments import budgets
from queuetune.simulator.model.config import Config
from queuetune.storage import points
from queuetune.storage.database import Database
from queuetune.storage.evidence import read_evidence
from queuetune.storage.records import Study
from queuetune.storage.studies import read_study
from queuetune.usecases.searching.studies import study_split


class Inquiry:
    """A study's figures as the search left them, and those that one question has measured since.

    What other questions measured only saves work, so they never change this one's answer.
    """

    def __init__(self, db: Database, study_id: int, current: str | None = None) -> None:
        """With no site, `current` is the baseline that runs today."""
        self.db = db
        self.study, evidence = read_evidence(db, study_id)
        self.evidence = replace(evidence, today=todays_policy(self.study.settings, current))
        self._measured: dict[int, Point] = {}

    def points(self, ids: Sequence[int]) -> list[Point]:
        with self.db.read() as connection:
            stored = points.read_points(connection, read_study(connection, self.study.id), ids)
        return [self._measured.get(point.id, point) for point in stored]

    def point_of(self, config: Config) -> Point:
        """The study's point with this configuration, checked. One that it lacks is added."""
        study = self.study
        with self.db.read() as connection:
            known = points.find_point(connection, study.id, config)
        if known is None:
            key = (self.db, study.id, study.objectives, config)
            figures = _figures(*key, budgets.QUICK // 2, study.has_holdout)
            known = points.add_advised(self.db, study.id, config, *figures)
        return with_verdict(self.db, study, *self.points([known]))

    def check(self, point_id: int) -> Point:
        """Give a point its verdict and figures on the held-out jobs. It predicts nothing."""
        (point,) = self.points([point_id])
        checked = with_verdict(self.db, self.study, point)
        if checked is not point:
            self._take(checked, settled=False)
        return checked

    def settle(self, point_id: int, metrics: Collection[str]) -> bool:
        """Measure a point until nothing more would move it on these metrics: exactly, or on the
        largest sample worth waiting for. True if that took predictions.
        """
        # The held-out verdict comes first: it needs no prediction, and may rule the point out.
        point = self.check(point_id)
        if point.ruled_out or point.exact or not need_predictions(metrics):
            return False
        with self.db.read() as connection:
            figures = points.read_queried(connection, self.study.id, point_id).get(point_id)
        if figures is None:
            key = (self.db, self.study.id, self.study.objectives, point.config)
            figures = _figures(*key, budgets.CLOSE, self.study.has_holdout)
            points.write_queried(self.db, point, *figures)
        self._take(_with_figures(point, *figures), settled=True)
        return True

    def _take(self, point: Point, settled: bool) -> None:
        """Of the held-out jobs, evidence keeps only the verdict."""
        later = {"verdict": point.holdout_verdict.model_dump()} if point.holdout_verdict else None
        stored = StoredFigures(point.id, point.model_dump(), later, settled)
        self.evidence, self._measured[point.id] = self.evidence.updated([stored]), point


def _with_figures(point: Point, early: Evaluation, later: Evaluation | None) -> Point:
    return point.model_copy(update=figures_of(early, later))


@lru_cache(maxsize=1024)
def _on_held_out(
    db: Database, study_id: int, objectives: tuple[str, ...], config: Config
) -> Evaluation:
    return study_split(db, study_id).parts[-1].evaluate(config, False, objectives, intervals=True)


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
    later = _on_held_out(db, study.id, study.objectives, point.config)
    return _with_figures(point, point, later)


def completed(db: Database, study: Study, point: Point, keep: Iterable[str] = ()) -> Point:
    """A point with every metric, for showing. The metrics in `keep` stay as they are stored."""
    key = (db, study.id, study.objectives, point.config)
    early, later = _figures(*key, budgets.QUICK // 2, bool(point.holdout))
    if later and (stored := point.holdout_evaluation):
        later = _merged(later, stored, keep)
    return _with_figures(point, _merged(early, point, keep), later)


def _merged(new: Evaluation, stored: Evaluation, keep: Iterable[str]) -> Evaluation:
    """An exact figure is never given up for a sampled one."""
    kept = {name: value for name, value in stored.metrics.items() if stored.exact or name in keep}
    errors = {name: error for name, error in new.standard_errors.items() if name not in kept}
    errors |= {name: error for name, error in stored.standard_errors.items() if name in kept}
    return new.replace(
        metrics=new.metrics | kept, standard_errors=errors, exact=new.exact and not errors
    )


@lru_cache(maxsize=256)
def _figures(
    db: Database, study_id: int, metrics: tuple[str, ...], config: Config, budget: int, later: bool
) -> tuple[Evaluation, Evaluation | None]:
    """On the searched jobs and, if `later`, on the held-out ones. Each part gets the budget."""
    from queuetune.simulator.experiments.sampling import run_within

    searched, *held_out = on_all_cores(
        lambda part: part.measure(run_within(part, config, budget).run, metrics, intervals=True),
        study_split(db, study_id).parts[: 1 + later],
    )
    return searched, held_out[0] if held_out else None
