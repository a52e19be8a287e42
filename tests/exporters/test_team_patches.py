"""What is refused, and what is written. test_real_kubernetes_settings.py runs the scripts."""

import json
import re
import shutil
import subprocess

import pytest

from queuetune.base.errors import InputError
from queuetune.exporters.rollout import describe_rollout
from queuetune.simulator.exportable import why_not_written
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.setting_table import SETTINGS, place_of, setting_at
from queuetune.traces.files.read_log import ReadLog
from queuetune.traces.formats.kubernetes.accelerators import GpuCounter
from tests.exporters.samples import OVERLAY, SITES, exported
from tests.exporters.team_objects import (
    BY_MODEL,
    CHANGES,
    GPU,
    MODEL_CHANGES,
    OBJECTS,
    change_of,
    site_of,
)

LAB = {to: site_of(to, items) for to, items in OBJECTS.items()}
QUOTAS = [{"flavour": "a100", "gpus": 4}]
ALONE = SITES["kueue"].replace(kueue={"queues": [{"name": "solo", "quotas": QUOTAS}]})
ODD = SITES["volcano"].replace(volcano={"queues": [{"name": "$(id) a"}, {"name": "a..b"}]})
MODELS = site_of("volcano", BY_MODEL)
ONLY_T4 = MODELS.replace(nodes=[{"gpus": 4, "type": "t4"}])


def with_parent(to, index, key, *others):
    items = json.loads(json.dumps(OBJECTS[to]))
    items[index]["spec"][key] = "top"
    return site_of(to, [*items, *others])


COHORT_TREE = with_parent("kueue", 3, "parentName")
QUEUE_TREE = with_parent("volcano", 0, "parent", {"kind": "Queue", "metadata": {"name": "top"}})


def test_the_real_server_is_given_every_setting_that_can_be_written():
    changes = (*CHANGES.values(), MODEL_CHANGES)
    tried = {setting_at(place_of(path)).path for each in changes for path in each}
    # It counts under another plugin than `deserved`, so it has a test of its own there.
    assert {x.path for x in SETTINGS if x.kubernetes} - tried == {"volcano.queues.*.weight"}


@pytest.mark.parametrize(
    ("site", "path", "reason"),
    [
        (ALONE, "kueue.queues.solo.quotas.a100.borrow", "in no cohort"),
        (ALONE, "kueue.queues.solo.quotas.a100.lend", "in no cohort"),
        (ALONE, "kueue.fair_sharing", "own configuration"),
        (ALONE, "limits.user.gpus", "no such setting"),
        (SITES["kueue"], "kueue.queues.vision.weight", "fair sharing, which is off"),
        (SITES["volcano"], "volcano.queues.vision.deserved", "proportion does not read it"),
        (LAB["volcano"], "volcano.queues.vision.weight", "capacity does not read it"),
        (COHORT_TREE, "kueue.cohorts.top.quotas.a100.gpus", "sum of a tree"),
        (QUEUE_TREE, "volcano.queues.vision.capability", "parent queues"),
        (ODD, "volcano.queues.$(id) a.weight", "no Kubernetes object can be named"),
        (ONLY_T4, "volcano.queues.models.capability", "set it under `types`"),
        (MODELS, "volcano.queues.models.types.$(id).deserved", "no Kubernetes resource can be"),
        (ODD, "volcano.queues.a..b.weight", "no Kubernetes object can be named"),
    ],
)
def test_a_setting_that_would_not_hold_has_a_reason(site, path, reason):
    assert reason in why_not_written(site, place_of(path))


@pytest.mark.parametrize(
    ("site", "path", "value", "reason"),
    [
        (LAB["volcano"], "volcano.queues.vision.capability", 6, "below what is deserved"),
        (LAB["volcano"], "volcano.queues.vision.guarantee", 9, "guarantee above"),
        (LAB["volcano"], "volcano.queues.vision.deserved", 1.5, "part of a GPU"),
        (LAB["volcano"], "volcano.queues.vision.priority", -1, "below 0"),
        (SITES["volcano"], "volcano.queues.vision.weight", 65_536, "above 65,535"),
        (LAB["kueue"], "kueue.queues.vision.weight", 1e-9, "a billionth"),
    ],
)
def test_a_value_that_the_webhook_refuses_is_not_exported(site, path, value, reason):
    with pytest.raises(InputError, match=f"{reason}.*in queue 'vision'"):
        exported(site.scheduler, change_of({path: value}), site=site)


def test_a_model_s_quota_is_written_under_its_own_resource():
    change = change_of({"volcano.queues.models.types.a100_80gb.capability": 6})
    diff = exported("volcano", change, site=MODELS).diff.splitlines()
    assert diff[-2:] == ["-    nvidia.com/A100_80GB: 8", "+    nvidia.com/A100_80GB: 6"]
    with pytest.raises(InputError, match="below what is deserved for 't4'"):
        exported("volcano", change_of({"volcano.queues.models.types.t4.deserved": 5}), site=MODELS)


