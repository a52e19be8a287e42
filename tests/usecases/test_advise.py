from dataclasses import replace

import numpy as np
import pytest

import queuetune
from queuetune.base.errors import InputError
from queuetune.optimizer.advice.weighing import stability
from queuetune.optimizer.front import Figures
from queuetune.simulator.analysis.evaluation import Verdict
from queuetune.simulator.experiments.replicas import replica_of
from queuetune.simulator.simulator import Simulator
from queuetune.simulator.site_wording import describe_fitted_part
from queuetune.usecases.fronts.brief import brief_html
from queuetune.usecases.searching.studies import study_split
from tests.support.advisable import GPUS, in_batches, one_gpu_jobs

SETTINGS = queuetune.Settings(gpus=GPUS, target="slurm", predict_on="limit")
OPTIONS = queuetune.SearchOptions(evaluations=30, objectives="avg_wait,avg_fairness")
FEW = OPTIONS.replace(evaluations=10)
ANY_HARM = "p99_wait <= 100x today and worst_user_wait_ratio <= 100"


def started_under(jobs, policy):
    """The history that a real cluster would have recorded."""
    return replace(jobs, recorded_start=Simulator(jobs, SETTINGS).run(policy, False).start)


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    with queuetune.Database(tmp_path_factory.mktemp("advice") / "q.db") as database:
        queuetune.optimize(database, started_under(in_batches(0), "easy"), SETTINGS, OPTIONS)
        yield database


def advice_on(db, jobs, options=FEW, settings=SETTINGS, preference=""):
    return queuetune.advise(db, queuetune.optimize(db, jobs, settings, options).study, preference)


def unmet(advice):
    return [each.name for each in advice.requirements if not each.met]


def test_a_real_gain_is_recommended_with_its_evidence(db):
    advice = queuetune.advise(db, 1)
    assert (advice.recommendation, advice.today, advice.trust.verdict) == ("change", "easy", "good")
    assert advice.headline.startswith(f"Change to point {advice.point.id}, for a lower mean wait.")
    later = study_split(db, 1).holdout
    replicas = [
        Simulator(replica_of(later.workload, seed), later.settings, later.scored)
        for seed in range(advice.replicas)
    ]
    today, point = (
        [each.evaluate(policy, False).metrics for each in replicas]
        for policy in ("easy", advice.point.config)
    )
    for name in ("avg_wait", "p99_jct", "avg_fairness"):
        before, after = (np.mean([each[name] for each in side]) for side in (today, point))
        assert advice.gain[name].ratio == pytest.approx(after / before)
    assert advice.gain["avg_wait"].high < 1
    assert sum(window.jobs for window in advice.windows) == 2400
    assert (advice.windows[0].held_out, advice.windows[-1].held_out) == (False, True)
    waits = {}
    for stress in advice.stresses:
        waits.setdefault(stress.kind, []).append(stress.gain.point)
        assert "recorded" not in stress.label.lower()
    assert waits["same_load"][0] < waits["load"][0] < waits["load"][1]
    assert waits["split_jobs"] > waits["others"]


def test_the_recorded_wait_stands_beside_the_simulated_one(db):
    jobs = study_split(db, 1).whole.take(slice(1680, None))
    recorded = jobs.recorded_start - jobs.submit_time
    for limit in (7200, 3600):
        everyone, short = queuetune.advise(db, 1, short=limit).recorded
        own = recorded[jobs.time_limit <= limit]
        assert (short.jobs, short.recorded) == (len(own), pytest.approx(own.mean()))
        assert (everyone.jobs, everyone.recorded) == (720, pytest.approx(recorded.mean()))
        assert short.point < short.today == pytest.approx(short.recorded, rel=0.05)


def test_the_held_out_jobs_have_no_part_in_the_choice(db):
    jobs = in_batches(0)
    shorter = np.where(np.arange(2400) < 1680, jobs.duration, jobs.duration / 20)
    advice = advice_on(db, replace(jobs, duration=shorter, work=shorter), OPTIONS)
    assert advice.candidate.config == queuetune.advise(db, 1).point.config
    assert advice.headline.startswith("With no recorded starts to check it against")


