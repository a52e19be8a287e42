"""Kueue's scheduling cycles, which are run until nothing changes.

In each, every ClusterQueue nominates one head, and the heads are then served in order.
"""

import numpy as np

from queuetune.simulator.compiling.compiler import entry, implements, inline, kernel
from queuetune.simulator.compiling.pointers import CHECKED, move
from queuetune.simulator.kernels.capacity.pool import free_gpus, held_by_cap, runs_on
from queuetune.simulator.kernels.hooks import decide, hides_newcomer, may_disturb, started, stopped
from queuetune.simulator.kernels.lines import enqueue, out_of_reach
from queuetune.simulator.kernels.policies.kueue.quotas import (
    ANY,
    NEVER,
    NO_QUOTA,
    Kueue,
    borrowing,
    charge,
    contested,
    drawn,
    fits,
    lacking,
    quota_for,
    room,
    share,
    share_with,
    use,
)
from queuetune.simulator.kernels.policies.kueue.victims import choose_victims
from queuetune.simulator.kernels.policies.teams import (
    NO_BATCH,
    PARTS,
    add_to_batch,
    batch_of,
    below,
    like_batch,
    parts_of,
    priority_of,
    take_from_batch,
    team_of,
)
from queuetune.simulator.kernels.progress import preempt, start
from queuetune.simulator.kernels.runs import simulate
from queuetune.simulator.kernels.state import NO_JOB, World, record

# Queues can evict one another for ever, in no time at all.
MOST_EVICTION_ROUNDS = 32

KUEUE_JOB = record(
    next=np.int32,
    quota=np.int32,  # the one that it runs under
    leaving=np.bool_,  # it has been told to stop
    chosen=np.bool_,  # as a victim, for the moment
)
# By team, in one cycle. `scanner` and `scan_from` last for a decision.
HEAD = record(
    job=np.int64,
    priority=np.float64,
    quota=np.int64,
    fits=np.bool_,
    borrows=np.bool_,
    evicting=np.bool_,
    share=np.float64,
    first_victim=np.int64,
    victims=np.int64,
    reserves=np.bool_,
    scanner=np.int64,  # a head that lost its GPUs to an earlier one
    scan_from=np.int64,  # the flavour that it tries next
)
DECISION = record(
    rounds=np.int64,
    leaving=np.int64,
    victims=np.int64,
    admitting=np.int64,  # the quota of the job that is being started
)


@entry
def simulate_kueue(real: World, predicted: World, informed: World, bookmark: World) -> None:
    simulate(real, predicted, informed, bookmark)


@implements(enqueue, Kueue)
def _enqueue(w: World, job: int, since: float) -> None:
    _join_line(w, job)


@kernel
def _join_line(w: World, job: int) -> None:
    like = like_batch(w, job, 0)
    add_to_batch(w, job, like != NO_BATCH and w.listed[like].aside)


@implements(hides_newcomer, Kueue)
def _hides_newcomer(w: World, job: int) -> bool:
    in_order = w.scheduler.pooled and w.scheduler.teams[0].strict and not w.rules.capped
    return in_order and out_of_reach(w, job, w.rules.gpus if w.scheduler.reclaim else free_gpus(w))


@implements(started, Kueue)
def _started(w: World, job: int) -> None:
    state, quota = w.by_job[job], w.scheduler.decision.admitting
    state.quota = _likely_quota(w, job) if quota == NO_QUOTA else quota
    state.leaving = state.chosen = False
    charge(w, job, state.quota, 1)


@kernel
def _likely_quota(w: World, job: int) -> int:
    """For a job that a live cluster was running already."""
    team, best, best_merit = w.scheduler.teams[team_of(w, job)], NO_QUOTA, -1
    for place in range(team.quotas):
        index = team.first_quota + place
        merit = 4 * _may_use(w, job, place) + (lacking(w, job, index) == 0)
        merit += 2 * runs_on(w, job, w.scheduler.quotas[index].gpu_type)
        if merit > best_merit:
            best, best_merit = index, merit
    return best


