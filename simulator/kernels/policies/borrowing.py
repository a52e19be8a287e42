"""Volcano and Kueue on a pool that our queues have to themselves, where they borrow quota."""

import math
from typing import NamedTuple

from queuetune.simulator.kernels.capacity.pool import can_start, free_gpus
from queuetune.simulator.kernels.compiler import entry, implements, inline, kernel
from queuetune.simulator.kernels.hooks import decide, hides_newcomer
from queuetune.simulator.kernels.lines import first_within
from queuetune.simulator.kernels.policies.turns import (
    evict,
    line_hides_newcomer,
    open_queues,
    pass_over,
    start_candidate,
)
from queuetune.simulator.kernels.runs import simulate
from queuetune.simulator.kernels.state import BACKFILL_ALL, NO_JOB, NO_QUEUE, World

BY_DESERVED, BY_BORROWING = range(2)


class Borrowing(NamedTuple):
    backfill: int
    reclaim: bool
    ranking: int
    rounds: bool
    """Whether queues take turns, and each starts one job a round."""


@entry
def simulate_borrowing(real: World, predicted: World, informed: World, bookmark: World) -> None:
    simulate(real, predicted, informed, bookmark)


@implements(hides_newcomer, Borrowing)
def _hides_newcomer(w: World, job: int) -> bool:
    return line_hides_newcomer(w, job, w.scheduler.backfill == BACKFILL_ALL)


@implements(decide, Borrowing)
def _decide(w: World) -> None:
    if w.scheduler.reclaim:
        if not w.scheduler.rounds:
            # Volcano's allocate action comes before its reclaim.
            _start_all(w, False)
        _start_all(w, True)
    # An evicted job may still get GPUs that are left at the end.
    _start_all(w, False)


@kernel
def _start_all(w: World, evicting: bool) -> None:
    """Start what can be started, with no reservation, as Volcano and Kueue do."""
    rules, had_turn = w.rules, w.scratch.had_turn
    overtaking = w.scheduler.backfill == BACKFILL_ALL
    open_queues(w)
    started = True
    while started:
        started = False
        for index in range(rules.queues):
            had_turn[index] = False
        while evicting or free_gpus(w) > rules.slack:
            index = _first_in_target_order(
                w, free_gpus(w) if overtaking and not evicting else math.inf
            )
            if index == NO_QUEUE:
                break
            job = w.line[w.scratch.cursor[index]]
            if can_start(w, job) or (evicting and evict(w, _choose_quota_victims(w, index, job))):
                start_candidate(w, index)
                had_turn[index], started = True, w.scheduler.rounds
            elif (
                not w.scheduler.reclaim and w.jobs.gpus[job] <= w.queues.quota[index] + rules.slack
            ):
                # Kueue keeps the free GPUs for a head that its quota covers but cannot evict for.
                break
            else:
                w.records.tally.effort += 1
                pass_over(w, index)


@kernel
def _first_in_target_order(w: World, room: float) -> int:
    """The open queue whose turn it is. Jobs wider than `room` are skipped."""
    rules, cursor = w.rules, w.scratch.cursor
    best, best_rank = NO_QUEUE, math.inf
    for index in range(rules.queues):
        queue = w.queue[index]
        place = cursor[index] if room > rules.slack else queue.last
        place = first_within(w, place, queue.last, room + rules.slack)
        cursor[index] = place
        if place == queue.last or (w.scheduler.rounds and w.scratch.had_turn[index]):
            continue
        job = w.line[place]
        counted = w.jobs.gpus[job] if w.scheduler.ranking == BY_BORROWING else 0.0
        rank = _rank(w, index, queue.used + counted)
        if best == NO_QUEUE or _below(rank, best_rank):
            best, best_rank = index, rank
        elif w.scheduler.ranking != BY_DESERVED and not _below(best_rank, rank):
            # Volcano gives a tie to the older queue; the others, to the older job.
            best = index if job < w.line[cursor[best]] else best
    return best


@inline
def _rank(w: World, index: int, used: float) -> float:
    """Lower goes first."""
    counted = used - w.queues.quota[index] if w.scheduler.ranking == BY_BORROWING else used
    return float(counted / w.queues.weight[index]) if counted > w.rules.slack else 0.0


@inline
def _below(rank: float, other: float) -> bool:
    """Ranks that are equal on paper must tie, however the division rounds."""
    return rank < other * (1 - 1e-12)


@kernel
def _choose_quota_victims(w: World, index: int, job: int) -> int:
    """Put in `scratch.chosen` the borrowers to evict for this job, and return how many.

    There are none unless the job's queue has the right, and they free enough.
    """
    slack, used, victims = w.rules.slack, w.scratch.queue_gpus, w.scratch.chosen
    claimed = w.queue[index].used + w.jobs.gpus[job]
    within_quota = claimed <= w.queues.quota[index] + slack
    if not (within_quota or w.scheduler.ranking == BY_BORROWING):
        return 0
    # A borrower may evict only where its victim's queue is left borrowing no less than it will.
    floor = 0.0 if within_quota else _rank(w, index, claimed)
    highest = 0.0
    for other in range(w.rules.queues):
        used[other] = w.queue[other].used
        highest = max(highest, _rank(w, other, used[other]))
    missing, count = w.jobs.gpus[job] - (w.rules.gpus - w.clock.used), 0
    while missing > slack and highest > floor:
        victim = _next_victim(w, index, floor)
        if victim == NO_JOB:
            break
        w.scratch.wanted[victim] = 1.0
        used[w.jobs.queue[victim]] -= w.jobs.gpus[victim]
        missing -= w.jobs.gpus[victim]
        victims[count] = victim
        count += 1
    for place in range(count):
        w.scratch.wanted[victims[place]] = 0.0
    if missing > slack:
        return 0
    return _spare_unneeded(w, count, -missing) if w.scheduler.ranking == BY_BORROWING else count


@inline
def _next_victim(w: World, claimant: int, floor: float) -> int:
    """Of the queue that borrows most, the job that started last."""
    used, best, best_rank = w.scratch.queue_gpus, NO_JOB, 0.0
    for slot in range(w.clock.running):
        job = w.running[slot]
        index = w.jobs.queue[job]
        borrows = used[index] > w.queues.quota[index] + w.rules.slack
        if index == claimant or not borrows or w.scratch.wanted[job] > 0:
            continue
        if _below(_rank(w, index, used[index] - w.held[slot]), floor):
            continue
        rank = _rank(w, index, used[index])
        if (
            best == NO_JOB
            or _below(best_rank, rank)
            or (not _below(rank, best_rank) and _started_later(w, job, best))
        ):
            best, best_rank = job, rank
    w.records.tally.effort += w.clock.running // 2
    return best


@inline
def _started_later(w: World, job: int, other: int) -> bool:
    at, other_at = w.progress[job].resumed_at, w.progress[other].resumed_at
    return bool(at > other_at or (at == other_at and job > other))


@inline
def _spare_unneeded(w: World, count: int, surplus: float) -> int:
    """Kueue goes back over its victims, and keeps those that there is room for after all."""
    victims = w.scratch.chosen
    for place in range(count - 2, -1, -1):
        if w.jobs.gpus[victims[place]] <= surplus + w.rules.slack:
            surplus -= w.jobs.gpus[victims[place]]
            count -= 1
            victims[place] = victims[count]
    return count
