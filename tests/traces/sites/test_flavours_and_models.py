"""Kubernetes dumps and histories together: flavours, GPU models, CPUs and memory."""

import json
import math

import pytest

from queuetune import InputError, Settings, read_scheduler, read_site, read_trace, write_site
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator
from queuetune.traces.files.read_log import ReadLog
from queuetune.traces.formats.kubernetes.accelerators import GpuCounter
from queuetune.traces.formats.kubernetes.pod_sizes import pod_size
from queuetune.traces.queues.kueue_workloads import queued_workload
from queuetune.traces.sites.kueue import read_kueue
from queuetune.traces.sites.volcano import read_volcano
from queuetune.traces.tables.json_records import Node
from tests.traces.sites.test_team_queues import GPU, STOCK, dump, item, mentions, volcano

TAINT = {"key": GPU, "effect": "NoSchedule"}
CAPACITY = item(
    "ConfigMap", "c", data={"volcano-scheduler.conf": STOCK.replace("proportion", "capacity")}
)


def group(**flavours):
    def entry(name, amount):
        return {"name": name, **(amount if isinstance(amount, dict) else {"nominalQuota": amount})}

    offers = ((name, [entry(*x) for x in own.items()]) for name, own in flavours.items())
    return {"flavors": [{"name": name, "resources": resources} for name, resources in offers]}


def queue(*groups, name="shared", **spec):
    return item("ClusterQueue", name, spec={"resourceGroups": groups, **spec})


def flavour(name, labels=None, **spec):
    return item("ResourceFlavor", name, spec={"nodeLabels": labels or {}, **spec})


def node(name, amounts, labels=None, **spec):
    return item(
        "Node", name, metadata={"labels": labels}, status={"allocatable": amounts}, spec=spec
    )


def pod(amounts, **spec):
    return {"spec": {"containers": [{"resources": {"limits": amounts}}], **spec}}


def at(minute):
    return f"2025-05-12T{9 + minute // 60:02}:{minute % 60:02}:00Z"


def job(minute, minutes, template, labels=None):
    labels = {"kueue.x-k8s.io/queue-name": "main"} if labels is None else labels
    metadata = {"creationTimestamp": at(minute), "labels": labels}
    status = {"startTime": at(minute), "completionTime": at(minute + minutes)}
    return item("Job", f"j{minute}", metadata=metadata, spec={"template": template}, status=status)


def workload(minute, minutes, template, flavours, **assigned):
    conditions = [
        {"type": kind, "status": "True", "lastTransitionTime": at(when)}
        for kind, when in (("Admitted", minute), ("Finished", minute + minutes))
    ]
    assignments = [{"name": "main", "flavors": flavours, **assigned}]
    return item(
        "Workload",
        f"w{minute}",
        metadata={"creationTimestamp": at(minute)},
        spec={"podSets": [{"name": "main", "count": 1, "template": template}]},
        status={
            "admission": {"clusterQueue": "shared", "podSetAssignments": assignments},
            "conditions": conditions,
        },
    )


def jobs_in(*items):
    return read_trace(dump(*items)[0]).workload


def starts(site, jobs):
    run = Simulator(jobs, Settings(site=site)).run("today")
    return (run.start - run.workload.submit_time[0]).tolist()


TWO = queue(group(small={GPU: 4}, large={GPU: 8}))
RUNS = [(0, 60, 8, "a100", "large"), (1, 20, 4, "a100", "large"), (2, 10, 2, "a10g", "small")]


@pytest.mark.parametrize("label", ["karpenter.k8s.aws/instance-gpu-name", "example.com/pool"])
@pytest.mark.parametrize("with_nodes", [False, True])
@pytest.mark.parametrize("tie", ["admission", "selector", "affinity", "table"])
def test_a_job_that_is_tied_to_a_flavour_by_any_label_waits_for_it(
    label, with_nodes, tie, tmp_path
):
    objects = [TWO, flavour("small", {label: "a10g"}), flavour("large", {label: "a100"})]
    objects += [node(x, {GPU: 8}, {label: x}) for x in ("a10g", "a100") if with_nodes]
    write_site(read_kueue(dump(*objects)), tmp_path / "site.yaml")

    def record(minute, minutes, gpus, model, name):
        if tie == "admission":
            return workload(minute, minutes, pod({GPU: gpus}), {GPU: name})
        term = {"matchExpressions": [{"key": label, "operator": "In", "values": [model, "h100"]}]}
        required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
        selector = {"nodeSelector": {label: model, "zone": "b"}}
        wish = selector if tie == "selector" else {"affinity": {"nodeAffinity": required}}
        return job(minute, minutes, pod({GPU: gpus}, **wish))

    jobs = jobs_in(*(record(*run) for run in RUNS))
    if tie == "table":
        types = [run[3] for run in RUNS]
        jobs = Workload.from_columns(
            [0, 60, 120], [8, 4, 2], duration=jobs.duration, gpu_type=types
        )
    assert starts(read_site(tmp_path / "site.yaml"), jobs) == [0, 3600, 120]


