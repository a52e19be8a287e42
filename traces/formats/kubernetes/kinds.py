"""The GPUs, start and end of each kind of Kubernetes object."""

import math
import re
from collections.abc import Callable, Iterable

from queuetune.traces.files.json_records import Node
from queuetune.traces.files.read_log import ReadLog
from queuetune.traces.jobs.job_rows import JobRow

_WHOLE_GPU = re.compile(r"[\w.-]+/gpu|gpu\.intel\.com/(i915|xe)")
_SHARED_GPU = re.compile(r"nvidia\.com/(mig-.+|gpu\.shared)|volcano\.sh/v?gpu-number")
_VOLCANO_FINAL_PHASES = ("Completed", "Failed", "Terminated", "Aborted")
_SHAPES = {"podSets": "Workload", "tasks": "Volcano Job", "template": "Job", "containers": "Pod"}


def kind_of(item: Node) -> str | None:
    """By the shape of the spec: items of a typed list have no `kind`, and Volcano's is `Job`."""
    if item["kind"].text() not in ("", "Job", "Pod", "Workload"):
        return None
    return next((kind for part, kind in _SHAPES.items() if item["spec"][part]), None)


def _job(item: Node, log: ReadLog) -> JobRow:
    spec, status = item["spec"], item["status"]
    parallelism = spec["parallelism"].number(1)
    pods = min(parallelism, spec["completions"].number(parallelism))
    end = status["completionTime"].instant()
    return _record(
        item,
        gpus=pods * _pod_gpus(spec["template"]["spec"], log),
        start=status["startTime"].instant(),
        end=_condition_time(status, "Failed") if math.isnan(end) else end,
        time_limit=spec["activeDeadlineSeconds"].number(),
    )


def _pod(item: Node, log: ReadLog) -> JobRow:
    spec, status = item["spec"], item["status"]
    containers = status["containerStatuses"].each() + status["initContainerStatuses"].each()
    ends = _known(each["state"]["terminated"]["finishedAt"].instant() for each in containers)
    ended = status["phase"].text() in ("Succeeded", "Failed")
    return _record(
        item,
        gpus=_pod_gpus(spec, log),
        start=status["startTime"].instant(),
        # An evicted pod may have no container states left; its run time is then unknown.
        end=max(ends, default=status["startTime"].instant()) if ended else math.nan,
        time_limit=spec["activeDeadlineSeconds"].number(),
    )


def _volcano_job(item: Node, log: ReadLog) -> JobRow:
    spec, status = item["spec"], item["status"]
    starts = _known(
        condition["lastTransitionTime"].instant()
        for condition in status["conditions"].each()
        if condition["status"].text() == "Running"
    )
    ended = status["state"]["phase"].text() in _VOLCANO_FINAL_PHASES
    return _record(
        item,
        gpus=sum(
            task["replicas"].number(0) * _pod_gpus(task["template"]["spec"], log)
            for task in spec["tasks"].each()
        ),
        start=min(starts, default=math.nan),
        end=status["state"]["lastTransitionTime"].instant() if ended else math.nan,
        queue=spec["queue"].text(),
    )


def _workload(item: Node, log: ReadLog) -> JobRow:
    spec, status = item["spec"], item["status"]
    assignments = status["admission"]["podSetAssignments"].each()
    granted = {each["name"].text(): each["count"].number() for each in assignments if each["count"]}
    start, end = _condition_time(status, "Admitted"), _condition_time(status, "Finished")
    # Kueue's v1beta1 API misspells the field.
    earlier_runs = (
        status["accumulatedPastExecutionTimeSeconds"]
        or status["accumulatedPastExexcutionTimeSeconds"]
    )
    record = _record(
        item,
        gpus=sum(
            granted.get(pods["name"].text(), pods["count"].number(1))
            * _pod_gpus(pods["template"]["spec"], log)
            for pods in spec["podSets"].each()
        ),
        start=start,
        end=end,
        time_limit=spec["maximumExecutionTimeSeconds"].number(),
        queue=spec["queueName"].text(),
    )
    return (
        record._replace(duration=end - start + earlier_runs.number(0)) if end >= start else record
    )


def _record(
    item: Node, gpus: float, start: float, end: float, time_limit: float = math.nan, queue: str = ""
) -> JobRow:
    metadata = item["metadata"]
    namespace, name = metadata["namespace"].text(), metadata["name"].text()
    return JobRow(
        place=item.place,
        job_id=f"{namespace}/{name}".removeprefix("/"),
        submit=metadata["creationTimestamp"].instant(),
        gpus=gpus,
        start=start,
        end=end,
        time_limit=time_limit,
        user=namespace,
        name=metadata["generateName"].text().rstrip("-") or name,
        partition=queue or metadata["labels"]["kueue.x-k8s.io/queue-name"].text() or namespace,
    )


def _condition_time(status: Node, kind: str) -> float:
    for condition in status["conditions"].each():
        if condition["type"].text() == kind and condition["status"].text() == "True":
            return condition["lastTransitionTime"].instant()
    return math.nan


def _known(times: Iterable[float]) -> list[float]:
    return [time for time in times if not math.isnan(time)]


def _pod_gpus(spec: Node, log: ReadLog) -> float:
    if spec["resourceClaims"]:
        log.warn("GPUs from resource claims (dynamic resource allocation) are not counted.")
    sidecars = peak = 0.0
    for container in spec["initContainers"].each():
        gpus = _container_gpus(container, log)
        peak = max(peak, sidecars + gpus)
        sidecars += gpus if container["restartPolicy"].text() == "Always" else 0
    return max(peak, sidecars + sum(_container_gpus(c, log) for c in spec["containers"].each()))


def _container_gpus(container: Node, log: ReadLog) -> float:
    # Where a resource has both, the request repeats the limit.
    amounts = {
        name: container["resources"][part][name]
        for part in ("requests", "limits")
        for name in container["resources"][part].names()
        if _WHOLE_GPU.fullmatch(name) or _SHARED_GPU.fullmatch(name)
    }
    if any(map(_SHARED_GPU.fullmatch, amounts)):
        log.assume("Each MIG slice or virtual GPU counts as one GPU.")
    return sum(map(_quantity, amounts.values()))


def _quantity(amount: Node) -> float:
    if scaled := re.fullmatch(r"([0-9]+)([mk])", amount.text()):
        return float(scaled[1]) / 1000 if scaled[2] == "m" else float(scaled[1]) * 1000
    return amount.number(0)


READERS: dict[str, Callable[[Node, ReadLog], JobRow]] = {
    "Job": _job,
    "Pod": _pod,
    "Volcano Job": _volcano_job,
    "Workload": _workload,
}
