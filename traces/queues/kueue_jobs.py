"""Kueue's Workloads as the jobs of a queue: each alone, and as they bear on each other."""

import json
import math
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from queuetune.base.errors import InputError
from queuetune.base.words import counted
from queuetune.simulator.model.job_requests import ASKED, MAX_LABEL
from queuetune.traces.formats.kubernetes.accelerators import GpuCounter
from queuetune.traces.formats.kubernetes.node_wishes import Flavours
from queuetune.traces.formats.kubernetes.object_rows import (
    condition_of,
    is_variant,
    open_wishes,
    workload_row,
)
from queuetune.traces.formats.kubernetes.pod_sizes import RESOURCE_NAMES
from queuetune.traces.queues.kueue_states import shortened, state_of, stays_at_head
from queuetune.traces.queues.queue_state import MAX_PROBLEM, QueuedJob, SkippedRow
from queuetune.traces.tables.json_records import Node

Manifest = dict[str, Any]
_REPLACES = "kueue.x-k8s.io/workload-slice-replacement-for"
_UNSIZED = "Its GPUs are asked for by resource claims, and Kueue has not counted any."
_HELD_QUOTA = (
    "Jobs that are not admitted yet hold the quota of {}, which counts as free here. Other jobs "
    "may start later than their times say."
)


@dataclass
class Queues:
    """What a Workload's job takes from Kueue's other objects."""

    flavours: Flavours
    cluster_queues: dict[tuple[str, str], str] = field(default_factory=dict)
    """By the namespace and name of each LocalQueue."""
    strict: set[str] = field(default_factory=set)


class _Seen(NamedTuple):
    job: QueuedJob
    text: str = ""
    """The Workload itself while it waits, since new queues may make another job of it."""
    blocks: bool = False
    replaces: str = ""
    holds_quota: bool = False
    """Although it is not admitted."""


class KueueJobs:
    """By uid. An ended one stays, even if it is deleted, until it has been read."""

    def __init__(self, counter: GpuCounter, queues: Queues) -> None:
        self._counter, self._queues = counter, queues
        self._seen: dict[str, _Seen] = {}
        self.skipped: dict[str, SkippedRow] = {}
        self.lacks_a_queue = False
        """Whether a Workload has named a LocalQueue that the last list of them did not have."""

    def take(self, item: Manifest, deleted: bool = False) -> None:
        metadata = item["metadata"]
        uid, name = metadata["uid"], f"{metadata['namespace']}/{metadata['name']}"
        self.skipped.pop(uid, None)
        try:
            seen = self._read(item)
        except InputError as error:
            seen = self._seen.pop(uid, None)
            if not deleted:
                why = str(error).removeprefix("Record 1: ").partition(" Mend or remove")[0]
                self.skipped[uid] = SkippedRow(id=name[-MAX_LABEL:], reason=why[:MAX_PROBLEM])
                return
        if seen and deleted and not seen.job.has_ended:
            gone = seen.job.replace(state="cancelled", reason="It was deleted.", ended=time.time())
            seen = _Seen(gone)
        if seen:
            self._seen[uid] = seen

    def keep_ended_of(self, earlier: "KueueJobs") -> None:
        self._seen = {uid: x for uid, x in earlier._seen.items() if x.job.has_ended} | self._seen

    def follow(self, queues: Queues) -> None:
        self._queues = queues
        for text in [each.text for each in self._seen.values() if each.text]:
            self.take(json.loads(text))

    def since(self, moment: float) -> list[QueuedJob]:
        """Forgets those that ended before."""
        self._seen = {
            uid: x for uid, x in self._seen.items() if (x.job.ended or math.inf) >= moment
        }
        running = {x.job.id: x.job for x in self._seen.values() if x.job.state == "running"}
        heads: dict[str, QueuedJob] = {}
        for job in sorted((x.job for x in self._seen.values() if x.blocks), key=_place_in_line):
            heads.setdefault(job.account, job)
        return [_beside_others(each, running, heads) for each in self._seen.values()]

    def notices(self) -> list[str]:
        gpus = sum(each.job.gpus for each in self._seen.values() if each.holds_quota)
        return [_HELD_QUOTA.format(counted(gpus, "GPU"))] if gpus else []

    def _read(self, item: Manifest) -> _Seen | None:
        node, queues = Node(item, 1), self._queues
        if is_variant(node):
            return None
        job = queued_workload(item, self._counter, queues.cluster_queues, queues.flavours)
        if job.has_ended or job.state == "running":
            return _Seen(job) if job.gpus or job.cpus or job.memory else None
        pods = (each["template"]["spec"] for each in node["spec"]["podSets"].each())
        if not job.gpus and any(each["resourceClaims"] for each in pods):
            raise InputError(_UNSIZED)
        if not (job.gpus or job.cpus or job.memory):
            return None
        local = node["metadata"]["namespace"].text(), node["spec"]["queueName"].text()
        self.lacks_a_queue |= local not in queues.cluster_queues
        return _Seen(
            job,
            json.dumps(item | {"metadata": item["metadata"] | {"managedFields": None}}),
            job.state == "held" and job.account in queues.strict and stays_at_head(node),
            node["metadata"]["annotations"][_REPLACES].text(),
            job.state == "held" and bool(condition_of(node["status"], "QuotaReserved")),
        )


def _place_in_line(job: QueuedJob) -> tuple[float, float]:
    return -(job.priority or 0), job.submitted or 0


def _beside_others(
    seen: _Seen, running: Mapping[str, QueuedJob], heads: Mapping[str, QueuedJob]
) -> QueuedJob:
    job = seen.job
    if job.state != "waiting":
        return job
    if (head := heads.get(job.account)) and _place_in_line(job) > _place_in_line(head):
        reason = f"Its queue {job.account} is StrictFIFO, and one ahead of it cannot be admitted."
        return job.replace(state="held", reason=shortened(reason))
    if (smaller := running.get(seen.replaces)) and smaller.gpus < job.gpus:
        # An elastic job that grows keeps what it has, and waits only for the rest.
        more = {
            name: (getattr(job, name) or 0) - (getattr(smaller, name) or 0)
            for name in ("gpus", *RESOURCE_NAMES)
        }
        with suppress(InputError):
            return job.replace(**{name: x if x > 0 else None for name, x in more.items()})
    return job


def queued_workload(
    item: Manifest,
    counter: GpuCounter,
    cluster_queues: Mapping[tuple[str, str], str],
    flavours: Flavours | None = None,
) -> QueuedJob:
    node = Node(item, 1)
    ended = bool(condition_of(node["status"], "Finished"))
    row = workload_row(node, counter, less_finished_pods=not ended)
    owners = node["metadata"]["ownerReferences"].each()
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

    def is_counted(resource: str) -> bool:
        return resource in RESOURCE_NAMES.values() or counter.is_gpu(resource)

    return QueuedJob.parse({"gpus": row.gpus, **known, **state_of(node, row.end, is_counted)})
