"""Configurations, manifests and strategies that the export tests share."""

import json
import math

from hypothesis import strategies as st
from ruamel.yaml import YAML

from queuetune.exporters.options import ExportOptions
from queuetune.exporters.router.router_file import RouterSettings
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.site import Site
from queuetune.usecases.fronts.export import export

GPU = "nvidia.com/gpu"
THREE_QUEUES = Config(
    mode="gang",
    estimates="limit",
    queues=[
        {"name": "narrow", "weight": 5, "max_size": 600, "max_gpus": 2},
        {"name": "small", "weight": 2, "max_size": 1200},
        {"name": "large", "weight": 1},
    ],
)
NAMES = ["wfq-0-narrow", "wfq-1-small", "wfq-2-large"]
OVERLAY = THREE_QUEUES.replace(points=500)
POINTS = [500, 200, 100]
VALUES = {"kueue": [1, 0, -1], "volcano": [2, 1, 0]}
BY_TIME = THREE_QUEUES.replace(
    queues=[
        {"name": "narrow", "weight": 5, "max_time": "10m", "max_gpus": 2},
        {"name": "small", "weight": 2, "max_time": "1h", "max_size": 14_400},
        {"name": "large", "weight": 1},
    ]
)
# GPUs, minutes and the queue, on both sides of each of its bounds.
TIMED_JOBS = [(2, 10, 0), (2, 11, 1), (3, 10, 1), (4, 60, 1), (1, 61, 2), (5, 60, 2), (1, None, 2)]
KUBEFLOW = {
    "PyTorchJob": "pytorchReplicaSpecs",
    "TFJob": "tfReplicaSpecs",
    "MPIJob": "mpiReplicaSpecs",
    "XGBoostJob": "xgbReplicaSpecs",
    "PaddleJob": "paddleReplicaSpecs",
    "JAXJob": "jaxReplicaSpecs",
}
KINDS = ["Job", "Volcano Job", "RayJob", "JobSet", "TrainJob", *KUBEFLOW]
_TEAM = {"cohort": "lab", "quotas": [{"flavour": "a100", "gpus": 4}]}
SITES = {
    "slurm": Site(nodes=[{"count": 2, "gpus": 4}], priority={"age": 100, "fair_share": 1000}),
    "kueue": Site(
        scheduler="kueue",
        gpus=8,
        kueue={"queues": [{"name": "vision", **_TEAM}, {"name": "speech", **_TEAM}]},
    ),
    "volcano": Site(
        scheduler="volcano", gpus=8, volcano={"queues": [{"name": "vision"}, {"name": "speech"}]}
    ),
}

# What Volcano's Helm chart installs.
STOCK_CONF = """\
actions: "enqueue, allocate, backfill"
tiers:
- plugins:
  - name: priority
  - name: gang
    enablePreemptable: false
  - name: conformance
- plugins:
  - name: overcommit
  - name: drf
    enablePreemptable: false
  - name: predicates
  - name: proportion
  - name: nodeorder
  - name: binpack
"""


def exported(to, config=THREE_QUEUES, gpus=8, site=None, **options):
    settings = Settings(site=site) if site else Settings(gpus=gpus)
    return export(config, to, settings, options=ExportOptions(**options))


def queue_of(config, gpus, minutes):
    """For a rigid job with this time limit, or with none."""
    seconds = minutes * 60 if minutes else math.inf
    return config.route(minutes and gpus * seconds, seconds, gpus)


def router_of(to, config=THREE_QUEUES, **options):
    return RouterSettings.parse(json.loads(exported(to, config, **options).files["router.json"]))


def reference_cases(shared, command):
    """Each case of a command, with its arguments."""
    folder = shared / "data" / "cases"
    cases = [
        (case, [folder / word if "." in word else word for word in case["command"].split()])
        for case in json.loads((folder / "expected.json").read_text())
        if case["command"].startswith(command)
    ]
    assert cases
    return cases


def documents(text):
    """Read as Kubernetes does, which is as YAML 1.1."""
    yaml = YAML(typ="safe", pure=True)
    return [yaml.load(f"%YAML 1.1\n---\n{part}") for part in text.split("\n---\n")]


