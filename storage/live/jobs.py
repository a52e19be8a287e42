"""Reads and writes one cluster's jobs and their logs."""

import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import Any, Literal

from pydantic import TypeAdapter
from sqlalchemy import (
    Column,
    ColumnElement,
    Connection,
    Row,
    Select,
    bindparam,
    delete,
    func,
    insert,
    or_,
    select,
    true,
    update,
)
from sqlalchemy.types import UserDefinedType

from queuetune.scheduler.cluster import Cluster
from queuetune.scheduler.job import MAX_JOB_ID, Job, JobSpec, JobState, Phase
from queuetune.scheduler.ledger import REMEMBERED_JOBS
from queuetune.scheduler.views import AttemptLog, Logs
from queuetune.storage.live.tables import cluster_jobs, cluster_logs
from queuetune.storage.paging import Page, read_page
from queuetune.traces.queues.queue_state import task_ranges

_STATE = TypeAdapter(JobState)
_JOBS, _LOGS = cluster_jobs.c, cluster_logs.c
_RANGE = re.compile(r"(.+)_(?:\[(.*)\]|\[.*|\*)")
_LOGGED_ATTEMPTS = 10
_VALUES_AT_ONCE = 10_000

Order = Literal["newest", "running", "ended"]
"""By id, highest first; running jobs first, then by id; or the latest to end first."""
_ORDERS: dict[Order, tuple[ColumnElement[Any], ...]] = {
    "newest": (_JOBS.id.desc(),),
    "running": (_JOBS.phase != "running", _JOBS.id.asc()),
    "ended": (_JOBS.ended.desc().nulls_last(), _JOBS.id.desc()),
}


class _Encoded(UserDefinedType[str]):
    """Text for a JSON column. pydantic writes it several times as fast as `json` does."""

    cache_ok = True


