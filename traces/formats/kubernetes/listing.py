"""`kubectl get -o json`: Jobs, Pods, Volcano Jobs and Kueue Workloads, each piece of work once."""

import math
from dataclasses import dataclass

from queuetune.traces.files.json_records import Node
from queuetune.traces.files.read_log import ReadLog
from queuetune.traces.formats.format import Format
from queuetune.traces.formats.kubernetes.kinds import READERS, kind_of
from queuetune.traces.jobs.job_rows import JobRow, JobRows
from queuetune.traces.jobs.read_options import ReadOptions
from queuetune.traces.tables.document import Document

EXPORT = "kubectl get jobs,pods --all-namespaces -o json > jobs.json"


@dataclass
class _Object:
    kind: str
    record: JobRow
    owners: list[str]


def _read(document: Document, options: ReadOptions, log: ReadLog) -> JobRows:
    log.assume(
        "The namespace stands in for the user. Deleted objects are missing from the history."
    )
    objects: dict[str, _Object] = {}
    for item in document.records:
        kind = kind_of(item)
        if kind is None:
            log.skip("not a job", [item.place])
            continue
        metadata = item["metadata"]
        namespace = metadata["namespace"].text()
        identity = _identity(namespace, kind.removeprefix("Volcano "), metadata)
        # Of two snapshots of one object, the later knows more.
        if earlier := objects.pop(identity, None):
            log.skip("duplicate", [earlier.record.place])
        owners = [
            name
            for owner in metadata["ownerReferences"].each()
            for name in _names(namespace, owner["kind"].text(), owner)
        ]
        objects[identity] = _Object(kind, READERS[kind](item, log), owners)
    _start_jobs_with_their_pods(objects, log)
    return JobRows.from_rows(_each_once(objects, log))


def _identity(namespace: str, kind: str, reference: Node) -> str:
    return _names(namespace, kind, reference)[0]


def _names(namespace: str, kind: str, reference: Node) -> list[str]:
    """The uid, and the name that serves where a file was stripped of uids."""
    by_name = f"{namespace}/{kind}/{reference['name'].text()}"
    return [*filter(None, [reference["uid"].text()]), by_name]


def _start_jobs_with_their_pods(objects: dict[str, _Object], log: ReadLog) -> None:
    """A Job's own start is when its controller took it up, which may be long before any pod ran."""
    pod_starts: dict[str, list[float]] = {}
    for pod in objects.values():
        for owner in pod.owners if pod.kind == "Pod" else ():
            pod_starts.setdefault(owner, []).append(pod.record.start)
    for identity, job in objects.items():
        if job.kind == "Job" and identity in pod_starts:
            starts = (start for start in pod_starts[identity] if not math.isnan(start))
            job.record = job.record._replace(start=min(starts, default=math.nan))
        elif job.kind == "Job" and job.record.gpus:
            log.assume("Where a Job's Pods are not listed, their time pending counts as run time.")


def _each_once(objects: dict[str, _Object], log: ReadLog) -> list[JobRow]:
    """A Workload stands for whatever it admits, and a Job for its Pods."""
    admitted = {
        name for each in objects.values() if each.kind == "Workload" for name in each.owners
    }
    records = []
    for identity, each in objects.items():
        covered = identity in admitted or any(
            owner in admitted or owner in objects for owner in each.owners
        )
        if covered and each.kind != "Workload":
            log.skip("counted with its Job or Workload", [each.record.place])
        else:
            records.append(each.record)
    return records


FORMAT = Format(
    "kubernetes",
    lambda document: document.has_records_with("metadata", "spec"),
    _read,
    EXPORT,
    has_columns=False,
)
