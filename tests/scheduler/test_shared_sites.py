"""Live queues on sites with shared nodes, preemption and reservations, worked by hand."""

import pytest

from queuetune.api.routes import cluster_pages
from queuetune.api.tokens import Identity
from queuetune.base.errors import InputError, NotFoundError
from queuetune.scheduler.answers.board import Board
from queuetune.scheduler.job import JobRequest, QuoteRequest, SnapshotRequest
from queuetune.simulator.model.sites.site import Site
from queuetune.storage.database import Database
from queuetune.traces import read_trace
from queuetune.usecases.live.setup import ClusterRequest
from tests.scheduler.rig import Rig
from tests.usecases.test_mirror import Mirror, job

NODE = {"gpus": 4, "cpus": 32, "memory": "256G"}
SHARED = {"nodes": [NODE]}
MAINTENANCE = {"gpus": 4, "reservations": [{"name": "maint", "from": 1150, "until": 5000}]}


def preempting(**terms):
    return {"gpus": 4, "qos": {"normal": {"preempts": ["low"]}, "low": terms}}


@pytest.fixture
def watch(tmp_path):
    with Database(tmp_path / "mirror.db") as db:

        def on(site, predict_on="limit"):
            mirror = Mirror(db)
            mirror.clusters.set_up("main", ClusterRequest(site=site, predict_on=predict_on))
            return mirror

        yield on


def quote(mirror, **fields):
    return mirror.restarted().quote("main", QuoteRequest(**{"gpus": 4, "time_limit": 100} | fields))


@pytest.mark.parametrize(
    ("held", "reason", "lacking"),
    [({"cpus": 30}, "cpus", "8 CPUs"), ({"memory": "250G"}, "memory", "16 GiB of memory")],
)
def test_a_job_without_gpus_holds_its_room_and_is_promised_nothing(watch, held, reason, lacking):
    mirror, asked = watch(SHARED), {"gpus": 1, "cpus": 8, "memory": "16G"}
    queue = job(1, "running", gpus=0, started=990, **held), job(2, **asked), job(3, gpus=0)
    assert [skip.id for skip in mirror.poll(1000, *queue).skipped] == ["3"]
    (waiting,) = mirror.eta()
    assert (waiting.id, waiting.predicted_start) == ("2", 1090)
    assert (
        waiting.why == f"Enough GPUs are free, but not on nodes with the {lacking} that it needs."
    )
    assert mirror.clusters.jobs("main").items[0].waiting_for.reason == reason
    assert quote(mirror, **asked).predicted_start == 1090
    view = mirror.restarted().get("main")
    assert (view.running, view.waiting, view.gpus_in_use) == (0, 1, 0)
    assert mirror.restarted().job("main", 1).promised_finish is None
    with pytest.raises(NotFoundError, match="Only jobs with GPUs"):
        mirror.eta("1")
    assert mirror.poll(1010, *queue).changed == 0

    ended = job(2, "finished", started=1050, ended=1060, **asked)
    mirror.poll(1100, queue[0] | {"state": "finished", "ended": 1050}, ended)
    assert mirror.restarted().accuracy("main").scored == 1
    with mirror.restarted()._store.reading("main") as (cluster, _):
        assert (cluster.ledger.median_duration(), list(cluster.ledger.others)) == (10, [1])


def test_a_site_that_counts_no_cpus_mirrors_no_job_without_gpus(watch):
    mirror, queue = watch(SHARED), [job(1, "running", gpus=0, cpus=32, started=990), job(2, cpus=1)]
    mirror.poll(1000, *queue)
    mirror.clusters.set_up("main", ClusterRequest(site={"gpus": 4}))
    assert quote(mirror).predicted_start == 1100
    assert mirror.poll(1010, *queue).skipped[0].reason == "It asks for no GPUs."
    assert mirror.eta("2")[0].predicted_start == 1010


def test_a_snapshot_counts_jobs_without_gpus_and_leaves_them_out_of_its_answer(watch):
    jobs = [
        {"id": "a", "gpus": 0, "cpus": 32, "time_limit": 100, "running": True, "elapsed": 30},
        {"id": "b", "gpus": 1, "cpus": 1, "time_limit": 100},
    ]
    (one,) = watch(SHARED).clusters.predict_snapshot("main", SnapshotRequest(jobs=jobs)).jobs
    assert (one.id, one.predicted_start) == ("b", 1070)


