"""Slurm on a site: multifactor priority, caps, and backfill with many reservations.

Waiting jobs that differ only in age form a batch, which is tested once. Plans are forgotten after
each pass, so reservations matter only to a job that could otherwise start now: they are worked
out when such a job's turn comes, and the pass ends when none is left. A job that names several
partitions is in a batch for each. Those are neighbours, and share one list of jobs.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from queuetune.simulator.compiling.compiler import entry, hook, implements, inline, kernel
from queuetune.simulator.compiling.pointers import move
from queuetune.simulator.kernels.capacity.calendar import next_reservation_end
from queuetune.simulator.kernels.capacity.caps import within_caps
from queuetune.simulator.kernels.capacity.nodes import has_reservations, running_profile
from queuetune.simulator.kernels.capacity.pool import over_share
from queuetune.simulator.kernels.capacity.timetable import (
    Timetable,
    begin,
    clear,
    close_nodes,
    fits_now,
    note_start,
    reserve,
)
from queuetune.simulator.kernels.hooks import decide, may_disturb, started, stopped
from queuetune.simulator.kernels.lines import enqueue, sift_down
from queuetune.simulator.kernels.policies.baselines.saf import area_rank
from queuetune.simulator.kernels.policies.fair_tree import (
    FairTree,
    charge,
    last_tick,
    rank_users,
    users_ahead,
)
from queuetune.simulator.kernels.progress import estimated_left_waiting, start
from queuetune.simulator.kernels.runs import simulate
from queuetune.simulator.kernels.state import NO_JOB, Array, World, record
from queuetune.simulator.model.sites.site_rules import MOST_PARTITIONS_OF_A_JOB

# By profile. `tier` is so large a number of points that nothing else outweighs it.
STANDING = record(
    tier=np.float64,
    points=np.float64,
    association=np.int32,
    partition=np.int32,
    choice=np.int32,  # which of its jobs' partitions that is, from 0
    next_partition=np.int32,  # the profile of the same jobs in their next one
)
NO_PROFILE = -1
WAITING = record(eligible=np.float64, next=np.int64)
BATCH = record(
    head=np.int32,
    tail=np.int32,
    profile=np.int32,
    length=np.float64,
    hopeful=np.bool_,  # in a pass: its head may still start
    unplanned=np.bool_,  # in a pass: none of its jobs will get a reservation
)
# In a pass: a batch's next job. The lowest rank goes first, and then the lowest `job`.
TURN = record(rank=np.float64, job=np.int64, row=np.int32, batch=np.int32)
# What came of a job's try to preempt others.
BLOCKED, PENDING, EVICTED = range(3)
PASS = record(
    turns=np.int64,
    hopeful=np.int64,
    blocked=np.int64,  # jobs that were tried and did not start
    planned=np.int64,  # of those, how many have had their chance of a reservation
)
# Looking further back for a job's batch would cost more than a batch too many does.
_BATCHES_SEARCHED = 48


class Slurm(NamedTuple):
    standings: Array
    billing: Array
    """By layout."""
    preemption: Any
    queue_points: Array
    age_weight: float
    max_age: float
    fair_share_weight: float
    by_area: bool
    """The order of saf takes the place of priorities."""
    tree: FairTree
    backfills: bool
    reservations: int
    window: float
    depth: int
    partitions: int
    timetable: Timetable
    """Scratch, as are the rest."""
    walk: Any
    turns: Array
    """A heap."""
    blocked: Array
    """The batch of each blocked job."""
    reserved: Array
    """By partition."""


@entry
def simulate_slurm(real: World, predicted: World, informed: World, bookmark: World) -> None:
    simulate(real, predicted, informed, bookmark)


@hook("scheduler")
def place_in_line(w: World, job: int) -> int:
    """Of jobs with one priority, the lowest goes first."""
    return job


@hook("scheduler")
def may_make_room(w: World, profile: int) -> bool:
    """Whether it is worth trying `make_room` for such a job."""
    return False


@hook("scheduler")
def make_room(w: World, job: int, index: int) -> int:
    """Preempt others for a job of this batch that does not fit."""
    return BLOCKED


@implements(enqueue, Slurm)
def _enqueue(w: World, job: int, since: float) -> None:
    w.by_job[job].eligible, w.by_job[job].next = since, NO_JOB
    count, profile, length = w.clock.listed, w.jobs.profile[job], estimated_left_waiting(w, job)
    first = count
    for index in range(count - 1, max(count - _BATCHES_SEARCHED, 0) - 1, -1):
        batch = w.listed[index]
        if (batch.profile, batch.length) == (profile, length) and _always_behind(
            w, job, batch.tail
        ):
            w.by_job[batch.tail].next, first = job, index
            break
    while profile != NO_PROFILE:
        batch = w.listed[first]
        if first == w.clock.listed:
            batch.head, batch.profile, batch.length = job, profile, length
            w.clock.listed += 1
        batch.tail = job
        first, profile = first + 1, w.scheduler.standings[profile].next_partition


@inline
def _always_behind(w: World, job: int, other: int) -> bool:
    jobs = w.jobs
    given, other_given = jobs.priority[job], jobs.priority[other]
    return bool(
        jobs.estimate[job] == jobs.estimate[other]
        and jobs.queue[job] == jobs.queue[other]
        and job > other
        and place_in_line(w, job) > place_in_line(w, other)
        and w.by_job[job].eligible >= w.by_job[other].eligible
        and (given <= other_given or (math.isnan(given) and math.isnan(other_given)))
    )


@implements(started, Slurm)
def _started(w: World, job: int) -> None:
    charge_job(w, job, 1)


@implements(stopped, Slurm)
def _stopped(w: World, job: int) -> None:
    charge_job(w, job, -1)


@inline
def charge_job(w: World, job: int, jobs: int) -> None:
    slurm = w.scheduler
    if slurm.fair_share_weight > 0:
        association = slurm.standings[running_profile(w, job)].association
        charge(w, slurm.tree, w.own, association, slurm.billing[w.progress[job].layout], jobs)


@implements(may_disturb, Slurm)
def _may_disturb(w: World, job: int) -> bool:
    return False


@implements(decide, Slurm)
def _decide(w: World) -> None:
    make_pass(w)
    if has_reservations(w):
        w.clock.alarm = next_reservation_end(w)


@inline
def make_pass(w: World) -> bool:
    """Say whether it was cut short by an eviction."""
    slurm, evicted = w.scheduler, False
    if w.clock.listed > 0 and w.occupancy.opened[0] > 0:
        begin(w, slurm.timetable)
        _list_turns(w)
        if slurm.walk.hopeful > 0:
            _order_turns(w)
            evicted = _take_turns(w)
            _drop_empty_batches(w)
        clear(w, slurm.timetable)
    return evicted


@inline
def _has_hope(w: World, profile: int, length: float) -> bool:
    return may_make_room(w, profile) or fits_now(w, w.scheduler.timetable, profile, length)


@inline
def _list_turns(w: World) -> None:
    """Every batch that no cap stops gets a turn. It is hopeful if there is room for its head."""
    slurm, turns, hopeful = w.scheduler, 0, 0
    profile, allowed, fits = NO_PROFILE, False, False
    # Only advance reservations make room depend on a job's length at the start of a pass.
    timeless = not has_reservations(w)
    for index in range(w.clock.listed):
        batch = w.listed[index]
        if batch.profile != profile or not timeless:
            profile = batch.profile
            allowed = within_caps(w, profile)
            fits = allowed and _has_hope(w, profile, batch.length)
        free = allowed and not over_share(w, batch.head)
        batch.hopeful, batch.unplanned = free and fits, False
        slurm.turns[turns].row, slurm.turns[turns].batch = batch.head, index
        turns += free
        hopeful += batch.hopeful
    walk = slurm.walk
    walk.turns, walk.hopeful, walk.blocked, walk.planned = turns, hopeful, 0, 0
    w.records.tally.effort += w.clock.listed // 2


@inline
def _order_turns(w: World) -> None:
    slurm, count = w.scheduler, w.scheduler.walk.turns
    if count > 1:
        if slurm.fair_share_weight > 0:
            rank_users(w, slurm.tree, w.own)
        for place in range(count):
            _rank_turn(w, place)
        for place in range(count // 2 - 1, -1, -1):
            sift_down(slurm.turns, place, count)
        w.records.tally.effort += count
    for partition in range(slurm.partitions):
        slurm.reserved[partition] = 0


@inline
def _rank_turn(w: World, place: int) -> None:
    turn = w.scheduler.turns[place]
    standing = w.scheduler.standings[w.listed[turn.batch].profile]
    turn.rank = _rank(w, turn.row, standing)
    turn.job = place_in_line(w, turn.row) * MOST_PARTITIONS_OF_A_JOB + standing.choice


@inline
def _rank(w: World, job: int, standing: Any) -> float:
    if w.scheduler.by_area:
        return area_rank(w, job)
    slurm, priority = w.scheduler, w.jobs.priority[job]
    if math.isnan(priority):
        age = max(last_tick(w, slurm.tree) - w.by_job[job].eligible, 0.0)
        users = slurm.tree.associations[0].users
        points = standing.points + slurm.age_weight * min(age / slurm.max_age, 1.0)
        if slurm.fair_share_weight > 0:
            ahead = users_ahead(w, slurm.tree, w.own, standing.association)
            points += slurm.fair_share_weight * (users - ahead) / users
        # A sum that is whole on paper must not be cut to the number below.
        priority = np.floor(points * (1 + 1e-13)) + slurm.queue_points[w.jobs.queue[job]]
    return -float(standing.tier + priority)


@kernel
def _take_turns(w: World) -> bool:
    slurm, walk, tried = w.scheduler, w.scheduler.walk, 0
    # Whether room has shrunk since the hopeful batches were last reviewed.
    shrunk = False
    while walk.hopeful > 0 and tried < slurm.depth and w.occupancy.opened[0] > 0:
        index, job = slurm.turns[0].batch, slurm.turns[0].row
        batch = w.listed[index]
        w.records.tally.effort += 2
        if batch.head == NO_JOB or job < batch.head:
            # It has started in another partition.
            _end_turn(w, batch.head)
            continue
        if over_share(w, job) or not within_caps(w, batch.profile):
            _give_up(w, index)
            _end_turn(w, NO_JOB)
            continue
        tried += 1
        if batch.hopeful and _fits_around_reservations(w, index):
            _start_head(w, index)
            _end_turn(w, batch.head)
            shrunk = True
            continue
        outcome = make_room(w, job, index) if batch.hopeful else BLOCKED
        if outcome == EVICTED:
            if job == batch.head and fits_now(w, slurm.timetable, batch.profile, batch.length):
                _start_head(w, index)
            return True
        shrunk |= batch.hopeful
        if outcome == PENDING and slurm.backfills:
            if w.by_job[job].next == NO_JOB:
                _give_up(w, index)
            _end_turn(w, w.by_job[job].next)
            continue
        _give_up(w, index)
        if not slurm.backfills:
            close_nodes(w, slurm.timetable, batch.profile)
            _end_turn(w, NO_JOB)
            _review_hopes(w)
            continue
        slurm.blocked[walk.blocked] = index
        walk.blocked += 1
        # Where the line is within the depth, a job that gets no reservation has no effect at all.
        idle = batch.unplanned and w.clock.unfinished - w.clock.running + tried <= slurm.depth
        _end_turn(w, NO_JOB if idle else w.by_job[job].next)
        # The first reservations are the likeliest to end all hopes, and so to spare a long walk.
        if walk.blocked & (walk.blocked - 1) == 0 and walk.hopeful > 0:
            shrunk |= plan_blocked(w)
        if shrunk:
            _review_hopes(w)
            shrunk = False
    return False


@inline
def plan_blocked(w: World) -> bool:
    """Say whether any job got a reservation."""
    reserved = False
    while w.scheduler.walk.planned < w.scheduler.walk.blocked:
        reserved |= _plan_next(w)
    return reserved


@inline
def _fits_around_reservations(w: World, index: int) -> bool:
    slurm, batch = w.scheduler, w.listed[index]
    while fits_now(w, slurm.timetable, batch.profile, batch.length):
        reserved = False
        while not reserved and slurm.walk.planned < slurm.walk.blocked:
            reserved = _plan_next(w)
        if not reserved:
            return True
    return False


@kernel
def _plan_next(w: World) -> bool:
    """Give the next blocked job its reservation, and say whether it got one."""
    slurm = w.scheduler
    batch = w.listed[slurm.blocked[slurm.walk.planned]]
    slurm.walk.planned += 1
    partition = slurm.standings[batch.profile].partition
    if not batch.unplanned and slurm.reserved[partition] < slurm.reservations:
        latest = w.clock.now + slurm.window
        if reserve(w, slurm.timetable, batch.profile, batch.length, latest):
            slurm.reserved[partition] += 1
            return True
    batch.unplanned = True
    return False


@kernel
def _review_hopes(w: World) -> None:
    slurm = w.scheduler
    for place in range(slurm.walk.turns):
        index = slurm.turns[place].batch
        batch = w.listed[index]
        if batch.hopeful and not _has_hope(w, batch.profile, batch.length):
            _give_up(w, index)
    w.records.tally.effort += slurm.walk.turns // 4


@inline
def _give_up(w: World, index: int) -> None:
    """Room only shrinks during a pass, so no later job of the batch can start either."""
    w.scheduler.walk.hopeful -= w.listed[index].hopeful
    w.listed[index].hopeful = False


@inline
def _start_head(w: World, index: int) -> None:
    job, standings = w.listed[index].head, w.scheduler.standings
    start(w, job, w.jobs.gpus[job])
    note_start(w, w.scheduler.timetable, job)
    index -= standings[w.listed[index].profile].choice
    profile = w.listed[index].profile
    while profile != NO_PROFILE:
        w.listed[index].head = w.by_job[job].next
        if w.listed[index].head == NO_JOB:
            _give_up(w, index)
        index, profile = index + 1, standings[profile].next_partition


@kernel
def _end_turn(w: World, following: int) -> None:
    """Put the batch's next job in place of the first turn, or drop the batch from the pass."""
    turns, walk = w.scheduler.turns, w.scheduler.walk
    if following == NO_JOB:
        walk.turns -= 1
        move(turns, 0, turns, walk.turns, 1)
    else:
        turns[0].row = following
        if walk.turns > 1:
            _rank_turn(w, 0)
    if walk.turns > 1:
        sift_down(turns, 0, walk.turns)


@inline
def _drop_empty_batches(w: World) -> None:
    kept = 0
    for index in range(w.clock.listed):
        if w.listed[index].head != NO_JOB:
            move(w.listed, kept, w.listed, index, 1)
            kept += 1
    w.clock.listed = kept
