import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from queuetune.base.errors import InputError
from queuetune.exporters.options import queue_names
from queuetune.exporters.router.router_file import RouterSettings
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.speedups import Speedups
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator
from queuetune.usecases.export import write_export
from queuetune.usecases.route import route
from tests.exporters.samples import (
    GPU,
    NAMES,
    THREE_QUEUES,
    configs,
    documents,
    exported,
    job,
    pod,
    router_of,
)

KINDS = ["Job", "Volcano Job", "RayJob"]
CURVE = [1, 1.75, 2.25, 2.5]
SPEEDUPS = ", ".join(map(str, CURVE))
VOLCANO, KUEUE = router_of("volcano"), router_of("kueue")


def routed(manifest, router=VOLCANO):
    result = route(json.dumps(manifest, indent=1), router)
    return result.jobs[0], documents(result.manifest)[0]


@settings(max_examples=15)
@given(configs(), st.sampled_from(KINDS))
def test_jobs_are_routed_as_the_simulator_routes_them(config, kind):
    jobs = [(gpus, limit) for gpus in (1, 2, 3, 5) for limit in (30, 60, 61, 120, 300, None)]
    gpus, limits = zip(*jobs, strict=True)
    workload = Workload.from_columns(
        [0] * len(jobs),
        gpus,
        duration=[1] * len(jobs),
        time_limit=limits,
        model=["m"] * len(jobs),
        speedups=Speedups({"m": CURVE}),
    )
    simulator = Simulator(workload, Settings(gpus=64, mode=config.mode, target="volcano"))
    names = queue_names(config, "wfq")
    router = RouterSettings(target="volcano", prefix="wfq", gpu_resource=GPU, config=config)
    manifests = [
        job(kind, gpus, speedups=SPEEDUPS, **({"estimate": limit} if limit else {}))
        for gpus, limit in jobs
    ]
    result = route(json.dumps({"kind": "List", "items": manifests}), router)
    expected = [names[queue] for queue in simulator.run(config, predict=False).queue]
    assert [each.queue for each in result.jobs] == expected


def test_each_kind_gets_its_queue_where_its_scheduler_looks():
    batch = routed(job(pods=2, estimate="5m"))[1]
    assert batch["metadata"]["annotations"]["scheduling.volcano.sh/group-min-member"] == "2"
    template = batch["spec"]["template"]
    assert template["metadata"]["annotations"] == {"scheduling.volcano.sh/queue-name": NAMES[0]}
    assert template["spec"]["schedulerName"] == "volcano"
    assert routed(job("Volcano Job", gpus=4, estimate="5m"))[1]["spec"]["queue"] == NAMES[1]
    assert routed(job("RayJob"))[1]["metadata"]["labels"] == {
        "volcano.sh/queue-name": NAMES[2],
        "ray.io/scheduler-name": "volcano",
    }
    for kind in ("Job", "RayJob"):
        manifest = routed(job(kind, estimate="1m"), KUEUE)[1]
        assert manifest["metadata"]["labels"] == {"kueue.x-k8s.io/queue-name": NAMES[0]}
        assert manifest["spec"]["suspend"] is True


def test_gpus_are_counted_as_kubernetes_counts_them():
    manifest = job(pods=5, gpus="2", estimate="1h30m")
    manifest["spec"]["completions"] = 3
    sidecar = {"restartPolicy": "Always", "resources": {"requests": {GPU: 1}}}
    manifest["spec"]["template"]["spec"]["initContainers"] = [
        sidecar,
        *pod(1)["spec"]["containers"],
    ]
    decision = routed(manifest)[0]
    assert (decision.gpus, decision.size) == (9, 9 * 5400)
    ray = job("RayJob", pods=2, gpus=4)
    ray["spec"]["rayClusterSpec"]["headGroupSpec"]["template"] = pod(1)
    ray["spec"]["rayClusterSpec"]["workerGroupSpecs"][0]["numOfHosts"] = 2
    assert routed(ray)[0].gpus == 17


@pytest.mark.parametrize("field", [{"runningEstimate": "10m0s"}, {"activeDeadlineSeconds": 600}])
def test_a_jobs_own_fields_serve_as_its_estimate(field):
    manifest = job("Volcano Job")
    manifest["spec"] |= field
    assert routed(manifest)[0].size == 600


@pytest.mark.parametrize(
    ("named", "expected"), [("team-a", None), ("default", NAMES[2]), (NAMES[0], NAMES[2])]
)
def test_a_team_queue_is_kept_but_ours_cannot_be_picked(named, expected):
    manifest = job("Volcano Job", estimate="2d")
    manifest["spec"]["queue"] = named
    decision, result = routed(manifest)
    assert (decision.queue, result["spec"]["queue"]) == (expected, expected or named)


