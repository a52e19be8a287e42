"""The GPUs, CPUs, memory, start and end of each kind of Kubernetes object."""

import math
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any, NamedTuple

from queuetune.traces.formats.kubernetes.accelerators import GpuCounter
from queuetune.traces.formats.kubernetes.node_wishes import NodeWishes
from queuetune.traces.formats.kubernetes.pod_sizes import Size, pod_size, size_in, total_size
from queuetune.traces.jobs.job_rows import Gpus, JobRow, Stint, total_gpus
from queuetune.traces.tables.json_records import Node

_VOLCANO_FINAL_PHASES = ("completed", "failed", "terminated", "aborted")
_VOLCANO_CLOSING_PHASES = ("completing", "terminating", "aborting")
_KUEUE_QUEUE = "kueue.x-k8s.io/queue-name"
_SHAPES = {"podSets": "Workload", "tasks": "Volcano Job", "template": "Job", "containers": "Pod"}


def kind_of(item: Node) -> str | None:
    """By the shape of the spec: items of a typed list have no `kind`, and Volcano's is `Job`."""
    if not item["kind"].is_word("", "Job", "Pod", "Workload"):
        return None
    return next((kind for part, kind in _SHAPES.items() if item["spec"][part]), None)


def job_row(item: Node, counter: GpuCounter) -> JobRow:
    spec, status = item["spec"], item["status"]
    parallelism = spec["parallelism"].number(1)
    pods = min(parallelism, spec["completions"].number(parallelism))
    start, end = status["startTime"].instant(), status["completionTime"].instant()
    end = _first_known(end, _since(status, "Failed"))
    # A suspended Job keeps its start, but its pods are gone.
    paused_at = _since(status, "Suspended") if math.isnan(end) else math.nan
    return _row(
        item,
        _times(pods, counter.asked(spec["template"])),
        pod_size(spec["template"]).times(pods),
        start=start,
        end=end,
        duration=0 if paused_at < start else paused_at - start,
        time_limit=spec["activeDeadlineSeconds"].number(),
        qos=spec["template"]["spec"]["priorityClassName"].text(),
    )


def pod_row(item: Node, counter: GpuCounter) -> JobRow:
    spec, status = item["spec"], item["status"]
    containers = status["containerStatuses"].each() + status["initContainerStatuses"].each()
    ends = _known(each["state"]["terminated"]["finishedAt"].instant() for each in containers)
    ended = status["phase"].is_word("Succeeded", "Failed")
    return _row(
        item,
        counter.asked(item),
        pod_size(item),
        start=status["startTime"].instant(),
        # An evicted pod may have no container states left; its run time is then unknown.
        end=max(ends, default=status["startTime"].instant()) if ended else math.nan,
        time_limit=spec["activeDeadlineSeconds"].number(),
        qos=spec["priorityClassName"].text(),
    )


def volcano_row(item: Node, counter: GpuCounter) -> JobRow:
    """Its conditions are the history of its phases."""
    spec, state = item["spec"], item["status"]["state"]
    gpus = total_gpus(
        _times(task["replicas"].number(0), counter.asked(task["template"]))
        for task in spec["tasks"].each()
    )
    phases = [
        (condition["status"].word(), condition["lastTransitionTime"].instant())
        for condition in item["status"]["conditions"].each()
    ]
    phases += [(state["phase"].word(), state["lastTransitionTime"].instant()), ("", math.nan)]
    ended = state["phase"].word() in _VOLCANO_FINAL_PHASES
    stints, running = [], False
    for (phase, since), (_, until) in pairwise(phases):
        running = phase == "running" or (running and phase in _VOLCANO_CLOSING_PHASES)
        if running and not math.isnan(since):
            stints.append(Stint(since, until, gpus.amount))
    still_running = bool(stints) and math.isnan(stints[-1].end)
    return _row(
        item,
        gpus,
        total_size(
            pod_size(task["template"]).times(task["replicas"].number(0))
            for task in spec["tasks"].each()
        ),
        start=stints[0].start if stints else math.nan,
        end=state["lastTransitionTime"].instant() if ended else math.nan,
        duration=math.nan if still_running else sum(each.end - each.start for each in stints),
        paused=sum(_known(later.start - earlier.end for earlier, later in pairwise(stints))),
        stints=tuple(stints),
        account=spec["queue"].text(),
        queue=spec["queue"].text(),
        qos=spec["priorityClassName"].text(),
    )