@implements(stopped, Kueue)
def _stopped(w: World, job: int) -> None:
    charge(w, job, w.by_job[job].quota, -1)
    w.own.freed[0] = True


@implements(may_disturb, Kueue)
def _may_disturb(w: World, job: int) -> bool:
    return bool(w.scheduler.reclaim)


@implements(decide, Kueue)
def _decide(w: World) -> None:
    kueue, decision = w.scheduler, w.scheduler.decision
    decision.rounds = 0
    for team in range(kueue.team_count):
        kueue.heads[team].scanner = NO_JOB
    while w.clock.listed > 0:
        idle = 0
        while idle < kueue.flavours and _find_heads(w):
            idle = 0 if _cycle(w) else idle + 1
        if decision.leaving > 0:
            _release_victims(w)
        elif not (w.own.freed[0] and _unpark(w)):
            break
    w.own.freed[0] = False


@inline
def _unpark(w: World) -> bool:
    """Says whether more cycles could change anything."""
    w.own.freed[0], any_parked = False, False
    for index in range(w.clock.listed):
        any_parked |= w.listed[index].aside
        w.listed[index].aside = False
    return any_parked or w.scheduler.flavours > 1


@inline
def _find_heads(w: World) -> bool:
    """False if none can start or evict. The jobs that cycles would then park are parked at once."""
    kueue, hopeful, free = w.scheduler, False, free_gpus(w) + w.rules.slack
    for team in range(kueue.team_count):
        kueue.heads[team].job = NO_JOB
    for index in range(w.clock.listed):
        batch = w.listed[index]
        if batch.aside or held_by_cap(w, batch.head):
            continue
        head = kueue.heads[batch.team]
        hopeful |= kueue.reclaim or (batch.gpus <= free and not kueue.teams[batch.team].strict)
        if head.job == NO_JOB or (batch.priority, head.job) > (head.priority, batch.head):
            head.job, head.priority = batch.head, batch.priority
    for team in range(kueue.team_count):
        head, sticky = kueue.heads[team], w.own.sticky[team]
        if sticky != NO_JOB and batch_of(w, sticky, False) != NO_BATCH:
            head.job = head.job if held_by_cap(w, sticky) else sticky
        hopeful |= head.job != NO_JOB and w.jobs.gpus[head.job] <= free
    w.records.tally.effort += 1 + (w.clock.listed + kueue.team_count) // 6
    for index in range(0 if hopeful else w.clock.listed):
        batch = w.listed[index]
        kueue.heads[batch.team].scanner = NO_JOB
        if not (batch.aside or kueue.teams[batch.team].strict or held_by_cap(w, batch.head)):
            _park(w, index)
    return hopeful


@inline
def _park(w: World, index: int) -> None:
    """A batch, and those that differ from it only in their caps."""
    w.listed[index].aside, split = True, w.scheduler.throttled or w.rules.capped
    like = like_batch(w, w.listed[index].head, 0) if split else NO_BATCH
    while like != NO_BATCH:
        w.listed[like].aside = True
        like = like_batch(w, w.listed[index].head, like + 1)


@inline
def _cycle(w: World) -> bool:
    """Says whether anything changed."""
    kueue, count, changed = w.scheduler, 0, False
    kueue.decision.victims = 0
    for team in range(kueue.team_count):
        if kueue.heads[team].job != NO_JOB:
            _nominate(w, team)
            place = count
            while place > 0 and _goes_before(w, team, kueue.order[place - 1]):
                kueue.order[place] = kueue.order[place - 1]
                place -= 1
            kueue.order[place] = team
            w.records.tally.effort += 2 + (count - place) // 4
            count += 1
    for place in range(count):
        changed |= _serve(w, kueue.order[place])
    # What heads reserved, and what their victims will free, counts for one cycle.
    for place in range(count):
        head = kueue.heads[kueue.order[place]]
        if head.reserves:
            _end_reservation(w, kueue.order[place])
        if head.evicting:
            _count_victims_gone(w, kueue.order[place], -1)
    return changed


