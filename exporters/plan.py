"""What every exporter is given, and what it gives back."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from queuetune.base.errors import InputError
from queuetune.base.yaml_documents import dump_documents, styled
from queuetune.exporters.options import ExportOptions, queue_names
from queuetune.exporters.result import Step
from queuetune.simulator.model.config import Config
from queuetune.simulator.wording import describe_jobs, format_percent


@dataclass(frozen=True)
class ExportPlan:
    config: Config
    """As the target applies it, with its mode and estimates filled in."""
    gpus: int
    options: ExportOptions
    source: str

    @property
    def names(self) -> list[str]:
        return queue_names(self.config, self.options.prefix)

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
    checked: str = ""
    untranslated: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    coexistence: str = ""
    apply: list[Step] = field(default_factory=list)
    undo: list[Step] = field(default_factory=list)
    diff: str | None = None


def json_file(document: Any) -> str:
    return json.dumps(document, indent=2) + "\n"
