"""The same history, had its heaviest users learned to get into a better queue."""

from collections import Counter
from dataclasses import replace

import numpy as np

from queuetune.base.arrays import Flags
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator

HEAVY_USERS = 5
_TRIMMED_MARGIN = 1.1
_PIECES = (1, 2, 4, 8, 16)


def heavy_users(workload: Workload) -> list[str]:
    """Those with the most GPU time. Nobody, unless there are others for them to harm."""
    used: Counter[str] = Counter()
    for user, seconds in zip(workload.user, workload.gpus * workload.duration, strict=True):
        used[user] += seconds
    del used[""]
    return [user for user, _ in used.most_common(HEAVY_USERS)] if len(used) > HEAVY_USERS else []


def with_trimmed_limits(workload: Workload, chosen: Flags) -> Workload:
    """The chosen jobs ask for a tenth more time than they use."""
    trimmed = np.fmin(workload.time_limit, _TRIMMED_MARGIN * workload.duration)
    return replace(workload, time_limit=np.where(chosen, trimmed, workload.time_limit))


def with_split_jobs(simulator: Simulator, config: Config, chosen: Flags) -> Workload:
    """Each chosen job asks for its time in as few pieces as reach the best queue that it can.

    A piece is submitted when the one before would have ended, had it started at once.
    """
    jobs, weights = simulator.workload, [queue.weight for queue in config.queues]
    parts, asked = np.ones(len(jobs)), np.fmax(jobs.time_limit, jobs.duration)
    for row in np.flatnonzero(chosen & np.isfinite(simulator.sizes)):
        size, shape = simulator.sizes[row], (jobs.gpus[row], simulator.scaling[row])
        queues = [config.route(size / n, asked[row] / n, *shape) for n in _PIECES]
        parts[row] = _PIECES[np.argmax([weights[queue] for queue in queues])]
    span = asked / parts
    counts = np.where(parts > 1, np.ceil(jobs.duration / span - 1e-9), 1).astype(np.int64)
    rows = np.repeat(np.arange(len(jobs)), counts)
    before = (np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts, counts)) * span[rows]
    columns = {name: column[rows] for name, column in jobs.columns().items() if name != "work"}
    columns |= {
        "submit_time": columns["submit_time"] + before,
        "duration": np.minimum(columns["duration"] - before, span[rows]),
        "time_limit": columns["time_limit"] / parts[rows],
    }
    return Workload.from_columns(**columns, speedups=jobs.speedups)
