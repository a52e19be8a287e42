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
from queuetune.usecases.fronts.export import write_export
from queuetune.usecases.route import route
from tests.exporters.samples import (
    BY_TIME,
    GPU,
    KINDS,
    NAMES,
    OVERLAY,
    SITES,
    THREE_QUEUES,
    TIMED_JOBS,
    configs,
    documents,
    exported,
    in_team_queue,
    job,
    pod,
    queue_of,
    reference_cases,
    router_of,
)

CURVE = [1, 1.75, 2.25, 2.5]
SPEEDUPS = ", ".join(map(str, CURVE))
VOLCANO, KUEUE = router_of("volcano"), router_of("kueue")


def routed(manifest, router=VOLCANO):
    result = route(json.dumps(manifest, indent=1), router)
    return result.jobs[0], documents(result.manifest)[0]


@settings(max_examples=15)
@given(configs(), st.sampled_from([kind for kind in KINDS if kind != "TrainJob"]))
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
    router = RouterSettings(
        target="volcano", prefix="wfq", gpu_resource=GPU, config=config, kinds=KINDS
    )
    manifests = [
        job(kind, gpus, speedups=SPEEDUPS, **({"estimate": limit} if limit else {}))
        for gpus, limit in jobs
    ]
    result = route(json.dumps({"kind": "List", "items": manifests}), router)
    expected = [names[queue] for queue in simulator.run(config, predict=False).queue]
    assert [each.queue for each in result.jobs] == expected


@pytest.mark.parametrize("target", ["kueue", "volcano"])
@pytest.mark.parametrize("overlay", [False, True])
def test_jobs_are_routed_by_their_time(target, overlay):
    router = router_of(target, BY_TIME, site=SITES[target] if overlay else None)
    for gpus, minutes, queue in TIMED_JOBS:
        manifest = in_team_queue("Job", target, gpus=gpus) if overlay else job(gpus=gpus)
        manifest["spec"] |= {"activeDeadlineSeconds": minutes * 60} if minutes else {}
        assert routed(manifest, router)[0].queue == NAMES[queue]
        assert queue == queue_of(router.config, gpus, minutes)


def test_an_endless_estimate_goes_to_the_last_queue():
    decision = routed(job(gpus=4, estimate="1e308"), router_of("kueue", deadline=2))[0]
    assert decision.queue == NAMES[2]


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
    torch = routed(job("PyTorchJob"))[1]["spec"]
    assert torch["runPolicy"] == {"schedulingPolicy": {"queue": NAMES[2]}}
    assert torch["pytorchReplicaSpecs"]["Worker"]["template"]["spec"]["schedulerName"] == "volcano"
    child = routed(job("JobSet", pods=3))[1]["spec"]["replicatedJobs"][0]["template"]
    assert child["metadata"]["annotations"] == {"scheduling.volcano.sh/group-min-member": "3"}
    assert child["spec"]["template"]["spec"]["schedulerName"] == "volcano"


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "Volcano Job"])
def test_on_kueue_a_job_gets_a_label_and_is_never_suspended_by_the_router(kind):
    manifest = job(kind, pods=2, gpus=2, estimate="5m")
    decision, result = routed(manifest, KUEUE)
    assert (decision.gpus, decision.warnings) == (4, ())
    assert result["metadata"]["labels"] == {"kueue.x-k8s.io/queue-name": NAMES[1]}
    assert result["spec"] == manifest["spec"]


def test_a_train_job_goes_to_volcano_only_if_the_operator_vouches_for_its_runtime():
    assert routed(job("TrainJob"))[0].queue is None
    router = router_of("volcano", kinds=["TrainJob"])
    once = routed(job("TrainJob"), router)
    (patch,) = once[1]["spec"]["runtimePatches"]
    assert list(patch["trainingRuntimeSpec"]["template"]["metadata"]["annotations"].values()) == [
        NAMES[2]
    ]
    assert routed(once[1], router) == once


def changed(kind, path, value):
    """A job with one more field, whose path has spaces between its keys."""
    manifest = node = job(kind, estimate="1m")
    *parents, last = path.split(" ")
    for key in parents:
        node = node[int(key)] if key.isdigit() else node.setdefault(key, {})
    node[last] = value
    return manifest