def workload_row(item: Node, counter: GpuCounter, less_finished_pods: bool = False) -> JobRow:
    """As it was admitted, or with `less_finished_pods` as Kueue charges it now."""
    spec, status, admission = item["spec"], item["status"], item["status"]["admission"]
    assigned = {each["name"].text(): each for each in admission["podSetAssignments"].each()}
    parts = [_pod_set(pods, status, counter, less_finished_pods) for pods in spec["podSets"].each()]
    if less_finished_pods and not any(part.gpus.amount for part in parts):
        # Its last pod is done, and Kueue is about to say so.
        parts = [_pod_set(pods, status, counter, False) for pods in spec["podSets"].each()]
    gpus = total_gpus(part.gpus for part in parts)
    flavours = total_gpus(
        Gpus(1, each["flavors"][resource].text())
        for each in assigned.values()
        for resource in each["flavors"].names()
        if (counter.is_gpu(resource) if gpus.amount else resource == "cpu")
    )
    # A launcher in another flavour has other nodes, and another quota.
    own = {part.flavour for part in parts if part.gpus.amount or not gpus.amount}
    return _row(
        item,
        Gpus(gpus.amount, flavours.type or gpus.type),
        total_size(part.size for part in parts if part.flavour in own),
        **_workload_times(item, gpus.amount),
        time_limit=spec["maximumExecutionTimeSeconds"].number(),
        account=admission["clusterQueue"].text(),
        queue=spec["queueName"].text(),
        qos=(spec["priorityClassRef"]["name"] or spec["priorityClassName"]).text(),
    )


class _PodSet(NamedTuple):
    gpus: Gpus
    size: Size
    flavour: str
    """That of its CPUs."""


def _pod_set(pods: Node, status: Node, counter: GpuCounter, less_finished: bool) -> _PodSet:
    def own(entries: Node) -> Node:
        found = (each for each in entries.each() if each["name"].text() == pods["name"].text())
        return next(found, Node(None, pods.place))

    assigned, template = own(status["admission"]["podSetAssignments"]), pods["template"]
    count = (assigned["count"] or pods["count"]).number(1)
    unfinished = pods["count"].number(1) - own(status["reclaimablePods"])["count"].number(0)
    # What Kueue charged includes resource claims, a LimitRange's defaults, and the overhead of a
    # RuntimeClass. Until then it states what the unfinished pods request.
    usage, part = assigned["resourceUsage"], 1.0
    if not assigned and template["spec"]["resourceClaims"]:
        usage, count = own(status["resourceRequests"])["resources"], max(unfinished, 0)
    if less_finished and unfinished < count:
        part = max(unfinished, 0) / (count or 1)
    charged = counter.charged(usage)
    asked = counter.pod(template) if charged.amount else counter.asked(template)
    sizes = zip(size_in(usage), pod_size(template).times(count), strict=True)
    return _PodSet(
        Gpus(round(part * (charged.amount or count * asked.amount), 9), asked.type or charged.type),
        Size(*(used or wanted for used, wanted in sizes)).times(part),
        assigned["flavors"]["cpu"].text(),
    )


def is_variant(workload: Node) -> bool:
    """Under concurrent admission, Kueue makes a copy of a Workload for each flavour."""
    owners = workload["metadata"]["ownerReferences"].each()
    return any(owner["kind"].is_word("Workload") for owner in owners)


def open_wishes(item: Node, kind: str, counter: GpuCounter) -> tuple[NodeWishes, ...]:
    """Of the pods that decide the flavour of a job of Kueue's, unless its admission names it."""
    spec = item["spec"]
    if kind == "Workload":
        assigned = item["status"]["admission"]["podSetAssignments"].each()
        pods = [] if any(x["flavors"] for x in assigned) else spec["podSets"].each()
        templates = [each["template"] for each in pods]
    elif item["metadata"]["labels"][_KUEUE_QUEUE] and kind != "Volcano Job":
        templates = [spec["template"] if kind == "Job" else item]
    else:
        return ()
    with_gpus = [each for each in templates if counter.pod(each).amount]
    return tuple(map(NodeWishes.of, with_gpus or templates))


