"""The gang policies, written as plainly as their rules allow."""

from dataclasses import replace

from tests.simulator.plain.cluster import exact
from tests.simulator.plain.elastic import queue_shares


def width(jobs):
    return sum(job.gpus for job in jobs)


def whole(jobs):
    return {job: job.gpus for job in jobs}


class Reservation:
    def __init__(self, cluster, running, head):
        def held_after(delay):
            return width(job for job in running if job.believed_left > delay)

        delays = sorted(job.believed_left for job in running)
        self.delay = next(x for x in delays if cluster.gpus - held_after(x) >= head.gpus)
        self.spare = cluster.gpus - head.gpus - held_after(self.delay)

    def admits(self, job):
        if job.believed_left <= self.delay:
            return True
        if job.gpus > self.spare:
            return False
        self.spare -= job.gpus
        return True


def fcfs(cluster):
    running = [job for job in cluster.jobs if job.held]
    for job in cluster.jobs:
        if not job.held:
            if width(running) + job.gpus > cluster.gpus:
                break
            running.append(job)
    return whole(running)


def easy(cluster):
    running = list(fcfs(cluster))
    waiting = [job for job in cluster.jobs if job not in running]
    if waiting:
        reservation = Reservation(cluster, running, waiting[0])
        for job in waiting[1:]:
            if width(running) + job.gpus <= cluster.gpus and reservation.admits(job):
                running.append(job)
    return whole(running)


def by_area(waiting, now):
    overdue = [job for job in waiting if now - job.submit > 40 * 3600]
    others = [job for job in waiting if job not in overdue]
    return overdue + sorted(others, key=lambda job: job.gpus * job.estimate)


def saf(cluster):
    return easy(replace(cluster, jobs=by_area(cluster.jobs, cluster.now)))


def wfq(cluster):
    config, shares = cluster.config, queue_shares(cluster)
    running = [job for job in cluster.jobs if job.held]
    candidates = [job for job in cluster.jobs if not job.held]
    reservation = None

    def usage(job):
        used = width(other for other in running if other.queue == job.queue)
        return used / exact(config.queues[job.queue].weight)

    while candidates:
        job = min(candidates, key=usage)
        candidates.remove(job)
        if cluster.over_share(job, running):
            continue
        fits = width(running) + job.gpus <= cluster.gpus
        if reservation is None and not fits and config.reclaim:
            victims = choose_victims(cluster, running, job, shares)
            running = [other for other in running if other not in victims]
            closed = {victim.queue for victim in victims}
            candidates = [other for other in candidates if other.queue not in closed]
            fits = bool(victims)
        if fits and (reservation is None or reservation.admits(job)):
            running.append(job)
            continue
        if config.backfill == "none":
            break
        reservation = reservation or Reservation(cluster, running, job)
        if config.backfill == "heads":
            candidates = [other for other in candidates if other.queue != job.queue]
    return whole(running)


def choose_victims(cluster, running, job, shares):
    if width(other for other in running if other.queue == job.queue) + job.gpus > shares[job.queue]:
        return []
    kept = list(running)
    for rival in sorted(running, key=lambda other: -other.number):
        peers = [other for other in kept if other.queue == rival.queue]
        if len(peers) > 1 and width(peers) > shares[rival.queue]:
            kept.remove(rival)
        if width(kept) + job.gpus <= cluster.gpus:
            return [other for other in running if other not in kept]
    return []


def greedy_srpt(cluster):
    chosen = []
    for job in sorted(cluster.jobs, key=lambda job: job.believed_left):
        if width(chosen) + job.gpus <= cluster.gpus:
            chosen.append(job)
    return whole(chosen)


def server_filling(cluster, key=lambda job: job.believed_left):
    prefix, chosen = [], []
    for job in sorted(cluster.jobs, key=key):
        if width(prefix) < cluster.gpus:
            prefix.append(job)
    for job in sorted(prefix, key=lambda job: -job.gpus):
        if width(chosen) + job.gpus > cluster.gpus:
            break
        chosen.append(job)
    return whole(chosen)


def server_filling_by_area(cluster):
    return server_filling(cluster, key=lambda job: job.gpus * job.believed_left)
