import csv

import pytest

from queuetune import Settings, Site, read_site, write_site, write_trace
from queuetune.simulator.analysis.losers import delays
from queuetune.simulator.experiments.replicas import Replicas
from queuetune.simulator.simulator import Simulator
from tests.support.known_sites import history_on
from tests.support.server import EXAMPLES

CAPPED = Site(nodes=[{"count": 6, "gpus": 4}], limits={"user": {"jobs": 3}})


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    path = tmp_path_factory.mktemp("history") / "jobs.csv"
    with path.open("w", newline="") as file:
        write_trace(history_on(CAPPED, seed=0, jobs=600), file)
    return path


@pytest.fixture
def site_file(tmp_path):
    def write(name, site):
        write_site(site, tmp_path / f"{name}.yaml")
        return tmp_path / f"{name}.yaml"

    return write


def test_fit_says_what_it_found_and_its_file_gives_the_same_trust(cli, history, tmp_path):
    out = tmp_path / "site.yaml"
    report = cli("site", "fit", history, "--gpus", 24, "--out", out, "--json").json
    assert "Each user runs at most 3 jobs at once." in report["description"]
    assert (report["trust"]["verdict"], report["trust"]["jobs"]) == ("good", 300)
    assert read_site(out) == Site.parse(report["site"])
    for site in ([out], ["fit", "--gpus", 24]):
        run = cli("simulate", history, "--site", *site, "--policy", "today", "--json").json
        assert run["trust"] == report["trust"]
    assert "Trust: good. On 300 jobs" in cli("site", "show", out, "--trace", history).out


def test_until_splits_the_history_and_a_fit_to_all_of_it_says_so(cli, history):
    rows = list(csv.DictReader(history.read_text().splitlines()))
    late = cli("site", "fit", history, "--until", rows[500]["submit_time"], "--json").json["trust"]
    assert (late["jobs"], late["in_sample"]) == (100, False)
    assert "600 jobs that the site was fitted to" in cli("site", "fit", history, "--until", 1e9).out


def test_compare_sets_other_sites_beside_today(cli, history, site_file, tmp_path):
    higher = CAPPED.replace(limits={"user": {"jobs": 30}})
    sites = ["--site", site_file("now", CAPPED), "--site", site_file("higher", higher)]
    page = tmp_path / "page.html"
    result = cli("compare", history, *sites, "--sweep", "gpus", "--out", page, "--json").json
    waits = {name: row["metrics"]["avg_wait"] for name, row in result["results"].items()}
    assert list(waits) == ["today", "fcfs", "easy", "saf", "today on higher"]
    jobs = history_on(CAPPED, seed=0, jobs=600)
    runs = Replicas(Simulator(jobs, Settings(site=higher))).run("today")
    assert waits["today on higher"] == pytest.approx(delays(runs, "wait").mean())
    assert waits["today on higher"] < waits["today"]
    assert (result["current"], result["trust"]["log_error"]) == ("today", 0)
    assert [step["value"] for step in result["sweeps"][0]["steps"]] == [24, 32, 36, 48]
    assert "Each user runs at most 30 jobs" in page.read_text()


def test_with_no_site_only_a_baseline_is_held_against_the_record(cli, history):
    options = ["compare", history, "--gpus", 24, "--config", EXAMPLES / "config.json"]
    named = cli(*options, "--current", "fcfs", "--json").json
    assert (named["trust"]["policy"], named["waits"]["closest"] != "config") == ("fcfs", True)
    shown = cli(*options).out
    assert "waits under easy" in shown
    assert "--site fit" in shown
    assert "most like" not in shown


def test_jobs_that_a_site_never_admits_follow_too_wide(cli, site_file, tmp_path):
    jobs, out = tmp_path / "jobs.csv", tmp_path / "out.csv"
    jobs.write_text("job_id,submit_time,gpus,duration,user\nsmall,0,1,10,ada\nbig,0,8,30,bo\n")
    site = site_file("site", Site(gpus=16, limits={"user": {"gpus": 6}}))
    command = ["simulate", jobs, "--site", site, "--policy", "today", "--jobs-out", out]
    refused = cli(*command)
    assert refused.code == 2
    assert "'big' could never start: it needs 8 GPUs, but its caps allow 6" in refused.err
    assert cli(*command, "--too-wide", "drop", "--json").json["jobs"] == 1
    assert cli(*command, "--too-wide", "clip").code == 0
    big = list(csv.DictReader(out.read_text().splitlines()))[1]
    assert (big["gpus"], big["user"], float(big["finish"])) == ("6", "bo", 40)


def test_pooled_gpu_types_are_warned_of_only_without_a_site(cli, site_file, tmp_path):
    jobs = tmp_path / "jobs.csv"
    jobs.write_text("submit_time,gpus,duration,gpu_type\n0,1,10,a100\n0,1,10,v100\n")
    for cluster, warned in (("--gpus=2", True), (f"--site={site_file('s', Site(gpus=2))}", False)):
        notices = cli("simulate", jobs, cluster, "--policy", "easy", "--json").json["notices"]
        assert any("2 GPU types" in notice for notice in notices) == warned


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("site fit JOBS", "no recorded starts"),
        ("site fit SACCT --until 5", "needs 20 jobs"),
        ("site fit SACCT --until soon", "write a time like"),
        ("site fit SACCT --gpus 0", "gpus"),
        ("site read slurm --json", "scontrol show config"),
        ("site read slurm JOBS", "holds no output of scontrol"),
        ("site show missing.yaml", "missing.yaml"),
        ("simulate SACCT --gpus 32 --policy today", "site"),
        ("simulate SACCT --site fit --site fit --policy today", "--site once"),
        ("simulate SACCT --site fit --target kueue --policy today", "site read kueue"),
        ("simulate SACCT --site fit --mode elastic --policy today", "never resizes"),
    ],
)
def test_bad_input_gets_one_message(cli, arguments, message):
    files = {"JOBS": EXAMPLES / "jobs.csv", "SACCT": EXAMPLES / "sacct.txt"}
    result = cli(*(files.get(word, word) for word in arguments.split()))
    assert result.code == 2
    assert message in result.err.splitlines()[-1]


def test_show_says_what_read_left_out(cli, tmp_path):
    read = cli("site", "read", "slurm", EXAMPLES / "slurm.txt", "--out", tmp_path / "site.yaml")
    assert "MaxSubmitPU" in read.out.partition("Not modelled:\n")[2]
    assert cli("site", "show", tmp_path / "site.yaml").out == read.out


def test_with_no_dumps_site_read_prints_the_command_that_makes_them(cli):
    assert cli("site", "read", "kueue").out.startswith("(kubectl get ")
