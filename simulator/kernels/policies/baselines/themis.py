"""Themis: GPUs go to the jobs that are furthest behind their fair finish."""

import numpy as np

from queuetune.simulator.compiling.compiler import inline, kernel
from queuetune.simulator.kernels.policies.baselines.choices import choose, list_unfinished
from queuetune.simulator.kernels.progress import (
    done_by_now,
    estimated_left_running,
    estimated_left_waiting,
    lasting,
)
from queuetune.simulator.kernels.state import World


@kernel
def choose_themis(w: World) -> int:
    scratch, clock = w.scratch, w.clock
    free, count, bidders, widest = w.rules.gpus, 0, 0, 0.0
    for place in range(list_unfinished(w)):
        job, running = scratch.job[place], place < clock.running
        if running and _lease_holds(w, job):
            count = choose(w, count, job, w.held[place])
            free -= w.held[place]
            continue
        gpus = w.jobs.gpus[job]
        samples = clock.crowd_samples - w.jobs.crowd_samples[job]
        crowd = (clock.crowd_sum - w.jobs.crowd_sum[job]) / samples
        left = estimated_left_running(w, job) if running else estimated_left_waiting(w, job)
        scratch.job[bidders] = job
        scratch.first_term[bidders] = left
        scratch.second_term[bidders] = w.jobs.estimate[job] / min(w.rules.gpus / crowd, gpus)
        _bid(w, bidders, min(free, gpus))
        widest = max(widest, gpus)
        bidders += 1
    w.records.tally.effort += bidders
    while bidders > 0 and free > w.rules.slack:
        if free < widest:
            for place in range(bidders):
                if w.jobs.gpus[scratch.job[place]] > free:
                    _bid(w, place, free)
            w.records.tally.effort += bidders // 2
        winner = _highest_bid(w, bidders)
        job = scratch.job[winner]
        count = choose(w, count, job, min(free, w.jobs.gpus[job]))
        free -= scratch.wanted[job]
        bidders -= 1
        scratch.job[winner] = scratch.job[bidders]
        scratch.key[winner] = scratch.key[bidders]
        scratch.first_term[winner] = scratch.first_term[bidders]
        scratch.second_term[winner] = scratch.second_term[bidders]
    return count


@inline
def _lease_holds(w: World, job: int) -> bool:
    """Taking turns before any progress lasts would never finish a job."""
    if w.rules.restart_cost == 0 and w.rules.checkpoint_interval == 0:
        return False
    kept = lasting(w, job, done_by_now(w, job))
    return bool(kept <= w.progress[job].done_at_resume * (1 + 1e-12) + 1e-9)


@inline
def _bid(w: World, place: int, gpus: float) -> None:
    scratch = w.scratch
    left, ideal = scratch.first_term[place], scratch.second_term[place]
    age = w.clock.now - w.jobs.submit[scratch.job[place]]
    scratch.key[place] = (age + left / gpus) / ideal


@inline
def _highest_bid(w: World, bidders: int) -> int:
    """The place of the highest bid; among equal ones, of the earliest job."""
    keys, jobs = w.scratch.key, w.scratch.job
    # Non-negative floats order as their bits do, and integer reductions vectorize.
    highest = np.int64(0)
    for place in range(bidders):
        highest = max(highest, np.float64(keys[place]).view(np.int64))
    # Bids that are equal on paper differ in their last bits.
    equal, nobody = highest - 1024, np.int64(2**62)
    earliest = nobody
    for place in range(bidders):
        tagged = (np.int64(jobs[place]) << 31) + place
        earliest = min(
            earliest, tagged if np.float64(keys[place]).view(np.int64) >= equal else nobody
        )
    w.records.tally.effort += bidders // 16
    return int(earliest & (2**31 - 1))
