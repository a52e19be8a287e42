"""Which of a site's caps, nodes and reservations keep a job from starting now, in words."""

from collections import Counter, defaultdict
from functools import cached_property

import numpy as np

from queuetune.base.amounts import format_memory
from queuetune.base.arrays import Floats, Ints
from queuetune.base.words import format_number
from queuetune.scheduler.cluster import Cluster
from queuetune.scheduler.job import Job
from queuetune.scheduler.site_terms import Terms
from queuetune.scheduler.views import WaitReason
from queuetune.simulator.model.admission import amount_in_words
from queuetune.simulator.model.sites import site_rules
from queuetune.simulator.model.sites.placement import RESOURCES, SPREAD, Placement, size_of
from queuetune.simulator.model.sites.site_rules import asked_of
from queuetune.simulator.wording import format_duration

Explanation = tuple[WaitReason, str]
_SLACK = 1e-9


def cap_words(who: str, resource: str, used: float, more: float = 0) -> str:
    if resource == "jobs":
        return f"{who} {amount_in_words(resource, used)} running, the most allowed."
    asked = format_memory(more) if resource == "memory" else format_number(more)
    return f"{who} {amount_in_words(resource, used)} in use, and may not have {asked} more."


class Obstacles:
    """For the cluster as it is now. Jobs that ask alike are looked into once."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._terms = cluster, cluster.spec.terms
        self._caps: dict[Terms, dict[str, str]] = {}
        self._shortages: dict[Terms, Explanation | None] = {}
        self._reservations: dict[tuple[Terms, float, bool], Explanation | None] = {}

    def caps(self, job: Job) -> dict[str, str]:
        """By resource, the first cap that the job would pass."""
        if (terms := self._terms.of(job.spec)) not in self._caps:
            found = self._caps[terms] = {}
            for counter, limits in terms.rules.caps.items():
                for resource, most in limits.items():
                    more = asked_of(resource, terms.request.shape)
                    used = sum(
                        count * asked_of(resource, other.request.shape)
                        for other, count in self._counted[counter]
                    )
                    if more and used + more > most + _SLACK:
                        found.setdefault(resource, cap_words(_who(counter), resource, used, more))
        return self._caps[terms]

    def shortage(self, job: Job) -> Explanation | None:
        """If enough GPUs are free, but on nodes that lack the CPUs or memory."""
        site = self._terms.site
        if not (site.counted and site.nodes) or job.spec.gpus > self._free_gpus + _SLACK:
            return None
        if (terms := self._terms.of(job.spec)) not in self._shortages:
            self._shortages[terms] = self._shortage(terms)
        return self._shortages[terms]

    def reservation(self, job: Job, *, wholly: bool) -> Explanation | None:
        """If it leaves no room for the job at all; or unless `wholly`, none beside what runs."""
        if not self._terms.site.reservations:
            return None
        length = self._cluster.spec.planned_length(job.spec.time_limit, job.state.estimate)
        if (key := (self._terms.of(job.spec), length, wholly)) not in self._reservations:
            self._reservations[key] = self._reservation(*key)
        return self._reservations[key]

    def _reservation(self, terms: Terms, length: float, wholly: bool) -> Explanation | None:
        now, site = self._cluster.now, self._terms.site
        if terms.closures.first_open(now, length) > now:
            moment = max(float(terms.closures.next_start(now)), now)
        else:
            spare = self._free_gpus - terms.request.shape.gpus
            taken = self._terms.reserved.most_taken(terms.ways, now, now + length)
            if wholly or not 0 <= spare < taken:
                return None
            moment = now
        groups = [site.node_groups[index] for way in terms.ways for index in way.groups]
        elsewhere = {name for group in site.nodes for name in group.reservations}
        elsewhere -= {name for group in groups for name in group.reservations}
        later = (x for x in site.reservations if x.until > moment and x.name not in elsewhere)
        # Of those that have begun by then, the latest is the one that took the last of the room.
        first = min(later, key=lambda each: (max(each.start, moment), -each.start))
        name = f"the reservation {first.name}" if first.name else "a reservation"
        if first.start <= now:
            return "reservation", f"GPUs that it needs are set aside for {name}."
        begins = format_duration(round(first.start - now))
        return "reservation", f"It might not end before {name} begins, in {begins}."

    def _shortage(self, terms: Terms) -> Explanation | None:
        def fits(resources: int) -> bool:
            return any(self._seats(self._free, way, resources) is not None for way in terms.ways)

        if not fits(1) or fits(len(RESOURCES)):
            return None
        lacking: WaitReason = "memory" if fits(2) else "cpus"
        needed = amount_in_words(lacking, getattr(terms.request.shape, lacking))
        where = f"the {needed} that it needs" if getattr(terms.request.shape, lacking) else "room"
        return lacking, f"Enough GPUs are free, but not on nodes with {where}."

    @cached_property
    def _running(self) -> list[Terms]:
        jobs = (job.spec for _, job in sorted(self._cluster.engaged.items()))
        return [self._terms.of(job) for job in jobs if not self._terms.is_reserved(job)]

    @cached_property
    def _free_gpus(self) -> float:
        return self._cluster.spec.gpus - sum(each.request.shape.gpus for each in self._running)

    @cached_property
    def _counted(self) -> dict[site_rules.Counter, list[tuple[Terms, int]]]:
        found = defaultdict(list)
        for terms, count in Counter(self._running).items():
            for counter in terms.rules.caps:
                found[counter].append((terms, count))
        return found

    @cached_property
    def _group_of_node(self) -> Ints:
        groups = self._terms.site.node_groups
        return np.repeat(np.arange(len(groups)), [group.count for group in groups])

    @cached_property
    def _free(self) -> Floats:
        """By node and resource. No queue says where jobs run, so they are placed as in a play."""
        sizes = np.array(list(map(size_of, self._terms.site.node_groups)), float)
        free = sizes[self._group_of_node]
        for terms in self._running:
            found = (self._seats(free, way, len(RESOURCES)) for way in terms.ways)
            if seats := next(filter(None, found), None):
                free[seats[0]] -= seats[1]
        return free

    def _seats(self, free: Floats, way: Placement, resources: int) -> tuple[Ints, Floats] | None:
        """The fullest nodes with enough of the first `resources`, and what is taken on each."""
        usable = np.zeros(self._group_of_node[-1] + 1, bool)
        usable[list(way.groups)] = True
        nodes, amounts = np.flatnonzero(usable[self._group_of_node]), np.array(way.amounts)
        nodes = nodes[np.argsort(free[nodes, 0], kind="stable")]
        if way.nodes == SPREAD:
            so_far = np.minimum(np.cumsum(free[nodes[::-1]], axis=0), amounts)
            enough = (so_far[-1] >= amounts - _SLACK)[:resources].all()
            return (nodes[::-1], np.diff(so_far, axis=0, prepend=0)) if enough else None
        each = amounts / way.nodes
        nodes = nodes[(free[nodes] >= each - _SLACK)[:, :resources].all(axis=1)]
        return (nodes[: way.nodes], each) if len(nodes) >= way.nodes else None


def _who(counter: site_rules.Counter) -> str:
    if counter[0] in ("user", "member", "qos user"):
        return "You have"
    return f"QOS {counter[1]} has" if counter[0] == "qos total" else f"Account {counter[-1]} has"
