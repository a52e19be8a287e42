"""Team queues as clusters have them, and a change of each setting that can be written to them."""

import io
import json

from queuetune.simulator.model.config import Config
from queuetune.simulator.model.sites.setting_table import place_of
from queuetune.simulator.model.sites.site_change import SiteChange
from queuetune.usecases.sites import read_scheduler

GPU, MIG = "nvidia.com/gpu", "nvidia.com/mig-1g.5gb"


def _object(kind, name, spec, **metadata):
    api = "scheduling.volcano.sh/v1beta1" if kind == "Queue" else "kueue.x-k8s.io/v1beta2"
    return {"apiVersion": api, "kind": kind, "metadata": {"name": name, **metadata}, "spec": spec}


def _group(resources, **flavours):
    """Each flavour's settings are those of the last resource."""
    others = [{"name": name, "nominalQuota": 6} for name in resources[:-1]]
    return {
        "coveredResources": resources,
        "flavors": [
            {"name": name, "resources": [*others, {"name": resources[-1], **quota}]}
            for name, quota in flavours.items()
        ],
    }


def _cluster_queue(name, *groups, **spec):
    return _object("ClusterQueue", name, {"cohortName": "lab", "resourceGroups": groups, **spec})


OBJECTS = {
    "kueue": [
        _cluster_queue(
            "robots",
            _group(["cpu"], plain={"nominalQuota": "64", "borrowingLimit": "6"}),
            _group(
                [MIG, GPU],
                h100={"nominalQuota": "2", "borrowingLimit": 2},
                a100={"nominalQuota": "4000m", "borrowingLimit": "6"},
            ),
        ),
        _cluster_queue(
            "speech",
            _group(["nvidia.com/t4"], t4={"nominalQuota": "1k", "lendingLimit": 3}),
            fairSharing={"weight": "750m"},
            queueingStrategy="StrictFIFO",
        ),
        _cluster_queue("vision", _group([GPU], a100={"nominalQuota": 4})),
        _object("Cohort", "lab", {"resourceGroups": [_group([GPU], a100={"nominalQuota": 2})]}),
    ],
    "volcano": [
        _object(
            "Queue",
            "vision",
            {"capability": {"cpu": "64", GPU: 12}, "deserved": {GPU: "8"}, "guarantee": {}},
            annotations={"owner": 'a "quoted": {text},'},
        ),
        _object(
            "Queue",
            "speech",
            {"capability": {"aliyun.com/gpu-count": 3, "amd.com/gpu": "6"}, "priority": 2},
        ),
        _object("Queue", "idle", {"weight": 2}),
    ],
}
CHANGES = {
    "kueue": {
        "kueue.queues.robots.quotas.a100.borrow": None,
        "kueue.queues.robots.quotas.a100.gpus": 2,
        "kueue.queues.robots.quotas.a100.lend": 1,
        "kueue.queues.robots.quotas.h100.borrow": 0,
        "kueue.queues.robots.weight": 2.5,
        "kueue.queues.robots.preempt": "lower-priority",
        "kueue.queues.speech.quotas.t4.gpus": 1000.5,
        "kueue.queues.speech.quotas.t4.lend": None,
        "kueue.queues.speech.strict": False,
        "kueue.queues.speech.weight": 10,
        "kueue.queues.vision.quotas.a100.borrow": 3,
        "kueue.queues.vision.quotas.a100.gpus": 7,
        "kueue.queues.vision.reclaim": "any",
        "kueue.queues.vision.strict": True,
        "kueue.cohorts.lab.quotas.a100.gpus": 1,
    },
    "volcano": {
        "volcano.queues.vision.capability": None,
        "volcano.queues.vision.deserved": 6,
        "volcano.queues.vision.guarantee": 2,
        "volcano.queues.speech.capability": 8,
        "volcano.queues.speech.deserved": 2,
        "volcano.queues.speech.priority": 0,
        "volcano.queues.idle.capability": 4,
        "volcano.queues.idle.priority": 1,
    },
}
BY_MODEL = [
    _object(
        "Queue",
        "models",
        {"capability": {"cpu": "64", "nvidia.com/A100_80GB": 8, "nvidia.com/t4": "4"}},
    )
]
MODEL_CHANGES = {
    "volcano.queues.models.capability": 5,
    "volcano.queues.models.types.t4.capability": None,
    "volcano.queues.models.types.t4.deserved": 3,
    "volcano.queues.models.types.t4.guarantee": 1,
    "volcano.queues.models.types.a100_80gb.capability": 6,
}
_BESIDE = {
    "kueue": {"kind": "Configuration", "fairSharing": {}},
    "volcano": {
        "actions": "enqueue, allocate",
        "tiers": [{"plugins": [{"name": "priority"}, {"name": "gang"}, {"name": "capacity"}]}],
    },
}
_NODE = {"kind": "Node", "metadata": {"name": "n1"}, "status": {"allocatable": {GPU: "2000"}}}


def site_of(to, items):
    files = [{"kind": "List", "items": [*items, _NODE]}, _BESIDE[to]]
    return read_scheduler(to, [io.BytesIO(json.dumps(each).encode()) for each in files]).site


def change_of(settings, queues=None, leave_out=()):
    values = {place_of(path): new for path, new in settings.items() if not path.endswith(leave_out)}
    alone = Config(mode="gang", queues=[{"name": "all", "weight": 1}])
    return (queues or alone).replace(site=SiteChange(values))
