"""The Volcano export."""

import difflib
from typing import Any

from queuetune.exporters.options import check_label
from queuetune.exporters.plan import ExportPlan, Translation
from queuetune.exporters.result import Step
from queuetune.exporters.router.installation import router_apply, router_files, router_undo
from queuetune.exporters.volcano.conf import CONF_KEY, Unwrapped, unwrap
from queuetune.exporters.volcano.merge import STARTING_CONF, merge_conf, takes_back
from queuetune.simulator.model.targets import gpu_quotas, volcano_weights

CHECKED = (
    "The Volcano model was checked against Volcano's source only; its scheduler was not run. "
    "A real Kubernetes API server accepts the files."
)
COEXISTENCE = (
    "A Volcano job is in one queue. A job that names one of your team queues stays there; the "
    "router takes only those that name no queue, `default`, or one of these. The figures assume "
    "that these queues have all {gpus} GPUs to themselves, so lower your team queues' {field}, "
    "or export for the GPUs that they leave. The scheduler configuration governs every queue. "
    "While the router is down, a Volcano Job goes to the queue `default`, and any other job to "
    "the scheduler that it names."
)


def translate(plan: ExportPlan) -> Translation:
    config, elastic = plan.config, plan.config.mode == "elastic"
    own = plan.options.volcano_conf
    site = unwrap(STARTING_CONF if own is None else own)
    merged = merge_conf(site.text, config, plan.heading)
    conf = merged.text
    name, namespace = _config_map_name(site)
    config_map = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": name, "namespace": namespace},
        "data": {CONF_KEY: conf},
    }
    amounts = volcano_weights(config) if elastic else gpu_quotas(config, "volcano", plan.gpus)
    files = {
        "queues.yaml": plan.manifest(_queues(plan, amounts)),
        CONF_KEY: conf,
        "scheduler-configmap.yaml": plan.manifest([config_map]),
        **router_files(plan, "volcano"),
    }
    diff = None
    if own is not None:
        diff = files["volcano-scheduler.diff"] = _diff(site.text, conf)
    return Translation(
        files=files,
        checked=CHECKED,
        untranslated=[
            *plan.rounding(amounts, "Volcano's weights" if elastic else "Deserved GPUs"),
            *_rules(plan),
        ],
        warnings=[*merged.warnings, *_warnings(plan, amounts)],
        coexistence=COEXISTENCE.format(gpus=plan.gpus, field="weight" if elastic else "deserved"),
        apply=_apply(plan, name, namespace),
        undo=_undo(plan, name, namespace),
        diff=diff,
    )


def _queues(plan: ExportPlan, amounts: list[int]) -> list[dict[str, Any]]:
    def share(amount: int) -> dict[str, Any]:
        if plan.config.mode == "elastic":
            return {"weight": amount}
        # With any other resource listed, a queue could reclaim beyond its GPUs.
        return {"deserved": {plan.kubernetes_gpu: amount}}

    return [
        {
            "apiVersion": "scheduling.volcano.sh/v1beta1",
            "kind": "Queue",
            "metadata": plan.metadata(name, index),
            "spec": {**share(amounts[index]), "reclaimable": takes_back(plan.config)},
        }
        for index, name in enumerate(plan.names)
    ]


def _rules(plan: ExportPlan) -> list[str]:
    if plan.config.mode == "elastic":
        return [
            "A queue's share is a ceiling in whole GPUs, so the fractions stay idle.",
            "proportion shares out CPU and memory in the same way, and either can be the limit. "
            "The figures count GPUs only, one to a pod.",
        ]
    rules = ["Volcano reserves nothing for a job that does not fit, so narrower jobs overtake it."]
    if plan.config.reclaim:
        rules.append(
            "reclaim evicts pods node by node. The figures assume that it takes a queue's newest "
            "jobs whole; the router makes a Volcano Job restart when it loses a pod."
        )
    return rules


def _warnings(plan: ExportPlan, amounts: list[int]) -> list[str]:
    warnings = []
    if plan.options.volcano_conf is None:
        warnings.append(
            "scheduler-configmap.yaml replaces the scheduler's whole configuration. To keep your "
            "settings, export again with --volcano-conf and your volcano-scheduler.conf."
        )
    if plan.config.mode == "elastic":
        warnings.append(
            "Every job must be able to run on one pod and to lose pods. A rigid job that is wider "
            "than its queue's share does not start, even on an empty cluster; for rigid jobs, "
            "search with --mode gang."
        )
        warnings += [
            f"{name} has a share of under one GPU, so it runs nothing while the others are busy."
            for name, weight in zip(plan.names, amounts, strict=True)
            if weight * plan.gpus < sum(amounts)
        ]
    elif sum(amounts) > plan.gpus:
        warnings.append("There are more queues than GPUs, so each deserves one. Use fewer queues.")
    return warnings


def _apply(plan: ExportPlan, name: str, namespace: str) -> list[Step]:
    return [
        Step(
            text="Save the scheduler's configuration, if you have no copy from before.",
            command=f"kubectl -n {namespace} get configmap {name} "
            "-o 'jsonpath={.data.volcano-scheduler\\.conf}' > before.conf",
        ),
        Step(text="Create the queues.", command="kubectl apply -f queues.yaml"),
        Step(
            text="Configure the scheduler, which reloads by itself.",
            command="kubectl apply -f scheduler-configmap.yaml",
        ),
        *router_apply(plan),
    ]


def _undo(plan: ExportPlan, name: str, namespace: str) -> list[Step]:
    return [
        router_undo(),
        Step(
            text="Put the scheduler's configuration back.",
            command=f"kubectl -n {namespace} create configmap {name} --from-file={CONF_KEY}="
            "before.conf --dry-run=client -o yaml | kubectl apply -f -",
        ),
        Step(
            text="A job cannot change queue, so wait for these to empty. Then delete them.",
            command="kubectl delete queues.scheduling.volcano.sh "
            f"-l queuetune/prefix={plan.options.prefix}",
        ),
    ]


def _config_map_name(site: Unwrapped) -> tuple[str, str]:
    """Helm names it after its release, so follow the site's ConfigMap if that was given."""
    metadata = site.metadata or {}
    try:
        return check_label(metadata["name"]), check_label(metadata["namespace"])
    except (KeyError, TypeError, ValueError):
        return "volcano-scheduler-configmap", "volcano-system"


def _diff(before: str, after: str) -> str:
    lines = difflib.unified_diff(
        before.splitlines(), after.splitlines(), f"a/{CONF_KEY}", f"b/{CONF_KEY}", lineterm=""
    )
    return "".join(f"{line}\n" for line in lines)
