"""Predicting a job's finish: copy the world, and play it forward with no more arrivals."""

import math

from queuetune.simulator.estimates.assumptions import expected_total
from queuetune.simulator.kernels.compiler import inline, kernel
from queuetune.simulator.kernels.lines import join
from queuetune.simulator.kernels.pointers import move
from queuetune.simulator.kernels.policies.elastic_wfq import elastic_hides_newcomer
from queuetune.simulator.kernels.policies.gang_wfq import gang_hides_newcomer
from queuetune.simulator.kernels.progress import done_by_now, set_end
from queuetune.simulator.kernels.state import ELASTIC_WFQ, GANG_WFQ, World
from queuetune.simulator.kernels.steps import complete_jobs, decide, next_event, sample_crowd

_expected_total = kernel(expected_total)


@kernel
def predict_on_forecasts(real: World, future: World, job: int, effort_limit: int) -> float:
    _copy(real, future)
    for slot in range(future.clock.paused):
        _believe_forecast(future, future.paused[slot])
    for slot in range(future.clock.running):
        _believe_forecast(future, future.running[slot])
        set_end(future, future.running[slot])
    decide(future)
    return _play(future, future, job, False, effort_limit)


@kernel
def predict_on_truth(
    real: World, future: World, bookmark: World, job: int, resumable: bool, effort_limit: int
) -> float:
    """Predict with true run times, and bookmark the future where another job could first matter.

    Until the next arrival such a future is what really happens. So if the next job joins the
    back of the same queue (`resumable`), its prediction can begin at the bookmark.
    """
    _copy(real, future)
    hidden = _hides_newcomer(future, job)
    decide(future)
    # The bookmarked future had no decision at this instant, so this one must change nothing.
    if resumable and bookmark.clock.now > real.clock.now:  # noqa: SIM102
        if future.clock.changes == real.clock.changes:
            join(bookmark, job)
            _copy(bookmark, future)
            hidden = _hides_newcomer(future, job)
            decide(future)
            return _play(future, bookmark, job, hidden, effort_limit)
    bookmark.clock.now = -math.inf
    return _play(future, bookmark, job, hidden, effort_limit)


@kernel
def _play(w: World, bookmark: World, job: int, hidden: bool, effort_limit: int) -> float:
    while w.clock.events < w.rules.event_limit and w.records.tally.effort < effort_limit:
        w.clock.now = next_event(w)
        if w.clock.now == math.inf:
            break
        ended, watched = complete_jobs(w, job, job + 1)
        if ended == 0:
            sample_crowd(w)
        if hidden and (watched > 0 or not _hides_newcomer(w, job)):
            _copy(w, bookmark)
            hidden = False
        if watched > 0:
            return float(w.clock.now)
        decide(w)
    return math.inf


@inline
def _hides_newcomer(w: World, job: int) -> bool:
    if w.rules.policy == ELASTIC_WFQ:
        return elastic_hides_newcomer(w, w.jobs.queue[job])
    return bool(w.rules.policy == GANG_WFQ) and gang_hides_newcomer(w, w.jobs.queue[job])


@inline
def _believe_forecast(w: World, job: int) -> None:
    w.progress[job].total = _expected_total(w.jobs.forecast[job], done_by_now(w, job))


@kernel
def _copy(source: World, target: World) -> None:
    clock, rules = source.clock, source.rules
    for slot in range(clock.running, target.clock.running):
        target.end[slot] = math.inf
    move(target.clocks, 0, source.clocks, 0, 1)
    move(target.queue, 0, source.queue, 0, rules.queues)
    move(target.cap_sums, 0, source.cap_sums, 0, rules.queues * rules.levels)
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
    source.records.tally.effort += (clock.running + clock.paused) // 4 + clock.unfinished // 128
