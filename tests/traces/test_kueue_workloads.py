"""What the watcher makes of each thing that Kueue 0.19 and its successor write on a Workload."""

import pytest

from queuetune.traces.files.read_log import ReadLog
from queuetune.traces.formats.kubernetes.accelerators import GpuCounter
from queuetune.traces.formats.kubernetes.node_wishes import Flavours
from queuetune.traces.queues.kueue_jobs import KueueJobs, Queues, queued_workload

GPU = "nvidia.com/gpu"
ONE_GPU = {"containers": [{"resources": {"limits": {GPU: "1"}, "requests": {"cpu": "2"}}}]}
CLAIM = {"resourceClaims": [{"name": "gpu"}], "containers": [{}]}
ADMITTED = [("QuotaReserved", "True"), ("Admitted", "True")]
SET = "couldn't assign flavors to pod set main: "
SHORT = f"insufficient unused quota for {GPU} in flavor a100, 2 more needed"
BEYOND = (
    f"insufficient quota for {GPU} in flavor t4, previously considered podsets requests (0) + "
    "current podset request (8) > maximum capacity (4)"
)
BACK_OFF = {"requeueAt": "1970-01-01T01:00:00Z"}


def workload(*conditions, name="w", pod=ONE_GPU, spec=(), metadata=(), **status):
    keys, at = ("type", "status", "reason", "message"), "1970-01-01T00:10:00Z"
    pods = [{"name": "main", "count": 8, "template": {"spec": pod}}]
    known = {"name": name, "uid": name, "namespace": "lab", "creationTimestamp": at}
    listed = [dict(zip(keys, x, strict=False), lastTransitionTime=at) for x in conditions]
    return {
        "metadata": known | dict(metadata),
        "spec": {"queueName": "q", "active": True, "podSets": pods, **dict(spec)},
        "status": {"conditions": listed, **status},
    }


def read(*conditions, log=None, **more):
    return queued_workload(workload(*conditions, **more), GpuCounter(log or ReadLog()), {})


def admission(count=8, **usage):
    usage = usage or {GPU: str(count)}
    return {"podSetAssignments": [{"name": "main", "count": count, "resourceUsage": usage}]}


def pending(reason, message=""):
    return ("QuotaReserved", "False", reason, message)


def queue_of(*items, strict=()):
    counter = GpuCounter(ReadLog())
    jobs = KueueJobs(counter, Queues(Flavours(counter), {("lab", "q"): "team"}, set(strict)))
    for item in items:
        jobs.take(item)
    return jobs


@pytest.mark.parametrize(
    ("reason", "message"),
    [
        ("Inadmissible", "LocalQueue q doesn't exist"),
        ("Misconfigured", "LocalQueue q doesn't exist"),
        ("Suspended", "ClusterQueue c is inactive"),
        ("NoMatchingFlavor", "Bypassed scheduling evaluation because an equivalent workload"),
        ("ExceedsMaxQuota", "Bypassed scheduling evaluation because an equivalent workload"),
        ("TopologyPlacementFailed", SET + SHORT),
        ("OnHold", "Job is on hold"),
        ("AdmissionGated", "Admission is gated by: example.com/budget"),
        ("Waiting", "waiting for all admitted workloads to be in PodsReady condition"),
        ("WaitingForPodsReady", "waiting for all admitted workloads to be in PodsReady condition"),
        ("OfALaterVersion", "something new"),
        ("PendingEvaluation", "The workload has failed admission checks"),
        ("WaitingForQuota", SET + "insufficient unused quota for rdma/hca in flavor a, 1 more"),
        *(
            ("Pending", message)
            for message in (
                "workload namespace doesn't match ClusterQueue selector",
                'workload namespace "lab" does not exist: not found',
                "resources validation failed: requests must not exceed its limits",
                "resources didn't satisfy LimitRange constraints: too much",
                "ClusterQueue c is inactive",
                "ClusterQueue c not found",
                "Workload requires preemption, but it's gated",
                "failed to assign flavors to pod set main: invalid affinity",
                SET + "resource rdma/hca unavailable in ClusterQueue",
                SET + "flavor a100 doesn't match node affinity, flavor gone not found",
                SET + "untolerated taint {spot true NoSchedule <nil>} in flavor spot",
                SET + 'Flavor "a" does not support TopologyAwareScheduling',
                SET + 'Flavor "a" supports only TopologyAwareScheduling',
                SET + 'Flavor "a" does not contain the requested level',
                SET + "could not assign b flavor since the original workload is assigned: a",
                SET + "no topology domains at level: rack",
                SET + BEYOND,
                SET + f"{BEYOND}, insufficient unused quota for cpu in flavor t4, 1 more needed",
                f"{SET}{SHORT}; {SET}flavor b not found",
            )
        ),
    ],
)
def test_what_waits_for_more_than_quota_is_held_with_kueues_message(reason, message):
    job = read(pending(reason, message))
    assert job.state == "held"
    assert message.removeprefix(SET)[:40] in job.reason