def pod(gpus):
    container = {"name": "main", "image": "train", "resources": {"limits": {GPU: gpus}}}
    return {"spec": {"restartPolicy": "Never", "containers": [container]}}


def job(kind="Job", pods=1, gpus=1, **hints):
    """A manifest with `pods` pods of `gpus` GPUs, and `queuetune/` annotations."""
    batch = {"parallelism": pods, "template": pod(gpus)}
    workers = {"Worker": {"replicas": pods, "template": pod(gpus)}}
    trainer = {"numNodes": pods, "resourcesPerNode": {"limits": {GPU: gpus}}}
    version, spec = {
        "Job": ("batch/v1", batch),
        "JobSet": (
            "jobset.x-k8s.io/v1alpha2",
            {"replicatedJobs": [{"name": "workers", "template": {"spec": batch}}]},
        ),
        "TrainJob": (
            "trainer.kubeflow.org/v1alpha1",
            {"runtimeRef": {"name": "torch"}, "trainer": trainer},
        ),
        **{name: ("kubeflow.org/v1", {key: workers}) for name, key in KUBEFLOW.items()},
        "Volcano Job": (
            "batch.volcano.sh/v1alpha1",
            {"tasks": [{"name": "worker", "replicas": pods, "template": pod(gpus)}]},
        ),
        "RayJob": (
            "ray.io/v1",
            {
                "shutdownAfterJobFinishes": True,
                "rayClusterSpec": {
                    "headGroupSpec": {"template": pod(0)},
                    "workerGroupSpecs": [
                        {"groupName": "gpu", "replicas": pods, "template": pod(gpus)}
                    ],
                },
            },
        ),
    }[kind]
    metadata = {"name": "train"}
    if hints:
        metadata["annotations"] = {f"queuetune/{name}": str(hint) for name, hint in hints.items()}
    return {"apiVersion": version, "kind": kind.split()[-1], "metadata": metadata, "spec": spec}


def in_team_queue(kind, target, **fields):
    """A job as a team on that scheduler submits it."""
    manifest = job(kind, **fields)
    if target == "kueue":
        manifest["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "vision"}
    elif kind == "Volcano Job":
        manifest["spec"]["queue"] = "vision"
    elif kind in KUBEFLOW:
        manifest["spec"]["runPolicy"] = {"schedulingPolicy": {"queue": "vision"}}
    elif kind == "RayJob":
        manifest["metadata"]["labels"] = {"volcano.sh/queue-name": "vision"}
    elif kind != "TrainJob":
        spec = manifest["spec"]
        spec = spec["replicatedJobs"][0]["template"]["spec"] if kind == "JobSet" else spec
        spec["template"]["spec"]["schedulerName"] = "volcano"
        spec["template"]["metadata"] = {
            "annotations": {"scheduling.volcano.sh/queue-name": "vision"}
        }
    return manifest


@st.composite
def configs(draw, modes=("gang", "elastic")):
    names = draw(st.lists(st.text(min_size=1, max_size=63), min_size=1, max_size=12, unique=True))
    weights = st.floats(1e-12, 1e12) | st.integers(1, 100)
    bounds = {
        "max_size": st.none() | st.sampled_from([60, 119.9, 240, 600, 3600, 1e22]),
        "max_time": st.none() | st.sampled_from([59.9, 60, 120, 300]),
        "max_gpus": st.none() | st.sampled_from([0.5, 1, 2, 4]),
        "min_scaling": st.none() | st.sampled_from([0.5, 0.75, 1]),
    }
    queues = [{"name": name, "weight": draw(weights)} for name in names]
    return Config(
        mode=draw(st.sampled_from(modes)),
        queues=[
            *(queue | draw(st.fixed_dictionaries(bounds)) for queue in queues[:-1]),
            queues[-1],
        ],
        backfill=draw(st.sampled_from(["none", "heads", "all"])),
        reclaim=draw(st.booleans()),
        min_efficiency=draw(st.sampled_from([0, 0.75])),
    )