def earlier_seconds(status: Node) -> float:
    """How long a Workload ran before it last lost its admission."""
    # Kueue's v1beta1 API misspells the field.
    return (
        status["accumulatedPastExecutionTimeSeconds"]
        or status["accumulatedPastExexcutionTimeSeconds"]
    ).number(0)


def _workload_times(item: Node, gpus: float) -> dict[str, Any]:
    """Conditions keep only their last change, and runs that are over survive only as a sum."""
    spec, status = item["spec"], item["status"]
    past = earlier_seconds(status)
    admitted, released = _since(status, "Admitted"), _since(status, "Admitted", "False")
    end, evicted = _since(status, "Finished"), _since(status, "Evicted")
    reason = condition_of(status, "Evicted")["reason"].word()
    if spec["active"].is_word("false") or reason.startswith(("deactivated", "inactive")):
        end = _first_known(end, released, evicted)
    evictions = sum(
        each["count"].number(1) for each in status["schedulingStats"]["evictions"].each()
    )
    created = item["metadata"]["creationTimestamp"].instant()
    if math.isnan(admitted):
        stopped = _first_known(released, evicted, end)
        in_one_piece = evictions <= (not math.isnan(evicted))
        if "maximumexecutiontime" in reason:
            # Kueue forgets the earlier runs as the limit strikes, but together they had reached it.
            limit = spec["maximumExecutionTimeSeconds"].number(0)
            past, in_one_piece = max(past, limit), in_one_piece and not 0 < past < limit
        start = max(stopped - past, created) if past else math.nan
        stints = (Stint(start, stopped, gpus),) if in_one_piece else ()
        return {"start": start, "end": end, "duration": past, "stints": stints}
    requeued = _since(status, "Requeued")
    start = max(min(admitted, requeued) - past, created) if past or evictions else admitted
    return {
        "start": start,
        "end": end,
        "duration": end - admitted + past if end >= admitted else math.nan,
        "paused": admitted - start - past,
        "stints": (Stint(admitted, end, gpus),),
    }


def _row(item: Node, gpus: Gpus, size: Size, queue: str = "", qos: str = "", **more: Any) -> JobRow:
    metadata = item["metadata"]
    namespace, name = metadata["namespace"].word(), metadata["name"].text()
    more.setdefault("account", metadata["annotations"]["scheduling.volcano.sh/queue-name"].text())
    return JobRow(
        place=item.place,
        job_id=f"{namespace}/{name}".removeprefix("/"),
        submit_time=metadata["creationTimestamp"].instant(),
        gpus=gpus.amount,
        gpu_type=gpus.type,
        cpus=size.cpus or math.nan,
        memory=size.memory or math.nan,
        user=namespace,
        name=metadata["generateName"].text().rstrip("-") or name,
        queue=queue or metadata["labels"][_KUEUE_QUEUE].text(),
        qos=metadata["labels"]["kueue.x-k8s.io/priority-class"].text() or qos,
        priority=item["spec"]["priority"].number(low=-(2**31)),
        **more,
    )


def _times(count: float, gpus: Gpus) -> Gpus:
    return Gpus(count * gpus.amount, gpus.type)


def condition_of(status: Node, kind: str, value: str = "True") -> Node:
    for condition in status["conditions"].each():
        if condition["type"].is_word(kind) and condition["status"].is_word(value):
            return condition
    return Node(None, status.place)


def _since(status: Node, kind: str, value: str = "True") -> float:
    return condition_of(status, kind, value)["lastTransitionTime"].instant()


def _known(times: Iterable[float]) -> list[float]:
    return [time for time in times if not math.isnan(time)]


def _first_known(*times: float) -> float:
    return next(iter(_known(times)), math.nan)


READERS: dict[str, Callable[[Node, GpuCounter], JobRow]] = {
    "Job": job_row,
    "Pod": pod_row,
    "Volcano Job": volcano_row,
    "Workload": workload_row,
}
