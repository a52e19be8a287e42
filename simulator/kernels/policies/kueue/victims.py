"""Whom Kueue evicts for a head that does not fit.

Candidates stand in `scratch.job`, and the victims among them in `scratch.chosen`.
"""

from queuetune.simulator.compiling.compiler import implements, inline, kernel
from queuetune.simulator.kernels.policies.kueue.quotas import (
    ANY,
    LOWER_OR_NEWER,
    NEVER,
    NO_QUOTA,
    Kueue,
    borrowing,
    borrows,
    contested,
    drawn,
    fits,
    quota_for,
    share,
    share_with,
)
from queuetune.simulator.kernels.policies.teams import (
    below,
    evicted_before,
    parts_of,
    priority_of,
    team_of,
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

_Case = tuple[int, int, int, bool, bool]
"""The job's quota, its contested parts, the number of candidates, whether it may borrow, and
whether it need not."""


@kernel
def choose_victims(w: World, job: int, quota: int) -> tuple[int, bool]:
    """How many there are, and whether the job would still borrow once they have gone."""
    kueue, parts, team = w.scheduler, contested(w, job, quota), team_of(w, job)
    entitled = borrowing(w, job, quota) & (parts if kueue.fair_sharing else -1) == 0
    candidates, count, has_unused = _list_candidates(w, job, quota, parts, entitled), 0, True
    for part in range(parts_of(w)):
        has_unused &= not (parts >> part & 1 and borrows(w, quota_for(w, quota, part), 1))
    eager, only_own = kueue.teams[team].reclaim_to_borrow or entitled, True
    for place in range(candidates):
        only_own &= _owner(w, w.scratch.job[place]) == team
    plain = kueue.fair_sharing or only_own or not (eager or has_unused)
    may_borrow = plain or eager
    # Kueue otherwise tries once as a borrower, and once as a job that must stay within its quota.
    for _ in range(0 if candidates == 0 else 1 if plain else 2):
        for place in range(candidates):
            w.scratch.key[place] = _UNTRIED
        count = lift_victims(w, job, (quota, parts, candidates, may_borrow, entitled), True)
        if count > 0:
            break
        may_borrow = not may_borrow
    still_borrows = borrowing(w, job, quota) > 0
    put_back(w, count)
    return count, still_borrows


@inline
def _owner(w: World, job: int) -> int:
    """The team of a running job."""
    return int(w.scheduler.quotas[w.by_job[job].quota].team)


@inline
def _in_common(w: World, quota: int, other: int, parts: int) -> int:
    """Those of the parts in which two quotas draw on one stock."""
    quotas = w.scheduler.quotas
    common = int(quotas[quota].stock == quotas[other].stock)
    for part in range(1, parts_of(w)):
        one, another = quota_for(w, quota, part), quota_for(w, other, part)
        if NO_QUOTA not in (one, another) and quotas[one].stock == quotas[another].stock:
            common |= 1 << part
    return common & parts


@inline
def _borrows_any(w: World, quota: int, parts: int) -> bool:
    found = bool(parts & 1) and borrows(w, quota, 0)
    for part in range(1, parts_of(w)):
        found |= bool(parts >> part & 1) and borrows(w, quota_for(w, quota, part), 0)
    return found


@inline
def _holds_any(w: World, rival: int, quota: int, parts: int) -> bool:
    held, found = w.by_job[rival].quota, False
    common = _in_common(w, quota, held, parts)
    for part in range(parts_of(w)):
        found |= bool(common >> part & 1) and drawn(w, rival, held, part) > 0
    return found


@kernel
def _list_candidates(w: World, job: int, quota: int, parts: int, entitled: bool) -> int:
    kueue, number, count = w.scheduler, team_of(w, job), 0
    team = kueue.teams[number]
    # Under fair sharing, a borrower of GPUs takes only from those who borrow more than it will.
    modest = kueue.fair_sharing and parts_of(w) == 1 and team.preempt == NEVER and not entitled
    least = share_with(w, job, quota, 1) if modest else -1.0
    anyone = False
    for index in range(kueue.quota_count):
        common, owner, rule = _in_common(w, quota, index, parts), kueue.quotas[index].team, NEVER
        if common > 0 and owner == number:
            rule = team.preempt
        elif common > 0 and _borrows_any(w, index, common) and least < share(w, owner):
            rule = team.reclaim
        kueue.eviction_rule[index] = rule
        anyone |= rule != NEVER
    w.records.tally.effort += 1 + kueue.quota_count // 4 + anyone * w.clock.running // 2
    for slot in range(w.clock.running if anyone else 0):
        rival = w.running[slot]
        rule = kueue.eviction_rule[w.by_job[rival].quota]
        if _allows(w, rule, job, rival) and _holds_any(w, rival, quota, parts):
            w.scratch.job[count] = rival
            count += 1
    _sort_candidates(w, number, count)
    return count


@inline
def _allows(w: World, rule: int, job: int, rival: int) -> bool:
    if rule in (NEVER, ANY):
        return rule == ANY
    priority, rival_priority = priority_of(w, job), priority_of(w, rival)
    newer = rule == LOWER_OR_NEWER and w.jobs.release[rival] > w.jobs.release[job]
    return bool(rival_priority < priority or (rival_priority == priority and newer))


@inline
def _sort_candidates(w: World, team: int, count: int) -> None:
    """By Shell's method, which needs no memory."""
    jobs, gap = w.scratch.job, count
    while gap > 1:
        gap = (gap + 1) // 3
        for source in range(gap, count):
            job, place = jobs[source], source
            while place >= gap and _goes_first(w, team, job, jobs[place - gap]):
                jobs[place] = jobs[place - gap]
                place -= gap
            jobs[place] = job
        w.records.tally.effort += count


@inline
def _goes_first(w: World, team: int, job: int, other: int) -> bool:
    """Those that are leaving anyway, then those of other queues."""
    state, other_state = w.by_job[job], w.by_job[other]
    if state.leaving != other_state.leaving:
        return bool(state.leaving)
    if (_owner(w, job) == team) != (_owner(w, other) == team):
        return _owner(w, other) == team
    return evicted_before(w, job, other)


@implements(next_victim, Kueue)
def _next_victim(w: World, job: int, case: _Case) -> int:
    place = _by_fair_share(w, job, case) if w.scheduler.fair_sharing else _by_quota(w, job, case)
    return NO_JOB if place == _NOBODY else int(w.scratch.job[place])


@implements(has_room, Kueue)
def _has_room(w: World, job: int, case: _Case) -> bool:
    quota, _, _, may_borrow, _ = case
    return (may_borrow or borrowing(w, job, quota) == 0) and fits(w, job, quota)


@inline
def _by_quota(w: World, job: int, case: _Case) -> int:
    quota, parts, candidates, may_borrow, entitled = case
    team = w.scheduler.teams[team_of(w, job)]
    for place in range(candidates):
        if w.scratch.key[place] == _UNTRIED:
            w.scratch.key[place], rival = _DONE, w.scratch.job[place]
            held, priority = w.by_job[rival].quota, priority_of(w, rival)
            low = priority < priority_of(w, job) and priority <= team.reclaim_to_borrow_up_to
            yields = entitled or not may_borrow or (team.reclaim_to_borrow and low)
            yields &= _borrows_any(w, held, _in_common(w, quota, held, parts))
            if yields or _owner(w, rival) == team_of(w, job):
                return place
    return _NOBODY


@inline
def _by_fair_share(w: World, job: int, case: _Case) -> int:
    quota, _, candidates, _, entitled = case
    kueue, jobs, fates, team = w.scheduler, w.scratch.job, w.scratch.key, team_of(w, job)
    claim = share_with(w, job, quota, 1)
    for rule in range(1 + kueue.second_share_rule):
        fate = _SPARED if rule else _UNTRIED
        first = _of_greatest_share(w, team, claim, candidates, fate)
        while first != _NOBODY:
            owner, taken = _owner(w, jobs[first]), _NOBODY
            # By the first rule, a queue's candidates are tried until one passes. By the second,
            # it gives up one at most.
            for place in range(first, candidates):
                rival = jobs[place]
                if fates[place] != fate or _owner(w, rival) != owner:
                    continue
                if fate == _UNTRIED and kueue.by_final_share:
                    fair = not below(share_with(w, rival, w.by_job[rival].quota, -1), claim)
                else:
                    fair = below(claim, share(w, owner))
                fates[place] = _SPARED if fate == _UNTRIED else _DONE
                if (fair or entitled or owner == team) and (fate == _UNTRIED or place == first):
                    fates[place], taken = _DONE, place
                    if fate == _UNTRIED:
                        break
            if taken != _NOBODY:
                return taken
            first = _of_greatest_share(w, team, claim, candidates, fate)
    return _NOBODY


@kernel
def _of_greatest_share(w: World, team: int, claim: float, candidates: int, fate: float) -> int:
    """The place of the first such candidate in the queue that borrows most."""
    best, greatest = _NOBODY, 0.0
    for place in range(candidates):
        if w.scratch.key[place] == fate:
            owner = _owner(w, w.scratch.job[place])
            its_share = claim if owner == team else share(w, owner)
            if (owner == team or its_share > 0) and (best == _NOBODY or below(greatest, its_share)):
                best, greatest = place, its_share
    w.records.tally.effort += candidates // 2
    return best
