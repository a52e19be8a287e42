"""The Kueue overlay: a WorkloadPriorityClass for each queue, inside the team's own ClusterQueue."""

from queuetune.exporters.kueue.cohort import API, CHECKED
from queuetune.exporters.plan import ExportPlan
from queuetune.exporters.result import Step, Translation
from queuetune.exporters.router.overlay import class_overlay


def translate(plan: ExportPlan) -> Translation:
    assert plan.site.kueue
    queues = [
        f"ClusterQueue {queue.name!a}: {sum(quota.gpus for quota in queue.quotas):g} GPUs"
        for queue in plan.site.kueue.queues
    ]
    remove = Step(
        text="Wait for the jobs that have these classes to be admitted. Then delete the classes.",
        command="kubectl delete workloadpriorityclasses.kueue.x-k8s.io "
        f"-l queuetune/prefix={plan.options.prefix}",
    )
    files = plan.kubectl_scripts("classes", undo=False)
    own = Translation(files=files, checked=CHECKED, undo=[remove])
    return class_overlay(plan, API, "WorkloadPriorityClass", own, queues)
