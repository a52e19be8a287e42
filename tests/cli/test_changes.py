"""Changes of a site's settings, and the waits of some jobs, as a terminal words them."""

import shlex

import pytest

import queuetune
from queuetune.optimizer.advice import summary
from queuetune.simulator.change_wording import change_instruction, change_phrase
from tests.api.changes import QUEUES, advice_on_caps
from tests.exporters.team_objects import change_of
from tests.support import capped

SHORT_TIER = {"queues": QUEUES}


def borrowing(**limits):
    quotas = {flavour: {"borrow": gpus} for flavour, gpus in limits.items()}
    return {"site": {"kueue": {"queues": {"vision": {"quotas": quotas}}}}}


def two_flavours():
    quotas = [{"flavour": name, "gpus": 4, "borrow": 2} for name in "ab"]
    queue = {"name": "vision", "cohort": "all", "quotas": quotas}
    setup = {"queues": [queue], "flavours": [{"name": name} for name in "ab"]}
    return queuetune.Site(scheduler="kueue", gpus=8, kueue=setup)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    with queuetune.Database(tmp_path_factory.mktemp("caps") / "x.db") as db:
        yield db, advice_on_caps(db)


@pytest.fixture
def run(cli, study):
    """Gives what a command on that study prints, on one line."""

    def said(*arguments):
        result = cli(*arguments, "--db", study[0])
        return " ".join((result.err if result.code else result.out).split())

    return said


@pytest.mark.parametrize(
    ("site", "change", "phrase", "instruction"),
    [
        (
            capped.slurm(),
            {"site": {"limits": {"user": {"jobs": 4}}}},
            "no change",
            "Change nothing.",
        ),
        (
            capped.slurm(),
            {"site": {"limits": {"user": {"jobs": 8}}}, **SHORT_TIER},
            "user cap 4→8 jobs, 2 queues, 1 held to 50% of the GPUs",
            "Raise the user cap from 4 to 8 jobs, sort jobs into 2 queues by time limit, and let "
            "1 of them hold at most 50% of the GPUs.",
        ),
        (
            capped.slurm(),
            {"site": {"limits": {"users": {name: {"gpus": 2} for name in ("{0}", "~", "~~")}}}},
            "cap of user {0} and 2 more none→2 GPUs",
            "Set the cap of user {0} and 2 more to 2 GPUs (none today).",
        ),
        (
            capped.slurm(),
            {"site": {"priority": {"age": 5, "size": 6, "qos": 7}, "backfill": {"enabled": False}}},
            "backfill on→off, age weight 1,000→5, 2 more settings",
            "Turn off backfill, lower the age weight from 1,000 to 5, and change 2 more settings.",
        ),
        (
            two_flavours(),
            borrowing(a=None, b=None),
            "borrowing limit of vision 2 GPUs→none",
            "Lift the borrowing limit of vision (2 GPUs today).",
        ),
        (
            two_flavours(),
            borrowing(b=1),
            "borrowing limit of vision in b 2→1 GPU",
            "Lower the borrowing limit of vision in b from 2 to 1 GPU.",
        ),
        (
            capped.slurm(backfill={"reservations": "all"}),
            {"site": {"backfill": {"reservations": 1}}},
            "backfill reservations all→1",
            "Set backfill reservations to 1 (all today).",
        ),
        (None, {"queues": [{"weight": 1}]}, "1 queue", "Put all jobs in one queue."),
    ],
)
def test_a_change_in_one_line(site, change, phrase, instruction):
    config = queuetune.Config.parse(change)
    assert (change_phrase(config, site), change_instruction(config, site)) == (phrase, instruction)


def test_one_queue_s_flavour_does_not_read_as_another_s():
    quotas = [{"flavour": name, "gpus": 4, "borrow": 2} for name in "ab"]
    queues = [{"name": name, "cohort": "all", "quotas": quotas} for name in ("robots", "vision")]
    site = queuetune.Site(scheduler="kueue", gpus=16, kueue={"queues": queues})
    lifted = ("robots.quotas.a", "robots.quotas.b", "vision.quotas.b")
    config = change_of({f"kueue.queues.{each}.borrow": None for each in lifted})
    assert "of robots in all flavours and vision in b (" in change_instruction(config, site)


