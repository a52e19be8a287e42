"""Create, inspect and steer studies. A worker, or `optimize`, runs them."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from queuetune.base.errors import ConflictError, InputError
from queuetune.optimizer.options import SearchOptions
from queuetune.optimizer.space.open_groups import closed_groups
from queuetune.simulator.analysis.metric_names import Metric
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.wording import format_duration
from queuetune.storage import points
from queuetune.storage.database import Database
from queuetune.storage.ownership import unowned_studies
from queuetune.storage.records import Study as Study
from queuetune.storage.studies import cancel_study as cancel_study
from queuetune.storage.studies import count_studies as count_studies
from queuetune.storage.studies import delete_study as delete_study
from queuetune.storage.studies import get_study as get_study
from queuetune.storage.studies import insert_study, read_study, reopen_study
from queuetune.storage.studies import list_studies as list_studies
from queuetune.storage.workloads import get_workload, load_workload

if TYPE_CHECKING:
    from queuetune.simulator.experiments.holdout import Split
    from queuetune.simulator.model.workload import Workload

WarmStart = int | Sequence[Config] | None


def create_study(
    db: Database,
    workload_id: int,
    settings: Settings,
    options: SearchOptions | None = None,
    *,
    name: str | None = None,
    warm_start: WarmStart = None,
    owner: int | None = None,
) -> Study:
    """Queue a study. Settings that do not suit the workload are refused here, not later.

    `warm_start` is what to start from: an earlier study's id, or configurations.
    """
    from queuetune.simulator.experiments.warm_up import warm_up_jobs

    workload = get_workload(db, workload_id)
    options = (options or SearchOptions()).budgeted().affordable_on(workload.jobs)
    if options.latest_jobs and options.warm_up_jobs is None:
        options = options.replace(warm_up_jobs=warm_up_jobs(options.latest_jobs))
    split = _split(db, workload_id, *_extent(options), settings, options.holdout)
    resolved, notices = split.search.settings, split.notices
    if (options.latest_jobs or workload.jobs) < workload.jobs:
        span = format_duration(split.whole.foreground.span_seconds)
        start = " They start from the load and fair-share that the earlier ones left."
        notices = [
            f"Using the latest {options.latest_jobs:,} of {workload.jobs:,} jobs, which span "
            f"{span}.{start if options.warm_up_jobs else ''} "
            "For more, raise --time-limit or --latest-jobs.",
            *notices,
        ]
    if options.allow_preemption and not resolved.pooled:
        notices = [*notices, "On a site no queue evicts jobs. To search for that, use --site none."]
    starts = starting_points(db, warm_start, resolved)
    notices = [*notices, *check_options(options, resolved, split.search.workload)]
    return insert_study(
        db,
        name=name or workload.name,
        workload_id=workload_id,
        settings=resolved,
        options=options.replace(objectives=options.objectives_under(resolved)),
        has_holdout=split.holdout is not None,
        notices=notices,
        warm_start=starts,
        owner=owner,
    )


def check_options(options: SearchOptions, settings: Settings, jobs: "Workload") -> list[str]:
    """Raises if no search of these jobs can follow them. Gives notices of what it must leave."""
    from queuetune.simulator.analysis.metric_checks import require_jobs_for
    from queuetune.simulator.analysis.metrics import stored_names

    objectives = [Metric.parse(name).measured().name for name in options.objectives_under(settings)]
    require_jobs_for(objectives, jobs)
    if options.preference:
        from queuetune.optimizer.advice.wish import Wish

        figures = dict.fromkeys([*stored_names(jobs), *objectives], 1.0)
        require_jobs_for(Wish.of_study(options, settings, figures).preference.metrics, jobs)
    return closed_groups(options.vary, settings)


def interrupted_studies(db: Database) -> list[int]:
    """The running studies whose process died. A worker, or `resume`, goes on with them."""
    return [study_id for study_id, owner in unowned_studies(db).items() if owner is not None]


def resume_study(db: Database, study_id: int) -> Study:
    """Queue a cancelled, failed or interrupted study, to go on from its last stored step."""
    return reopen_study(db, study_id, with_more_budget(None, None))


def extend_study(
    db: Database, study_id: int, evaluations: int | None = None, time_limit: float | None = None
) -> Study:
    """Queue a study for this many more evaluations, or seconds, whichever ends first."""
    if evaluations is None and time_limit is None:
        raise InputError("Say how far to extend the study: give evaluations, time_limit or both.")
    return reopen_study(db, study_id, with_more_budget(evaluations, time_limit))


def with_more_budget(
    evaluations: int | None, seconds: float | None
) -> Callable[[Study], SearchOptions]:
    """Gives a study's options with the budget counted from what it has used so far."""
    if any(amount is not None and not amount > 0 for amount in (evaluations, seconds)):
        raise InputError("The extra evaluations and the extra time must be above 0.")

    def new_options(study: Study) -> SearchOptions:
        if evaluations is None and seconds is None:
            if study.state == "done":
                raise ConflictError(
                    f"Study {study.id} is done. To search on, extend it with more evaluations or "
                    f"time, as in: queuetune resume {study.id} --evaluations 1000"
                )
            return study.options
        used_seconds = study.progress.seconds if study.progress else 0.0
        return study.options.replace(
            evaluations=evaluations and study.evaluations + evaluations,
            time_limit=seconds and used_seconds + seconds,
        )

    return new_options


