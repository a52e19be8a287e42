"""The dispatch rules against real runners and real commands, with no Ray between them."""

import os
import sys

import numpy as np
import pytest

from queuetune.base.errors import InputError
from queuetune.scheduler.predictions.outlook import whole_gpus
from queuetune.scheduler.ray.address import check_address
from queuetune.scheduler.ray.dispatch import MAX_HANDBACKS, PLACEMENT_SECONDS, orders, steps
from queuetune.scheduler.ray.runner import LOG_BYTES, Runner
from tests.scheduler.rig import SMALL_AND_LARGE, Rig
from tests.support.waiting import wait_until


def take_steps(rig, sightings=None):
    for step in steps(rig.cluster, sightings or {}):
        step()
    return orders(rig.cluster)


def python(code):
    return [sys.executable, "-uc", code]


def started(command):
    runner = Runner()
    runner.start(runner.status(0)["identity"], command, {})
    return runner


def ended(runner):
    wait_until(lambda: runner.status(0)["ended_ago"] is not None)
    return runner.status(0)


def bound(rig, job):
    """Give the job's attempt a runner, as a dispatcher would."""
    (order,) = (order for order in take_steps(rig) if order.job == job.id)
    runner = Runner()
    take_steps(rig, {order.name: runner.status(0)})
    return order.name, runner


def test_a_runner_starts_once_and_only_under_its_own_identity(tmp_path):
    runner, command = Runner(), python(f"open({str(tmp_path / 'starts')!r}, 'a').write('x')")
    runner.start(Runner().status(0)["identity"], command, {})
    assert not runner.status(0)["started"]
    for _ in range(2):
        runner.start(runner.status(0)["identity"], command, {})
        ended(runner)
    assert (tmp_path / "starts").read_text() == "x"


def test_no_shell_reads_the_arguments():
    assert ended(started(["echo", "$HOME; `id` | *"]))["log"] == b"$HOME; `id` | *\n"


def test_only_the_end_of_a_long_log_is_kept():
    status = ended(started(python("print('x' * 10**6 + 'end')")))
    assert (status["log_bytes"], len(status["log"])) == (10**6 + 4, LOG_BYTES)
    assert status["log"].endswith(b"end\n")


def test_a_command_that_ignores_the_signal_is_killed_after_the_grace_period():
    runner = started(python("import signal, time; signal.signal(15, lambda *_: print('no')); "
                            "print('up'); time.sleep(600)"))  # fmt: skip
    wait_until(lambda: runner.status(0)["log"])
    runner.stop(2)
    status = ended(runner)
    assert (status["exit_code"], status["interrupted"], status["log"]) == (-9, True, b"up\nno\n")


def test_a_launchers_workers_get_the_grace_period_too(monkeypatch):
    worker = (
        "import os, signal; signal.pthread_sigmask(signal.SIG_BLOCK, [10, 15]); "
        "print(os.getpid()); signal.sigwait([15]); signal.sigwait([10]); print('saved')"
    )
    sent, killpg = [], os.killpg
    monkeypatch.setattr(os, "killpg", lambda *args: (sent.append(args[1]), killpg(*args)))
    runner = started(python(f"import subprocess; subprocess.run({python(worker)!r})"))
    wait_until(lambda: (runner.status(0)["log"] or b"").endswith(b"\n"))
    pid = int(runner.status(0)["log"])
    runner.stop(600)
    # The launcher has gone, and the runner has either killed the worker or chosen to wait for it.
    wait_until(lambda: 9 in sent or sent.count(0) > 1)
    assert 9 not in sent
    os.kill(pid, 10)
    assert ended(runner)["log"] == b"%d\nsaved\n" % pid


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        (["true"], None),
        (python("exit(3)"), "Its command exited with status 3."),
        (python("import os; os.kill(os.getpid(), 9)"), "Its command was ended by signal 9"),
        (["no-such-program"], "Its command could not be started: [Errno 2]"),
    ],
)
def test_how_a_command_ends_decides_the_job(command, reason):
    rig = Rig(backend="ray")
    job = rig.submit(command=command)
    name, runner = bound(rig, job)
    runner.start(job.state.attempt.runner, command, {})
    assert take_steps(rig.at(100), {name: ended(runner) | {"ended_ago": 60}}) == []
    assert (job.state.phase, job.state.ended) == ("failed" if reason else "finished", 40)
    assert (job.state.reason or "").startswith(reason or "")


