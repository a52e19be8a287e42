"""A Slurm site's nodes and advance reservations: where a job fits now, and when it will."""

import math
from dataclasses import dataclass

from tests.simulator.plain.cluster import exact

SPREAD = 0


@dataclass(frozen=True)
class Node:
    index: int
    size: tuple
    """Its GPUs, CPUs and memory."""
    type: str | None = None
    partitions: tuple = ()
    reservations: tuple = ()


@dataclass
class Hold:
    """What the plan keeps for a blocked job: whole nodes, and GPUs of the total."""

    start: object
    end: object
    nodes: list
    gpus: object


def enough(have, need):
    return all(own >= needed for own, needed in zip(have, need, strict=True))


def total(amounts):
    return tuple(map(sum, zip(*amounts, (0, 0, 0), strict=True)))


class SlurmNodes:
    def __init__(self, site):
        self.site, self.nodes = site, []
        self.owned = site.gpus or sum(g.count * g.gpus for g in site.nodes)
        for g in site.nodes:
            size = (g.gpus, *(exact(x) if x else math.inf for x in (g.cpus, g.memory)))
            for _ in range(max(round(g.count * (1 - site.out_of_service / self.owned)), 1)):
                self.nodes.append(Node(len(self.nodes), size, g.type, g.partitions, g.reservations))
        if not site.nodes:
            self.nodes = [Node(0, (site.gpus - site.out_of_service, math.inf, math.inf))]

    def in_partition(self, job):
        return [
            x
            for x in self.nodes
            if not (job.partition and x.partitions) or job.partition in x.partitions
        ]

    def usable(self, job):
        kinds = job.gpu_type.split(",") if job.gpus and job.gpu_type else None
        return [x for x in self.in_partition(job) if not kinds or x.type in (None, *kinds)]

    def choices(self, job):
        """Each way to place it: the nodes, how many it takes, and what it takes of all those."""
        asked, found = (job.gpus, job.cpus, job.memory), []
        usable = [x for x in self.usable(job) if x.size[0] or not job.gpus]
        partition = self.site.partitions.get(job.partition)
        whole = self.site.nodes and partition and partition.exclusive
        most = max(math.ceil(job.gpus or job.cpus), 1)

        def kind(node):
            return job.gpus and node.type, whole and node.size

        for alike in dict.fromkeys(map(kind, usable)):
            nodes = [node for node in usable if kind(node) == alike]
            counts = [min(job.nodes, most)] if job.nodes and self.site.nodes else range(1, most + 1)
            for count in counts:
                if sum(enough(x.size, [y / count for y in asked]) for x in nodes) >= count:
                    everything = [count * x if x < math.inf else 0 for x in nodes[0].size]
                    found.append((nodes, count, tuple(everything) if whole else asked))
                    break
        if whole:
            types = [kind(node)[0] for node in usable]
            found.sort(key=lambda way: (types.index(kind(way[0][0])[0]), *way[1:]))
        largest = [
            sum(sorted((x.size[resource] for x in usable), reverse=True)[: job.nodes or most])
            for resource in range(3)
        ]
        if not found and usable and self.site.nodes and enough(largest, asked):
            return [(usable, SPREAD, asked)]
        return found

    def counted(self, amounts):
        """Of a job, what nodes keep count of."""
        shared = any(x.cpus or x.memory for x in self.site.nodes)
        return amounts if shared else (amounts[0], 0, 0)

    def free(self, node, jobs):
        used = total(job.held.get(node, (0, 0, 0)) for job in jobs)
        return tuple(size - own for size, own in zip(node.size, used, strict=True))

    def seats(self, job, plan, gone=()):
        """What the job would take now, by node; or None."""
        running = [x for x in self.running() if x not in gone]
        if not self.gpus_last(job, self.now, plan, running):
            return None
        for nodes, count, amounts in self.choices(job):
            offered = [
                node
                for node in nodes
                if self.is_open(node, self.now, job.length)
                and not any(node in x.nodes and x.start < self.now + job.length for x in plan)
            ]
            offered.sort(key=lambda node: self.free(node, running)[0])
            if count == SPREAD:
                return self.spread(self.counted(amounts), offered[::-1], running)
            each = tuple(exact(x) / count for x in self.counted(amounts))
            fitting = [node for node in offered if enough(self.free(node, running), each)]
            if len(fitting) >= count:
                return dict.fromkeys(fitting[:count], each)
        return None

    def spread(self, needed, nodes, running):
        seats = {}
        for node in nodes:
            if any(taken := tuple(map(min, needed, self.free(node, running)))):
                seats[node] = taken
                needed = tuple(x - y for x, y in zip(needed, taken, strict=True))
        return None if any(needed) else seats

    def planned_end(self, job):
        return max(job.since + job.estimate - job.done, self.now)

    def most_gpus(self, job):
        return max(amounts[0] for _, _, amounts in self.choices(job))

    def earliest(self, job, plan, gone):
        running = [x for x in self.running() if x not in gone]
        times = {self.now, *map(self.planned_end, running), *(x.end for x in plan)}
        times |= {exact(x.until) for x in self.site.reservations if x.until > self.now}
        for time in sorted(times):
            still = [x for x in running if self.planned_end(x) > time]
            for way in self.choices(job) if self.gpus_last(job, time, plan, running) else ():
                nodes = self.planned_nodes(job, way, time, plan, still) if self.site.nodes else []
                if nodes is not None:
                    return Hold(time, time + job.length, nodes, self.most_gpus(job))
        raise AssertionError("every job fits on an empty site")

    def planned_nodes(self, job, way, time, plan, running):
        (nodes, count, amounts), taken, end = way, [], time + job.length
        for node in nodes:
            held = any(node in x.nodes and x.start < end and x.end > time for x in plan)
            if held or not self.is_open(node, time, job.length):
                continue
            each = node.size if count == SPREAD else [exact(x) / count for x in amounts]
            if enough(self.free(node, running), each) and (
                count != SPREAD or not any(any(x.held.get(node, ())) for x in running)
            ):
                taken.append(node)
                whole = count == SPREAD and enough(total(x.size for x in taken), amounts)
                if whole or len(taken) == count:
                    return taken
        return None

    def takes_named_nodes(self, reservation):
        return any(reservation.name in node.reservations for node in self.nodes)

    def is_open(self, node, start, length):
        return not any(
            (x.start < start + length or x.start <= start == self.now) and x.until > start
            for x in self.site.reservations
            if (x.name in node.reservations if self.takes_named_nodes(x) else not x.gpus)
        )

    def gpus_last(self, job, start, plan, running):
        """Whether the total has room: that of a pool, or beside a reservation of so many GPUs."""
        withheld = [
            Hold(exact(x.start), exact(x.until), [], x.gpus or self.owned)
            for x in self.site.reservations
            if (x.gpus or not self.site.nodes) and not self.takes_named_nodes(x)
        ]
        if self.site.nodes and all(x.end <= self.now for x in withheld):
            return True
        holds, needed = [*plan, *withheld], self.most_gpus(job)

        def left(time):
            used = sum(total(x.held.values())[0] for x in running if self.planned_end(x) > time)
            used += sum(x.gpus for x in holds if x.start <= time < x.end)
            return sum(node.size[0] for node in self.nodes) - used

        times = [start, *(x.start for x in holds if start < x.start < start + job.length)]
        return not needed or all(left(time) >= needed for time in times)
