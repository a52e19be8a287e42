import csv
import io
import json

import pytest

from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.workload import Workload
from queuetune.usecases.compare import compare
from queuetune.usecases.simulate import simulate


@pytest.fixture
def five_jobs(tmp_path):
    path = tmp_path / "jobs.csv"
    path.write_text(
        "job_id,submit_time,gpus,duration\n"
        "=A,1000,32,10\nB,1001,64,4\nC,1002,16,2\nD,1003,16,20\nE,1004,32,3\n"
    )
    return path


def test_simulate_writes_each_jobs_times_on_the_traces_clock(cli, five_jobs, tmp_path):
    out = tmp_path / "out.csv"
    result = cli(
        "simulate", five_jobs, "--gpus", 64, "--policy", "easy", "--jobs-out", out, "--json"
    )
    assert result.json["metrics"]["avg_jct"] == pytest.approx((10 + 13 + 2 + 31 + 3) / 5)
    assert result.json["simulation_seconds"] > 0
    rows = list(csv.DictReader(out.read_text().splitlines()))
    times = ["submit", "start", "finish", "predicted_finish"]
    assert list(rows[0]) == ["job_id", "queue", *times, "user", "gpus"]
    assert [float(row["finish"]) for row in rows] == [1010, 1014, 1004, 1034, 1007]
    assert rows[0]["job_id"] == "'=A"


@pytest.mark.parametrize("command", ["simulate", "compare"])
@pytest.mark.parametrize(("estimates", "differs"), [("exact", False), ("noisy", True)])
def test_schederr_is_shown_only_where_it_differs(cli, five_jobs, command, estimates, differs):
    out = cli(command, five_jobs, "--gpus", 64, "--policy", "easy", "--estimates", estimates).out
    tables = out.partition("\n\n")[2]
    assert ("prederr" in tables, "schederr" in tables) == (True, differs)


def test_simulate_says_which_mode_it_chose(cli, five_jobs):
    assert "Gang mode" in cli("simulate", five_jobs, "--gpus", 64, "--policy", "fcfs").out


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        (["--gpus", 64], "--policy NAME"),
        (["--policy", "easy"], "--gpus N"),
        (["--gpus", 64, "--policy", "afs"], "--mode elastic"),
        (["--gpus", 32, "--policy", "easy"], "--too-wide"),
        (["--gpus", 64, "--policy", "easy", "--restart-cost", -1], "restart_cost"),
        (["--gpus", 64, "--config", "absent.json"], "absent.json"),
    ],
)
def test_bad_input_names_the_remedy(cli, five_jobs, arguments, remedy):
    result = cli("simulate", five_jobs, *arguments)
    assert (result.code, result.out) == (2, "")
    assert remedy in result.err


def test_a_studys_export_gives_its_stored_figures_again(cli, tmp_path):
    trace = tmp_path / "jobs.csv"
    assert cli("generate", "--jobs", 400, "--gpus", 32, "--out", trace).code == 0
    found = cli("optimize", trace, "--gpus", 32, "--evaluations", 80, "--json").json
    point = found["front"][0]
    assert cli("export", point["id"], "--to", "json", "--out", tmp_path).code == 0
    again = cli(
        "simulate", "--study", found["study"], "--config", tmp_path / "config.json", "--json"
    )
    assert again.json["metrics"] == point["metrics"]
    assert again.json["holdout"] == point["holdout"]
    assert cli("simulate", "--study", found["study"], "--policy", "easy", "--gpus", 8).code == 2


def test_the_winner_changes_as_restarts_get_dearer(cli, tmp_path):
    trace, page = tmp_path / "small.csv", tmp_path / "what-if.html"
    assert cli("generate", "--preset", "small", "--jobs", 6000, "--out", trace).code == 0
    policies = ["--policy", "greedy-srpt", "--current", "easy"]
    sweep = ["--sweep", "restart-cost=0,0.2", "--out", page]
    result = cli("compare", trace, "--gpus", 64, *policies, *sweep, "--json").json
    assert result["current"] == "easy"
    assert [step["winner"] for step in result["sweeps"][0]["steps"]] == ["greedy-srpt", "easy"]
    assert "restart cost" in page.read_text()


def test_every_factor_can_be_swept_around_todays_configuration(cli, five_jobs, tmp_path):
    config = tmp_path / "today.json"
    config.write_text(json.dumps({"version": 1, "queues": [{"weight": 1}], "backfill": "none"}))
    arguments = ["compare", five_jobs, "--gpus", 64, "--current", config, "--sweep", "all"]
    result = cli(*arguments, "--json").json
    assert result["results"]["current"]["metrics"] == result["results"]["fcfs"]["metrics"]
    sweeps = {sweep["factor"]: sweep["steps"] for sweep in result["sweeps"]}
    assert list(sweeps) == ["sigma", "restart-cost", "load", "gpus"]
    for step in sweeps["load"]:
        assert step["results"]["fcfs"]["metrics"]["effective_load"] == pytest.approx(step["value"])
    assert "of today" in cli(*arguments).out
    assert cli(*arguments, "--sweep", "weather").code == 2


def test_recorded_waits_point_to_the_policy_that_made_them(cli, tmp_path):
    trace = tmp_path / "jobs.csv"
    trace.write_text(
        "submit_time,start_time,gpus,duration\n"
        "0,0,32,1000\n100,1000,64,400\n200,200,16,200\n300,1400,16,2000\n400,400,32,300\n"
    )
    waits = cli("compare", trace, "--gpus", 64, "--json").json["waits"]
    assert waits["closest"] == "easy"
    assert waits["recorded"] == waits["simulated"]["easy"]
    assert waits["recorded"]["mean"] == (900 + 1100) / 5


def test_simulated_waits_are_never_labelled_as_the_record(cli, tmp_path):
    trace, config, page = (tmp_path / name for name in ("jobs.csv", "recorded.json", "page.html"))
    trace.write_text("submit_time,start_time,gpus,duration\n0,50,1,100\n10,500,1,100\n")
    config.write_text(json.dumps({"version": 1, "queues": [{"weight": 1}]}))
    shown = cli("compare", trace, "--gpus", 1, "--config", config, "--out", page).out
    rows = shown.partition("real start is known")[2].splitlines()[3:5]
    assert [row.split("  ")[0] for row in rows] == ["recorded", "easy, simulated"]
    assert "<th>easy, simulated</th>" in page.read_text()


def test_jobs_that_are_not_scored_are_not_counted_listed_or_held_against_the_record():
    jobs = Workload.from_columns(
        [0, 1, 2],
        [1, 1, 1],
        duration=[100, 100, 100],
        recorded_start=[0, 100, 200],
        background=[False, True, False],
    )
    result, out = simulate(jobs, Settings(gpus=1), "easy"), io.StringIO()
    result.write_jobs(out)
    assert (result.jobs, len(out.getvalue().splitlines())) == (2, 3)
    assert not any("too slow" in notice for notice in result.notices)
    comparison = compare(jobs, Settings(gpus=1), baselines=["easy"])
    assert (comparison.jobs, comparison.waits.jobs, comparison.waits.recorded.mean) == (2, 2, 99)
