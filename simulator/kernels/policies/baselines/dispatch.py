"""A pool's baselines that are not one queue. All but saf choose a whole allocation afresh."""

import math

from queuetune.simulator.compiling.compiler import entry, implements
from queuetune.simulator.kernels.hooks import decide, may_disturb
from queuetune.simulator.kernels.policies.baselines.afs import choose_afs
from queuetune.simulator.kernels.policies.baselines.choices import (
    AFS,
    FAIR,
    SAF,
    SERVER_FILLING,
    THEMIS,
    BaselineRule,
    apply_choices,
)
from queuetune.simulator.kernels.policies.baselines.fair import choose_fair
from queuetune.simulator.kernels.policies.baselines.ranked import (
    choose_in_rank_order,
    choose_server_filling,
)
from queuetune.simulator.kernels.policies.baselines.saf import start_smallest_areas
from queuetune.simulator.kernels.policies.baselines.themis import choose_themis
from queuetune.simulator.kernels.runs import simulate
from queuetune.simulator.kernels.state import World


@entry
def simulate_baseline(real: World, predicted: World, informed: World, bookmark: World) -> None:
    simulate(real, predicted, informed, bookmark)


@implements(may_disturb, BaselineRule)
def _may_disturb(w: World, job: int) -> bool:
    return bool(w.scheduler.policy != SAF)


@implements(decide, BaselineRule)
def _decide(w: World) -> None:
    clock, policy = w.clock, w.scheduler.policy
    if policy == THEMIS:
        clock.alarm = clock.now + w.scheduler.lease if clock.unfinished > 0 else math.inf
    if clock.running == clock.unfinished and clock.used >= clock.demand - w.rules.slack:
        return
    if policy == SAF:
        start_smallest_areas(w)
        return
    if policy == FAIR:
        count = choose_fair(w)
    elif policy == THEMIS:
        count = choose_themis(w)
    elif policy == AFS:
        count = choose_afs(w)
    elif policy == SERVER_FILLING:
        count = choose_server_filling(w)
    else:
        count = choose_in_rank_order(w)
    apply_choices(w, count)
