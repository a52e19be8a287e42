"""Each queue's line of waiting jobs, kept in the policy's order.

Taking a job out closes the gap from the front, so a preempted job always finds room there.
"""

from queuetune.simulator.compiling.compiler import hook, inline, kernel
from queuetune.simulator.compiling.pointers import move
from queuetune.simulator.kernels.progress import estimated_left_waiting, preempt
from queuetune.simulator.kernels.state import BY_AREA_LEFT, BY_ARRIVAL, Array, World

_SHORTEST_RUN = 4


@inline
def rank(w: World, job: int, work_left: float) -> float:
    """Lower goes first."""
    if w.rules.order == BY_AREA_LEFT:
        return float(w.jobs.gpus[job] * work_left / w.jobs.full_rate[job])
    return 0.0 if w.rules.order == BY_ARRIVAL else work_left


@inline
def precedes(key: float, tie: int, other_key: float, other_tie: int) -> bool:
    return key < other_key or (key == other_key and tie < other_tie)


@inline
def sift_down(heap: Array, place: int, count: int) -> None:
    """Mend a heap of records with a `rank` and a `job`. It needs room for one item more."""
    move(heap, count, heap, place, 1)
    while 2 * place + 1 < count:
        child = 2 * place + 1
        other = heap[min(child + 1, count - 1)]
        child += precedes(other.rank, other.job, heap[child].rank, heap[child].job)
        if precedes(heap[count].rank, heap[count].job, heap[child].rank, heap[child].job):
            break
        move(heap, place, heap, child, 1)
        place = child
    move(heap, place, heap, count, 1)


@hook("scheduler")
def enqueue(w: World, job: int, since: float) -> None:
    """Put a job in its line. It has just arrived or been released, and is eligible `since`."""
    queue = w.queue[w.jobs.queue[job]]
    latest = queue.first == queue.last or w.line[queue.last - 1] < job
    place = queue.last if w.rules.order == BY_ARRIVAL and latest else _place(w, job)
    move(w.line, place + 1, w.line, place, queue.last - place)
    w.line[place] = job
    queue.last += 1


@inline
def leave_room_in_line(w: World, job: int) -> None:
    """For a job that runs without having stood in its line, which must still be empty."""
    queue = w.queue[w.jobs.queue[job]]
    queue.first += 1
    queue.last += 1


@kernel
def check_lines(w: World) -> None:
    """The lines share one array, so its bounds do not keep one from running into the next."""
    for index in range(w.rules.queues):
        queue, floor = w.queue[index], index * w.errand.jobs
        if not floor <= queue.first <= queue.last <= floor + w.errand.jobs:
            raise IndexError("a line ran into its neighbour")
        for place in range(queue.first, min(queue.last, queue.first + 64)):
            if w.jobs.queue[w.line[place]] != index:
                raise IndexError("a line holds a job of another queue")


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


@inline
def past_run(w: World, run_of: Array, place: int, last: int) -> int:
    """The next place worth a look, in a line in arrival order, if this job's whole run is not.

    `run_of` is `jobs.as_wide` or `jobs.alike`. Long runs are crossed in doubling steps.
    """
    run, step = run_of[w.line[place]], _SHORTEST_RUN
    while place + step < last and run_of[w.line[place + step]] == run:
        place += step
        step *= 2
    return place + 1


@inline
def first_within(w: World, place: int, last: int, room: float) -> int:
    """The first place from this one on whose job is no wider than `room`, or else `last`."""
    looks = 0
    while place < last and w.jobs.gpus[w.line[place]] > room:
        looks += 1
        place = place + 1 if looks % _SHORTEST_RUN else past_run(w, w.jobs.as_wide, place, last)
    w.records.tally.effort += looks // 8
    return place


@inline
def out_of_reach(w: World, job: int, gpus: float) -> bool:
    """Whether so many GPUs would be used up by the jobs that now wait in this one's line."""
    queue = w.queue[w.jobs.queue[job]]
    return bool(queue.demand - queue.used > gpus + 2 * w.rules.slack)


@kernel
def _place(w: World, job: int) -> int:
    queue = w.queue[w.jobs.queue[job]]
    low: int = queue.first
    high: int = queue.last
    if w.rules.order == BY_ARRIVAL and (low == high or job < w.line[low]):
        return low
    key, sign = rank(w, job, estimated_left_waiting(w, job)), w.rules.tie_sign
    while low < high:
        middle = (low + high) // 2
        other = w.line[middle]
        if precedes(
            rank(w, other, estimated_left_waiting(w, other)), sign * other, key, sign * job
        ):
            low = middle + 1
        else:
            high = middle
    return low
