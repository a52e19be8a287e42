"""Volcano's actions on a site, for each resource that its queues divide.

1. Enqueue: a job gets its pods once its queue's capability and `overcommit` have room for it.
2. Allocate: queues go by priority, then by their use of their shares; jobs by priority and age.
3. Reclaim: a job within its queue's share evicts from the queue furthest above its own.
4. Preempt: a job evicts those of lower priority in its own queue.

Victims go by the lowest priority, then the latest start.
"""

import math
from dataclasses import replace

from tests.simulator.plain.cluster import exact
from tests.simulator.plain.teams import Floor


def volcano(cluster):
    session = Session(cluster)
    setup = cluster.site.volcano
    if setup.enqueue:
        session.enqueue()
    session.divide()
    session.allocate()
    if setup.reclaim:
        session.allocate(session.to_reclaim)
    while setup.preempt and session.allocate(session.to_preempt, once=True):
        pass
    if setup.reclaim or setup.preempt:
        session.allocate()
    for (team, resource), ceiling in session.ceilings.items():
        assert session.used(team, resource) <= ceiling
    cluster.memory = frozenset(job.number for job in session.with_pods)
    return session.floor.allocation()


class Session:
    def __init__(self, cluster):
        self.cluster, self.setup, self.floor = cluster, cluster.site.volcano, Floor(cluster)
        self.queues = self.setup.queues
        self.with_pods = [
            job
            for job in cluster.jobs
            if not self.setup.enqueue or job.number in (cluster.memory or ())
        ]
        self.types = list(dict.fromkeys(name for queue in self.queues for name in queue.types))
        self.totals = self.resources()
        self.ceilings, self.deserved = {}, {}
        for name, total in self.totals.items():
            spare = max(total - sum(self.given(x, name, "guarantee") for x in self.teams()), 0)
            for team in self.teams():
                own = self.given(team, name, "capability") or math.inf
                left = spare + self.given(team, name, "guarantee")
                self.ceilings[team, name] = min(left, total, own)

    def teams(self):
        return range(len(self.queues))

    def resources(self):
        """How much there is of each one that counts."""
        nodes = self.floor.nodes
        totals = {"gpus": sum(size[0] for size, kind in nodes if kind not in self.types)}
        for name in self.types:
            totals[name] = sum(size[0] for size, kind in nodes if kind in (name, None))
        for index, name in enumerate(("cpus", "memory"), 1):
            total = sum(size[index] for size, _ in nodes) + getattr(self.setup, f"other_{name}")
            if not (self.setup.shared_nodes or getattr(self.setup, f"other_{name}")):
                total = math.inf
            if total < math.inf or any(getattr(queue, name) for queue in self.queues):
                totals[name] = total if total == math.inf else exact(total)
        return totals

    def given(self, team, resource, field):
        queue = self.queues[team]
        shares = {"gpus": queue, "cpus": queue.cpus, "memory": queue.memory, **queue.types}
        return exact(getattr(shares.get(resource), field, 0) or 0)

    def needs(self, job):
        request = self.cluster.request(job)
        gpus = request.gpu_type if request.gpu_type in self.types else "gpus"
        needs = {gpus: job.gpus, "cpus": exact(request.cpus), "memory": exact(request.memory)}
        return {name: amount for name, amount in needs.items() if amount and name in self.totals}

    def sum_of(self, jobs, resource):
        return sum(self.needs(job).get(resource, 0) for job in jobs)

    def team(self, job):
        return self.cluster.request(job).team

    def of(self, team, jobs):
        return [job for job in jobs if self.team(job) == team]

    def used(self, team, resource, without=()):
        return self.sum_of(self.of(team, self.floor.placed.keys() - without), resource)

    def divide(self):
        for resource in self.totals:
            for team, amount in enumerate(self.divided(resource)):
                self.deserved[team, resource] = amount

    def divided(self, resource):
        floors = [self.given(team, resource, "guarantee") for team in self.teams()]
        ceilings = [self.ceilings[team, resource] for team in self.teams()]
        if self.setup.plugin == "capacity":
            wishes = (self.given(team, resource, "deserved") for team in self.teams())
            return list(map(max, map(min, wishes, ceilings), floors))
        deserved = [0] * len(self.queues)
        wanting = sorted({self.team(job) for job in self.cluster.jobs})
        while wanting and (left := self.totals[resource] - sum(deserved)) > 0:
            weight = sum(self.queues[team].weight for team in wanting)
            for team in list(wanting):
                most = min(self.sum_of(self.of(team, self.with_pods), resource), ceilings[team])
                offer = deserved[team] + left * exact(self.queues[team].weight) / weight
                deserved[team] = max(min(offer, most), floors[team])
                if deserved[team] >= most:
                    wanting.remove(team)
        return deserved

    def deserts(self, team):
        return {
            name: self.deserved[team, name] for name in self.totals if self.deserved[team, name]
        }

    def share(self, team, without=()):
        if deserts := self.deserts(team):
            return max(self.used(team, name, without) / most for name, most in deserts.items())
        busy = any(self.used(team, name, without) for name in self.totals)
        return 1 if self.setup.plugin == "capacity" or busy else 0

    def first_of(self, jobs):
        def team_rank(team):
            undeserving = self.setup.plugin == "capacity" and not self.deserts(team)
            return -self.queues[team].priority, self.share(team), undeserving, team

        line = self.of(min({*map(self.team, jobs)}, key=team_rank), jobs)
        by_priority = self.setup.priority_order
        return min(line, key=lambda job: (-by_priority * self.cluster.priority(job), job.number))

    def enqueue(self):
        self.divide()
        factor = self.setup.overcommit
        pending = [job for job in self.cluster.jobs if job not in self.with_pods]
        while pending:
            pending.remove(job := self.first_of(pending))
            together, team = [*self.with_pods, job], self.team(job)
            within = all(
                self.sum_of(self.of(team, together), x) <= self.ceilings[team, x]
                and (factor == "unlimited" or self.sum_of(together, x) <= factor * self.totals[x])
                for x in self.needs(job)
            )
            if within and not self.floor.capped(job):
                self.with_pods.append(job)

    def room_for(self, job, without=()):
        team = self.team(job)
        for name, amount in self.needs(job).items():
            share = self.deserved[team, name] if self.setup.plugin == "proportion" else math.inf
            if self.used(team, name, without) + amount > min(share, self.ceilings[team, name]):
                return None
            if self.sum_of(self.floor.placed.keys() - without, name) + amount > self.totals[name]:
                return None
        others = (kind for _, kind in self.floor.nodes if kind and kind not in self.types)
        gpu_type = self.cluster.request(job).gpu_type or (",".join(others) if self.types else "")
        return self.floor.find(job, gpu_type, without)

    def allocate(self, eligible=None, once=False):
        waiting = [job for job in self.with_pods if job not in self.floor.placed]
        while waiting:
            waiting.remove(job := self.first_of(waiting))
            capped = self.floor.capped(job)
            if eligible and not capped and not self.room_for(job):
                victims = self.victims(job, eligible)
                self.floor.evict(victims)
                waiting = [x for x in waiting if self.team(x) not in map(self.team, victims)]
            if not capped and (nodes := self.room_for(job)):
                self.floor.placed[job] = nodes
                if once:
                    return True
            elif eligible:
                waiting = [other for other in waiting if self.asks(other) != self.asks(job)]
        return False

    def asks(self, job):
        request = replace(self.cluster.request(job), priority=self.cluster.priority(job))
        return request, job.gpus

    def victims(self, job, eligible):
        chosen = []
        while not self.room_for(job, chosen):
            left = [x for x in self.floor.placed if x not in chosen and eligible(job, x, chosen)]
            if not left:
                return []
            ranks = {
                x: (-self.share(self.team(x), chosen), self.floor.victim_order(x)) for x in left
            }
            chosen.append(min(left, key=ranks.get))
        for victim in chosen[-2::-1] if self.cluster.site.nodes or len(self.totals) > 1 else []:
            if self.room_for(job, [other for other in chosen if other is not victim]):
                chosen.remove(victim)
        return chosen

    def to_reclaim(self, job, other, chosen):
        team, owner = self.team(job), self.team(other)
        if owner == team or not self.queues[owner].reclaimable:
            return False
        within = [
            self.used(team, x) + y <= self.deserved[team, x] for x, y in self.needs(job).items()
        ]
        used, held = {x: self.used(owner, x, chosen) for x in self.totals}, self.needs(other)
        above = [name for name in used if used[name] > self.deserved[owner, name]]
        if self.setup.plugin == "proportion":
            return all(within) and bool(above)
        relevant = held.keys() & self.deserts(owner)
        return (
            any(within)
            and (not relevant or bool(relevant & {*above}))
            and all(used[x] - held.get(x, 0) >= self.given(owner, x, "guarantee") for x in used)
        )

    def to_preempt(self, job, other, chosen):
        lower = self.cluster.priority(other) < self.cluster.priority(job)
        return lower and self.team(other) == self.team(job)
