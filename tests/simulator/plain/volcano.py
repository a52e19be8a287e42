"""Volcano's actions on a site, as docs/team-queues.md words them."""

import math
from dataclasses import replace

from tests.simulator.plain.cluster import exact
from tests.simulator.plain.gang import width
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
    for team, ceiling in enumerate(session.ceilings):
        assert session.used(team) <= ceiling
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
        spare = max(cluster.gpus - sum(exact(queue.guarantee) for queue in self.queues), 0)
        self.ceilings = [
            min(spare + exact(x.guarantee), cluster.gpus, exact(x.capability) or math.inf)
            for x in self.queues
        ]
        self.deserved = []

    def team(self, job):
        return self.cluster.request(job).team

    def of(self, team, jobs):
        return [job for job in jobs if self.team(job) == team]

    def used(self, team, without=()):
        return width(job for job in self.of(team, self.floor.placed) if job not in without)

    def divide(self):
        floors = [exact(queue.guarantee) for queue in self.queues]
        if self.setup.plugin == "capacity":
            wishes = zip(self.queues, self.ceilings, floors, strict=True)
            self.deserved = [max(min(exact(x.deserved), most), least) for x, most, least in wishes]
            return
        self.deserved = [0] * len(self.queues)
        wanting = sorted({self.team(job) for job in self.cluster.jobs})
        while wanting and (left := self.cluster.gpus - sum(self.deserved)) > 0:
            weight = sum(self.queues[team].weight for team in wanting)
            for team in list(wanting):
                most = min(width(self.of(team, self.with_pods)), self.ceilings[team])
                offer = self.deserved[team] + left * exact(self.queues[team].weight) / weight
                self.deserved[team] = max(min(offer, most), floors[team])
                if self.deserved[team] >= most:
                    wanting.remove(team)

    def share(self, team, without=()):
        if self.deserved[team]:
            return self.used(team, without) / self.deserved[team]
        return 1 if self.setup.plugin == "capacity" or self.used(team, without) else 0

    def first_of(self, jobs):
        def team_rank(team):
            undeserving = self.setup.plugin == "capacity" and not self.deserved[team]
            return -self.queues[team].priority, self.share(team), undeserving, team

        line = self.of(min({*map(self.team, jobs)}, key=team_rank), jobs)
        by_priority = self.setup.priority_order
        return min(line, key=lambda job: (-by_priority * self.cluster.priority(job), job.number))

    def enqueue(self):
        self.divide()
        factor = self.setup.overcommit
        most = math.inf if factor == "unlimited" else exact(factor) * self.cluster.gpus
        pending = [job for job in self.cluster.jobs if job not in self.with_pods]
        while pending:
            pending.remove(job := self.first_of(pending))
            together, team = [*self.with_pods, job], self.team(job)
            within = width(self.of(team, together)) <= self.ceilings[team]
            if within and width(together) <= most and not self.floor.capped(job):
                self.with_pods.append(job)

    def room_for(self, job, without=()):
        team = self.team(job)
        share = self.deserved[team] if self.setup.plugin == "proportion" else math.inf
        if self.used(team, without) + job.gpus > min(share, self.ceilings[team]):
            return None
        return self.floor.find(job, self.cluster.request(job).gpu_type, without)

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
        for victim in chosen[-2::-1] if self.cluster.site.nodes else []:
            if self.room_for(job, [other for other in chosen if other is not victim]):
                chosen.remove(victim)
        return chosen

    def to_reclaim(self, job, other, chosen):
        team, owner = self.team(job), self.team(other)
        queue, used = self.queues[owner], self.used(owner, chosen)
        guaranteed = queue.guarantee if self.setup.plugin == "capacity" else 0
        return (
            owner != team
            and self.used(team) + job.gpus <= self.deserved[team]
            and queue.reclaimable
            and used > self.deserved[owner]
            and used - other.gpus >= guaranteed
        )

    def to_preempt(self, job, other, chosen):
        lower = self.cluster.priority(other) < self.cluster.priority(job)
        return lower and self.team(other) == self.team(job)
