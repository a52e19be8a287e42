"""Each real scheduler's rules for a pool, written plainly."""

import math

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
        if cluster.over_share(job, running):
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


def used(running, queue):
    return width(job for job in running if job.queue == queue)
