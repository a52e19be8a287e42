"""Queues as Slurm prints them, through the whole watcher. A node has 8 GPUs, and the cluster 32."""

import os
import re
import time

import pytest

from queuetune.base.errors import InputError, NotFoundError
from queuetune.traces.queues.slurm_history import slurm_history
from queuetune.traces.queues.slurm_layout import present_site
from queuetune.traces.queues.squeue import SlurmQueue
from queuetune.usecases.live.clusters import Clusters
from queuetune.usecases.live.setup import ClusterRequest
from tests.support.slurm_stand_in import CASES, DAY, StandIn, ended, line, running


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    return StandIn(tmp_path, monkeypatch)


def absence(slurm, job):
    with pytest.raises(NotFoundError) as error:
        slurm.job(job)
    return str(error.value)


HOURS_TO_START = {
    "never-runs.txt": {"1": None, "2": None, "3": None, "4": None, "5": 0},
    "maintenance.txt": {"70": 72, "71": None},
    "whole-nodes.txt": {"59": None, "60": 1, "62": 49},
    "dependencies.txt": {"11": None, "21": 12, "30+0": None, "30+1": None, "31": 12},
    "one-job.txt": {"1": 0},
    "shared-nodes.txt": {"90": None, "91": 48},
    "two-partitions.txt": {"95": None, "96": 0},
    "throttle-lost.txt": {"40_0": None, "40_1": 2, "40_2": 4, "40_3": 6, "40_4": 8, "40_5": 10},
    "requeued-task.txt": {"45_0": 0, "45_1": 0},
    "revoked-and-expediting.txt": {"51": 0, "52": 0, "53": 0},
}


def test_every_case_is_tried():
    files = {path.name for path in CASES.glob("*.txt") if not path.name.startswith("dump")}
    assert files == {*HOURS_TO_START, "huge-array.txt"}


@pytest.mark.parametrize("name", HOURS_TO_START)
def test_a_case_gets_the_starts_that_slurm_would_give(slurm, name):
    slurm.case(name)
    if "dump-partitions.txt" in (text := (CASES / name).read_text()):
        slurm.settings("dump-partitions.txt")
    watcher = slurm.watcher(*re.findall(r"--partition (\w+)", text))
    watcher.poll()
    assert slurm.hours() == HOURS_TO_START[name]
    assert all(job.why or job.state == "running" for job in slurm.clusters.eta("main").jobs)
    again = watcher.poll()
    assert (again.added, again.changed) == (0, 0)
    if name == "whole-nodes.txt":
        assert (slurm.job(60).gpus, "share of a GPU" in absence(slurm, 61)) == (32, True)
        assert "shares of a GPU" in slurm.notice
    if name == "dependencies.txt":
        assert list(slurm.hours("30")) == ["30+0", "30+1"]
    if name == "revoked-and-expediting.txt":
        assert "Another cluster" in absence(slurm, 50)


def test_of_a_huge_array_the_first_tasks_are_followed_even_once_it_is_cancelled(slurm):
    slurm.case("huge-array.txt")
    watcher = slurm.watcher()
    receipt = watcher.poll()
    assert (receipt.unfinished, receipt.skipped_total) == (10_001, 90_001)
    assert slurm.hours("81") == {"81": 0}
    assert slurm.hours("80_[3-4%4]") == {"80_3": 0, "80_4": 2}
    assert slurm.job("80_4").why == "Its array may run only so many tasks at once."
    assert "so large an array" in absence(slurm, "80_99999")
    slurm.queue(line("80_[0-3000000%4]", 1, State="CANCELLED", StartTime=-1, EndTime=-1), line(81))
    assert (watcher.poll().unfinished, slurm.job("80_9999").state) == (1, "cancelled")


