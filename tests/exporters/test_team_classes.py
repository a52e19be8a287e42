"""An overlay's classes beside the site's own, and beside work that gets none."""

import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from queuetune.base.errors import InputError
from queuetune.exporters.options import ExportOptions
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.in_force import as_installed
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.installed import Installed
from queuetune.simulator.model.sites.team_classes import class_values
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator
from queuetune.traces import read_trace
from queuetune.usecases.fronts.export import export
from tests.exporters.samples import OVERLAY, SITES, VALUES, documents, exported, pod

on_both = pytest.mark.parametrize("to", ["kueue", "volcano"])


def site_with(to, *values):
    own = [{"name": f"own{index}", "value": value} for index, value in enumerate(values)]
    setup = getattr(SITES[to], to).replace(priority_classes=own)
    return SITES[to].replace(**{to: setup})


def exported_values(to, site):
    classes = exported(to, OVERLAY, site=site).files["priority-classes.yaml"]
    return [each["value"] for each in documents(classes)]


@on_both
@given(st.lists(st.integers(0, 9), min_size=1), st.lists(st.integers(-6, 6), max_size=3))
def test_ours_keep_their_order_and_the_sites_and_none_is_ahead_of_all_other_work(to, points, own):
    values = class_values(points, site_with(to, *own))
    assert min(values) <= 0 <= max(values)
    assert all(x > max(values) if x > 0 else x < min(values) for x in own if x)
    ordered = [value for _, value in sorted(zip(points, values, strict=True))]
    assert ordered == sorted(ordered)
    assert own or len(set(values)) == len(set(points))


def test_the_classes_make_room_for_the_sites_own_or_say_that_there_is_none():
    for to, values in VALUES.items():
        assert exported_values(to, site_with(to, -100, 100)) == values
    assert exported_values("kueue", site_with("kueue", 1)) == [0, -1, -2]
    assert exported_values("kueue", site_with("kueue", -1)) == [2, 1, 0]
    narrow = exported("kueue", OVERLAY, site=site_with("kueue", -1, 2))
    assert "leave only 2 values" in " ".join(narrow.warnings)
    with pytest.raises(InputError, match="Move the values of 'own0'"):
        exported_values("kueue", site_with("kueue", -1, 1))


def starts(site, policy, kind):
    """While one job runs, a large one of this kind comes, then a large Job and a small one."""
    jobs = Workload.from_columns(
        [0, 1, 2, 3],
        [8] * 4,
        duration=[10, 1000, 1000, 100],
        account=["vision"] * 4,
        kubernetes_kind=["Job", "Job", kind, "Job"],
    )
    simulator = Simulator(jobs, Settings(site=site, estimates="exact"))
    return list(simulator.run(policy, predict=False).start), " ".join(simulator.notices)


def test_work_that_the_router_cannot_reach_is_simulated_at_priority_0():
    site = SITES["kueue"]
    config = Config(queues=[{"weight": 9, "max_size": 1000}, {"weight": 1}], points=90)
    assert starts(site, config, "Job")[0] == [0, 110, 1110, 10]
    order, notices = starts(site, config, "Pod")
    assert order == [0, 1110, 110, 10]
    assert "reach 47.4% of the history's GPU time, in 1 job of other kinds ('Pod')" in notices

    queues = as_installed(config, site)
    assert starts(site.replace(installed=Installed(queues=queues)), "today", "Pod")[0] == order
    # The classes of release 0.2.0 were all above 0.
    old = Installed(queues=[queue.replace(value=queue.points) for queue in queues])
    assert starts(site.replace(installed=old), "today", "Pod")[0] == [0, 110, 1110, 10]


def test_a_history_shows_which_kind_was_queued():
    start, end = "2026-01-01T00:00:00Z", "2026-01-01T01:00:00Z"

    def item(kind, name, owner, spec, status):
        owners = [{"kind": owner, "name": f"of-{name}"}] if owner else []
        metadata = {"name": name, "creationTimestamp": start, "ownerReferences": owners}
        return {"kind": kind, "metadata": metadata, "spec": spec, "status": status}

    moments = {"Admitted": start, "Finished": end}
    ran = [{"type": x, "status": "True", "lastTransitionTime": t} for x, t in moments.items()]
    states = [{"state": {"terminated": {"finishedAt": end}}}]
    bodies = {
        "Workload": ({"podSets": [{"template": pod(1)}]}, {"conditions": ran}),
        "Job": ({"template": pod(1)}, {"startTime": start, "completionTime": end}),
        "Pod": (
            pod(1)["spec"],
            {"phase": "Succeeded", "startTime": start, "containerStatuses": states},
        ),
    }
    cases = {
        ("Workload", "RayCluster"): "RayCluster",
        ("Workload", ""): "",
        ("Job", "Trial"): "Job",
        ("Job", "AppWrapper"): "AppWrapper",
        ("Pod", "PyTorchJob"): "PyTorchJob",
        ("Pod", "Workflow"): "Pod",
        ("Pod", "RayCluster"): "",
    }
    items = [item(x, f"n{n}", owner, *bodies[x]) for n, (x, owner) in enumerate(cases)]
    items.append(item("Workload", "variant", "Workload", *bodies["Workload"]))
    jobs = read_trace(io.BytesIO(json.dumps({"items": items}).encode())).workload
    assert list(jobs.kubernetes_kind) == list(cases.values())


@on_both
@pytest.mark.parametrize("overlay", [False, True])
@pytest.mark.parametrize("trial", [False, True])
def test_the_undo_is_one_script(to, overlay, trial):
    export = exported(to, OVERLAY, site=SITES[to] if overlay else None, trial=trial)
    assert [step.command for step in export.undo] == ["sh uninstall.sh"]
    assert "delete mutatingwebhookconfigurations" in export.files["uninstall.sh"]


@on_both
@pytest.mark.parametrize("overlay", [False, True])
def test_the_export_gives_the_gpu_time_that_the_router_cannot_reach(to, overlay):
    jobs = Workload.from_columns(
        [0, 50], [1, 1], duration=[30, 10], account=["vision"] * 2, kubernetes_kind=["Job", "Pod"]
    )
    settings = Settings(site=SITES[to]) if overlay else Settings(gpus=8)
    readme = export(OVERLAY, to, settings, jobs, ExportOptions(force=True)).files["README.md"]
    assert "cannot reach 25% of the history's GPU time" in " ".join(readme.split())