def test_the_smallest_change_with_most_of_the_gain_is_chosen(db):
    advice, leader = queuetune.advise(db, 1), queuetune.query(db, 1, "minimize wait").best
    (today,) = (x.metrics for x in queuetune.get_front(db, 1).baselines if x.name == "easy")
    most, kept = (today["avg_wait"] - x.metrics["avg_wait"] for x in (leader, advice.point))
    assert kept > most / 2 > 0
    assert len(leader.config.queues) > len(advice.point.config.queues)


def in_order_of_size(db, *sizes):
    """Under a steady, heavy load, that makes the longest jobs wait far longer."""
    queues = [{"weight": 9 - rank, "max_size": size} for rank, size in enumerate([*sizes, None])]
    by_size, options = queuetune.Config(mode="gang", queues=queues), OPTIONS.replace(evaluations=3)
    return queuetune.optimize(db, one_gpu_jobs(0), SETTINGS, options, warm_start=[by_size]).study


def test_the_queues_that_do_harm_are_taken_away_and_the_rest_named_anew(db):
    advice = queuetune.advise(db, in_order_of_size(db, 5400, 21_600, 88_000))
    assert advice.recommendation == "change"
    assert [queue.name for queue in advice.point.config.queues] == ["small", "large"]


def test_a_gain_that_harms_some_is_turned_down_unless_the_operator_allows_it(db):
    study = in_order_of_size(db, 21_600)
    usual, loose = (queuetune.advise(db, study, text) for text in ("", ANY_HARM))
    assert (usual.recommendation, usual.point, unmet(usual)) == ("keep", None, ["harm"])
    assert (loose.recommendation, loose.users[0].name) == ("change", "<i>u11")
    assert loose.users[0].loses
    assert "past the bound p99_wait <= 1.25x today" in usual.headline
    assert queuetune.advise(db, study, f"({ANY_HARM}) or wait >= 0").recommendation == "keep"


def test_a_gain_at_one_users_cost_is_turned_down(db):
    """The user with the longest jobs has always been first in line, and would now be last."""
    jobs = in_batches(0)
    jobs = jobs.take(np.lexsort((jobs.user != "<i>u11", jobs.submit_time)))
    queues = [{"weight": 9, "max_size": 7200}, {"weight": 1}]
    small_first = queuetune.Config(mode="gang", queues=queues, backfill="all")
    options = OPTIONS.replace(evaluations=3)
    study = queuetune.optimize(db, jobs, SETTINGS, options, warm_start=[small_first]).study
    usual, loose = (queuetune.advise(db, study, x) for x in ("", "worst_user_wait_ratio <= 99"))
    assert (usual.recommendation, loose.recommendation) == ("keep", "change")
    assert "of user <i>u11" in usual.headline
    assert usual.users[0].ratio > usual.users[0].low > 2


def test_a_preference_can_bound_what_users_lose(db):
    bounded = queuetune.advise(db, 1, "no user's mean wait more than doubles and wait < today")
    assert "worst_user_wait_ratio ≤ 2" in bounded.reading
    assert bounded.recommendation == "change"
    strict = queuetune.advise(db, 1, "worst_user_wait_ratio <= 0.5")
    assert (strict.recommendation, strict.point) == ("keep", None)
    assert ("preference" in unmet(strict), strict.candidate is not None) == (True, True)
    assert strict.would_work.startswith("worst_user_wait_ratio ≤ 1")
    with pytest.raises(InputError, match="Only `queuetune advise`"):
        queuetune.query(db, 1, "worst_user_wait_ratio <= 2")


@pytest.mark.parametrize(
    ("objectives", "preference", "goal", "words"),
    [
        ({}, "", "avg_wait", "a lower mean wait"),
        ({"objectives": "p50_jct,avg_fairness"}, "", "p50_jct", "a lower median turnaround"),
        ({}, "maximize fairness", "avg_fairness", "a higher fairness"),
    ],
)
def test_the_headline_names_the_goal(db, objectives, preference, goal, words):
    options = queuetune.SearchOptions(evaluations=10, **objectives)
    advice = advice_on(db, in_batches(1).take(slice(800)), options, preference=preference)
    assert (advice.goal, words in advice.headline) == (goal, True)


