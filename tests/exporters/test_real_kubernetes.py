"""Queues, classes and the router, on a real Kubernetes API server."""

import io
import json
import time

import pytest

from queuetune.base.errors import InputError
from queuetune.exporters.kueue.cohort import API
from queuetune.exporters.options import ExportOptions
from queuetune.optimizer.options import SearchOptions
from queuetune.simulator.model.in_force import as_installed
from queuetune.simulator.model.settings import Settings
from queuetune.storage.database import Database
from queuetune.traces import generate
from queuetune.usecases.fronts.export import export_point, write_export
from queuetune.usecases.optimize import optimize
from queuetune.usecases.route import route
from queuetune.usecases.sites import read_scheduler
from tests.exporters.api_server import (
    KUEUE_CONF,
    KUEUE_ITSELF,
    KUEUE_SETTINGS,
    SCHEDULER_CONF,
    as_list,
    follow,
    install,
    run,
    state,
)
from tests.exporters.samples import (
    BY_TIME,
    GPU,
    KINDS,
    NAMES,
    OVERLAY,
    SITES,
    THREE_QUEUES,
    VALUES,
    exported,
    in_team_queue,
    job,
    router_of,
)
from tests.exporters.team_objects import (
    site_of,
)
from tests.support.daemons import missing_programs
from tests.support.kubernetes import PROGRAMS
from tests.support.waiting import wait_until

pytestmark = [
    pytest.mark.isolated,
    pytest.mark.skipif(bool(missing_programs(*PROGRAMS)), reason="needs kube-apiserver and etcd"),
]

KUEUE_QUEUE = "kueue.x-k8s.io/queue-name"
QUOTA = {"name": "a100", "resources": [{"name": GPU, "nominalQuota": 8}]}
TEAMS = [
    ("ResourceFlavor", "a100", {"nodeLabels": {"nvidia.com/gpu.product": "a100"}}),
    (
        "ClusterQueue",
        "vision",
        {"cohortName": "lab", "resourceGroups": [{"coveredResources": [GPU], "flavors": [QUOTA]}]},
    ),
    ("LocalQueue", "default", {"clusterQueue": "vision"}),
    ("Queue", "vision", {"weight": 3}),
]


@pytest.fixture
def teams(api):
    versions = {"Queue": "scheduling.volcano.sh/v1beta1"}
    items = [
        {
            "apiVersion": versions.get(kind, API),
            "kind": kind,
            "metadata": {"name": name},
            "spec": spec,
        }
        for kind, name, spec in TEAMS
    ]
    api.kubectl("create", "-f", "-", text=as_list(items))
    yield
    api.kubectl("delete", "-f", "-", text=as_list(items))


def assert_each_is_routed(api, jobs, *arguments):
    command = ("create", "--dry-run=server", "-f", "-", "-o", "jsonpath={@}{'\\n'}", *arguments)
    admitted = api.kubectl(*command, text=as_list(jobs)).splitlines()
    assert [NAMES[0] in text for text in admitted] == [True] * len(jobs)
    return admitted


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
    before = state(api)
    export = install(api, router, "volcano", deadline=1.5, kinds=KINDS)
    assert_each_is_routed(api, [job(kind, estimate="1m") for kind in KINDS])
    assert "name: capacity" in api.kubectl("get", *SCHEDULER_CONF, "-o", "yaml")
    batch = api.create(job(pods=2, estimate="5m"))["spec"]["template"]
    assert batch["metadata"]["annotations"]["scheduling.volcano.sh/queue-name"] == NAMES[0]
    assert batch["spec"]["schedulerName"] == "volcano"
    assert batch["spec"]["activeDeadlineSeconds"] == 450
    assert api.create(job("Volcano Job", pods=2, estimate="301s"))["spec"]["queue"] == NAMES[1]
    outside = api.create(job("Volcano Job", estimate="1m"), "-n", "elsewhere")
    assert outside["spec"]["queue"] == "default"

    follow(api, export.undo, router.folder)
    assert state(api) == before