LIMITS = "spec template spec containers 0 resources limits"
ANNOTATIONS = "spec template metadata annotations"


@pytest.mark.parametrize(
    ("router", "manifest", "reason"),
    [
        (KUEUE, changed("RayJob", "spec shutdownAfterJobFinishes", False), "shutdownAfter"),
        (KUEUE, changed("RayJob", "spec rayClusterSpec enableInTreeAutoscaling", True), "autoscal"),
        (KUEUE, changed("RayJob", "spec clusterSelector", {"a": "b"}), "existing cluster"),
        (KUEUE, changed("Job", f"{LIMITS} rdma/ib", 1), "--resource rdma/ib"),
        (
            KUEUE,
            changed("Job", f"{ANNOTATIONS} kueue.x-k8s.io/podset-required-topology", "a"),
            "--flavour",
        ),
        (KUEUE, changed("Job", "metadata namespace", "other"), "namespace other"),
        (KUEUE, changed("Job", "metadata labels kueue.x-k8s.io/queue-name", "default"), "default"),
        (KUEUE, changed("TrainJob", "spec trainer", {}), "resourcesPerNode"),
        (KUEUE, job("Volcano Job"), "Volcano Job"),
        (KUEUE, job(pods=9), "9 GPUs at once"),
        (VOLCANO, changed("Job", f"{ANNOTATIONS} scheduling.k8s.io/group-name", "g"), "PodGroup g"),
        (VOLCANO, changed("Volcano Job", "spec schedulerName", "other"), "another scheduler"),
        (VOLCANO, changed("TFJob", "spec runPolicy schedulingPolicy queue", "team"), "queue team"),
        (router_of("kueue", kinds=["Job"]), job("JobSet"), "kind JobSet"),
        (router_of("kueue", trial=True), job(), f"would go to {NAMES[2]}"),
    ],
)
def test_a_job_that_routing_would_harm_or_not_reach_is_left_alone(router, manifest, reason):
    decision, result = routed(manifest, router)
    assert (decision.queue, result) == (None, manifest)
    assert reason in decision.reason


def test_a_covered_resource_is_no_obstacle():
    router = router_of("kueue", resources=["rdma/ib"])
    assert routed(changed("Job", f"{LIMITS} rdma/ib", 1), router)[0].queue == NAMES[0]


def test_the_reference_cases(cli, shared):
    for case, arguments in reference_cases(shared, "route"):
        queues = {each["name"]: each["queue"] for each in cli(*arguments).json["jobs"]}
        assert queues == (case["right"]["queues"] or dict.fromkeys(queues)), case["fault"]


@pytest.mark.parametrize("target", ["kueue", "volcano"])
@pytest.mark.parametrize("kind", ["Job", "RayJob", "JobSet", "PyTorchJob"])
def test_an_overlay_adds_a_class_and_keeps_the_team_queue(target, kind):
    router = router_of(target, OVERLAY, site=SITES[target])
    decision, result = routed(in_team_queue(kind, target, estimate="1m"), router)
    assert decision.queue == NAMES[0]
    assert "vision" in json.dumps(result)
    field = "kueue.x-k8s.io/priority-class" if target == "kueue" else "priorityClassName"
    assert f'"{field}": "{NAMES[0]}"' in json.dumps(result)

    result["metadata"]["annotations"]["queuetune/estimate"] = "1d"
    assert NAMES[0] not in json.dumps(routed(result, router)[1])
    own = json.loads(json.dumps(result).replace(NAMES[0], "urgent"))
    assert routed(own, router)[0].reason == "it has the priority class urgent"
    assert routed(job(kind), router)[0].queue is None


def test_gpus_are_counted_as_kubernetes_counts_them():
    manifest = job(pods=5, gpus="2", estimate="1h30m")
    manifest["spec"]["completions"] = 3
    sidecar = {"restartPolicy": "Always", "resources": {"requests": {GPU: 1}}}
    manifest["spec"]["template"]["spec"]["initContainers"] = [
        sidecar,
        *pod(1)["spec"]["containers"],
    ]
    decision = routed(manifest, router_of("volcano", gpus=16))[0]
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
    for unmanaged in ("CronJob", "Trial", "Workflow"):
        part["metadata"]["ownerReferences"][0]["kind"] = unmanaged
        assert routed(part, KUEUE)[0].queue == routed(part, VOLCANO)[0].queue == NAMES[0]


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