@pytest.mark.parametrize("reason", ["Pending", "WaitingForQuota", "WaitingForPreemptedWorkloads"])
@pytest.mark.parametrize(
    "message",
    [
        SET + SHORT,
        SET + f"{BEYOND}, {SHORT}",
        SET + f"flavor t4 doesn't match node affinity, {SHORT}. Pending the preemption of 2",
        SET + f'{BEYOND}, topology "racks" allows to fit only 6 out of 8 pod(s)',
        SET + 'topology "racks" doesn\'t allow to fit; 1/2 slice(s) fit on level rack',
        SET + "insufficient unused quota for memory in flavor a100, 1Gi more needed",
        "Workload no longer fits after processing another workload",
        "Workload has overlapping preemption targets with another workload",
        "Preempted to accommodate a workload",
        "The ClusterQueue is stopped",
        "AdmissionGatedBy cleared, waiting for quota reservation",
    ],
)
def test_what_only_waits_for_room_gets_times_and_kueues_message(reason, message):
    job = read(pending(reason, message))
    assert job.state == "waiting"
    assert message.removeprefix(SET)[:40] in job.reason


def test_a_long_message_is_cut_and_its_end_still_counts():
    others = "".join(f"flavor f{n} doesn't match node affinity, " for n in range(50))
    assert read(pending("Pending", SET + others + SHORT)).state == "waiting"
    assert read(pending("Pending", SET + others)).reason.endswith("…")


def test_causes_outside_the_model_give_kueues_own_time_or_none():
    check = {"name": "provision", "state": "Pending", "message": "no capacity in the zone"}
    checking = read(("QuotaReserved", "True"), admissionChecks=[check])
    assert (checking.state, check["message"] in checking.reason) == ("held", True)
    retry = [check | {"state": "Retry"}]
    assert read(pending("Pending"), admissionChecks=retry).state == "held"
    out = ("Requeued", "False", "PodsReadyTimeout", "Exceeded the PodsReady timeout")
    later = read(pending("Pending"), out, admissionChecks=retry, requeueState=BACK_OFF)
    assert (later.state, later.not_before, out[3] in later.reason) == ("waiting", 3600, True)
    assert read(pending("Suspended"), out, requeueState=BACK_OFF).state == "held"
    for condition in (
        ("Requeued", "False", "ClusterQueueStopped", "The ClusterQueue is stopped"),
        ("WaitingForReplacementPods", "True", "Preempted", "Preempted to accommodate"),
        ("DeactivationTarget", "True", "RequeuingLimitExceeded", "exceeding the maximum number"),
    ):
        job = read(pending("Pending"), condition)
        assert (job.state, condition[3] in job.reason) == ("held", True)


def test_a_workload_that_was_switched_on_again_after_its_limit_waits():
    evicted = ("Evicted", "True", "DeactivatedDueToMaximumExecutionTimeExceeded")
    assert read(evicted, spec={"active": False}).state == "failed"
    assert read(evicted, ("Requeued", "True", "Reactivated")).state == "waiting"