def test_a_bad_row_is_named_and_stops_nothing(slurm):
    slurm.queue(running(1), running(2), line(3), line("4_[0-1]"))
    watcher = slurm.watcher()
    watcher.poll()
    slurm.queue(
        running(1, tres="node=99999999999,gres/gpu=8"),
        running(2, State="HIBERNATING"),
        line(3, PriorityLong="N/A"),
        line("4_[0,1,..."),
        line(5, tres="node=500000,gres/gpu=8"),
        line(6, tres="gres/gpu=many"),
        line("7_[1,3,...]"),
        ended(8, AllocTRES="node=99999999999,gres/gpu=1"),
        line(9, 16),
        line(10, 16, PriorityLong=1),
        line(11, Reason="Dependency", Dependency="afterok:6(unfulfilled)"),
    )
    assert {skip.id for skip in watcher.poll().skipped} == set("12345678")
    untimed = dict.fromkeys(("1", "2", "3", "4_0", "4_1", "11"))
    assert slurm.hours() == untimed | {"9": 0, "10": 2}
    assert [slurm.job(id_).state for id_ in (1, 2)] == ["running", "running"]
    assert "its priority is N/A" in slurm.job(3).why
    for id_, words in {5: "500,000 nodes", 6: "GPUs", "7_3": "tasks", 8: "nodes"}.items():
        assert words in absence(slurm, id_).partition("not followed")[2]
    slurm.queue(line(3))
    watcher.poll()
    assert slurm.hours() == {"3": 0}


def test_a_row_that_differs_only_in_its_priority_is_followed(slurm):
    watcher = slurm.watcher()
    for priority, hours in ((5, [0, 2]), (5000, [2, 0]), (0, [0, None]), (5, [0, 2])):
        slurm.queue(line(1, 32), line(2, 32, PriorityLong=priority))
        watcher.poll()
        assert slurm.hours() == dict(zip("12", hours, strict=True))
        # From what was stored, and not from the board.
        with Clusters(slurm.clusters._db)._store.reading("main") as (cluster, _):
            assert cluster.jobs[2].state.priority == priority


def test_a_row_that_lacks_a_cell_shifts_no_other(slurm):
    slurm.queue(line(1), line(2, Name="odd"), line(3))
    slurm.before("squeue", """real "$@" | sed 's/odd|[0-9a-f]*|//'; exit""")
    assert [skip.id for skip in slurm.watcher().poll().skipped] == ["2"]
    assert slurm.hours() == {"1": 0, "3": 0}


def test_a_merged_array_is_listed_apart_so_that_only_its_held_task_has_no_times(slurm, tmp_path):
    tasks = [line(f"40_{n}", 1, Reason="JobArrayTaskLimit") for n in (1, 3)]
    held = line("40_2", 1, Reason="JobHeldUser", PriorityLong=0)
    (apart := tmp_path / "apart").write_text("\n".join([running("40_0", 1), *tasks, held]))
    slurm.before("squeue", f'case "$*" in *--array*) export QUEUE={apart};; esac')
    slurm.queue(running("40_0", 1), line("40_[1-3]", 1, Reason="JobArrayTaskLimit,JobHeldUser"))
    slurm.watcher().poll()
    assert slurm.hours() == {"40_0": None, "40_1": 2, "40_2": None, "40_3": 4}
    assert "on hold" in slurm.job("40_2").why


def test_a_requeued_task_is_one_job_under_any_submission_that_squeue_shows(slurm):
    watcher, lost = slurm.watcher(), ended("45_0", "REQUEUED", 1, End=-200)
    waits = line("45_[0-1]", 1)
    again = running("45_0", 1, SubmitTime=-195, StartTime=-100)
    done = ended("45_0", gpus=1, Submit=-195, Start=-100, End=-10)
    for state, queue in (
        ("running", [running("45_0", 1), line("45_[1]", 1)]),
        ("waiting", [waits, lost]),
        ("waiting", [waits]),
        ("running", [again, lost]),
        ("finished", [lost, done]),
    ):
        slurm.queue(*queue)
        watcher.poll()
        assert (slurm.job("45_0").job, slurm.job("45_0").state) == (1, state)
    assert (slurm.clusters.job("main", 1).attempts, slurm.clusters.jobs("main").total) == (2, 2)


