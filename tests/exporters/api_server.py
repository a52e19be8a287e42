"""Running an export's steps against a real Kubernetes API server."""

import json
import subprocess

from queuetune.exporters.router.job_manifest import API_GROUPS
from queuetune.usecases.fronts.export import write_export
from tests.exporters.samples import (
    NAMES,
    THREE_QUEUES,
    exported,
    job,
)
from tests.support.waiting import wait_until

SCHEDULER_CONF = ("-n", "volcano-system", "configmap", "volcano-scheduler-configmap")
KUEUE_CONF = ("-n", "kueue-system", "configmap", "kueue-manager-config")
KUEUE_ITSELF = ("-n", "kueue-system", "deployment", "kueue-controller-manager")
FRAMEWORKS = [f"{group}/{kind.lower()}" for kind, group in API_GROUPS.items()]
KUEUE_SETTINGS = f"kind: Configuration\n#fairSharing:\nintegrations: {{frameworks: {FRAMEWORKS}}}"
OWN_KINDS = "clusterqueues,localqueues,cohorts,resourceflavors,queues.scheduling.volcano.sh"


def as_list(items):
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": items})


def state(api):
    """All that an export could touch."""
    kinds = f"{OWN_KINDS},configmaps,priorityclasses,workloadpriorityclasses"
    kinds += ",mutatingwebhookconfigurations"
    items = json.loads(api.kubectl("get", kinds, "--all-namespaces", "-o", "json"))["items"]
    for item in items:
        del item["metadata"]["resourceVersion"]
        item["metadata"].pop("generation", None)
    return items


def follow(api, steps, folder):
    """Run each step's command, but for those that need the scheduler itself."""
    for step in steps:
        if (step.command or "").startswith(("kubectl", "sh ")) and "rollout" not in step.command:
            api.shell(step.command, folder)


def run(api, folder, script, *flags):
    command = ["sh", folder / script, *flags]
    return subprocess.run(command, env=api.env, capture_output=True, text=True)


def install(api, router, to, config=THREE_QUEUES, probe=None, **options):
    export = exported(to, config, webhook_url=router.route_url, **options)
    write_export(export, router.folder)
    follow(api, export.apply, router.folder)
    probe = probe or job(estimate="1m")
    wait_until(lambda: NAMES[0] in json.dumps(api.create(probe, "--dry-run=server")))
    return export
