"""Kueue, for a pool that the queues have to themselves: ClusterQueues in one cohort."""

import textwrap
from functools import partial
from typing import Any

from queuetune.base.words import a_few
from queuetune.exporters.plan import ExportPlan
from queuetune.exporters.result import Step, Translation
from queuetune.exporters.router.installation import (
    has_default_queue,
    pool_scripts,
    resource_of,
    routed_kinds,
)
from queuetune.exporters.router.job_manifest import API_GROUPS
from queuetune.exporters.router.kueue_edits import USUAL_RESOURCES
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.sites.team_queues import KueueSetup
from queuetune.simulator.model.targets import gpu_quotas, kueue_weights

API = "kueue.x-k8s.io/v1beta2"
CHECKED = (
    "The Kueue model gives every job the times that it had in eight replays on Kueue 0.19. "
    "A real Kubernetes API server accepts the files."
)
NEEDS_API = "These files need Kueue's v1beta2 API, which came with 0.15. install.sh checks that."
COEXISTENCE = (
    "A job that names one of your own LocalQueues stays there; the router takes only those that "
    "name no queue, or one of these. The new ClusterQueues form their own cohort, which neither "
    "lends to yours nor borrows from them. While the router is down, a job that names no queue "
    "runs outside them."
)
_RESTART = Step(
    text="If that changed Kueue's configuration, restart Kueue, which reads it only at its start.",
    command="kubectl -n kueue-system rollout restart deployment kueue-controller-manager",
)
_INSTALL = Step(
    text="Check the live settings, create the queues, and switch fair sharing on if it is off.",
    command="sh install.sh",
)
_UNINSTALL = Step(
    text="It stops routing. Once the queues are empty, it takes out all that install.sh added, and "
    "restarts Kueue if its configuration changed. If jobs are still there, run it again later.",
    command="sh uninstall.sh",
)
_RESTARTS = (
    "Switching fair sharing on takes a restart of Kueue, and uninstall.sh restarts it to switch "
    "that off again. Running jobs go on."
)
_DEFAULTS_WARNING = (
    "default-queues.yaml is no part of the steps. It catches jobs while the router is down, but "
    "also every other new pod of the namespace, such as servers and notebooks, unless Kueue's "
    "pod, deployment and statefulset integrations are off."
)


def translate(plan: ExportPlan) -> Translation:
    options, quotas = plan.options, gpu_quotas(plan.config, "kueue", plan.gpus)
    fair_sharing = {"fairSharing": {"preemptionStrategies": ["LessThanOrEqualToFinalShare"]}}
    fallback = f"{options.prefix}-fallback"
    caution = textwrap.fill(_DEFAULTS_WARNING, 100, initial_indent="# ", subsequent_indent="# ")
    warnings = [
        *plan.accepted(_conflicts(plan, plan.site.kueue) if plan.site.kueue else []),
        f"The queues promise {plan.gpus} GPUs beside those of your own queues, and weights need "
        "fair sharing, which holds for every cohort. install.sh checks the live settings, and "
        "stops where that would do harm. To keep team quotas, export an overlay with --site.",
        f"The queues cover {', '.join(_resources(plan, 0))}. The router leaves alone a job that "
        "asks for anything else, such as RDMA, unless you name it with --resource.",
        _RESTARTS,
        _DEFAULTS_WARNING,
        NEEDS_API,
    ]
    if not options.flavor:
        warnings.append(
            "The flavour has no tolerations, node labels or topology. If jobs rely on a "
            "ResourceFlavor of yours for those, name it with --flavour."
        )
    return Translation(
        files={
            "queues.yaml": plan.manifest(_queues(plan, quotas, fallback)),
            "default-queues.yaml": plan.manifest(_local_queues(plan, "default", fallback))
            + f"{caution}\n",
            "fair-sharing.yaml": plan.manifest([fair_sharing]),
            **_scripts(plan),
        },
        how=[
            f"The router puts each GPU job in a ClusterQueue by {plan.demand('estimate')}. The "
            "queues lend each other the GPUs that they do not use.",
            *plan.shares(f"a quota of {quota} GPUs" for quota in quotas),
        ],
        checked=CHECKED,
        untranslated=[
            *plan.rounding(quotas, "Nominal quotas"),
            "Kueue plans no start time for a job that does not fit, so nothing backfills around "
            "it, and a job wider than its queue's quota can be overtaken without end.",
        ],
        warnings=warnings,
        coexistence=COEXISTENCE,
        apply=[_INSTALL, _RESTART],
        undo=[_UNINSTALL],
    )


