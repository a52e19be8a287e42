"""Say whether to change a cluster's queues."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

from queuetune.base.errors import ConflictError, InputError
from queuetune.optimizer.advice import summary
from queuetune.optimizer.advice.advice import Advice, AdviceRequest
from queuetune.optimizer.advice.choosing import Choice
from queuetune.optimizer.advice.shortlist import shortlist
from queuetune.optimizer.advice.weighing import Scales
from queuetune.optimizer.advice.wish import Wish, with_today
from queuetune.optimizer.front import Point
from queuetune.optimizer.preferences.evidence import Evidence
from queuetune.optimizer.space.drafts import Space
from queuetune.optimizer.space.plain_moves import plain_moves
from queuetune.simulator.analysis.metric_names import SHORT_LIMIT, SHORT_WAIT, Metric
from queuetune.simulator.analysis.metrics import short_jobs
from queuetune.simulator.analysis.trust import Trust, todays_policy
from queuetune.simulator.experiments.checking import check_trust
from queuetune.simulator.experiments.replicas import REPLICAS
from queuetune.simulator.kernels.rules import check_policy
from queuetune.simulator.wording import format_duration
from queuetune.storage.database import Database
from queuetune.storage.records import Study
from queuetune.usecases.fronts import measuring
from queuetune.usecases.fronts.results import caveats, more_budget
from queuetune.usecases.searching.derived import study_with_installed
from queuetune.usecases.searching.studies import get_study, study_split


def advise(
    db: Database,
    study_id: int,
    preference: str | Mapping[str, Any] = "",
    params: Mapping[str, float | str] | None = None,
    *,
    current: str | None = None,
    short: float = SHORT_LIMIT,
    installed: int | None = None,
) -> Advice:
    """Whether to change to one of a study's points, or to keep what the cluster runs today.

    With no site, `current` names that: easy by default, or in elastic mode fifo.
    A job is short if its time limit is at most `short` seconds.

    `installed` is a point that has been applied. If the study was searched without it, the advice
    is that of a small study with it, which is made once.
    """
    request = {
        "query": preference if isinstance(preference, str) else dict(preference),
        "params": dict(params or {}),
        "current": current,
        "short": short,
    }
    asked = AdviceRequest.parse(request)
    if installed is not None:
        if current:
            raise InputError("--installed says what runs today. Leave out --current.")
        study_id = study_with_installed(db, study_id, installed)
    return answer_advice(db, study_id, asked)


def answer_advice(db: Database, study_id: int, request: AdviceRequest) -> Advice:
    # Queries raise a study's revision too, but change nothing that advice rests on.
    progress = get_study(db, study_id).progress
    return _advice(db, study_id, progress and progress.seconds, request.model_dump_json())


@lru_cache(maxsize=16)
def _advice(db: Database, study_id: int, _searched_seconds: float | None, asked: str) -> Advice:
    inquiry, request = measuring.Inquiry(db, study_id), AdviceRequest.model_validate_json(asked)
    study, evidence = inquiry.study, inquiry.evidence
    settings, today = study.settings, running_today(study, request.current)
    if not len(evidence.searched) or all(each.name != today for each in evidence.baselines):
        remedy = "Ask again in a moment." if study.active else more_budget(study)
        raise ConflictError(f"Study {study_id} has no points to hold against {today} yet. {remedy}")
    evidence, split = with_today(evidence, today), study_split(db, study_id)
    own_wish = bool(request.query or request.minimize or request.maximize)
    if not own_wish:
        request = request.replace(query=study.options.preference)
    wish = Wish.of(request, evidence, today, settings, study.objectives)
    wish = replace(wish, short=request.short)
    of_short_jobs = any(Metric.parse(name).base == SHORT_WAIT for name in wish.preference.metrics)
    if of_short_jobs and not short_jobs(split.whole, wish.short).any():
        raise InputError(f"No job is as short as {format_duration(wish.short)}. Raise --short.")
    trust = study.progress.trust if study.progress and not request.current else None
    trust = trust or check_trust(split.whole, settings, today)
    advice = Advice(
        study=study_id,
        headline="",
        today=today,
        reading=wish.preference.reading,
        goal=wish.goal,
        aim=wish.aim,
        metric=f"avg_{wish.delay}",
        ideal=not settings.scheduler,
        jobs=split.parts[-1].scored_count,
        replicas=REPLICAS,
        trust=trust,
        not_modelled=settings.cluster.not_modelled,
        notices=(*wish.notices, *wish.preference.notices, *caveats(study)),
        **_weighed(inquiry, evidence, wish, trust, own_wish),
    )
    words = {
        "headline": summary.headline(advice, settings.site),
        "remedy": summary.remedy(
            advice, settings, on_kubernetes=split.whole.has("kubernetes_kind")
        ),
    }
    return advice.model_copy(update=words)


def running_today(study: Study, current: str | None) -> str:
    today = todays_policy(study.settings, current)
    if current not in (None, today) and (ours := study.settings.in_force):
        raise InputError(f"In study {study.id}, point {ours.point} runs today. Name no other.")
    if current not in (None, today):
        raise InputError(
            f"Study {study.id} has a site, which says what runs today. Name no other, or search "
            "again with --site none."
        )
    check_policy(today, study.settings)
    return today


def _weighed(
    inquiry: measuring.Inquiry, evidence: Evidence, wish: Wish, trust: Trust, own_wish: bool
) -> dict[str, Any]:
    db, study = inquiry.db, inquiry.study
    split = study_split(db, study.id)
    space = Space(split.search, study.options, for_later_jobs=True)
    choice = Choice(split.search, space, wish, evidence.baseline_figures())
    points = inquiry.points(shortlist(evidence, wish, choice.affordable))
    stored = [space.refusing_no_job(point.config) for point in points]
    by_hand = plain_moves(space)
    breed = bool(by_hand) and own_wish
    scales = Scales(split, evidence, wish, trust, choice.contest)

    def candidates() -> Iterator[Point]:
        seen = set()
        for config in choice.in_order_of_merit(stored, by_hand, scales.harmless, breed=breed):
            if config not in seen:
                seen.add(config)
                point = inquiry.point_of(config)
                lacking = measuring.lacks_figures(point)
                yield measuring.completed(db, study, point) if lacking else point

    return scales.weigh(candidates())
