"""The event loop."""

import math

from queuetune.simulator.kernels.compiler import entry, inline, kernel
from queuetune.simulator.kernels.history import estimate_and_route
from queuetune.simulator.kernels.lines import join
from queuetune.simulator.kernels.pointers import borrow
from queuetune.simulator.kernels.prediction import predict_on_forecasts, predict_on_truth
from queuetune.simulator.kernels.progress import (
    charge_restart,
    count_demand,
    is_running,
    open_progress,
    shelve,
    start,
    tolerance,
)
from queuetune.simulator.kernels.state import Plan, Resume, World
from queuetune.simulator.kernels.steps import complete_jobs, decide, next_event, sample_crowd


@entry
def simulate(
    real: World, believed: World, informed: World, bookmark: World, plan: Plan, resume: Resume
) -> None:
    """Fill in `real.records`. The other worlds are room for predictions."""
    world, state = borrow(real), borrow(resume)
    if resume.jobs > 0:
        _resume(world, state)
    if not resume.decide_only:
        _run(world, borrow(believed), borrow(informed), borrow(bookmark), borrow(plan), resume.jobs)


@kernel
def _run(
    w: World, believed: World, informed: World, bookmark: World, plan: Plan, arrived: int
) -> None:
    clock, records, submit = w.clock, w.records, w.jobs.submit
    awaited, probed = plan.scored_to - plan.scored_from, 0
    while clock.events < w.rules.event_limit and records.tally.effort < plan.effort_limit:
        time = next_event(w)
        arriving = arrived < plan.jobs and submit[arrived] <= time + tolerance(time)
        if arriving:
            time = submit[arrived]
        if time == math.inf:
            return
        probed = _probe(w, plan, probed, time)
        if arrived > plan.scored_from:
            records.tally.busy += clock.used * (time - clock.now)
        clock.now = time
        ended, watched = complete_jobs(w, plan.scored_from, plan.scored_to)
        awaited -= watched
        if awaited == 0:
            return
        if ended == 0 and not arriving:
            sample_crowd(w)
        while arrived < plan.jobs and submit[arrived] <= time:
            _admit(w, arrived)
            if plan.predict[arrived]:
                _predict(w, believed, informed, bookmark, plan, arrived)
            arrived += 1
        decide(w)


@inline
def _admit(w: World, job: int) -> None:
    sample_crowd(w)
    estimate_and_route(w, job)
    join(w, job)
    w.jobs.crowd_sum[job] = w.clock.crowd_sum - w.clock.unfinished
    w.jobs.crowd_samples[job] = w.clock.crowd_samples - 1


@inline
def _predict(
    w: World, believed: World, informed: World, bookmark: World, plan: Plan, job: int
) -> None:
    resumable = job > 0 and plan.predict[job - 1] and w.jobs.queue[job - 1] == w.jobs.queue[job]
    finish = predict_on_truth(w, informed, bookmark, job, resumable, plan.effort_limit)
    w.records.informed[job] = finish
    if not w.rules.forecast_is_true:
        finish = predict_on_forecasts(w, believed, job, plan.effort_limit)
    w.records.predicted[job] = finish


@inline
def _probe(w: World, plan: Plan, probed: int, until: float) -> int:
    while probed < plan.probes and plan.probe_times[probed] < until:
        for index in range(w.rules.queues):
            queue, cell = w.queue[index], probed * w.rules.queues + index
            plan.probe_gpus[cell] = queue.used
            plan.probe_waiting[cell] = queue.last - queue.first
        probed += 1
    return probed


@kernel
def _resume(w: World, state: Resume) -> None:
    """Rebuild a live cluster at time zero, and make one decision."""
    for job in range(state.jobs):
        if state.held[job] > 0 or state.done[job] > 0 or state.debt[job] > 0:
            open_progress(w, job, w.truth[job])
            w.progress[job].done, w.progress[job].debt = state.done[job], state.debt[job]
            shelve(w, job)
        # Elastic WFQ does not depend on who runs now, so all its jobs start from the line.
        if state.held[job] > 0 and w.rules.rigid:
            queue = w.queue[w.jobs.queue[job]]
            count_demand(w, job, 1)
            start(w, job, w.jobs.gpus[job])
            w.progress[job].resumed_at = -math.inf
            w.records.start[job] = math.inf
            # Leave room at the front of the line, in case the job is evicted.
            queue.first += 1
            queue.last += 1
    for job in range(state.jobs):
        if not is_running(w, job):
            join(w, job)
    decide(w)
    for job in range(state.jobs):
        running = is_running(w, job)
        if state.held[job] > 0 and not running and not w.rules.rigid:
            charge_restart(w, job)
        state.held[job] = w.held[w.progress[job].slot] if running else 0.0
        if running:
            w.records.start[job] = 0.0
