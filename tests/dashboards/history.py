"""A live cluster with a past, made by the real scheduler on a virtual clock."""

import time

import numpy as np

from queuetune.scheduler.job import JobRequest, Report
from queuetune.usecases.live.clusters import Clusters
from queuetune.usecases.live.setup import ClusterRequest


def live_through(db, name, config, requests, *, gap, overrun):
    """Submit a job every `gap` seconds up to now. Each runs for `overrun` times its estimate."""
    arrivals = list(time.time() - gap * np.arange(len(requests), 0, -1))
    requests, now, ends = list(requests), arrivals[0], {}
    clusters = Clusters(db, lambda: now)
    clusters.set_up(name, ClusterRequest(gpus=32, config=config))
    durations = {}
    while arrivals:
        now = min([arrivals[0], *ends.values()])
        if now == arrivals[0]:
            arrivals.pop(0)
            request = JobRequest(**requests.pop(0))
            durations[clusters.submit(name, request)[0].id] = request.duration
        else:
            job = min(ends, key=ends.get)
            del ends[job]
            clusters.report(name, job, Report(event="finished"))
        for given in clusters.allocations(name).allocations:
            if given.allocation and not given.held:
                clusters.report(name, given.job, Report(event="started"))
                ends[given.job] = now + durations[given.job] * overrun(given.job)
