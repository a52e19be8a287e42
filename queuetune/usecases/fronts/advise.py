"""Say whether to change a cluster's queues, and afterwards whether the gain came."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from queuetune.base.cores import on_all_cores
from queuetune.base.errors import ConflictError, InputError
from queuetune.optimizer.advice import choosing, judging, summary
from queuetune.optimizer.advice.advice import Advice, AdviceRequest, Requirement
from queuetune.optimizer.advice.contest import Contest, Contestant, Wish, with_today
from queuetune.optimizer.advice.follow_up import WAIT, FollowUp, against_the_record
from queuetune.optimizer.advice.lasting import WholeHistory
from queuetune.optimizer.front import Point
from queuetune.optimizer.preferences.evidence import Evidence
from queuetune.optimizer.preferences.notices import about_estimates
from queuetune.optimizer.preferences.resolving import resolve
from queuetune.simulator.analysis.gains import PairedGain, paired_gains
from queuetune.simulator.analysis.losers import group_waits
from queuetune.simulator.analysis.trust import todays_policy
from queuetune.simulator.experiments.checking import check_trust
from queuetune.simulator.experiments.holdout import Split
from queuetune.simulator.kernels.rules import check_policy
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator
from queuetune.storage import points
from queuetune.storage.database import Database
from queuetune.storage.evidence import read_evidence
from queuetune.storage.records import Study
from queuetune.traces import Trace, workload_of
from queuetune.usecases.fronts.results import caveats, get_point, more_budget, study_trust
from queuetune.usecases.searching.studies import get_study, study_split

GAIN_METRICS = (
    *(f"{measure}_{base}" for base in ("wait", "jct") for measure in ("avg", "p50", "p99")),
    *("max_jct", "avg_schederr", "avg_prederr", "avg_fairness"),
)
# Of one core, for each run's predictions.
_CHOOSING_SECONDS, _JUDGING_SECONDS, _OTHER_FITS_SECONDS = 0.1, 1.0, 0.4
_MOST_UNSTABLE = 4
_NOBODY_LOSES = re.compile(
    r"no (user|account|size)(?:['’]s)? (?:mean |average )?wait more than (doubles|triples)", re.I
)


def advise(
    db: Database,
    study_id: int,
    preference: str | Mapping[str, Any] = "",
    params: Mapping[str, float | str] | None = None,
    *,
    current: str | None = None,
) -> Advice:
    """Whether to change to one of a study's points, or to keep what the cluster runs today.

    With no site, `current` names that: easy by default, or in elastic mode fifo.
    """
    request = {
        "query": preference if isinstance(preference, str) else dict(preference),
        "params": dict(params or {}),
        "current": current,
    }
    return answer_advice(db, study_id, AdviceRequest.parse(request))


def answer_advice(db: Database, study_id: int, request: AdviceRequest) -> Advice:
    return _advice(db, study_id, get_study(db, study_id).revision, request.model_dump_json())


@lru_cache(maxsize=16)
def _advice(db: Database, study_id: int, _revision: int, asked: str) -> Advice:
    study, evidence = read_evidence(db, study_id)
    request = AdviceRequest.model_validate_json(asked)
    today = _today(study, request.current)
    if not len(evidence.searched) or all(each.name != today for each in evidence.baselines):
        remedy = "Ask again in a moment." if study.active else more_budget(study)
        raise ConflictError(f"Study {study_id} has no points to hold against {today} yet. {remedy}")
    evidence, split = with_today(evidence, today), study_split(db, study_id)
    wish, notices = _wish(request, evidence, today)
    trust = None if request.current else study_trust(db, study)
    trust = trust or check_trust(split.whole, study.settings, today)
    chosen = _chosen(db, study, split, evidence, wish)
    if chosen:
        found = _evidence_for(split, evidence, *chosen)
    else:
        message = "No stable point differs from today and meets your bounds on the searched jobs."
        found = {"requirements": [Requirement(name="candidate", met=False, message=message)]}
    change = all(each.met for each in found["requirements"])
    advice = Advice(
        study=study_id,
        recommendation="change" if change else "keep",
        headline="",
        today=today,
        reading=wish.preference.reading,
        point=found["candidate"] if change else None,
        trust=trust,
        notices=(*notices, *wish.preference.notices, *caveats(study)),
        **found,
    )
    return advice.model_copy(update={"headline": summary.headline(advice)})


def _today(study: Study, current: str | None) -> str:
    today = todays_policy(study.settings, current)
    if current not in (None, today):
        raise InputError(f"Study {study.id} has a site, which says what runs today. Name no other.")
    check_policy(today, study.settings)
    return today


def _wish(request: AdviceRequest, evidence: Evidence, today: str) -> tuple[Wish, list[str]]:
    if isinstance(request.query, str):
        request = request.replace(query=_NOBODY_LOSES.sub(_as_bound, request.query))
    as_asked, on_schederr = (resolve(request, evidence, on_schederr=on) for on in (False, True))
    if blame := about_estimates(as_asked, on_schederr, evidence):
        return Wish(request, True, on_schederr, today), [blame]
    return Wish(request, False, as_asked, today), []


def _as_bound(words: re.Match[str]) -> str:
    return f"worst_{words[1]}_wait_ratio <= {2 if words[2].lower() == 'doubles' else 3}"


def _chosen(
    db: Database, study: Study, split: Split, evidence: Evidence, wish: Wish
) -> tuple[Point, Contest, Contestant] | None:
    """Only instability on the held-out jobs passes the turn to the next point: not a small gain."""
    early = {each.name: each.metrics for each in evidence.baselines}
    searched = Contest(split.search, wish, early, _CHOOSING_SECONDS)
    with db.read() as connection:
        ids = choosing.shortlist(wish.preference, evidence, searched)
        configs = {point.id: point.config for point in points.read_points(connection, study, ids)}
    ranked = choosing.in_order_of_merit(searched, configs)[:_MOST_UNSTABLE]
    if not ranked:
        return None
    judge = split.holdout or split.search
    later = Contest(judge, wish, _held_out_figures(evidence), _JUDGING_SECONDS, GAIN_METRICS)
    stable = (id_ for id_ in ranked if judge.verdict(judge.run(configs[id_], False)).feasible)
    point = get_point(db, next(stable, ranked[0]))
    return point, later, later.enter(point.config)


def _held_out_figures(evidence: Evidence) -> dict[str, dict[str, float]]:
    return {each.name: each.holdout or each.metrics for each in evidence.baselines}


def _evidence_for(
    split: Split, evidence: Evidence, point: Point, later: Contest, entry: Contestant
) -> dict[str, Any]:
    """The fields of Advice that describe the candidate."""
    wish, scored, settings = later.wish, later.simulator.scored, later.simulator.settings

    def under(site: Site) -> list[Requirement]:
        simulator = Simulator(later.simulator.workload, settings.replace(site=site), scored)
        contest = Contest(simulator, wish, _held_out_figures(evidence), _OTHER_FITS_SECONDS)
        return judging.requirements(contest, contest.enter(point.config))

    requirements = judging.requirements(later, entry)
    if settings.site and all(each.met for each in requirements):
        requirements += judging.under_other_fits(on_all_cores(under, settings.site.near_fits()))
    if split.holdout is None:
        message = (
            "The study held no jobs out, so the gain is measured on the jobs that the search saw. "
            "Search again with --holdout 0.3, on a history of a few hundred jobs or more."
        )
        requirements.insert(0, Requirement(name="held_out", met=False, message=message))
    whole = WholeHistory(split.whole, settings, wish.today, point.config)
    return {
        "requirements": requirements,
        "candidate": point,
        "jobs": scored.stop - scored.start,
        "gain": paired_gains(later.today.run, entry.run, dict.fromkeys([*GAIN_METRICS, wish.goal])),
        "users": group_waits(whole.today, whole.point, "user"),
        "accounts": group_waits(whole.today, whole.point, "account"),
        "sizes": group_waits(whole.today, whole.point, "size"),
        "metric": whole.metric.name,
        "windows": whole.periods(scored.start if split.holdout else len(split.whole)),
        "stresses": whole.stresses(),
    }


def follow_up(
    db: Database, point_id: int, since: Workload | Trace, *, current: str | None = None
) -> FollowUp:
    """Whether a point's gain came, given the history since it was applied.

    With no site, `current` names what the cluster ran before the change.
    """
    point = points.get_point(db, point_id)
    study, split = get_study(db, point.study), study_split(db, point.study)
    today, settings = _today(study, current), study.settings.replace(predict_on="exact")
    jobs = workload_of(since)
    if settings.too_wide == "error":
        settings = settings.replace(too_wide="drop")
    new, old = (Simulator(each, settings) for each in (jobs, split.whole))

    def simulated_gain(simulator: Simulator) -> PairedGain:
        runs = (simulator.run(policy, False) for policy in (today, point.config))
        if gain := paired_gains(next(runs), next(runs), [WAIT.name]).get(WAIT.name):
            return gain
        raise InputError(f"Under point {point_id} some of these jobs never start.")

    promised, expected = on_all_cores(simulated_gain, [split.holdout or split.search, new])
    runs = on_all_cores(lambda simulator: simulator.run(today, False), [new, old])
    result = against_the_record(point_id, promised, expected, *runs)
    before = split.whole
    if (jobs.submit_time[0], jobs.submit_time[-1]) == (
        before.submit_time[0],
        before.submit_time[-1],
    ):
        same = "This history covers the study's own period. Give the jobs since the change."
        return result.replace(notices=(same, *result.notices))
    return result
