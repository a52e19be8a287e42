"""Studies with figures of a test's own choosing, stored as a search would store them."""

from queuetune.optimizer.findings import Baseline, FoundPoint, Progress, SearchStep
from queuetune.optimizer.options import SearchOptions
from queuetune.simulator.analysis.evaluation import Evaluation, Verdict
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.workload import Workload
from queuetune.storage.ownership import Ownership
from queuetune.storage.studies import insert_study
from queuetune.storage.workloads import add_workload

STARVING = Verdict(state="starvation", feasible=False, message="8-GPU jobs starve.")


def figures(verdict=None, exact=True, **metrics):
    return Evaluation(metrics=metrics, verdict=verdict or Verdict(state="stable"), exact=exact)


def found(number, evaluation=None, holdout=None):
    queues = [{"weight": 1, "max_size": number + 1}, {"weight": 1}]
    return FoundPoint(
        number=number,
        config=Config(mode="gang", queues=queues),
        evaluation=evaluation or figures(avg_jct=100 + number),
        holdout=holdout,
    )


def step(points, front=(), baselines=None, state=None):
    count = max((each.number + 1 for each in points), default=0)
    progress = Progress(
        phase="search",
        fraction=0.5,
        evaluations=count,
        front_size=len(front),
        hypervolume=1,
        seconds=2,
    )
    measured = [
        Baseline(name=name, evaluation=parts[0], holdout=parts[1])
        for name, parts in (baselines or {}).items()
    ]
    return SearchStep(points, measured, list(front), state or {}, progress)


def new_study(db, owner=None, has_holdout=False, name="study"):
    workload = add_workload(db, Workload.from_columns([0], [1], duration=[1]), reuse=True)
    return insert_study(
        db,
        name=name,
        workload_id=workload.id,
        settings=Settings(gpus=8, mode="gang"),
        options=SearchOptions(evaluations=100),
        has_holdout=has_holdout,
        owner=owner,
    )


def finished_study(db, evaluations, holdouts=None, front=None, baselines=None):
    """In an empty database, the points' ids count from 1 in the order given."""
    parts = zip(evaluations, holdouts or [None] * len(evaluations), strict=True)
    points = [found(number, *each) for number, each in enumerate(parts)]
    ownership = Ownership(db, new_study(db, owner=1, has_holdout=bool(holdouts)).id, 1)
    ownership.commit(step(points, range(len(points)) if front is None else front, baselines))
    ownership.release("done")
    return ownership.study_id


def results(front):
    """A front without the ids, which differ from database to database."""
    unnumbered = [each.model_dump(exclude={"id", "study"}) for each in front.front]
    return unnumbered, front.baselines
