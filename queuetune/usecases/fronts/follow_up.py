"""Say afterwards whether a change's gain came."""

from queuetune.base.errors import InputError
from queuetune.optimizer.advice.follow_up import (
    WAIT,
    FollowUp,
    after_change,
    against_the_record,
    recorded_over_simulated,
)
from queuetune.simulator.analysis.gains import PairedGain, paired_gains
from queuetune.simulator.analysis.trust import recorded_era, todays_policy
from queuetune.simulator.experiments.checking import simulator_of
from queuetune.simulator.experiments.replicas import Replicas
from queuetune.simulator.model.fitting import competing
from queuetune.simulator.model.run import Run
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator
from queuetune.storage import points
from queuetune.storage.database import Database
from queuetune.storage.workloads import load_workload
from queuetune.traces import Trace, workload_of
from queuetune.usecases.fronts.advise import running_today
from queuetune.usecases.installed import knowing_our_classes
from queuetune.usecases.searching.studies import get_study, study_split


def follow_up(
    db: Database,
    point_id: int,
    history: Workload | Trace,
    *,
    current: str | None = None,
    since: float | None = None,
) -> FollowUp:
    """Whether a point's gain came, given the history since it was applied.

    With no site, `current` names what the cluster ran before the change. `since` is when it was
    installed, on the history's clock. Left out, all jobs after its study's last one count.
    """
    point = points.get_point(db, point_id)
    study, split = get_study(db, point.study), study_split(db, point.study)
    today, settings = running_today(study, current), study.settings.replace(predict_on="exact")
    jobs, _ = competing(workload_of(history), settings.cluster)
    jobs, notices = after_change(jobs, load_workload(db, study.workload), since)
    if settings.too_wide == "error":
        settings = settings.replace(too_wide="drop")
    if settings.site:
        settings = settings.replace(site=knowing_our_classes(settings.site, point, jobs))

    def simulated(simulator: Simulator) -> tuple[PairedGain, list[Run]]:
        replicas = Replicas(simulator)
        before, after = replicas.run(today), replicas.run(point.config)
        if gain := paired_gains(before, after, [WAIT.name]).get(WAIT.name):
            return gain, before
        raise InputError(f"Under point {point_id} some of these jobs never start.")

    expected, without_change = simulated(Simulator(jobs, settings))
    promised, _ = simulated(split.holdout or split.search)
    era = recorded_era(split.whole, settings)
    then = today if era.is_present else todays_policy(era.settings)
    bias = recorded_over_simulated(Replicas(simulator_of(era, split.whole)).run(then), era)
    result = against_the_record(point_id, promised, expected, without_change, bias)
    return result.replace(notices=(*notices, *result.notices))
