"""Find jobs by their scheduler's ids or by user, and say when they will start and finish."""

import heapq
import math

from queuetune.base.errors import InputError, NotFoundError
from queuetune.scheduler.answers import status
from queuetune.scheduler.answers.accuracy import accuracy
from queuetune.scheduler.cluster import MAX_UNFINISHED_JOBS
from queuetune.scheduler.job import ENDED, Phase
from queuetune.scheduler.views import Eta, Freshness, JobView
from queuetune.simulator.wording import format_duration
from queuetune.storage.paging import DEFAULT_PAGE, Page
from queuetune.usecases.live.service import ClusterService, ended_jobs_among


class Lookups(ClusterService):
    def eta(
        self, name: str, job: str | None = None, user: str | None = None, limit: int = DEFAULT_PAGE
    ) -> Eta:
        """For a job or an array, by its scheduler's own id; or for a user's unfinished jobs."""
        now, found, freshness = self.search(name, job, user, limit)
        if job is not None and not found.total:
            raise NotFoundError(self._explain_absence(name, job, user))
        jobs = tuple(map(status.view_eta, found.items))
        width = self.p90_width(name)
        return Eta(now=now, freshness=freshness, total=found.total, jobs=jobs, p90_width=width)

    def p90_width(self, name: str) -> float | None:
        """How many times the real one a 90% time has typically been."""
        with self._store.glancing(name) as stored:
            if pulse := self._pulses.read(stored):
                return pulse.p90_width
        with self._store.reading(name) as (cluster, _):
            return accuracy(cluster).p90_width

    def search(
        self, name: str, job: str | None, user: str | None, limit: int
    ) -> tuple[float, Page[JobView], Freshness | None]:
        """Running jobs come first, then those that start soonest.

        A watched cluster answers from what its last poll stored, and waits for nothing.
        """
        if not 1 <= limit <= MAX_UNFINISHED_JOBS:
            raise InputError(f"Give a limit from 1 to {MAX_UNFINISHED_JOBS:,}.")
        with self._store.glancing(name) as stored:
            now = self._clock()
            freshness, board = self._freshness(stored, now), self._boards.read(stored)
            entries = board.entries if board else {}

            def turn(found: tuple[int, Phase]) -> tuple[int, float, int]:
                id_, phase = found
                entry = entries.get(id_)
                wait = entry.wait if entry and entry.basis else math.inf
                return (phase != "running") + (phase in ENDED), wait, id_

            found = stored.find(job, user, numbers=freshness is None)
            ids = [id_ for id_, _ in heapq.nsmallest(limit, found, key=turn)]
            by_id = stored.with_ids(ids)
        jobs = [by_id[id_] for id_ in ids]
        if board and board.covers(jobs):
            views = [status.view_job(one, now, board) for one in jobs]
        else:
            with self._store.reading(name) as (cluster, stored):
                by_id |= ended_jobs_among(cluster, stored, ids) | cluster.jobs
                now, views = cluster.now, status.view_jobs(cluster, [by_id[id_] for id_ in ids])
        return now, Page(items=tuple(views), total=len(found), limit=limit, offset=0), freshness

    def _explain_absence(self, name: str, job: str, user: str | None) -> str:
        with self._store.glancing(name) as stored:
            pulse = self._pulses.read(stored)
        absent = f"Cluster {name} has no job {job}{f' of user {user}' if user else ''}."
        if pulse is None:
            return f"{absent} List its jobs with: queuetune jobs {name}"
        if reason := pulse.why_skipped(job):
            return f"Job {job} is not followed. {reason}"
        lag = f"Only jobs with GPUs are predicted, within {format_duration(pulse.interval)}."
        return f"{absent} {pulse.freshness(self._clock()).notice or lag}"
