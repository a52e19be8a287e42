"""Each real scheduler's rules, as docs/exports.md words them."""

import math
from dataclasses import replace

from queuetune.simulator.model import targets
from tests.simulator.plain.cluster import exact
from tests.simulator.plain.elastic import efficient_width, max_min, serve
from tests.simulator.plain.gang import Reservation, whole, width


def volcano_elastic(cluster):
    threshold = exact(cluster.config.min_efficiency)
    caps = {job: efficient_width(job, threshold) for job in cluster.jobs}
    weights = dict(enumerate(map(exact, targets.volcano_weights(cluster.config))))
    members = {index: [job for job in cluster.jobs if job.queue == index] for index in weights}
    demands = {index: sum(map(caps.get, jobs)) for index, jobs in members.items()}
    allocation = {}
    for index, share in max_min(cluster.gpus, demands, weights).items():
        ceiling = share if share == demands[index] else math.floor(share)
        allocation |= serve(members[index], ceiling, caps.get)
    return allocation


def slurm(cluster):
    priorities = targets.slurm_priorities(cluster.config)
    caps = targets.slurm_caps(cluster.config, cluster.gpus)
    running = [job for job in cluster.jobs if job.held]
    reservation = None
    for job in sorted(cluster.jobs, key=lambda job: -priorities[job.queue]):
        if job.held or (caps and used(running, job.queue) + job.gpus > caps[job.queue]):
            continue
        if width(running) + job.gpus <= cluster.gpus and (
            reservation is None or reservation.admits(job)
        ):
            running.append(job)
        elif cluster.config.backfill == "none":
            break
        else:
            reservation = reservation or Reservation(cluster, running, job)
    return whole(running)


def volcano(cluster):
    pool = Pool(cluster, "volcano")

    def share(queue, running):
        return used(running, queue) / exact(pool.quotas[queue])

    def victims(job):
        if pool.borrowed(job.queue, [*pool.running, job]):
            return []
        return pool.victims(job, share, lambda victim, left: True)

    def action(evicting):
        waiting = pool.waiting()
        while waiting:
            job = min(waiting, key=lambda job: (share(job.queue, pool.running), job.queue))
            waiting.remove(job)
            if evicting and not pool.fits(job):
                waiting = pool.evict(victims(job), waiting)
            if pool.fits(job):
                pool.running.append(job)

    for evicting in (False, True, False) if cluster.config.reclaim else (False,):
        action(evicting)
    return whole(pool.running)


def used(running, queue):
    return width(job for job in running if job.queue == queue)


class Pool:
    """The running jobs during one decision of a scheduler that has quotas."""

    def __init__(self, cluster, target):
        self.cluster = cluster
        self.quotas = targets.gpu_quotas(cluster.config, target, cluster.gpus)
        self.running = [job for job in cluster.jobs if job.held]

    def waiting(self):
        return [job for job in self.cluster.jobs if job not in self.running]

    def fits(self, job, without=()):
        return width(self.running) - width(without) + job.gpus <= self.cluster.gpus

    def borrowed(self, queue, running):
        return max(used(running, queue) - self.quotas[queue], 0)

    def victims(self, job, share, allowed):
        chosen = []
        while not self.fits(job, without=chosen):
            left = [other for other in self.running if other not in chosen]
            eligible = [
                other
                for other in left
                if other.queue != job.queue
                and self.borrowed(other.queue, left)
                and allowed(other, [each for each in left if each is not other])
            ]
            if not eligible:
                return []
            ranks = {x: (share(x.queue, left), self.started(x), x.number) for x in eligible}
            chosen.append(max(eligible, key=ranks.get))
        return chosen

    def started(self, job):
        return job.resumed_at if job.held else self.cluster.now

    def evict(self, victims, waiting):
        """A victim pays now, even if it gets GPUs again in this decision."""
        self.running = [job for job in self.running if job not in victims]
        kept = whole(job for job in self.running if job.held)
        replace(self.cluster, policy=lambda _: kept).decide()
        closed = {victim.queue for victim in victims}
        return [job for job in waiting if job.queue not in closed]
