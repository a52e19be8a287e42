"""Predicting a job's finish: copy the world, and play it forward with no more arrivals."""

import math

from queuetune.simulator.compiling.compiler import inline, kernel
from queuetune.simulator.compiling.pointers import move
from queuetune.simulator.estimates.assumptions import expected_total
from queuetune.simulator.kernels.hooks import first_on_record, hides_newcomer
from queuetune.simulator.kernels.loop import ENDED, EXPOSED, SETTLED, decide, play
from queuetune.simulator.kernels.progress import done_by_now, set_end
from queuetune.simulator.kernels.releases import join
from queuetune.simulator.kernels.state import World

_expected_total = inline(expected_total)


@kernel
def predict(real: World, predicted: World, informed: World, bookmark: World, job: int) -> None:
    """Record the finish of a job that has just arrived, on true and on predicted run times."""
    queue = real.jobs.queue
    resumable = job > 0 and real.errand.predict[job - 1] and queue[job] == queue[job - 1]
    real.records.informed[job] = _predict_on_truth(real, informed, bookmark, job, resumable)
    if real.rules.predicts_on_truth:
        real.records.predicted[job] = real.records.informed[job]
    elif real.errand.on_estimates:
        copy_world(real, predicted)
        expect_totals(predicted)
        decide(predicted)
        real.records.predicted[job] = _finish_time(predicted, predicted, job, False)


@inline
def _predict_on_truth(
    real: World, future: World, bookmark: World, job: int, resumable: bool
) -> float:
    """Predict with true run times, and bookmark the future where another job could first matter.

    Until the next arrival such a future is what really happens. So if the next job joins the
    back of the same queue (`resumable`), its prediction can begin at the bookmark.
    """
    copy_world(real, future)
    hidden = hides_newcomer(future, job)
    decide(future)
    # The bookmarked future had no decision at this instant, so this one must change nothing.
    unchanged = future.clock.changes == real.clock.changes
    if resumable and unchanged and bookmark.clock.now > real.clock.now:
        join(bookmark, job)
        copy_world(bookmark, future)
        hidden = hides_newcomer(future, job)
        decide(future)
    else:
        bookmark.clock.now = -math.inf
    return _finish_time(future, bookmark, job, hidden)


@kernel
def _finish_time(w: World, bookmark: World, job: int, hidden: bool) -> float:
    reason = play(w, job, hidden)
    if hidden and reason in (ENDED, EXPOSED):
        copy_world(w, bookmark)
    if reason == EXPOSED:
        decide(w)
        reason = play(w, job, False)
    if reason == SETTLED:
        return float(w.end[w.progress[job].slot])
    return float(w.clock.now) if reason == ENDED else math.inf


@kernel
def expect_totals(w: World) -> None:
    """Let the jobs that have begun end as this world's `truth` has it, or later if overdue."""
    for slot in range(w.clock.paused):
        _expect_total(w, w.paused[slot])
    for slot in range(w.clock.running):
        _expect_total(w, w.running[slot])
        set_end(w, w.running[slot])


@inline
def _expect_total(w: World, job: int) -> None:
    w.progress[job].total = _expected_total(w.truth[job], done_by_now(w, job), w.jobs.limit[job])


@kernel
def copy_world(source: World, target: World) -> None:
    clock, rules = source.clock, source.rules
    for slot in range(clock.running, target.clock.running):
        target.end[slot] = math.inf
    move(target.block, 0, source.block, 0, source.block_size)
    for index in range(rules.queues):
        queue = source.queue[index]
        move(target.line, queue.first, source.line, queue.first, queue.last - queue.first)
    move(target.paused, 0, source.paused, 0, clock.paused)
    move(target.running, 0, source.running, 0, clock.running)
    move(target.held, 0, source.held, 0, clock.running)
    move(target.end, 0, source.end, 0, clock.running)
    move(target.due, 0, source.due, 0, clock.running)
    for slot in range(clock.paused):
        move(target.progress, source.paused[slot], source.progress, source.paused[slot], 1)
    for slot in range(clock.running):
        move(target.progress, source.running[slot], source.progress, source.running[slot], 1)
    effort = (clock.running + clock.paused) // 4 + clock.unfinished // 128
    if rules.by_job:
        live = clock.arrived - clock.oldest
        if clock.holdings > 0:
            move(target.holdings, 0, source.holdings, 0, clock.holdings)
        if rules.shared:
            move(target.held_beside, 0, source.held_beside, 0, clock.holdings)
        if clock.releases > 0:
            move(target.releases, 0, source.releases, 0, clock.releases)
        if target.real or rules.gated:
            move(target.blockers, clock.oldest, source.blockers, clock.oldest, live)
        first = first_on_record(source)
        move(target.by_job, first, source.by_job, first, clock.arrived - first)
        move(target.listed, 0, source.listed, 0, clock.listed)
        effort += live // 32 + source.block_size // 512
    source.records.tally.effort += effort