def starting_points(db: Database, warm_start: WarmStart, settings: Settings) -> list[Config]:
    """The given configurations, or the front of the given study."""
    if not isinstance(warm_start, int):
        configs = list(warm_start or ())
        for config in configs:
            if not isinstance(config, Config):
                raise InputError("warm_start takes a study's id, as in front.study, or Configs.")
            config.require_mode(settings.mode or "gang")
        return configs
    study_id = warm_start
    with db.read() as connection:
        earlier = read_study(connection, study_id)
        front = points.read_front(connection, earlier)
    if earlier.settings.mode != settings.mode:
        raise InputError(
            f"Study {study_id} is in {earlier.settings.mode} mode, and this one in {settings.mode} "
            "mode, where size means something else. Start from a study in the same mode."
        )
    if not front:
        raise ConflictError(f"Study {study_id} has no front to start from yet. Resume it first.")
    return [point.config for point in sorted(front, key=lambda point: point.id)]


def study_split(db: Database, study_id: int) -> "Split":
    """The simulators of a study's searched and held-out jobs, which give its stored figures."""
    study = get_study(db, study_id)
    options = study.options
    return _split(db, study.workload, *_extent(options), study.settings, options.holdout)


def study_jobs(db: Database, study: Study) -> "Workload":
    """The jobs of its history that a study uses, before any are dropped or clipped."""
    return _latest_jobs(db, study.workload, *_extent(study.options), study.settings)


def _latest_jobs(
    db: Database, workload_id: int, count: int | None, warm_up: int, settings: Settings
) -> "Workload":
    """All of them, if `count` is None. What earlier jobs left behind comes first, as background."""
    from queuetune.simulator.experiments.warm_up import warmed_up

    jobs = load_workload(db, workload_id)
    return warmed_up(jobs, count, warm_up, settings) if count else jobs


def _extent(options: SearchOptions) -> tuple[int | None, int]:
    return options.latest_jobs, options.warm_up_jobs or 0


# Workloads never change, and their ids are never reused.
@lru_cache(maxsize=3)
def _split(
    db: Database,
    workload_id: int,
    latest: int | None,
    warm_up: int,
    settings: Settings,
    holdout: float,
) -> "Split":
    from queuetune.simulator.experiments.holdout import split

    return split(_latest_jobs(db, workload_id, latest, warm_up, settings), settings, holdout)