def test_a_listing_with_its_flavours_gives_taints_and_every_operator_their_due():
    flavours = [flavour("small", {"gb": "24"}, nodeTaints=[TAINT]), flavour("large", {"gb": "80"})]
    term = {"matchExpressions": [{"key": "gb", "operator": "Lt", "values": ["40"]}]}
    below = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    tolerant = {"tolerations": [{"key": GPU, "operator": "Exists"}]}
    wishes = [{}, tolerant, {**tolerant, "affinity": {"nodeAffinity": below}}]
    jobs = [job(minute, 5, pod({GPU: 1}, **wish)) for minute, wish in enumerate(wishes)]
    assert jobs_in(*jobs, *flavours).gpu_type.tolist() == ["large", "", "small"]


def test_nodes_go_with_the_flavours_that_select_them():
    product = {"nvidia.com/gpu.product": "A100"}
    site = read_kueue(
        dump(
            queue(group(small={GPU: 4}, large={GPU: 8}, gone={GPU: 2})),
            *(flavour(name, {"pool": name}) for name in ("small", "large", "gone")),
            node("n1", {GPU: 4}, {"pool": "small"}),
            node("n2", {GPU: 8}, {"pool": "large", **product}),
            node("n3", {GPU: 8}, {"pool": "serving"}),
        )
    )
    assert [(x.gpus, x.type) for x in site.nodes] == [(4, "small"), (8, "large"), (2, "gone")]
    assert mentions(site, "no flavour selects are left out: 'n3'", "No node of flavour 'gone'")
    jobs = Workload.from_columns([0, 1, 2], [4, 4, 4], duration=[9] * 3, gpu_type=["a100"] * 3)
    assert starts(site, jobs) == [0, 1, 9]


@pytest.mark.parametrize("with_nodes", [False, True])
def test_volcano_holds_each_model_to_its_own_quota(with_nodes):
    amounts = {"nvidia.com/t4": "4", "nvidia.com/a100": "2"}
    vision = item("Queue", "vision", spec={"deserved": amounts, "capability": amounts})
    nodes = [node(name[-2:], {"cpu": "64", name: "4"}) for name in amounts if with_nodes]
    site = read_volcano(dump(CAPACITY, vision, *nodes))
    times = {"duration": [3000, 3000, 1000, 500], "gpu_type": ["t4", "t4", "a100", "a100"]}
    assert [group.type for group in site.nodes] == ["t4", "a100"]
    jobs = Workload.from_columns([0, 10, 20, 30], [2, 2, 2, 1], **times)
    assert starts(site, jobs) == [0, 10, 20, 1020]


@pytest.mark.parametrize("scheduler", ["kueue", "volcano"])
def test_a_further_gpu_resource_reaches_the_site(scheduler, cli, tmp_path):
    gaudi = {"habana.ai/gaudi": 16}
    objects = [queue(group(gaudi2=gaudi)), item("Queue", "lab", spec={"deserved": gaudi})]
    (path := tmp_path / "dump.json").write_text(json.dumps({"kind": "List", "items": objects}))
    with pytest.raises(InputError, match="--gpu-resource"):
        read_scheduler(scheduler, [path])
    cli("site", "read", scheduler, path, "--gpu-resource", *gaudi, "--out", tmp_path / "site.yaml")
    assert read_site(tmp_path / "site.yaml").total_gpus == 16


def test_a_setting_that_is_not_known_to_be_harmless_is_named():
    spec = {
        "concurrentAdmissionPolicy": {"mode": 1},
        "preemption": {"grace": 0},
        "namespaceSelector": {"a": 1},
    }
    site = read_kueue(
        dump(
            queue(group(gpu={GPU: 4, "pods": 9}), **spec),
            flavour("gpu", cost=2),
            item("LocalQueue", "main", spec={"clusterQueue": "shared", "stopPolicy": "Hold"}),
            item("Configuration", "", multiKueue={"origin": "x"}, featureGates={"Novel": True}),
        )
    )
    names = ("concurrentAdmissionPolicy", "preemption.grace", "pods", "cost", "main", "Novel")
    assert mentions(site, "multiKueue", *map(repr, names))
    assert not mentions(site, "namespaceSelector")
    conf = STOCK.replace("name: drf", "name: drf, enableHierarchy: true, enableJobOrder: true")
    conf = conf.replace("name: gang", "name: gang, enableJobReady: false") + "configurations: [1]"
    site = volcano(conf, item("Queue", "q", spec={"dequeueStrategy": "fifo", "novel": 1}))
    assert mentions(site, "drf.enableHierarchy", "gang.enableJobReady", "'configurations'")
    assert mentions(site, "dequeueStrategy of 'q'", "'novel'")
    assert not mentions(site, "enableJobOrder")


