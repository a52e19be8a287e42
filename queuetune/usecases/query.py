"""Answer a preference from all that a study has evaluated."""

import time
from collections.abc import Mapping
from typing import Any

from queuetune.base.errors import ConflictError
from queuetune.optimizer.front import Point
from queuetune.optimizer.preferences import advice, misses
from queuetune.optimizer.preferences.answer import Answer
from queuetune.optimizer.preferences.evidence import Evidence
from queuetune.optimizer.preferences.preference import Preference
from queuetune.optimizer.preferences.ranking import Ranking, rank
from queuetune.optimizer.preferences.request import DEFAULT_MATCHES, Query
from queuetune.optimizer.preferences.resolving import resolve
from queuetune.storage import points
from queuetune.storage.database import Database
from queuetune.storage.evidence import read_evidence
from queuetune.storage.records import Study
from queuetune.storage.studies import read_study
from queuetune.usecases.searching.studies import study_split
from queuetune.usecases.workloads import get_workload

MAX_MEASUREMENTS = 32
# No simulation starts later than this.
ANSWERING_SECONDS = 120.0
# Once there is an answer, a better one is worth only about this much.
IMPROVING_SECONDS = 10.0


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
    preference = resolve(request, evidence)
    answer, evidence = _answer(db, study, request, preference, evidence)
    blame = advice.about_estimates(preference, evidence)
    if blame is None:
        return answer
    on_schederr = resolve(request, evidence, on_schederr=True)
    second, _ = _answer(db, study, request, on_schederr, evidence)
    return answer.model_copy(update={"schederr": second, "notices": (blame, *answer.notices)})


def _answer(
    db: Database, study: Study, request: Query, preference: Preference, evidence: Evidence
) -> tuple[Answer, Evidence]:
    evidence, ranking = _settle(db, study, preference, evidence)
    table = evidence.searched
    near_ids, relaxations = [], []
    if not len(ranking.ids):
        among = misses.trusted(preference, table)
        near_ids = misses.nearest(preference, table, among)
        relaxations = misses.relaxations(preference, table, among)
    page = ranking.ids[request.offset :][: request.limit].tolist()
    wanted = list({*page, *near_ids, *ranking.ids[:1].tolist()})
    with db.read() as connection:
        study = read_study(connection, study.id)
        found = dict(zip(wanted, points.read_points(connection, study, wanted), strict=True))
    best = None if ranking.best is None else found[ranking.best]
    answer = Answer(
        study=study.id,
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
            *advice.about_left_out(preference, evidence),
            *advice.about_best(preference, evidence, ranking, best),
            *(["The study has not ended, so the answer may improve."] if study.active else []),
        ),
    )
    return answer, evidence


def _settle(
    db: Database, study: Study, preference: Preference, evidence: Evidence
) -> tuple[Evidence, Ranking]:
    """Measure the points that the answer would rest on, until it rests on exact figures."""
    began = time.monotonic()
    ranking = rank(preference, evidence)
    for _ in range(MAX_MEASUREMENTS):
        matched = len(ranking.ids) > 0
        point_id = (
            ranking.measure_next if matched else misses.in_doubt(preference, evidence.searched)
        )
        if point_id is None:
            break
        point = points.get_point(db, point_id)
        if matched and ranking.best is None:
            latest_start = ANSWERING_SECONDS
        else:
            latest_start = IMPROVING_SECONDS - _expected_seconds(db, study, point)
        if time.monotonic() - began > latest_start:
            break
        _measure(db, study, point)
        _, evidence = read_evidence(db, study.id)
        ranking = rank(preference, evidence)
    return evidence, ranking


def _expected_seconds(db: Database, study: Study, point: Point) -> float:
    """The search's time for one evaluation, scaled up from the sample that it predicted."""
    if study.progress is None:
        return 0.0
    each = study.progress.seconds / max(study.evaluations, 1)
    if point.exact:
        return each
    return each * get_workload(db, study.workload).jobs / max(point.predicted_jobs, 1)


def _measure(db: Database, study: Study, point: Point) -> None:
    from queuetune.optimizer.evaluation.tasks import measure

    figures = measure(study_split(db, study.id), point.config, study.options.objectives)
    points.write_queried(db, point, *figures)
