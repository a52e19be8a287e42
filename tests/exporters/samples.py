"""Configurations, manifests and strategies that the export tests share."""

import json

from hypothesis import strategies as st
from ruamel.yaml import YAML

from queuetune.exporters.options import ExportOptions
from queuetune.exporters.router.router_file import RouterSettings
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.settings import Settings
from queuetune.usecases.export import export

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


def exported(to, config=THREE_QUEUES, gpus=8, **options):
    return export(config, to, Settings(gpus=gpus), options=ExportOptions(**options))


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
    version, spec = {
        "Job": ("batch/v1", {"parallelism": pods, "template": pod(gpus)}),
        "Volcano Job": (
            "batch.volcano.sh/v1alpha1",
            {"tasks": [{"name": "worker", "replicas": pods, "template": pod(gpus)}]},
        ),
        "RayJob": (
            "ray.io/v1",
            {
                "rayClusterSpec": {
                    "headGroupSpec": {"template": pod(0)},
                    "workerGroupSpecs": [{"replicas": pods, "template": pod(gpus)}],
                }
            },
        ),
    }[kind]
    metadata = {"name": "train"}
    if hints:
        metadata["annotations"] = {f"queuetune/{name}": str(hint) for name, hint in hints.items()}
    return {"apiVersion": version, "kind": kind.split()[-1], "metadata": metadata, "spec": spec}


@st.composite
def configs(draw, modes=("gang", "elastic")):
    names = draw(st.lists(st.text(min_size=1, max_size=63), min_size=1, max_size=12, unique=True))
    weights = st.floats(1e-12, 1e12) | st.integers(1, 100)
    bounds = {
        "max_size": st.none() | st.sampled_from([60, 119.9, 240, 600, 3600, 1e22]),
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