def test_a_goal_of_the_whole_run_is_named_and_never_made_worse(db):
    simplest, classes = (
        queuetune.advise(db, 1, x) for x in ("minimize queues", "maximize worst_class_jct")
    )
    assert (simplest.recommendation, "minimize queues" in simplest.headline) == ("change", True)
    assert (classes.recommendation, "aim" in unmet(classes)) == ("keep", True)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"target": "kueue"}, "site read kueue"),
        ({"target": None, "mode": "elastic"}, "--mode gang"),
    ],
)
def test_the_remedy_suits_the_study(db, given, words):
    jobs = with_waits_scaled(in_batches(0).take(slice(400)), 0.01)
    assert words in advice_on(db, jobs, settings=SETTINGS.replace(**given)).remedy


def test_where_nothing_differs_from_today_there_is_no_candidate(db):
    jobs = started_under(one_gpu_jobs(1, 400), "easy")
    advice = advice_on(db, jobs, FEW.replace(max_queues=1))
    assert (advice.recommendation, advice.candidate, unmet(advice)) == ("keep", None, ["candidate"])
    assert advice.recorded[0].point is None


def test_an_idle_cluster_keeps_what_it_has(db):
    advice = advice_on(db, one_gpu_jobs(1, load=0.45))
    assert (advice.recommendation, advice.point) == ("keep", None)
    assert not {each.name: each.met for each in advice.requirements}.get("matters")


def test_where_no_candidate_truly_differs_change_is_rare(db):
    options = OPTIONS.replace(evaluations=16)
    histories = (one_gpu_jobs(seed, 1500, 0.85, telling_limits=False) for seed in range(20))
    said = [advice_on(db, jobs, options, preference=ANY_HARM) for jobs in histories]
    assert sum(advice.candidate is not None for advice in said) >= 15
    assert sum(advice.recommendation == "change" for advice in said) <= 2


def test_luck_on_the_searched_jobs_is_seldom_a_change_where_later_ones_are_quiet(db):
    said = []
    for seed in range(8):
        jobs = one_gpu_jobs(seed, 1000, 0.85, telling_limits=False)
        spread = jobs.submit_time + 9 * np.maximum(jobs.submit_time - jobs.submit_time[680], 0)
        quiet = replace(jobs, submit_time=spread)
        said.append(advice_on(db, quiet, OPTIONS.replace(evaluations=16), preference=ANY_HARM))
    assert all(advice.gain["avg_wait"].today < 60 for advice in said)
    assert sum(advice.overall.ratio < 0.98 for advice in said) >= 3
    assert sum(advice.recommendation == "change" for advice in said) <= 1


def test_a_gain_on_the_searched_jobs_alone_is_no_ground(db):
    advice = advice_on(db, in_batches(0), FEW.replace(holdout=0))
    assert advice.recommendation == "keep"
    assert "held no jobs out" in advice.headline
    assert "held-out" not in brief_html(db, advice)


def with_waits_scaled(jobs, factor):
    waits = started_under(jobs, "easy").recorded_start - jobs.submit_time
    return replace(jobs, recorded_start=jobs.submit_time + factor * waits)


def test_poor_trust_is_never_a_change(db):
    advice = advice_on(db, with_waits_scaled(in_batches(0), 0.1))
    assert (advice.recommendation, advice.point, unmet(advice)) == ("unsure", None, ["trust"])
    assert advice.headline.startswith("Unsure")
    assert (advice.hours_saved, "--site fit" in advice.remedy) == (None, True)


def test_a_model_that_invents_the_waits_of_the_held_out_jobs_is_not_trusted(db):
    advice = advice_on(db, with_waits_scaled(in_batches(0), np.repeat([1, 0.2], [1680, 720])))
    assert (advice.trust.verdict, advice.recommendation) == ("fair", "unsure")
    assert "The record contradicts the model" in advice.headline


