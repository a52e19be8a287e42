"""A cluster's present state, played forward several times on given run times."""

import numpy as np

from queuetune.base.arrays import Flags, Floats, Ints
from queuetune.simulator.kernels.memory import (
    NO_DEPENDENCIES,
    NO_EFFORT_LIMIT,
    Milestone,
    dependency_table,
    play_futures,
    with_columns,
)
from queuetune.simulator.kernels.rules import Policy, Rulebook
from queuetune.simulator.kernels.state import Dependencies, Jobs
from queuetune.simulator.kernels.tables.jobs import JobTables
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.workload import Workload

_BY_JOB = (
    *("gpus", "full_rate", "scaling", "work", "estimate", "limit", "priority"),
    *("queue", "kind", "profile", "curve"),
)


class Futures:
    """The jobs of a workload as gang jobs, any of which may be on the cluster. For one thread.

    The workload says what each job asks for; its durations count only if the scheduler's
    estimates are exact or noisy. `estimates`, in seconds, and `queues` replace the scheduler's own.
    """

    def __init__(
        self,
        workload: Workload,
        policy: Policy,
        settings: Settings,
        *,
        estimates: Floats | None = None,
        queues: Ints | None = None,
    ) -> None:
        settings = settings.replace(mode="gang").resolved(workload).replace(predict_on="limit")
        if estimates is not None:
            settings = settings.replace(estimates="limit")
        tables = JobTables(workload, settings)
        rulebook = Rulebook(settings, tables.kinds, tables.site)
        self._setup = rulebook.prepare(policy)
        self._workload = workload
        self._jobs = tables.jobs if isinstance(policy, str) else tables.jobs_on_target
        if estimates is not None:
            self._jobs = with_columns(self._jobs, estimate=estimates)
            if (self._jobs.estimate < 0).any() or np.isinf(self._jobs.estimate).any():
                raise ValueError("an estimate is a number of seconds, or NaN")
        if queues is not None and not isinstance(policy, str):
            self._jobs = with_columns(self._jobs, queue=queues)
            if not (self._jobs.queue.min() >= 0 and self._jobs.queue.max() < len(policy.queues)):
                raise ValueError("a job's queue is not in the configuration")
        self.association = np.zeros(len(workload), np.int64)
        """Each job's index in `usage`. Jobs of one user and account share one."""
        self._billing, self._decay_rate, self._associations = workload.gpus, 0.0, 1
        if tables.site:
            slurm = rulebook.slurm
            standings = slurm.standings[self._jobs.profile]
            self.association[:], self._billing = standings["association"], standings["billing"]
            self._decay_rate, self._associations = slurm.decay_rate, slurm.association_count

    def usage_at(self, now: float, start: Floats, finish: Floats) -> Floats:
        """What fair-share has on its books, from each job's run. NaN means that it is yet to be."""
        began = np.flatnonzero(start < now)
        ended = np.fmin(finish[began], now)
        seconds, rate = np.maximum(ended - start[began], 0), self._decay_rate
        if rate:
            seconds = np.exp(-rate * (now - ended)) * -np.expm1(-rate * seconds) / rate
        charged = self._billing[began] * seconds
        return np.bincount(self.association[began], charged, self._associations).astype(float)

    def play(
        self,
        now: float,
        rows: Ints,
        started: Floats,
        totals: Floats,
        *,
        release: Floats | None = None,
        submitted: Floats | None = None,
        usage: Floats | None = None,
        priority: Floats | None = None,
        awaited: Flags | Ints | None = None,
        until: Milestone = "finish",
        effort_limit: int = NO_EFFORT_LIMIT,
    ) -> tuple[Floats, Floats]:
        """The start and the finish of each of `rows`, with a line for each line of `totals`.

        `rows` are in order of submission, with expected arrivals last, and may repeat. The other
        arrays go with them. A job with a `started` time is running, whatever its caps and nodes
        say, and keeps that start. One that has outlived its total is overdue, and no job passes
        its time limit. A job ages from `submitted`, and is not eligible before `release`.
        `priority` is a real Slurm's number, or NaN.

        A future ends when the `awaited` jobs have reached `until`. What lies beyond that, or
        beyond the effort limit, is infinite.
        """
        rows, started = np.asarray(rows, np.int64), np.asarray(started, float)
        totals = np.atleast_2d(np.asarray(totals, float))
        count = len(rows)
        if started.shape != (count,) or totals.shape[1:] != (count,):
            raise ValueError(f"started and totals need one value for each of the {count} rows")
        if usage is not None and np.shape(usage) != (self._associations,):
            raise ValueError(f"usage needs {self._associations} values")
        if totals.size == 0:
            return totals, totals
        running = ~np.isnan(started)
        since = self._workload.submit_time[rows] if submitted is None else submitted
        eligible = (since if release is None else np.fmax(since, release)) - now
        eligible = np.where(running, np.minimum(eligible, 0), eligible)
        done = np.where(running, np.maximum(now - started, 0), 0)
        if not np.isfinite(eligible + done).all():
            raise ValueError("the times of a present state must be finite")
        # The last rows arrive in turn, so that they are no part of any queue's demand till then.
        in_turn = (eligible > 0) & (np.diff(eligible, append=np.inf) >= 0)
        arrived = 0 if in_turn.all() else count - int(in_turn[::-1].argmin())
        jobs = self._subset(rows, eligible, arrived)
        if priority is not None:
            jobs = with_columns(jobs, priority=priority)
        setup = self._setup(jobs, usage)
        setup.rules.origin = now - self._workload.submit_time[0]
        present = play_futures(
            setup,
            jobs,
            arrived,
            done=done,
            debt=np.zeros(count),
            held=np.where(running, jobs.gpus, 0.0),
            totals=totals,
            awaited=slice(None) if awaited is None else awaited,
            until=until,
            dependencies=self._among(rows, held_back=bool((eligible[:arrived] > 0).any())),
            effort_limit=effort_limit,
        )
        start, finish = (
            times.reshape(totals.shape) + now for times in (present.start, present.finish)
        )
        start[:, running] = started[running]
        return start, finish

    def _subset(self, rows: Ints, eligible: Floats, arrived: int) -> Jobs:
        columns = {name: getattr(self._jobs, name)[rows] for name in _BY_JOB}
        submit = eligible.copy()
        submit[:arrived] = 0
        return self._jobs._replace(
            submit=submit, release=eligible, predicted=columns["work"], **columns
        )

    def _among(self, rows: Ints, held_back: bool) -> Dependencies:
        """The dependencies between these rows. A row's repeats are other jobs, which have none."""
        first, earlier = self._workload.dependencies
        counts, before = np.zeros(len(rows) + 1, np.int64), []
        if len(earlier):
            places: dict[int, int] = {}
            for place, row in enumerate(rows.tolist()):
                if row not in places:
                    others = earlier[first[row] : first[row + 1]]
                    found = [places[other] for other in others.tolist() if other in places]
                    places[row], counts[place + 1] = place, len(found)
                    before += found
        if not (before or held_back):
            return NO_DEPENDENCIES
        return dependency_table(np.cumsum(counts), np.array(before, np.int64))
