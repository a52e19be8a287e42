"""The resources that Volcano divides among its queues, and which of them a job draws on."""

import math

from queuetune.simulator.model.sites.entitlements import type_in, typed
from queuetune.simulator.model.sites.nodes import NodeGroup
from queuetune.simulator.model.sites.placement import Shape, placements
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.team_queues import BESIDE_GPUS, Share, VolcanoQueue

_NO_SHARE = Share()


def share_of(queue: VolcanoQueue, resource: str) -> Share | VolcanoQueue:
    if kind := type_in(resource):
        return queue.types.get(kind, _NO_SHARE)
    return queue if resource == "gpus" else getattr(queue, resource) or _NO_SHARE


def other_gpu_nodes(site: Site) -> list[NodeGroup]:
    """Those whose type is no resource of its own."""
    assert site.volcano
    own = site.volcano.type_resources
    return [x for x in site.node_groups if x.gpus and (x.type or "").lower() not in own]


class Shares:
    """A resource is `gpus`, `cpus`, `memory`, or what `typed` calls a GPU type."""

    def __init__(self, site: Site) -> None:
        assert site.volcano
        self._site, self._setup = site, site.volcano
        self.totals = {"gpus": float(sum(x.count * x.gpus for x in other_gpu_nodes(site)))}
        """By each resource that can hold a job back. Infinite where the site does not say."""
        for kind in site.volcano.type_resources:
            groups = (x for x in site.node_groups if (x.type or kind).lower() == kind)
            self.totals[typed(kind)] = sum(x.count * x.gpus for x in groups)
        for name in BESIDE_GPUS:
            if (total := self._total(name)) < math.inf or name in site.volcano.counted:
                self.totals[name] = total
        self._guaranteed = {
            name: sum(share_of(queue, name).guarantee for queue in site.volcano.queues)
            for name in self.totals
        }

    def _total(self, resource: str) -> float:
        other = getattr(self._setup, f"other_{resource}")
        if not (other or self._setup.shared_nodes):
            return math.inf
        groups = self._site.node_groups
        return float(other + sum(x.count * (getattr(x, resource) or math.inf) for x in groups))

    def left_to(self, queue: VolcanoQueue, resource: str) -> float:
        """By the guarantees of the others."""
        total, own = self.totals[resource], share_of(queue, resource).guarantee
        return min(max(total - self._guaranteed[resource], 0) + own, total)

    def ceiling(self, queue: VolcanoQueue, resource: str) -> float:
        most = share_of(queue, resource).capability
        return min(self.left_to(queue, resource), math.inf if most is None else most)

    def asked(self, queue: VolcanoQueue, job: Shape) -> dict[str, float]:
        """By resource, with its GPUs first. A job that really ran asks no more than it can get."""
        asked = {self._gpu_resource(queue, job): job.gpus}
        for name in BESIDE_GPUS:
            if name in self.totals:
                most = self.ceiling(queue, name) if job.ran else math.inf
                asked[name] = min(getattr(job, name), most)
        return asked

    def _gpu_resource(self, queue: VolcanoQueue, job: Shape) -> str:
        """A pod names one. Where the history leaves a choice, that of which it can get most."""
        own = self._setup.type_resources
        kinds = [x for x in job.types or ([] if self.totals["gpus"] else own) if x in own]
        if not (kinds and job.gpus):
            return "gpus"

        def merit(kind: str) -> tuple[bool, float]:
            held = placements(self._site, "", job._replace(gpu_type=kind))
            return bool(held), self.ceiling(queue, typed(kind))

        return typed(max(kinds, key=merit) if kinds[1:] else kinds[0])
