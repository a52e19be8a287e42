"""What advice and a front say in words."""

import re

import pytest

import queuetune
from queuetune.dashboards.prose import prose, with_controls
from queuetune.optimizer.advice import summary
from queuetune.optimizer.advice.contest import Contest
from queuetune.optimizer.advice.judging import Hearing
from queuetune.optimizer.advice.phrases import change_in_words
from queuetune.optimizer.advice.wish import Wish
from queuetune.optimizer.review import findings
from queuetune.simulator.analysis.gains import PairedGain
from queuetune.simulator.analysis.trust import _remedy
from queuetune.simulator.simulator import Simulator
from queuetune.usecases.fronts.brief import advice_part, brief_html
from queuetune.usecases.fronts.results import more_budget
from queuetune.usecases.fronts.view import View
from tests.api.changes import study_of_caps
from tests.support import capped


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    with queuetune.Database(tmp_path_factory.mktemp("words") / "x.db") as opened:
        study_of_caps(opened, objectives="avg_wait,avg_fairness")
        yield opened


@pytest.fixture(scope="module")
def advice(db):
    return queuetune.advise(db, 1)


def test_everyone_who_counts_is_listed_and_nobody_else(db, advice, cli, monkeypatch):
    def users(name, count, **fields):
        plain = advice.users[0].replace(jobs=50, loses=False, gains=False)
        return [plain.replace(name=f"{name}-{at}", **fields) for at in range(count)]

    listed = [
        *users("loser", 34, loses=True, today=0.01, point=5e5, ratio=833),
        *users("gainer", 15, gains=True, ratio=0.5),
    ]
    others = [*users("unmoved", 3), *users("rare", 5, jobs=4, ratio=40)]
    advice = advice.replace(users=[*listed, *others])
    monkeypatch.setattr(queuetune, "advise", lambda *_, **__: advice)
    page, printed = advice_part(db, advice, False)["html"], cli("advise", 1, "--db", db).out
    for text in (page, printed):
        assert set(re.findall(r"(?:loser|gainer|rare)-\d+", text)) == {x.name for x in listed}
        assert "over 100×" in text
    assert "unmoved-2" in page
    assert re.search(
        "34 of 52 users.*loser-0.*Gain most.*list them all", brief_html(db, advice), re.S
    )


def test_a_loss_is_called_a_loss(db, advice):
    simulator = Simulator(capped.bursts(), capped.settings_on(capped.slurm()))
    figures = simulator.evaluate("today", False).metrics
    wish = Wish.of_study(queuetune.SearchOptions(), simulator.settings, figures)
    tighter = queuetune.Config(site={"limits": {"user": {"jobs": 2}}})
    hearing = Hearing([Contest(simulator, wish, {}, None)], tighter)
    said = {each.name: each.message for each in hearing.requirements}
    assert said["beyond_noise"].startswith("It is worse than today beyond noise")
    assert said["matters"].startswith("It is a loss")

    kept = advice.replace(
        recommendation="keep",
        point=None,
        requirements=hearing.requirements,
        gain={"avg_wait": hearing.gain},
    )
    verdict = " ".join(findings._advice(kept, simulator.settings, 12))
    assert "did worse than today" in verdict
    assert "too small" not in verdict


def test_points_are_named_after_the_objectives(db, cli):
    front = queuetune.get_front(db, 1)
    assert list(front.labels.values()) == [
        *("best balance", "lowest average wait", "highest average fairness")
    ]
    assert "predictable" not in front.highlights
    assert front.highlights["avg_wait"] == min(front.front, key=lambda x: x.metrics["avg_wait"]).id
    assert not re.search("most predictable|lowest JCT", cli("show", 1, "--db", db).out)


def test_a_page_names_its_own_controls_in_place_of_commands(db, advice):
    unsure, fitted = advice.replace(recommendation="unsure"), {"gpus": 8, "fitted": {"until": 0}}
    clusters = [{"site": fitted}, {"site": capped.slurm()}, {"gpus": 8}]
    clusters.append({"gpus": 8, "mode": "elastic"})
    texts = [summary.remedy(unsure, queuetune.Settings(**each)) for each in clusters]
    texts.append(summary.remedy(unsure, queuetune.Settings(site=fitted), on_kubernetes=True))
    assert "Kueue or Volcano" in texts[-1]
    assert "login node" not in texts[-1]
    texts += [_remedy("easy", None), _remedy("today", queuetune.Site.parse(fitted))]
    for text in (*texts, more_budget(queuetune.get_study(db, 1))):
        # The command that dumps Slurm's settings is Slurm's own.
        with with_controls(True):
            shown = re.sub("<code>[^<]*scontrol[^<]*</code>", "", prose(text))
        assert not re.search("queuetune|--", shown), shown


def test_with_no_site_a_query_knows_today_as_advice_does():
    with queuetune.Database() as db:
        settings = queuetune.Settings(gpus=8, predict_on="limit")
        queuetune.optimize(db, capped.bursts(), settings, queuetune.SearchOptions(evaluations=12))
        assert "(2x easy)" in queuetune.query(db, 1, "wait <= 2x today").reading


def test_a_view_leaves_out_what_makes_no_sense():
    view = View.of(
        "query=+a+&param.θ=.5&param.x=nan&param.y=1e999&point=x&compare=3,today,٣&advise=no"
    )
    assert view == View("a", {"θ": 0.5}, None, False, None, [3])


@pytest.mark.parametrize(
    ("metric", "today", "point", "ratio", "cells"),
    [
        ("avg_schederr", 0, 5.2, 52, ("up", "beyond noise")),
        ("p50_wait", 2000, 0, 0.03, ("down", "beyond noise")),
        ("p50_wait", 0, 0, 1, ("none", "within noise")),
        ("p50_wait", 0, 40, 1, ("slight", "within noise")),
        ("p50_wait", 2000, 1000, 0.5, ("\u221250%", "\u221255% to \u221245%")),
    ],
)
def test_no_ratio_is_given_to_next_to_nothing(metric, today, point, ratio, cells):
    gain = PairedGain(today=today, point=point, ratio=ratio, low=0.9 * ratio, high=1.1 * ratio)
    assert summary._row("", metric, gain)[3:5] == cells
    assert ("interval" in summary._moves(metric, gain)) == ("%" in cells[0])
    assert change_in_words(metric, gain).startswith("from ") != ("%" in cells[0])


def test_an_interval_too_narrow_to_show_is_said_to_be_so():
    gain = PairedGain(today=2000, point=1000, ratio=0.5, low=0.499, high=0.501)
    assert change_in_words("avg_wait", gain) == "\u221250% (at both ends of its 95% interval)"
