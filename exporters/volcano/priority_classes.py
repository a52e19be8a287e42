"""The Volcano overlay: a PriorityClass for each queue, inside the team's own Queue."""

from queuetune.base.words import listed
from queuetune.exporters.plan import ExportPlan
from queuetune.exporters.result import Translation
from queuetune.exporters.teams.overlay import Classes, team_overlay
from queuetune.exporters.volcano.conf import unwrap
from queuetune.exporters.volcano.shared_pool import CHECKED, NEEDS_VERSION, config_map_of

_STAY_EVICTABLE = (
    "Every job stays as evictable as it is today. The router lets Jobs, JobSets and Volcano Jobs "
    "start again after an eviction. RayJobs and Kubeflow's jobs may fail of one, where the figures "
    "run them again."
)


def translate(plan: ExportPlan) -> Translation:
    setup = plan.site.volcano
    assert setup
    queues = [
        f"Queue {queue.name!a}: weight {queue.weight}, deserved {queue.deserved:g} GPUs"
        for queue in setup.queues
    ]
    where = config_map_of(unwrap(plan.options.volcano_conf or ""))
    warnings = [
        "Kubernetes heeds these classes too: when a node runs short of memory or disk, it evicts "
        "pods with a lower class, or none, first.",
        "A RayJob's class counts only if KubeRay runs with --batch-scheduler=volcano, or its pods "
        "name Volcano. A TrainJob takes its class from its runtime, and is left as it is.",
    ]
    if others := [x for x in setup.type_resources.values() if x != plan.kubernetes_gpu]:
        warnings.append(
            f"The router gives a class only to jobs that ask for {plan.kubernetes_gpu}, while the "
            f"figures also sort those that ask for {listed(others, 4)}. Name the resource with "
            "--gpu-resource."
        )
    if not setup.priority_order:
        warnings.append(
            "The scheduler does not order jobs by priority, so the classes change nothing until "
            "its priority plugin does."
        )
    if setup.preempt:
        warnings += [_STAY_EVICTABLE, NEEDS_VERSION]
    checks = ("check_version",) * setup.preempt
    classes = Classes(
        "scheduling.k8s.io/v1", "PriorityClass", queues, checks, warnings, where, outlast_jobs=True
    )
    return team_overlay(plan, classes, CHECKED)
