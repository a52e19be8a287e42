import pytest

from queuetune.base.errors import ConflictError, InputError
from queuetune.scheduler import cluster as cluster_module
from queuetune.simulator.model.config import Config
from tests.scheduler.rig import SMALL_AND_LARGE, Rig


def test_the_first_prediction_is_kept_and_scored_while_the_present_one_moves():
    rig = Rig()
    first, second = rig.start(4, 100), rig.submit(4, 50)
    rig.at(40).report(first, "finished")
    assert (rig.view(second).promised_finish, rig.view(second).predicted_finish) == (150, 90)
    rig.report(second, "started")
    rig.at(90).report(second, "finished")
    assert rig.view(second).prederr == pytest.approx(40)
    assert rig.view(second).predicted_finish is None


def test_no_prediction_lies_in_the_past_however_overdue_a_job_is():
    rig = Rig()
    running, waiting = rig.start(4, 10), rig.submit(4, 10)
    for now in (10, 11, 1000):
        ahead, behind = rig.at(now).view(running), rig.view(waiting)
        assert now < ahead.predicted_finish == behind.predicted_start
        assert behind.predicted_finish < behind.p90_finish
        assert ahead.progress < 1


def test_a_clock_that_goes_back_is_ignored():
    assert Rig().at(100).at(50).submit().spec.submitted == 100


def test_a_job_waits_for_its_dependencies_and_predictions_allow_for_them():
    rig = Rig(gpus=8)
    short, long = rig.start(1, 10), rig.start(1, 30)
    joined = rig.submit(1, 5, dependencies=(short.id, long.id))
    last = rig.submit(1, 7, dependencies=(joined.id,))
    assert (joined.state.promise.finish, last.state.promise.finish) == (35, 42)
    assert rig.view(last).predicted_start == 35
    rig.at(10).report(short, "finished")
    assert (joined.state.phase, joined.state.allocation) == ("blocked", 0)
    assert rig.view(joined).waiting_for.jobs == (long.id,)
    rig.at(30).report(long, "finished")
    assert (joined.state.phase, joined.state.allocation, last.state.phase) == (
        "waiting",
        1,
        "blocked",
    )


def test_predictions_come_true_when_dependants_compete_with_other_jobs():
    rig = Rig()
    jobs = [rig.submit(3, 10)]
    for index in range(12):
        earlier = (jobs[index // 2].id,) if index % 3 else ()
        jobs.append(rig.submit(1 + index % 4, 3 + 1.1 * index, dependencies=earlier))
    predicted = [rig.view(job).predicted_finish for job in jobs]
    while rig.cluster.jobs:
        for job in list(rig.cluster.engaged.values()):
            rig.report(job, "started")
        end, id_ = min(
            (j.state.started + j.spec.duration, j.id) for j in rig.cluster.engaged.values()
        )
        rig.at(end).report(rig.jobs[id_], "finished")
    assert [job.state.ended for job in jobs] == pytest.approx(predicted)


def test_a_long_chain_is_predicted_to_its_end():
    rig = Rig()
    job = rig.submit(4, 10)
    for _ in range(49):
        job = rig.submit(4, 10, dependencies=(job.id,))
    assert job.state.promise.finish == pytest.approx(500)


def test_a_failure_fails_every_dependant_with_its_cause():
    rig = Rig()
    root, bystander = rig.start(), rig.start()
    child = rig.submit(dependencies=(root.id, bystander.id))
    grandchild = rig.submit(dependencies=(child.id,))
    rig.report(root, "failed", reason="Out of memory.")
    latecomer = rig.submit(dependencies=(root.id,))
    assert child.state.reason == "It depends on job 1, which failed. Cause: Out of memory."
    assert grandchild.state.reason == "It depends on job 3, which failed. Cause: Out of memory."
    assert (latecomer.state.phase, latecomer.state.reason) == ("failed", child.state.reason)
    assert list(rig.cluster.jobs) == [bystander.id]
    with pytest.raises(ConflictError, match="could never run"):
        rig.quote(dependencies=(root.id,))


def test_a_finished_dependency_holds_nothing_up():
    rig = Rig()
    assert rig.submit(dependencies=(rig.run(10).id,)).state.allocation == 1


def test_cancelling_takes_the_descendants_fails_the_dependants_and_frees_the_gpus():
    rig = Rig()
    parent = rig.start(4)
    child = rig.submit(parent=parent.id)
    grandchild = rig.submit(parent=child.id)
    dependant, other = rig.submit(dependencies=(grandchild.id,)), rig.submit(4)
    rig.cluster.cancel(parent)
    rig.cluster.cancel(parent)
    assert {job.state.phase for job in (parent, child, grandchild)} == {"cancelled"}
    assert "job 3, which was cancelled" in dependant.state.reason
    assert other.state.allocation == 4
    with pytest.raises(ConflictError, match="has failed"):
        rig.cluster.cancel(dependant)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"gpus": 5}, "could never start"),
        ({"dependencies": (1,)}, "has no job 1"),
        ({"parent": 7}, "has no job 7"),
        ({"command": ("true",)}, "runs nothing"),
    ],
)
def test_a_refused_job_changes_nothing(fields, message):
    rig = Rig()
    with pytest.raises(InputError, match=message):
        rig.submit(**fields)
    assert (rig.cluster.last_job, rig.cluster.changed) == (0, {})


def test_the_backlog_has_a_limit(monkeypatch):
    monkeypatch.setattr(cluster_module, "MAX_UNFINISHED_JOBS", 1)
    rig = Rig()
    rig.submit()
    with pytest.raises(ConflictError, match="the limit"):
        rig.submit()


def test_a_new_configuration_reroutes_and_reallocates_but_keeps_promises():
    rig = Rig(mode="elastic")
    large, small = rig.start(4, 1000), rig.submit(2, 10)
    rig.at(5).cluster.reconfigure(rig.cluster.spec.replace(config=Config(queues=SMALL_AND_LARGE)))
    assert [(job.state.queue_name, job.state.allocation) for job in (large, small)] == [
        ("large", 2),
        ("small", 2),
    ]
    assert (rig.view(small).promised_finish, rig.view(small).predicted_finish) == (1010, 15)


def test_a_shrunken_gang_cluster_lets_running_jobs_end_and_starts_no_more():
    rig = Rig()
    first, second, waiting = rig.start(2, 10), rig.start(2, 20), rig.submit(2, 5)
    rig.at(1).cluster.reconfigure(rig.cluster.spec.replace(gpus=2))
    rig.at(10).report(first, "finished")
    assert (second.state.allocation, waiting.state.allocation) == (2, 0)
    assert rig.view(waiting).predicted_finish == 25


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"gpus": 2}, "could never run"),
        ({"mode": "elastic"}, "cannot change"),
        ({"backend": "ray"}, "cannot change"),
        ({"speedups": {"net": (1, 1.1)}}, "another name"),
    ],
)
def test_changes_that_would_strand_or_misread_a_job_are_refused(change, message):
    rig = Rig()
    rig.start(4, model="net")
    before = rig.cluster.spec
    with pytest.raises(ConflictError, match=message):
        rig.cluster.reconfigure(before.replace(**change))
    assert rig.cluster.spec is before


def test_a_change_of_estimates_reaches_the_jobs_that_wait():
    rig = Rig(config={"queues": SMALL_AND_LARGE})
    job = rig.submit(1, 10, time_limit=500)
    rig.cluster.reconfigure(rig.cluster.spec.replace(estimates="limit", predict_on="limit"))
    assert (job.state.queue_name, rig.view(job).predicted_finish) == ("large", 500)