def test_a_quote_scales_cpus_and_memory_with_the_gpus_and_refuses_too_many(watch):
    mirror = watch(SHARED)
    mirror.poll(1000, job(1, "running", gpus=0, cpus=20, started=1000))
    found = quote(mirror, gpus=2, cpus=16, memory="64G", widths=[1])
    assert [(x.cpus, x.memory, x.predicted_start) for x in (found, *found.alternatives)] == [
        (16, 65_536, 1100),
        (8, 32_768, 1000),
    ]
    (notice,) = quote(mirror, gpus=1, cpus=16, widths=[4]).notices
    assert notice.startswith("No quote for 4 GPUs. The job could never run: it needs 64 CPUs")
    with pytest.raises(InputError, match="300 GiB of memory, which is more than its nodes have"):
        quote(mirror, memory="300G")


def test_the_commands_take_and_show_cpus_and_memory(cli, tmp_path):
    (site := tmp_path / "site.yaml").write_text(
        "{version: 1, nodes: [{gpus: 4, cpus: 32, memory: 256G}], "
        "qos: {normal: {preempts: [low]}, low: {preempt_mode: cancel}}}"
    )
    cli("cluster", "main", "--site", site)
    shown = cli("quote", "main", "--cpus", 4, "--memory", "16G", "--widths", 2, "--qos", "low").out
    assert [line.split()[:4] for line in shown.splitlines() if "GiB" in line] == [
        ["1", "4", "16", "GiB"],
        ["2", "8", "32", "GiB"],
    ]
    assert "it may not finish" in shown
    assert "it may not finish" in cli("submit", "main", "--memory", "1G", "--qos", "low").out
    assert cli("jobs", "main", 1, "--json").json["spec"]["memory"] == 1024
    assert "it may not finish" in cli("eta", 1, "--cluster", "main").out
    refused = cli("quote", "main", "--memory", "lots")
    assert (refused.code, "like 512G" in refused.err) == (2, True)


@pytest.mark.parametrize(
    ("cap", "code", "words"),
    [
        ({"cpus": 10}, "QOSMaxCpuPerUserLimit", "8 CPUs in use, and may not have 4 more."),
        ({"memory": "9G"}, "QOSMaxMemoryPerUser", "8 GiB of memory in use, and may not have 2 GiB"),
        (
            {"types": {"a100": 1}},
            "QOSMaxGRESPerUser",
            "1 a100 GPU in use, and may not have 1 more.",
        ),
    ],
)
def test_a_cap_on_cpus_memory_or_a_type_is_named(watch, cap, code, words):
    mirror = watch({"nodes": [NODE | {"type": "a100"}], "qos": {"normal": {"user": cap}}})
    own = {"gpus": 1, "user": "ada", "gpu_type": "a100", "cpus": 4, "memory": "2G"}
    mirror.poll(
        1000,
        job(1, "running", started=1000, **own),
        job(2, "running", started=1000, **own | {"gpus": 0, "gpu_type": "", "memory": "6G"}),
        job(3, reason=code, **own),
    )
    assert mirror.eta("3")[0].why.startswith(f"You have {words}")
    assert mirror.eta("3")[0].predicted_start == 1100
    assert quote(mirror, **own).waiting_for.message.startswith(f"You have {words}")


@pytest.mark.parametrize(
    "odd",
    [
        {"cpus": 64},
        {"time_limit": 600, "qos": "brief", "started": 500},
        {"qos": "narrow"},
        {"gpu_type": "v100"},
        {"partition": "gone"},
    ],
    ids=str,
)
def test_a_running_job_holds_its_room_although_it_would_be_refused(watch, odd):
    nodes = [{"count": 2, "gpus": 2, "cpus": 8, "type": "a100", "partitions": ["gpu"]}]
    mirror = watch({"nodes": nodes, "qos": {"brief": {"max_wall": 200}, "narrow": {"job_gpus": 1}}})
    mirror.poll(1000, job(1, "running", **{"started": 1000} | odd), job(2, gpus=1))
    assert [one.predicted_finish for one in mirror.eta()] == [1100, 1200]


