"""What every use of a live cluster needs: its store, its locks, and what its last poll left."""

import copy
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Self

from queuetune.scheduler.answers.board import Board
from queuetune.scheduler.cluster import Cluster
from queuetune.scheduler.cluster_spec import ClusterSpec
from queuetune.scheduler.job import Job
from queuetune.scheduler.mirror.pulse import Pulse
from queuetune.scheduler.views import Freshness
from queuetune.simulator.loading import load_scheduler
from queuetune.storage.database import Database
from queuetune.storage.live.documents import ClusterDocuments
from queuetune.storage.live.jobs import StoredJobs
from queuetune.storage.live.privacy import is_private
from queuetune.storage.live.store import ClusterStore, Opened
from queuetune.usecases.live.refitting import Refitter


class ClusterService:
    def __init__(self, db: Database, clock: Callable[[], float] = time.time) -> None:
        self._db = db
        self._store = ClusterStore(db, clock)
        self._refitter = Refitter(db, self._store)
        self._clock = clock
        self._pulses = ClusterDocuments("pulse", Pulse.model_validate_json)
        self._boards = ClusterDocuments("board", Board.decode)
        self._discreet = False

    def discreetly(self) -> Self:
        """These clusters, less the errors of private ones' schedulers, which may quote jobs."""
        twin = copy.copy(self)
        twin._discreet = True
        return twin

    def _freshness(self, stored: StoredJobs, now: float) -> Freshness | None:
        pulse = self._pulses.read(stored)
        if pulse and pulse.problem and self._discreet and is_private(stored):
            pulse = pulse.model_copy(update={"problem": "The last poll met a problem."})
        return pulse.freshness(now) if pulse else None

    @contextmanager
    def _attending(self, name: str) -> Iterator[None]:
        load_scheduler(self._spec(name).settings)
        with self._store.attending(name):
            yield

    @contextmanager
    def _changing(self, name: str) -> Iterator[Opened]:
        # Compiling under the lock would hold up every other writer of a SQLite database.
        load_scheduler(self._spec(name).settings)
        with self._store.changing(name) as (cluster, stored):
            yield cluster, stored
            ended = any(job.measured for job in cluster.changed.values())
        if ended:
            self._refitter.consider(name, cluster.now)

    def _spec(self, name: str) -> ClusterSpec:
        with self._store.reading(name) as (cluster, _):
            return cluster.spec


def ended_jobs_among(cluster: Cluster, stored: StoredJobs, ids: Iterable[int]) -> dict[int, Job]:
    return stored.with_ids(id_ for id_ in ids if id_ not in cluster.jobs)