def test_the_hours_saved_are_a_part_of_those_that_were_waited(db):
    advice = advice_on(db, with_waits_scaled(in_batches(0), 0.6))
    waited = advice.recorded[0].recorded * advice.jobs / 3600
    assert advice.hours_saved == pytest.approx((1 - advice.gain["avg_wait"].ratio) * waited)


@pytest.mark.parametrize(("age", "recommendation"), [(0, "change"), (4e9, "unsure")])
def test_a_change_that_fails_under_a_near_fit_is_unsure(db, age, recommendation):
    """Where waiting earns that many points, the queues' own change nothing."""
    jobs = in_batches(0)
    jobs = replace(jobs, submit_time=jobs.submit_time + np.arange(2400) % 40 * 10)
    near = {"priority": {"age": age, "max_age": "2d", "period": 10}}
    site = {
        "gpus": GPUS,
        "fitted": {"since": 0, "until": 0, "near_fits": [near]},
        "not_modelled": ["Topology."],
    }
    advice = advice_on(db, jobs, settings=queuetune.Settings(site=site, predict_on="limit"))
    assert (advice.recommendation, advice.not_modelled) == (recommendation, ("Topology.",))
    assert describe_fitted_part(queuetune.Site(**site))[0] in advice.notices
    assert (unmet(advice), "scontrol show config" in str(advice.remedy)) == (
        (["fits"], True) if age else ([], False)
    )


@pytest.mark.parametrize(("spread", "recommendation"), [(0, "change"), (5, "keep")])
def test_a_change_that_was_tuned_on_exact_run_times_must_pass_with_noisy_ones(
    db, spread, recommendation
):
    jobs = in_batches(0)
    # Estimates so wrong that the shortest jobs look the longest.
    size = np.log(jobs.duration) - np.log(jobs.duration).mean()
    jobs = replace(jobs, noise=np.clip(-spread * size, -10, 10))
    advice = advice_on(db, jobs, settings=SETTINGS.replace(estimates="exact"))
    assert advice.recommendation == recommendation
    assert {each.name: each.met for each in advice.requirements}["noisy_estimates"] == (not spread)


def test_a_change_that_evicts_must_pass_with_progress_lost(db):
    queues = [{"weight": 99, "max_size": 10_000}, {"weight": 1}]
    evicting = queuetune.Config(mode="gang", queues=queues, backfill="all", reclaim=True)
    options = OPTIONS.replace(evaluations=3, allow_preemption=True)
    said = {}
    for checkpoints in (None, 60):
        settings = SETTINGS.replace(target=None, checkpoint_interval=checkpoints)
        study = queuetune.optimize(db, one_gpu_jobs(0), settings, options, warm_start=[evicting])
        said[checkpoints] = queuetune.advise(db, study.study, ANY_HARM)
    assert said[None].candidate.config.reclaim
    assert (said[None].recommendation, unmet(said[None])) == ("keep", ["lost_progress"])
    assert said[60].recommendation == "change"
    assert said[60].headline.startswith("This is about ideal queues")


STABLE = Verdict(state="stable")
GROWING = Verdict(state="starvation", groups=("8-GPU jobs",), message="The backlog grew.")


@pytest.mark.parametrize(
    ("searched", "held_out", "todays", "met", "words"),
    [
        (STABLE, STABLE, STABLE, True, "No kind of job"),
        (GROWING, STABLE, STABLE, False, "Some jobs starve"),
        (STABLE, GROWING, STABLE, False, "Some jobs starve"),
        (STABLE, GROWING, GROWING, True, "The backlog grew"),
        (STABLE, GROWING.replace(groups=("8-GPU jobs", "queue q")), GROWING, True, "backlog grew"),
        (STABLE, GROWING.replace(groups=("queue q",)), GROWING, False, "Some jobs starve"),
        (STABLE, GROWING.replace(groups=("4-GPU jobs",)), GROWING, False, "Some jobs starve"),
        (STABLE, GROWING.replace(feasible=False), GROWING, False, "Some jobs starve"),
    ],
)
def test_advice_gives_a_point_the_verdict_that_it_is_shown_with(
    searched, held_out, todays, met, words
):
    point = Figures(metrics={}, verdict=searched, holdout_verdict=held_out)
    found = stability(point, Figures(metrics={}, verdict=todays, holdout_verdict=todays))
    assert (found.met, words in found.message) == (met, True)