def test_one_jobs_excessive_limit_does_not_stop_its_like(watch):
    mirror = watch({"gpus": 4, "qos": {"normal": {"max_wall": 200}}})
    mirror.poll(1000, job(1, time_limit=900), job(2))
    assert mirror.eta("2")[0].predicted_start == 1000


@pytest.mark.parametrize(
    ("rules", "bos"),
    [
        ({"partitions": {"p": {"default": True, "cpu_billing": 1}}}, {"gpus": 0, "cpus": 32}),
        ({"partitions": {"p": {"default": True, "memory_billing": 1}}}, {"memory": "64G"}),
        ({"qos": {"dear": {"usage_factor": 10}}}, {"qos": "dear"}),
    ],
    ids=["cpus", "memory", "usage factor"],
)
def test_fair_share_charges_by_the_sites_billing(watch, rules, bos):
    """Ada has used more GPU time, and came later. Bo has paid more only under these rules."""
    small = {"cpus": 1, "memory": 1}
    past = {"submitted": 0, "started": 0, "ended": 500} | small
    queue = [
        job(1, "finished", user="ada", gpus=2, **past),
        job(2, "finished", user="bo", **past | {"gpus": 1} | bos),
        job(3, user="bo", **small),
        job(4, user="ada", **small),
    ]
    for own, order in ((rules, ["4", "3"]), ({}, ["3", "4"])):
        mirror = watch(SHARED | {"priority": {"fair_share": 1000}} | own)
        mirror.poll(1000, *queue)
        assert [one.id for one in mirror.eta()] == order


def test_a_job_waits_for_the_end_of_a_reservation_that_it_would_run_into(watch):
    mirror = watch(MAINTENANCE, "stated")
    long = job(2, gpus=1, time_limit=200, duration=10, reason="ReqNodeNotAvail, Reserved")
    mirror.poll(1000, job(1, gpus=1, time_limit=150), long, job(3, gpus=1, time_limit=None))
    fits, waits, unlimited = (mirror.eta(name)[0] for name in "123")
    assert (fits.predicted_start, fits.predicted_finish, fits.p90_finish) == (1000, 1150, 1150)
    assert (waits.predicted_start, waits.predicted_finish) == (5000, 5010)
    assert waits.why == "It might not end before the reservation maint begins, in 2m 30s."
    assert unlimited.predicted_start == 5000
    mirror.poll(2000)
    assert quote(mirror).waiting_for.message.endswith("set aside for the reservation maint.")


def test_a_reservation_of_some_gpus_stops_only_what_does_not_fit_beside_it(watch):
    mirror = watch({"gpus": 4, "reservations": [{"from": 0, "until": 5000, "gpus": 2}]})
    mirror.poll(1000, job(1, "running", gpus=1, started=1000))
    found = [quote(mirror, gpus=gpus) for gpus in (1, 2, 3)]
    assert [one.predicted_start for one in found] == [1000, 1100, 5000]
    assert [one.waiting_for.message for one in found[1:]] == [
        "GPUs that it needs are set aside for a reservation."
    ] * 2


def test_a_reservations_own_jobs_are_in_nobodys_way_and_are_not_scored(watch):
    course = {"name": "course", "from": 0, "until": 5000, "gpus": 2}
    mirror, own = watch({"gpus": 4, "reservations": [course]}), {"gpus": 2, "reservation": "course"}
    mirror.poll(1000)
    inside = job(1, "running", submitted=1000, started=1000, **own)
    mirror.poll(1000, inside, job(2, **own), job(3, gpus=2))
    assert [(x.id, x.predicted_finish) for x in mirror.eta()] == [
        ("1", 1100),
        ("3", 1100),
        ("2", None),
    ]
    assert "reservation course, whose jobs get no times" in mirror.eta("2")[0].why
    mirror.poll(1100, inside | {"state": "finished", "ended": 1050})
    assert mirror.restarted().accuracy("main").scored == 0


@pytest.mark.parametrize(
    ("terms", "start"),
    [
        ({}, 1000),
        ({"grace": 30}, 1030),
        ({"exempt": 200, "grace": 30}, 1130),
        ({"exempt": 5e3}, 1900),
    ],
)
def test_a_preemptor_counts_on_its_victims(watch, terms, start):
    mirror = watch(preempting(**terms))
    mirror.poll(1000, job(1, "running", qos="low", started=900, time_limit=1000), job(2))
    victim, preemptor = mirror.eta()
    assert (preemptor.predicted_start, preemptor.preemptible) == (start, None)
    assert victim.preemptible.mode == "requeue"
    assert victim.predicted_finish >= (1900 if start == 1900 else start + 100 + 1000)


