"""What every exporter is given, and the means that they share."""

import difflib
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from typing import Any, NamedTuple

from queuetune.base.errors import InputError
from queuetune.base.yaml_documents import dump_documents, styled
from queuetune.exporters.options import ExportOptions, queue_names
from queuetune.exporters.result import Translation
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.in_force import as_config, installed_queues
from queuetune.simulator.model.names import Target
from queuetune.simulator.model.sites.setting_table import Place, setting_at
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.site_change import value_at
from queuetune.simulator.wording import describe_jobs, format_percent


class Edit(NamedTuple):
    """One setting of the site that an export changes."""

    place: Place
    before: Any
    after: Any

    @property
    def lowers_gpus(self) -> bool:
        if setting_at(self.place).unit != "gpus" or self.after is None:
            return False
        return self.before is None or self.after < self.before


@dataclass(frozen=True)
class ExportPlan:
    target: Target
    config: Config
    """As the target applies it, with its mode and estimates filled in."""
    gpus: int
    options: ExportOptions
    source: str
    site: Site
    """As it is today."""
    overlay: bool
    longest_limit: float | None
    """Of the workload's jobs, in seconds."""
    mark: str = ""
    """Of the stored point, if it is one."""

    @property
    def routes(self) -> bool:
        """False for a change of settings alone, which needs no Lua script and no router."""
        return not self.config.site or self.config.brings_queues

    @property
    def replaced(self) -> Config | None:
        """The installed queues whose place this overlay's take."""
        queues = installed_queues(self.site) if self.overlay and self.routes else ()
        return as_config(queues) if queues else None

    @cached_property
    def changed_site(self) -> Site:
        return self.config.applied_to(self.site)

    @cached_property
    def edits(self) -> list[Edit]:
        return edits_of(self.config, self.site)

    @property
    def names(self) -> list[str]:
        return queue_names(self.config, self.options.prefix)

    @property
    def points(self) -> list[int]:
        """What each queue of an overlay adds to a job's priority."""
        return self.config.queue_points(self.site)

    @property
    def by_time(self) -> bool:
        return any(queue.max_time for queue in self.config.queues)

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

    def kubernetes_object(
        self, api: str, kind: str, name: str, queue: int | None = None, **body: object
    ) -> dict[str, Any]:
        """Its label finds everything that an export created."""
        annotations = {"queuetune/source": self.heading}
        if queue is not None:
            annotations["queuetune/takes"] = describe_jobs(self.config, queue)
        labels = {"queuetune/prefix": self.options.prefix}
        metadata = {"name": name, "labels": labels, "annotations": annotations}
        return {"apiVersion": api, "kind": kind, "metadata": metadata, **body}

    def manifest(self, documents: Iterable[dict[str, Any]]) -> str:
        return f"# {self.heading}\n{dump_documents(map(styled, documents))}"

    def script(self, *parts: str, **values: object) -> str:
        """The named files of this package, joined, with each @NAME@ filled in."""
        values |= {"heading": self.heading, "prefix": self.options.prefix}
        folder = files("queuetune.exporters")
        text = "\n".join(folder.joinpath(part).read_text() for part in parts)
        return re.sub("@([A-Z_]+)@", lambda match: str(values[match[1].lower()]), text)

    def accepted(self, conflicts: list[str]) -> list[str]:
        """The harm that the files would do to the site, as warnings. Raises unless it is meant."""
        if conflicts and not (self.options.force or self.options.trial):
            raise InputError(
                "Nothing was written, because queues with a pool of their own would harm this "
                f"site. {' '.join(conflicts)} Add --overlay to keep the site's rules, or --force."
            )
        return conflicts

    def demand(self, time: str) -> str:
        """What a job's queue follows from, in words."""
        return f"its GPUs {'and' if self.by_time else 'times'} its {time}"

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


def edits_of(config: Config, site: Site) -> list[Edit]:
    """Leaves out the settings that already have their value."""
    edits = (Edit(place, value_at(site, place), new) for place, new in (config.site or {}).items())
    return [edit for edit in edits if edit.before != edit.after]


def with_diff(made: Translation, name: str, before: list[str], after: list[str]) -> Translation:
    """Adds what changes in the lines of a file, or in all of the settings of the `site`."""
    context = len(before) if name == "site" else 3
    lines = difflib.unified_diff(before, after, f"a/{name}", f"b/{name}", n=context, lineterm="")
    diff = "".join(f"{line}\n" for line in lines)
    return made.replace(diff=diff, files=made.files | {f"{name.removesuffix('.conf')}.diff": diff})


def takes_back(config: Config) -> bool:
    """Elastic jobs always give up the pods that their queue has borrowed."""
    return config.mode == "elastic" or config.reclaim


def json_file(document: Any) -> str:
    return json.dumps(document, indent=2) + "\n"