@pytest.mark.parametrize(
    ("reason", "state"),
    [
        ("WorkloadSliceReplaced", "finished"),
        ("OwnerNotFound", "cancelled"),
        ("OutOfSync", "failed"),
    ],
)
def test_each_way_to_finish(reason, state):
    assert read(*ADMITTED, ("Finished", "True", reason)).state == state


def test_gpus_are_those_that_kueue_charges():
    def done(count):
        return {"reclaimablePods": [{"name": "main", "count": count}]}

    last = read(*ADMITTED, admission=admission(), **done(7))
    assert (last.gpus, last.cpus) == (1, 2)
    assert read(*ADMITTED, admission=admission(4), **done(2)).gpus == 4
    assert read(pending("Pending"), **done(3)).gpus == 5
    ended = read(*ADMITTED, ("Finished", "True", "Succeeded"), admission=admission(), **done(7))
    assert ended.gpus == 8
    log, requested = ReadLog(), [{"name": "main", "resources": {GPU: "16"}}]
    assert read(*ADMITTED, pod=CLAIM, admission=admission(), log=log).gpus == 8
    assert read(pod=CLAIM, resourceRequests=requested, log=log).gpus == 16
    assert log.warnings == []
    read(*ADMITTED, pod=CLAIM, admission=admission(**{"whole-gpus": "8"}), log=log)
    assert "--gpu-resource 'whole-gpus'" in " ".join(log.warnings)


def test_a_bad_workload_is_named_until_it_is_mended_or_deleted():
    bad = workload(name="bad", spec={"priority": "high"})
    jobs = queue_of(bad, workload(name="claims", pod=CLAIM), workload())
    assert [job.id for job in jobs.since(0)] == ["lab/w"]
    assert [each.id for each in jobs.skipped.values()] == ["lab/bad", "lab/claims"]
    jobs.take(workload(name="bad"))
    jobs.take(workload(name="claims", pod=CLAIM), deleted=True)
    assert (len(jobs.since(0)), jobs.skipped) == (2, {})


@pytest.mark.parametrize(
    ("strict", "message", "states"),
    [
        (["team"], SET + BEYOND, ["held", "held", "waiting"]),
        (["team"], "workload namespace doesn't match", ["held", "waiting", "waiting"]),
        ([], SET + BEYOND, ["held", "waiting", "waiting"]),
    ],
)
def test_a_hopeless_head_of_a_strict_queue_holds_those_behind_it(strict, message, states):
    later = {"creationTimestamp": "1970-01-01T00:20:00Z"}
    jobs = queue_of(
        workload(pending("Pending", message)),
        workload(name="behind", metadata=later),
        workload(name="urgent", metadata=later, spec={"priority": 9}),
        strict=strict,
    )
    assert [job.state for job in jobs.since(0)] == states


def test_a_growing_job_waits_for_the_difference_and_a_variant_is_no_job():
    replaces = {"annotations": {"kueue.x-k8s.io/workload-slice-replacement-for": "lab/w"}}
    jobs = queue_of(
        workload(*ADMITTED, admission=admission(6)),
        workload(name="larger", metadata=replaces),
        workload(name="copy", metadata={"ownerReferences": [{"kind": "Workload", "name": "w"}]}),
    )
    assert [job.gpus for job in jobs.since(0)] == [6, 2]


def test_users_are_told_of_quota_that_is_held_during_admission_checks():
    checks = [{"name": "provision", "state": "Pending"}]
    checking = workload(ADMITTED[0], admission=admission(6), admissionChecks=checks)
    jobs = queue_of(checking, workload(pending("OnHold"), name="other"))
    assert ["the quota of 6 GPUs" in text for text in jobs.notices()] == [True]
    jobs.take(workload(*ADMITTED, admission=admission(6)))
    assert jobs.notices() == []
