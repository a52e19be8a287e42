"""A guess at each job's prediction error, from a run that made no predictions.

A prediction goes wrong because later arrivals take GPU time first. Had the cluster given that
time to earlier jobs instead, the job would have ended about when it was predicted to. The guess
only decides what is worth measuring: it is never reported.
"""

from weakref import WeakKeyDictionary

import numpy as np

from queuetune.base.arrays import Floats, Ints
from queuetune.simulator.compiling.compiler import entry
from queuetune.simulator.model.run import Run
from queuetune.simulator.model.settings import Settings

# A search asks once to rank a run, and again to sample its predictions.
_guessed: WeakKeyDictionary[Run, Floats] = WeakKeyDictionary()


def guessed_errors(run: Run, settings: Settings) -> Floats:
    """In percent, for each scored job of a run under these settings. All must have finished."""
    if run not in _guessed:
        _guessed[run] = _guess(run, settings)
    return _guessed[run]


def _guess(run: Run, settings: Settings) -> Floats:
    workload, scored = run.workload, run.scored
    origin, duration = workload.submit_time[0], workload.duration
    start, finish = run.start - origin, run.finish - origin
    work = workload.gpus * duration if settings.mode == "gang" else workload.work
    ended = np.isfinite(finish)
    span = np.subtract(finish, start, out=duration.copy(), where=ended)
    rate = work / np.maximum(span, duration)
    # Later work during a job's last `duration` seconds mostly ran beside it, not in its place.
    times = np.concatenate([start, finish, finish - duration])
    taken = _taken_by_later_jobs(times, np.argsort(times, kind="stable"), rate)[scored]
    jct = (run.finish - workload.submit_time)[scored]
    unhindered = np.maximum(jct - taken / settings.gpus, duration[scored])
    return np.maximum(100 * (jct / unhindered - 1), 0)


def ensure_loaded() -> None:
    """Load the kernel, compiling it if this installation has not yet."""
    _taken_by_later_jobs(np.zeros(0), np.zeros(0, np.int64), np.zeros(0))


@entry
def _taken_by_later_jobs(times: Floats, order: Ints, rate: Floats) -> Floats:
    """`times` holds the jobs' starts, their finishes, and for each job a moment to look at.

    The work done by the jobs after a given one is linear in time between events. A Fenwick tree
    over the jobs, latest first, keeps that line's slope and offset.
    """
    count = len(rate)
    slope, offset, taken = np.zeros(count + 1), np.zeros(count + 1), np.zeros(count)
    for event in order:
        now = times[event]
        if now == np.inf:
            break
        if event < 2 * count:
            job = event if event < count else event - count
            change = rate[job] if event < count else -rate[job]
            node = count - job
            while node <= count:
                slope[node] += change
                offset[node] -= change * now
                node += node & -node
        else:
            job = event - 2 * count
            node = count - job - 1
            while node > 0:
                taken[job] += slope[node] * now + offset[node]
                node -= node & -node
    return taken
