"""Volcano, for a pool that the queues have to themselves: a Queue for each."""

import hashlib
import re
from typing import Any

from queuetune.base.words import a_few
from queuetune.exporters.options import LABEL
from queuetune.exporters.plan import ExportPlan, takes_back, with_diff
from queuetune.exporters.result import Step, Translation
from queuetune.exporters.router.installation import pool_scripts
from queuetune.exporters.volcano.conf import CONF_KEY, HELM_KEY, Unwrapped, unwrap
from queuetune.exporters.volcano.merge import STARTING_CONF, merge_conf
from queuetune.simulator.model.sites.team_queues import VolcanoSetup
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
NEEDS_VERSION = (
    "Evictions need Volcano 1.13 or later: before that, each counts as a failure against a Job's "
    "backoffLimit. install.sh checks the scheduler's image."
)
_API = "scheduling.volcano.sh/v1beta1"
_INSTALL = Step(
    text="Check the live settings, save the scheduler's configuration as before.conf, create the "
    "queues, and configure the scheduler, which reloads by itself.",
    command="sh install.sh",
)
_CONTROLLERS = Step(
    text="For RayJobs to start whole, run KubeRay with --batch-scheduler=volcano, and for "
    "Kubeflow's jobs, the Training Operator with --gang-scheduler-name=volcano."
)
_UNINSTALL = Step(
    text="It stops routing. Once the queues are empty, it puts the scheduler's configuration back "
    "and deletes them. A job cannot change queue, so if some are still there, run it again later.",
    command="sh uninstall.sh",
)
# Of the configuration that Volcano's chart installs, without its white space.
_STOCK_DIGEST = "31eee0b9a37f09f7bb8ab7f818f3e00fea2ed8a50ec92e7a95c2eeafb9b13c2b"


def translate(plan: ExportPlan) -> Translation:
    config, elastic = plan.config, plan.config.mode == "elastic"
    own, reclaims = plan.options.volcano_conf, takes_back(config)
    site = unwrap(STARTING_CONF if own is None else own)
    conf, merge_warnings = merge_conf(site.text, config, plan.heading)
    where = config_map_of(site)
    bare = re.sub(rb"[ \t\r\n]", b"", site.text.encode(errors="replace"))
    digest = _STOCK_DIGEST if own is None else hashlib.sha256(bare).hexdigest()
    config_map = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": where["config_map"], "namespace": where["namespace"]},
        "data": {CONF_KEY: conf},
    }
    amounts = volcano_weights(config) if elastic else gpu_quotas(config, "volcano", plan.gpus)
    files = {
        "queues.yaml": plan.manifest(_queue(plan, *each) for each in enumerate(amounts)),
        CONF_KEY: conf,
        "scheduler-configmap.yaml": plan.manifest([config_map]),
        **pool_scripts(
            plan,
            install=[*["check_version"] * reclaims, "install_queues"],
            uninstall=["uninstall_queues"],
            digest=digest,
            takes_back=int(reclaims),
            **where,
        ),
    }
    conflicts = plan.accepted(_conflicts(plan, plan.site.volcano) if plan.site.volcano else [])
    warnings = [*conflicts, *merge_warnings, *_warnings(plan, amounts)]
    if site.helm:
        warnings.append(
            f"Put the new {CONF_KEY} in custom.{HELM_KEY} too, or Helm's next upgrade undoes it."
        )
    made = Translation(
        files=files,
        how=[
            f"The router puts each GPU job in a Queue by its size{' and time' * plan.by_time}. The "
            "queue that uses least of its share goes first.",
            *plan.shares(f"weight {n}" if elastic else f"{n} GPUs deserved" for n in amounts),
        ],
        checked=CHECKED,
        untranslated=[
            *plan.rounding(amounts, "Volcano's weights" if elastic else "Deserved GPUs"),
            *_rules(plan),
        ],
        warnings=warnings,
        coexistence=COEXISTENCE.format(gpus=plan.gpus, field="weight" if elastic else "deserved"),
        apply=[_INSTALL, _CONTROLLERS],
        undo=[_UNINSTALL],
    )
    before = site.text.splitlines()
    return made if own is None else with_diff(made, CONF_KEY, before, conf.splitlines())


def _queue(plan: ExportPlan, index: int, amount: int) -> dict[str, Any]:
    # With any other resource listed, a queue could reclaim beyond its GPUs.
    deserved = {"deserved": {plan.kubernetes_gpu: amount}}
    share = {"weight": amount} if plan.config.mode == "elastic" else deserved
    spec = {**share, "reclaimable": takes_back(plan.config)}
    return plan.kubernetes_object(_API, "Queue", plan.names[index], index, spec=spec)


def _rules(plan: ExportPlan) -> list[str]:
    if plan.config.mode == "elastic":
        return [
            "A queue's share is a ceiling in whole GPUs, so the fractions stay idle.",
            "proportion shares out CPU and memory in the same way, and either can be the limit. "
            "The figures count GPUs only, one to a pod.",
        ]
    return ["Volcano reserves nothing for a job that does not fit, so narrower jobs overtake it."]


def _warnings(plan: ExportPlan, amounts: list[int]) -> list[str]:
    warnings = [
        "The scheduler's configuration governs every queue: it switches off DRF's job order and "
        "the enqueue limits for all. install.sh checks the live settings, and stops if you have "
        "queues of your own. To keep those as they are, export an overlay with --site.",
        "The queue `default` gets next to no share, so work that is not routed, such as Pods and "
        "Deployments, may wait there for as long as these queues are busy. install.sh stops if it "
        "has jobs. Let such work name one of these queues.",
    ]
    if takes_back(plan.config):
        warnings.append(
            "reclaim holds for the whole cluster, and gangs are not protected from it. Jobs in "
            "any other queue without reclaimable: false can lose single pods, and hang or fail."
        )
        warnings.append(
            "Volcano evicts pods on the first node that will do, so one reclaim can break several "
            "gangs, where the figures take a queue's newest jobs whole. The router marks jobs "
            "that would fail of it, such as RayJobs and Kubeflow's, as not evictable."
        )
        warnings.append(NEEDS_VERSION)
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


def _conflicts(plan: ExportPlan, own: VolcanoSetup) -> list[str]:
    teams = [queue for queue in own.queues if queue.name != "default"]
    if not teams:
        return []
    conflicts = [
        f"The new queues claim all {plan.gpus} GPUs beside {a_few(q.name for q in teams)}, whose "
        "job order and enqueue limits would change too."
    ]
    if own.plugin != (plugin := "proportion" if plan.config.mode == "elastic" else "capacity"):
        conflicts.append(f"Their shares are set for {own.plugin}, which {plugin} would replace.")
    if takes_back(plan.config) and (victims := [q.name for q in teams if q.reclaimable]):
        conflicts.append(f"Gangs in {a_few(victims)} would lose single pods, and hang or fail.")
    return conflicts


def config_map_of(own: Unwrapped) -> dict[str, Any]:
    """Helm names it after its release, so follow the site's ConfigMap if that was given."""
    name, namespace = map((own.metadata or {}).get, ("name", "namespace"))
    if not all(isinstance(x, str) and re.fullmatch(LABEL, x) for x in (name, namespace)):
        name, namespace = "volcano-scheduler-configmap", "volcano-system"
    return {"config_map": name, "namespace": namespace}
