"""Answer a preference from all that a study has evaluated."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from queuetune.base.errors import ConflictError
from queuetune.optimizer.front import Point, too_few_tried
from queuetune.optimizer.preferences import misses, notices
from queuetune.optimizer.preferences.answer import Answer
from queuetune.optimizer.preferences.evidence import Evidence, need_predictions
from queuetune.optimizer.preferences.preference import Preference
from queuetune.optimizer.preferences.ranking import rank
from queuetune.optimizer.preferences.request import DEFAULT_MATCHES, Query
from queuetune.optimizer.preferences.resolving import resolve
from queuetune.storage import points
from queuetune.storage.database import Database
from queuetune.storage.evidence import read_evidence
from queuetune.storage.records import Study
from queuetune.storage.studies import read_study
from queuetune.usecases.fronts import measuring
from queuetune.usecases.fronts.results import caveats, more_budget, study_trust

MAX_MEASUREMENTS = 64
# No simulation starts later than this.
ANSWERING_SECONDS = 30.0
# Once there is an answer, a better one is worth only about this much.
IMPROVING_SECONDS = 4.0
# For giving the listed matches the metrics that the search left out.
COMPLETING_SECONDS = 2.0


def query(
    db: Database,
    study_id: int,
    preference: str | Mapping[str, Any] = "",
    params: Mapping[str, float | str] | None = None,
    *,
    minimize: str | None = None,
    maximize: str | None = None,
    limit: int = DEFAULT_MATCHES,
    offset: int = 0,
) -> Answer:
    """The best stored configuration that meets a preference, given as text or as plain data.

    >>> query(db, study, "prederr <= 5% and fairness >= θ", {"θ": 0.8}).best
    """
    request = {
        "query": preference if isinstance(preference, str) else dict(preference),
        "params": dict(params or {}),
        "minimize": minimize,
        "maximize": maximize,
        "limit": limit,
        "offset": offset,
    }
    return answer_query(db, study_id, Query.parse(request))


def answer_query(db: Database, study_id: int, request: Query) -> Answer:
    """It may simulate a few points that the search only sampled, and stores their figures."""
    study, evidence = read_evidence(db, study_id)
    if not len(evidence.searched):
        remedy = "Ask again in a moment" if study.active else "Resume it first"
        raise ConflictError(f"Study {study_id} has evaluated nothing yet. {remedy}.")
    if (
        too_few_tried(study.options, study.progress)
        and evidence.searched.column("queues").max() == 1
    ):
        raise ConflictError(
            f"Study {study_id} has tried nothing but arrival order, so there is nothing to choose "
            f"from. {more_budget(study)}"
        )
    began, preference = time.monotonic(), resolve(request, evidence)
    on_schederr = resolve(request, evidence, on_schederr=True)
    # No measurement can mend the estimates, so the time goes to the answer on schederr.
    if not notices.about_estimates(preference, on_schederr, evidence):
        evidence = _settle(db, study, preference, evidence, began)
    blame = notices.about_estimates(preference, on_schederr, evidence)
    if blame is None:
        return _answer(db, study, request, preference, evidence, caveats(study))
    evidence = _settle(db, study, on_schederr, evidence, began)
    blame = notices.about_estimates(preference, on_schederr, evidence) or blame
    second = _answer(db, study, request, on_schederr, evidence, ())
    answer = _answer(db, study, request, preference, evidence, caveats(study))
    return answer.model_copy(update={"schederr": second, "notices": (blame, *answer.notices)})


def _answer(
    db: Database,
    study: Study,
    request: Query,
    preference: Preference,
    evidence: Evidence,
    about_study: Sequence[str],
) -> Answer:
    table, ranking = evidence.searched, rank(preference, evidence)
    near_ids, relaxations = [], []
    if not len(ranking.ids):
        among = misses.trusted(preference, evidence)
        near_ids = misses.nearest(preference, table, among)
        relaxations = misses.relaxations(preference, table, among)
    page = ranking.ids[request.offset :][: request.limit].tolist()
    wanted = list(dict.fromkeys([*ranking.ids[:1].tolist(), *near_ids, *page]))
    with db.read() as connection:
        study = read_study(connection, study.id)
        stored = points.read_points(connection, study, wanted)
    found = _completed(db, study, stored, preference, ranking.best)
    best = None if ranking.best is None else found[ranking.best]
    return Answer(
        study=study.id,
        trust=study_trust(db, study),
        reading=preference.reading,
        best=best,
        holds_out=ranking.holds if best and study.has_holdout else None,
        matches=tuple(found[id_] for id_ in page),
        match_count=len(ranking.ids),
        considered=int(preference.eligible(table).sum()),
        front_matches=table.ids[
            evidence.rows(ranking.ids) & evidence.rows(evidence.front)
        ].tolist(),
        goal=preference.goal,
        bounds=preference.bounds,
        all_required=preference.all_required,
        parameters=preference.parameters,
        nearest=tuple(found[id_] for id_ in near_ids),
        relaxations=tuple(relaxations),
        notices=(
            *preference.notices,
            *notices.about_left_out(preference, evidence),
            *notices.about_best(preference, evidence, ranking, best),
            *(["The study has not ended, so the answer may improve."] if study.active else []),
            *about_study,
        ),
    )


def _completed(
    db: Database, study: Study, stored: Sequence[Point], preference: Preference, best: int | None
) -> dict[int, Point]:
    """The points by id. The best gets every metric, and so do the others while time lasts."""
    deadline = time.monotonic() + COMPLETING_SECONDS
    found = {}
    for point in stored:
        affordable = point.id == best or time.monotonic() < deadline
        if affordable and measuring.lacks_figures(point, intervals=point.id == best):
            point = measuring.completed(db, study, point, keep=preference.metrics)
        found[point.id] = point
    return found


def _settle(
    db: Database, study: Study, preference: Preference, evidence: Evidence, began: float
) -> Evidence:
    """Measure the points that the answer would rest on, until it rests on settled figures."""
    last_took = 0.0
    for _ in range(MAX_MEASUREMENTS):
        ranking = rank(preference, evidence)
        if len(ranking.ids):
            point_id, answered = ranking.measure_next, ranking.best is not None
        else:
            point_id = misses.in_doubt(preference, evidence)
            answered = bool(misses.trusted(preference, evidence).any())
        started = time.monotonic()
        latest_start = IMPROVING_SECONDS - last_took if answered else ANSWERING_SECONDS
        if point_id is None or started - began > latest_start:
            break
        point = points.get_point(db, point_id)
        # The held-out verdict comes first: it needs no prediction, and may rule the point out.
        if study.has_holdout and not (point.holdout and need_predictions(preference.metrics)):
            measuring.check(db, study, point)
        else:
            measuring.settle(db, study, point)
        _, evidence = read_evidence(db, study.id)
        last_took = time.monotonic() - started
    return evidence