class StoredJobs:
    """Lives as long as one transaction."""

    def __init__(self, connection: Connection, cluster_id: int) -> None:
        self.connection = connection
        self.cluster_id = cluster_id
        self._ours = _JOBS.cluster_id == cluster_id

    def remembered(self, *, shared: bool) -> list[Job]:
        """All that a cluster keeps in memory: its active jobs and its latest finished ones.

        Only one whose nodes are `shared` has use for those without GPUs.
        """
        others = self.finished(REMEMBERED_JOBS, has_gpus=False) if shared else []
        active = self._read(self._select(_JOBS.active).order_by(_JOBS.id))
        return others + self.finished(REMEMBERED_JOBS) + active

    def finished(self, count: int, *, has_gpus: bool = True) -> list[Job]:
        """The latest that have run, in the order that they ended."""
        order = (_JOBS.revision.desc(), _JOBS.ended.desc(), _JOBS.id.desc())
        statement = self._select(_JOBS.measured & (_JOBS.has_gpus == has_gpus))
        return self._read(statement.order_by(*order).limit(count))[::-1]

    def count_finished(self, after_revision: int) -> int:
        recent = self._ours, _JOBS.revision > after_revision, _JOBS.has_gpus
        return self.connection.scalar(select(func.count()).where(*recent, _JOBS.measured)) or 0

    def changed_after(self, revision: int) -> list[Job]:
        statement = self._select(_JOBS.revision > revision)
        return self._read(statement.order_by(_JOBS.revision, _JOBS.ended, _JOBS.id))

    def with_ids(self, ids: Iterable[int]) -> dict[int, Job]:
        return self._with(_JOBS.id, [id_ for id_ in ids if 0 < id_ <= MAX_JOB_ID])

    def with_keys(self, keys: Collection[str]) -> dict[str, Job]:
        return self._with(_JOBS.key, list(keys))

    def find(self, name: str | None, user: str | None, *, numbers: bool) -> list[tuple[int, Phase]]:
        """The jobs with this key, or else in this array; or all that a user has unfinished.

        With `numbers`, a name may also be a job's number here.
        """
        scope = [self._ours] if user is None else [self._ours, _JOBS.user_name == user]
        ways: list[ColumnElement[bool]] = [_JOBS.active == true()]
        tasks = _RANGE.fullmatch(name or "")
        if tasks and (members := self._tasks(scope, tasks[1], tasks[2])):
            return members
        if name is not None:
            ways = [_JOBS.key == name, _JOBS.array_key == name]
            if numbers and name.isascii() and name.isdecimal() and len(name) < 10:
                ways.append(_JOBS.id == int(name))
            # On Kubernetes, the namespace may be left out.
            if not name.isdecimal():
                columns = (_JOBS.key, _JOBS.array_key)
                ways.append(or_(*(one.endswith(f"/{name}", autoescape=True) for one in columns)))
        for way in ways:
            statement = select(_JOBS.id, _JOBS.phase).where(*scope, way, _JOBS.has_gpus)
            if found := self.connection.execute(statement).all():
                return [(id_, phase) for id_, phase in found]
        return []

    def _tasks(
        self, scope: Sequence[ColumnElement[bool]], array: str, tasks: str | None
    ) -> list[tuple[int, Phase]]:
        """Of a range as squeue prints it. One that it has cut off stands for the whole array."""
        statement = select(_JOBS.id, _JOBS.phase, _JOBS.key)
        rows = self.connection.execute(
            statement.where(*scope, _JOBS.array_key == array, _JOBS.has_gpus)
        )
        parts = [range(10**9)]
        with suppress(ValueError):
            parts = task_ranges(tasks or "")[0]
        return [
            (id_, phase)
            for id_, phase, key in rows
            if (index := re.fullmatch(r".*_([0-9]{1,9})", key))
            and any(int(index[1]) in part for part in parts)
        ]

    def page(
        self,
        phases: Sequence[Phase],
        order: Order,
        limit: int,
        offset: int,
        user: str | None = None,
    ) -> Page[Job]:
        statement = self._select(_JOBS.phase.in_(phases) & _JOBS.has_gpus).order_by(*_ORDERS[order])
        if user is not None:
            statement = statement.where(_JOBS.user_name == user)
        return read_page(self.connection, statement, _job, limit, offset)

    def save(self, cluster: Cluster, last_stored: int) -> None:
        """Its changed jobs. Each column that is written costs an index, so few are."""
        new, respecified, moved, restated = [], [], [], []
        for id_, job in cluster.changed.items():
            state = _STATE.serializer.to_json(job.state, exclude_defaults=True).decode()
            row = {"job": id_, "encoded_state": state}
            if id_ > last_stored:
                new.append(row | _progress(job) | _specification(job))
            elif id_ in cluster.revised:
                respecified.append(row | _progress(job) | _specification(job))
            elif id_ in cluster.restated:
                restated.append(row)
            else:
                moved.append(row | _progress(job))
        values = {
            "state": bindparam("encoded_state", type_=_Encoded()),
            "revision": cluster.revision,
        }
        spec = bindparam("encoded_spec", type_=_Encoded())
        change = update(cluster_jobs).where(self._ours, _JOBS.id == bindparam("job")).values(values)
        add = insert(cluster_jobs).values(cluster_id=self.cluster_id, id=bindparam("job"), **values)
        # A key may pass from an old job to a new one.
        for statement, rows in (
            (change.values(spec=spec), respecified),
            (change, moved),
            (change, restated),
            (add.values(spec=spec), new),
        ):
            if rows:
                self.connection.execute(statement, rows)

    def delete_ended_before(self, time: float) -> None:
        expired = (self._ours, _JOBS.ended < time, ~_JOBS.active)
        self._delete_logs(_LOGS.job.in_(select(_JOBS.id).where(*expired)))
        self.connection.execute(delete(cluster_jobs).where(*expired))

    def save_log(self, job: int, attempt: int, size: int, tail: bytes) -> None:
        """Replace the attempt's log, and drop those of long-past attempts."""
        outdated = (_LOGS.attempt == attempt) | (_LOGS.attempt <= attempt - _LOGGED_ATTEMPTS)
        self._delete_logs((_LOGS.job == job) & outdated)
        row = {"job": job, "attempt": attempt, "size": size, "tail": tail}
        self.connection.execute(insert(cluster_logs).values(cluster_id=self.cluster_id), row)

    def logs(self, job: int) -> Logs:
        its = select(cluster_logs).where(_LOGS.cluster_id == self.cluster_id, _LOGS.job == job)
        attempts = (
            AttemptLog(
                attempt=row.attempt,
                text=row.tail.decode(errors="replace"),
                dropped_bytes=row.size - len(row.tail),
            )
            for row in self.connection.execute(its.order_by(_LOGS.attempt))
        )
        return Logs(attempts=tuple(attempts))

    def _delete_logs(self, which: ColumnElement[bool]) -> None:
        ours = _LOGS.cluster_id == self.cluster_id
        self.connection.execute(delete(cluster_logs).where(ours, which))

    def _with(self, column: Column[Any], values: Sequence[Any]) -> dict[Any, Job]:
        found: dict[Any, Job] = {}
        for first in range(0, len(values), _VALUES_AT_ONCE):
            statement = self._select(column.in_(values[first : first + _VALUES_AT_ONCE]))
            found |= {row._mapping[column]: _job(row) for row in self.connection.execute(statement)}
        return found

    def _select(self, condition: Any) -> Select[Any]:
        return select(cluster_jobs).where(self._ours, condition)

    def _read(self, statement: Select[Any]) -> list[Job]:
        return [_job(row) for row in self.connection.execute(statement)]


def _job(row: Row[Any]) -> Job:
    return Job(JobSpec.model_validate(row.spec), _STATE.validate_python(row.state))


def _progress(job: Job) -> dict[str, Any]:
    state = job.state
    return {
        "phase": state.phase,
        "active": job.active,
        "ended": state.ended,
        "measured": job.measured,
    }


def _specification(job: Job) -> dict[str, Any]:
    return {
        "encoded_spec": job.spec.model_dump_json(exclude_defaults=True),
        "key": job.stored_key,
        "has_gpus": job.spec.gpus > 0,
        "user_name": job.spec.user,
        "array_key": None if job.state.superseded else job.spec.array,
    }
