import json
import shutil

import pytest

from queuetune.exporters.options import ExportOptions
from queuetune.optimizer.options import SearchOptions
from queuetune.simulator.model.settings import Settings
from queuetune.storage.database import Database
from queuetune.traces import generate
from queuetune.usecases.export import export_point, write_export
from queuetune.usecases.searching.optimize import optimize
from tests.exporters.samples import NAMES, STOCK_CONF, THREE_QUEUES, exported, job
from tests.support.certificates import make_certificate
from tests.support.daemons import missing_programs
from tests.support.kubernetes import PROGRAMS, kubernetes
from tests.support.server import serve
from tests.support.waiting import wait_until

pytestmark = [
    pytest.mark.isolated,
    pytest.mark.skipif(bool(missing_programs(*PROGRAMS)), reason="needs kube-apiserver and etcd"),
]

KUEUE_QUEUE = "kueue.x-k8s.io/queue-name"
SCHEDULER_CONF = ("-n", "volcano-system", "configmap", "volcano-scheduler-configmap")


@pytest.fixture(scope="module")
def api(shared, tmp_path_factory):
    with kubernetes(tmp_path_factory.mktemp("kubernetes")) as cluster:
        cluster.kubectl("create", "--recursive", "-f", shared / "data" / "crds")
        cluster.kubectl("wait", "--for=condition=Established", "--timeout=300s", "crd", "--all")
        for namespace in ("volcano-system", "no", "elsewhere"):
            cluster.kubectl("create", "namespace", namespace)
        conf = f"--from-literal=volcano-scheduler.conf={STOCK_CONF}"
        cluster.kubectl("create", *SCHEDULER_CONF, conf)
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


def follow(api, steps, folder):
    """Run each step's command, but for those that need the scheduler itself."""
    for step in steps:
        if (step.command or "").startswith("kubectl") and "kueue-system" not in step.command:
            api.shell(step.command, folder)


def install(api, router, to, **options):
    export = exported(to, webhook_url=router.route_url, **options)
    write_export(export, router.folder)
    follow(api, export.apply, router.folder)
    probe = job(estimate="1m")
    wait_until(lambda: NAMES[0] in json.dumps(api.create(probe, "--dry-run=server")))
    return export


@pytest.mark.parametrize("mode", ["gang", "elastic"])
def test_the_exports_of_every_point_of_a_front_are_accepted(api, tmp_path, mode):
    workload = generate("training", jobs=150, gpus=64, seed=1)
    search = SearchOptions(evaluations=60, seed=1, holdout=0, allow_preemption=True)
    options = ExportOptions(namespaces=("default", "no"))
    manifests = []
    with Database(tmp_path / "study.db") as db:
        front = optimize(db, workload, Settings(gpus=64, mode=mode), search).front
        for point in front:
            for to in ("volcano", "kueue"):
                files = export_point(db, point.id, to, options).files
                manifests += [
                    text
                    for name, text in files.items()
                    if name.endswith(".yaml") and name != "fair-sharing.yaml"
                ]
    assert len({len(point.config.queues) for point in front}) > 1
    everything = "---\n".join(manifests)
    command = ("apply", "--server-side", "--force-conflicts", "--dry-run=server", "-o", "name")
    accepted = api.kubectl(*command, "-f", "-", text=everything).split()
    assert len(accepted) == everything.count("\nkind: ")


def test_the_server_does_refuse_a_wrong_export(api):
    queues = exported("volcano", THREE_QUEUES.replace(mode="elastic")).files["queues.yaml"]
    wrong = queues.replace("weight: 1250", "weight: 0")
    assert "spec.weight" in api.attempt("create", "--dry-run=server", "-f", "-", text=wrong).stderr


def test_volcano_jobs_are_routed_over_tls_until_the_export_is_undone(api, router):
    export = install(api, router, "volcano", deadline=1.5)
    assert "name: capacity" in api.kubectl("get", *SCHEDULER_CONF, "-o", "yaml")
    batch = api.create(job(pods=2, estimate="5m"))["spec"]["template"]
    assert batch["metadata"]["annotations"]["scheduling.volcano.sh/queue-name"] == NAMES[0]
    assert batch["spec"]["schedulerName"] == "volcano"
    assert batch["spec"]["activeDeadlineSeconds"] == 450
    assert api.create(job("Volcano Job", pods=2, estimate="301s"))["spec"]["queue"] == NAMES[1]
    outside = api.create(job("Volcano Job", estimate="1m"), "-n", "elsewhere")
    assert outside["spec"]["queue"] == "default"

    follow(api, export.undo, router.folder)
    conf = json.loads(api.kubectl("get", *SCHEDULER_CONF, "-o", "json"))["data"]
    assert conf == {"volcano-scheduler.conf": STOCK_CONF}
    assert not api.kubectl("get", "queues.scheduling.volcano.sh,mutatingwebhookconfigurations")


def test_kueue_jobs_are_routed_and_still_admitted_while_the_router_is_down(api, router):
    export = install(api, router, "kueue", namespaces=("no", "default"))
    routed = api.create(job(gpus=4), "-n", "no")
    assert routed["metadata"]["labels"][KUEUE_QUEUE] == NAMES[2]
    assert routed["spec"]["suspend"] is True
    api.kubectl("get", "-n", "no", "localqueues.kueue.x-k8s.io", NAMES[2], "default")

    router.kill()
    unrouted = api.create(job(estimate="1m"), "-n", "no")
    assert KUEUE_QUEUE not in unrouted["metadata"]["labels"]

    follow(api, export.undo, router.folder)
    kinds = "clusterqueues,localqueues,cohorts,resourceflavors"
    assert not api.kubectl("get", kinds, "--all-namespaces")