@pytest.mark.parametrize(
    "answers",
    [
        [{"OverSubscribe": "NO"}, {"OverSubscribe": "OK"}],
        [{"OverSubscribe": "NO", "Exclusive": "NODE"}, {"OverSubscribe": "NO", "Exclusive": "NO"}],
    ],
    ids=["22.05", "26.05"],
)
def test_slurm_is_asked_once_which_jobs_take_whole_nodes(slurm, answers):
    whole, shared = answers
    slurm.queue(line(1, 1, **whole), line(2, 1, **shared), line(3, tres="cpu=2,node=2", **whole))
    watcher = slurm.watcher()
    watcher.poll()
    assert [slurm.job(id_).gpus for id_ in (1, 2, 3)] == [8, 1, 16]
    slurm.calls("squeue")
    assert (watcher.poll().changed, len(slurm.calls("squeue"))) == (0, 1)


def test_an_exclusive_partition_gives_whole_nodes_unasked(slurm):
    slurm.settings(change=lambda text: text.replace("OverSubscribe=NO", "OverSubscribe=EXCLUSIVE"))
    slurm.queue(line(1, 1), line(2, tres="cpu=3,node=3"), line(3, 0, Partition="cpu"))
    slurm.watcher().poll()
    assert {job.id: job.gpus for job in slurm.clusters.eta("main").jobs} == {"1": 8, "2": 24}
    assert len(slurm.calls("squeue")) == 1


def test_a_further_query_may_fail(slurm):
    slurm.case("throttle-lost.txt")
    slurm.before("squeue", 'case "$*" in *--array*|*Exclusive*) exit 1;; esac')
    slurm.watcher().poll()
    assert slurm.hours() == HOURS_TO_START["throttle-lost.txt"]


def test_each_kind_of_dependency_bounds_a_start_or_leaves_none(slurm):
    def after(id_, text, **cells):
        return line(id_, 1, Reason="Dependency", Dependency=text, **cells)

    slurm.queue(
        running(1, 1),
        line(2, 1, Reason="JobHeldUser", PriorityLong=0),
        line(3, 0, Partition="cpu", StartTime=3600),
        running("4_0", 1),
        line("4_1", 1, Reason="JobHeldUser", PriorityLong=0),
        after(10, "after:1+185(unfulfilled)"),
        after(11, "after:2(unfulfilled),afterok:1(unfulfilled)"),
        after(12, "afterok:2(unfulfilled)?afterany:1(unfulfilled)"),
        after(13, "afterok:999(failed),afterok:1(unfulfilled)"),
        after(14, "afterok:999(unfulfilled),afterok:1(unfulfilled)"),
        after(15, "afterok:3(unfulfilled)"),
        after("16_[0-1]", "aftercorr:4_*(unfulfilled)"),
        after(17, "afterok:2(unfulfilled)"),
        after(18, "afterok:17(unfulfilled)"),
        after(19, "afterburstbuffer:1(unfulfilled)"),
    )
    slurm.watcher().poll()
    timed = {id_: hours for id_, hours in slurm.hours().items() if hours is not None}
    assert timed == {"10": 3, "12": 2, "15": 3, "16_0": 2}
    assert "never be met" in slurm.job(13).why


def spans(slurm):
    """Of each call of sacct, in seconds ago."""
    return [tuple(map(int, re.findall(r"now-(\d+)", call))) for call in slurm.calls("sacct")]


def test_days_that_were_read_are_kept_and_a_failing_sacct_is_left_alone(slurm, monkeypatch):
    slurm.queue(line(1), ended(2, Submit=-5 * DAY, Start=-5 * DAY, End=-4 * DAY))
    monkeypatch.setenv("FAILS_WITHIN", "3")
    slurm.watcher(history=5 * DAY).poll()
    assert (slurm.job(2).state, "size limit" in slurm.notice) == ("finished", True)
    assert all(since - until < DAY for since, until in spans(slurm))
    restarted = slurm.watcher(history=5 * DAY)
    for _ in range(7):
        restarted.poll()
    asked = spans(slurm)
    assert (len(asked), max(asked)[0] < 3 * DAY) == (6, True)
    monkeypatch.delenv("FAILS_WITHIN")
    restarted.poll()
    assert slurm.notice is None


SPAN = r"""since=$(echo "$*" | sed 's/.*starttime=now-\([0-9]*\).*/\1/')
until=$(echo "$*" | sed 's/.*endtime=now-\([0-9]*\).*/\1/')
"""


