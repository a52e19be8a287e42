"""What puts a job in a Volcano queue or priority class, and lets it survive an eviction."""

from typing import Any

from queuetune.exporters.router.job_manifest import KUBEFLOW_KINDS, Edits, JobManifest, Path, Pods
from queuetune.exporters.router.router_file import RouterSettings

_QUEUE = "scheduling.volcano.sh/queue-name"
_GROUP_NAMES = ("scheduling.k8s.io/group-name", "scheduling.volcano.sh/group-name")
_GROUP_SIZE: Path = ("metadata", "annotations", "scheduling.volcano.sh/group-min-member")
_PREEMPTABLE: Path = ("metadata", "annotations", "volcano.sh/preemptable")
_SCHEDULER: Path = ("spec", "schedulerName")
_RAY_SCHEDULER: Path = ("metadata", "labels", "ray.io/scheduler-name")
_RUNTIME_PATCHES: Path = ("spec", "runtimePatches")
_MANAGER = "queuetune/router"
# Where a kind's own controller looks, when it makes the PodGroup.
_GROUP_QUEUE: dict[str, Path] = {
    "Volcano Job": ("spec", "queue"),
    "RayJob": ("metadata", "labels", "volcano.sh/queue-name"),
    **dict.fromkeys(KUBEFLOW_KINDS, ("spec", "runPolicy", "schedulingPolicy", "queue")),
}
_GROUP_CLASS: dict[str, Path] = {
    "Volcano Job": ("spec", "priorityClassName"),
    "RayJob": ("metadata", "labels", "ray.io/priority-class-name"),
    **dict.fromkeys(KUBEFLOW_KINDS, ("spec", "runPolicy", "schedulingPolicy", "priorityClass")),
}
# Volcano counts each restart after an eviction as a retry, and fails a job after three.
_RETRIES = 1000
_ENDING_ACTIONS = ("AbortJob", "TerminateJob", "CompleteJob")
_IGNORE_EVICTION = {
    "action": "Ignore",
    "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}],
}
_MAX_FAILURE_RULES = 20
_MAX_RUNTIME_PATCHES = 16


def reason_to_leave(job: JobManifest, router: RouterSettings) -> str | None:
    """Why the job is none of the router's business."""
    schedulers = {str(job.get(*path, *_SCHEDULER) or "") for path in job.templates}
    own = job.get(*_SCHEDULER) if job.kind == "Volcano Job" else job.get(*_RAY_SCHEDULER)
    if schedulers - {"", "default-scheduler", "volcano"} or own not in (None, "", "volcano"):
        return "it names another scheduler"
    for path in job.templates:
        for key in _GROUP_NAMES:
            if group := job.get(*path, "metadata", "annotations", key):
                return f"it joins the PodGroup {str(group)[:63]}, whose own settings count"
    queues = _named_queues(job)
    if not router.overlay:
        # Volcano fills in `default` itself, before the router is asked.
        return router.foreign("it names the queue", [q for q in queues if q != "default"])
    in_group = job.kind in _GROUP_QUEUE and job.get(*_GROUP_QUEUE[job.kind])
    if not (job.kind in ("Volcano Job", "TrainJob") or "volcano" in schedulers or own or in_group):
        return "Volcano does not schedule it"
    # Kubernetes refuses a pod whose own priority or policy differs from its class's.
    fields = ("priority", "preemptionPolicy")
    if any(job.get(*path, "spec", each) is not None for path in job.templates for each in fields):
        return "it sets its own priority"
    paths = [*job.priority_paths, *filter(None, [_GROUP_CLASS.get(job.kind)])]
    return router.foreign("it has the priority class", [job.get(*path) for path in paths])


def obstacle(job: JobManifest, router: RouterSettings) -> str | None:
    """Why the queue or class would not apply. A TrainJob's runtime is out of the router's sight."""
    if job.kind != "TrainJob":
        return None
    if router.overlay:
        return "a TrainJob takes its priority class from its runtime"
    if router.evicts:
        return "a TrainJob would fail when Volcano evicts one of its pods"
    if router.kinds is None:
        return "Volcano sees a TrainJob only through its runtime; export with --kind TrainJob"
    if len(_others_patches(job)) >= _MAX_RUNTIME_PATCHES:
        return "it has no room for another runtime patch"
    return None


def edits_for(job: JobManifest, name: str, router: RouterSettings, warnings: list[str]) -> Edits:
    edits = _to_class(job, name) if router.overlay else _to_queue(job, name, router, warnings)
    return edits | _survival(job, router, warnings) if router.evicts else edits


def _named_queues(job: JobManifest) -> list[Any]:
    holders: list[Path] = [("metadata",), *((*path, "metadata") for path in job.templates)]
    if job.kind == "TrainJob":
        in_patch = ("trainingRuntimeSpec", "template", "metadata")
        holders += [("spec",), *((*path, *in_patch) for path in job.entries(*_RUNTIME_PATCHES))]
    paths = [(*holder, "annotations", _QUEUE) for holder in holders]
    return [job.get(*path) for path in [*filter(None, [_GROUP_QUEUE.get(job.kind)]), *paths]]


