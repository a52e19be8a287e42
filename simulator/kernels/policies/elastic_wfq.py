"""Elastic WFQ. A queue's running jobs are its earliest, all at their cap but the last."""

from typing import NamedTuple

from queuetune.simulator.compiling.compiler import entry, implements, inline, kernel
from queuetune.simulator.kernels.hooks import decide, hides_newcomer, may_disturb
from queuetune.simulator.kernels.lines import send_back
from queuetune.simulator.kernels.policies.shares import update_shares
from queuetune.simulator.kernels.progress import resize, start
from queuetune.simulator.kernels.runs import simulate
from queuetune.simulator.kernels.state import NO_JOB, World


class ElasticWfq(NamedTuple):
    queues: int


@entry
def simulate_elastic_wfq(real: World, predicted: World, informed: World, bookmark: World) -> None:
    simulate(real, predicted, informed, bookmark)


@implements(decide, ElasticWfq)
def _decide(w: World) -> None:
    update_shares(w)
    slack = w.rules.slack
    for index in range(w.scheduler.queues):
        queue = w.queue[index]
        level = _level(w, index)
        if level != queue.level:
            _recap(w, index, level)
        spare = queue.share - queue.used
        if spare > slack:
            _grow(w, index)
        elif spare < -slack:
            _shrink(w, index)


@implements(hides_newcomer, ElasticWfq)
def _hides_newcomer(w: World, job: int) -> bool:
    update_shares(w)
    index = w.jobs.queue[job]
    return bool(w.cap_sums[index * w.rules.levels] > w.queue[index].share + w.rules.slack)


@implements(may_disturb, ElasticWfq)
def _may_disturb(w: World, job: int) -> bool:
    """Demands only fall, so a queue that has all that it wants will always have."""
    queue = w.queue[w.jobs.queue[job]]
    return bool(queue.demand > queue.share)


@inline
def _level(w: World, index: int) -> int:
    """The strictest efficiency threshold whose caps fill the queue's share."""
    queue, levels = w.queue[index], w.rules.levels
    needed = queue.share - w.rules.slack
    if queue.demand <= queue.share:
        return int(levels - 1)
    level, row = 0, index * levels
    while level < levels - 1 and w.cap_sums[row + level] < needed:
        level += 1
    return level


@inline
def _cap(w: World, job: int, level: int) -> float:
    return float(w.queues.caps[w.jobs.kind[job] * w.rules.levels + level])


@kernel
def _recap(w: World, index: int, level: int) -> None:
    queue = w.queue[index]
    queue.level = level
    queue.partial = NO_JOB
    left, slot = queue.running, 0
    while left > 0:
        job = w.running[slot]
        if w.jobs.queue[job] == index:
            left -= 1
            cap = _cap(w, job, level)
            if cap != w.held[slot]:
                resize(w, job, cap)
        slot += 1


@inline
def _grow(w: World, index: int) -> None:
    queue, slack = w.queue[index], w.rules.slack
    job = queue.partial
    if job != NO_JOB:
        resize(w, job, _grant(w, index, job, w.held[w.progress[job].slot]))
    while queue.share - queue.used > slack and queue.first < queue.last:
        job = w.line[queue.first]
        queue.first += 1
        start(w, job, _grant(w, index, job, 0.0))


@inline
def _grant(w: World, index: int, job: int, held: float) -> float:
    queue = w.queue[index]
    cap, offer = _cap(w, job, queue.level), held + (queue.share - queue.used)
    short = offer < cap - w.rules.slack
    queue.partial = job if short else NO_JOB
    return float(offer if short else cap)


@kernel
def _shrink(w: World, index: int) -> None:
    queue, slack = w.queue[index], w.rules.slack
    while queue.used - queue.share > slack:
        job = queue.partial
        if job == NO_JOB:
            for slot in range(w.clock.running):
                other = w.running[slot]
                job = max(job, other if w.jobs.queue[other] == index else NO_JOB)
        kept = w.held[w.progress[job].slot] - (queue.used - queue.share)
        if kept > slack:
            resize(w, job, kept)
            queue.partial = job
            return
        send_back(w, job)
