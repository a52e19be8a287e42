"""What puts a job in a Kueue queue or priority class, and when that would not work."""

from queuetune.exporters.router.job_manifest import KUBEFLOW_KINDS, Edits, JobManifest, Path
from queuetune.exporters.router.router_file import RouterSettings

USUAL_RESOURCES = ("cpu", "memory", "ephemeral-storage")
_QUEUE: Path = ("metadata", "labels", "kueue.x-k8s.io/queue-name")
_CLASS: Path = ("metadata", "labels", "kueue.x-k8s.io/priority-class")
_PREBUILT = "kueue.x-k8s.io/prebuilt-workload-name"
_TOPOLOGY = "kueue.x-k8s.io/podset-"
# The fewest that any supported Kueue takes.
_MAX_POD_SETS = 8


def reason_to_leave(job: JobManifest, router: RouterSettings) -> str | None:
    """Why the job is none of the router's business."""
    if job.kind == "Volcano Job":
        return "Kueue cannot queue a Volcano Job"
    if any(job.get("metadata", part, _PREBUILT) for part in ("labels", "annotations")):
        return "it brings its own Workload"
    named = job.get(*_QUEUE)
    if router.overlay:
        if not (named or router.team_default):
            return "it names no LocalQueue, so Kueue does not order it"
        paths = [_CLASS, *job.priority_paths]
        return router.foreign("it has the priority class", [job.get(*path) for path in paths])
    # Where `default` is our own fallback, Kueue fills it in for a job that names no queue.
    filled_in = named == "default" and not router.team_default
    return None if filled_in else router.foreign("it names the queue", [named])


def obstacle(job: JobManifest, router: RouterSettings) -> str | None:
    """Why Kueue would refuse the job in our queues, or never admit it."""
    if router.overlay:
        return None
    if len(job.pods) > _MAX_POD_SETS:
        return f"Kueue may refuse a job with more than {_MAX_POD_SETS} kinds of pod"
    covered = {*USUAL_RESOURCES, router.gpu_resource, *router.resources}
    if others := sorted(job.resources - covered):
        name = others[0][:100]
        return f"the queues have no quota of {name}; export with --resource {name}"
    annotations = [job.get(*path, "metadata", "annotations") or {} for path in job.templates]
    keys = [str(key) for each in annotations if isinstance(each, dict) for key in each]
    if not router.flavor and any(key.startswith(_TOPOLOGY) and "topology" in key for key in keys):
        return "it asks for a topology, and the queues' flavour has none; export with --flavour"
    return _ray_obstacle(job) if job.kind == "RayJob" else None


def edits_for(job: JobManifest, name: str, router: RouterSettings, warnings: list[str]) -> Edits:
    """Kueue does the suspending. A job that it does not manage would never be resumed."""
    if router.kinds is None and job.kind in KUBEFLOW_KINDS:
        warnings.append(f"This holds only if Kueue's integrations list the kind {job.kind}.")
    return {_CLASS if router.overlay else _QUEUE: name}


def _ray_obstacle(job: JobManifest) -> str | None:
    cluster = ("spec", "rayClusterSpec")
    elastic = job.get("metadata", "annotations", "kueue.x-k8s.io/elastic-job") == "true"
    if not job.get("spec", "shutdownAfterJobFinishes"):
        return "Kueue refuses a RayJob without shutdownAfterJobFinishes: true"
    if job.get("spec", "clusterSelector"):
        return "Kueue refuses a RayJob that uses an existing cluster"
    if job.get(*cluster, "enableInTreeAutoscaling") and not elastic:
        return "Kueue refuses a RayJob with autoscaling"
    if any(job.get(*pods.path, "groupName") == "head" for pods in job.pods[1:]):
        return "Kueue refuses a worker group named head"
    return None