@inline
def _may_use(w: World, job: int, place: int) -> bool:
    return bool(w.scheduler.wants[w.jobs.profile[job]].quotas >> place & 1)


@inline
def _nominate(w: World, number: int) -> None:
    """Choose the head's flavour, and its victims if it needs any."""
    kueue, team, head = w.scheduler, w.scheduler.teams[number], w.scheduler.heads[number]
    job, best_merit = head.job, -1
    first = head.scan_from if head.scanner == job else 0
    head.scanner, head.priority, head.quota = NO_JOB, priority_of(w, job), NO_QUOTA
    head.fits = head.borrows = head.evicting = head.reserves = False
    head.first_victim, head.victims = kueue.decision.victims, 0
    evicts_to_borrow = team.reclaim_to_borrow or (kueue.fair_sharing and team.reclaim != NEVER)
    for place in range(first, team.quotas):
        index, victims = team.first_quota + place, 0
        if not _may_use(w, job, place):
            continue
        fitting, borrows = fits(w, job, index), borrowing(w, job, index) > 0
        if not fitting and not evicts_to_borrow and _beyond_nominal(w, job, index):
            continue
        if not fitting and kueue.reclaim and _may_still_evict(w):
            victims, borrows = choose_victims(w, job, index)
        borrows &= team.in_cohort
        settled = fitting or (victims > 0 and not team.avoid_preempting)
        settled &= not (borrows and team.avoid_borrowing)
        merit = _merit(w, number, fitting, victims, borrows)
        if settled or merit > best_merit:
            best_merit, head.quota, head.victims = merit, index, victims
            head.fits, head.borrows = fitting, borrows
            if victims > 0:
                move(kueue.victims, head.first_victim, w.scratch.chosen, 0, victims)
        if settled:
            head.scanner, head.scan_from = job, (place + 1) % team.quotas
            break
    kueue.decision.victims += head.victims
    head.share = share(w, number) if kueue.fair_sharing else 0.0
    if kueue.fair_sharing and head.quota != NO_QUOTA:
        head.borrows = borrowing(w, job, head.quota) > 0
        head.share = share_with(w, job, head.quota, 1)


@inline
def _beyond_nominal(w: World, job: int, index: int) -> bool:
    """Whether it asks for more than the whole nominal quota, in a part that it lacks."""
    parts, beyond = contested(w, job, index), False
    for part in range(parts_of(w)):
        if parts >> part & 1:
            nominal = w.scheduler.quotas[quota_for(w, index, part)].nominal
            beyond |= drawn(w, job, index, part) > nominal
    return beyond


@inline
def _may_still_evict(w: World) -> bool:
    decision = w.scheduler.decision
    has_room = decision.victims + w.clock.running <= w.scheduler.victim_room
    return bool(has_room and decision.rounds < MOST_EVICTION_ROUNDS)


@inline
def _merit(w: World, team: int, fitting: bool, victims: int, borrows: bool) -> int:
    """To fit is better than to evict for it, and others are evicted rather than the team's own."""
    ease = 2 if fitting else min(victims, 1)
    for place in range(victims):
        ease *= team_of(w, w.scratch.chosen[place]) != team
    viable, unborrowed = 8 * (fitting or victims > 0), 0 if borrows else 1
    if w.scheduler.teams[team].prefers_borrowing:
        return viable + 2 * ease + unborrowed
    return viable + 3 * unborrowed + ease


@inline
def _goes_before(w: World, team: int, other_team: int) -> bool:
    head, other = w.scheduler.heads[team], w.scheduler.heads[other_team]
    if head.borrows != other.borrows:
        return bool(other.borrows)
    if below(head.share, other.share) or below(other.share, head.share):
        return bool(head.share < other.share)
    return bool((head.priority, other.job) > (other.priority, head.job))