@pytest.mark.parametrize(("applied", "result"), [(True, "came"), (False, "did_not_come")])
def test_the_follow_up_says_whether_the_gain_came(db, applied, result):
    point = queuetune.advise(db, 1).point
    since = started_under(in_batches(5, start=1e8), point.config if applied else "easy")
    found = queuetune.follow_up(db, point.id, since)
    assert found.result == result
    assert found.observed.ratio == pytest.approx(found.expected.ratio if applied else 1, rel=0.02)
    with pytest.raises(InputError, match="recorded starts"):
        queuetune.follow_up(db, point.id, in_batches(5))


def test_the_follow_up_never_counts_the_studys_own_jobs(db):
    point, own = queuetune.advise(db, 1).point, study_split(db, 1).whole
    for jobs in (own, own.take(slice(500, 2000))):
        with pytest.raises(InputError, match="from before the study's end"):
            queuetune.follow_up(db, point.id, jobs)
    since = started_under(in_batches(5, start=1e8), point.config)
    found = queuetune.follow_up(db, point.id, own.followed_by(since))
    assert (found.result, found.jobs) == ("came", 2400)


def test_the_commands(db, cli, tmp_path):
    url = ("--db", str(db))
    said = cli("advise", 1, "--out", tmp_path / "brief.html", *url)
    assert said.out.startswith("Change to point")
    assert "Short jobs (limit up to 2h)" in (tmp_path / "brief.html").read_text()
    document = cli("advise", 1, "jct <= r", "--param", "r=1x today", "--json", *url).json
    assert {"recommendation", "point", "gain", "users", "windows", "trust"} <= set(document)
    assert {"ratio", "low", "high"} <= set(document["gain"]["avg_wait"])
    assert cli("advise", 1, "--current", "fcfs", "--json", *url).json["today"] == "fcfs"
    refused = cli("advise", 1, "--current", "nothing", *url)
    assert (refused.code, "no policy 'nothing'" in refused.err) == (2, True)
    queuetune.write_trace(started_under(in_batches(5, start=1e8), "easy"), tmp_path / "since.csv")
    after = cli("follow-up", document["point"]["id"], tmp_path / "since.csv", *url)
    assert after.out.startswith("The gain did not come")


@pytest.fixture(scope="module")
def kth(shared):
    """Without its recorded starts, which no model of ours matches well enough to advise on."""
    jobs = queuetune.read_trace(shared / "data/sites/kth-sp2.swf").workload
    return replace(jobs, recorded_start=None)


@pytest.mark.parametrize(("gpus", "recommendation"), [(400, "keep"), (100, "change")])
def test_on_kth(db, kth, gpus, recommendation):
    settings = queuetune.Settings(gpus=gpus, predict_on="limit")
    assert advice_on(db, kth, FEW, settings, ANY_HARM).recommendation == recommendation


def test_predictable_finish_times_are_not_bought_with_far_longer_waits(db, kth):
    settings, options = queuetune.Settings(gpus=100, estimates="exact"), {"evaluations": 12}
    options = queuetune.SearchOptions(**options)
    advice = advice_on(db, kth.take(slice(5000)), options, settings, "minimize prederr")
    assert (advice.recommendation, "ETA error" in advice.headline) == ("keep", True)
    assert advice.gain["avg_wait"].ratio <= 1.25 or "harm" in unmet(advice)


def test_a_fit_never_advises_a_change_for_jobs_that_ran_on_kubernetes(db):
    jobs = in_batches(0)
    jobs = replace(jobs, kubernetes_kind=np.full(len(jobs), "Job", object))
    site = {"gpus": GPUS, "fitted": {"since": 0, "until": 0}}
    advice = advice_on(db, jobs, settings=queuetune.Settings(site=site, predict_on="limit"))
    assert (advice.recommendation, unmet(advice)) == ("unsure", ["trust"])
    assert "these jobs ran on Kubernetes" in advice.headline
    assert "Kueue or Volcano" in advice.remedy