@pytest.mark.parametrize(
    ("refused", "most_lost"),
    [("[ $((since - until)) -gt 30000 ]", 0), ("[ $since -gt 50000 -a $until -lt 50000 ]", 7200)],
    ids=["a long span", "one record"],
)
def test_a_span_that_sacct_refuses_is_halved(slurm, tmp_path, refused, most_lost):
    slurm.before("sacct", f"{SPAN}{refused} && exit 1; echo $since $until >> {tmp_path}/read; exit")
    slurm.watcher(history=2 * DAY).poll()
    read = [tuple(map(int, x.split())) for x in (tmp_path / "read").read_text().splitlines()]
    minutes = range(0, 2 * DAY - 60, 60)
    lost = [ago for ago in minutes if not any(until <= ago <= since for since, until in read)]
    assert (slurm.notice, 60 * len(lost) <= most_lost) == (None, True)


def test_slurm_is_asked_in_utc_and_of_this_cluster_alone(slurm, monkeypatch):
    monkeypatch.setenv("TZ", "Europe/Berlin")
    monkeypatch.setenv("SLURM_CLUSTERS", "other")
    for command in ("squeue", "sacct"):
        slurm.before(command, '[ "$TZ$SLURM_CLUSTERS" = UTC ] || exit 1')
    slurm.watcher().poll()
    assert slurm.notice is None
    assert all("--local" in call for call in slurm.calls("squeue") + slurm.calls("sacct"))


def hiding(text):
    return text.replace("PreemptType", "PrivateData             = jobs,usage\nPreemptType")


def as_user(slurm, monkeypatch, level):
    monkeypatch.setattr(os, "getuid", lambda: 4321)
    slurm.before("sacctmgr", f'case "$*" in *AdminLevel*) {level}; exit;; esac')


@pytest.mark.parametrize("size", [{}, {"gpus": 32}])
def test_a_user_from_whom_jobs_are_hidden_may_not_watch(slurm, monkeypatch, size):
    slurm.settings(change=hiding)
    as_user(slurm, monkeypatch, "echo None")
    with pytest.raises(InputError, match="AdminLevel=Operator"):
        slurm.watcher(**size).poll()
    as_user(slurm, monkeypatch, "false")
    slurm.watcher(**size).poll()
    assert "may hide jobs" in slurm.notice
    as_user(slurm, monkeypatch, "echo Operator")
    slurm.watcher(**size).poll()
    assert (slurm.notice, slurm.clusters.get("main").private) == (None, True)


def test_a_review_gets_the_named_partitions_alone_and_no_partial_history(slurm, monkeypatch):
    slurm.settings("dump-partitions.txt", lambda text: text.replace("g3|other", "g3|urgent"))
    assert (present_site(["gpu"]).total_gpus, SlurmQueue(["gpu"]).site().total_gpus) == (16, 24)
    slurm.watcher("gpu", gpus=16).poll()
    assert "other partitions" in slurm.notice
    monkeypatch.setattr(os, "getuid", lambda: 4321)
    slurm.before("sacctmgr", 'case "$*" in *config*) echo "PrivateData = jobs"; exit;; esac')
    with pytest.raises(InputError, match="AdminLevel=Operator"):
        slurm_history(DAY)


def test_unrecorded_gpus_are_refused_even_with_a_size(slurm):
    slurm.settings(change=lambda text: text.replace("billing,gres/gpu", "billing"))
    with pytest.raises(InputError, match="does not record GPUs"):
        slurm.watcher(gpus=32).poll()


class WithoutAdmin:
    def __init__(self, clusters):
        self._clusters = clusters

    def set_up(self, name, request):
        raise InputError("This needs the admin scope.")

    def __getattr__(self, name):
        return getattr(self._clusters, name)


def test_a_cluster_turns_private_with_slurm_unless_an_operator_then_says_otherwise(slurm):
    slurm.watcher().poll()
    assert not slurm.clusters.get("main").private
    dbd = "printf 'SlurmDBD configuration:\\nPrivateData = jobs\\n'"
    slurm.before(
        "sacctmgr", f'case "$*" in *config*) {dbd}; exit;; *Admin*) echo Operator; exit;; esac'
    )
    slurm.watcher(clusters=WithoutAdmin(slurm.clusters)).poll()
    assert slurm.clusters.get("main").private
    slurm.clusters.set_up("main", ClusterRequest(private=False))
    slurm.watcher().poll()
    assert not slurm.clusters.get("main").private