def container(cpu, **more):
    return {"resources": {"requests": {"cpu": cpu}}, **more}


@pytest.mark.parametrize(
    ("spec", "size"),
    [
        (pod({"cpu": "1500m", "memory": "2Gi"})["spec"], (1.5, 2048)),
        (pod({"cpu": 2, "memory": "1G"})["spec"], (2, 1e9 / 2**20)),
        (pod({"cpu": "5e-1", "memory": "1048576e1"})["spec"], (0.5, 10)),
        (pod({"cpu": "lots", "memory": ".5Ti"})["spec"], (math.nan, 2**19)),
        ({"containers": [{"resources": {"requests": {"cpu": 0}, "limits": {"cpu": 4}}}]}, (0, 0)),
        ({"containers": [container(1), container(2)], "initContainers": [container(4)]}, (4, 0)),
        (
            {
                "containers": [container(3)],
                "initContainers": [container(1, restartPolicy="Always")],
            },
            (4, 0),
        ),
        ({"containers": [container(1)], "overhead": {"cpu": "250m", "memory": "1Mi"}}, (1.25, 1)),
        ({"containers": [container(1)], **container(6)}, (6, 0)),
    ],
)
def test_a_pod_is_as_large_as_kubernetes_counts_it(spec, size):
    assert pod_size(Node({"spec": spec}, 1)) == pytest.approx(size, nan_ok=True)


def test_a_history_has_sizes_and_the_queued_jobs_without_gpus():
    charged = {"count": 2, "resourceUsage": {"cpu": "9"}}
    jobs = jobs_in(
        workload(0, 9, pod({GPU: 1, "memory": "1Gi"}), {GPU: "large"}, **charged),
        workload(1, 9, pod({"cpu": 3}), {"cpu": "plain"}),
        job(2, 9, pod({"cpu": 64}), labels={}),
    )
    assert (jobs.gpus.tolist(), jobs.cpus.tolist(), jobs.memory[0]) == ([2, 0], [9, 3], 2048)
    assert jobs.gpu_type.tolist() == ["large", "plain"]


def test_a_watched_workload_has_its_size_and_its_selector():
    waiting = workload(
        0, 9, pod({GPU: 1, "cpu": 3, "memory": "1Gi"}, nodeSelector={"pool": "a"}), {}
    )
    queued = queued_workload(waiting | {"status": {}}, GpuCounter(ReadLog()), {})
    assert (queued.cpus, queued.memory, queued.gpu_type) == (3, 1024, "pool=a")


@pytest.mark.parametrize("tainted", [False, True])
def test_quotas_and_nodes_have_cpus_and_memory(tainted):
    cpus = {"nominalQuota": "8500m", "borrowingLimit": 2}
    nodes = [
        node("g", {GPU: 8, "cpu": "15500m", "memory": "64Gi"}, taints=[TAINT] * tainted),
        node("c", {"cpu": "32", "memory": "128Gi"}),
    ]
    site = read_kueue(
        dump(
            queue(group(plain={"cpu": cpus, "memory": "1Ti"}), group(gpu={GPU: 8}), cohort="lab"),
            queue(
                group(plain={"cpu": {"nominalQuota": 9, "lendingLimit": 5}}),
                name="etl",
                cohort="lab",
            ),
            *(flavour("plain"), flavour("gpu"), *nodes),
        )
    )
    (own,), (lab,) = site.kueue.queues, site.kueue.cohorts
    assert [(x.nominal, x.borrow) for x in own.all_quotas] == [(8, None), (8.5, 2), (2**20, None)]
    assert (lab.cpu_quotas[0].cpus, site.kueue.cpu_queues) == (5, ("etl",))
    sizes = [(0, 32, 131_072), (8, 15.5, 65_536)][tainted:]
    assert [(x.gpus, x.cpus, x.memory) for x in site.nodes] == sizes
    assert [x.shared_nodes for x in (site.kueue, site.kueue.flavours[0])] == [not tainted] * 2

    spec = {"capability": {"cpu": 0, "memory": "1Gi"}, "deserved": {"cpu": "500m"}}
    site = read_volcano(dump(item("Queue", "a", spec=spec), *nodes))
    (own,) = site.volcano.queues
    assert (own.cpus.capability, own.cpus.deserved, own.memory.capability) == (None, 0.5, 1024)
    assert [(x.gpus, x.cpus, x.memory) for x in site.nodes] == sizes
    assert (site.volcano.shared_nodes, site.volcano.other_cpus) == (not tainted, 32 * tainted)
