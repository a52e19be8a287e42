"""What the plain Kueue and Volcano share: teams, nodes, array throttles and outages."""

import math
from dataclasses import dataclass, field, replace
from functools import partial

from tests.simulator.plain.cluster import Cluster, exact
from tests.simulator.plain.compare import run_plainly
from tests.simulator.plain.gang import width


@dataclass(frozen=True)
class Request:
    """What a job asks of a site. Its priority is None if it has no class of its own."""

    team: int
    priority: int | None = None
    gpu_type: str = ""
    nodes: int | None = None
    array: str = ""
    throttle: float = math.inf
    cpus: float = 0
    memory: float = 0


@dataclass
class TeamCluster(Cluster):
    site: object = None
    requests: list | None = None
    """By job. Without them, the configuration's queues are the teams."""
    placed: dict = field(default_factory=dict)
    """By number of running job, amounts by node. Replaced, never changed: predictions share it."""
    memory: object = None
    """The scheduler's own, likewise."""

    def request(self, job):
        return self.requests[job.number] if self.requests else Request(job.queue, 0)

    def priority(self, job):
        if (own := self.request(job).priority) is not None or not (self.config and job.gpus):
            return own or 0
        weights = [queue.weight for queue in self.config.queues]
        points = [round(self.config.points * weight / max(weights)) for weight in weights]
        below = len({each for each in points if each < points[job.queue]})
        above = len({each for each in points if each > points[job.queue]})
        if self.site.volcano:
            return below
        return int(math.copysign(math.ceil(abs(below - above) / 2), below - above))

    def event_times(self):
        ends = [exact(x.until) for x in self.site.outages if exact(x.start) <= self.now < x.until]
        return super().event_times() + ends

    def decide(self):
        if not any(exact(x.start) <= self.now < x.until for x in self.site.outages):
            self.memory = self.memory if self.jobs else None
            super().decide()


def whole(jobs):
    """A job without GPUs holds a token one, since only its `held` shows that it runs."""
    return {job: job.gpus or 1 for job in jobs}


class Floor:
    """The running jobs and their nodes during one decision."""

    def __init__(self, cluster):
        self.cluster, site = cluster, cluster.site
        self.nodes = [
            ((x.gpus, x.cpus or math.inf, x.memory or math.inf), x.type)
            for x in site.nodes
            for _ in range(x.count)
        ]
        self.nodes = self.nodes or [((site.gpus, math.inf, math.inf), None)]
        self.placed = {job: cluster.placed[job.number] for job in cluster.jobs if job.held}

    def capped(self, job):
        request = self.cluster.request(job)
        alike = (self.cluster.request(x).array == request.array for x in self.placed)
        throttled = bool(request.array) and sum(alike) >= request.throttle
        return throttled or self.cluster.over_share(job, self.placed)

    def find(self, job, gpu_type, without=()):
        """The job's amounts by node, or None: the first type that fits, on its fullest nodes."""
        free, request = self.free(without), self.cluster.request(job)
        needs = job.gpus, exact(request.cpus), exact(request.memory)
        asked, most = (
            self.cluster.site.nodes and request.nodes,
            math.ceil(job.gpus or needs[1] or 1),
        )
        if not (job.gpus or (self.cluster.site.kueue or self.cluster.site.volcano).shared_nodes):
            return {0: (0, 0, 0)}

        def holding(nodes, sizes, count):
            return [
                x
                for x in nodes
                if all(y * count >= z for y, z in zip(sizes[x], needs, strict=True))
            ]

        sizes = [size for size, _ in self.nodes]
        for kind in dict.fromkeys(kind for _, kind in self.nodes) if job.gpus else [None]:
            nodes = [x for x, (_, other) in enumerate(self.nodes) if other == kind or not job.gpus]
            counts = [min(asked, most)] if asked else range(1, most + 1)
            counts = [n for n in counts if len(holding(nodes, sizes, n)) >= n]
            if counts and (not gpu_type or kind is None or kind in gpu_type.split(",")):
                fitting = sorted(holding(nodes, free, counts[0]), key=lambda node: free[node][0])
                if len(fitting) >= counts[0]:
                    return dict.fromkeys(fitting[: counts[0]], tuple(x / counts[0] for x in needs))
        return None

    def free(self, without=()):
        free = [size for size, _ in self.nodes]
        for job in self.placed.keys() - without:
            for node, held in self.placed[job].items():
                free[node] = [x - y for x, y in zip(free[node], held, strict=True)]
        return free

    def started(self, job):
        return job.resumed_at if job.held else self.cluster.now

    def victim_order(self, job):
        return self.cluster.priority(job), -self.started(job), -job.number

    def evict(self, victims):
        """A victim pays now, even if it gets GPUs again in this decision."""
        for victim in victims:
            del self.placed[victim]
        kept = whole(job for job in self.placed if job.held)
        replace(self.cluster, policy=lambda _: kept).decide()

    def allocation(self):
        assert width(self.placed) <= self.cluster.gpus
        assert min(map(min, self.free())) >= 0
        self.cluster.placed = {job.number: nodes for job, nodes in self.placed.items()}
        return whole(self.placed)


def run_teams_plainly(workload, settings, policy, rule, requests=None, predicting=True):
    """The jobs. Without `predicting`, which is slow, every prediction is None."""
    cluster = TeamCluster if predicting else UnpredictedCluster
    kind = partial(cluster, site=settings.site, requests=requests)
    return run_plainly(workload, settings, policy, rule, kind=kind)


class UnpredictedCluster(TeamCluster):
    def predict(self, job, on_truth):
        return None


def without_predictions(run):
    """A kernel's run, to compare with jobs that were not predicted."""
    never = [math.inf] * len(run.start)
    return replace(run, predicted_finish=never, informed_finish=never)
