"""Keeps a live cluster in step with a real scheduler's queue."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal, NoReturn, Protocol

from queuetune.base.errors import InputError, NotFoundError, UnavailableError
from queuetune.scheduler.views import ClusterView, Receipt
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.sites.site import Site
from queuetune.storage.database import Database
from queuetune.traces.queues.queue_state import (
    MAX_NOTICES,
    MAX_PROBLEM,
    JobBatch,
    QueueProblem,
    QueueReading,
    QueueState,
    SchedulerDownError,
)
from queuetune.traces.queues.squeue import SlurmQueue
from queuetune.usecases.live.clusters import Clusters
from queuetune.usecases.live.past_jobs import BATCH_JOBS, in_batches
from queuetune.usecases.live.setup import ClusterRequest

DEFAULT_INTERVAL = 30.0
DEFAULT_HISTORY = 30 * 86_400.0
# Accounting may lag, so each poll asks again for what ended this long before the last.
_OVERLAP = 600.0
_LONGEST_PAUSE = 300.0
# A scheduler that is slow to answer is left alone this many times as long.
_COURTESY = 5

_log = logging.getLogger(__name__)


class QueueSource(Protocol):
    scheduler: str

    def site(self) -> Site: ...

    def read(self, ended_since: float) -> QueueReading: ...

    def wait(self, seconds: float) -> None: ...


class Mirrors(Protocol):
    """`Clusters`, or the client of a server."""

    def get(self, name: str) -> ClusterView: ...

    def set_up(self, name: str, request: ClusterRequest) -> ClusterView: ...

    def take_queue(self, name: str, queue: QueueState) -> Receipt: ...

    def add_history(self, name: str, batch: JobBatch) -> Receipt: ...

    def note_problem(self, name: str, problem: QueueProblem) -> None: ...

    def learn(self, name: str) -> None: ...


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
        self._interval, self._history, self._site, self._gpus = interval, history, site, gpus
        self._complete: float | None = None
        self._ready = False
        self._slowness = 0.0
        self._skipped: set[str] = set()

    def poll(self) -> Receipt:
        if not self._ready:
            self._set_up()
            self._ready = True
        since = time.time() - self._history
        began = time.monotonic()
        reading = self._source.read(max(since, (self._complete or 0) - _OVERLAP))
        self._slowness = time.monotonic() - began if self._complete else 0.0
        jobs, history = reading.jobs, 0
        if len(ended := [job for job in jobs if job.has_ended]) > BATCH_JOBS:
            _log.info("Storing %s ended jobs.", f"{len(ended):,}")
            for batch in in_batches(ended):
                history += self._clusters.add_history(self._name, batch).added
            jobs = [job for job in jobs if not job.has_ended]
        queue = {
            "jobs": jobs,
            "scheduler": self._source.scheduler,
            "at": reading.at,
            "interval": self._interval,
            "complete": reading.problem is None,
            "problem": reading.problem and reading.problem[:MAX_PROBLEM],
            "skipped": reading.skipped,
            "notices": [text[:MAX_PROBLEM] for text in reading.notices[:MAX_NOTICES]],
        }
        receipt = self._clusters.take_queue(self._name, QueueState.parse(queue))
        if reading.problem:
            _log.warning("%s", reading.problem)
        else:
            self._complete = reading.at
        for skip in receipt.skipped:
            if skip.id not in self._skipped:
                _log.info("Job %s is left out. %s", skip.id, skip.reason)
        self._skipped = {skip.id for skip in receipt.skipped}
        return receipt.replace(added=receipt.added + history)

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
                self._report(error)
            else:
                if failures:
                    _log.info("In step again.")
                failures, worked = 0, True
            backing_off = min(self._interval * 2 ** min(failures / 2, 10), _LONGEST_PAUSE)
            courtesy = min(_COURTESY * self._slowness, _LONGEST_PAUSE)
            self._source.wait(max(self._interval, backing_off, courtesy))

    def _report(self, error: Exception) -> None:
        _log.warning("%s Trying again later.", error)
        if isinstance(error, SchedulerDownError):
            with suppress(InputError, UnavailableError):
                problem = QueueProblem(problem=str(error)[:MAX_PROBLEM])
                self._clusters.note_problem(self._name, problem)

    def _set_up(self) -> None:
        try:
            cluster = self._clusters.get(self._name)
        except NotFoundError:
            cluster = None
        scheduler = self._source.scheduler
        if cluster and cluster.watched not in (None, scheduler):
            raise InputError(f"Cluster {self._name} mirrors {cluster.watched}. Use another name.")
        if cluster and not cluster.watched and (cluster.running or cluster.waiting):
            raise InputError(f"Cluster {self._name} has jobs of its own. Use another name.")
        try:
            cluster = self._update(cluster)
        except (InputError, UnavailableError) as error:
            if not (cluster and cluster.watched):
                raise
            _log.warning("%s The cluster keeps the site that it had.", error)
        if isinstance(self._source, SlurmQueue):
            self._source.compete_on(cluster.site)
        self._complete = cluster.freshness.complete if cluster.freshness else None
        _log.info("Cluster %s has %s GPUs.", self._name, f"{cluster.gpus:,}")

    def _update(self, cluster: ClusterView | None) -> ClusterView:
        """It needs an admin token only if something has changed."""
        settings: dict[str, Any] = {"site": self._find_site()}
        settings["gpus"] = self._gpus or settings["site"].total_gpus
        # `not_modelled` changes with every drained node, which alone is no change of the site.
        site, had = settings["site"], cluster.site if cluster else None
        if site and had and site.replace(not_modelled=had.not_modelled) == had:
            settings["site"] = had
        if not (cluster and cluster.watched):
            settings |= {"mode": "gang", "estimates": "limit", "predict_on": "learned"}
        if cluster is None:
            settings["config"] = Config.single_queue("gang", "all")
        elif all(getattr(cluster, name) == value for name, value in settings.items()):
            return cluster
        return self._clusters.set_up(self._name, ClusterRequest.parse(settings))

    def _find_site(self) -> Site | None:
        if self._site or self._gpus:
            return self._site
        site = self._source.site()
        for setting in site.not_modelled:
            _log.info("Not modelled: %s", setting)
        return site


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