def _to_class(job: JobManifest, name: str) -> Edits:
    paths = [(*path, "spec", "priorityClassName") for path in job.templates]
    return dict.fromkeys([*filter(None, [_GROUP_CLASS.get(job.kind)]), *paths], name)


def _to_queue(job: JobManifest, queue: str, router: RouterSettings, warnings: list[str]) -> Edits:
    if job.kind == "TrainJob":
        metadata = {"annotations": {_QUEUE: queue}}
        patch = {"manager": _MANAGER, "trainingRuntimeSpec": {"template": {"metadata": metadata}}}
        return {_RUNTIME_PATCHES: [*_others_patches(job), patch]}
    edits: Edits = {_GROUP_QUEUE[job.kind]: queue} if job.kind in _GROUP_QUEUE else {}
    if job.kind == "Volcano Job":
        return edits
    if job.kind == "RayJob":
        edits[_RAY_SCHEDULER] = "volcano"
    # On the pods too, so that the queue holds even if the job's controller makes no PodGroup.
    for path in job.templates:
        edits[*path, "metadata", "annotations", _QUEUE] = queue
        edits[*path, *_SCHEDULER] = "volcano"
    if router.config.mode == "gang" and job.kind in ("Job", "JobSet"):
        for pods in job.pods:
            size = (*pods.path[:-1], *_GROUP_SIZE)
            edits[size] = job.get(*size) or str(pods.together)
        if sum(pods.count // pods.together for pods in job.pods if pods.count) > 1:
            warnings.append("Volcano starts each Job of this JobSet as a gang of its own.")
    return edits


def _others_patches(job: JobManifest) -> list[Any]:
    paths = job.entries(*_RUNTIME_PATCHES)
    return [job.get(*path) for path in paths if job.get(*path, "manager") != _MANAGER]


def _survival(job: JobManifest, router: RouterSettings, warnings: list[str]) -> Edits:
    """Lets the job start again after an eviction.

    In queues for a pool, pods that cannot are marked as not evictable. In an overlay that would
    exempt them from the site's own reclaim and preemption.
    """
    edits: Edits = {}
    frail = job.pods
    if job.kind in ("Job", "JobSet"):
        frail = [pods for pods in job.pods if not _can_ignore_evictions(job, pods)]
        for pods in job.pods:
            rules = (*pods.path, "podFailurePolicy", "rules")
            if pods not in frail:
                own = [job.get(*path) for path in job.entries(*rules)]
                edits[rules] = [_IGNORE_EVICTION, *(r for r in own if r != _IGNORE_EVICTION)]
    elif job.kind == "Volcano Job" and not _actions(job, "PodEvicted") & set(_ENDING_ACTIONS):
        frail, edits = [], _restarts(job, router, warnings)
    if any(pods.gpus_each for pods in frail):
        marked = "" if router.overlay else ", so its pods are marked as not evictable"
        warnings.append(f"An eviction would fail this job{marked}.")
    if router.overlay:
        return edits
    # Evicting a launcher frees no GPU, and breaks its job.
    for pods in job.pods:
        if pods in frail or not pods.gpus_each:
            edits[*pods.path, "template", *_PREEMPTABLE] = "false"
    return edits


def _can_ignore_evictions(job: JobManifest, pods: Pods) -> bool:
    """Whether Kubernetes would take one more rule in a Job's podFailurePolicy."""
    return (
        job.get(*pods.path, "template", "spec", "restartPolicy") == "Never"
        and job.get(*pods.path, "podReplacementPolicy") in (None, "Failed")
        and len(job.entries(*pods.path, "podFailurePolicy", "rules")) < _MAX_FAILURE_RULES
    )


def _restarts(job: JobManifest, router: RouterSettings, warnings: list[str]) -> Edits:
    edits: Edits = {}
    on_eviction = _actions(job, "PodEvicted")
    if router.config.mode == "gang" and not on_eviction:
        own = [job.get(*path) for path in job.entries("spec", "policies")]
        edits["spec", "policies"] = [*own, {"event": "PodEvicted", "action": "RestartJob"}]
    retries = job.get("spec", "maxRetry")
    if (edits or on_eviction) and not (isinstance(retries, int) and retries >= _RETRIES):
        edits["spec", "maxRetry"] = _RETRIES
        if any(action.startswith("Restart") for action in _actions(job, "PodFailed")):
            warnings.append(
                f"maxRetry is raised to {_RETRIES} for evictions, so failures are retried as often."
            )
    return edits


def _actions(job: JobManifest, event: str) -> set[str]:
    """What a Volcano Job's policies, and those of its tasks, do on an event."""
    holders: list[Path] = [("spec",), *(pods.path for pods in job.pods)]
    actions = set()
    for policy in (path for holder in holders for path in job.entries(*holder, "policies")):
        events = [job.get(*path) for path in [(*policy, "event"), *job.entries(*policy, "events")]]
        if event in events or "*" in events:
            actions.add(str(job.get(*policy, "action")))
    return actions
