"""How real schedulers rank their queues, and whose jobs they take back."""

import math

from queuetune.simulator.kernels.compiler import inline, kernel
from queuetune.simulator.kernels.state import (
    BY_BORROWING,
    BY_DESERVED,
    BY_PRIORITY,
    NO_JOB,
    NO_QUEUE,
    World,
)


@kernel
def first_in_target_order(w: World, room: float) -> int:
    """The open queue whose turn it is. Jobs wider than `room`, or over a cap, are skipped."""
    rules, cursor = w.rules, w.scratch.cursor
    best, best_rank = NO_QUEUE, math.inf
    for index in range(rules.queues):
        queue = w.queue[index]
        widest = min(room, w.queues.quota[index] - queue.used) if rules.capped else room
        place = cursor[index] if widest > rules.slack else queue.last
        while place < queue.last and w.jobs.gpus[w.line[place]] > widest + rules.slack:
            place += 1
        w.records.tally.effort += (place - cursor[index]) // 8 if widest > rules.slack else 0
        cursor[index] = place
        if place == queue.last or (rules.rounds and w.scratch.had_turn[index]):
            continue
        job = w.line[place]
        counted = w.jobs.gpus[job] if rules.ranking == BY_BORROWING else 0.0
        rank = _rank(w, index, queue.used + counted)
        if best == NO_QUEUE or _below(rank, best_rank):
            best, best_rank = index, rank
        elif rules.ranking != BY_DESERVED and not _below(best_rank, rank):
            # Volcano gives a tie to the older queue; the others, to the older job.
            best = index if job < w.line[cursor[best]] else best
    return best


@inline
def _rank(w: World, index: int, used: float) -> float:
    """Lower goes first."""
    if w.rules.ranking == BY_PRIORITY:
        return float(1 / w.queues.weight[index])
    counted = used - w.queues.quota[index] if w.rules.ranking == BY_BORROWING else used
    return float(counted / w.queues.weight[index]) if counted > w.rules.slack else 0.0


@inline
def _below(rank: float, other: float) -> bool:
    """Ranks that are equal on paper must tie, however the division rounds."""
    return rank < other * (1 - 1e-12)


@kernel
def choose_quota_victims(w: World, index: int, job: int) -> int:
    """Put in `scratch.chosen` the borrowers to evict for this job, and return how many.

    There are none unless the job's queue has the right, and they free enough.
    """
    slack, used, victims = w.rules.slack, w.scratch.queue_gpus, w.scratch.chosen
    claimed = w.queue[index].used + w.jobs.gpus[job]
    within_quota = claimed <= w.queues.quota[index] + slack
    if not (within_quota or w.rules.ranking == BY_BORROWING):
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
    return _spare_unneeded(w, count, -missing) if w.rules.ranking == BY_BORROWING else count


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