def test_settings_alone_bring_no_classes_and_no_router():
    change = change_of(
        {"kueue.queues.robots.quotas.a100.borrow": 9, "kueue.queues.vision.weight": 1}
    )
    export = exported("kueue", change, site=LAB["kueue"])
    scripts = {"check.sh", "install.sh", "uninstall.sh"}
    assert export.files.keys() == {"README.md", "config.json", "site.diff", *scripts}
    assert not any("priorityclass" in export.files[name] for name in scripts)
    assert export.diff.splitlines()[3:] == [
        " kind: ClusterQueue",
        " metadata:",
        "   name: robots",
        " spec:",
        "   resourceGroups:",
        "   - flavors:",
        "     - name: a100",
        "       resources:",
        f"       - name: {GPU}",
        "-        borrowingLimit: 6",
        "+        borrowingLimit: 9",
    ]


@pytest.mark.parametrize("to", CHANGES)
def test_the_brief_has_one_script_to_apply_and_one_to_undo(to):
    rollout = describe_rollout(change_of(CHANGES[to], OVERLAY), to, Settings(site=LAB[to]))
    scripts = [
        [step.command for step in steps if (step.command or "").startswith("sh ")]
        for steps in (rollout.trial, rollout.apply, rollout.undo)
    ]
    check, install, uninstall = "sh check.sh", "sh install.sh", "sh uninstall.sh"
    assert scripts == [[check, uninstall], [check, install], [uninstall]]
    assert any("Argo CD" in risk for risk in rollout.risks)


@pytest.mark.parametrize(
    ("borrow", "lender", "warned"),
    [
        (None, {}, True),
        (3, {}, True),
        (1, {}, False),
        (None, {"reclaim": "any"}, False),
        (None, {"cohort": "other"}, False),
        (None, {"quotas": [QUOTAS[0] | {"lend": 0}]}, False),
    ],
)
def test_more_borrowing_names_the_teams_that_cannot_take_their_quota_back(borrow, lender, warned):
    queues = [
        {"name": "robots", "cohort": "lab", "quotas": [QUOTAS[0] | {"borrow": 2}]},
        {"name": "speech", "cohort": "lab", "quotas": QUOTAS} | lender,
    ]
    change = change_of({"kueue.queues.robots.quotas.a100.borrow": borrow})
    export = exported("kueue", change, site=SITES["kueue"].replace(kueue={"queues": queues}))
    said = " ".join(export.files["README.md"].split())
    assert ("More may be borrowed" in said) == warned
    assert ("borrowed from 'speech', where" in said) == warned


def test_queues_give_up_gpus_before_others_get_them():
    quotas = {"robots": 6, "vision": 2}
    change = change_of({f"kueue.queues.{x}.quotas.a100.gpus": n for x, n in quotas.items()})
    script = exported("kueue", change, site=LAB["kueue"]).files["install.sh"]
    assert re.findall(r"^ClusterQueue/(\w+)", script, re.MULTILINE) == ["vision", "robots"]


@pytest.fixture(params=[name for name in ("awk", "mawk") if shutil.which(name)])
def new_capability(request, tmp_path):
    """What the scripts' awk program makes of a queue with this spec, on nodes with these names."""
    change = change_of({"volcano.queues.idle.capability": 4})
    script = exported("volcano", change, site=LAB["volcano"]).files["check.sh"]
    for mark in ("AWK", "CHANGES"):
        (tmp_path / mark).write_text(script.split(f"<<'{mark}'\n")[1].split(f"\n{mark}\n")[0])

    def planned(spec, on_nodes=""):
        values = {"way": "apply", "object": "Queue/idle", "changes": "CHANGES"}
        flags = [f"-v{name}={x}" for name, x in (values | {"on_nodes": on_nodes}).items()]
        queue = json.dumps({"metadata": {"generation": 1}, "spec": spec}, indent=4)
        command = [request.param, *flags, "-f", "AWK", "CHANGES", "-"]
        return subprocess.check_output(command, input=queue, cwd=tmp_path, text=True)

    return planned


def test_the_scripts_count_the_resources_that_reading_a_site_does(new_capability):
    names = [
        *("cpu", "amd.com/gpu", "nvidia.com/pgpu"),
        *("aliyun.com/gpu-count", "aliyun.com/gpu-mem", "nvidia.com/t4"),
        *("gpu.intel.com/i915", "nvidia.com/mig-3g.40gb", "nvidia.com/gpu.shared"),
        *("nvidia.com/vgpu", "volcano.sh/vgpu-number", "volcano.sh/vgpu-memory"),
        *("nvidia.com/GA100_A100_PCIE", "nvidia.com/gpumem", "nvidia.com/gpu-h100"),
        *("example.org/gpu_rtx4090", "amd.com/mi300x", "nvidia.com/ib-h1"),
        *("rdma/hca", "nvidia.com/hostdev", "habana.ai/gaudi"),
        *("example.org/a100", "nvidia.com/a123456", "example.org/gpu-core"),
    ]
    counted = [x for x in names if "the site says" in new_capability({"capability": {x: "2"}})]
    assert counted == list(filter(GpuCounter(ReadLog()).is_gpu, names))


def test_a_new_limit_is_on_the_gpus_of_the_queue_or_else_of_the_nodes(new_capability):
    nodes = "amd.com/gpu cpu nvidia.com/mig-1g.5gb"
    assert "of nvidia.com/t4:" in new_capability({"deserved": {"nvidia.com/t4": 1}}, nodes)
    assert "of amd.com/gpu:" in new_capability({"weight": 1}, nodes)
    assert f"of {GPU}:" in new_capability({"weight": 1})
    assert new_capability({"weight": 1}, f"{nodes} {GPU}").endswith("--gpu-resource.\n")
