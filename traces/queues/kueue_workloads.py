"""Kueue's present queue, from a list and then a watch of its Workloads. It only reads."""

import io
import json
import logging
import math
import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from queuetune.base.errors import InputError, missing_extra
from queuetune.simulator.model.job_requests import ASKED, MAX_LABEL
from queuetune.simulator.model.sites.site import Site
from queuetune.traces.files.read_log import ReadLog
from queuetune.traces.formats.kubernetes.accelerators import GpuCounter
from queuetune.traces.formats.kubernetes.node_wishes import Flavours
from queuetune.traces.formats.kubernetes.object_rows import (
    condition_of,
    earlier_seconds,
    open_wishes,
    workload_row,
)
from queuetune.traces.queues.queue_state import (
    QueuedJob,
    QueueReading,
    SchedulerDownError,
)
from queuetune.traces.sites.kueue import read_kueue
from queuetune.traces.tables.json_records import Node

try:
    import urllib3
    from kubernetes import client, config, watch
except ImportError:
    raise missing_extra("The Kubernetes client", "kueue") from None

GROUP = "kueue.x-k8s.io"
SITE_KINDS = {
    "clusterqueues": "ClusterQueue",
    "cohorts": "Cohort",
    "localqueues": "LocalQueue",
    "resourceflavors": "ResourceFlavor",
    "workloadpriorityclasses": "WorkloadPriorityClass",
}
_PAGE = 500
_GONE, _NOT_FOUND, _REFUSED = 410, 404, (401, 403)
_SHORTFALL = re.compile(r"insufficient unused quota for (\S+) in flavor (\S+), (\S+) more needed")

_log = logging.getLogger(__name__)
Manifest = dict[str, Any]


class _ExpiredError(SchedulerDownError):
    """The API server no longer knows the version that a watch or a list started from."""


class KueueQueue:
    scheduler = "kueue"

    def __init__(
        self, context: str | None = None, gpu_resources: Sequence[str] = (), timeout: float = 120
    ) -> None:
        self._client, self._timeout = _connect(context), timeout
        self._objects = client.CustomObjectsApi(self._client)
        self._counter = GpuCounter(ReadLog(), gpu_resources)
        self._gpu_resources, self._flavours = gpu_resources, Flavours(self._counter)
        self._api_version = ""
        self._cluster_queues: dict[tuple[str, str], str] = {}
        self._jobs: dict[str, QueuedJob] = {}
        """By uid. An ended one stays, even if it is deleted, until it has been read."""
        self._resource_version: str | None = None
        """None while the jobs are not in step with the server."""

    def site(self) -> Site:
        items = []
        for plural, kind in SITE_KINDS.items():
            items += [
                item | {"kind": kind} for page in self._list(plural) for item in page["items"]
            ]
        dump = io.BytesIO(json.dumps({"kind": "List", "items": items}).encode())
        return read_kueue([dump], self._gpu_resources)

    def read(self, ended_since: float) -> QueueReading:
        if self._resource_version is None:
            self._list_workloads()
        self._jobs = {
            uid: job for uid, job in self._jobs.items() if (job.ended or math.inf) >= ended_since
        }
        return QueueReading(time.time(), list(self._jobs.values()))

    def wait(self, seconds: float) -> None:
        """Follow the changes meanwhile, which is the only way to see a Workload's last state."""
        until = time.monotonic() + seconds
        try:
            while self._resource_version is not None:
                self._watch(max(until - time.monotonic(), 0))
                if until - time.monotonic() < 1:
                    break
                time.sleep(1)
        except _ExpiredError:
            _log.info("The watch has expired. Listing the Workloads again.")
            self._resource_version = None
            return
        except (SchedulerDownError, InputError):
            # The list that follows says what is wrong, if anything still is.
            self._resource_version = None
        time.sleep(max(until - time.monotonic(), 0))

    def _watch(self, seconds: float) -> None:
        with self._asking("watch workloads"):
            for event in watch.Watch().stream(
                self._objects.list_cluster_custom_object,
                *(GROUP, self._api_version, "workloads"),
                resource_version=self._resource_version,
                allow_watch_bookmarks=True,
                timeout_seconds=max(round(seconds), 1),
                _request_timeout=(self._timeout, seconds + self._timeout),
            ):
                if not event:
                    continue
                item = event["raw_object"]
                if event["type"] != "BOOKMARK":
                    self._take(item, self._jobs, deleted=event["type"] == "DELETED")
                self._resource_version = item["metadata"]["resourceVersion"]

    def _list_workloads(self) -> None:
        self._cluster_queues = {
            (item["metadata"]["namespace"], item["metadata"]["name"]): item["spec"]["clusterQueue"]
            for page in self._list("localqueues")
            for item in page["items"]
            if item.get("spec", {}).get("clusterQueue")
        }
        self._flavours = Flavours(self._counter)
        for plural in ("resourceflavors", "clusterqueues"):
            for item in (item for page in self._list(plural) for item in page["items"]):
                self._flavours.note(SITE_KINDS[plural], Node(item, 1))
        jobs = {uid: job for uid, job in self._jobs.items() if job.has_ended}
        for page in self._list("workloads"):
            for item in page["items"]:
                self._take(item, jobs, deleted=False)
            version = page["metadata"]["resourceVersion"]
        self._jobs, self._resource_version = jobs, version

    def _take(self, item: Manifest, jobs: dict[str, QueuedJob], deleted: bool) -> None:
        uid = item["metadata"]["uid"]
        try:
            job = queued_workload(item, self._counter, self._cluster_queues, self._flavours)
        except InputError as error:
            _log.warning("Workload %s is left out. %s", item["metadata"]["name"], error)
            return
        if deleted and not job.has_ended:
            job = job.replace(state="cancelled", reason="It was deleted.", ended=time.time())
        if job.gpus or job.cpus or job.memory:
            jobs[uid] = job

    def _list(self, plural: str) -> Iterator[Manifest]:
        token = None
        while token != "":
            with self._asking(f"list {plural}"):
                self._api_version = self._api_version or self._served_version()
                try:
                    page = self._objects.list_cluster_custom_object(
                        *(GROUP, self._api_version, plural),
                        limit=_PAGE,
                        _continue=token,
                        _request_timeout=self._timeout,
                    )
                except client.ApiException as error:
                    # Older versions of Kueue have no Cohort objects.
                    if error.status == _NOT_FOUND and plural == "cohorts":
                        return
                    raise
            yield page
            token = page["metadata"].get("continue") or ""

    def _served_version(self) -> str:
        groups = client.ApisApi(self._client).get_api_versions(_request_timeout=self._timeout)
        for group in groups.groups:
            if group.name == GROUP:
                return str(group.preferred_version.version)
        raise InputError(f"This Kubernetes has no {GROUP} API. Install Kueue, or give --context.")

    @contextmanager
    def _asking(self, what: str) -> Iterator[None]:
        try:
            yield
        except client.ApiException as error:
            if error.status in _REFUSED:
                raise InputError(
                    f"Kubernetes does not let this account {what} ({error.status}). Give it the "
                    "ClusterRole in examples/watch-kueue.yaml."
                ) from None
            kind = _ExpiredError if error.status == _GONE else SchedulerDownError
            raise kind(f"Kubernetes could not {what}: {error.status} {error.reason}.") from None
        except (urllib3.exceptions.HTTPError, OSError) as error:
            cause = type(getattr(error, "reason", None) or error).__name__
            raise SchedulerDownError(f"The Kubernetes API did not answer ({cause}).") from None