def test_gpus_pass_on_only_when_the_evicted_command_has_ended():
    rig = Rig(backend="ray", config={"queues": SMALL_AND_LARGE, "reclaim": True})
    bound(rig, rig.submit(2, 1000, command=["true"]))
    victim = rig.submit(2, 1000, command=["true"])
    name, runner = bound(rig, victim)
    small = rig.at(10).submit(2, 10, command=["true"])
    assert [(order.job, order.stopping) for order in take_steps(rig)] == [(1, False), (2, True)]
    runner.stop(0)
    checkpointed = ended(runner) | {"exit_code": 0}
    assert [order.job for order in take_steps(rig.at(12), {name: checkpointed})] == [1, small.id]
    assert (victim.state.phase, victim.state.preemptions) == ("waiting", 1)


def test_a_cancelled_job_holds_its_gpus_until_its_command_has_ended():
    rig = Rig(backend="ray")
    job, following = rig.submit(4, command=["true"]), rig.submit(4, command=["true"])
    name, runner = bound(rig, job)
    rig.cluster.cancel(job)
    assert [(order.job, order.stopping) for order in take_steps(rig)] == [(job.id, True)]
    runner.stop(0)
    assert [order.job for order in take_steps(rig, {name: ended(runner)})] == [following.id]
    assert (job.state.phase, job.active) == ("cancelled", False)


def test_a_runner_made_again_under_an_old_name_is_never_trusted():
    rig = Rig(backend="ray")
    job = rig.submit(command=["true"])
    name, _ = bound(rig, job)
    (order,) = take_steps(rig, {name: Runner().status(0)})
    assert (order.attempt, order.runner, job.state.handbacks) == (2, None, 1)
    assert take_steps(rig, {name: "lost"}) == [order]


def test_a_job_that_ray_never_places_fails_in_the_end():
    rig = Rig(backend="ray")
    job = rig.submit(command=["true"])
    for handbacks in range(MAX_HANDBACKS + 1):
        take_steps(rig.at(handbacks * (PLACEMENT_SECONDS + 1)))
    assert (job.state.phase, job.state.handbacks) == ("failed", MAX_HANDBACKS)
    assert "no node was large enough" in job.state.reason


def test_a_job_waits_for_a_node_to_empty_and_after_a_while_nothing_starts_ahead_of_it():
    rig = Rig(backend="ray")
    narrow = rig.submit(1, command=["true"])
    name, runner = bound(rig, narrow)
    wide = rig.submit(2, command=["true"])
    crowded = {take_steps(rig)[1].name: "crowded"}
    later = rig.at(MAX_HANDBACKS * 2 * PLACEMENT_SECONDS).submit(1, command=["true"])
    assert [order.job for order in take_steps(rig, crowded)] == [narrow.id, wide.id]
    assert (wide.state.handbacks, wide.state.attempts) == (0, 1)
    runner.start(narrow.state.attempt.runner, ["true"], {})
    seen = crowded | {name: ended(runner)}
    assert [order.job for order in take_steps(rig, seen)] == [wide.id, later.id]


def test_a_job_is_stopped_at_its_time_limit():
    rig = Rig(backend="ray")
    job = rig.submit(command=["true"], time_limit=60)
    name, runner = bound(rig, job)
    assert not take_steps(rig.at(59), {name: runner.status(0)})[0].stopping
    assert take_steps(rig.at(61), {name: runner.status(0)})[0].stopping
    assert job.state.reason == "It passed its time limit of 1m."


def test_the_measured_start_up_time_enters_predictions():
    rig = Rig(backend="ray")
    job = rig.submit(command=["true"])
    take_steps(rig)
    name, runner = bound(rig.at(3), job)
    runner.start(job.state.attempt.runner, ["true"], {})
    take_steps(rig.at(13), {name: ended(runner)})
    rig.submit(4, 10, command=["true"])
    take_steps(rig)
    assert rig.at(14).quote(4, 10).predicted_jct == pytest.approx(2 + 10 + 3 + 10)


def test_whole_gpus_add_up_and_lean_to_the_present_widths():
    wanted = np.array([1.4, 1.6, 2.0, 0.0, 2.9999999])
    assert whole_gpus(wanted, np.zeros(5)).tolist() == [1, 2, 2, 0, 3]
    assert whole_gpus(wanted, np.array([2, 1, 3, 1, 4])).tolist() == [2, 1, 2, 0, 3]


@pytest.mark.parametrize("fields", [{"gpus": 0.5, "command": ["true"]}, {}, {"command": [""]}])
def test_a_job_on_ray_needs_whole_gpus_and_a_command(fields):
    with pytest.raises(InputError, match=r"whole GPUs|needs a command"):
        Rig(backend="ray").submit(**fields)


@pytest.mark.parametrize("text", ["local", "auto", "", "head", "head:0", "ray://head:10001"])
def test_an_address_that_could_start_or_find_a_cluster_is_refused(text):
    with pytest.raises(InputError, match="HOST:PORT"):
        check_address(text)
