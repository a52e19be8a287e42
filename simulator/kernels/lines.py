"""Each queue's line of waiting jobs, kept in the policy's order.

Taking a job out closes the gap from the front, so a preempted job always finds room there.
"""

from queuetune.simulator.kernels.compiler import inline, kernel
from queuetune.simulator.kernels.pointers import move
from queuetune.simulator.kernels.progress import believed_left_waiting, count_demand, preempt
from queuetune.simulator.kernels.state import AFS, BY_AREA_LEFT, BY_ARRIVAL, World


@inline
def rank(w: World, job: int, work_left: float) -> float:
    """Lower goes first."""
    if w.rules.order == BY_AREA_LEFT:
        return float(w.jobs.gpus[job] * work_left / w.jobs.full_rate[job])
    return 0.0 if w.rules.order == BY_ARRIVAL else work_left


@inline
def tie_sign(w: World) -> int:
    """Equal ranks go to the earlier job, except in the knockout of afs."""
    return -1 if w.rules.policy == AFS else 1


@inline
def precedes(key: float, tie: int, other_key: float, other_tie: int) -> bool:
    return key < other_key or (key == other_key and tie < other_tie)


@kernel
def join(w: World, job: int) -> None:
    """Put a job that has just arrived in its line."""
    queue = w.queue[w.jobs.queue[job]]
    place = queue.last if w.rules.order == BY_ARRIVAL else _place(w, job)
    move(w.line, place + 1, w.line, place, queue.last - place)
    w.line[place] = job
    queue.last += 1
    count_demand(w, job, 1)


@kernel
def send_back(w: World, job: int) -> None:
    """Preempt a job and return it to its place in line."""
    preempt(w, job)
    queue = w.queue[w.jobs.queue[job]]
    place = _place(w, job)
    move(w.line, queue.first - 1, w.line, queue.first, place - queue.first)
    w.line[place - 1] = job
    queue.first -= 1


@inline
def take(w: World, index: int, place: int) -> None:
    """Remove the job at a place in a queue's line. Later places do not move."""
    queue = w.queue[index]
    if place > queue.first:
        move(w.line, queue.first + 1, w.line, queue.first, place - queue.first)
    queue.first += 1


@kernel
def _place(w: World, job: int) -> int:
    queue = w.queue[w.jobs.queue[job]]
    low: int = queue.first
    high: int = queue.last
    if w.rules.order == BY_ARRIVAL and (low == high or job < w.line[low]):
        return low
    key, sign = rank(w, job, believed_left_waiting(w, job)), tie_sign(w)
    while low < high:
        middle = (low + high) // 2
        other = w.line[middle]
        if precedes(rank(w, other, believed_left_waiting(w, other)), sign * other, key, sign * job):
            low = middle + 1
        else:
            high = middle
    return low
