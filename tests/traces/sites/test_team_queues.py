import io
import json

import pytest

from queuetune.base.errors import InputError
from queuetune.simulator.model.sites.team_queues import Quota
from queuetune.traces import read_site
from queuetune.traces.sites.kueue import read_kueue
from queuetune.traces.sites.volcano import read_volcano
from queuetune.usecases.sites import read_scheduler
from tests.support.kueue_recordings import CONTROLLER, RECORDINGS

GPU = "nvidia.com/gpu"
PRODUCT = "nvidia.com/gpu.product"
TEAMS = RECORDINGS / "teams/queues.yaml"
STOCK = """
actions: "enqueue, allocate, backfill"
tiers:
- plugins: [{name: priority}, {name: gang}, {name: conformance}]
- plugins: [{name: overcommit}, {name: drf}, {name: predicates}, {name: proportion}]
"""


def item(kind, name, **parts):
    return {"kind": kind, **parts, "metadata": {"name": name, **parts.get("metadata", {})}}


def dump(*items):
    return [io.BytesIO(json.dumps({"kind": "List", "items": items}).encode())]


def groups(flavour="gpu", **entry):
    resources = [{"name": GPU, "nominalQuota": "4", **entry}]
    return [{"flavors": [{"name": flavour, "resources": resources}]}]


def cluster_queue(name="a", **spec):
    return item("ClusterQueue", name, spec={"resourceGroups": groups(), **spec})


def node(name, gpus, product="A100", **spec):
    status = {"allocatable": {"cpu": "64", GPU: str(gpus)}}
    return item("Node", name, metadata={"labels": {PRODUCT: product}}, status=status, spec=spec)


def mentions(site, *words):
    return all(any(word in sentence for sentence in site.not_modelled) for word in words)


def test_kueue_teams_are_read_with_their_quotas_and_names():
    site = read_kueue([TEAMS, CONTROLLER])
    robots = site.kueue.queues[2]
    assert (site.gpus, site.kueue.fair_sharing) == (16, True)
    assert site.kueue.share_rules == ("final-share",)
    assert (robots.cohort, robots.local_queues) == ("lab", ("robots/robots-jobs",))
    assert robots.quotas == tuple(Quota(flavour=f, gpus=2, borrow=2) for f in ("a100", "h100"))
    assert [each.value for each in site.kueue.priority_classes] == [100, 1000]


@pytest.mark.parametrize(
    ("version", "sharing", "expected"),
    [
        ("v1beta2", "fairSharing: {}", True),
        ("v1beta2", "", False),
        ("v1beta1", "fairSharing: {enable: true}", True),
        ("v1beta1", "fairSharing: {preemptionStrategies: [LessThanInitialShare]}", False),
    ],
)
def test_fair_sharing_is_on_only_if_the_configuration_says_so(version, sharing, expected):
    text = f"apiVersion: config.kueue.x-k8s.io/{version}\nkind: Configuration\n{sharing}"
    held = item("ConfigMap", "c", data={"controller_manager_config.yaml": text})
    assert read_kueue(dump(cluster_queue(), held)).kueue.fair_sharing is expected


def test_a_missing_configuration_is_said():
    site = read_kueue([TEAMS])
    assert not site.kueue.fair_sharing
    assert mentions(site, "fair sharing is taken to be off", "one pool")


def test_kueue_preemption_and_fungibility_are_read_in_either_version():
    queue = cluster_queue(
        cohort="old",
        resourceGroups=groups(nominalQuota="1k", lendingLimit=0),
        queueingStrategy="StrictFIFO",
        fairSharing={"weight": "750m"},
        flavorFungibility={"whenCanBorrow": "TryNextFlavor", "whenCanPreempt": "Preempt"},
        preemption={
            "reclaimWithinCohort": "LowerPriority",
            "withinClusterQueue": "LowerOrNewerEqualPriority",
            "borrowWithinCohort": {"policy": "LowerPriority", "maxPriorityThreshold": -5},
        },
    )
    assert read_kueue(dump(queue)).kueue.queues[0].model_dump(exclude_defaults=True) == {
        "name": "a",
        "cohort": "old",
        "quotas": ({"flavour": "gpu", "gpus": 1000, "lend": 0},),
        "strict": True,
        "weight": 0.75,
        "reclaim": "lower-priority",
        "preempt": "lower-or-newer",
        "reclaim_to_borrow": True,
        "reclaim_to_borrow_up_to": -5,
        "avoid_borrowing": True,
        "avoid_preempting": False,
    }


