import json
import pickle

import pytest

from tests.traces.helpers import NINE, notices, read, refusal, running, shapes


def at(minute):
    return f"2024-05-06T09:{minute:02}:00Z"


def container(gpus, resource="nvidia.com/gpu", **more):
    amount = {resource: str(gpus)}
    return {"resources": {"limits": amount, "requests": amount}, **more}


def template(gpus):
    return {"template": {"spec": {"containers": [container(gpus)]}}}


def item(kind, name, spec, status, owner=None):
    metadata = {"name": name, "namespace": "lab", "uid": name, "creationTimestamp": at(0)}
    if owner:
        metadata["ownerReferences"] = [{"kind": "Job", "name": owner, "uid": owner}]
    return {"kind": kind, "metadata": metadata, "spec": spec, "status": status}


def condition(kind, minute, status="True"):
    return {"type": kind, "status": status, "lastTransitionTime": at(minute)}


def pod(name="p", owner=None, phase="Succeeded", **spec):
    ends = [{"state": {"terminated": {"finishedAt": at(minute)}}} for minute in (15, 12)]
    status = {"phase": phase, "startTime": at(5), "containerStatuses": ends}
    return item("Pod", name, {"containers": [container(2)], **spec}, status, owner)


def job(name="j", owner=None, status=None, **spec):
    status = status or {"startTime": at(0), "completionTime": at(15)}
    return item("Job", name, {**template(2), **spec}, status, owner)


def workload(name="w", owner=None, **status):
    conditions = [condition("Admitted", 4), condition("Finished", 15)]
    spec = {"queueName": "q", "podSets": [{"name": "main", "count": 4, **template(2)}]}
    return item("Workload", name, spec, {"conditions": conditions, **status}, owner)


def listing(*items):
    return {"apiVersion": "v1", "items": list(items), "kind": "List"}


@pytest.mark.parametrize(
    ("spec", "gpus"),
    [
        ({}, 2),
        ({"containers": [container(1), container(2, "amd.com/gpu"), container(8, "cpu")]}, 3),
        ({"initContainers": [container(1)]}, 2),
        ({"initContainers": [container(4)]}, 4),
        ({"initContainers": [container(1, restartPolicy="Always")]}, 3),
        ({"containers": [container(1, "nvidia.com/mig-1g.5gb")]}, 1),
        ({"containers": [container("500m")]}, 0.5),
    ],
)
def test_a_pod_runs_from_its_start_to_its_last_container(spec, gpus):
    assert shapes(read(listing(pod(**spec)))) == [(gpus, 600)]


def test_a_job_holds_the_pods_that_run_at_once_and_may_end_by_failing():
    failed = {"startTime": at(0), "conditions": [condition("Failed", 3)]}
    not_failed = {"startTime": at(0), "conditions": [condition("Failed", 3, "False")]}
    trace = read(
        listing(
            job("a", parallelism=4, completions=3, activeDeadlineSeconds=99),
            job("b", status=failed),
            job("c", status=not_failed),
        )
    )
    assert shapes(trace) == [(6, 900), (2, 180), (2, 900)]
    assert (trace.workload.time_limit[0], running(trace)) == (99, [(2, 900)])
    assert "time pending counts as run time" in notices(trace)


def test_a_volcano_job_is_not_a_batch_job_and_its_running_duration_is_ignored():
    phases = [condition(None, minute, phase) for minute, phase in ((0, "Pending"), (9, "Running"))]
    status = {
        "conditions": phases,
        "state": {"phase": "Completed", "lastTransitionTime": at(10)},
        "runningDuration": "71h",
    }
    tasks = [{"replicas": 1, **template(0)}, {"replicas": 3, **template(4)}]
    trace = read(listing(item("Job", "v", {"queue": "big", "tasks": tasks}, status)))
    assert (shapes(trace), trace.summary().partitions) == ([(12, 60)], {"big": 1})


def test_a_workload_counts_the_pods_granted_and_its_earlier_runs():
    partial = workload("a", admission={"podSetAssignments": [{"name": "main", "count": 3}]})
    evicted = workload("b", accumulatedPastExecutionTimeSeconds=40)
    waiting = workload("c", conditions=[condition("Admitted", 1, "False")])
    trace = read(listing(partial, evicted, waiting))
    assert shapes(trace) == [(6, 660), (8, 700)]
    assert trace.summary().skipped == {"never started": 1}


