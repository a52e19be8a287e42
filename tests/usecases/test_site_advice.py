"""From a history and its site to advice, through the database."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import optuna
import pytest

import queuetune
from queuetune.base.errors import InputError
from queuetune.optimizer.advice.advice import AdviceRequest
from queuetune.simulator.experiments.replicas import Replicas
from queuetune.simulator.experiments.resizing import resized
from queuetune.storage import points
from queuetune.storage.workloads import list_workloads
from queuetune.usecases.fronts.advise import answer_advice
from queuetune.usecases.fronts.export import export_point
from queuetune.usecases.fronts.measuring import Inquiry
from queuetune.usecases.fronts.results import get_front, get_point
from queuetune.usecases.searching.studies import get_study, list_studies, study_split
from tests.support.capped import (
    HOUR,
    bursts,
    kueue,
    one_gpu_to_spare,
    settings_of,
    settings_on,
    simulator_on,
    slurm,
    volcano,
)
from tests.support.studies import results

OPTIONS = queuetune.SearchOptions(evaluations=12)
RAISED = {"limits.user.jobs": 8}


@pytest.fixture(scope="module")
def studies(tmp_path_factory):
    """Study 1 has room for twice the cap. In study 2 the cluster is then full."""
    with queuetune.Database(tmp_path_factory.mktemp("sites") / "q.db") as database:
        for gpus in (16, 6):
            search(database, slurm(gpus=gpus))
        yield database


def search(db, site, jobs=None, **options):
    jobs = bursts() if jobs is None else jobs
    return queuetune.optimize(db, jobs, settings_on(site), OPTIONS.replace(**options)).study


def found(db, study):
    with db.read() as connection:
        return points.read_found(connection, study)


def unmet(advice):
    return [each.name for each in advice.requirements if not each.met]


@pytest.mark.parametrize(
    ("site", "change"),
    [
        (slurm(), RAISED),
        (kueue(), {"kueue.queues.vision.quotas.gpu.borrow": None}),
        (volcano(), {"volcano.queues.vision.capability": 8}),
    ],
)
def test_a_cap_that_binds_beside_idle_gpus_is_raised(studies, site, change):
    advice = queuetune.advise(studies, search(studies, site, vary="caps"))
    assert (advice.recommendation, settings_of(advice.point.config)) == ("change", change)
    assert advice.gain["avg_wait"].high < 0.5
    assert "demand" in [each.name for each in advice.requirements]
    (part,) = advice.parts
    assert (part.kind, part.gain.ratio) == ("setting", pytest.approx(advice.overall.ratio))
    assert export_point(studies, advice.point.id, site.scheduler).files


def test_advice_says_how_many_nodes_its_gain_is_worth(studies):
    capped_today = queuetune.advise(studies, 1)
    assert capped_today.worth.count is None
    assert "no number of added GPUs would gain as much" in capped_today.headline
    assert queuetune.advise(studies, 2, "wait <= 0.01x today").worth is None

    advice = queuetune.advise(studies, search(studies, kueue()))
    count = advice.worth.count
    assert f"about {count} more GPUs to gain as much" in advice.headline

    def wait(added):
        grown = simulator_on(resized(kueue(), 1 + added / 16))
        return grown.evaluate("today", False).metrics["avg_wait"]

    assert wait(count) <= 1.02 * advice.overall.point < wait(count // 2)


def test_each_part_is_held_against_the_change_without_it(studies):
    advice = queuetune.advise(studies, 2, "minimize short_wait")
    config, whole = advice.point.config, study_split(studies, 2).whole
    replicas = Replicas(simulator_on(slurm(gpus=6), whole))

    def short_wait(change):
        runs = replicas.run(change)
        return np.mean([(x.start - whole.submit_time)[whole.time_limit <= 7200] for x in runs])

    gains = {part.kind: part.gain for part in advice.parts}
    assert gains["setting"].today == pytest.approx(short_wait(config.replace(site=None)))
    assert gains["queues"].today == pytest.approx(short_wait(queuetune.Config(site=config.site)))
    assert [part.gain.point for part in advice.parts] == pytest.approx(
        [short_wait(config)] * len(advice.parts)
    )
    ratios = [part.gain.ratio for part in advice.parts]
    assert ratios == sorted(ratios)


def test_parts_have_figures_where_the_goal_needs_predictions(studies):
    parts = queuetune.advise(studies, 1, "minimize prederr").parts
    assert parts
    assert all(part.gain for part in parts)


def test_a_safer_change_is_tried_when_the_first_fails_on_the_held_out_jobs(studies):
    """A newcomer's long jobs arrive just ahead of each burst, and short ones would pass them."""
    jobs, site = bursts(), slurm(gpus=7, priority={"age": 1000})
    late = (np.arange(600) >= 420) & (jobs.user == "ana")
    eves = late & (np.arange(600) % 20 < 2)
    times = {
        name: np.where(late, (2.0 + eves) * HOUR, getattr(jobs, name))
        for name in ("duration", "work", "time_limit")
    }
    later = replace(jobs, user=np.where(eves, "eve", jobs.user), **times)
    usual, safer = (
        queuetune.advise(studies, search(studies, site, each), "minimize short_wait")
        for each in (jobs, later)
    )
    assert (usual.recommendation, usual.tried, len(usual.point.config.queues) > 1) == (
        "change",
        1,
        True,
    )
    assert (safer.recommendation, safer.tried > 1) == ("change", True)
    assert (len(safer.point.config.queues), settings_of(safer.point.config)) == (1, RAISED)


