from itertools import permutations

import pytest

from queuetune.base.errors import ConflictError, InputError
from tests.scheduler.rig import Rig


def test_a_scheduler_that_ignores_the_advice_is_followed():
    rig = Rig()
    advised, preferred = rig.submit(4, 100), rig.submit(4, 10)
    rig.at(1).report(preferred, "started")
    assert (advised.state.allocation, preferred.state.allocation) == (0, 4)
    assert rig.view(advised).predicted_finish == 111


def test_an_allocation_stays_until_it_is_taken_up():
    rig = Rig(config={"queues": [{"weight": 9, "max_gpus": 1}, {"weight": 1}]})
    rig.start(2)
    promised = rig.submit(2)
    newcomer = rig.at(1).submit(1)
    assert (promised.state.allocation, newcomer.state.allocation) == (2, 0)


def test_a_job_that_is_handed_back_keeps_its_place_and_its_checkpoint():
    rig = Rig(restart_cost=5, checkpoint_interval=20)
    job = rig.start(4, 100)
    rig.submit(4)
    rig.at(30).report(job, "stopped")
    view = rig.view(job)
    assert (view.state, view.handbacks, view.preemptions, view.allocation) == ("waiting", 1, 0, 4)
    assert view.predicted_finish == 30 + 5 + 80
    rig.report(job, "started")
    assert (job.state.attempts, job.state.started) == (2, 0)


def test_progress_moves_the_prediction_but_not_the_queue():
    rig = Rig()
    job = rig.start(1, 100)
    rig.at(50).report(job, "progress", progress=0.25)
    assert (rig.view(job).predicted_finish, rig.view(job).progress) == (200, 0.25)
    assert job.state.size == 100


def test_a_late_report_counts_from_when_it_happened():
    rig = Rig()
    job = rig.at(10).submit(1, 100)
    rig.at(60).report(job, "started", at=20)
    assert rig.view(job).predicted_finish == 120
    rig.at(200).report(job, "finished", at=1e9)
    assert (job.state.ended, job.duration) == (200, 180)


def test_every_report_may_be_sent_twice():
    rig = Rig(restart_cost=1)
    job = rig.submit()
    for now, event in enumerate(["started", "stopped", "started", "finished"]):
        rig.at(2 * now).report(job, event)
        rig.at(2 * now + 1).report(job, event)
    assert (job.state.attempts, job.state.handbacks, job.state.ended) == (2, 1, 6)


def test_reports_that_cannot_be_true_are_refused():
    rig = Rig()
    running, waiting = rig.start(3), rig.submit(2)
    blocked = rig.submit(dependencies=(running.id,))
    for job, event, message in [
        (waiting, "started", "Only 1 of the cluster's 4 GPUs"),
        (waiting, "finished", "has not started"),
        (blocked, "started", "depends on unfinished jobs"),
    ]:
        with pytest.raises(ConflictError, match=message):
            rig.report(job, event)
    with pytest.raises(InputError, match="2 GPUs wide"):
        rig.report(waiting, "started", gpus=1)
    rig.report(running, "finished")
    with pytest.raises(ConflictError, match="ended already"):
        rig.report(running, "failed")


def test_a_ray_cluster_takes_no_report_of_an_end():
    rig = Rig(backend="ray")
    with pytest.raises(ConflictError, match="runs its jobs itself"):
        rig.report(rig.submit(command=("true",)), "finished")


def test_a_job_that_ran_before_it_was_submitted_here_moves_its_submission_back():
    rig = Rig().at(1000)
    job = rig.submit(4, 500)
    rig.report(job, "started", at=700)
    view = rig.view(job)
    assert (view.submitted, view.started, view.predicted_finish) == (700, 700, 1200)
    rig.at(1200).report(job, "finished")
    assert (job.duration, job.prederr) == (500, 0)


def test_a_job_that_came_and_went_between_two_polls_needs_no_free_gpus():
    rig = Rig().at(100)
    later, brief = rig.start(4, 500), rig.submit(4, 10)
    rig.report(brief, "started", at=80)
    rig.report(brief, "finished", at=85)
    assert (brief.duration, later.state.allocation, rig.cluster.gpus_in_use) == (5, 4, 4)


def test_a_repeated_report_of_progress_changes_nothing():
    for at in (None, 50):
        rig = Rig()
        job = rig.start(1, 100)
        for now in (50, 100):
            rig.at(now).report(job, "progress", progress=0.25, at=at)
            assert rig.view(job).predicted_finish == 200


@pytest.mark.parametrize("ends", [False, True])
def test_reports_give_the_same_state_in_any_order_and_any_number_of_times(ends):
    story = [("started", 10), ("stopped", 20), *[("finished", 30)] * ends]
    for order in permutations(story * 2):
        rig = Rig()
        job = rig.submit(4, 100)
        for event, at in order:
            rig.at(50).report(job, event, at=at)
        expected = ("finished", 30) if ends else ("waiting", None)
        assert (job.state.phase, job.state.ended, job.state.held) == (*expected, 0), order


def test_an_end_that_overtakes_its_start_is_learned_from_once_both_have_come():
    rig = Rig()
    job = rig.submit()
    rig.at(50).report(job, "finished", at=30)
    assert not rig.cluster.ledger.jobs
    rig.report(job, "started", at=10)
    assert (job.state.started, rig.cluster.ledger.median_duration()) == (10, 20)


@pytest.mark.parametrize("explicit", [False, True])
def test_a_requeued_job_runs_again_from_its_beginning(explicit):
    rig = Rig()
    job = rig.start(4, 100)
    rig.at(30).report(job, "finished", at=30)
    for _ in range(2):
        if explicit:
            rig.at(60).report(job, "requeued", at=40)
        rig.at(60).report(job, "started", at=50)
        rig.report(job, "finished", at=30)
    view = rig.view(job)
    assert (view.state, view.attempts, view.predicted_finish) == ("running", 2, 150)
    assert not rig.cluster.ledger.jobs


def test_a_changed_limit_moves_the_prediction_and_an_older_one_does_not():
    rig = Rig()
    job = rig.start(4, None, time_limit=100)
    rig.at(50).report(job, "changed", time_limit=300, at=40)
    rig.report(job, "changed", time_limit=200, at=30)
    assert (job.spec.time_limit, rig.view(job).predicted_finish) == (300, 300)


def test_a_job_that_was_cancelled_here_is_never_revived():
    rig = Rig()
    job = rig.start()
    rig.cluster.cancel(job)
    rig.at(9).report(job, "started", at=5)
    with pytest.raises(ConflictError, match="Submit it again"):
        rig.report(job, "requeued")
    assert job.state.phase == "cancelled"
