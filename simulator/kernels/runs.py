"""What an entry does with the loop: a run of a history, or the futures of a present state."""

import math

from queuetune.simulator.compiling.compiler import inline, kernel
from queuetune.simulator.compiling.pointers import move
from queuetune.simulator.kernels.capacity.pool import find_any_room
from queuetune.simulator.kernels.history import estimate_and_route
from queuetune.simulator.kernels.lines import leave_room_in_line
from queuetune.simulator.kernels.loop import ARRIVAL, decide, may_go_on, play, sample_crowd
from queuetune.simulator.kernels.prediction import copy_world, expect_totals, predict
from queuetune.simulator.kernels.progress import (
    charge_restart,
    count_awaited,
    count_demand,
    is_running,
    open_progress,
    shelve,
    start,
)
from queuetune.simulator.kernels.releases import join
from queuetune.simulator.kernels.state import NO_JOB, World


@kernel
def simulate(real: World, predicted: World, informed: World, bookmark: World) -> None:
    """Do the errand. The other worlds are room for predictions; `informed` also holds futures."""
    present, count = real.present, real.errand.jobs
    if present.draws == 0:
        _run(real, predicted, informed, bookmark)
        return
    _restore(real)
    for draw in range(present.draws):
        if draw > 0 and not may_go_on(real):
            return
        _begin_future(real, informed, draw)
        if not present.decide_only:
            _run(informed, predicted, predicted, bookmark)
        for slot in range(informed.clock.running):
            if real.errand.awaits_starts:
                real.records.finish[informed.running[slot]] = informed.end[slot]
        move(present.start, draw * count, real.records.start, 0, count)
        move(present.finish, draw * count, real.records.finish, 0, count)


@kernel
def _run(w: World, predicted: World, informed: World, bookmark: World) -> None:
    clock, jobs = w.clock, w.jobs
    while play(w, NO_JOB, False) == ARRIVAL:
        while clock.arrived < w.errand.jobs and jobs.submit[clock.arrived] <= clock.now:
            if not may_go_on(w):
                return
            job = clock.arrived
            _admit(w, job)
            if w.errand.predict[job]:
                predict(w, predicted, informed, bookmark, job)
        decide(w)


@inline
def _admit(w: World, job: int) -> None:
    sample_crowd(w)
    estimate_and_route(w, job)
    join(w, job)
    w.jobs.crowd_sum[job] = w.clock.crowd_sum - w.clock.unfinished
    w.jobs.crowd_samples[job] = w.clock.crowd_samples - 1


@kernel
def _restore(w: World) -> None:
    """Rebuild a live cluster at time zero."""
    present = w.present
    for job in range(present.jobs):
        estimate_and_route(w, job)
        if present.held[job] > 0 or present.done[job] > 0 or present.debt[job] > 0:
            open_progress(w, job, w.truth[job])
            w.progress[job].done, w.progress[job].debt = present.done[job], present.debt[job]
            shelve(w, job)
        # Elastic WFQ does not depend on who runs now, so all its jobs start from the line.
        if present.held[job] > 0 and w.rules.gang:
            count_demand(w, job, 1)
            find_any_room(w, job)
            start(w, job, w.jobs.gpus[job])
            w.progress[job].resumed_at = -math.inf
            leave_room_in_line(w, job)
    for job in range(present.jobs):
        if not is_running(w, job):
            join(w, job)
    w.clock.arrived = present.jobs


@kernel
def _begin_future(real: World, w: World, draw: int) -> None:
    """Copy the present, give its jobs one draw of their work, and make the first decision."""
    present, records, count = w.present, w.records, w.errand.jobs
    copy_world(real, w)
    move(w.truth, 0, present.totals, draw * count, count)
    expect_totals(w)
    records.tally.awaited = 0
    for job in range(count):
        records.start[job] = records.finish[job] = math.inf
        # One that an earlier draw counted is negative.
        w.errand.awaited[job] = abs(w.errand.awaited[job])
        records.tally.awaited += w.errand.awaited[job]
    decide(w)
    for job in range(present.jobs):
        running = is_running(w, job)
        if present.held[job] > 0 and not running and not w.rules.gang:
            charge_restart(w, job)
        present.decided[job] = w.held[w.progress[job].slot] if running else 0.0
        if running:
            records.start[job] = 0.0
            if w.errand.awaits_starts:
                count_awaited(w, job)
