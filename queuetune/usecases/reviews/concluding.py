"""From a study that has ended to its review."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from queuetune.base.errors import ConflictError, InputError
from queuetune.optimizer.advice.follow_up import FollowUp, on_one_clock
from queuetune.optimizer.explaining.explanation import Explanation
from queuetune.optimizer.review.differences import differences
from queuetune.optimizer.review.findings import findings, headline
from queuetune.optimizer.review.review import InstalledChange, Review, SinceLast
from queuetune.simulator.analysis.trust import todays_policy
from queuetune.simulator.change_wording import change_instruction
from queuetune.simulator.experiments.backtest_report import Backtest
from queuetune.simulator.model.fitting import competing
from queuetune.simulator.model.in_force import in_force, installed_of
from queuetune.simulator.model.names import TODAY
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator
from queuetune.storage.database import Database
from queuetune.storage.points import get_point
from queuetune.storage.records import Study
from queuetune.storage.reviews import note_advice
from queuetune.storage.workloads import load_workload
from queuetune.usecases.backtest import backtest
from queuetune.usecases.capacity import what_nodes_buy
from queuetune.usecases.explain import can_explain, explain, explain_under
from queuetune.usecases.fronts.advise import advise
from queuetune.usecases.fronts.follow_up import follow_up
from queuetune.usecases.reviews.earlier import last_review
from queuetune.usecases.searching.studies import get_study, study_jobs

Part = TypeVar("Part")
_MOST_BACKTESTED = 30_000


def review_of(
    db: Database, study_id: int, on_step: Callable[[str], None] = lambda _: None
) -> Review:
    """Any study that has stopped has a review. `on_step` is told of each part as it begins."""
    study, notices = get_study(db, study_id), []
    if study.active:
        raise ConflictError(f"Study {study_id} is still {study.state}. Ask again when it is done.")
    settings, everyone = study.settings, load_workload(db, study.workload)
    history, left_out = competing(everyone, settings.cluster)

    def part(doing: str, work: Callable[[], Part]) -> Part | None:
        """What one part cannot do with this history is no reason to go without the others."""
        on_step(doing)
        try:
            return work()
        except InputError as error:
            notices.append(f"{doing} was left out. {error}")
            return None

    on_step("Comparing with today")
    advice, jobs = advise(db, study_id), study_jobs(db, study)
    installed = _installed(db, settings)
    explanation = part("Finding why jobs wait", partial(_explained, history, settings))
    fields: dict[str, Any] = {
        "explanation": explanation
        and explanation.replace(notices=(*explanation.notices, *left_out)),
        "capacity": part("Trying more nodes", partial(what_nodes_buy, jobs, settings)),
        "backtest": part("Predicting past jobs", partial(_backtested, history, settings)),
        "follow_up": part("Following up the change", partial(_followed_up, db, history, settings))
        if installed and installed.point
        else None,
        "since_last": _since_last(db, study, history),
    }
    found = Review(
        study=study_id,
        name=study.name,
        simulated_waits=not can_explain(history),
        advice=advice,
        installed=installed,
        notices=tuple(notices),
        **fields,
    )
    note_advice(db, advice)
    words = {"headline": headline(found), "findings": findings(found, settings, study.evaluations)}
    return found.model_copy(update=words)


def _explained(history: Workload, settings: Settings) -> Explanation:
    if can_explain(history) or settings.mode != "gang":
        return explain_under(history, settings, priced=True)
    run = Simulator(history, settings).run(todays_policy(settings), predict=False)
    simulated = replace(
        run.workload, recorded_start=np.where(run.start < np.inf, run.start, np.nan)
    )
    # Prices need a model that the record bears out, and this record is the model's own.
    return explain(simulated, settings.gpus, site=settings.cluster, priced=False)


def _backtested(history: Workload, settings: Settings) -> Backtest:
    """A fit has seen jobs that would be scored, so there the backtest makes its own."""
    site = None if settings.cluster.fitted else settings.site
    return backtest(history.take(slice(-_MOST_BACKTESTED, None)), settings.gpus, site=site)


def _installed(db: Database, settings: Settings) -> InstalledChange | None:
    if not (installed := installed_of(settings)):
        return None
    if installed.point and (words := _in_words(db, installed.point)):
        return InstalledChange(point=installed.point, words=words)
    if isinstance(queues := in_force(TODAY, settings), str):
        return None
    return InstalledChange(point=None, words=change_instruction(queues, None))


def _in_words(db: Database, point_id: int) -> str | None:
    """None if its study has been deleted."""
    try:
        point = get_point(db, point_id)
    except InputError:
        return None
    return change_instruction(point.config, get_study(db, point.study).settings.site)


def _followed_up(db: Database, history: Workload, settings: Settings) -> FollowUp:
    installed = installed_of(settings)
    assert installed
    assert installed.point
    return follow_up(db, installed.point, history, since=installed.since)


def _since_last(db: Database, study: Study, history: Workload) -> SinceLast | None:
    if not (past := last_review(db, study.name, history, study.settings, before=study.id)):
        return None
    last, installed = get_study(db, past.study), installed_of(study.settings)
    earlier, then, now = load_workload(db, last.workload), None, None
    new = history.submit_time > earlier.submit_time[-1]
    fresh = replace(history, background=history.background | ~new)
    fresh = fresh if on_one_clock(history, earlier) else history
    if can_explain(earlier) and can_explain(fresh):
        then, now = explain_under(earlier, last.settings), explain_under(fresh, study.settings)
    return SinceLast(
        study=last.id,
        name=last.name,
        recommendation=past.recommendation,
        advised=_in_words(db, past.point) if past.point else None,
        applied=bool(installed and past.point and installed.point == past.point),
        differences=tuple(differences(last.settings.cluster, study.settings.cluster)),
        then=then,
        now=now,
    )
