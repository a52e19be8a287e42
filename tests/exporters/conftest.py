"""A real Kubernetes API server, and a router for it to call."""

import shutil

import pytest

from queuetune.usecases.fronts.export import write_export
from tests.exporters.api_server import (
    KUEUE_CONF,
    KUEUE_ITSELF,
    KUEUE_SETTINGS,
    SCHEDULER_CONF,
    as_list,
)
from tests.exporters.samples import (
    KINDS,
    STOCK_CONF,
    exported,
    job,
)
from tests.support.certificates import make_certificate
from tests.support.kubernetes import kubernetes
from tests.support.server import serve
from tests.support.waiting import wait_until


def definition(group, version, kind, scope="Namespaced", **properties):
    """A stand-in for a CRD that the reference data lacks. With no properties, it takes anything."""
    plural = kind.lower() + ("es" if kind.endswith("s") else "s")
    schema = (
        {"properties": properties} if properties else {"x-kubernetes-preserve-unknown-fields": True}
    )
    served = {"name": version, "served": True, "storage": True}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"{plural}.{group}",
            "annotations": {"api-approved.kubernetes.io": "unapproved"},
        },
        "spec": {
            "group": group,
            "scope": scope,
            "names": {"kind": kind, "plural": plural},
            "versions": [served | {"schema": {"openAPIV3Schema": {"type": "object", **schema}}}],
        },
    }


@pytest.fixture(scope="module")
def api(shared, tmp_path_factory):
    with kubernetes(tmp_path_factory.mktemp("kubernetes")) as cluster:
        cluster.kubectl("create", "--recursive", "-f", shared / "data" / "crds")
        value = {"type": "integer", "format": "int32"}
        kinds = [definition(*job(kind)["apiVersion"].split("/"), kind) for kind in KINDS[2:]]
        kinds.append(
            definition("kueue.x-k8s.io", "v1beta2", "WorkloadPriorityClass", "Cluster", value=value)
        )
        kinds.append(definition("kueue.x-k8s.io", "v1beta2", "Workload"))
        cluster.kubectl("create", "-f", "-", text=as_list(kinds))
        cluster.kubectl("wait", "--for=condition=Established", "--timeout=300s", "crd", "--all")
        for namespace in ("volcano-system", "kueue-system", "no", "elsewhere"):
            cluster.kubectl("create", "namespace", namespace)
        conf = f"--from-literal=volcano-scheduler.conf={STOCK_CONF}"
        cluster.kubectl("create", *SCHEDULER_CONF, conf)
        conf = f"--from-literal=controller_manager_config.yaml={KUEUE_SETTINGS}"
        cluster.kubectl("create", *KUEUE_CONF, conf)
        cluster.kubectl("create", *KUEUE_ITSELF, "--image=kueue")
        yield cluster


@pytest.fixture(scope="module")
def router(tmp_path_factory):
    """`queuetune serve`, following the router.json in `router.folder`."""
    folder = tmp_path_factory.mktemp("router")
    certificate, key = make_certificate(folder)
    shutil.copy(certificate, folder / "ca.crt")
    write_export(exported("volcano"), folder)
    flags = ("--router", folder / "router.json", "--webhook-port", 0, "--no-run-studies")
    tls = ("--webhook-cert", certificate, "--webhook-key", key)
    with serve(f"sqlite:///{folder}/service.db", *flags, *tls) as server:
        urls = wait_until(
            lambda: [r["webhook_url"] for r in server.records() if "webhook_url" in r]
        )
        server.folder, server.route_url = folder, urls[0].removesuffix("/route") + "/route"
        yield server