def test_a_cap_is_not_raised_so_far_that_more_demand_would_harm_the_others(studies):
    study = search(studies, slurm(gpus=8), one_gpu_to_spare(), vary="caps")
    advice = queuetune.advise(studies, study, "wait <= 0.1x today")
    assert (advice.recommendation, unmet(advice)) == ("keep", ["demand"])
    assert settings_of(advice.candidate.config) == RAISED


@pytest.mark.parametrize(
    "preference",
    [
        "wait <= 0.01x today",
        "worst_user_wait_ratio <= 0.5",
        "(p99_wait < 1m or fairness > 0.9999) and wait <= today minimize short_wait",
    ],
)
def test_the_bounds_that_would_work_do(studies, preference):
    missed = queuetune.advise(studies, 2, preference)
    assert (missed.recommendation, "preference" in unmet(missed)) == ("keep", True)
    again = queuetune.advise(studies, 2, missed.would_work)
    assert (again.recommendation, again.goal, again.would_work) == ("change", missed.goal, None)
    assert again.reading.count(" and ") == missed.reading.count(" and ")


@pytest.mark.parametrize(("job_gpus", "advised"), [(None, False), (2, True)])
def test_no_share_is_advised_that_would_refuse_a_job_which_may_run_today(
    studies, job_gpus, advised
):
    site = slurm(gpus=7, limits={}, qos={"normal": {"job_gpus": job_gpus}})
    study = search(studies, site, one_gpu_to_spare(), vary="queues")
    assert any(x.config.queues[-1].max_share for x in queuetune.get_front(studies, study).front)
    wish = "wait <= 3x today and p99_wait <= 3x today and worst_user_wait_ratio <= 1000000"
    advice = queuetune.advise(studies, study, f"{wish} minimize short_wait")
    assert bool(advice.candidate and advice.candidate.config.queues[-1].max_share) == advised


def test_the_search_and_then_the_advice_go_by_the_studys_preference(studies):
    wished = "p99_wait <= today minimize short_wait"
    study = search(studies, slurm(gpus=6), preference=wished)
    usual, own = ({x.config: x.evaluation for x in found(studies, each)} for each in (2, study))
    tier = max((x for x in own if x.queues[0].max_time and not x.site), key=lambda x: x.points)
    assert own[tier].metrics["short_wait"] == usual[tier].metrics["short_wait"]
    assert own[tier].outlook < usual[tier].outlook
    assert queuetune.advise(studies, study).reading == queuetune.advise(studies, 2, wished).reading
    assert queuetune.advise(studies, study, "wait <= today").goal == "avg_wait"
    assert answer_advice(studies, study, AdviceRequest(minimize="p90_wait")).goal == "p90_wait"


@pytest.mark.parametrize(
    ("site", "options", "words"),
    [
        (slurm(), {"preference": "wait <="}, "Cannot read"),
        (slurm(), {"preference": "wiat <= 1h"}, "Did you mean wait"),
        (slurm(), {"preference": "fairness >= θ"}, "Write a number for θ"),
        (slurm(), {"preference": "minimize wait_of_nobody"}, "wait_of_vision"),
        (slurm(), {"preference": "wait <= 1.5x easy"}, "only multiples of today's policy"),
        (slurm(), {"preference": "wait <= 0.9x"}, "only multiples of today's policy"),
        (slurm(), {"vary": "quotas"}, "nothing to search"),
        (slurm(fitted={"until": 0}), {"vary": "priority,backfill"}, "fitted to a history"),
        (kueue(), {"vary": "priority"}, "no such setting"),
        (slurm(), {"vary": "cap"}, "caps"),
    ],
)
def test_a_search_that_cannot_be_is_refused_before_anything_is_stored(
    tmp_path, site, options, words
):
    with queuetune.Database(tmp_path / "q.db") as db:
        with pytest.raises(InputError, match=words):
            search(db, site, **options)
        assert (list_studies(db).items, list_workloads(db).items) == ((), ())


