"""`kubectl get -o json`: Jobs, Pods, Volcano Jobs and Kueue Workloads, each piece of work once."""

import math
from functools import cache

from queuetune.traces.files.read_log import ReadLog
from queuetune.traces.formats.format import json_format
from queuetune.traces.formats.kubernetes.accelerators import GpuCounter
from queuetune.traces.formats.kubernetes.node_wishes import Flavours, NodeWishes
from queuetune.traces.formats.kubernetes.object_rows import (
    READERS,
    is_variant,
    kind_of,
    open_wishes,
)
from queuetune.traces.formats.kubernetes.owners import ListedObject, each_once
from queuetune.traces.formats.kubernetes.sightings import Sightings
from queuetune.traces.jobs.job_rows import JobRows
from queuetune.traces.tables.document import Document

EXPORT = "kubectl get jobs,pods --all-namespaces -o json > jobs.json"
_SERVICES = {"DaemonSet", "ReplicaSet", "StatefulSet", "Node"}


def _read(document: Document) -> JobRows:
    log = document.log
    log.assume(
        "The namespace stands in for the user. Deleted objects are missing from the history."
    )
    counter = GpuCounter(log, document.options.gpu_resources)
    objects: dict[str, ListedObject] = {}
    cluster_queues: dict[tuple[str, str], str] = {}
    sightings, flavours = Sightings(), Flavours(counter)
    wishes: dict[int, tuple[NodeWishes, ...]] = {}
    for item in document.records:
        kind = kind_of(item)
        if kind == "Workload" and is_variant(item):
            log.skip("counted with its Job or Workload", [item.place])
            continue
        row = READERS[kind](item, counter) if kind else None
        listed = ListedObject.of(item, kind or item["kind"].text(), row)
        reference = listed.reference
        if row is None:
            log.skip("not a job", [item.place])
            flavours.note(reference.kind, item)
        else:
            wishes[row.place] = open_wishes(item, reference.kind, counter)
            sightings.note(document.records.lists_closed, reference, row)
        if reference.kind == "LocalQueue":
            cluster_queue = item["spec"]["clusterQueue"].text()
            cluster_queues[reference.namespace, reference.name] = cluster_queue
        elif kind == "Workload" and row and row.account:
            cluster_queues.setdefault((row.user, row.queue), row.account)
        # Of two snapshots of one object, the later knows more.
        if (earlier := objects.pop(reference.identity, None)) and earlier.row:
            log.skip("duplicate", [earlier.row.place])
        objects[reference.identity] = listed
    _start_jobs_with_their_pods(objects, log)
    _leave_out_unqueued_sizes(objects)
    gpu_type = cache(flavours.gpu_type)
    rows = [
        row.replace(
            account=row.account or cluster_queues.get((row.user, row.queue), row.queue),
            queue=row.queue or row.user,
            gpu_type=gpu_type(wishes[row.place], row.gpus > 0, row.gpu_type),
        )
        for row in map(sightings.until_last_seen, each_once(objects, log))
    ]
    return JobRows.from_rows(rows)


def _leave_out_unqueued_sizes(objects: dict[str, ListedObject]) -> None:
    """Without GPUs, a service or what bypasses the queues draws on no team's quota."""
    has_queues = any(x.row and (x.row.queue or x.row.account) for x in objects.values())
    for each in objects.values():
        apart = has_queues or any(owner.kind in _SERVICES for owner in each.owners)
        if apart and (row := each.row) and not (row.gpus or row.queue or row.account):
            each.row = row.replace(cpus=math.nan, memory=math.nan)


def _start_jobs_with_their_pods(objects: dict[str, ListedObject], log: ReadLog) -> None:
    """A Job's own start is when its controller took it up, which may be long before any pod ran."""
    pod_starts: dict[str, list[float]] = {}
    for pod in objects.values():
        if pod.row and pod.reference.kind == "Pod":
            for name in {name for owner in pod.owners for name in (owner.identity, owner.by_name)}:
                pod_starts.setdefault(name, []).append(pod.row.start)
    for identity, job in objects.items():
        if job.row is None or job.reference.kind != "Job":
            continue
        if identity in pod_starts:
            starts = (start for start in pod_starts[identity] if not math.isnan(start))
            job.row = job.row.replace(start=min(starts, default=math.nan))
        elif job.row.gpus:
            log.assume("Where a Job's Pods are not listed, their time pending counts as run time.")


FORMAT = json_format("kubernetes", "metadata spec", _read, EXPORT)