@pytest.mark.usefixtures("teams")
@pytest.mark.parametrize(("to", "unrouted"), [("kueue", "Volcano Job"), ("volcano", "TrainJob")])
def test_an_overlay_goes_beside_team_queues_and_its_undo_leaves_nothing(
    api, router, to, unrouted, tmp_path
):
    before = state(api)
    node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n1"}}
    node["status"] = {"allocatable": {GPU: "8"}}

    def read():
        return read_scheduler(to, [io.BytesIO(as_list([*state(api), node]).encode())]).site

    site, began = read(), int(time.time())
    jobs = [in_team_queue(kind, to, estimate="1m") for kind in KINDS if kind != unrouted]
    export = install(api, router, to, OVERLAY, jobs[0], site=site)
    during = state(api)
    assert all(item in during for item in before)
    values = {item["metadata"]["name"]: item.get("value") for item in during if item not in before}
    assert values == {**dict(zip(NAMES, VALUES[to], strict=True)), "0-wfq-router": None}
    assert all("vision" in text for text in assert_each_is_routed(api, jobs, "-n", "elsewhere"))

    now = read()
    assert now.installed.queues == as_installed(OVERLAY, site)
    assert began <= now.installed.since <= time.time()
    assert now.replace(installed=None) == site
    # One of these has the name of an earlier class, and the other two earlier ones stay.
    two = OVERLAY.replace(queues=[BY_TIME.queues[0], OVERLAY.queues[2]], points=70)
    write_export(exported(to, two, site=now), tmp_path)
    api.shell("sh install.sh", tmp_path)
    assert read().installed.queues == as_installed(two, site)
    follow(api, export.undo, router.folder)
    assert state(api) == before


@pytest.mark.usefixtures("teams")
@pytest.mark.parametrize(
    ("to", "harms"),
    [
        ("kueue", ["LocalQueue named default", "--flavour", "promise 8 GPUs", "your cohort lab"]),
        ("volcano", ["queue vision would lose single pods", "also governs your queue vision"]),
    ],
)
def test_queues_for_a_pool_stop_before_they_harm_team_queues(api, tmp_path, to, harms):
    before = state(api)
    write_export(exported(to, THREE_QUEUES.replace(reclaim=True)), tmp_path)
    stopped = run(api, tmp_path, "install.sh")
    assert stopped.returncode == 1
    assert [harm for harm in harms if harm not in stopped.stderr] == [], stopped.stderr
    assert state(api) == before


@pytest.mark.parametrize("to", ["kueue", "volcano"])
def test_a_class_of_the_sites_own_among_ours_stops_the_install(api, tmp_path, to):
    write_export(exported(to, OVERLAY, site=SITES[to]), tmp_path)
    api.kubectl("create", "priorityclass", "bronze", "--value=1")
    before = state(api)
    stopped = run(api, tmp_path, "install.sh")
    after = state(api)
    api.kubectl("delete", "priorityclass", "bronze")
    assert "Your class bronze has the value 1" in stopped.stderr
    assert (stopped.returncode, after) == (1, before)


def test_the_undo_leaves_no_waiting_workload_behind_all_new_ones(api, tmp_path):
    write_export(exported("kueue", OVERLAY, site=SITES["kueue"]), tmp_path)
    api.shell("sh install.sh", tmp_path)
    done = {"conditions": [{"type": "Finished", "status": "True"}]}
    given = {"a": (NAMES[2], -1, {}), "b": (NAMES[0], 1, {}), "c": ("low", -9, {})}
    workloads = [
        {
            "apiVersion": API,
            "kind": "Workload",
            "metadata": {"name": name, "namespace": "no"},
            "spec": {"priority": priority, "priorityClassRef": {"name": own}},
            **({"status": status} if status else {}),
        }
        for name, (own, priority, status) in (given | {"d": (NAMES[2], -1, done)}).items()
    ]
    api.kubectl("create", "-f", "-", text=as_list(workloads))
    api.shell("sh uninstall.sh", tmp_path)
    left = api.kubectl("get", "workloads", "-n", "no", "-o", "jsonpath={..priority}")
    api.kubectl("delete", "workloads", "-n", "no", "--all")
    assert left == "0 0 -9 -1"


def test_volcano_before_1_13_stops_an_install_that_evicts(api, tmp_path):
    write_export(exported("volcano", THREE_QUEUES.replace(reclaim=True)), tmp_path / "pool")
    site = SITES["volcano"].replace(volcano=SITES["volcano"].volcano.replace(preempt=True))
    write_export(exported("volcano", OVERLAY, site=site), tmp_path / "overlay")
    labels = {"app": "volcano-scheduler"}
    volumes = [{"name": "conf", "configMap": {"name": SCHEDULER_CONF[-1]}}]

    def deploy(tag):
        container = {"name": "main", "image": f"registry:5000/volcanosh/vc-scheduler:{tag}"}
        pod = {"metadata": {"labels": labels}, "spec": {"containers": [container]}}
        pod["spec"]["volumes"] = volumes
        deployment = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "v"}}
        deployment["spec"] = {"selector": {"matchLabels": labels}, "template": pod}
        api.kubectl("apply", "-n", "volcano-system", "-f", "-", text=json.dumps(deployment))

    before = state(api)
    deploy("v1.12.4")
    for folder in ("pool", "overlay"):
        stopped = run(api, tmp_path / folder, "install.sh")
        assert (stopped.returncode, "is Volcano 1.12" in stopped.stderr) == (1, True)
    for tag, unknown in (("v1.13.0", False), ("latest", True)):
        deploy(tag)
        installed = run(api, tmp_path / "overlay", "install.sh")
        assert (installed.returncode, "Before 1.13" in installed.stderr) == (0, unknown)
    api.shell("sh uninstall.sh", tmp_path / "overlay")
    api.kubectl("delete", "-n", "volcano-system", "deployment", "v")
    assert state(api) == before


