"""Max-min equal shares between jobs."""

import math

from queuetune.simulator.compiling.compiler import kernel
from queuetune.simulator.kernels.policies.baselines.choices import choose, list_unfinished
from queuetune.simulator.kernels.state import World


@kernel
def choose_fair(w: World) -> int:
    count, jobs = list_unfinished(w), w.scratch.job
    level, satisfied = w.rules.gpus / count, 0
    while True:
        narrow, narrow_gpus = 0, 0.0
        for place in range(count):
            gpus = w.jobs.gpus[jobs[place]]
            narrow += gpus <= level
            narrow_gpus += gpus if gpus <= level else 0.0
        if narrow <= satisfied:
            break
        satisfied = narrow
        level = (w.rules.gpus - narrow_gpus) / (count - narrow) if narrow < count else math.inf
    for place in range(count):
        choose(w, place, jobs[place], min(level, w.jobs.gpus[jobs[place]]))
    return count
