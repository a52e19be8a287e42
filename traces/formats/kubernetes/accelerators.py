"""How many GPUs a pod asks for, under the many names that device plugins give them."""

import re
from collections.abc import Sequence

from queuetune.traces.files.read_log import ReadLog
from queuetune.traces.jobs.job_rows import Gpus, total_gpus
from queuetune.traces.tables.json_records import Node

_WHOLE = re.compile(r"[\w.-]+/(p?gpu|gpu-count)|gpu\.intel\.com/(i915|xe)")
_SLICE = re.compile(r"nvidia\.com/(mig-.+|.+\.shared)|volcano\.sh/v?gpu-number|nvidia\.com/vgpu")
_VENDOR = re.compile(r"(?:(?:nvidia|amd)\.com/(?:gpu[-_.])?|[\w.-]+/gpu[-_.])(.+)")
_MODEL = re.compile(
    r"(?<![a-z\d])([abhklmptv]|g[abhpv]|tu|ad|mi)\d{1,4}[a-z]{0,3}(?![a-z\d])"
    r"|tesla|rtx|gtx|geforce|titan|quadro|radeon|instinct"
)
_PERCENT_OF_EACH = re.compile(
    r"nvidia\.com/(gpucores|gpumem-percentage)|volcano\.sh/vgpu-(cores|memory-percentage)"
)
_PERCENT_IN_ALL = re.compile(r"tencent\.com/vcuda-core|koordinator\.sh/gpu(-core|-memory-ratio)?")
_MEMORY_OR_CORES = re.compile(r"mem|core|priority")
_NETWORK = re.compile(r"rdma|sriov|mlnx|roce|hostdev|infiniband|(?<![a-z])(ib|nic|vf|net)")
_ACCELERATOR = re.compile(
    r"nvidia\.com/|amd\.com/|[gtnxiv]pu|gaudi|habana|neuron|ascend|fpga|mlu|dcu|gcu|cuda|accel"
)
_SCALED = r"(\+?(?:[0-9]{1,18}(?:\.[0-9]*)?|\.[0-9]+))(?:([num])|([kKMGTPE])(i?))"
TYPE_LABEL = re.compile(r"(gpu[-_.]?(product|type|model)|accelerator(-type)?)$")


class GpuCounter:
    """Says in the log what it assumed, and what it left out."""

    def __init__(self, log: ReadLog, also: Sequence[str] = ()) -> None:
        """`also` names further resources that count as GPUs."""
        self._log, self._also = log, also

    def pod(self, pod: Node) -> Gpus:
        """For a Pod, or a template of one."""
        spec = pod["spec"]
        sidecars: list[Gpus] = []
        phases = []
        for container in spec["initContainers"].each():
            phases.append(total_gpus([*sidecars, gpus := self._container(container)]))
            sidecars += [gpus] if container["restartPolicy"].is_word("Always") else []
        running = total_gpus([*sidecars, *map(self._container, spec["containers"].each())])
        gpus = max([running, *phases], key=lambda phase: phase.amount)
        selector = spec["nodeSelector"]
        chosen = (selector[name].text() for name in selector.names() if TYPE_LABEL.search(name))
        amount = gpus.amount or self._annotated(pod["metadata"]["annotations"])
        return Gpus(amount, gpus.type or next(chosen, "").lower())

    def asked(self, pod: Node) -> Gpus:
        """The same, where nothing else tells what its resource claims come to."""
        if pod["spec"]["resourceClaims"]:
            self._log.warn(
                "GPUs from resource claims (dynamic resource allocation) are not counted, except "
                "where Kueue has charged them to a Workload."
            )
        return self.pod(pod)

    def charged(self, amounts: Node) -> Gpus:
        """In Kueue's sums over a pod set. Parts of GPUs cannot be told from those, and give 0."""
        names = amounts.names()
        if any(_PERCENT_OF_EACH.fullmatch(x) or _PERCENT_IN_ALL.fullmatch(x) for x in names):
            return Gpus(0)
        return self._total({name: amounts[name] for name in names})

    def is_gpu(self, resource: str) -> bool:
        named = resource in self._also or _WHOLE.fullmatch(resource) or _SLICE.fullmatch(resource)
        return bool(named or model_of(resource))

    def _annotated(self, annotations: Node) -> float:
        """Run:ai and KAI take parts of a GPU from annotations."""
        if annotations["gpu-memory"] and not annotations["gpu-fraction"]:
            self._log.warn("Shares of a GPU that are asked for by gpu-memory are not counted.")
        devices = annotations["gpu-fraction-num-devices"]
        return annotations["gpu-fraction"].number(0) * devices.number(1)

    def _container(self, container: Node) -> Gpus:
        # Where a resource has both, the request repeats the limit.
        amounts = {
            name: container["resources"][part][name]
            for part in ("requests", "limits")
            for name in container["resources"][part].names()
            if "/" in name or name in self._also
        }
        return self._total(amounts)

    def _total(self, amounts: dict[str, Node]) -> Gpus:
        of_each = [quantity(amounts.pop(n)) for n in list(amounts) if _PERCENT_OF_EACH.fullmatch(n)]
        in_all = [quantity(amounts.pop(n)) for n in list(amounts) if _PERCENT_IN_ALL.fullmatch(n)]
        counted = [name for name in amounts if self.is_gpu(name)]
        gpus = total_gpus(Gpus(quantity(amounts[name]), model_of(name)) for name in counted)
        if any(of_each):
            gpus = Gpus((gpus.amount or 1) * min(max(of_each), 100) / 100, gpus.type)
        elif any(in_all):
            gpus = Gpus(max(in_all) / 100, gpus.type)
        elif any(map(_SLICE.fullmatch, counted)):
            self._log.assume("Each MIG slice or virtual GPU counts as one GPU.")
        for name in amounts.keys() - counted:
            explained = _NETWORK.search(name) or (gpus.amount and _MEMORY_OR_CORES.search(name))
            if _ACCELERATOR.search(name.lower()) and not explained and amounts[name].text() != "0":
                self._log.left_out(name)
        return gpus


def model_of(resource: str) -> str:
    """The t4 of `nvidia.com/t4`; empty if the name gives no model."""
    found = _VENDOR.fullmatch(resource.lower().removesuffix(".shared"))
    name = found[1][:100] if found else ""
    return name if _MODEL.search(name) and not (_NETWORK.search(name) or "mem" in name) else ""


def quantity(amount: Node, default: float = 0) -> float:
    scaled = re.fullmatch(_SCALED, amount.text())
    if not scaled:
        return amount.number(default)
    if scaled[2]:
        return float(float(scaled[1]) / 1000 ** ("mun".index(scaled[2]) + 1))
    base = 1024 if scaled[4] else 1000
    return float(float(scaled[1]) * base ** ("KMGTPE".index(scaled[3].upper()) + 1))
