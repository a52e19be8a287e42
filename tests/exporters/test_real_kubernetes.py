import io
import json
import shutil
import subprocess
import time

import pytest

from queuetune.base.errors import InputError
from queuetune.exporters.kueue.cohort import API
from queuetune.exporters.options import ExportOptions
from queuetune.exporters.router.job_manifest import API_GROUPS
from queuetune.optimizer.options import SearchOptions
from queuetune.simulator.model.in_force import as_installed
from queuetune.simulator.model.settings import Settings
from queuetune.storage.database import Database
from queuetune.traces import generate
from queuetune.usecases.fronts.export import export_point, write_export
from queuetune.usecases.optimize import optimize
from queuetune.usecases.route import route
from queuetune.usecases.sites import read_scheduler
from tests.exporters.samples import (
    BY_TIME,
    GPU,
    KINDS,
    NAMES,
    OVERLAY,
    SITES,
    STOCK_CONF,
    THREE_QUEUES,
    VALUES,
    exported,
    in_team_queue,
    job,
    router_of,
)
from tests.exporters.team_objects import (
    BY_MODEL,
    CHANGES,
    MODEL_CHANGES,
    OBJECTS,
    change_of,
    site_of,
)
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
KUEUE_CONF = ("-n", "kueue-system", "configmap", "kueue-manager-config")
KUEUE_ITSELF = ("-n", "kueue-system", "deployment", "kueue-controller-manager")
FRAMEWORKS = [f"{group}/{kind.lower()}" for kind, group in API_GROUPS.items()]
KUEUE_SETTINGS = f"kind: Configuration\n#fairSharing:\nintegrations: {{frameworks: {FRAMEWORKS}}}"
OWN_KINDS = "clusterqueues,localqueues,cohorts,resourceflavors,queues.scheduling.volcano.sh"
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


def as_list(items):
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": items})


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


def state(api):
    """All that an export could touch."""
    kinds = f"{OWN_KINDS},configmaps,priorityclasses,workloadpriorityclasses"
    kinds += ",mutatingwebhookconfigurations"
    items = json.loads(api.kubectl("get", kinds, "--all-namespaces", "-o", "json"))["items"]
    for item in items:
        del item["metadata"]["resourceVersion"]
        item["metadata"].pop("generation", None)
    return items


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


@pytest.fixture
def lab(api, to):
    """The scheduler's queues of `team_objects`, as a site."""
    api.kubectl("create", "-f", "-", text=as_list(OBJECTS[to]))
    yield site_of(to, live(api, to))
    api.kubectl("delete", "-f", "-", text=as_list(OBJECTS[to]))


def live(api, to):
    listed = api.kubectl("get", "-f", "-", "-o", "json", text=as_list(OBJECTS[to]))
    return json.loads(listed)["items"]


def specs(api, to):
    """And the annotations, which must not be left behind."""
    return {
        f"{x['kind']}/{x['metadata']['name']}": (x.get("spec"), x["metadata"].get("annotations"))
        for x in live(api, to)
    }


def edit(api, name, path, value):
    patch = json.dumps([{"op": "add", "path": path, "value": value}])
    api.kubectl("patch", name, "--type", "json", "-p", patch)


ROBOTS_BORROW = "/spec/resourceGroups/1/flavors/1/resources/1/borrowingLimit"
EDITS = {
    "kueue": ("clusterqueue/robots", ROBOTS_BORROW, "borrowingLimit of nvidia.com/gpu in a100"),
    "volcano": ("queue/speech", "/spec/capability/amd.com~1gpu", "capability of amd.com/gpu"),
}
on_both = pytest.mark.parametrize("to", ["kueue", "volcano"])


@on_both
def test_settings_alone_are_checked_patched_and_exactly_undone(api, lab, tmp_path, to):
    change, before = change_of(CHANGES[to]), state(api)
    write_export(exported(to, change, site=lab, trial=True), tmp_path / "trial")
    checked = run(api, tmp_path / "trial", "check.sh")
    assert "accepts the patches in a dry run" in checked.stdout, checked.stderr
    assert checked.stdout.count(" -> ") == len(change.site)
    assert state(api) == before

    write_export(exported(to, change, site=lab), tmp_path)
    api.shell("sh install.sh", tmp_path)
    patched = live(api, to)
    assert site_of(to, patched) == change.applied_to(lab)
    api.shell("sh install.sh", tmp_path)
    assert live(api, to) == patched
    if to == "kueue":
        cpus = [x["spec"]["resourceGroups"][0] for x in (patched[0], OBJECTS[to][0])]
        assert cpus[0] == cpus[1]
    else:
        assert patched[0]["spec"]["capability"] == {"cpu": "64"}

    # The undo needs nothing of the folder in which the change was applied.
    write_export(exported(to, change, site=lab), tmp_path / "elsewhere")
    api.shell("sh uninstall.sh && sh uninstall.sh", tmp_path / "elsewhere")
    assert state(api) == before


@on_both
def test_one_script_applies_patches_and_classes_and_one_undoes_them(api, router, lab, to):
    before = state(api)
    change = change_of(CHANGES[to], OVERLAY, leave_out=("reclaim", "preempt"))
    export = install(api, router, to, change, in_team_queue("Job", to, estimate="1m"), site=lab)
    assert site_of(to, live(api, to)) == change.applied_to(lab)
    values = {item["metadata"]["name"]: item.get("value") for item in state(api)}
    assert [values[name] for name in NAMES] == VALUES[to]
    follow(api, export.undo, router.folder)
    assert state(api) == before


