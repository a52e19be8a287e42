"""Estimates that are learned from the jobs finished so far, and routing on them."""

import math

from queuetune.simulator.compiling.compiler import inline, kernel
from queuetune.simulator.estimates.assumptions import UNKNOWN_DURATION, duration_from_history
from queuetune.simulator.kernels.state import NO_QUEUE, World
from queuetune.simulator.model.routing import first_queue

_first_queue = kernel(first_queue)
_duration_from_history = kernel(duration_from_history)


@kernel
def estimate_and_route(w: World, job: int) -> None:
    jobs, rules, queues = w.jobs, w.rules, w.queues
    if rules.estimates_from_history:
        jobs.estimate[job] = _learned(w, job, jobs.estimate[job])
    if rules.predicts_from_history:
        jobs.predicted[job] = _learned(w, job, jobs.predicted[job])
    if math.isnan(jobs.predicted[job]):
        jobs.predicted[job] = min(_median_duration(w) * jobs.full_rate[job], jobs.limit[job])
    if math.isnan(jobs.estimate[job]):
        jobs.estimate[job] = _median_duration(w) * jobs.full_rate[job]
        jobs.queue[job] = rules.queues - 1
    if jobs.gpus[job] == 0:
        jobs.queue[job] = rules.queues - 1
    if jobs.queue[job] == NO_QUEUE:
        limit = jobs.time_limit[job]
        jobs.queue[job] = _first_queue(
            jobs.estimate[job] * (jobs.gpus[job] if rules.gang else 1.0),
            jobs.estimate[job] / jobs.full_rate[job] if math.isnan(limit) else limit,
            jobs.gpus[job],
            jobs.scaling[job],
            rules.queues,
            queues.max_size,
            queues.max_time,
            queues.max_gpus,
            queues.min_scaling,
        )


@kernel
def learn(w: World, job: int) -> None:
    history = w.history
    group, node = history.group[job], history.rank[job]
    if node == 0:
        return
    w.records.tally.learned += 1
    if group >= 0:
        history.previous[group] = history.latest[group]
        history.latest[group] = history.sorted_durations[node - 1]
    while node <= history.size:
        history.counts[node] += 1
        node += node & -node


@inline
def _learned(w: World, job: int, limit: float) -> float:
    group, full_rate = w.history.group[job], w.jobs.full_rate[job]
    if group < 0:
        return limit
    latest, previous = w.history.latest[group], w.history.previous[group]
    return _duration_from_history(latest * full_rate, previous * full_rate, limit)


@kernel
def _median_duration(w: World) -> float:
    finished = w.records.tally.learned
    if finished == 0:
        return UNKNOWN_DURATION
    return (_nth_duration(w, (finished + 1) // 2) + _nth_duration(w, finished // 2 + 1)) / 2


@kernel
def _nth_duration(w: World, nth: int) -> float:
    history, node, step = w.history, 0, 2**31
    while step > 0:
        if node + step <= history.size and history.counts[node + step] < nth:
            node += step
            nth -= history.counts[node]
        step //= 2
    return float(history.sorted_durations[node])
