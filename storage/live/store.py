"""Keeps each cluster in memory, in step with a database that other servers also change."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from sqlalchemy import Connection, Row, bindparam, delete, insert, select, update
from sqlalchemy.exc import IntegrityError

from queuetune.base.errors import ConflictError, InputError, NotFoundError
from queuetune.base.value import Value
from queuetune.scheduler.cluster import Cluster
from queuetune.scheduler.cluster_spec import ClusterSpec, check_name
from queuetune.scheduler.predictions import learning
from queuetune.simulator.model.sites.bounds import reading_stored
from queuetune.storage.database import Database
from queuetune.storage.live.documents import ClusterDocuments
from queuetune.storage.live.jobs import StoredJobs
from queuetune.storage.live.privacy import keep_workloads_private
from queuetune.storage.live.tables import clusters
from queuetune.storage.paging import Page, read_page
from queuetune.storage.presence import clear_away, is_present

_HEAD = select(
    clusters.c.id,
    clusters.c.spec_revision,
    clusters.c.revision,
    clusters.c.clock,
    clusters.c.last_job,
).where(clusters.c.name == bindparam("name"))
_LOCKED_HEAD = _HEAD.with_for_update()

Opened = tuple[Cluster, StoredJobs]


@dataclass
class _Loaded:
    lock: threading.RLock = field(default_factory=threading.RLock)
    cluster: Cluster | None = None
    id: int = 0
    time: float | None = None


class _Fit(Value):
    """What a cluster's models were last fitted to."""

    jobs: int = 0
    revision: int = -1
    format: int = learning.FORMAT


