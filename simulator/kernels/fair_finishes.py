"""Finish times under the frictionless `fair` policy, which every fairness figure refers to.

Jobs of one kind all run at one rate, so each kind keeps one virtual clock and a heap. An event
then costs the number of kinds, however deep the backlog.
"""

import heapq
import math

import numpy as np

from queuetune.simulator.compiling.compiler import entry
from queuetune.simulator.kernels.state import Array


@entry
def fair_finishes(
    submit: Array,
    work: Array,
    kind: Array,
    kind_gpus: Array,
    kind_curve: Array,
    gpus: float,
    finish: Array,
    stop: Array,
) -> None:
    """Fill in `finish`. Kinds ascend in width; a `kind_curve` is s(0), s(1) …, or NaN if linear."""
    kinds, points = len(kind_gpus), kind_curve.shape[1] - 2
    served, rate = np.zeros(kinds), np.zeros(kinds)
    heaps = [[(math.inf, -1)] for _ in range(kinds)]
    now, arrived, unfinished = 0.0, 0, 0
    while (arrived < len(submit) or unfinished > 0) and not stop[0]:
        left, sharing, step, ending = gpus, unfinished, math.inf, -1
        for index in range(kinds):
            count = len(heaps[index]) - 1
            if count == 0:
                served[index] = rate[index] = 0.0
                continue
            rate[index] = held = min(kind_gpus[index], left / sharing)
            left, sharing = left - held * count, sharing - count
            if not math.isnan(kind_curve[index, 0]):
                held = min(held, points)
                below, above = kind_curve[index, int(held)], kind_curve[index, int(held) + 1]
                rate[index] = below + (held - int(held)) * (above - below)
            until = max(heaps[index][0][0] - served[index], 0.0) / rate[index]
            if until < step:
                step, ending = until, index
        if arrived < len(submit) and submit[arrived] - now < step:
            step, ending = max(submit[arrived] - now, 0.0), -1
        for index in range(kinds):
            served[index] += rate[index] * step
        if ending >= 0:
            now += step
            finish[heapq.heappop(heaps[ending])[1]] = now
            unfinished -= 1
        else:
            now = submit[arrived]
            heapq.heappush(heaps[kind[arrived]], (served[kind[arrived]] + work[arrived], arrived))
            arrived += 1
            unfinished += 1