def test_the_commands_take_a_preference_and_the_groups_to_vary(cli, tmp_path):
    trace, site, url = tmp_path / "jobs.csv", tmp_path / "site.yaml", f"sqlite:///{tmp_path}/o.db"
    queuetune.write_trace(bursts(), trace)
    site.write_text("{version: 1, gpus: 16, limits: {user: {jobs: 4}}}")
    pool = cli("optimize", trace, "--gpus", 16, "--vary", "caps")
    assert (pool.code, "--site" in pool.err) == (2, True)
    flags = ("--site", site, "--vary", "caps,quotas", "--evaluations", 4)
    said = cli("optimize", trace, "minimize wait_of_vision", *flags)
    assert (said.code, "`quotas` cannot be varied" in said.err + said.out) == (0, True)
    advice = cli("advise", 1, "--json").json
    assert (advice["goal"], advice["recommendation"]) == ("wait_of_vision", "change")
    assert cli("show", 1, "--optuna", url).code == 0
    (name,) = optuna.get_all_study_names(url)
    trials = optuna.load_study(study_name=name, storage=url).trials
    assert (len(trials), trials[1].params["limits.user.jobs"]) == (4, "8")


def test_a_change_that_advice_adds_is_stored_once_and_changes_nothing_else(db, tmp_path):
    """The search ends before it has tried a setting, so the advice's change must be new."""
    start = [queuetune.Config(queues=[{"weight": 1, "max_gpus": 1}, {"weight": 2}])]
    given = (bursts(), settings_on(slurm()), OPTIONS.replace(evaluations=2))
    with queuetune.Database(tmp_path / "unasked.db") as unasked:
        study, _ = (queuetune.optimize(x, *given, warm_start=start).study for x in (db, unasked))
        before = get_study(db, study), get_front(db, study), queuetune.query(db, study, "")
        point = queuetune.advise(db, study).point
        assert (settings_of(point.config)["limits.user.jobs"], point.on_front) == (8, False)
        assert get_point(db, point.id).config == point.config
        assert export_point(db, point.id, "slurm").files
        assert Inquiry(db, study).point_of(point.config).id == point.id
        assert points.add_advised(db, study, point.config, point, None) == point.id
        assert (
            get_study(db, study),
            get_front(db, study),
            queuetune.query(db, study, ""),
        ) == before
        fronts = [results(queuetune.resume(x, study, evaluations=8)) for x in (db, unasked)]
        assert fronts[0] == fronts[1]
        assert found(db, study) == found(unasked, study)
        asked, fresh = (queuetune.advise(each, study) for each in (db, unasked))
    assert (asked.point.config, asked.gain) == (fresh.point.config, fresh.gain)
    assert (asked.point.on_front, asked.point.metrics) == (
        fresh.point.on_front,
        fresh.point.metrics,
    )


@pytest.mark.parametrize("hours", [1, 2])
def test_short_jobs_are_those_within_the_given_limit(studies, hours):
    advice = queuetune.advise(studies, 2, "minimize short_wait", short=hours * HOUR)
    later = study_split(studies, 2).holdout
    short = (later.workload.time_limit <= hours * HOUR) & (np.arange(600) >= 420)
    today, point = (
        np.mean([(x.start - x.workload.submit_time)[short] for x in Replicas(later).run(policy)])
        for policy in ("today", advice.point.config)
    )
    gain = advice.gain["short_wait"]
    assert (advice.goal, gain.today, gain.point) == (
        "short_wait",
        *map(pytest.approx, (today, point)),
    )


def test_a_limit_that_no_job_is_within_is_refused(studies):
    with pytest.raises(InputError, match="Raise --short"):
        queuetune.advise(studies, 2, "minimize short_wait", short=60)


def test_a_teams_wait_is_an_objective_and_then_the_goal(studies):
    jobs = bursts(teams=("R&D / Vision.", "speech", "robots"))
    study = search(studies, slurm(), jobs, objectives="wait_of_r_d_vision_,short_wait")
    advice = queuetune.advise(studies, study)
    assert (advice.goal, advice.recommendation) == ("wait_of_r_d_vision_", "change")
    assert queuetune.query(studies, study, "wait_of_r_d_vision_ <= 0.5x today").best
    assert queuetune.advise(studies, study, "minimize wait_of_speech").recommendation == "keep"


@pytest.mark.parametrize(("version", "study"), [("0.1.0", 1), ("0.2.0", 1), ("0.2.0", 3)])
def test_a_study_of_an_earlier_release_gets_advice(version, study, tmp_path):
    stored = Path(__file__).parents[1] / "compatibility" / version / "queuetune.db"
    with queuetune.Database(shutil.copy(stored, tmp_path / "q.db")) as db:
        before = queuetune.query(db, study, "")
        advice = queuetune.advise(db, study)
        assert advice.gain[advice.goal].today > 0
        assert get_point(db, advice.candidate.id).config == advice.candidate.config
        assert queuetune.query(db, study, "") == before