def test_one_piece_of_work_counts_once():
    pods = [pod("p1", "j"), pod("p2", "j")]
    with_pods = read(listing(*pods, job(parallelism=2)))
    assert (shapes(with_pods), with_pods.workload.recorded_start[0]) == ([(4, 600)], NINE + 300)
    assert shapes(read(listing(*pods, job(), workload(owner="j")))) == [(8, 660)]
    assert shapes(read(listing(*pods, job(owner="set"), workload(owner="set")))) == [(8, 660)]
    assert shapes(read(listing(*pods))) == [(2, 600)] * 2


def test_a_job_made_again_under_one_name_does_not_claim_the_pods_of_the_first():
    again = job()
    again["metadata"]["uid"] = "another"
    assert len(read(listing(pod(owner="j"), again)).workload) == 2


def test_joined_snapshots_keep_the_later_state():
    text = json.dumps(listing(pod(phase="Running"))) + json.dumps(listing(pod()))
    trace = read(text)
    assert (shapes(trace), trace.summary().skipped) == ([(2, 600)], {"duplicate": 1})


def test_a_single_object_and_a_typed_list_are_read():
    bare = {name: part for name, part in job().items() if name != "kind"}
    assert shapes(read(job())) == shapes(read({"kind": "JobList", "items": [bare]})) == [(2, 900)]


def test_commands_and_environment_values_are_not_kept():
    secret = container(1, env=[{"name": "KEY", "value": "hunter2"}], command=["/opt/hunter2"])
    trace = read(listing(pod(containers=[secret])))
    assert b"hunter2" not in pickle.dumps(trace)
    assert "hunter2" not in refusal(listing(pod(containers={"main": secret})))
    assert "hunter2" not in refusal('{"items": [{"env": "hunter2" oops')


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (listing(pod(containers=[{}], resourceClaims=[{"name": "x"}])), "resource claims"),
        (listing({**job(), "kind": "Deployment"}), "not a job"),
        ("apiVersion: v1\nitems: []\n", "not JSON"),
        ("NAME   STATUS   COMPLETIONS   AGE\nfit    Done     1/1           3d\n", "not JSON"),
    ],
)
def test_refusals_give_the_command(content, cause):
    message = refusal(content)
    assert cause in message
    assert "kubectl get" in message


def owned(thing, kind, name, **labels):
    thing["metadata"]["ownerReferences"] = [{"kind": kind, "name": name, "uid": f"{kind}-{name}"}]
    thing["metadata"]["labels"] = labels
    return thing


def asking(**amounts):
    return pod(containers=[{"resources": {"limits": amounts}}])


@pytest.mark.parametrize(
    ("amounts", "gpus", "gpu_type"),
    [
        ({"nvidia.com/A100-SXM4-80GB": 2}, 2, "a100-sxm4-80gb"),
        ({"nvidia.com/TU104GL_Tesla_T4": 1, "nvidia.com/mlnx_h100_rdma": 8}, 1, "tu104gl_tesla_t4"),
        ({"amd.com/mi300x": 4, "rdma/ib": 1}, 4, "mi300x"),
        ({"nvidia.com/rtx4090": 1, "nvidia.com/gpumem": 8000}, 1, "rtx4090"),
        ({"nvidia.com/gpu": 2, "nvidia.com/gpucores": 25}, 0.5, ""),
        ({"koordinator.sh/gpu": 50}, 0.5, ""),
    ],
)
def test_gpus_under_other_names(amounts, gpus, gpu_type):
    trace = read(listing(asking(**amounts)))
    assert (shapes(trace), trace.workload.gpu_type[0]) == ([(gpus, 600)], gpu_type)
    assert trace.summary().warnings == ()


@pytest.mark.parametrize("resource", ["google.com/tpu", "habana.ai/gaudi", "aliyun.com/gpu-mem"])
def test_an_accelerator_that_is_left_out_is_warned_of_and_can_be_counted(resource):
    content = listing(job(), asking(**{resource: 4}))
    assert f"--gpu-resource '{resource}'" in notices(read(content))
    assert shapes(read(content, gpu_resources=[resource])) == [(2, 900), (4, 600)]


