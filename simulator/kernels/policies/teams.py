"""What Kueue and Volcano share: jobs belong to teams, and wait in batches of like jobs.

Their tables must have `wants`, `queue_points` and `pooled`. A batch is a list in order of
submission, linked by each job's `next`, and is tried by its head alone.
"""

import math

import numpy as np

from queuetune.simulator.compiling.compiler import hook, inline, kernel
from queuetune.simulator.compiling.pointers import move
from queuetune.simulator.kernels.capacity.nodes import UNITS_PER_GPU
from queuetune.simulator.kernels.state import NO_JOB, World, record

NO_BATCH = -1
GPUS, CPUS, MEMORY = range(3)
PARTS = 3
"""Of what a job asks for. A scheduler's `parts` is 1 if it counts only the first."""

# By profile.
WANT = record(
    team=np.int32,
    needs=np.int32,  # stands for all that it asks of nodes, but for its GPUs
    array=np.int32,  # stands for its throttled array, if it is in one
    priority=np.float64,  # NaN if it has no class of its own
    quotas=np.int64,  # Kueue: a bit for each of its team's quotas under which it could ever run
    resource=np.int32,  # Volcano: that of its GPUs
    gpu_type=np.int32,  # and the type of that resource's nodes
    cpus=np.int64,
    memory=np.int64,
)
TEAM_BATCH = record(
    head=np.int32,
    tail=np.int32,
    team=np.int32,
    needs=np.int32,
    caps=np.int32,  # stands for the caps that hold for its jobs
    aside=np.bool_,  # Kueue has parked it, or Volcano has given it no pods yet
    passed=np.bool_,  # in one of Volcano's actions
    priority=np.float64,
    gpus=np.float64,
)


@inline
def team_of(w: World, job: int) -> int:
    """On a pool that the configuration has to itself, its queues are the teams."""
    own = w.scheduler.wants[w.jobs.profile[job]].team
    return int(w.jobs.queue[job] if w.scheduler.pooled else own)


@inline
def priority_of(w: World, job: int) -> float:
    own = w.scheduler.wants[w.jobs.profile[job]].priority
    return float(w.scheduler.queue_points[w.jobs.queue[job]] if math.isnan(own) else own)


@inline
def units_of(w: World, job: int) -> int:
    return int(w.jobs.gpus[job] * UNITS_PER_GPU + 0.5)


@hook("own")
def is_mixed(w: World) -> bool:
    """Whether more than one resource counts. A site where none does is compiled without them."""
    return False


@inline
def parts_of(w: World) -> int:
    return int(w.scheduler.parts) if is_mixed(w) else 1


@inline
def amount_of(w: World, job: int, part: int) -> int:
    if part == GPUS:
        return units_of(w, job)
    want = w.scheduler.wants[w.jobs.profile[job]]
    return int(want.cpus if part == CPUS else want.memory)


@inline
def below(share: float, other: float) -> bool:
    """Shares that are equal on paper must tie, however the division rounds."""
    return share < other * (1 - 1e-12)


@inline
def evicted_before(w: World, job: int, other: int) -> bool:
    """The lowest priority goes first, and then the latest to start."""
    priority, other_priority = priority_of(w, job), priority_of(w, other)
    if priority != other_priority:
        return priority < other_priority
    since, other_since = w.progress[job].resumed_at, w.progress[other].resumed_at
    return bool(since > other_since or (since == other_since and job > other))


@kernel
def like_batch(w: World, job: int, first: int) -> int:
    """The next batch from `first` on whose jobs ask the same of the same team, or NO_BATCH."""
    team, priority, gpus = team_of(w, job), priority_of(w, job), w.jobs.gpus[job]
    needs = w.scheduler.wants[w.jobs.profile[job]].needs
    w.records.tally.effort += w.clock.listed // 16
    for index in range(first, w.clock.listed):
        batch = w.listed[index]
        if (batch.team, batch.gpus, batch.needs, batch.priority) == (team, gpus, needs, priority):
            return index
    return NO_BATCH


@inline
def _caps_of(w: World, job: int) -> int:
    array = w.scheduler.wants[w.jobs.profile[job]].array
    return int(array * w.rules.queues + w.jobs.queue[job] * w.rules.capped)


@kernel
def batch_of(w: World, job: int, aside: bool) -> int:
    caps, index = _caps_of(w, job), like_batch(w, job, 0)
    while index != NO_BATCH and (w.listed[index].caps != caps or w.listed[index].aside != aside):
        index = like_batch(w, job, index + 1)
    return index


@kernel
def add_to_batch(w: World, job: int, aside: bool) -> None:
    index, links = batch_of(w, job, aside), w.by_job
    links[job].next = NO_JOB
    if index == NO_BATCH:
        batch, want = w.listed[w.clock.listed], w.scheduler.wants[w.jobs.profile[job]]
        w.clock.listed += 1
        batch.head = batch.tail = job
        batch.team, batch.needs, batch.caps = team_of(w, job), want.needs, _caps_of(w, job)
        batch.priority, batch.gpus = priority_of(w, job), w.jobs.gpus[job]
        batch.aside, batch.passed = aside, False
        return
    batch = w.listed[index]
    if job > batch.tail:
        links[batch.tail].next = batch.tail = job
    elif job < batch.head:
        links[job].next, batch.head = batch.head, job
    else:
        before = _last_before(w, index, job)
        links[job].next, links[before].next = links[before].next, job


@kernel
def take_from_batch(w: World, index: int, job: int) -> None:
    """A batch that is left empty gives its place to the last one."""
    batch, following = w.listed[index], w.by_job[job].next
    if job != batch.head:
        before = _last_before(w, index, job)
        w.by_job[before].next = following
        batch.tail = before if following == NO_JOB else batch.tail
    elif following != NO_JOB:
        batch.head = following
    else:
        w.clock.listed -= 1
        move(w.listed, index, w.listed, w.clock.listed, 1)


@inline
def _last_before(w: World, index: int, job: int) -> int:
    before: int = w.listed[index].head
    while w.by_job[before].next < job:
        before = w.by_job[before].next
        w.records.tally.effort += before % 8 == 0
    return before
