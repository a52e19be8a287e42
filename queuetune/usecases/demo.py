"""The main job from end to end, on a built-in workload."""

from pathlib import Path

from queuetune.base.value import Value
from queuetune.optimizer.front import Front
from queuetune.optimizer.options import SearchOptions
from queuetune.optimizer.preferences.answer import Answer
from queuetune.simulator.model.settings import Settings
from queuetune.storage.database import Database
from queuetune.traces import generate, write_speedups, write_trace
from queuetune.usecases.fronts.export import export_point, write_export
from queuetune.usecases.fronts.query import query
from queuetune.usecases.fronts.report import write_report
from queuetune.usecases.optimize import optimize
from queuetune.usecases.searching.running import Observer

GPUS = 64
JOBS = 1000
QUERY = "prederr <= 5% and fairness >= 0.8"
# No time limit, so that the demo shows the same front on every machine.
_SEARCH = SearchOptions(evaluations=240, max_queues=4)


class Demo(Value):
    """What the demo found, and where it put its files."""

    study: int
    front: Front
    answer: Answer
    trace: Path
    speedups: Path
    report: Path
    export: Path


def run_demo(db: Database, folder: Path, observer: Observer | None = None) -> Demo:
    folder.mkdir(parents=True, exist_ok=True)
    trace, speedups, export = folder / "jobs.csv", folder / "speedups.csv", folder / "volcano"
    workload = generate("training", jobs=JOBS, gpus=GPUS, load=1.0, seed=6)
    write_trace(workload, trace)
    write_speedups(workload.speedups, speedups)
    front = optimize(db, workload, Settings(gpus=GPUS), _SEARCH, name="demo", observer=observer)
    answer = query(db, front.study, QUERY)
    chosen = answer.best.id if answer.best else front.highlights.get("balanced", front.front[0].id)
    write_export(export_point(db, chosen, "volcano"), export)
    return Demo(
        study=front.study,
        front=front,
        answer=answer,
        trace=trace,
        speedups=speedups,
        report=write_report(db, front.study, folder / "report.html", [chosen]),
        export=export,
    )
