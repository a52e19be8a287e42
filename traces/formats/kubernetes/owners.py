"""Which objects are one piece of work: by their owners, however far up, and by their pod groups."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from queuetune.simulator.model.sites.team_classes import QUEUED_KINDS
from queuetune.traces.files.read_log import ReadLog
from queuetune.traces.jobs.job_rows import Gpus, JobRow, Stint, total_gpus
from queuetune.traces.tables.json_records import Node

_MOST_LEVELS = 8
# A member that is made later than this after its gang started was added by an autoscaler.
_JOINING_SECONDS = 600
# The pods of a plain Job, a CronJob or a Deployment do not wait for each other.
_GANG_KIND = re.compile(
    r"(?!Cron|Scaled).+Job|JobSet|RayCluster|AppWrapper|LeaderWorkerSet|SparkApplication|PodGroup"
)
# What controllers write on their pods names an owner even where the objects between are missing.
_OWNER_LABELS = {
    "jobset.sigs.k8s.io/jobset-name": "JobSet",
    "training.kubeflow.org/job-name": "TrainingJob",
    "workload.codeflare.dev/appwrapper": "AppWrapper",
    "kueue.x-k8s.io/pod-group-name": "PodGroup",
    "scheduling.x-k8s.io/pod-group": "PodGroup",
    "pod-group.scheduling.sigs.k8s.io": "PodGroup",
    "scheduling.k8s.io/group-name": "PodGroup",
}


class Reference(NamedTuple):
    namespace: str
    kind: str
    name: str
    uid: str = ""

    @classmethod
    def to(cls, namespace: str, kind: str, node: Node) -> "Reference":
        if kind == "Job" and "volcano" in node["apiVersion"].text():
            kind = "Volcano Job"
        return cls(namespace, kind, node["name"].text(), node["uid"].text())

    @property
    def by_name(self) -> str:
        """Serves where a file was stripped of uids."""
        return f"{self.namespace}/{self.kind.removeprefix('Volcano ')}/{self.name}"

    @property
    def identity(self) -> str:
        return self.uid or self.by_name


@dataclass
class ListedObject:
    reference: Reference
    owners: list[Reference]
    labelled_owners: list[Reference]
    row: JobRow | None
    """None for a kind that only links others, such as a JobSet."""

    @classmethod
    def of(cls, item: Node, kind: str, row: JobRow | None) -> "ListedObject":
        metadata = item["metadata"]
        namespace = metadata["namespace"].word()
        owners = metadata["ownerReferences"].each()
        labels, annotations = metadata["labels"], metadata["annotations"]
        labelled = (
            Reference(namespace, owner_kind, (labels[label] or annotations[label]).text())
            for label, owner_kind in _OWNER_LABELS.items()
        )
        return cls(
            Reference.to(namespace, kind, metadata),
            [Reference.to(namespace, owner["kind"].text(), owner) for owner in owners],
            # Volcano makes up a `podgroup-` for any pod that has none.
            [each for each in labelled if each.name and not each.name.startswith("podgroup-")],
            row,
        )


def each_once(objects: Mapping[str, ListedObject], log: ReadLog) -> list[JobRow]:
    """A Workload stands for whatever it admits, a Job for its Pods, and a gang is one job."""
    workloads = [each for each in objects.values() if each.reference.kind == "Workload"]
    admitted = {name for each in workloads for o in each.owners for name in (o.identity, o.by_name)}
    lives = defaultdict(list)
    for workload in workloads:
        for owner in workload.owners:
            if _GANG_KIND.fullmatch(owner.kind) and workload.row:
                lives[owner.namespace, owner.name].append(workload.row)
    rows: list[JobRow] = []
    gangs: defaultdict[tuple[str, str], list[JobRow]] = defaultdict(list)
    for each in objects.values():
        if each.row is None:
            continue
        above = list(_ancestors(each, objects))
        row = each.row.replace(kubernetes_kind=_queued_kind(each, above, objects))
        if each.reference.kind == "Workload":
            rows.append(row)
            continue
        gang = [o for o in (*each.labelled_owners, *above) if _GANG_KIND.fullmatch(o.kind)]
        if (
            each.reference.identity in admitted
            or any(owner.identity in admitted or owner.by_name in admitted for owner in above)
            or any((listed := _find(owner, objects)) and listed.row for owner in above)
            or any(_made_during(each.row, life) for o in gang for life in lives.get(_parent(o), ()))
        ):
            log.skip("counted with its Job or Workload", [each.row.place])
        elif gang:
            gangs[gang[-1].namespace, gang[-1].name].append(row)
        else:
            rows.append(row)
    for named, members in gangs.items():
        rows += _gang_rows(named, members, log)
    return sorted(rows, key=lambda row: row.place)


def _queued_kind(
    each: ListedObject, above: list[Reference], objects: Mapping[str, ListedObject]
) -> str:
    """That of the whole which it is a part of. Empty where the listing does not show it."""
    if each.reference.kind == "Workload":
        return each.owners[0].kind if each.owners else ""
    labelled = [owner for owner in each.labelled_owners if owner.kind in QUEUED_KINDS]
    whole = [each.reference, *(x for x in (*above, *labelled) if x.kind in QUEUED_KINDS)][-1]
    if whole.kind == "RayCluster" and not _find(whole, objects):
        return ""  # It may be a RayJob's.
    if whole.kind == "Pod" and any(x.kind == "TrainingJob" for x in each.labelled_owners):
        return ""
    return whole.kind


def _find(owner: Reference, objects: Mapping[str, ListedObject]) -> ListedObject | None:
    return objects.get(owner.identity) or objects.get(owner.by_name)


def _ancestors(each: ListedObject, objects: Mapping[str, ListedObject]) -> Iterator[Reference]:
    """The nearest first."""
    level = each.owners
    for _ in range(_MOST_LEVELS):
        yield from level
        listed = filter(None, (_find(owner, objects) for owner in level))
        level = list(dict.fromkeys(owner for parent in listed for owner in parent.owners))


def _parent(owner: Reference) -> tuple[str, str]:
    """A TrainJob gives its JobSet its own name, and a RayJob adds a suffix for its cluster."""
    suffix = r"(-raycluster)?-[a-z0-9]{5}$" if owner.kind == "RayCluster" else "$"
    return owner.namespace, re.sub(suffix, "", owner.name)


def _made_during(part: JobRow, whole: JobRow) -> bool:
    """Names come again, so a name alone proves nothing. A part may just precede its Workload."""
    return not (part.submit_time < whole.submit_time - 60 or part.submit_time > whole.end)


def _gang_rows(owner: tuple[str, str], members: list[JobRow], log: ReadLog) -> list[JobRow]:
    """Members that ran at one time are one job. A restart, or a later step, is another."""
    rows = [member for member in members if not member.gpus or math.isnan(member.start)]
    runners = (member for member in members if member.gpus and not math.isnan(member.start))
    together: list[list[JobRow]] = []
    first_end = -math.inf
    for member in sorted(runners, key=lambda row: row.start):
        if (
            member.start >= first_end
            or member.submit_time > together[-1][0].start + _JOINING_SECONDS
        ):
            together.append([])
            first_end = math.inf
        together[-1].append(member)
        first_end = min(first_end, member.end)
    for first, *others in together:
        log.skip("added to its gang", [member.place for member in others])
        rows.append(_merged(owner, [first, *others]) if others else first)
    return rows


def _merged(owner: tuple[str, str], members: list[JobRow]) -> JobRow:
    """It lasts as long as its members did on average, so that GPU time stays the same."""
    gpus = total_gpus(Gpus(member.gpus, member.gpu_type) for member in members)
    stints = tuple(Stint(member.start, member.end, member.gpus) for member in members)
    duration = sum(each.gpus * (each.end - each.start) for each in stints) / gpus.amount
    return members[0].replace(
        job_id="/".join(owner).removeprefix("/"),
        name=owner[1],
        submit_time=min(member.submit_time for member in members),
        gpus=gpus.amount,
        gpu_type=gpus.type,
        cpus=_sum_of_known(member.cpus for member in members),
        memory=_sum_of_known(member.memory for member in members),
        end=math.nan if math.isnan(duration) else max(member.end for member in members),
        duration=0 if duration < 0 else duration,
        stints=stints,
    )


def _sum_of_known(amounts: Iterable[float]) -> float:
    return sum(amount for amount in amounts if not math.isnan(amount)) or math.nan
