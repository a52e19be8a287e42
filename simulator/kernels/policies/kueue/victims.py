"""Whom Kueue evicts for a head that does not fit.

Candidates stand in `scratch.job`, and the victims among them in `scratch.chosen`.
"""

from queuetune.simulator.compiling.compiler import inline, kernel
from queuetune.simulator.compiling.pointers import move
from queuetune.simulator.kernels.policies.kueue.quotas import (
    ANY,
    LOWER_OR_NEWER,
    NEVER,
    borrows,
    fits,
    lift,
    share,
    share_with,
)
from queuetune.simulator.kernels.policies.teams import (
    below,
    evicted_before,
    priority_of,
    team_of,
    units_of,
)
from queuetune.simulator.kernels.state import World

# What has become of a candidate, in `scratch.key`.
_UNTRIED, _SPARED, _DONE = 0.0, 1.0, 2.0
_NOBODY = -1


@kernel
def choose_victims(w: World, job: int, quota: int) -> tuple[int, bool]:
    """How many there are, and whether the job would still borrow once they have gone."""
    candidates, count, may_borrow = _list_candidates(w, job, quota), 0, True
    if candidates > 0 and w.scheduler.fair_sharing:
        count = _by_fair_share(w, job, quota, candidates)
    elif candidates > 0:
        count, may_borrow = _by_quota(w, job, quota, candidates)
    chosen = w.scratch.chosen
    for place in range(count - 2, -1, -1):
        lift(w, chosen[place], -1)
        if _has_room(w, job, quota, may_borrow):
            count -= 1
            move(chosen, place, chosen, place + 1, count - place)
        else:
            lift(w, chosen[place], 1)
    borrowing = borrows(w, quota, units_of(w, job))
    _put_back(w, count)
    return count, borrowing


@kernel
def _list_candidates(w: World, job: int, quota: int) -> int:
    kueue, units, count = w.scheduler, units_of(w, job), 0
    team, stock = kueue.teams[team_of(w, job)], kueue.quotas[quota].stock
    # Under fair sharing, a borrower takes only from those who borrow more than it will.
    modest = kueue.fair_sharing and team.preempt == NEVER and borrows(w, quota, units)
    least = share_with(w, quota, units) if modest else 0.0
    anyone = False
    for index in range(kueue.quota_count):
        other = kueue.quotas[index]
        lends = other.stock == stock and borrows(w, index, 0) and least < share(w, other.team)
        rule = team.preempt if index == quota else team.reclaim if lends else NEVER
        kueue.eviction_rule[index] = rule
        anyone |= rule != NEVER
    w.records.tally.effort += 1 + kueue.quota_count // 4 + anyone * w.clock.running // 2
    for slot in range(w.clock.running if anyone else 0):
        rival = w.running[slot]
        if _allows(w, kueue.eviction_rule[w.by_job[rival].quota], job, rival):
            w.scratch.job[count] = rival
            count += 1
    _sort_candidates(w, quota, count)
    return count


@inline
def _allows(w: World, rule: int, job: int, rival: int) -> bool:
    if rule in (NEVER, ANY):
        return rule == ANY
    priority, rival_priority = priority_of(w, job), priority_of(w, rival)
    newer = rule == LOWER_OR_NEWER and w.jobs.release[rival] > w.jobs.release[job]
    return bool(rival_priority < priority or (rival_priority == priority and newer))


@inline
def _sort_candidates(w: World, quota: int, count: int) -> None:
    """By Shell's method, which needs no memory."""
    jobs, gap = w.scratch.job, count
    while gap > 1:
        gap = (gap + 1) // 3
        for source in range(gap, count):
            job, place = jobs[source], source
            while place >= gap and _goes_first(w, quota, job, jobs[place - gap]):
                jobs[place] = jobs[place - gap]
                place -= gap
            jobs[place] = job
        w.records.tally.effort += count


@inline
def _goes_first(w: World, quota: int, job: int, other: int) -> bool:
    """Those that are leaving anyway, then those of other queues."""
    state, other_state = w.by_job[job], w.by_job[other]
    if state.leaving != other_state.leaving:
        return bool(state.leaving)
    if (state.quota == quota) != (other_state.quota == quota):
        return bool(other_state.quota == quota)
    return evicted_before(w, job, other)


