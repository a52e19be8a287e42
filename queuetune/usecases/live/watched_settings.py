"""Keeps a watched cluster's site as its scheduler has it, while the watcher runs."""

import logging
import time
from typing import Any, Protocol

from queuetune.base.errors import InputError, NotFoundError, UnavailableError
from queuetune.scheduler.mirror.whole_queue import check_partitions
from queuetune.scheduler.views import ClusterView, Receipt
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.sites.site import Site
from queuetune.traces.queues.queue_state import JobBatch, QueueProblem, QueueReading, QueueState
from queuetune.traces.queues.squeue import SlurmQueue
from queuetune.usecases.live.setup import ClusterRequest

# The settings are read again after whichever comes first.
_POLLS_BETWEEN, _SECONDS_BETWEEN = 10, 600.0
_OUTDATED = (
    "The scheduler's nodes, limits or reservations have changed, and these times do not allow for "
    "that yet. The watcher could not change the cluster, which takes an admin token."
)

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


class KeptSettings:
    def __init__(
        self, clusters: Mirrors, name: str, source: QueueSource, site: Site | None, gpus: int | None
    ) -> None:
        """`site` or `gpus` takes the place of the scheduler's own settings."""
        self._clusters, self._name, self._source = clusters, name, source
        self._site, self._gpus = site, gpus
        self._slurm = source if isinstance(source, SlurmQueue) else None
        self.cluster: ClusterView | None = None
        """As it was when the settings were last read."""
        self.notices: list[str] = []
        self._polls, self._read = 0, 0.0
        self._sent: dict[str, Any] | None = None
        self._logged: set[str] = set()

    @property
    def partitions(self) -> tuple[str, ...]:
        return self._slurm.partitions if self._slurm else ()

    @property
    def private(self) -> bool | None:
        return self._slurm.private if self._slurm else None

    def refresh(self) -> ClusterView:
        """Before each poll. It asks the scheduler only now and then."""
        self._polls += 1
        due = self._polls >= _POLLS_BETWEEN or time.monotonic() >= self._read + _SECONDS_BETWEEN
        if self.cluster and not due:
            return self.cluster
        cluster = self._find()
        try:
            cluster = self._update(cluster, self._wanted())
        except (InputError, UnavailableError) as error:
            if not (cluster and cluster.watched):
                raise
            self._say(logging.WARNING, f"{error} The cluster keeps the site that it had.")
        if self._slurm:
            self._slurm.compete_on(cluster.site)
        if not self.cluster or self.cluster.gpus != cluster.gpus:
            _log.info("Cluster %s has %s GPUs.", self._name, f"{cluster.gpus:,}")
        self.cluster, self._polls, self._read = cluster, 0, time.monotonic()
        return cluster

    def _find(self) -> ClusterView | None:
        try:
            cluster = self._clusters.get(self._name)
        except NotFoundError:
            return None
        if cluster.watched not in (None, self._source.scheduler):
            raise InputError(f"Cluster {self._name} mirrors {cluster.watched}. Use another name.")
        if not cluster.watched and (cluster.running or cluster.waiting):
            raise InputError(f"Cluster {self._name} has jobs of its own. Use another name.")
        if cluster.freshness:
            check_partitions(self._name, cluster.freshness.partitions, self.partitions)
        return cluster

    def _wanted(self) -> dict[str, Any]:
        if self._site or self._gpus:
            if self._slurm:
                self._slurm.look_around()
            size = self._site.total_gpus if self._site else None
            return {"site": self._site, "gpus": self._gpus or size}
        site = self._source.site()
        for setting in site.not_modelled:
            self._say(logging.INFO, f"Not modelled: {setting}")
        return {"site": site, "gpus": site.total_gpus}

    def _update(self, cluster: ClusterView | None, wanted: dict[str, Any]) -> ClusterView:
        """It needs an admin token only if something has changed.

        What an operator has set meanwhile stays, until the scheduler's own settings change.
        """
        settings = dict(wanted)
        if cluster and cluster.watched:
            if _alike(wanted, dict(cluster)) or _alike(wanted, self._sent):
                self._sent, self.notices = wanted, []
                return cluster
        else:
            settings |= {"mode": "gang", "estimates": "limit", "predict_on": "learned"}
            # Before any job is stored.
            settings |= {"private": True} if self.private else {}
        if cluster is None:
            settings["config"] = Config.single_queue("gang", "all")
        elif all(getattr(cluster, name) == value for name, value in settings.items()):
            return cluster
        self.notices = [] if self._site or self._gpus else [_OUTDATED]
        cluster = self._clusters.set_up(self._name, ClusterRequest.parse(settings))
        self._sent, self.notices = wanted, []
        return cluster

    def _say(self, level: int, text: str) -> None:
        """Once, and not at every reading."""
        if text not in self._logged:
            self._logged.add(text)
            _log.log(level, "%s", text)


def _alike(wanted: dict[str, Any], had: dict[str, Any] | None) -> bool:
    """`not_modelled` changes with every drained node, which alone is no change of the site."""
    if had is None or wanted["gpus"] != had["gpus"]:
        return False
    site, other = wanted["site"], had["site"]
    if site and other:
        site = site.replace(not_modelled=other.not_modelled)
    return bool(site == other)