def test_a_cold_start_allows_for_preemptors_that_have_not_come(watch):
    mirror = watch(preempting())
    mirror.poll(1000)
    firm, low = quote(mirror), quote(mirror, qos="low")
    assert firm.predicted_start == low.predicted_start == 1000
    assert firm.predicted_jct == 100 < low.predicted_jct
    assert low.p90_jct > 3 * 100
    mirror.poll(1000, job(1, "running", started=1000))
    firm, low = quote(mirror), quote(mirror, qos="low")
    assert firm.predicted_start == 1100 < low.predicted_start
    assert firm.p90_start < low.p90_start


def test_the_allowance_shrinks_where_nothing_is_ever_preempted(watch):
    mirror = watch(preempting())
    past = [job(n, "finished", qos="low", submitted=0, started=0, ended=100) for n in range(40)]
    mirror.poll(1000, *past)
    assert (quote(mirror, qos="low").predicted_jct, quote(mirror, qos="low").p90_jct) == (100, 160)


def test_a_dependant_waits_for_the_allowance_of_its_preemptible_parent(watch):
    mirror = watch(preempting())
    mirror.poll(1000, job(1, qos="low"), job(2, after=[1]))
    parent, child = mirror.eta()
    assert child.predicted_start == parent.predicted_finish > 1100
    assert child.p90_start >= parent.p90_finish


def test_a_job_that_would_be_cancelled_is_told_so_and_its_cut_run_teaches_nothing(watch):
    mirror = watch(preempting(preempt_mode="cancel", grace=30))
    mirror.poll(900)
    victim = job(1, "running", qos="low", started=900, time_limit=1000)
    mirror.poll(1000, victim, job(2))
    told = mirror.eta("1")[0]
    assert (told.predicted_finish, "may not finish" in told.preemptible.message) == (1900, True)
    mirror.poll(1100, victim | {"state": "failed", "ended": 1030, "preempted": True})
    assert (mirror.eta("1")[0].preemptible, mirror.restarted().accuracy("main").scored) == (None, 0)
    assert list(mirror.restarted().experience("main", 1)[0].cut_short) == [True]


LOST = job(1, "failed", qos="low", started=950, ended=1010, preempted=True)
AGAIN = job(1, qos="low", submitted=1015)
DONE = AGAIN | {"state": "finished", "started": 1200, "ended": 1300}


@pytest.mark.parametrize(
    "polls",
    [
        [[job(1, "running", qos="low", started=950)], [LOST, AGAIN], [LOST, DONE], [LOST, DONE]],
        [[job(1, "running", qos="low", started=950)], [AGAIN], [DONE], [LOST, DONE]],
        [[job(1, qos="low")], [LOST], [AGAIN], [DONE]],
        [[], [AGAIN], [LOST, AGAIN], [DONE]],
    ],
    ids=["in order", "sacct is late", "between two runs", "first seen requeued"],
)
def test_the_runs_of_a_preempted_job_are_one_job_whichever_word_comes_first(watch, polls, tmp_path):
    mirror = watch(preempting())
    for now, queue in zip((1000, 1100, 1400, 1500), polls, strict=True):
        mirror.poll(now, *queue)
    assert mirror.record() == [("1", "finished", 900, 950, 1300)]
    for clusters in (mirror.clusters, mirror.restarted()):
        (scored,) = clusters.accuracy("main").jobs
        assert (scored.submitted, scored.finish, clusters.job("main", 1).preemptions) == (
            900,
            1300,
            1,
        )
        with clusters._store.reading("main") as (cluster, _):
            runs = cluster.present().runs
        assert runs["entry"][["start", "end"]].tolist() == [(1200, 1300), (950, 1010)]
    back = mirror.restarted().experience("main", 1)[0]
    assert (back.submit_time[0], back.duration[0], back.lost_runs[0]) == (900, 100, "60+190")


def test_a_job_that_requeues_itself_has_lost_nothing(watch):
    mirror = watch(preempting())
    mirror.poll(1400, LOST | {"preempted": False}, DONE)
    assert [row[1] for row in mirror.record()] == ["failed", "finished"]