@inline
def _serve(w: World, number: int) -> bool:
    kueue, team, head = w.scheduler, w.scheduler.teams[number], w.scheduler.heads[number]
    job = head.job
    if head.victims > 0:
        return _evict_for(w, number)
    if not head.fits:
        if head.quota != NO_QUOTA and team.reclaim != ANY:
            _reserve(w, number)
        if not team.strict:
            _park(w, batch_of(w, job, False))
        return not team.strict
    if held_by_cap(w, job) or not fits(w, job, head.quota):
        return False
    take_from_batch(w, batch_of(w, job, False), job)
    kueue.decision.admitting = head.quota
    start(w, job, w.jobs.gpus[job])
    kueue.decision.admitting, head.scanner = NO_QUOTA, NO_JOB
    for part in range(parts_of(w) if CHECKED else 0):
        if drawn(w, job, head.quota, part) > 0 and room(w, quota_for(w, head.quota, part)) < 0:
            raise AssertionError("a queue uses more than its quota")
    if w.own.sticky[number] == job:
        w.own.sticky[number] = NO_JOB
    return True


@inline
def _reserve(w: World, number: int) -> None:
    """What the head needs, within its queue's ceilings."""
    kueue, head = w.scheduler, w.scheduler.heads[number]
    head.reserves = True
    for part in range(parts_of(w)):
        index, amount = quota_for(w, head.quota, part), drawn(w, head.job, head.quota, part)
        if amount > 0:
            amount = min(amount, kueue.quotas[index].ceiling - w.own.used[index])
            use(w, index, amount)
        kueue.reserved[number * PARTS + part] = amount


@inline
def _end_reservation(w: World, number: int) -> None:
    for part in range(parts_of(w)):
        amount = w.scheduler.reserved[number * PARTS + part]
        if amount != 0:
            use(w, quota_for(w, w.scheduler.heads[number].quota, part), -amount)


@kernel
def _evict_for(w: World, number: int) -> bool:
    kueue, head = w.scheduler, w.scheduler.heads[number]
    first, stop = head.first_victim, head.first_victim + head.victims
    for place in range(first, stop):
        if w.by_job[kueue.victims[place]].chosen:
            return False
    _count_victims_gone(w, number, 1)
    if lacking(w, head.job, head.quota) > 0:
        _count_victims_gone(w, number, -1)
        return False
    head.evicting, head.scanner = True, NO_JOB
    _reserve(w, number)
    if not kueue.teams[number].strict:
        w.own.sticky[number] = head.job
    leaving = kueue.decision.leaving
    for place in range(first, stop):
        victim = kueue.victims[place]
        if not w.by_job[victim].leaving:
            w.by_job[victim].leaving, kueue.leaving[kueue.decision.leaving] = True, victim
            kueue.decision.leaving += 1
    return bool(kueue.decision.leaving > leaving)


@kernel
def _count_victims_gone(w: World, number: int, sign: int) -> None:
    head = w.scheduler.heads[number]
    for place in range(head.first_victim, head.first_victim + head.victims):
        victim = w.scheduler.victims[place]
        w.by_job[victim].chosen = sign > 0
        charge(w, victim, w.by_job[victim].quota, -sign)


@kernel
def _release_victims(w: World) -> None:
    decision, now = w.scheduler.decision, w.clock.now
    for place in range(decision.leaving):
        victim = w.scheduler.leaving[place]
        preempt(w, victim)
        _join_line(w, victim)
        if w.real and w.progress[victim].resumed_at == now:
            # Kueue records even a run of no length.
            w.records.start[victim] = min(w.records.start[victim], now)
            w.records.preemptions[victim] += 1
    decision.leaving = 0
    decision.rounds += 1
