"""Answer a preference from all that a study has evaluated."""

from collections.abc import Mapping, Sequence
from typing import Any

from queuetune.base.errors import ConflictError
from queuetune.optimizer.front import too_few_tried
from queuetune.optimizer.parts import size_of
from queuetune.optimizer.preferences import misses, notices
from queuetune.optimizer.preferences.answer import Answer
from queuetune.optimizer.preferences.preference import Preference
from queuetune.optimizer.preferences.ranking import rank
from queuetune.optimizer.preferences.request import DEFAULT_MATCHES, Query
from queuetune.optimizer.preferences.resolving import resolve
from queuetune.storage.database import Database
from queuetune.usecases.fronts.measuring import Inquiry, completed, lacks_figures
from queuetune.usecases.fronts.results import caveats, more_budget

# These are counts and not seconds, so that a busy machine gives the same answer.
MOST_CHECKS = 64
MOST_SETTLED = 16
# Once there is an answer, a better one is worth only this many settled points.
MOST_SETTLED_TO_IMPROVE = 6
# Of the listed matches, this many get the metrics that the search left out.
MOST_COMPLETED = 3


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


def answer_query(db: Database, study_id: int, request: Query, current: str | None = None) -> Answer:
    """It may simulate a few points that the search only sampled, or did not check."""
    inquiry = Inquiry(db, study_id, current)
    study, evidence = inquiry.study, inquiry.evidence
    if not len(evidence.searched):
        remedy = "Ask again in a moment" if study.active else "Resume it first"
        raise ConflictError(f"Study {study_id} has evaluated nothing yet. {remedy}.")
    if too_few_tried(study.options, study.progress) and not any(
        size_of(point.config) for point in inquiry.points(evidence.searched.ids.tolist())
    ):
        raise ConflictError(
            f"Study {study_id} has tried nothing but arrival order, so there is nothing to choose "
            f"from. {more_budget(study)}"
        )
    preference = resolve(request, evidence)
    # No measurement can mend the estimates, so the work goes to the answer on schederr.
    if not notices.about_estimates(preference, evidence):
        _settle(inquiry, preference)
    blame = notices.about_estimates(preference, inquiry.evidence)
    if blame is None:
        return _answer(inquiry, request, preference, caveats(study))
    on_schederr = preference.on_schederr(evidence)
    _settle(inquiry, on_schederr)
    blame = notices.about_estimates(preference, inquiry.evidence) or blame
    second = _answer(inquiry, request, on_schederr, ())
    answer = _answer(inquiry, request, preference, caveats(study))
    return answer.model_copy(update={"schederr": second, "notices": (blame, *answer.notices)})


def _answer(
    inquiry: Inquiry, request: Query, preference: Preference, about_study: Sequence[str]
) -> Answer:
    study, evidence = inquiry.study, inquiry.evidence
    table, ranking = evidence.searched, rank(preference, evidence)
    near_ids, relaxations = [], []
    if not len(ranking.ids):
        among = misses.trusted(preference, evidence)
        near_ids = table.ids[misses.nearest(preference, table, among)].tolist()
        relaxations = misses.relaxations(preference, table, among)
    page = ranking.ids[request.offset :][: request.limit].tolist()
    wanted = list(dict.fromkeys([*ranking.ids[:1].tolist(), *near_ids, *page]))
    found = {point.id: point for point in inquiry.points(wanted)}
    lacking = [x for x in found.values() if lacks_figures(x, intervals=x.id == ranking.best)]
    for point in lacking[:MOST_COMPLETED]:
        found[point.id] = completed(inquiry.db, study, point, keep=preference.metrics)
    best = None if ranking.best is None else found[ranking.best]
    on_holdout = preference.against(evidence.baseline_figures(held_out=True))
    holds_out = on_holdout.met_by(best.holdout) if best and best.holdout else None
    return Answer(
        study=study.id,
        trust=study.progress.trust if study.progress else None,
        reading=preference.reading,
        best=best,
        holds_out=holds_out,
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
            *notices.about_best(preference, ranking, best, holds_out),
            *(["The study has not ended, so the answer may improve."] if study.active else []),
            *about_study,
        ),
    )


def _settle(inquiry: Inquiry, preference: Preference) -> None:
    """Measure the points that the answer would rest on, until it rests on settled figures."""
    settled = 0
    for _ in range(MOST_CHECKS):
        evidence = inquiry.evidence
        ranking = rank(preference, evidence)
        if len(ranking.ids):
            point_id, answered = ranking.measure_next, ranking.best is not None
        else:
            point_id = misses.in_doubt(preference, evidence)
            answered = bool(misses.trusted(preference, evidence).any())
        if point_id is None or settled >= (MOST_SETTLED_TO_IMPROVE if answered else MOST_SETTLED):
            return
        settled += inquiry.settle(point_id, preference.metrics)
