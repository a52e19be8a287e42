"""Kueue's present queue, from a list and then a watch of its Workloads."""

import io
import json
import logging
import math
import time
from collections.abc import Sequence
from contextlib import suppress

from queuetune.base.errors import InputError
from queuetune.simulator.model.sites.site import Site
from queuetune.traces.files.read_log import ReadLog
from queuetune.traces.formats.kubernetes.accelerators import GpuCounter
from queuetune.traces.formats.kubernetes.node_wishes import Flavours
from queuetune.traces.queues.kueue_api import GROUP, KueueApi, OutOfStepError
from queuetune.traces.queues.kueue_api import connect as _connect
from queuetune.traces.queues.kueue_jobs import KueueJobs, Manifest, Queues, queued_workload
from queuetune.traces.queues.queue_state import QueueReading, SchedulerDownError
from queuetune.traces.sites.kueue import read_kueue
from queuetune.traces.tables.json_records import Node

__all__ = ["GROUP", "KueueQueue", "queued_workload"]

SITE_KINDS = {
    "clusterqueues": "ClusterQueue",
    "cohorts": "Cohort",
    "localqueues": "LocalQueue",
    "resourceflavors": "ResourceFlavor",
    "workloadpriorityclasses": "WorkloadPriorityClass",
}
_OF_JOBS = ("resourceflavors", "clusterqueues", "localqueues")
_QUEUES_KEPT = 300.0

_log = logging.getLogger(__name__)


class KueueQueue:
    scheduler = "kueue"

    def __init__(
        self, context: str | None = None, gpu_resources: Sequence[str] = (), timeout: float = 120
    ) -> None:
        self._api = KueueApi(lambda: _connect(context), timeout)
        self._gpu_resources, self._warnings = gpu_resources, ReadLog()
        self._counter = GpuCounter(self._warnings, gpu_resources)
        self._queues = Queues(Flavours(self._counter))
        self._queue_specs: list[object] = []
        self._queues_read = -math.inf
        self._jobs = KueueJobs(self._counter, self._queues)
        self._version: str | None = None
        """What the jobs are in step with. None until they have been listed."""
        self._behind = False
        """Whether the last watch broke off."""

    def site(self) -> Site:
        """As it is now: each call asks again."""
        objects = {plural: self._api.items(plural) for plural in SITE_KINDS}
        self._follow_queues(objects)
        items = [x | {"kind": SITE_KINDS[plural]} for plural in objects for x in objects[plural]]
        dump = io.BytesIO(json.dumps({"kind": "List", "items": items}).encode())
        return read_kueue([dump], self._gpu_resources)

    def read(self, ended_since: float) -> QueueReading:
        if self._behind:
            self._watch(0)
        if self._jobs.lacks_a_queue or time.monotonic() - self._queues_read > _QUEUES_KEPT:
            self._follow_queues({plural: self._api.items(plural) for plural in _OF_JOBS})
        if self._version is None:
            self._list_workloads()
        return QueueReading(
            time.time(),
            self._jobs.since(ended_since),
            skipped=list(self._jobs.skipped.values()),
            notices=[*self._jobs.notices(), *self._warnings.warnings],
        )

    def wait(self, seconds: float) -> None:
        """Follow the changes meanwhile, which is the only way to see a Workload's last state."""
        until, was_in_step = time.monotonic() + seconds, self._version is not None
        # The next reading catches up, and says what is wrong if anything still is.
        with suppress(SchedulerDownError, InputError):
            while self._version is not None:
                self._watch(until - time.monotonic())
                if self._version is None or until - time.monotonic() < 1:
                    break
                time.sleep(1)
        if not (was_in_step and self._version is None):
            time.sleep(max(until - time.monotonic(), 0))

    def _watch(self, seconds: float) -> None:
        assert self._version is not None
        self._behind = True
        try:
            self._api.watch(self._version, seconds, self._take)
        except OutOfStepError:
            _log.info("The watch has expired. Listing the Workloads again.")
            self._version = None
        self._behind = False

    def _take(self, event: str, item: Manifest) -> None:
        if event != "BOOKMARK":
            self._jobs.take(item, deleted=event == "DELETED")
        self._version = item["metadata"]["resourceVersion"]

    def _list_workloads(self) -> None:
        self._warnings.warnings.clear()
        jobs = KueueJobs(self._counter, self._queues)
        for page in self._api.pages("workloads"):
            for item in page["items"]:
                jobs.take(item)
            version = page["metadata"]["resourceVersion"]
        jobs.keep_ended_of(self._jobs)
        self._jobs, self._version = jobs, version

    def _follow_queues(self, objects: dict[str, list[Manifest]]) -> None:
        listed = [(SITE_KINDS[plural], x) for plural in _OF_JOBS for x in objects[plural]]
        specs: list[object] = [(item["metadata"]["uid"], item.get("spec")) for _, item in listed]
        if specs != self._queue_specs:
            self._queues, self._queue_specs = Queues(Flavours(self._counter)), specs
            for kind, item in listed:
                try:
                    self._note(kind, Node(item, 1))
                except InputError as error:
                    _log.warning("%s %s is left out. %s", kind, item["metadata"]["name"], error)
            self._jobs.follow(self._queues)
        self._queues_read, self._jobs.lacks_a_queue = time.monotonic(), False

    def _note(self, kind: str, item: Node) -> None:
        namespace, name = (item["metadata"][part].text() for part in ("namespace", "name"))
        self._queues.flavours.note(kind, item)
        if kind == "LocalQueue" and (cluster_queue := item["spec"]["clusterQueue"].text()):
            self._queues.cluster_queues[namespace, name] = cluster_queue
        elif item["spec"]["queueingStrategy"].is_word("StrictFIFO"):
            self._queues.strict.add(name)
