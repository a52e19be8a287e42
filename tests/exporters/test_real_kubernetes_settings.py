"""Patches to the teams' own queues, on a real Kubernetes API server."""

import json

import pytest

from queuetune.usecases.fronts.export import write_export
from tests.exporters.api_server import as_list, follow, install, run, state
from tests.exporters.samples import (
    NAMES,
    OVERLAY,
    VALUES,
    exported,
    in_team_queue,
)
from tests.exporters.team_objects import (
    BY_MODEL,
    CHANGES,
    MODEL_CHANGES,
    OBJECTS,
    change_of,
    site_of,
)
from tests.support.daemons import missing_programs
from tests.support.kubernetes import PROGRAMS
from tests.support.waiting import wait_until

pytestmark = [
    pytest.mark.isolated,
    pytest.mark.skipif(bool(missing_programs(*PROGRAMS)), reason="needs kube-apiserver and etcd"),
]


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