@inline
def _by_quota(w: World, job: int, quota: int, candidates: int) -> tuple[int, bool]:
    """The victims are left lifted. Also says whether they were chosen for a job that may borrow."""
    entitled = not borrows(w, quota, units_of(w, job))
    only_own = True
    for place in range(candidates):
        only_own &= w.by_job[w.scratch.job[place]].quota == quota
    eager = w.scheduler.teams[team_of(w, job)].reclaim_to_borrow or entitled
    has_unused = not borrows(w, quota, 1)
    may_borrow = only_own or eager or not has_unused
    for _ in range(1 if only_own or not (eager or has_unused) else 2):
        count = _take_in_order(w, job, quota, candidates, may_borrow)
        if count > 0:
            return count, may_borrow
        may_borrow = not may_borrow
    return 0, True


@inline
def _take_in_order(w: World, job: int, quota: int, candidates: int, may_borrow: bool) -> int:
    team, count = w.scheduler.teams[team_of(w, job)], 0
    unconditional = not (may_borrow and borrows(w, quota, units_of(w, job)))
    for place in range(candidates):
        rival = w.scratch.job[place]
        held, priority = w.by_job[rival].quota, priority_of(w, rival)
        low = priority < priority_of(w, job) and priority <= team.reclaim_to_borrow_up_to
        yields = unconditional or (team.reclaim_to_borrow and low)
        if held == quota or (yields and borrows(w, held, 0)):
            count = _choose(w, place, count)
            if _has_room(w, job, quota, may_borrow):
                return count
    _put_back(w, count)
    return 0


@inline
def _by_fair_share(w: World, job: int, quota: int, candidates: int) -> int:
    """The victims are left lifted."""
    kueue, jobs, fates, units = w.scheduler, w.scratch.job, w.scratch.key, units_of(w, job)
    entitled, count = not borrows(w, quota, units), 0
    for place in range(candidates):
        fates[place] = _UNTRIED
    for rule in range(1 + kueue.second_share_rule):
        fate = _SPARED if rule else _UNTRIED
        first = _of_greatest_share(w, quota, units, candidates, fate)
        while first != _NOBODY:
            held = w.by_job[jobs[first]].quota
            # By the first rule, a queue's candidates are tried until one passes. By the second,
            # it gives up one at most.
            for place in range(first, candidates):
                if fates[place] != fate or w.by_job[jobs[place]].quota != held:
                    continue
                claim = share_with(w, quota, units)
                if fate == _UNTRIED and kueue.by_final_share:
                    fair = not below(share_with(w, held, -units_of(w, jobs[place])), claim)
                else:
                    fair = below(claim, share(w, kueue.quotas[held].team))
                fates[place] = _SPARED if fate == _UNTRIED else _DONE
                if (fair or entitled or held == quota) and (fate == _UNTRIED or place == first):
                    fates[place], count = _DONE, _choose(w, place, count)
                    if fits(w, job, quota):
                        return count
                    if fate == _UNTRIED:
                        break
            first = _of_greatest_share(w, quota, units, candidates, fate)
    _put_back(w, count)
    return 0


@kernel
def _of_greatest_share(w: World, quota: int, units: int, candidates: int, fate: float) -> int:
    """The place of the first such candidate in the queue that borrows most."""
    best, greatest = _NOBODY, 0.0
    for place in range(candidates):
        if w.scratch.key[place] == fate:
            held = w.by_job[w.scratch.job[place]].quota
            its_share = share_with(w, held, units if held == quota else 0)
            if (held == quota or its_share > 0) and (best == _NOBODY or below(greatest, its_share)):
                best, greatest = place, its_share
    w.records.tally.effort += candidates // 2
    return best


@inline
def _choose(w: World, place: int, count: int) -> int:
    w.scratch.chosen[count] = w.scratch.job[place]
    lift(w, w.scratch.job[place], 1)
    return count + 1


@inline
def _has_room(w: World, job: int, quota: int, may_borrow: bool) -> bool:
    return (may_borrow or not borrows(w, quota, units_of(w, job))) and fits(w, job, quota)


@kernel
def _put_back(w: World, count: int) -> None:
    for place in range(count):
        lift(w, w.scratch.chosen[place], -1)