def _connect(context: str | None) -> Any:
    settings = client.Configuration()
    try:
        if (
            not (context or os.environ.get("KUBECONFIG"))
            and "KUBERNETES_SERVICE_HOST" in os.environ
        ):
            config.load_incluster_config(settings)
        else:
            config.load_kube_config(os.environ.get("KUBECONFIG"), context, settings, False)
    except config.ConfigException as error:
        raise InputError(
            f"Cannot find Kubernetes: {str(error).rstrip('.')}. Set KUBECONFIG, or run in a pod."
        ) from None
    settings.retries = 0
    return client.ApiClient(settings)


def queued_workload(
    item: Manifest,
    counter: GpuCounter,
    cluster_queues: Mapping[tuple[str, str], str],
    flavours: Flavours | None = None,
) -> QueuedJob:
    node = Node(item, 1)
    row, owners = workload_row(node, counter), node["metadata"]["ownerReferences"].each()
    owner = owners[0]["name"].text() if owners else ""
    wishes, flavours = open_wishes(node, "Workload", counter), flavours or Flavours(counter)
    row = row.replace(
        name=owner or row.name,
        gpu_type=flavours.gpu_type(wishes, row.gpus > 0, row.gpu_type),
        account=row.account or cluster_queues.get((row.user, row.queue), row.queue),
    )
    given = {name: getattr(row, name) for name in (*ASKED, "priority")}
    # Users know a Workload by the name of its Job.
    given |= {
        "id": row.job_id,
        "array": owner and f"{row.user}/{owner}",
        "submitted": row.submit_time,
    }
    known = {
        name: value[-MAX_LABEL:] if isinstance(value, str) else value
        for name, value in given.items()
        if value and (isinstance(value, str) or not math.isnan(value))
    }
    return QueuedJob.parse({"gpus": row.gpus, **known, **_state(node, row.end)})


def _state(item: Node, end: float) -> dict[str, Any]:
    status, earlier = item["status"], earlier_seconds(item["status"])
    admitted, finished = condition_of(status, "Admitted"), condition_of(status, "Finished")
    fields: dict[str, Any] = {"earlier_seconds": earlier}
    if admitted:
        fields["started"] = admitted["lastTransitionTime"].instant()
    evicted = condition_of(status, "Evicted")["reason"].text()
    if finished or "MaximumExecutionTime" in evicted:
        if "started" not in fields and earlier:
            fields = {"started": end - earlier, "earlier_seconds": 0}
        why = finished["reason"].text() if finished else evicted
        if why == "Succeeded":
            return fields | {"state": "finished", "ended": end}
        reason = "It reached its time limit." if why == evicted else f"Kueue says {why[:100]}."
        return fields | {"state": "failed", "ended": end, "reason": reason}
    if admitted:
        return fields | {"state": "running"}
    if item["spec"]["active"].value is False:
        return fields | {"state": "held", "reason": "It is deactivated. Set spec.active to true."}
    if condition_of(status, "QuotaReserved"):
        return fields | {"reason": "It has its quota, and waits for its admission checks."}
    if not math.isnan(again := status["requeueState"]["requeueAt"].instant()):
        fields["not_before"] = again
    return fields | _pending(condition_of(status, "QuotaReserved", "False"))


def _pending(condition: Node) -> dict[str, str]:
    message = condition["message"].text()
    if shortfall := _SHORTFALL.search(message):
        resource, flavour, amount = shortfall.groups()
        text = f"Its queue needs {amount} more of {resource} to be free in flavour {flavour}."
        return {"reason": text[:MAX_LABEL]}
    if "> maximum capacity" in message:
        return {"state": "held", "reason": "It asks for more than its queue can ever have."}
    if condition["reason"].text() == "Inadmissible":
        return {"state": "held", "reason": f"It cannot be admitted: {message}"[:MAX_LABEL]}
    return {}
