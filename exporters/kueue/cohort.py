"""The Kueue export."""

from typing import Any

from queuetune.exporters.plan import ExportPlan, Translation
from queuetune.exporters.result import Step
from queuetune.exporters.router.installation import router_apply, router_files, router_undo
from queuetune.simulator.model.targets import gpu_quotas, kueue_weights

API = "kueue.x-k8s.io/v1beta2"
# Kueue does not admit a job that asks for a resource with no quota.
UNLIMITED = {"cpu": "1M", "memory": "16Pi", "ephemeral-storage": "16Pi"}
CHECKED = (
    "The Kueue model was checked against Kueue's source only; its controller was not run. "
    "A real Kubernetes API server accepts the files."
)
COEXISTENCE = (
    "A job that names one of your own LocalQueues stays there; the router takes only those that "
    "name no queue, `default`, or one of these. The new ClusterQueues form their own cohort, "
    "which neither lends to yours nor borrows from them, and they promise {gpus} GPUs: lower your "
    "own quotas by as much, or pods will be admitted that no node can hold. Fair sharing is "
    "switched on for every cohort. While the router is down, Kueue puts jobs in their "
    "namespace's `default` LocalQueue."
)


def translate(plan: ExportPlan) -> Translation:
    quotas = gpu_quotas(plan.config, "kueue", plan.gpus)
    fair_sharing = {"fairSharing": {"preemptionStrategies": ["LessThanOrEqualToFinalShare"]}}
    fallback = f"{plan.options.prefix}-fallback"
    defaults = _local_queues(plan, "default", fallback)
    return Translation(
        files={
            "queues.yaml": plan.manifest(_queues(plan, quotas, fallback)),
            "default-queues.yaml": plan.manifest(defaults),
            "fair-sharing.yaml": plan.manifest([fair_sharing]),
            **router_files(plan, "kueue"),
        },
        checked=CHECKED,
        untranslated=[
            *plan.rounding(quotas, "Nominal quotas"),
            "Kueue plans no start time for a job that does not fit, so nothing backfills around "
            "it, and a job wider than its queue's quota can be overtaken without end.",
        ],
        warnings=[
            "Weights do nothing until fair-sharing.yaml is in the controller's configuration.",
            f"The queues cover {', '.join(UNLIMITED)} and {plan.kubernetes_gpu}. A job that asks "
            "for anything else, such as RDMA, never starts unless you add it to each of them.",
        ],
        coexistence=COEXISTENCE.format(gpus=plan.gpus),
        apply=_apply(plan),
        undo=_undo(plan),
    )


def _queues(plan: ExportPlan, quotas: list[int], fallback: str) -> list[dict[str, Any]]:
    config, prefix = plan.config, plan.options.prefix
    weights = kueue_weights(config)
    documents = [
        {"apiVersion": API, "kind": "ResourceFlavor", "metadata": plan.metadata(f"{prefix}-gpu")},
        {"apiVersion": API, "kind": "Cohort", "metadata": plan.metadata(prefix), "spec": {}},
    ]
    documents += [
        _cluster_queue(
            plan,
            plan.metadata(name, index),
            quotas[index],
            weights[index],
            strict=config.backfill != "all",
            reclaim=config.reclaim,
        )
        for index, name in enumerate(plan.names)
    ]
    # It only borrows. Jobs without GPUs land here too, so none may block those behind it.
    documents.append(
        _cluster_queue(plan, plan.metadata(fallback), 0, min(weights), strict=False, reclaim=False)
    )
    return documents + [queue for name in plan.names for queue in _local_queues(plan, name, name)]


def _cluster_queue(
    plan: ExportPlan,
    metadata: dict[str, Any],
    quota: int,
    weight: float,
    *,
    strict: bool,
    reclaim: bool,
) -> dict[str, Any]:
    resources = {**UNLIMITED, plan.kubernetes_gpu: quota}
    flavor = {
        "name": f"{plan.options.prefix}-gpu",
        "resources": [{"name": name, "nominalQuota": amount} for name, amount in resources.items()],
    }
    spec = {
        "cohortName": plan.options.prefix,
        "namespaceSelector": {},
        "queueingStrategy": "StrictFIFO" if strict else "BestEffortFIFO",
        "fairSharing": {"weight": f"{weight:.6f}".rstrip("0").rstrip(".")},
        "preemption": {
            "reclaimWithinCohort": "Any" if reclaim else "Never",
            "withinClusterQueue": "Never",
        },
        "resourceGroups": [{"coveredResources": list(resources), "flavors": [flavor]}],
    }
    return {"apiVersion": API, "kind": "ClusterQueue", "metadata": metadata, "spec": spec}


def _local_queues(plan: ExportPlan, name: str, cluster_queue: str) -> list[dict[str, Any]]:
    return [
        {
            "apiVersion": API,
            "kind": "LocalQueue",
            "metadata": {**plan.metadata(name), "namespace": namespace},
            "spec": {"clusterQueue": cluster_queue},
        }
        for namespace in dict.fromkeys(plan.options.namespaces)
    ]


def _apply(plan: ExportPlan) -> list[Step]:
    return [
        Step(
            text="Add the lines of fair-sharing.yaml to controller_manager_config.yaml.",
            command="kubectl -n kueue-system edit configmap kueue-manager-config",
        ),
        Step(
            text="Restart Kueue, which reads that only at its start.",
            command="kubectl -n kueue-system rollout restart deployment kueue-controller-manager",
        ),
        Step(text="Create the queues.", command="kubectl apply -f queues.yaml"),
        Step(
            text="Give each namespace a fallback queue. One that has a `default` LocalQueue "
            "already answers AlreadyExists, and keeps it.",
            command="kubectl create -f default-queues.yaml",
        ),
        *router_apply(plan),
    ]


def _undo(plan: ExportPlan) -> list[Step]:
    kinds = ("localqueues", "clusterqueues", "cohorts", "resourceflavors")
    return [
        router_undo(),
        Step(
            text="Wait for the queues to empty. Then delete all that the export created.",
            command=f"kubectl delete {','.join(f'{kind}.kueue.x-k8s.io' for kind in kinds)} "
            f"--all-namespaces -l queuetune/prefix={plan.options.prefix}",
        ),
        Step(text="Take fairSharing out of Kueue's configuration again, and restart Kueue."),
    ]
