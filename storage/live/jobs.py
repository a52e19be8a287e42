"""Reads and writes one cluster's jobs and their logs."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import Connection, Row, Select, bindparam, delete, insert, select, update

from queuetune.scheduler.job import MAX_JOB_ID, Job, JobSpec, JobState, Phase
from queuetune.scheduler.ledger import REMEMBERED_JOBS
from queuetune.scheduler.views import AttemptLog, Logs
from queuetune.storage.live.tables import cluster_jobs, cluster_logs
from queuetune.storage.paging import Page, read_page

_STATE = TypeAdapter(JobState)
_JOBS = cluster_jobs.c
_UPDATE = update(cluster_jobs).where(
    _JOBS.cluster_id == bindparam("of_cluster"), _JOBS.id == bindparam("job")
)
_LOGGED_ATTEMPTS = 10


class StoredJobs:
    """Lives as long as one transaction."""

    def __init__(self, connection: Connection, cluster_id: int) -> None:
        self.connection = connection
        self._cluster_id = cluster_id

    def remembered(self) -> list[Job]:
        """All that a cluster keeps in memory: its active jobs and its latest finished ones."""
        return self.finished(REMEMBERED_JOBS) + self._read(self._select(_JOBS.active))

    def finished(self, count: int) -> list[Job]:
        """The latest, in the order that they finished."""
        statement = self._select(_JOBS.phase == "finished")
        newest_first = statement.order_by(_JOBS.revision.desc(), _JOBS.id.desc())
        return self._read(newest_first.limit(count))[::-1]

    def changed_after(self, revision: int) -> list[Job]:
        statement = self._select(_JOBS.revision > revision)
        return self._read(statement.order_by(_JOBS.revision, _JOBS.id))

    def with_ids(self, ids: Iterable[int]) -> dict[int, Job]:
        wanted = [id_ for id_ in ids if 0 < id_ <= MAX_JOB_ID]
        found = self._read(self._select(_JOBS.id.in_(wanted))) if wanted else []
        return {job.id: job for job in found}

    def with_key(self, key: str) -> Job | None:
        return next(iter(self._read(self._select(_JOBS.key == key))), None)

    def page(self, phases: Sequence[Phase], limit: int, offset: int) -> Page[Job]:
        statement = self._select(_JOBS.phase.in_(phases)).order_by(_JOBS.id.desc())
        return read_page(self.connection, statement, _job, limit, offset)

    def save(self, jobs: Collection[Job], last_stored: int, revision: int) -> None:
        """A specification is written once, and never again."""
        new, old = [], []
        for job in jobs:
            row = {
                "state": _STATE.dump_python(job.state, mode="json"),
                "phase": job.state.phase,
                "active": job.active,
                "revision": revision,
            }
            if job.id > last_stored:
                spec = job.spec.model_dump(mode="json", exclude_defaults=True)
                keys = {"cluster_id": self._cluster_id, "id": job.id, "key": job.spec.key}
                new.append(row | keys | {"spec": spec})
            else:
                old.append(row | {"of_cluster": self._cluster_id, "job": job.id})
        if new:
            self.connection.execute(insert(cluster_jobs), new)
        if old:
            self.connection.execute(_UPDATE, old)

    def save_log(self, job: int, attempt: int, size: int, tail: bytes) -> None:
        """Replace the attempt's log, and drop those of long-past attempts."""
        logs = cluster_logs.c
        outdated = (logs.attempt == attempt) | (logs.attempt <= attempt - _LOGGED_ATTEMPTS)
        self.connection.execute(
            delete(cluster_logs).where(
                logs.cluster_id == self._cluster_id, logs.job == job, outdated
            )
        )
        self.connection.execute(
            insert(cluster_logs).values(
                cluster_id=self._cluster_id, job=job, attempt=attempt, size=size, tail=tail
            )
        )

    def logs(self, job: int) -> Logs:
        logs = cluster_logs.c
        statement = select(cluster_logs).where(logs.cluster_id == self._cluster_id, logs.job == job)
        return Logs(
            attempts=tuple(
                AttemptLog(
                    attempt=row.attempt,
                    text=row.tail.decode(errors="replace"),
                    dropped_bytes=row.size - len(row.tail),
                )
                for row in self.connection.execute(statement.order_by(logs.attempt))
            )
        )

    def _select(self, condition: Any) -> Select[Any]:
        return select(cluster_jobs).where(_JOBS.cluster_id == self._cluster_id, condition)

    def _read(self, statement: Select[Any]) -> list[Job]:
        return [_job(row) for row in self.connection.execute(statement)]


def _job(row: Row[Any]) -> Job:
    return Job(JobSpec.model_validate(row.spec), _STATE.validate_python(row.state))
