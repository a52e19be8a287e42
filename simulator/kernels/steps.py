"""The steps of one instant, the same in the real world and in a prediction."""

import numpy as np

from queuetune.simulator.kernels.compiler import inline, kernel
from queuetune.simulator.kernels.history import learn
from queuetune.simulator.kernels.policies.baselines.afs import choose_afs
from queuetune.simulator.kernels.policies.baselines.choices import apply_choices
from queuetune.simulator.kernels.policies.baselines.fair import choose_fair
from queuetune.simulator.kernels.policies.baselines.ranked import (
    choose_in_rank_order,
    choose_server_filling,
)
from queuetune.simulator.kernels.policies.baselines.themis import choose_themis
from queuetune.simulator.kernels.policies.elastic_wfq import decide_elastic_wfq
from queuetune.simulator.kernels.policies.gang_wfq import decide_gang_wfq
from queuetune.simulator.kernels.progress import finish, tolerance
from queuetune.simulator.kernels.state import (
    AFS,
    ELASTIC_WFQ,
    FAIR,
    GANG_WFQ,
    NO_JOB,
    SCAN_BLOCK,
    SERVER_FILLING,
    THEMIS,
    World,
)

# What an event costs beside the scans that are counted one by one.
_EVENT_EFFORT = 8
_INFINITY_BITS = 0x7FF << 52


@kernel
def decide(w: World) -> None:
    """Let the policy hand out the GPUs."""
    w.clock.events += 1
    w.records.tally.effort += _EVENT_EFFORT + w.clock.running // 32
    if w.rules.policy == ELASTIC_WFQ:
        decide_elastic_wfq(w)
    elif w.rules.policy == GANG_WFQ:
        decide_gang_wfq(w)
    else:
        _decide_baseline(w)


@kernel
def _decide_baseline(w: World) -> None:
    clock, policy = w.clock, w.rules.policy
    if policy == THEMIS:
        clock.lease_end = clock.now + w.rules.lease if clock.unfinished > 0 else np.inf
    if clock.running == clock.unfinished and clock.used >= clock.demand - w.rules.slack:
        return
    if policy == FAIR:
        count = choose_fair(w)
    elif policy == THEMIS:
        count = choose_themis(w)
    elif policy == AFS:
        count = choose_afs(w)
    elif policy == SERVER_FILLING:
        count = choose_server_filling(w)
    else:
        count = choose_in_rank_order(w)
    apply_choices(w, count)


@inline
def _padded(w: World) -> int:
    return int((w.clock.running + SCAN_BLOCK - 1) & -SCAN_BLOCK)


@inline
def next_event(w: World) -> float:
    """When the next job ends or the lease runs out; infinite if neither will happen."""
    # Non-negative floats order as their bits do, and integer reductions vectorize.
    end, earliest = w.end, np.int64(_INFINITY_BITS)
    for slot in range(_padded(w)):
        earliest = min(earliest, np.float64(end[slot]).view(np.int64))
    return float(min(np.int64(earliest).view(np.float64), w.clock.lease_end))


@inline
def sample_crowd(w: World) -> None:
    w.clock.crowd_sum += w.clock.unfinished
    w.clock.crowd_samples += 1


@inline
def complete_jobs(w: World, watched_from: int, watched_to: int) -> tuple[int, int]:
    """Finish the jobs that end now. Return how many, and how many of them are watched."""
    limit, end = w.clock.now + tolerance(w.clock.now), w.end
    ending, slot = 0, 0
    for other in range(_padded(w)):
        ending += end[other] <= limit
        slot += other if end[other] <= limit else 0
    watched = 0
    for _ in range(ending):
        job = w.running[slot] if ending == 1 else _earliest_ending(w, limit)
        sample_crowd(w)
        finish(w, job)
        watched += watched_from <= job < watched_to
        if w.real:
            w.records.finish[job] = w.clock.now
            w.records.tally.finished += 1
            if w.rules.learning:
                learn(w, job)
    return ending, watched


@kernel
def _earliest_ending(w: World, limit: float) -> int:
    job = NO_JOB
    for slot in range(w.clock.running):
        if w.end[slot] <= limit and (job == NO_JOB or w.running[slot] < job):
            job = w.running[slot]
    return job
