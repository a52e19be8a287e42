"""What more nodes would buy, and how many a preference takes."""

from functools import partial

import numpy as np

from queuetune.optimizer.capacity.counting import Counting, Today
from queuetune.optimizer.capacity.sizes import Progress, Sizes
from queuetune.optimizer.capacity.wanted import Wanted
from queuetune.optimizer.capacity.words import Answer, notes
from queuetune.simulator.analysis.gains import paired_gains
from queuetune.simulator.analysis.metric_checks import require_jobs_for
from queuetune.simulator.analysis.trust import Trust
from queuetune.simulator.experiments import budgets
from queuetune.simulator.experiments.capacity import Capacity, CapacityStep, NodesNeeded
from queuetune.simulator.experiments.more_demand import with_a_quarter_more
from queuetune.simulator.experiments.replicas import REPLICAS, affordable_replicas
from queuetune.simulator.experiments.resizing import Growth
from queuetune.simulator.model.run import Run
from queuetune.simulator.model.settings import Settings

_STEP_METRICS = ("avg_wait", "p90_wait")


def plan_capacity(
    plain: Run,
    settings: Settings,
    wanted: Wanted,
    trust: Trust,
    gpus_per_node: float | None = None,
    on_progress: Progress | None = None,
) -> Capacity:
    """`plain` is a run of today's policy on today's cluster, with no predictions."""
    jobs, policy = plain.workload, plain.policy
    require_jobs_for(wanted.metrics, jobs)
    growth = Growth(settings, jobs, gpus_per_node)
    sizes_for = partial(Sizes, policy=policy, metrics=wanted.metrics)
    sizes, first = sizes_for(jobs, growth, on_progress=on_progress), affordable_replicas(plain)
    most = int(np.clip(budgets.THOROUGH // max(plain.effort, 1), first, 4 * REPLICAS))
    runs, figures = sizes.replay(0, range(most))
    today = Today(runs := runs[:first], figures)
    todays = {name: float(values[:first].mean()) for name, values in figures.items()}
    wanted.against(todays)

    counting, steps = Counting(sizes, wanted, today), []
    counting.keep(0, runs, figures)
    for added in sizes.steps:
        gains = paired_gains(runs, counting.run(added), _STEP_METRICS)
        of_step = {name: gains.get(name) for name in _STEP_METRICS}
        steps.append(CapacityStep(added=added, added_gpus=growth.gpus(added), **of_step))
    now = counting.count([0, *sizes.steps])
    more, for_more = with_a_quarter_more(jobs, settings)
    told = on_progress and (lambda what: on_progress(f"{what}, with more demand"))
    busier = sizes_for(more, Growth(for_more, more, gpus_per_node), on_progress=told)
    # An overloaded cluster is slow to simulate, so the search comes down from a likely answer.
    likely = [] if now.count is None else [now.count + step for step in sizes.steps[2:]]
    later = Counting(busier, wanted, today).count(
        [min(added, growth.most) for added in likely], now.count or 0
    )

    answer = Answer(wanted, growth, todays, trust.verdict)
    needed = NodesNeeded(
        **dict(now),
        preference=wanted.reading,
        unit=growth.unit,
        today=todays,
        with_more_demand=later,
        summary=answer.summary(now, later),
    )
    return Capacity(
        unit=growth.unit,
        today=growth.today,
        steps=steps,
        nodes_needed=needed,
        sentence=answer.sentence(now, later),
        trust=trust.verdict,
        replicas=first,
        notes=[*notes(growth, trust.verdict), *wanted.preference.notices],
    )