def test_privacy_is_asked_about_again_before_a_poll_if_slurm_has_not_answered(slurm, tmp_path):
    slurm.settings(change=hiding)
    slurm.before("sacctmgr", 'case "$*" in *AdminLevel*) echo Operator; exit;; esac')
    slurm.before("scontrol", f"[ -e {tmp_path}/asked ] || {{ touch {tmp_path}/asked; exit 1; }}")
    slurm.watcher(gpus=32).poll()
    assert slurm.clusters.get("main").private


def halved(text):
    return re.sub(r"g[34]\|.*\n", "", text)


def test_changed_nodes_are_read_again_and_a_job_that_outlasts_them_goes_on(slurm):
    slurm.queue(running(1, 32), line(2), line(3, 32, PriorityLong=9000))
    watcher = slurm.watcher()
    watcher.poll()
    slurm.settings(change=halved)
    for _ in range(10):
        watcher.poll()
    assert (slurm.clusters.get("main").gpus, len(slurm.calls("sinfo"))) == (16, 2)
    assert slurm.hours() == {"1": None, "2": 2, "3": None}
    assert (slurm.job(1).state, "cluster has 16" in slurm.job(3).why) == ("running", True)
    assert slurm.job(1).predicted_finish == pytest.approx(slurm.began + 6900, abs=5)
    slurm.queue(running(1, 32, State="TIMEOUT", EndTime=-1))
    watcher.poll()
    assert slurm.job(1).why == "It reached its time limit."


def test_users_are_told_of_a_change_that_the_watcher_may_not_make(slurm):
    slurm.watcher().poll()
    slurm.settings(change=halved)
    slurm.watcher(clusters=WithoutAdmin(slurm.clusters)).poll()
    assert (slurm.clusters.get("main").gpus, "admin token" in slurm.notice) == (32, True)
    slurm.watcher().poll()
    assert (slurm.clusters.get("main").gpus, slurm.notice) == (16, None)


def test_a_watcher_of_other_partitions_is_refused_before_it_changes_anything(slurm):
    slurm.settings("dump-partitions.txt")
    slurm.queue(running(1), running(2, Partition="other"))
    first = slurm.watcher("gpu")
    first.poll()
    site = slurm.clusters.get("main").site
    with pytest.raises(InputError, match="cluster of its own"):
        slurm.watcher("other").poll()
    assert (slurm.hours(), slurm.clusters.get("main").site) == ({"1": None}, site)
    slurm.watcher("gpu", "other").poll()
    with pytest.raises(InputError, match="--watched none"):
        first.poll()
    assert (slurm.hours(), slurm.notice) == ({"1": None, "2": None}, None)


@pytest.mark.parametrize("wrong", ["watcher", "server", "both"])
def test_one_poll_with_the_clock_a_day_ahead_leaves_no_trace(slurm, monkeypatch, wrong):
    real, ahead = time.time, {"watcher": 0, "server": 0}
    monkeypatch.setattr(time, "time", lambda: real() + ahead["watcher"])
    slurm.clusters = Clusters(slurm.clusters._db, lambda: real() + ahead["server"])
    watcher = slurm.watcher()
    slurm.queue(running(1, 32), running(5, 0))
    watcher.poll()
    ahead |= {name: DAY for name in ahead if wrong in (name, "both")}
    slurm.queue(running(1, 32), line(2))
    watcher.poll()
    ahead |= dict.fromkeys(ahead, 0)
    slurm.queue(running(1, 32), line(2), line(3, 32), ended(4))
    assert not watcher.poll().outdated
    assert (slurm.hours(), slurm.job(4).state) == ({"1": None, "2": 2, "3": 4}, "finished")
    promised = slurm.clusters.job("main", slurm.job(2).job).promised_start
    assert (promised, slurm.notice) == (pytest.approx(slurm.began + 6900, abs=5), None)
