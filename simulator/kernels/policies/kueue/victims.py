"""Whom Kueue evicts for a head that does not fit.

Candidates stand in `scratch.job`, and the victims among them in `scratch.chosen`.
"""

from queuetune.simulator.compiling.compiler import implements, inline, kernel
from queuetune.simulator.kernels.policies.kueue.quotas import (
    ANY,
    LOWER_OR_NEWER,
    NEVER,
    Kueue,
    borrows,
    fits,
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
from queuetune.simulator.kernels.policies.victims import (
    has_room,
    lift_victims,
    next_victim,
    put_back,
)
from queuetune.simulator.kernels.state import NO_JOB, World

# What has become of a candidate, in `scratch.key`.
_UNTRIED, _SPARED, _DONE = 0.0, 1.0, 2.0
_NOBODY = -1

_Case = tuple[int, int, bool, bool]
"""The job's quota, the number of candidates, whether it may borrow, and whether it need not."""


@kernel
def choose_victims(w: World, job: int, quota: int) -> tuple[int, bool]:
    """How many there are, and whether the job would still borrow once they have gone."""
    candidates, count, units = _list_candidates(w, job, quota), 0, units_of(w, job)
    entitled, has_unused = not borrows(w, quota, units), not borrows(w, quota, 1)
    eager = w.scheduler.teams[team_of(w, job)].reclaim_to_borrow or entitled
    only_own = True
    for place in range(candidates):
        only_own &= w.by_job[w.scratch.job[place]].quota == quota
    plain = w.scheduler.fair_sharing or only_own or not (eager or has_unused)
    may_borrow = plain or eager
    # Kueue otherwise tries once as a borrower, and once as a job that must stay within its quota.
    for _ in range(0 if candidates == 0 else 1 if plain else 2):
        for place in range(candidates):
            w.scratch.key[place] = _UNTRIED
        count = lift_victims(w, job, (quota, candidates, may_borrow, entitled), True)
        if count > 0:
            break
        may_borrow = not may_borrow
    borrowing = borrows(w, quota, units)
    put_back(w, count)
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


@implements(next_victim, Kueue)
def _next_victim(w: World, job: int, case: _Case) -> int:
    place = _by_fair_share(w, job, case) if w.scheduler.fair_sharing else _by_quota(w, job, case)
    return NO_JOB if place == _NOBODY else int(w.scratch.job[place])


@implements(has_room, Kueue)
def _has_room(w: World, job: int, case: _Case) -> bool:
    quota, _, may_borrow, _ = case
    return (may_borrow or not borrows(w, quota, units_of(w, job))) and fits(w, job, quota)


@inline
def _by_quota(w: World, job: int, case: _Case) -> int:
    quota, candidates, may_borrow, entitled = case
    team = w.scheduler.teams[team_of(w, job)]
    for place in range(candidates):
        if w.scratch.key[place] == _UNTRIED:
            w.scratch.key[place], rival = _DONE, w.scratch.job[place]
            held, priority = w.by_job[rival].quota, priority_of(w, rival)
            low = priority < priority_of(w, job) and priority <= team.reclaim_to_borrow_up_to
            yields = entitled or not may_borrow or (team.reclaim_to_borrow and low)
            if held == quota or (yields and borrows(w, held, 0)):
                return place
    return _NOBODY


@inline
def _by_fair_share(w: World, job: int, case: _Case) -> int:
    quota, candidates, _, entitled = case
    kueue, jobs, fates, units = w.scheduler, w.scratch.job, w.scratch.key, units_of(w, job)
    for rule in range(1 + kueue.second_share_rule):
        fate = _SPARED if rule else _UNTRIED
        first = _of_greatest_share(w, quota, units, candidates, fate)
        while first != _NOBODY:
            held, claim, taken = w.by_job[jobs[first]].quota, share_with(w, quota, units), _NOBODY
            # By the first rule, a queue's candidates are tried until one passes. By the second,
            # it gives up one at most.
            for place in range(first, candidates):
                if fates[place] != fate or w.by_job[jobs[place]].quota != held:
                    continue
                if fate == _UNTRIED and kueue.by_final_share:
                    fair = not below(share_with(w, held, -units_of(w, jobs[place])), claim)
                else:
                    fair = below(claim, share(w, kueue.quotas[held].team))
                fates[place] = _SPARED if fate == _UNTRIED else _DONE
                if (fair or entitled or held == quota) and (fate == _UNTRIED or place == first):
                    fates[place], taken = _DONE, place
                    if fate == _UNTRIED:
                        break
            if taken != _NOBODY:
                return taken
            first = _of_greatest_share(w, quota, units, candidates, fate)
    return _NOBODY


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
