from dataclasses import replace

import numpy as np
import pytest

import queuetune
from queuetune.base.errors import InputError
from queuetune.optimizer.advice import choosing
from queuetune.simulator.simulator import Simulator
from queuetune.usecases.searching.studies import study_split
from tests.support.advisable import GPUS, one_gpu_jobs

SETTINGS = queuetune.Settings(gpus=GPUS, target="slurm", predict_on="limit")
OPTIONS = queuetune.SearchOptions(evaluations=30, objectives="avg_jct,avg_fairness")


def started_under(jobs, policy):
    """The history that a real cluster would have recorded."""
    return replace(jobs, recorded_start=Simulator(jobs, SETTINGS).run(policy, False).start)


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    with queuetune.Database(tmp_path_factory.mktemp("advice") / "q.db") as database:
        queuetune.optimize(database, started_under(one_gpu_jobs(0), "easy"), SETTINGS, OPTIONS)
        yield database


def advice_on(db, jobs, options=OPTIONS):
    return queuetune.advise(db, queuetune.optimize(db, jobs, SETTINGS, options).study)


def test_a_real_gain_is_recommended_with_its_evidence(db):
    advice = queuetune.advise(db, 1)
    assert (advice.recommendation, advice.today, advice.trust.verdict) == ("change", "easy", "good")
    later = study_split(db, 1).holdout
    today, point = (later.evaluate(policy).metrics for policy in ("easy", advice.point.config))
    for name in ("avg_wait", "p99_jct", "avg_fairness"):
        assert advice.gain[name].ratio == pytest.approx(point[name] / today[name])
    assert advice.gain["avg_wait"].high < 1
    assert (advice.users[0].name, advice.users[0].loses) == ("<i>u11", True)
    assert sum(window.jobs for window in advice.windows) == 2400
    assert [window.held_out for window in advice.windows[:: len(advice.windows) - 1]] == [
        False,
        True,
    ]
    waits = {}
    for stress in advice.stresses:
        waits.setdefault(stress.kind, []).append(stress.gain.point)
    assert waits["recorded"][0] < waits["load"][0] < waits["load"][1]
    assert waits["split_jobs"] > waits["others"]


def test_the_held_out_jobs_have_no_part_in_the_choice(db):
    jobs = one_gpu_jobs(0)
    shorter = np.where(np.arange(2400) < 1680, jobs.duration, jobs.duration / 20)
    advice = advice_on(db, replace(jobs, duration=shorter, work=shorter))
    assert advice.candidate.config == queuetune.advise(db, 1).point.config


def test_of_points_that_are_equal_within_noise_the_simplest_is_chosen(db, monkeypatch):
    simplest = queuetune.advise(db, 1).point
    monkeypatch.setattr(choosing, "_equal_within_noise", lambda _, leader, other: leader is other)
    leader = queuetune.advise(db, 1, "queues >= 1").candidate
    assert leader.metrics["avg_jct"] < simplest.metrics["avg_jct"]
    assert len(leader.config.queues) > len(simplest.config.queues)


def test_a_preference_can_bound_what_users_lose(db):
    free = queuetune.advise(db, 1)
    bounded = queuetune.advise(db, 1, "no user's mean wait more than doubles and wait < today")
    assert "worst_user_wait_ratio ≤ 2" in bounded.reading
    assert bounded.users[0].ratio <= max(free.users[0].ratio, 2)
    strict = queuetune.advise(db, 1, "worst_user_wait_ratio <= 0.5")
    assert (strict.recommendation, strict.candidate) == ("keep", None)
    with pytest.raises(InputError, match="Only `queuetune advise`"):
        queuetune.query(db, 1, "worst_user_wait_ratio <= 2")


def test_an_idle_cluster_keeps_what_it_has(db):
    advice = advice_on(db, one_gpu_jobs(1, load=0.45))
    assert (advice.recommendation, advice.point) == ("keep", None)
    assert not {each.name: each.met for each in advice.requirements}.get("matters")


def test_where_no_candidate_truly_differs_change_is_rare(db):
    options = OPTIONS.replace(evaluations=16)
    histories = (one_gpu_jobs(seed, 1500, 0.85, telling_limits=False) for seed in range(20))
    said = [advice_on(db, jobs, options) for jobs in histories]
    assert sum(advice.candidate is not None for advice in said) >= 15
    assert sum(advice.recommendation == "change" for advice in said) <= 2


def test_a_gain_on_the_searched_jobs_alone_is_no_ground(db):
    advice = advice_on(db, one_gpu_jobs(0), OPTIONS.replace(holdout=0))
    assert advice.recommendation == "keep"
    assert "held no jobs out" in advice.headline


def test_with_poor_trust_that_is_said_first(db):
    jobs = one_gpu_jobs(0)
    advice = advice_on(db, replace(jobs, recorded_start=jobs.submit_time + 1e6))
    assert advice.headline.startswith("These figures are only a guide")


@pytest.mark.parametrize(("applied", "result"), [(True, "came"), (False, "did_not_come")])
def test_the_follow_up_says_whether_the_gain_came(db, applied, result):
    point = queuetune.advise(db, 1).point
    since = started_under(one_gpu_jobs(5, start=1e8), point.config if applied else "easy")
    found = queuetune.follow_up(db, point.id, since)
    assert found.result == result
    assert found.observed.ratio == pytest.approx(found.expected.ratio if applied else 1)
    with pytest.raises(InputError, match="recorded starts"):
        queuetune.follow_up(db, point.id, one_gpu_jobs(5))


def test_the_commands(db, cli, tmp_path):
    url = ("--db", str(db))
    said = cli("advise", 1, "--out", tmp_path / "brief.html", *url)
    assert said.out.startswith("Change to point")
    assert "&lt;i&gt;u11" in (tmp_path / "brief.html").read_text()
    document = cli("advise", 1, "jct <= r", "--param", "r=1x today", "--json", *url).json
    assert {"recommendation", "point", "gain", "users", "windows", "trust"} <= set(document)
    assert {"ratio", "low", "high"} <= set(document["gain"]["avg_wait"])
    assert cli("advise", 1, "--current", "fcfs", "--json", *url).json["today"] == "fcfs"
    refused = cli("advise", 1, "--current", "nothing", *url)
    assert (refused.code, "no policy 'nothing'" in refused.err) == (2, True)
    queuetune.write_trace(started_under(one_gpu_jobs(5, start=1e8), "easy"), tmp_path / "since.csv")
    after = cli("follow-up", document["point"]["id"], tmp_path / "since.csv", *url)
    assert after.out.startswith("The gain did not come")


@pytest.mark.parametrize(("gpus", "recommendation"), [(400, "keep"), (100, "change")])
def test_on_kth(db, shared, gpus, recommendation):
    trace = queuetune.read_trace(shared / "data/sites/kth-sp2.swf")
    settings = queuetune.Settings(gpus=gpus, predict_on="limit")
    study = queuetune.optimize(db, trace, settings, OPTIONS).study
    assert queuetune.advise(db, study).recommendation == recommendation