def test_jobs_without_gpus_and_parts_of_other_objects_are_left_alone():
    part = job(estimate="1m")
    part["metadata"]["ownerReferences"] = [{"kind": "JobSet", "controller": True}]
    for manifest in (job(gpus=0), part):
        assert routed(manifest, KUEUE)[1] == manifest
    part["metadata"]["ownerReferences"][0]["kind"] = "CronJob"
    assert routed(part, KUEUE)[0].queue == NAMES[0]


def test_a_deadline_holds_a_job_to_its_estimate_and_never_loosens_its_own():
    label = "kueue.x-k8s.io/max-exec-time-seconds"
    kueue, volcano = (router_of(to, deadline=1.5) for to in ("kueue", "volcano"))
    manifest = job(estimate="100s")
    assert routed(manifest, kueue)[1]["metadata"]["labels"][label] == "150"
    assert label not in routed(job(), kueue)[1]["metadata"]["labels"]
    for own, expected in ((900, 150), (120, 120)):
        manifest["spec"]["template"]["spec"]["activeDeadlineSeconds"] = own
        spec = routed(manifest, volcano)[1]["spec"]
        assert spec["template"]["spec"]["activeDeadlineSeconds"] == expected
    assert "no deadline" in routed(job("RayJob", estimate="1m"), volcano)[0].warnings[0]


def test_an_elastic_job_is_capped_once_and_may_run_on_one_pod():
    config = THREE_QUEUES.replace(mode="elastic", min_efficiency=0.75)
    router = router_of("volcano", config, deadline=1)
    decision, manifest = routed(job("Volcano Job", pods=4, estimate=400, speedups=SPEEDUPS), router)
    (task,) = manifest["spec"]["tasks"]
    assert (decision.size, decision.queue) == (1000, NAMES[1])
    assert (task["replicas"], task["minAvailable"], manifest["spec"]["minAvailable"]) == (3, 1, 1)
    assert task["template"]["spec"]["activeDeadlineSeconds"] == 1000
    assert routed(manifest, router) == (decision, manifest)
    assert routed(job(pods=4, estimate=400), router)[1]["spec"]["parallelism"] == 4


def test_under_reclaim_a_volcano_job_restarts_when_it_loses_a_pod():
    router = router_of("volcano", THREE_QUEUES.replace(reclaim=True))
    spec = routed(job("Volcano Job"), router)[1]["spec"]
    assert spec["policies"] == [{"event": "PodEvicted", "action": "RestartJob"}]
    assert spec["maxRetry"] > 3


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [
        (job(estimate="soon"), "such as 90m"),
        (job(estimate="-5"), "above zero"),
        (job(estimate="0s"), "above zero"),
        (job(speedups="2, 4"), "on one GPU must be 1"),
        (job(speedups="1, nan"), "must list"),
        (job(pods=-1), "spec.parallelism"),
        (job(gpus="many"), "number of GPUs"),
        (job() | {"spec": []}, "spec must be a mapping"),
        (job("Volcano Job"), "Kueue cannot"),
        ({"kind": "Pod"}, "holds no Job"),
    ],
)
def test_bad_manifests_are_refused(manifest, cause):
    with pytest.raises(InputError, match=cause):
        routed(manifest, KUEUE)


def test_the_command_keeps_comments_other_documents_and_what_an_anchor_shares(cli, tmp_path):
    write_export(exported("kueue"), tmp_path)
    (tmp_path / "job.yaml").write_text(f"""\
kind: ConfigMap
---
apiVersion: batch/v1
kind: Job  # nightly
metadata:
  name: train
  labels: &labels
    team: "no"
  annotations:
    queuetune/estimate: 15m
spec:
  template:
    metadata:
      labels: *labels
    spec: {json.dumps(pod(1)["spec"])}
""")
    outcome = cli("route", tmp_path / "job.yaml", "--router", tmp_path)
    assert outcome.err == f"train (15 GPU-minutes) goes to {NAMES[1]}.\n"
    assert "# nightly" in outcome.out
    other, manifest = documents(outcome.out)
    assert other == {"kind": "ConfigMap"}
    assert manifest["metadata"]["labels"] == {"team": "no", "kueue.x-k8s.io/queue-name": NAMES[1]}
    assert manifest["spec"]["template"]["metadata"]["labels"] == {"team": "no"}
    refused = cli("route", tmp_path / "job.yaml", "--router", tmp_path / "config.json")
    assert (refused.code, "router.json" in refused.err) == (2, True)
