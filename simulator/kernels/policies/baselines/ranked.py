"""Baselines that serve the shortest jobs first: tiresias, greedy SRPT and ServerFilling."""

from queuetune.simulator.compiling.compiler import kernel
from queuetune.simulator.kernels.lines import precedes, rank
from queuetune.simulator.kernels.policies.baselines.choices import (
    AFS,
    GREEDY_SRPT,
    SERVER_FILLING,
    choose,
    sort_scratch,
)
from queuetune.simulator.kernels.progress import estimated_left_running, estimated_left_waiting
from queuetune.simulator.kernels.state import World


@kernel
def choose_in_rank_order(w: World) -> int:
    """Walk the running jobs and the line together, in rank order, until the GPUs are gone."""
    policy, slack, queue = w.scheduler.policy, w.rules.slack, w.queue[0]
    keys, ties, sign = w.scratch.key, w.scratch.job, w.rules.tie_sign
    running = w.clock.running
    for slot in range(running):
        job = w.running[slot]
        keys[slot], ties[slot] = rank(w, job, estimated_left_running(w, job)), sign * job
    sort_scratch(w, running)
    free, count, slot, place = w.rules.gpus, 0, 0, queue.first
    while free > slack:
        if policy == GREEDY_SRPT:
            while place < queue.last and w.jobs.gpus[w.line[place]] > free + slack:
                place += 1
        from_line = place < queue.last
        if from_line and slot < running:
            job = w.line[place]
            key = rank(w, job, estimated_left_waiting(w, job))
            from_line = precedes(key, sign * job, keys[slot], ties[slot])
        if from_line:
            job = w.line[place]
            place += 1
        elif slot < running:
            job = sign * ties[slot]
            slot += 1
        else:
            break
        gpus = min(w.jobs.gpus[job], 1.0) if policy == AFS else w.jobs.gpus[job]
        if gpus > free + slack:
            if policy == GREEDY_SRPT:
                continue
            if policy != SERVER_FILLING:
                gpus = free
        count = choose(w, count, job, gpus)
        free -= gpus
    w.records.tally.effort += (place - queue.first) // 8
    return count


@kernel
def choose_server_filling(w: World) -> int:
    """Of the shortest jobs that together fill the cluster, place the widest first."""
    scratch = w.scratch
    prefix = choose_in_rank_order(w)
    for place in range(prefix):
        scratch.key[place], scratch.job[place] = -w.jobs.gpus[scratch.chosen[place]], place
    sort_scratch(w, prefix)
    free = w.rules.gpus
    for place in range(prefix):
        job = scratch.chosen[scratch.job[place]]
        free -= w.jobs.gpus[job]
        if free < -w.rules.slack:
            scratch.wanted[job] = 0.0
    count = 0
    for place in range(prefix):
        job = scratch.chosen[place]
        if scratch.wanted[job] > 0:
            count = choose(w, count, job, scratch.wanted[job])
    return count
