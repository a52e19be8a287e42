"""The elastic policies, written as plainly as their rules allow."""

import math

from quicktions import Fraction

from tests.simulator.plain.cluster import exact, most_gpus


def max_min(total, demands, weights):
    """Satisfy the least demanding claimant for its weight first."""
    shares = {}
    for key in sorted(demands, key=lambda key: demands[key] / weights[key]):
        open_weight = sum(weights[other] for other in demands if other not in shares)
        shares[key] = min(demands[key], total * weights[key] / open_weight)
        total -= shares[key]
    return shares


def queue_shares(cluster):
    weights = dict(enumerate(exact(queue.weight) for queue in cluster.config.queues))
    demands = {
        index: sum(job.gpus for job in cluster.jobs if job.queue == index) for index in weights
    }
    demands = {q: min(demands[q], most_gpus(cluster.config, q, cluster.gpus)) for q in demands}
    return max_min(cluster.gpus, demands, weights)


def serve(jobs, gpus, cap=lambda job: job.gpus):
    allocation = {}
    for job in jobs:
        allocation[job] = min(cap(job), gpus)
        gpus -= allocation[job]
    return allocation


def efficient_width(job, threshold):
    for gpus in range(1, math.floor(job.gpus) + 1):
        if job.speedup(Fraction(gpus)) / gpus < threshold:
            return gpus - 1
    return job.gpus


def wfq(cluster):
    allocation = {}
    for index, share in queue_shares(cluster).items():
        jobs = [job for job in cluster.jobs if job.queue == index]
        threshold = exact(cluster.config.min_efficiency)
        while (
            sum((caps := {job: efficient_width(job, threshold) for job in jobs}).values()) < share
        ):
            threshold -= exact(cluster.config.efficiency_step)
        allocation |= serve(jobs, share, caps.get)
    return allocation


def fifo(cluster):
    return serve(cluster.jobs, cluster.gpus)


def tiresias(cluster):
    order = sorted(cluster.jobs, key=lambda job: job.gpus * job.believed_left / job.rate(job.gpus))
    return serve(order, cluster.gpus)


def fair(cluster):
    demands = {job: job.gpus for job in cluster.jobs}
    return max_min(Fraction(cluster.gpus), demands, dict.fromkeys(demands, 1))


def themis(cluster):
    allocation = {}
    if cluster.restart_cost or cluster.checkpoint_interval:
        for job in cluster.jobs:
            if job.held and cluster.lasting_work(job) <= job.done_at_resume:
                allocation[job] = job.held

    def lateness(job):
        crowd = Fraction(sum(job.crowds), len(job.crowds))
        ideal = job.estimate / min(cluster.gpus / crowd, job.gpus)
        return (cluster.now - job.submit + job.believed_left / min(free, job.gpus)) / ideal

    while (free := cluster.gpus - sum(allocation.values())) and len(allocation) < len(cluster.jobs):
        winner = max((job for job in cluster.jobs if job not in allocation), key=lateness)
        allocation[winner] = min(free, winner.gpus)
    return allocation


def afs(cluster):
    held = dict.fromkeys(cluster.jobs, Fraction(0))

    def time_left(job):
        return job.believed_left / job.speedup(held[job]) if held[job] else math.inf

    def duel(earlier, later):
        short, other = sorted((earlier, later), key=time_left)
        if not held[short]:
            return short if short.believed_left < other.believed_left else other
        gain = short.speedup(held[short] + 1) / short.speedup(held[short]) - 1
        loss = 1 - other.speedup(held[other]) / other.speedup(held[other] + 1)
        return short if gain > loss else other

    while free := cluster.gpus - sum(held.values()):
        entrants = [job for job in cluster.jobs if held[job] < job.gpus]
        if not entrants:
            break
        winner = entrants[0]
        for job in entrants[1:]:
            winner = duel(winner, job)
        held[winner] += min(1, free, winner.gpus - held[winner])
    return held
