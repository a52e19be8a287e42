"""The router's part of an export: its settings, and the webhook that calls it."""

from typing import Any

from queuetune.exporters.plan import ExportPlan, json_file
from queuetune.exporters.result import Step
from queuetune.exporters.router.router_file import ROUTER_FILE, KubernetesTarget, RouterSettings

WEBHOOK_PORT = 8443
_SERVICE = {"namespace": "queuetune", "name": "queuetune", "port": WEBHOOK_PORT, "path": "/route"}
_KINDS: dict[KubernetesTarget, list[tuple[str, str, str]]] = {
    "kueue": [("batch", "v1", "jobs"), ("ray.io", "v1", "rayjobs")],
    "volcano": [
        ("batch", "v1", "jobs"),
        ("ray.io", "v1", "rayjobs"),
        ("batch.volcano.sh", "v1alpha1", "jobs"),
    ],
}


def router_files(plan: ExportPlan, target: KubernetesTarget) -> dict[str, str]:
    settings = RouterSettings(
        source=plan.source,
        target=target,
        prefix=plan.options.prefix,
        gpu_resource=plan.kubernetes_gpu,
        deadline=plan.options.deadline,
        config=plan.config,
    )
    return {
        ROUTER_FILE: json_file(settings.model_dump(mode="json")),
        "webhook.yaml": plan.manifest([_webhook(plan, target)]),
    }


def router_apply(plan: ExportPlan) -> list[Step]:
    where = plan.options.webhook_url or "the Service queuetune in the namespace queuetune"
    return [
        Step(
            text=f"Run the router behind {where}, with a certificate for that name. To do without "
            "it and the next two steps, pass each manifest through `queuetune route`.",
            command=f"queuetune serve --router {ROUTER_FILE} --webhook-host 0.0.0.0 "
            "--webhook-cert tls.crt --webhook-key tls.key --no-run-studies",
        ),
        Step(text="Send new jobs through it.", command="kubectl apply -f webhook.yaml"),
        Step(
            text="Tell Kubernetes who signed that certificate.",
            command=f"kubectl patch mutatingwebhookconfiguration {plan.options.prefix}-router "
            '--type json -p \'[{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", '
            '"value": "\'"$(base64 < ca.crt | tr -d \'\\n\')"\'"}]\'',
        ),
    ]


def router_undo() -> Step:
    return Step(text="Stop routing.", command="kubectl delete -f webhook.yaml")


def _webhook(plan: ExportPlan, target: KubernetesTarget) -> dict[str, Any]:
    options = plan.options
    namespaces = {
        "key": "kubernetes.io/metadata.name",
        "operator": "In",
        "values": list(dict.fromkeys(options.namespaces)),
    }
    rules = [
        {
            "operations": ["CREATE"],
            "apiGroups": [group],
            "apiVersions": [version],
            "resources": [resource],
        }
        for group, version, resource in _KINDS[target]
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
    return {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "MutatingWebhookConfiguration",
        "metadata": plan.metadata(f"{options.prefix}-router"),
        "webhooks": [webhook],
    }
