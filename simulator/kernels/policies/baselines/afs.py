"""AFS: one GPU at a time, to the winner of a knockout on marginal gain."""

import math

from queuetune.simulator.compiling.compiler import inline, kernel
from queuetune.simulator.kernels.policies.baselines.choices import (
    choose,
    list_unfinished,
    sort_scratch,
)
from queuetune.simulator.kernels.policies.baselines.ranked import choose_in_rank_order
from queuetune.simulator.kernels.progress import (
    estimated_left_running,
    estimated_left_waiting,
    is_running,
    speedup,
)
from queuetune.simulator.kernels.state import World


@kernel
def choose_afs(w: World) -> int:
    scratch, free, count = w.scratch, w.rules.gpus, 0
    if not w.scheduler.superlinear:
        # A job with no GPU then beats any that has one, so first GPUs go by least work left.
        count = choose_in_rank_order(w)
        for place in range(count):
            free -= scratch.wanted[scratch.chosen[place]]
        if free <= w.rules.slack:
            return count
    entrants = _line_up(w)
    while entrants > 0 and free > w.rules.slack:
        winner = 0
        for place in range(1, entrants):
            winner = _duel(w, winner, place)
        w.records.tally.effort += entrants // 2
        job = scratch.job[winner]
        if scratch.wanted[job] == 0:
            count = choose(w, count, job, 0.0)
        step = min(1.0, free, w.jobs.gpus[job] - scratch.wanted[job])
        scratch.wanted[job] += step
        free -= step
        _appraise(w, winner)
        if scratch.wanted[job] >= w.jobs.gpus[job] - w.rules.slack:
            entrants -= 1
            for place in range(winner, entrants):
                scratch.job[place] = scratch.job[place + 1]
                scratch.key[place] = scratch.key[place + 1]
                scratch.first_term[place] = scratch.first_term[place + 1]
                scratch.second_term[place] = scratch.second_term[place + 1]
    return count


@kernel
def _line_up(w: World) -> int:
    """List the jobs below their width in arrival order, and return how many."""
    scratch, entrants = w.scratch, 0
    for place in range(list_unfinished(w)):
        job = scratch.job[place]
        if scratch.wanted[job] < w.jobs.gpus[job] - w.rules.slack:
            scratch.job[entrants], scratch.key[entrants] = job, 0.0
            entrants += 1
    sort_scratch(w, entrants)
    for place in range(entrants):
        _appraise(w, place)
    return entrants


@kernel
def _appraise(w: World, place: int) -> None:
    """Note a job's time left, and its speed now over its speed with one more GPU."""
    scratch = w.scratch
    job = scratch.job[place]
    left = estimated_left_running(w, job) if is_running(w, job) else estimated_left_waiting(w, job)
    rate = speedup(w, job, scratch.wanted[job])
    scratch.key[place] = left / rate if rate > 0 else math.inf
    scratch.first_term[place] = left
    scratch.second_term[place] = rate / speedup(w, job, scratch.wanted[job] + 1)


@inline
def _duel(w: World, earlier: int, later: int) -> int:
    time_left, work_left, ratio = w.scratch.key, w.scratch.first_term, w.scratch.second_term
    short, other = (later, earlier) if time_left[later] < time_left[earlier] else (earlier, later)
    if ratio[short] == 0:
        return short if work_left[short] < work_left[other] else other
    # The margin makes gains that are equal on paper, as on linear curves, lose as they should.
    return short if 1 / ratio[short] - 1 > 1 - ratio[other] + 1e-12 else other
