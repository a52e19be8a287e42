import csv
import json
import os
import pty
import shutil
import signal
import subprocess
import sys
from dataclasses import fields
from pathlib import Path
from typing import get_args

import pytest

from queuetune.cli.options.search import SearchFlags
from queuetune.optimizer.options import EngineName, SearchOptions
from queuetune.simulator.model.settings import Settings
from queuetune.storage.database import Database
from queuetune.traces import read_trace
from queuetune.usecases.optimize import optimize
from queuetune.usecases.searching.studies import create_study, get_study
from tests.support.studies import STARVING, figures, finished_study, new_study
from tests.support.waiting import wait_until

TRACE = Path(__file__).parents[2] / "examples" / "jobs.csv"
OPTIMIZE = ("optimize", TRACE, "--gpus", 32)
QUEUETUNE = (sys.executable, "-m", "queuetune")


@pytest.fixture(scope="module")
def searched_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("searched") / "db"
    with Database(path) as db:
        optimize(db, read_trace(TRACE), Settings(gpus=32), SearchOptions(evaluations=72), name="a")
    return path


@pytest.fixture
def searched(searched_file, tmp_path):
    """The test's database, holding study 1."""
    shutil.copy(searched_file, tmp_path / "queuetune.db")
    with Database() as db:
        yield db


def test_the_flags_are_the_search_options():
    flags = {field.name: field for field in fields(SearchFlags)}
    # The preference is an argument.
    options = {name: x for name, x in SearchOptions.model_fields.items() if name != "preference"}
    assert flags.keys() == options.keys()
    left_out = {name: flag.default.default for name, flag in flags.items()}
    assert SearchFlags(**left_out).options() == SearchOptions()
    assert EngineName in get_args(flags["engine"].type)
    for name, field in options.items():
        if type(field.default) in (int, float, str):
            assert f"[default: {field.default}]" in flags[name].default.help


def test_optimize_names_the_points_beside_the_baselines_in_80_columns(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    outcome = cli(*OPTIMIZE, "--evaluations", 24)
    assert outcome.code == 0
    assert "Gang mode" in outcome.err
    points = ("lowest JCT", "best balance", "most predictable")
    for words in (*points, "  easy ", "  serverfilling-area ", "held"):
        assert words in outcome.out


def test_from_a_trace_to_an_export_that_gives_the_stored_figures_again(cli, tmp_path):
    found = cli(*OPTIMIZE, "--evaluations", 24, "--workers", 1, "--json").json
    assert {"id", "config", "metrics", "holdout", "verdict", "exact", "target"} <= set(
        found["front"][0]
    )
    assert cli("show", found["study"], "--json").json == found
    text = "prederr ≤ 50% and fairness ≥ θ"
    best = cli("query", found["study"], text, "--param", "θ=0.1", "--json").json["best"]
    cli("export", best["id"], "--to", "json", "--out", tmp_path / "out")
    config = tmp_path / "out" / "config.json"
    again = cli("simulate", "--study", found["study"], "--config", config, "--json").json
    assert (again["metrics"], again["holdout"]) == (best["metrics"], best["holdout"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("optimize", TRACE), "--gpus N"),
        ((*OPTIMIZE, "--objectives", "jct"), "two to four"),
        ((*OPTIMIZE, "--objectives", "jct,speed"), "Unknown metric"),
        ((*OPTIMIZE, "--workers", 0), "from 1 to"),
        ((*OPTIMIZE, "--workers", 1, "--ray", "127.0.0.1:1"), "not both"),
        ((*OPTIMIZE, "--warm-start", 9), "no study 9"),
        (("show", 9), "no study 9"),
        (("resume", 1), "--evaluations"),
        (("query", 1, "fairness ≥ θ"), "The front offers"),
        (("query", 1, "fairness ≥ θ", "--param", "0.8"), "NAME=VALUE"),
        (("query", 1, "jct < k", "--param", "k=1", "--param", "k=2"), "given twice"),
        (("studies", "--cancel", 1), "nothing to stop"),
    ],
)
def test_bad_input_exits_with_2_and_stores_nothing(cli, searched, arguments, message):
    outcome = cli(*arguments)
    assert (outcome.code, outcome.out) == (2, "")
    assert message in outcome.err
    assert cli("studies", "--json").json["total"] == 1


def test_query_shows_both_sets_of_figures_with_intervals(cli, searched):
    out = cli("query", 1, "prederr <= 50").out
    for words in (
        "Read as: avg_prederr ≤ 50%",
        "held-out jobs",
        "95% interval",
        "queuetune export",
    ):
        assert words in out


