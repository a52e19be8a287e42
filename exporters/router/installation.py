"""The router's part of an export: its settings, and the webhook that calls it."""

from typing import Any

from queuetune.exporters.options import JobKind
from queuetune.exporters.plan import ExportPlan, json_file
from queuetune.exporters.result import Step, Translation
from queuetune.exporters.router.job_manifest import API_GROUPS
from queuetune.exporters.router.router_file import ROUTER_FILE, RouterSettings
from queuetune.simulator.model.names import Target
from queuetune.simulator.model.sites.team_classes import ROUTED_KINDS
from queuetune.simulator.model.sites.team_queues import KueueSetup

_SERVICE = {"namespace": "queuetune", "name": "queuetune", "port": 8443, "path": "/route"}
_CLUSTER_NAMESPACES = ["kube-system", "kueue-system", "volcano-system", "queuetune"]
_TRIAL_LABEL = "queuetune/trial"
_NONE_YET = Step(
    text="Make sure that no router is registered, since a trial would switch its routing off. If "
    "this says that one exists, stop, and first undo that export.",
    command="kubectl create --dry-run=server -f webhook.yaml",
)


def usual_kinds(target: Target) -> tuple[JobKind, ...]:
    return tuple(kind for kind in API_GROUPS if kind in ROUTED_KINDS[target])


def routed_kinds(plan: ExportPlan) -> tuple[JobKind, ...]:
    return tuple(dict.fromkeys(plan.options.kinds)) or usual_kinds(plan.target)


def routed_namespaces(plan: ExportPlan) -> tuple[str, ...] | None:
    """None for all. An overlay's figures assume that it reaches every team's jobs."""
    if plan.overlay and "namespaces" not in plan.options.model_fields_set:
        return None
    return tuple(dict.fromkeys(plan.options.namespaces))


def resource_of(kind: JobKind) -> str:
    return f"{kind.split()[-1].lower()}s"


def with_router(made: Translation, plan: ExportPlan) -> Translation:
    """The router goes in last. The export's own uninstall.sh takes it out."""
    files = {
        ROUTER_FILE: json_file(_settings(plan).model_dump(mode="json")),
        "webhook.yaml": plan.manifest([_webhook(plan)]),
    }
    if plan.options.trial:
        parts = ("checks.sh", "router/scripts/stop_trial.sh")
        files["uninstall.sh"] = plan.script(*parts, trial_label=_TRIAL_LABEL)
        made = made.replace(undo=[Step(text="End the trial.", command="sh uninstall.sh")])
    return made.replace(files=made.files | files, apply=[*made.apply, *_steps(plan)])


def pool_scripts(
    plan: ExportPlan, install: list[str], uninstall: list[str], **values: object
) -> dict[str, str]:
    """From the target's own parts. Routing stops first, since queues cannot empty until it has."""
    start, own = ["checks.sh", "kubectl.sh"], f"{plan.target}/scripts/{{}}.sh".format
    undo = [*start, "router/scripts/stop_routing.sh", *map(own, uninstall)]
    return {
        "install.sh": plan.script(*start, *map(own, install), **values),
        "uninstall.sh": plan.script(*undo, **values),
    }


def _settings(plan: ExportPlan) -> RouterSettings:
    kueue, volcano = (plan.site.kueue, plan.site.volcano) if plan.overlay else (None, None)
    return RouterSettings(
        **plan.options.model_dump(include={"prefix", "deadline", "trial", "resources", "flavor"}),
        source=plan.source,
        target=plan.target,
        gpu_resource=plan.kubernetes_gpu,
        config=plan.config,
        overlay=plan.overlay,
        kinds=routed_kinds(plan),
        namespaces=routed_namespaces(plan),
        gpus=plan.gpus,
        team_default=has_default_queue(kueue) if kueue else plan.target == "kueue",
        preempts=bool(volcano and volcano.preempt),
    )


def has_default_queue(kueue: KueueSetup) -> bool:
    names = [name for queue in kueue.queues for name in queue.local_queues]
    return bool(kueue.default_queue) or any(name.split("/")[-1] == "default" for name in names)


def _registration(plan: ExportPlan) -> str:
    """Webhooks are called in the order of their names, and Kueue's must see our label."""
    return f"0-{plan.options.prefix}-router"


def _steps(plan: ExportPlan) -> list[Step]:
    where = plan.options.webhook_url or "the Service queuetune in the namespace queuetune"
    verb = "create --save-config" if plan.options.trial else "apply"
    return [
        *[_NONE_YET] * plan.options.trial,
        Step(
            text=f"Run the router behind {where}, with a certificate for that name. To do without "
            "it and the next two steps, pass each manifest through `queuetune route`.",
            command=f"queuetune serve --router {ROUTER_FILE} --webhook-host 0.0.0.0 "
            "--webhook-cert tls.crt --webhook-key tls.key --no-run-studies",
        ),
        Step(text="Send new jobs through it.", command=f"kubectl {verb} -f webhook.yaml"),
        Step(
            text="Tell Kubernetes who signed that certificate.",
            command=f"kubectl patch mutatingwebhookconfiguration {_registration(plan)} "
            '--type json -p \'[{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", '
            '"value": "\'"$(base64 < ca.crt | tr -d \'\\n\')"\'"}]\'',
        ),
    ]


def _webhook(plan: ExportPlan) -> dict[str, Any]:
    options = plan.options
    routed = routed_namespaces(plan)
    namespaces = {
        "key": "kubernetes.io/metadata.name",
        "operator": "In" if routed else "NotIn",
        "values": routed or _CLUSTER_NAMESPACES,
    }
    rules = [
        {
            "operations": ["CREATE"],
            "apiGroups": [API_GROUPS[kind]],
            "apiVersions": ["*"],
            "resources": [resource_of(kind)],
        }
        for kind in routed_kinds(plan)
    ]
    webhook = {
        "name": f"{options.prefix}.router.queuetune",
        "clientConfig": (
            {"url": options.webhook_url} if options.webhook_url else {"service": _SERVICE}
        ),
        "rules": rules,
        "namespaceSelector": {"matchExpressions": [namespaces]},
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        # A router that is down must not stop anybody's work.
        "failurePolicy": "Ignore",
        "timeoutSeconds": 5,
    }
    api, kind = "admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration"
    registration = plan.kubernetes_object(api, kind, _registration(plan), webhooks=[webhook])
    if options.trial:
        registration["metadata"]["labels"][_TRIAL_LABEL] = options.prefix
    return registration
