"""Simulate a stored point again, to show what it does to each kind of job."""

from functools import lru_cache

from queuetune.base.cores import on_all_cores
from queuetune.base.errors import TooSlowError
from queuetune.dashboards.breakdown import Breakdown, JobResults
from queuetune.optimizer.front import Point
from queuetune.simulator.analysis.metrics import per_job
from queuetune.simulator.experiments import budgets
from queuetune.simulator.experiments.sampling import run_within
from queuetune.simulator.experiments.timeline import timeline
from queuetune.simulator.model.run import Run
from queuetune.simulator.simulator import Simulator
from queuetune.storage.database import Database
from queuetune.usecases.searching.studies import study_split

_TIMELINE_POINTS = 160


def point_breakdown(db: Database, point: Point) -> Breakdown:
    """The searched jobs under the point's configuration and under the study's baselines."""
    simulator = study_split(db, point.study).search
    scored, workload = simulator.scored_rows, simulator.workload
    run = run_within(simulator, point.config, budgets.USUAL).run
    return Breakdown(
        config=point.config,
        gpus=workload.gpus[scored],
        gpu_seconds=(workload.gpus * workload.duration)[scored],
        queue=run.queue[scored],
        results=_results(run),
        baselines=baseline_results(simulator),
        timeline=timeline(simulator, point.config, _TIMELINE_POINTS),
        target=point.target,
        site=simulator.settings.site,
    )


@lru_cache(maxsize=3)
def baseline_results(simulator: Simulator) -> dict[str, JobResults]:
    def results(name: str) -> JobResults | None:
        try:
            made = run_within(simulator, name, budgets.QUICK, give_up_at=budgets.THOROUGH)
        except TooSlowError:
            return None
        return _results(made.run)

    found = zip(simulator.baselines, on_all_cores(results, simulator.baselines), strict=True)
    return {name: each for name, each in found if each}


def _results(run: Run) -> JobResults:
    return JobResults(
        jct=per_job(run, "jct")[run.scored],
        prederr=per_job(run, "prederr")[run.scored],
        prediction_weight=run.prediction_weight[run.scored],
    )