class ClusterStore:
    """Threads may share one. Nothing that it gives may be used outside its `with` block."""

    def __init__(self, db: Database, clock: Callable[[], float]) -> None:
        self._db = db
        self._clock = clock
        self._cache: dict[str, _Loaded] = {}
        self._models = ClusterDocuments("models", learning.load)
        self._fits = ClusterDocuments("fit", _Fit.model_validate_json)

    @contextmanager
    def attending(self, name: str) -> Iterator[None]:
        """Keeps this process's other threads away from the cluster, and stops its clock.

        So a change can be prepared, or described afterwards, with no lock on the database.
        """
        cached = self._cache.setdefault(check_name(name), _Loaded())
        with cached.lock:
            outer = cached.time
            cached.time = self._clock() if outer is None else outer
            try:
                yield
            finally:
                cached.time = outer

    @contextmanager
    def reading(self, name: str) -> Iterator[Opened]:
        """The cluster as it is now, which must not be changed."""
        cached = self._cache.setdefault(check_name(name), _Loaded())
        with cached.lock, self._db.read() as connection:
            yield self._catch_up(connection, name, cached, _HEAD)

    @contextmanager
    def glancing(self, name: str) -> Iterator[StoredJobs]:
        """What is stored, without loading the cluster or waiting for whoever works on it."""
        with self._db.read() as connection:
            yield StoredJobs(connection, self._head(connection, name, _HEAD).id)

    @contextmanager
    def changing(self, name: str) -> Iterator[Opened]:
        """One writer at a time, across all servers. Its changes are stored whole, or not at all."""
        cached = self._cache.setdefault(check_name(name), _Loaded())
        with cached.lock:
            intact = False
            try:
                with self._db.write() as connection:
                    cluster, jobs = self._catch_up(connection, name, cached, _LOCKED_HEAD)
                    spec, last_job = cluster.spec, cluster.last_job
                    try:
                        yield cluster, jobs
                    except InputError:
                        intact = not cluster.changed and cluster.spec is spec
                        raise
                    if cluster.changed or cluster.spec is not spec:
                        cluster.revision += 1
                        jobs.save(cluster, last_job)
                        _save_head(connection, cached.id, cluster, cluster.spec is not spec)
                        cluster.changed.clear()
                        cluster.revised.clear()
                        cluster.restated.clear()
                    if cluster.spec.keep_ended:
                        jobs.delete_ended_before(cluster.now - cluster.spec.keep_ended)
                intact = True
            finally:
                if not intact:
                    cached.cluster = None

    def create(self, name: str, spec: ClusterSpec) -> bool:
        """False if the name is taken."""
        row = {"spec_revision": 0, "revision": 0, "clock": self._clock(), "last_job": 0}
        try:
            with self._db.write() as connection:
                connection.execute(
                    insert(clusters).values(name=name, spec=spec.model_dump(mode="json"), **row)
                )
        except IntegrityError:
            return False
        return True

    def delete(self, name: str) -> None:
        with self.changing(name) as (cluster, jobs):
            if cluster.jobs and not cluster.spec.watched:
                raise ConflictError(
                    f"Cluster {name} has unfinished jobs. Wait for them, or cancel them."
                )
            if cluster.spec.private:
                keep_workloads_private(jobs.connection, name)
            jobs.connection.execute(delete(clusters).where(clusters.c.name == name))
        self._cache.pop(name, None)

    def names(self, limit: int, offset: int) -> Page[str]:
        with self._db.read() as connection:
            statement = select(clusters.c.name).order_by(clusters.c.name)
            return read_page(connection, statement, lambda row: row.name, limit, offset)

    def ended_since_fit(self, name: str) -> tuple[int, int]:
        """How many ended jobs the models were fitted to, and how many have ended since."""
        with self.glancing(name) as stored:
            fit = self._fits.read(stored)
            fit = fit if fit and fit.format == learning.FORMAT else _Fit()
            return fit.jobs, stored.count_finished(fit.revision)

    def save_models(self, name: str, models: bytes, jobs: int, revision: int) -> None:
        with self._db.write() as connection:
            stored = StoredJobs(connection, self._head(connection, name, _LOCKED_HEAD).id)
            self._models.write(stored, models)
            self._fits.write(stored, _Fit(jobs=jobs, revision=revision).model_dump_json().encode())

    def claim_ray_clusters(self, token: int) -> list[str]:
        """Become the dispatcher of those that have no living one. Gives all that `token` has."""
        on_ray = clusters.c.spec["backend"].as_string() == "ray"
        with self._db.read() as connection:
            rows = connection.execute(select(clusters.c.name, clusters.c.dispatcher).where(on_ray))
            owners: dict[str, int | None] = {name: owner for name, owner in rows}  # noqa: C416
        for name, owner in owners.items():
            if owner is not None and (owner == token or is_present(self._db, owner)):
                continue
            unclaimed = (clusters.c.name == name, clusters.c.dispatcher == owner)
            with self._db.write() as connection:
                claim = update(clusters).where(*unclaimed).values(dispatcher=token)
                if connection.execute(claim).rowcount:
                    owners[name] = token
            clear_away(self._db, owner)
        return [name for name, owner in owners.items() if owner == token]

    def _head(self, connection: Connection, name: str, query: Any) -> Row[Any]:
        head: Row[Any] | None = connection.execute(query, {"name": check_name(name)}).first()
        if head is None:
            self._cache.pop(name, None)
            raise NotFoundError(
                f"There is no cluster named {name}. Set it up with: queuetune cluster {name} "
                "--gpus N"
            )
        return head

    def _catch_up(self, connection: Connection, name: str, cached: _Loaded, query: Any) -> Opened:
        head = self._head(connection, name, query)
        jobs = StoredJobs(connection, head.id)
        # Should reading fail half way, start afresh next time.
        cluster, cached.cluster = cached.cluster, None
        if cluster is None or cached.id != head.id or cluster.revision < head.spec_revision:
            spec = connection.scalar(select(clusters.c.spec).where(clusters.c.id == head.id))
            with reading_stored():
                held = ClusterSpec.model_validate(spec)
            cluster = Cluster(name, held, jobs.remembered(shared=bool(held.rules.counted)))
        elif cluster.revision != head.revision:
            for job in jobs.changed_after(cluster.revision):
                cluster.remember(job)
        cluster.revision, cluster.last_job = head.revision, head.last_job
        cluster.now = max(cluster.now, head.clock)
        cluster.advance(self._clock() if cached.time is None else cached.time)
        _forget_expired(cluster)
        cluster.learned = self._models.read(jobs)
        cached.cluster, cached.id = cluster, head.id
        return cluster, jobs


def clusters_running(db: Database, study: int) -> list[str]:
    """The names of those whose configuration is a point of this study."""
    of_study = clusters.c.spec["expectation", "study"].as_integer() == study
    with db.read() as connection:
        statement = select(clusters.c.name).where(of_study).order_by(clusters.c.name)
        return list(connection.scalars(statement))


def _forget_expired(cluster: Cluster) -> None:
    if cluster.spec.keep_ended:
        oldest = cluster.now - cluster.spec.keep_ended
        remembered = chain(cluster.ledger.jobs.values(), cluster.ledger.others.values())
        if expired := {job.id for job in remembered if (job.state.ended or 0) < oldest}:
            cluster.forget(expired)


def _save_head(connection: Connection, cluster_id: int, cluster: Cluster, new_spec: bool) -> None:
    values: dict[str, Any] = {
        "revision": cluster.revision,
        "clock": cluster.now,
        "last_job": cluster.last_job,
    }
    if new_spec:
        values |= {"spec": cluster.spec.model_dump(mode="json"), "spec_revision": cluster.revision}
    connection.execute(update(clusters).where(clusters.c.id == cluster_id), values)
