"""The Kueue overlay: a WorkloadPriorityClass for each queue, inside the team's own ClusterQueue."""

from queuetune.exporters.kueue.cohort import API, CHECKED, NEEDS_API
from queuetune.exporters.plan import ExportPlan
from queuetune.exporters.result import Translation
from queuetune.exporters.teams.overlay import Classes, team_overlay


def translate(plan: ExportPlan) -> Translation:
    today, changed = plan.site.kueue, plan.changed_site.kueue
    assert today
    assert changed
    queues = [
        f"ClusterQueue {queue.name!a}: {sum(quota.gpus for quota in queue.quotas):g} GPUs"
        for queue in today.queues
    ]
    # The script finds those that evict today in the cluster.
    evicting = sorted(set(changed.evicting_by_priority) - set(today.evicting_by_priority))
    values = {"newly_evicting": " ".join(evicting)}
    classes = Classes(API, "WorkloadPriorityClass", queues, ("check_api",), [NEEDS_API], values)
    return team_overlay(plan, classes, CHECKED)