def test_what_kueue_does_beyond_the_model_is_listed():
    site = read_kueue(
        dump(
            cluster_queue(cohortName="leaf", admissionChecks=["x"], stopPolicy="Hold"),
            item("ClusterQueue", "cpus", spec={}),
            item("Cohort", "leaf", spec={"parentName": "top", "resourceGroups": groups()}),
            item(
                "ResourceFlavor", "gpu", spec={"nodeLabels": {PRODUCT: "A100"}, "topologyName": 1}
            ),
            item("Configuration", "", featureGates={"PrioritySortingWithinCohort": False}),
            node("n1", 2),
            node("n2", 2),
            node("n3", 8, unschedulable=True),
        )
    )
    assert mentions(site, "admission checks", "stopPolicy", "'cpus'", "tree of", "topology")
    assert mentions(site, "PrioritySortingWithinCohort", "'n3'", "promise 8 GPUs")
    assert [(group.count, group.gpus, group.type) for group in site.nodes] == [(2, 2, "a100")]
    assert (site.kueue.queues[0].cohort, site.kueue.cohorts[0].name) == ("top", "top")


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ([node("n", 8)], "no ClusterQueue.*kubectl get"),
        ([cluster_queue(queueingStrategy="Lifo")], "ClusterQueue 'a': queueingStrategy is 'Lifo'"),
        ([cluster_queue(resourceGroups=groups(nominalQuota="x"))], "'a': nominalQuota must be"),
        ([cluster_queue(resourceGroups=groups(lendingLimit=9))], "lend is 9"),
        ([cluster_queue(resourceGroups=groups(nominalQuota=0))], "Every GPU quota is 0"),
        ([cluster_queue(cohort="c"), item("Cohort", "c", spec={"parent": "c"})], "own ancestor"),
    ],
)
def test_bad_kueue_objects_are_named(items, message):
    with pytest.raises(InputError, match=message):
        read_kueue(dump(*items))


def volcano(conf, *more):
    created = {"creationTimestamp": "2025-01-01T00:00:00Z"}
    spec = {"weight": 3, "capability": {GPU: "6"}, "guarantee": {"resource": {GPU: 1}}}
    return read_volcano(
        dump(
            item("Queue", "root", spec={}),
            item("Queue", "new", metadata={"creationTimestamp": "2026"}, spec={"parent": "root"}),
            item("Queue", "old", metadata=created, spec=spec | {"reclaimable": False}),
            item("ConfigMap", "c", data={"volcano-scheduler.conf": conf}),
            node("n", 8),
            *more,
        )
    )


def test_volcano_queues_are_read_oldest_first_under_the_stock_configuration():
    site = volcano(STOCK, item("PriorityClass", "high", value=9))
    assert site.total_gpus == 8
    assert site.volcano.model_dump(exclude_defaults=True) == {
        "priority_classes": ({"name": "high", "value": 9},),
        "queues": (
            {"name": "old", "weight": 3, "capability": 6, "guarantee": 1, "reclaimable": False},
            {"name": "new"},
        ),
    }


def test_volcano_evicts_whole_jobs_only_where_gang_has_no_say():
    conf = STOCK.replace("backfill", "preempt, reclaim, shuffle").replace("overcommit", "sla")
    site = volcano(conf)
    setup = site.volcano
    assert (setup.reclaim, setup.preempt, setup.overcommit) == (True, False, "unlimited")
    assert mentions(site, "'shuffle'", "'sla'", "The action preempt")
    assert volcano(conf.replace("name: gang", "name: gang, enablePreemptable: no")).volcano.preempt


def test_volcano_without_nodes_takes_its_size_from_the_queues_or_asks():
    site = read_volcano(dump(item("Queue", "a", spec={"deserved": {GPU: 12}})))
    assert (site.gpus, site.volcano.plugin) == (12, "capacity")
    assert mentions(site, "Check `gpus`", "stock one is assumed")
    with pytest.raises(InputError, match="dumps the nodes too"):
        read_volcano(dump(item("Queue", "a", spec={"weight": 2})))


def test_the_written_file_reads_back_and_says_what_it_means():
    report = read_scheduler("kueue", [RECORDINGS / "teams", CONTROLLER])
    assert read_site(io.BytesIO(report.file.encode())) == report.site
    assert "Queue robots has 2 of a100 (borrows at most 2)" in report.description[3]
