"""Say afterwards whether a change's gain came."""

from queuetune.base.errors import InputError
from queuetune.optimizer.advice.follow_up import WAIT, FollowUp, after_study, against_the_record
from queuetune.simulator.analysis.gains import PairedGain, paired_gains
from queuetune.simulator.experiments.replicas import Replicas
from queuetune.simulator.model.run import Run
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator
from queuetune.storage import points
from queuetune.storage.database import Database
from queuetune.storage.workloads import load_workload
from queuetune.traces import Trace, workload_of
from queuetune.usecases.fronts.advise import running_today
from queuetune.usecases.searching.studies import get_study, study_split


def follow_up(
    db: Database, point_id: int, since: Workload | Trace, *, current: str | None = None
) -> FollowUp:
    """Whether a point's gain came, given the history since it was applied.

    With no site, `current` names what the cluster ran before the change.
    """
    point = points.get_point(db, point_id)
    study, split = get_study(db, point.study), study_split(db, point.study)
    today, settings = running_today(study, current), study.settings.replace(predict_on="exact")
    jobs, notices = after_study(workload_of(since), load_workload(db, study.workload))
    if settings.too_wide == "error":
        settings = settings.replace(too_wide="drop")

    def simulated(simulator: Simulator) -> tuple[PairedGain, list[Run]]:
        replicas = Replicas(simulator)
        before, after = replicas.run(today), replicas.run(point.config)
        if gain := paired_gains(before, after, [WAIT.name]).get(WAIT.name):
            return gain, before
        raise InputError(f"Under point {point_id} some of these jobs never start.")

    expected, without_change = simulated(Simulator(jobs, settings))
    promised, _ = simulated(split.holdout or split.search)
    earlier = Replicas(Simulator(split.whole, settings)).run(today)
    result = against_the_record(point_id, promised, expected, without_change, earlier)
    return result.replace(notices=(*notices, *result.notices))