def test_a_fraction_in_a_template():
    shared = job(parallelism=3, **template(0))
    annotations = {"gpu-fraction": "0.25", "gpu-fraction-num-devices": "2"}
    shared["spec"]["template"]["metadata"] = {"annotations": annotations}
    assert shapes(read(listing(shared))) == [(1.5, 900)]


def test_a_workload_covers_what_lies_levels_below_its_owner():
    ray = [owned(pod(name), "RayCluster", "tune-raycluster-x7k2p") for name in "ab"]
    assert shapes(read(listing(*ray, owned(workload(), "RayJob", "tune")))) == [(8, 660)]
    between = owned(item("JobSet", "inner", {}, {}), "Wrapper", "outer")
    between["metadata"]["uid"] = "JobSet-inner"
    chain = [between, owned(job(), "JobSet", "inner"), pod(owner="j")]
    assert shapes(read(listing(*chain, owned(workload(), "Wrapper", "outer")))) == [(8, 660)]
    later = owned(job(), "JobSet", "tune")
    later["metadata"]["creationTimestamp"] = at(50)
    assert len(read(listing(later, owned(workload(), "TrainJob", "tune"))).workload) == 2


def test_a_gang_is_one_job_for_each_time_that_it_ran():
    again = {"startTime": at(20), "completionTime": at(30)}
    jobs = [job("a"), job("b"), job("c", status=again)]
    assert shapes(read(listing(*(owned(each, "JobSet", "s") for each in jobs)))) == [
        (4, 900),
        (2, 600),
    ]
    group = {"scheduling.x-k8s.io/pod-group": "g"}
    assert shapes(read(listing(*(owned(pod(n), "Job", n, **group) for n in "ab")))) == [(4, 600)]
    assert len(read(listing(*(owned(job(n), "CronJob", "c") for n in "ab"))).workload) == 2


def test_a_workload_stopped_by_its_limit_ran_for_all_of_it():
    evicted = {**condition("Evicted", 30), "reason": "DeactivatedDueToMaximumExecutionTimeExceeded"}
    conditions = [condition("Admitted", 30, "False"), evicted]
    stopped = workload(conditions=conditions, accumulatedPastExecutionTimeSeconds=200)
    stopped["spec"] |= {"active": False, "maximumExecutionTimeSeconds": 900}
    assert shapes(read(listing(stopped))) == [(8, 900)]


def test_time_back_in_the_queue_is_not_run_time_so_far():
    past = {"accumulatedPastExecutionTimeSeconds": 60}
    waiting = workload("a", conditions=[condition("Admitted", 2, "False")], **past)
    resumed = workload(
        "b", conditions=[condition("Requeued", 2), condition("Admitted", 10)], **past
    )
    history = [(1, "Running"), (2, "Restarting"), (2, "Pending"), (10, "Running")]
    status = {
        "conditions": [condition(None, minute, phase) for minute, phase in history],
        "state": {"phase": "Running", "lastTransitionTime": at(10)},
    }
    volcano = item("Job", "v", {"tasks": [{"replicas": 1, **template(4)}]}, status)
    trace = read(listing(waiting, resumed, volcano, job()), keep_running=True)
    assert shapes(trace) == [(8, 60), (8, 360), (4, 360), (2, 900)]


def test_a_workload_keeps_its_team_flavour_and_priority():
    assigned = [{"name": "main", "flavors": {"cpu": "any", "nvidia.com/gpu": "h100"}}]
    admitted = workload(admission={"clusterQueue": "vision", "podSetAssignments": assigned})
    admitted["spec"] |= {"priority": -10, "priorityClassRef": {"name": "low"}}
    jobs = read(listing(admitted, workload("cleared"))).workload
    assert list(jobs.account) == ["vision", "vision"]
    assert (jobs.gpu_type[0], jobs.qos[0], jobs.priority[0]) == ("h100", "low", -10)


def test_keywords_may_have_any_letter_case():
    text = json.dumps(listing(pod(), workload()))
    shouted = text.replace("Succeeded", "SUCCEEDED").replace("Admitted", "admitted")
    assert shapes(read(shouted)) == shapes(read(text)) == [(2, 600), (8, 660)]
