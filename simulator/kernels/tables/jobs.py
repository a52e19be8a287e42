"""A workload under some settings, as the kernels read it."""

from functools import cached_property

import numpy as np

from queuetune.base.arrays import Floats
from queuetune.simulator.estimates.initial import initial_estimates
from queuetune.simulator.kernels.memory import (
    NO_DEPENDENCIES,
    NO_HISTORY,
    dependency_table,
    with_columns,
)
from queuetune.simulator.kernels.state import NO_QUEUE, Dependencies, History, Jobs
from queuetune.simulator.kernels.tables.site import SiteTables
from queuetune.simulator.model.kinds import Kinds
from queuetune.simulator.model.names import Estimates
from queuetune.simulator.model.reach import reach_of
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.workload import Workload

# These follow the true run time, which may pass the limit. The others may be unknown on arrival.
_FROM_TRUTH = ("exact", "noisy")


class JobTables:
    """The clock starts at the first arrival, where floats are densest.

    `original` has the same jobs with nearly the same run times, and lends what is slow to make.
    """

    def __init__(
        self, workload: Workload, settings: Settings, original: "JobTables | None" = None
    ) -> None:
        assert settings.estimates
        assert settings.predict_on
        self.workload, self.settings = workload, settings
        self._learned_from: Workload = original._learned_from if original else workload
        if original:
            self.kinds: Kinds = original.kinds
            self.site: SiteTables = original.site
        else:
            self.kinds = Kinds(workload.gpus, workload.model, workload.speedups)
            self.site = SiteTables(workload, settings)
        gang = settings.mode == "gang"
        self._work = workload.duration if gang else workload.work
        self._full_rate = np.ones(len(workload)) if gang else workload.speedup
        stated = workload.time_limit
        self.time_limit = np.where(np.isnan(stated), self.site.default_times(), stated)
        """With the site's defaults."""
        kinds, count, nothing = self.kinds, len(workload), np.zeros(0)
        submit, work = workload.submit_time - workload.submit_time[0], self._work.copy()
        limit = np.full(count, np.inf)
        if settings.predict_on not in _FROM_TRUTH:
            limit = np.nan_to_num(self.time_limit * self._full_rate, nan=np.inf)
        self.jobs = Jobs(
            submit=submit,
            release=submit,
            gpus=kinds.gpus[kinds.of_job],
            full_rate=self._full_rate.copy(),
            scaling=workload.scaling.copy(),
            work=work,
            estimate=self._estimates(settings.estimates),
            predicted=work,
            limit=limit,
            time_limit=self.time_limit,
            priority=np.full(count, np.nan),
            queue=np.full(count, NO_QUEUE, np.int32),
            kind=kinds.of_job,
            profile=self.site.profiles.of_job,
            curve=kinds.curve_start,
            speedups=kinds.table.ravel(),
            curve_points=kinds.points,
            as_wide=nothing,
            alike=nothing,
            crowd_sum=nothing,
            crowd_samples=nothing,
        )
        """As baselines see them. Until `predicted` is put in, predictions know the truth."""
        self.learning = not {settings.estimates, settings.predict_on} <= set(_FROM_TRUTH)

    @cached_property
    def jobs_on_target(self) -> Jobs:
        """As configurations see them."""
        jobs = self.jobs
        if self.settings.target == "slurm" and self.site.pooled:
            # Slurm knows a job's run time only as a limit in whole minutes.
            estimate, limit = 60 * np.ceil(np.array([jobs.estimate, jobs.time_limit]) / 60)
            jobs = with_columns(jobs, estimate=estimate, time_limit=limit)
        if reach := reach_of(self.settings):
            jobs = with_columns(
                jobs, queue=reach.queues(self.workload, jobs.estimate, jobs.time_limit, NO_QUEUE)
            )
        return jobs

    @cached_property
    def predicted(self) -> Floats:
        """Learning them takes seconds, which a run with no predictions need not spend."""
        assert self.settings.predict_on
        return np.array(self._estimates(self.settings.predict_on), np.float64)

    @cached_property
    def dependencies(self) -> Dependencies:
        """A pool takes no notice of them."""
        if self.site.pooled or not self.workload.has("after"):
            return NO_DEPENDENCIES
        return dependency_table(*self.workload.dependencies)

    @cached_property
    def history(self) -> History:
        """The tables that a run fills as its jobs finish."""
        if not self.learning:
            return NO_HISTORY
        workload, groups = self.workload, {("", ""): -1}
        owners = zip(workload.user, workload.name, strict=True)
        group = np.array([groups.setdefault(owner, len(groups) - 1) for owner in owners], np.int64)
        order = np.argsort(workload.duration, kind="stable")
        rank = np.empty(len(workload), np.int64)
        rank[order] = np.arange(1, len(workload) + 1)
        rank[workload.cut_short] = 0
        return History(
            group=group,
            latest=np.full(len(groups), np.nan),
            previous=np.full(len(groups), np.nan),
            rank=rank,
            sorted_durations=workload.duration[order],
            counts=np.zeros(len(workload) + 1, np.int64),
            size=len(workload),
        )

    def _estimates(self, source: Estimates) -> Floats:
        work, rate = self._work, self._full_rate
        workload = self._learned_from if source == "learned" else self.workload
        known = initial_estimates(source, workload, self.settings, work, rate)
        return np.where(np.isnan(known), self.time_limit * rate, known)