def test_no_match_is_an_answer(cli, searched):
    outcome = cli("query", 1, "jct < 1s")
    assert outcome.code == 0
    assert "The nearest" in outcome.out
    assert "With avg_jct ≤ " in outcome.out


def test_show_writes_the_front_as_csv_and_one_point_in_full(cli, searched, tmp_path):
    shown = cli("show", 1, "--csv", tmp_path / "front.csv", "--json").json
    with (tmp_path / "front.csv").open() as file:
        rows = list(csv.DictReader(file))
    first = shown["front"][0]
    assert len(rows) == len(shown["front"]) + len(shown["baselines"])
    assert float(rows[0]["holdout_avg_jct"]) == first["holdout"]["avg_jct"]
    assert json.loads(rows[0]["config"]) == first["config"]
    out = cli("show", 1, "--point", first["id"]).out
    assert all(queue["name"] in out for queue in first["config"]["queues"])
    assert "Stability:" in out


def test_show_labels_sampled_and_unstable_figures(cli):
    errors = ("avg_prederr", "avg_schederr")
    sampled = figures(exact=False, avg_jct=11520, avg_fairness=1, **dict.fromkeys(errors, 4.2))
    sampled = sampled.replace(standard_errors=dict.fromkeys(errors, 0.3))
    with Database() as db:
        finished_study(db, [sampled], baselines={"easy": (figures(STARVING, avg_jct=1), None)})
    out = cli("show", 1).out
    for words in (" 3h 12m ", "~4.2% ±0.3", "ruled out", "8-GPU jobs starve"):
        assert words in out


def test_show_copies_a_study_to_optuna(cli, searched, tmp_path):
    optuna = pytest.importorskip("optuna")
    url = f"sqlite:///{tmp_path / 'optuna.db'}"
    assert cli("show", 1, "--optuna", url).code == 0
    assert len(optuna.load_study(study_name=None, storage=url).trials) == 72


def test_studies_lists_cancels_and_deletes(cli):
    assert "no study" in cli("studies").out
    with Database() as db:
        new_study(db, name="[red]first\x1b")
        new_study(db, owner=1)
    out = cli("studies").out
    assert "[red]first" in out
    assert "\x1b" not in out
    assert "interrupted" in out
    assert "--offset 1" in cli("studies", "--limit", 1).out
    assert cli("studies", "--cancel", 1, "--json").json["items"][1]["state"] == "cancelled"
    assert "workload stays" in cli("studies", "--delete", 1).err
    assert "and its workload" in cli("studies", "--delete", 2).err


def test_a_terminal_gets_a_bar_and_ctrl_c_keeps_the_study(cli):
    screen, terminal = pty.openpty()
    command = [*QUEUETUNE, *map(str, OPTIMIZE), "--evaluations", "100000", "--json"]
    with subprocess.Popen(command, stderr=terminal, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(terminal)
        seen = b""
        try:
            while b"Searching  " not in seen:
                seen += os.read(screen, 4096)
            process.send_signal(signal.SIGINT)
            while b"queuetune resume 1" not in seen:
                seen += os.read(screen, 4096)
            assert process.wait(60) == 130
        finally:
            process.kill()
            os.close(screen)
    (stopped,) = cli("studies", "--json").json["items"]
    assert stopped["state"] == "cancelled"
    assert cli("resume", 1, "--evaluations", 5, "--json").json["front"]
    assert cli("studies", "--json").json["items"][0]["evaluations"] == stopped["evaluations"] + 5


def test_a_worker_runs_a_queued_study_and_hands_it_back_on_sigterm(searched):
    endless = SearchOptions(evaluations=10**6, patience=10**6)
    study = create_study(searched, 1, Settings(gpus=32), endless).id
    with subprocess.Popen([*QUEUETUNE, "worker"]) as worker:
        try:
            wait_until(lambda: get_study(searched, study).evaluations)
        finally:
            worker.terminate()
    assert (worker.returncode, get_study(searched, study).state) == (0, "queued")


def test_the_demo_does_the_main_job(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = cli("demo")
    assert outcome.code == 0
    assert "The best is point" in outcome.out
    assert "Try next" in outcome.out
    folder = tmp_path / "queuetune-demo"
    assert "plotly" in (folder / "report.html").read_text()
    assert "A change of settings should cut the average wait" in outcome.out
    assert "Why do people wait?" in (folder / "review.html").read_text()
    assert len(list(folder.glob("review-change-*/install.sh"))) == 1
    explained = cli("explain", folder / "jobs.csv", "--site", folder / "site.yaml", "--json").json
    assert max(explained["causes"], key=explained["causes"].get) == "cap"