def test_settings_alone_never_read_as_a_queue(run, study):
    point = study[1].point.id
    front, shown = run("show", 1), run("show", 1, "--point", point)
    answer, advice = (
        run("query", 1, "prederr ≤ 50% and fairness ≥ θ", "--param=θ=0.1"),
        run("advise", 1),
    )
    assert "It may vary caps." in front
    for said in (front, answer):
        assert "user cap 4→8 jobs" in said
        assert "--to slurm --out queues" in said
    for said in (shown, answer, advice):
        assert "The cap on the running jobs of each user: 8, in place of 4." in said
    assert "--trial --out trial # only reads your settings" in advice
    for wrong in ("1 queue", "priority points", "arrival order", "all jobs"):
        assert wrong not in front + shown + answer + advice


def test_a_bound_that_nothing_meets_gets_the_nearest_change_and_a_command(run):
    said = run("advise", 1, "wait <= 1s")
    assert "The nearest change is point" in said
    again = shlex.split(said.partition("Next: queuetune")[2], comments=True)
    assert f"It would meet “{again[-1]}”." in said
    assert "Change to point" in run(*again)


@pytest.mark.parametrize(
    ("later", "words"),
    [
        ({"today": 20, "point": 10}, "had little waiting to save"),
        ({"high": 1.2}, "gain too, but not beyond noise"),
    ],
)
def test_where_held_out_jobs_show_little_the_whole_history_leads(study, later, words):
    db, advice = study
    site = queuetune.get_study(db, 1).settings.site
    usual = summary.headline(advice, site)
    assert "Raise the user cap from 4 to 8 jobs. Simulated on 180 held-out jobs" in usual
    assert "hours less" in usual
    assert "hour" not in summary.headline(advice.replace(hours_saved=0.2), site)
    gain = {"avg_wait": advice.gain["avg_wait"].replace(**later)}
    said = summary.headline(advice.replace(gain=gain), site)
    assert "jobs. Simulated on the whole history, of which the search saw the earlier part" in said
    assert (words in said, "hours less" in said) == (True, False)


def test_a_query_names_the_teams_that_it_could_have(run):
    assert "wait_of_r_d_b_ ≤ 9h" in run("query", 1, "wait_of_r_d_b_ <= 9h minimize short wait")
    assert "Did you mean wait_of_robots?" in run("query", 1, "wait of robot <= 1h")
    assert "make it an objective" in run("query", 1, "p90 short wait <= 1h")


@pytest.fixture
def on_site(tmp_path):
    queuetune.write_trace(capped.bursts(days=5), tmp_path / "jobs.csv")
    queuetune.write_site(capped.slurm(limits={}, gpus=6), tmp_path / "site.yaml")
    return tmp_path / "jobs.csv", "--site", tmp_path / "site.yaml"


def test_simulate_and_compare_give_the_waits_of_some_jobs(cli, on_site):
    simulated = cli("simulate", *on_site, "--policy", "today").out
    assert {"short_wait", "wait_of_vision", "wait_of_speech"} <= set(simulated.split())
    compared = cli("compare", *on_site, "--metric", "p90_wait_of_vision").out
    assert "Best p90_wait_of_vision" in compared
    refused = cli("compare", *on_site, "--metric", "wait_of_nobody")
    assert (refused.code, "no job belongs to that team" in refused.err) == (2, True)


def test_on_a_site_saf_is_shown_but_cannot_win(cli, on_site):
    result = cli("compare", *on_site, "--metric", "wait", "--json").json
    waits = {name: row["metrics"]["avg_wait"] for name, row in result["results"].items()}
    assert min(waits, key=waits.get) == "saf" != result["winner"]
    assert "saf is a yardstick, which no stock scheduler runs." in result["notices"]