@pytest.mark.parametrize(
    ("version", "section", "was_on"),
    [
        ("v1beta1", "", False),
        ("v1beta1", "fairSharing:\n  enable: false\n  preemptionStrategies: []\n", False),
        ("v1beta1", "fairSharing: {enable: true}\n", True),
        ("v1beta2", "fairSharing:\n#  preemptionStrategies: []\n", False),
    ],
)
def test_fair_sharing_is_on_after_the_install_in_either_version(
    api, tmp_path, version, section, was_on
):
    def configure(text):
        patch = json.dumps({"data": {"controller_manager_config.yaml": text}})
        api.kubectl("patch", *KUEUE_CONF, "--type", "merge", "-p", patch)

    def restarts():
        return api.kubectl("get", *KUEUE_ITSELF, "-o", "jsonpath={.metadata.generation}")

    write_export(exported("kueue"), tmp_path)
    configure(f"apiVersion: config.kueue.x-k8s.io/{version}\n{section}{KUEUE_SETTINGS}")
    try:
        before, generation = state(api), restarts()
        installed = run(api, tmp_path, "install.sh")
        assert ("is on already" in installed.stdout) == was_on, installed.stderr
        assert site_of("kueue", state(api)).kueue.fair_sharing
        api.shell("sh uninstall.sh", tmp_path)
        assert (state(api), restarts() == generation) == (before, was_on)
    finally:
        configure(KUEUE_SETTINGS)


def test_kubectl_takes_what_the_router_makes_of_a_json_file(api):
    routed = route(f"{json.dumps(job(estimate=60))}\n---\n" * 2, router_of("volcano"))
    command = ("create", "--dry-run=server", "-o", "json", "-f", "-")
    assert api.kubectl(*command, text=routed.manifest).count(NAMES[0]) == 2


def test_a_trial_only_logs_and_never_takes_the_place_of_a_real_router(api, router, tmp_path):
    export = exported("kueue", webhook_url=router.route_url, trial=True)
    with pytest.raises(InputError, match="would stop routing"):
        write_export(export, router.folder)
    (router.folder / "router.json").unlink()
    write_export(export, router.folder)
    follow(api, export.apply, router.folder)

    def logged():
        assert "wfq" not in json.dumps(api.create(job(estimate="1m"), "--dry-run=server"))
        return any(f"would go to {NAMES[0]}" in record["message"] for record in router.records())

    wait_until(logged)
    follow(api, export.undo, router.folder)

    write_export(exported("kueue", webhook_url=router.route_url), tmp_path)
    api.shell(export.apply[2].command, router.folder)
    api.shell("kubectl apply -f webhook.yaml", tmp_path)
    api.shell(f"{export.apply[0].command} 2>&1 | grep 'already exists'", router.folder)
    follow(api, export.undo, router.folder)
    # This fails if the trial's undo took the real registration.
    api.shell("kubectl delete -f webhook.yaml", tmp_path)


def test_kueue_jobs_are_routed_and_still_admitted_while_the_router_is_down(api, router):
    before = state(api)
    export = install(api, router, "kueue", namespaces=("no", "default"))
    assert "preemptionStrategies" in api.kubectl("get", *KUEUE_CONF, "-o", "yaml")
    assert_each_is_routed(
        api, [job(kind, estimate="1m") for kind in KINDS if kind != "Volcano Job"]
    )
    routed = api.create(job(gpus=4), "-n", "no")
    assert routed["metadata"]["labels"][KUEUE_QUEUE] == NAMES[2]
    api.kubectl("get", "-n", "no", "localqueues.kueue.x-k8s.io", NAMES[2])
    assert "default" not in api.kubectl("get", "-n", "no", "localqueues.kueue.x-k8s.io")

    router.kill()
    unrouted = api.create(job(estimate="1m"), "-n", "no")
    assert KUEUE_QUEUE not in unrouted["metadata"]["labels"]

    follow(api, export.undo, router.folder)
    assert state(api) == before
