"""What every exporter is given, and what it gives back."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any

from queuetune.base.errors import InputError
from queuetune.base.yaml_documents import dump_documents, styled
from queuetune.exporters.options import ExportOptions, queue_names
from queuetune.exporters.result import Step
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.wording import describe_jobs, format_percent


@dataclass(frozen=True)
class ExportPlan:
    config: Config
    """As the target applies it, with its mode and estimates filled in."""
    gpus: int
    options: ExportOptions
    source: str
    site: Site
    overlay: bool = False
    longest_limit: float | None = None
    """Of the workload's jobs, in seconds."""

    @property
    def names(self) -> list[str]:
        return queue_names(self.config, self.options.prefix)

    @property
    def points(self) -> list[int]:
        """What each queue of an overlay adds to a job's priority."""
        return self.config.queue_points(self.site)

    @property
    def heading(self) -> str:
        return (
            f"Written by queuetune from {self.source}, for {self.gpus} GPUs; "
            f"mode: {self.config.mode}, estimates: {self.config.estimates}."
        )

    @property
    def kubernetes_gpu(self) -> str:
        resource = self.options.gpu_resource or "nvidia.com/gpu"
        if "/" not in resource:
            raise InputError(
                f"Kubernetes names a GPU resource with its vendor's domain, which {resource!r} "
                "lacks. Use a name such as nvidia.com/gpu."
            )
        return resource

    def metadata(self, name: str, queue: int | None = None) -> dict[str, Any]:
        """For a Kubernetes object; the label finds everything that an export created."""
        annotations = {"queuetune/source": self.heading}
        if queue is not None:
            annotations["queuetune/takes"] = describe_jobs(self.config, queue)
        labels = {"queuetune/prefix": self.options.prefix}
        return {"name": name, "labels": labels, "annotations": annotations}

    def manifest(self, documents: Iterable[dict[str, Any]]) -> str:
        return f"# {self.heading}\n{dump_documents(map(styled, documents))}"

    def script(self, *parts: str, **values: object) -> str:
        """The named files of this package, joined, with each @NAME@ filled in."""
        values |= {"heading": self.heading, "prefix": self.options.prefix}
        folder = files("queuetune.exporters")
        text = "\n".join(folder.joinpath(part).read_text() for part in parts)
        return re.sub("@([A-Z_]+)@", lambda match: str(values[match[1].lower()]), text)

    def kubectl_script(self, part: str, **values: object) -> str:
        return self.script("checks.sh", "kubectl.sh", part, **values)

    def shares(self, amounts: Iterable[str]) -> list[str]:
        """What each queue takes and gives, in words."""
        return [
            f"{name} takes {describe_jobs(self.config, index)}: {amount}."
            for index, (name, amount) in enumerate(zip(self.names, amounts, strict=True))
        ]

    def rounding(self, amounts: list[int], what: str) -> list[str]:
        """A note on the queues whose whole number is over a tenth away from their share."""
        moved = [
            f"{name} from {format_percent(share)} to {format_percent(amount / sum(amounts))}"
            for name, share, amount in zip(self.names, self.config.shares, amounts, strict=True)
            if abs(amount / sum(amounts) - share) > share / 10
        ]
        return [f"{what} are whole numbers, which moves {', '.join(moved)}."] if moved else []


@dataclass(frozen=True)
class Translation:
    files: dict[str, str]
    how: list[str] = field(default_factory=list)
    conflicts: list[str] = field(default_factory=list)
    """The harm that the files would do to the site."""
    checked: str = ""
    untranslated: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    coexistence: str = ""
    apply: list[Step] = field(default_factory=list)
    undo: list[Step] = field(default_factory=list)
    diff: str | None = None
    settings: tuple[list[str], list[str]] | None = None
    """The site's settings before and after, a line each."""


def takes_back(config: Config) -> bool:
    """Elastic jobs always give up the pods that their queue has borrowed."""
    return config.mode == "elastic" or config.reclaim


def listed(names: Iterable[str]) -> str:
    """A few of the site's own names, for a message."""
    shown = [repr(name[:40]) for name in dict.fromkeys(names)]
    return ", ".join(shown[:3]) + (" …" if len(shown) > 3 else "")


def json_file(document: Any) -> str:
    return json.dumps(document, indent=2) + "\n"
