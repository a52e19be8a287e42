"""The Kueue overlay: a WorkloadPriorityClass for each queue, inside the team's own ClusterQueue."""

from queuetune.exporters.kueue.cohort import API, CHECKED
from queuetune.exporters.plan import ExportPlan, Translation
from queuetune.exporters.result import Step
from queuetune.exporters.router.overlay import class_overlay


def translate(plan: ExportPlan) -> Translation:
    setup = plan.site.kueue
    assert setup
    own = [
        f"ClusterQueue {queue.name!a}: {sum(quota.gpus for quota in queue.quotas):g} GPUs"
        for queue in setup.queues
    ]
    remove = Step(
        text="Wait for the jobs that have these classes to be admitted. Then delete the classes.",
        command="kubectl delete workloadpriorityclasses.kueue.x-k8s.io "
        f"-l queuetune/prefix={plan.options.prefix}",
    )
    return class_overlay(
        plan,
        setup,
        {"apiVersion": API, "kind": "WorkloadPriorityClass"},
        scripts={"install.sh": plan.kubectl_script("kueue/scripts/install_classes.sh")},
        remove=remove,
        queues=own,
        checked=CHECKED,
        warnings=[],
    )
