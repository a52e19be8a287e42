"""Simulate a stored point again, to show what it does to each kind of job."""

from contextlib import suppress
from functools import lru_cache

from queuetune.base.errors import TooSlowError
from queuetune.dashboards.breakdown import Explanation, JobResults
from queuetune.optimizer.front import Point
from queuetune.simulator.analysis.metrics import per_job
from queuetune.simulator.experiments.timeline import timeline
from queuetune.simulator.kernels.rules import Policy
from queuetune.simulator.model.run import Run
from queuetune.simulator.simulator import Simulator
from queuetune.storage.database import Database
from queuetune.usecases.searching.studies import study_split

# Somebody is waiting, so predictions that would cost more than about a second are sampled.
_EFFORT = 50_000_000
# A baseline that needs more than this with no predictions at all is left out of the plots.
_MOST_EFFORT = 10 * _EFFORT
_TIMELINE_POINTS = 160


def explain_point(db: Database, point: Point) -> Explanation:
    """The searched jobs under the point's configuration and under the study's baselines."""
    simulator = study_split(db, point.study).search
    scored, workload = simulator.scored, simulator.workload
    try:
        run = _affordable_run(simulator, point.config)
    except TooSlowError:
        run = simulator.run(point.config, predict=False)
    return Explanation(
        config=point.config,
        gpus=workload.gpus[scored],
        gpu_seconds=(workload.gpus * workload.duration)[scored],
        queue=run.queue[scored],
        results=_results(run),
        baselines=_baselines(simulator),
        timeline=timeline(simulator, point.config, _TIMELINE_POINTS),
    )


@lru_cache(maxsize=3)
def _baselines(simulator: Simulator) -> dict[str, JobResults]:
    results = {}
    for name in simulator.baselines:
        with suppress(TooSlowError):
            results[name] = _results(_affordable_run(simulator, name))
    return results


def _affordable_run(simulator: Simulator, policy: Policy) -> Run:
    try:
        return simulator.run_within(policy, _EFFORT)
    except TooSlowError:
        return simulator.run_within(policy, _MOST_EFFORT)


def _results(run: Run) -> JobResults:
    return JobResults(
        jct=per_job(run, "jct")[run.scored],
        prederr=per_job(run, "prederr")[run.scored],
        prediction_weight=run.prediction_weight[run.scored],
    )