def _conflicts(plan: ExportPlan, own: KueueSetup) -> list[str]:
    conflicts = []
    if own.promised_gpus:
        conflicts.append(
            f"Its queues promise {own.promised_gpus:g} of its {plan.gpus} GPUs already, so jobs "
            "would be admitted that no node can hold."
        )
    if has_default_queue(own):
        conflicts.append("GPU jobs that name no queue would leave their team's `default` quota.")
    cohorts = [queue.cohort for queue in own.queues if queue.cohort]
    if cohorts and not own.fair_sharing:
        conflicts.append(f"Fair sharing would be switched on for {a_few(cohorts)} too.")
    typed = [flavour.name for flavour in own.flavours if flavour.gpu_type]
    if typed and not plan.options.flavor:
        conflicts.append(f"Jobs would lose the node labels and tolerations of {a_few(typed)}.")
    return conflicts


def _scripts(plan: ExportPlan) -> dict[str, str]:
    kinds = [
        f"{resource_of(kind)}.{API_GROUPS[kind]}={API_GROUPS[kind]}/{kind.lower()}"
        for kind in routed_kinds(plan)
        if kind != "Volcano Job"
    ]
    return pool_scripts(
        plan,
        install=["check_api", "install_cohort"],
        uninstall=["uninstall_cohort"],
        gpu=plan.kubernetes_gpu,
        gpus=plan.gpus,
        flavor=plan.options.flavor or "",
        namespaces=" ".join(plan.options.namespaces),
        kinds=" ".join(kinds),
    )


def _resources(plan: ExportPlan, gpus: int) -> dict[str, str | int]:
    """Kueue does not admit a job that asks for a resource with no quota."""
    others = [name for name in plan.options.resources if name != plan.kubernetes_gpu]
    unlimited = dict.fromkeys([*USUAL_RESOURCES, *others], "16Pi")
    return {**unlimited, "cpu": "1M", plan.kubernetes_gpu: gpus}


def _queues(plan: ExportPlan, quotas: list[int], fallback: str) -> list[dict[str, Any]]:
    config, prefix = plan.config, plan.options.prefix
    create, weights = partial(plan.kubernetes_object, API), kueue_weights(config)
    documents = [] if plan.options.flavor else [create("ResourceFlavor", f"{prefix}-gpu")]
    documents.append(create("Cohort", prefix, spec={}))
    for index, name in enumerate(plan.names):
        spec = _queue_spec(plan, config, quotas[index], weights[index])
        documents.append(create("ClusterQueue", name, index, spec=spec))
    # It only borrows. Jobs without GPUs land here too, so none may block those behind it.
    spec = _queue_spec(plan, config.replace(backfill="all", reclaim=False), 0, min(weights))
    documents.append(create("ClusterQueue", fallback, spec=spec))
    return documents + [queue for name in plan.names for queue in _local_queues(plan, name, name)]


def _queue_spec(plan: ExportPlan, rules: Config, quota: int, weight: float) -> dict[str, Any]:
    resources = _resources(plan, quota)
    flavor = {
        "name": plan.options.flavor or f"{plan.options.prefix}-gpu",
        "resources": [{"name": name, "nominalQuota": amount} for name, amount in resources.items()],
    }
    return {
        "cohortName": plan.options.prefix,
        "namespaceSelector": {},
        "queueingStrategy": "BestEffortFIFO" if rules.backfill == "all" else "StrictFIFO",
        "fairSharing": {"weight": f"{weight:.6f}".rstrip("0").rstrip(".")},
        "preemption": {
            "reclaimWithinCohort": "Any" if rules.reclaim else "Never",
            "withinClusterQueue": "Never",
        },
        "resourceGroups": [{"coveredResources": list(resources), "flavors": [flavor]}],
    }


def _local_queues(plan: ExportPlan, name: str, cluster_queue: str) -> list[dict[str, Any]]:
    queue = plan.kubernetes_object(API, "LocalQueue", name, spec={"clusterQueue": cluster_queue})
    namespaces = dict.fromkeys(plan.options.namespaces)
    return [queue | {"metadata": queue["metadata"] | {"namespace": each}} for each in namespaces]