@on_both
def test_an_edit_by_somebody_else_stops_the_change_and_its_undo(api, lab, tmp_path, to):
    name, path, field = EDITS[to]
    two_queues = {key: x for key, x in CHANGES[to].items() if key.endswith(("borrow", "deserved"))}
    two_queues |= {"volcano.queues.speech.capability": 8} if to == "volcano" else {}
    write_export(exported(to, change_of(two_queues, OVERLAY), site=lab), tmp_path)
    before = specs(api, to)
    edit(api, name, path, 7)
    drifted = state(api)
    for command in (["check.sh"], ["install.sh", "--force"]):
        stopped = run(api, tmp_path, *command)
        assert stopped.returncode == 1
        assert f"{field} is 7, but the site says 6." in stopped.stderr
    assert state(api) == drifted

    edit(api, name, path, "6")
    write_export(exported(to, change_of(two_queues), site=lab), tmp_path / "alone")
    api.shell("sh install.sh", tmp_path / "alone")
    edit(api, name, path, 9)
    edited = live(api, to)
    stopped = run(api, tmp_path / "alone", "uninstall.sh")
    assert stopped.returncode == 1
    assert f"{field} was edited to 9" in stopped.stderr
    assert live(api, to) == edited
    api.shell("sh uninstall.sh --force", tmp_path / "alone")
    assert specs(api, to) == before


def test_each_model_s_quota_is_patched_and_the_other_resources_are_left_alone(api, tmp_path):
    def queue():
        return json.loads(api.kubectl("get", "queue/models", "-o", "json"))

    api.kubectl("create", "-f", "-", text=as_list(BY_MODEL))
    before, change = queue(), change_of(MODEL_CHANGES)
    write_export(exported("volcano", change, site=site_of("volcano", [before])), tmp_path)
    api.shell("sh install.sh", tmp_path)
    patched = queue()["spec"]
    api.shell("sh uninstall.sh", tmp_path)
    undone = queue()["spec"]
    api.kubectl("delete", "queue/models")
    assert patched["capability"] == {"cpu": "64", "nvidia.com/A100_80GB": 6, "nvidia.com/gpu": 5}
    assert patched["deserved"] == {"nvidia.com/t4": 3}
    assert patched["guarantee"] == {"resource": {"nvidia.com/t4": 1}}
    assert undone == before["spec"]


@pytest.mark.parametrize("to", ["volcano"])
def test_an_undo_keeps_what_was_added_beside_its_fields(api, lab, tmp_path, to):
    change = change_of({"volcano.queues.idle.capability": 4, "volcano.queues.idle.weight": 5})
    by_weight = lab.replace(volcano=lab.volcano.replace(plugin="proportion"))
    node = {"apiVersion": "v1", "kind": "Node", "status": {"allocatable": {"amd.com/gpu": "8"}}}
    api.create(node | {"metadata": {}})
    write_export(exported(to, change, site=by_weight), tmp_path)
    installed = run(api, tmp_path, "install.sh")
    api.kubectl("delete", "nodes", "--all")
    spec, _ = specs(api, to)["Queue/idle"]
    assert (spec["capability"], spec["weight"]) == ({"amd.com/gpu": 4}, 5), installed.stderr
    edit(api, "queue/idle", "/spec/capability/cpu", "8")
    api.shell("sh uninstall.sh", tmp_path)
    spec, annotations = specs(api, to)["Queue/idle"]
    assert (spec["capability"], spec["weight"], annotations) == ({"cpu": "8"}, 2, None)


@pytest.mark.parametrize("to", ["kueue"])
def test_a_patch_that_is_refused_midway_leaves_no_half_change(api, lab, tmp_path, to):
    rule = {"apiGroups": ["kueue.x-k8s.io"], "apiVersions": ["*"], "operations": ["UPDATE"]}
    policy = {
        "matchConstraints": {"resourceRules": [rule | {"resources": ["clusterqueues"]}]},
        "validations": [{"expression": "request.dryRun || request.name != 'vision'"}],
    }
    binding = {"policyName": "frozen", "validationActions": ["Deny"]}
    common = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": "frozen"}}
    freeze = as_list(
        [
            common | {"kind": "ValidatingAdmissionPolicy", "spec": policy},
            common | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding},
        ]
    )
    touch = ("patch", "clusterqueue/vision", "--type", "merge", "-p", "{}")
    write_export(exported(to, change_of(CHANGES[to], OVERLAY), site=lab), tmp_path)
    before = state(api)
    api.kubectl("create", "-f", "-", text=freeze)
    try:
        wait_until(lambda: api.attempt(*touch).returncode)
        assert "robots evicts by priority" in run(api, tmp_path, "check.sh").stderr
        failed = run(api, tmp_path, "install.sh", "--force")
    finally:
        api.kubectl("delete", "-f", "-", text=freeze)
    assert failed.returncode == 1
    assert f"{NAMES[0]} created" in failed.stdout
    assert "was put back" in failed.stderr
    # It was patched, and then patched back.
    assert live(api, to)[0]["metadata"]["generation"] == 3
    assert state(api) == before


@on_both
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