RECLAIMING = router_of("volcano", THREE_QUEUES.replace(reclaim=True))
RESTART = {"event": "PodEvicted", "action": "RestartJob"}
COMPLETE = {"event": "TaskCompleted", "action": "CompleteJob"}


@pytest.mark.parametrize(
    ("own", "policies"),
    [([], [RESTART]), ([RESTART], [RESTART]), ([COMPLETE], [COMPLETE, RESTART])],
)
def test_under_reclaim_a_volcano_job_restarts_when_it_loses_a_pod(own, policies):
    spec = routed(changed("Volcano Job", "spec policies", own), RECLAIMING)[1]["spec"]
    assert (spec["policies"], spec["maxRetry"]) == (policies, 1000)


def test_under_reclaim_an_eviction_is_no_failure_of_a_job():
    own = {"action": "FailJob", "onExitCodes": {"operator": "NotIn", "values": [0]}}
    once = routed(changed("Job", "spec podFailurePolicy rules", [own]), RECLAIMING)
    first, second = once[1]["spec"]["podFailurePolicy"]["rules"]
    assert (first["action"], first["onPodConditions"][0]["type"]) == ("Ignore", "DisruptionTarget")
    assert second == own
    assert routed(once[1], RECLAIMING) == once


@pytest.mark.parametrize(
    "manifest",
    [
        job("RayJob"),
        job("PyTorchJob"),
        changed("Job", "spec template spec restartPolicy", "OnFailure"),
        changed("Volcano Job", "spec policies", [{"event": "*", "action": "AbortJob"}]),
    ],
)
def test_under_reclaim_a_job_that_an_eviction_would_fail_is_not_evictable(manifest):
    decision, result = routed(manifest, RECLAIMING)
    text = json.dumps(result)
    assert text.count('"volcano.sh/preemptable": "false"') == text.count('"containers"')
    assert "podFailurePolicy" not in text
    assert "not evictable" in decision.warnings[0]


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "TrainJob"])
def test_an_overlay_exempts_no_pod_from_the_sites_own_evictions(kind):
    own = SITES["volcano"].volcano.replace(preempt=True, reclaim=True)
    export = exported("volcano", OVERLAY, site=SITES["volcano"].replace(volcano=own))
    router = RouterSettings.parse(json.loads(export.files["router.json"]))
    decision, result = routed(in_team_queue(kind, "volcano", estimate="7d"), router)
    assert decision.queue == NAMES[2]
    assert "preemptable" not in json.dumps(result)
    assert "Volcano 1.13 or later" in " ".join(export.warnings)


def test_a_router_file_of_release_0_2_0_still_routes():
    stored = {
        "version": 1,
        "target": "kueue",
        "prefix": "wfq",
        "gpu_resource": GPU,
        "config": OVERLAY.to_dict(),
        "overlay": True,
        "team_default": False,
        "preempts": False,
    }
    manifest = in_team_queue("Job", "kueue", estimate="1m")
    assert routed(manifest, RouterSettings.parse(stored))[0].queue == NAMES[0]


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
    left = "ConfigMap unnamed is left as it is: it is no job that the router knows.\n"
    assert outcome.err == f"train (15 GPU-minutes) goes to {NAMES[1]}.\n" + left
    assert "# nightly" in outcome.out
    other, manifest = documents(outcome.out)
    assert other == {"kind": "ConfigMap"}
    assert manifest["metadata"]["labels"] == {"team": "no", "kueue.x-k8s.io/queue-name": NAMES[1]}
    assert manifest["spec"]["template"]["metadata"]["labels"] == {"team": "no"}
    refused = cli("route", tmp_path / "job.yaml", "--router", tmp_path / "config.json")
    assert (refused.code, "router.json" in refused.err) == (2, True)


def test_json_as_other_programs_write_it_is_routed_and_its_text_kept():
    manifest = job(pods=2.0, estimate="5m", note="for \N{ROCKET}")
    manifest["metadata"]["name"] = "\N{ROCKET}"
    decision, result = routed(manifest, KUEUE)
    assert (decision.gpus, decision.queue) == (2, NAMES[0])
    assert result["metadata"]["annotations"] == manifest["metadata"]["annotations"]
