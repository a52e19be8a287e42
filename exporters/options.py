"""What an operator may choose about an export, and the names that follow from it.

Kubernetes, Slurm, Lua and a shell all take these names as they are.
"""

import re
import unicodedata
from typing import Annotated, Literal

from pydantic import AfterValidator, ConfigDict, Field

from queuetune.base.value import Value
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.names import USUAL_PREFIX

MAX_CONF_CHARACTERS = 50_000
MAX_LABEL = 63
LABEL = r"[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?"
_RESOURCE = rf"(?:{LABEL}(?:\.{LABEL}){{0,7}}/)?[A-Za-z0-9](?:[-\w.]{{0,61}}[A-Za-z0-9])?"
_OBJECT_NAME = rf"{LABEL}(?:\.{LABEL}){{0,3}}"
_URL = r"https://[-\w.\[\]:]{1,260}(?:/[-\w./]{0,200})?"


def queue_names(config: Config, prefix: str) -> list[str]:
    """Such as `wfq-0-small`. The number keeps names apart, and lists them in routing order."""
    digits = len(str(len(config.queues) - 1))
    names = []
    for index, queue in enumerate(config.queues):
        plain = unicodedata.normalize("NFKD", queue.name).encode("ascii", "ignore").decode()
        words = [] if queue.name == f"q{index}" else re.findall("[a-z0-9]+", plain.lower())
        names.append("-".join([prefix, f"{index:0{digits}}", *words])[:MAX_LABEL].rstrip("-"))
    return names


def _matching(pattern: str, remedy: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(f"{text[:80]!r} is not valid; use {remedy}")
        return text

    return AfterValidator(check)


Label = Annotated[
    str, _matching(LABEL, "lower-case letters, digits and inner hyphens, such as team-a")
]
Resource = Annotated[str, _matching(_RESOURCE, "a name such as amd.com/gpu, or gpu on Slurm")]
ObjectName = Annotated[str, _matching(_OBJECT_NAME, "a Kubernetes name, such as a100")]
_Url = Annotated[
    str, _matching(_URL, "an address such as https://queuetune.example.org:8443/route")
]
_Partition = Annotated[str, _matching(r"\w[-\w.+]{0,99}", "the name of one Slurm partition")]
JobKind = Literal[
    "Job",
    "Volcano Job",
    "RayJob",
    "JobSet",
    "TrainJob",
    "PyTorchJob",
    "TFJob",
    "MPIJob",
    "XGBoostJob",
    "PaddleJob",
    "JAXJob",
]
Deadline = Annotated[float, Field(ge=1, le=1000)]


class ExportOptions(Value):
    """A format ignores the options that it has no use for."""

    # As query parameters, the fields are described apart from the model.
    model_config = ConfigDict(use_attribute_docstrings=True)

    prefix: Label = Field(default=USUAL_PREFIX, max_length=24)
    """Starts the name of everything that the export creates."""
    gpu_resource: Resource | None = None
    """Left out: nvidia.com/gpu on Kubernetes, and the GRES gpu on Slurm."""
    namespaces: tuple[Label, ...] = Field(default=("default",), min_length=1, max_length=200)
    """Kubernetes: where jobs are routed. Left out of an overlay: everywhere."""
    deadline: Deadline | None = None
    """Kubernetes: stop a job after this multiple of its estimate. Left out, none is stopped.
    On Volcano each pod gets the deadline, so a Job's backoffLimit multiplies it."""
    webhook_url: _Url | None = None
    """Kubernetes: the router's address, if it runs outside the cluster."""
    volcano_conf: str | None = Field(default=None, max_length=MAX_CONF_CHARACTERS)
    """Volcano: the text of the site's volcano-scheduler.conf, to merge into."""
    overlay: bool | None = None
    """Add priority points to a site's own rules, in place of queues with a pool to themselves.
    Left out: on a site."""
    trial: bool = False
    """Only log what would be done to each job."""
    force: bool = False
    """Export even a configuration that is ruled out, or queues that would harm the site."""
    partitions: tuple[_Partition, ...] = Field(default=(), max_length=200)
    """Slurm: only jobs of these partitions are routed. Left out: those of any."""
    whole_nodes: bool = False
    """Slurm: every job in the routed partitions holds its nodes whole, with all their GPUs."""
    kinds: tuple[JobKind, ...] = Field(default=(), max_length=20)
    """Kubernetes: the kinds of job that are routed. Left out: all that the scheduler can see. On
    Volcano, name TrainJob only with Trainer 2.2 and runtimes that have podGroupPolicy.volcano."""
    flavor: ObjectName | None = None
    """Kueue: your own ResourceFlavor for GPU nodes. Left out, an empty one is made."""
    resources: tuple[Resource, ...] = Field(default=(), max_length=12)
    """Kueue: what else jobs may ask for, such as RDMA or hugepages."""