def test_a_history_comes_back_with_its_amounts_and_lost_runs(cli, tmp_path):
    (site := tmp_path / "site.yaml").write_text("{version: 1, nodes: [{gpus: 4, cpus: 32}]}")
    (given := tmp_path / "given.csv").write_text(
        "submit_time,recorded_start,duration,gpus,cpus,memory,lost_runs,reservation,state\n"
        '0,10,100,2,8,2048,"30+5,20+7",,ended\n'
        "1,20,200,0,16,1024,,,ended\n"
        "2,30,300,1,4,512,,course,ended\n"
        "3,40,50,1,4,512,,,preempted\n"
    )
    cli("cluster", "main", "--site", site)
    for added in (4, 0):
        assert f"Added {added} of" in cli("cluster", "main", "--history", given).err
    assert cli("cluster", "main", "--history-out", tmp_path / "out.csv").code == 0
    one, other = (read_trace(x).workload.columns() for x in (given, tmp_path / "out.csv"))
    for name in (
        "recorded_start",
        "duration",
        "gpus",
        "cpus",
        "memory",
        "lost_runs",
        "reservation",
    ):
        assert list(one[name]) == list(other[name])
    assert list(other["cut_short"]) == [False, False, False, True]


def test_a_board_from_before_preemption_still_opens():
    board = Board.decode(b'[5.0, [1], [["waiting", "gpus", "", [], 1, 2, 3, 4, "default"]]]')
    assert (board.entries[1].p90_remaining, board.entries[1].preemption) == (4, None)


def test_a_cluster_that_decides_gives_its_victim_the_grace_time_and_then_takes_its_progress():
    rig = Rig(site=Site.parse(preempting(grace=30)))
    victim = rig.start(4, 1000, qos="low")
    preemptor = rig.at(100).submit(4, 50)
    assert (preemptor.state.promise.start, victim.state.allocation) == (130, 4)
    assert not rig.at(129).cluster.decision_is_due()
    assert rig.at(130).cluster.decision_is_due()
    rig.cluster.decide()
    assert (victim.state.allocation, preemptor.state.allocation) == (0, 4)
    rig.report(victim, "stopped")
    assert (victim.state.done, victim.state.lost_runs) == (0, [(0, 130)])


def test_a_cluster_that_decides_ends_a_victim_that_is_to_be_cancelled():
    rig = Rig(site=Site.parse(preempting(preempt_mode="cancel")))
    victim = rig.start(4, 1000, qos="low")
    preemptor = rig.at(100).submit(4, 50)
    assert (victim.state.phase, victim.state.reason) == ("failed", "It was preempted.")
    assert preemptor.state.allocation == 4


def test_allocations_follow_the_end_of_a_reservation(watch):
    mirror = watch(MAINTENANCE)
    mirror.clusters.submit("main", JobRequest(gpus=4, time_limit=1000))
    assert mirror.clusters.allocations("main").allocations == ()
    mirror.now = 5000
    assert [one.allocation for one in mirror.clusters.allocations("main").allocations] == [4]


def test_the_pages_say_that_a_job_may_not_finish_and_ask_a_quote_for_its_amounts(watch):
    mirror = watch(SHARED | {"qos": preempting(preempt_mode="cancel")["qos"]})
    mirror.poll(1000, job(1, qos="low", cpus=8, memory="16G"))
    visitor = Identity("read")
    own = cluster_pages._job_page(mirror.clusters, visitor, "main", 1)["parts"]["job"]
    assert all(words in own for words in ("8 CPUs", "16 GiB", "so it may not finish"))
    page = cluster_pages._cluster_page(mirror.clusters, mirror._db, visitor, "main")
    whole = cluster_pages.show_cluster(mirror.clusters, "main", page)
    assert all(words in whole for words in ('name="cpus"', 'name="memory"', "may be cancelled"))


def test_a_running_job_is_not_taken_to_be_on_reserved_nodes(watch):
    nodes = [{"gpus": 4, "reservations": ["r"]}, {"gpus": 4}]
    mirror = watch({"nodes": nodes, "reservations": [{"name": "r", "from": 0, "until": 5000}]})
    mirror.poll(1000, job(1, "running", started=1000))
    assert quote(mirror).predicted_start == 1100
