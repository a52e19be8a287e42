"""`compare` holds changes and other sites against today, over replicas."""

import json
from dataclasses import replace

import pytest

import queuetune
from queuetune.dashboards.sweeps import comparison_page
from queuetune.simulator.wording import format_duration
from tests.support import capped

SITE = capped.slurm(gpus=8)
MARKUP = "<b>speech</b>"


@pytest.fixture
def today(tmp_path):
    jobs = capped.bursts()
    starts = capped.simulator_on(SITE).run("today", False).start
    queuetune.write_trace(replace(jobs, recorded_start=starts), tmp_path / "jobs.csv")
    queuetune.write_site(SITE, tmp_path / "site.yaml")
    (tmp_path / "cap.yaml").write_text("site: {limits: {user: {jobs: 12}}}")
    given = ("--site", tmp_path / "site.yaml", "--policy", "today", "--predict-on", "limit")
    return "compare", tmp_path / "jobs.csv", *given


def test_a_change_and_the_site_that_it_makes_get_the_same_evidence(cli, today, tmp_path):
    queuetune.write_site(SITE.replace(limits={"user": {"jobs": 12}}), tmp_path / "other.yaml")
    others = ("--site", tmp_path / "cap.yaml", "--site", tmp_path / "other.yaml")
    found = cli(*today, *others, "--json").json
    change, site = (found["what_ifs"][name] for name in ("cap", "today on other"))
    assert change["changes"] == "Raise the user cap from 4 to 12 jobs."
    assert change | {"changes": None} == site
    gain = change["gain"]["avg_wait"]
    assert gain["low"] < gain["ratio"] < gain["high"] < 1
    assert [team["name"] for team in change["accounts"] if team["gains"]] == ["vision"]
    assert [user["name"] for user in change["users"] if user["gains"]] == ["ana"]
    assert not any(user["loses"] for user in change["users"])


def test_those_who_lose_are_named_as_text():
    jobs = capped.bursts(teams=("vision", MARKUP, "robots"))
    smaller = {"half": SITE.replace(gpus=3)}
    found = queuetune.compare(jobs, capped.settings_on(SITE), baselines=[], sites=smaller)
    worst = found.what_ifs["today on half"].accounts[0]
    assert (worst.name, worst.loses, worst.gains) == (MARKUP, True, False)
    assert 1 < worst.low < worst.ratio < worst.high
    page = comparison_page(found, "jobs")
    assert "Worst hit" in page
    assert "Account &lt;b&gt;" in page


def test_every_figure_is_the_same_mean_over_replicas(cli, today, tmp_path):
    asked = ("--config", tmp_path / "cap.yaml", "--nodes-for", "wait <= 0.99x today")
    found = cli(*today, *asked, "--sweep", "limits.user.jobs=4", "--json").json
    gain, (step,) = found["what_ifs"]["cap"]["gain"]["avg_wait"], found["sweeps"][0]["steps"]
    todays = [
        found["results"]["today"]["metrics"]["avg_wait"],
        step["results"]["today"]["metrics"]["avg_wait"],
        found["waits"]["simulated"]["today"]["mean"],
        found["nodes_needed"]["today"]["avg_wait"],
        found["capacity"]["steps"][0]["avg_wait"]["today"],
    ]
    assert todays == pytest.approx([gain["today"]] * 5, rel=1e-9)
    assert found["results"]["cap"]["metrics"]["avg_wait"] == pytest.approx(gain["point"])
    assert 0.99 < gain["today"] / found["waits"]["recorded"]["mean"] < 0.999
    assert found["trust"]["mean_ratio"] == pytest.approx(1)

    shown = cli(*today, *asked, "--out", tmp_path / "page.html").out
    for text in (shown, (tmp_path / "page.html").read_text()):
        assert f"goes from {format_duration(gain['today'])} to" in text
        assert "Account vision" in text
        assert "No number of GPUs would" in text


@pytest.mark.parametrize(
    "text",
    ["site: {limits: {user: {gpus: 1}}}", "{version: 1, gpus: 99, limits: {user: {gpus: 1}}}"],
)
def test_a_what_if_that_shuts_jobs_out_says_so_and_cannot_win(cli, today, tmp_path, text):
    (tmp_path / "narrow.yaml").write_text(text)
    found = cli(*today, "--site", tmp_path / "narrow.yaml", "--json").json
    (what_if,) = found["what_ifs"].values()
    assert (what_if["shut_out"], what_if["gain"], found["winner"]) == (90, {}, "today")
    assert what_if["headline"].startswith("Ruled out: 90 jobs")
    assert "needs 2 GPUs, but its caps allow 1" in what_if["headline"]


def test_a_bad_change_in_place_of_a_site_is_refused_as_a_change(cli, today, tmp_path):
    (tmp_path / "bad.yaml").write_text("site: {max_tme: 2h}")
    refused = cli(*today, "--site", tmp_path / "bad.yaml")
    assert (refused.code, "nearest are max_time" in refused.err) == (2, True)


def test_on_a_pool_the_usual_baseline_stands_for_today(cli, today, tmp_path):
    (tmp_path / "short.yaml").write_text("queues: [{weight: 9, max_time: 1h}, {weight: 1}]")
    pool = ("--gpus", 5, "--config", tmp_path / "short.yaml", "--predict-on", "limit")
    found = cli(*today[:2], *pool, "--policy", "fcfs", "--policy", "saf", "--json").json
    assert (found["current"], found["against"]) == (None, "easy")
    assert found["what_ifs"]["short"]["gain"]["short_wait"]["high"] < 1


def test_what_runs_today_may_be_a_stored_point_or_a_file(cli, today, tmp_path):
    roomy = capped.slurm()
    queuetune.write_site(roomy, tmp_path / "site.yaml")
    queuetune.write_site(roomy.replace(gpus=20), tmp_path / "more.yaml")
    study = cli("optimize", *today[1:4], *today[6:], "--evaluations", 12, "--json").json["study"]
    point = cli("advise", study, "--json").json["point"]
    (tmp_path / "point.json").write_text(json.dumps(point["config"]))
    asked = (*today, "--site", tmp_path / "more.yaml", "--nodes-for", "wait <= 2x", "--json")

    before = cli(*asked, "--config", point["id"]).json
    changed = before["results"][f"config {point['id']}"]["metrics"]["avg_wait"]
    assert changed < 0.9 * before["nodes_needed"]["today"]["avg_wait"]
    stored = cli(*asked, "--installed", point["id"]).json
    from_file = cli(*asked, "--current", tmp_path / "point.json").json
    for found in (stored, from_file):
        assert found["results"][found["current"]]["metrics"]["avg_wait"] == changed
        assert found["nodes_needed"]["today"]["avg_wait"] == pytest.approx(changed)
    assert stored["what_ifs"]["today on more"]["gain"]["avg_wait"]["ratio"] <= 1
    # The record is from before the change, so it says nothing of today's waits.
    assert (stored["waits"], stored["trust"]["verdict"]) == (None, "good")
    assert cli(*asked, "--installed", point["id"], "--current", "easy").code == 2
