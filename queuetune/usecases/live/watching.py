"""Keeps a live cluster in step with a real scheduler's queue."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Literal, NoReturn

from queuetune.base.errors import InputError, UnavailableError
from queuetune.base.garbage import collecting_no_garbage
from queuetune.scheduler.cluster import CLOCK_TOLERANCE
from queuetune.scheduler.views import Receipt
from queuetune.simulator.model.sites.site import Site
from queuetune.storage.database import Database
from queuetune.traces.queues.queue_state import (
    MAX_NOTICES,
    MAX_PROBLEM,
    MAX_QUEUE_JOBS,
    QueueProblem,
    QueueReading,
    QueueState,
)
from queuetune.traces.queues.squeue import SlurmQueue
from queuetune.usecases.live.clusters import Clusters
from queuetune.usecases.live.past_jobs import BATCH_JOBS, in_batches
from queuetune.usecases.live.watched_settings import KeptSettings, Mirrors, QueueSource

DEFAULT_INTERVAL = 30.0
DEFAULT_HISTORY = 30 * 86_400.0
# Accounting may lag, so each poll asks again for what ended this long before the last.
_OVERLAP = 600.0
_AFTER_A_WRONG_CLOCK = 12 * 3600.0
_LONGEST_PAUSE = 300.0
# A scheduler that is slow to answer is left alone this many times as long.
_COURTESY = 5

_log = logging.getLogger(__name__)


class Watcher:
    """Keeps nothing that the cluster does not, so it may be killed at any moment."""

    def __init__(
        self,
        clusters: Mirrors,
        name: str,
        source: QueueSource,
        *,
        interval: float = DEFAULT_INTERVAL,
        history: float = DEFAULT_HISTORY,
        site: Site | None = None,
        gpus: int | None = None,
    ) -> None:
        """`site` or `gpus` takes the place of the scheduler's own settings."""
        if not 1 <= interval <= 3600:
            raise InputError("Give an interval from 1 second to 1 hour.")
        self._clusters, self._name, self._source = clusters, name, source
        self._interval, self._history = interval, history
        self._complete: float | None = None
        self._settings = KeptSettings(clusters, name, source, site, gpus)
        self._slowness = 0.0
        self._skipped: set[str] = set()

    def poll(self) -> Receipt:
        began, first = time.monotonic(), self._settings.cluster is None
        cluster = self._settings.refresh()
        if first and cluster.freshness:
            self._complete = cluster.freshness.complete
        with collecting_no_garbage():
            with self._telling_users():
                reading = self._source.read(self._ended_since())
            # A first poll is slow for its history alone.
            self._slowness = 0.0 if first and not reading.problem else time.monotonic() - began
            receipt = self._send(reading)
        if reading.problem:
            _log.warning("%s", reading.problem)
        if not receipt.outdated:
            read_until = reading.ended_until if reading.problem else reading.at
            self._complete = read_until or self._complete
        for skip in receipt.skipped:
            if skip.id not in self._skipped:
                _log.info("Job %s is left out. %s", skip.id, skip.reason)
        self._skipped = {skip.id for skip in receipt.skipped}
        return receipt

    def poll_once(self) -> Receipt:
        """For a watcher that then ends. What it learns serves the next poll."""
        receipt = self.poll()
        self._clusters.learn(self._name)
        return receipt

    def run(self, polled: Callable[[Receipt], None] = lambda _: None) -> NoReturn:
        """Until it is interrupted. After one good poll, it outlasts every failure."""
        failures, worked = 0, False
        while True:
            try:
                polled(self.poll())
            except (InputError, UnavailableError) as error:
                if not (worked or isinstance(error, UnavailableError)):
                    raise
                failures += 1
                _log.warning("%s Trying again later.", error)
            else:
                if failures:
                    _log.info("In step again.")
                failures, worked = 0, True
            backing_off = min(self._interval * 2 ** min(failures / 2, 10), _LONGEST_PAUSE)
            courtesy = min(_COURTESY * self._slowness, _LONGEST_PAUSE)
            self._source.wait(max(self._interval, backing_off, courtesy))

    def _ended_since(self) -> float:
        now, complete = time.time(), self._complete or 0
        if complete > now + CLOCK_TOLERANCE:
            # The clock was ahead, so nobody knows when the last poll really was.
            complete = now - _AFTER_A_WRONG_CLOCK
        return max(now - self._history, complete - _OVERLAP)

    def _send(self, reading: QueueReading) -> Receipt:
        jobs, history = reading.jobs, 0
        if len(ended := [job for job in jobs if job.has_ended]) > BATCH_JOBS:
            _log.info("Storing %s ended jobs.", f"{len(ended):,}")
            for batch in in_batches(ended):
                history += self._clusters.add_history(self._name, batch).added
            jobs = [job for job in jobs if not job.has_ended]
        notices = [*self._settings.notices, *reading.notices][:MAX_NOTICES]
        queue = {
            "jobs": jobs,
            "scheduler": self._source.scheduler,
            "at": reading.at,
            "interval": self._interval,
            "complete": reading.problem is None,
            "problem": reading.problem and reading.problem[:MAX_PROBLEM],
            "ended_until": reading.ended_until,
            "skipped": reading.skipped[:MAX_QUEUE_JOBS],
            "notices": [text[:MAX_PROBLEM] for text in notices],
            "partitions": self._settings.partitions,
            "private": self._settings.private,
        }
        receipt = self._clusters.take_queue(self._name, QueueState.parse(queue))
        return receipt.replace(added=receipt.added + history)

    @contextmanager
    def _telling_users(self) -> Iterator[None]:
        """Of whatever keeps the queue from being read."""
        try:
            yield
        except (InputError, UnavailableError) as error:
            with suppress(InputError, UnavailableError):
                problem = QueueProblem(problem=str(error)[:MAX_PROBLEM])
                self._clusters.note_problem(self._name, problem)
            raise


def watch(
    db: Database,
    cluster: str,
    scheduler: Literal["slurm", "kueue"],
    *,
    once: bool = False,
    interval: float = DEFAULT_INTERVAL,
    history: float = DEFAULT_HISTORY,
    site: Site | None = None,
    gpus: int | None = None,
) -> Receipt:
    """Mirror a real queue until interrupted. With `once`, poll once and say what changed."""
    source: QueueSource
    if scheduler == "slurm":
        source = SlurmQueue()
    elif scheduler == "kueue":
        from queuetune.traces.queues.kueue_workloads import KueueQueue

        source = KueueQueue()
    else:
        raise InputError(f"Cannot watch {scheduler!r}. Give slurm or kueue.")
    watcher = Watcher(
        Clusters(db), cluster, source, interval=interval, history=history, site=site, gpus=gpus
    )
    return watcher.poll_once() if once else watcher.run()
