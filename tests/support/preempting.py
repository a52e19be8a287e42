"""The record of a site that preempts, as the plain simulator runs it, and its mirror."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from queuetune.scheduler.cluster import Cluster
from queuetune.scheduler.cluster_spec import ClusterSpec
from queuetune.scheduler.mirror.promising import keep_promises
from queuetune.scheduler.mirror.whole_queue import take_batch
from queuetune.scheduler.predictions import learning
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.lost_runs import as_text, runs_in
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.workload import Workload
from queuetune.traces.queues.queue_state import JobBatch
from tests.simulator.plain.slurm_site import SlurmSite, site_jobs

SITE = Site.parse(
    {
        "nodes": [{"count": 4, "gpus": 4, "cpus": 32}],
        "qos": {"normal": {"preempts": ["scavenger"]}, "scavenger": {"grace": 60}},
        "backfill": {"reservations": 1},
    }
)
_USUAL_RUN = {"ada": 900.0, "bob": 3000.0, "cy": 6000.0}


class _Quicker(SlurmSite):
    """It keeps a list of what runs, and the site has no fair-share to work out."""

    _running = ()

    def running(self):
        return [job for job in self._running if job.since is not None]

    def try_start(self, job, plan):
        others = self.running()
        if started := super().try_start(job, plan):
            self._running = sorted([*others, job], key=lambda job: job.number)
        return started

    def by_priority(self, turns):
        def place(turn):
            job = turn[0]
            return self.depth(job.qos), job.requeued[1] - 0.5 if job.requeued else job.number

        return sorted(turns, key=place)


def history(jobs, seed=0, site=SITE, apart=700):
    """Two jobs in five are scavengers, and one in ten has no GPUs. They come `apart` on average."""
    rng = np.random.default_rng(seed)
    user = rng.choice(list(_USUAL_RUN), jobs)
    usual = np.array([_USUAL_RUN[name] for name in user])
    gpus = rng.choice([0, 1, 2, 4], jobs, p=[0.1, 0.3, 0.3, 0.3])
    workload = Workload.from_columns(
        np.cumsum(1 + rng.exponential(apart, jobs)).round(),
        gpus,
        duration=np.minimum(usual * rng.lognormal(0, 0.2, jobs), 1.5 * usual).round(),
        time_limit=1.5 * usual,
        user=user,
        cpus=np.where(gpus > 0, 4 * gpus, 16),
        qos=np.where(rng.random(jobs) < 0.4, "scavenger", "normal"),
    )
    ran = site_jobs(workload, Settings(site=site, estimates="limit"))
    _Quicker(site, ran, "today").run()
    lost = [[(float(a[1] - a[0]), float(b[0] - a[1])) for a, b in pairwise(x.runs)] for x in ran]
    last = np.array([float(job.runs[-1][1] - job.runs[-1][0]) for job in ran])
    return replace(
        workload,
        recorded_start=np.array([float(job.start) for job in ran]),
        lost_runs=np.array(list(map(as_text, lost)), object),
        cut_short=last < workload.duration,
        duration=last,
        work=last * workload.speedup,
    )


def runs(jobs, stated):
    """As sacct gives them."""
    for row in range(len(jobs)):
        asked = {x: getattr(jobs, x)[row] for x in ("gpus", "cpus", "user", "qos", "time_limit")}
        asked |= {"id": row, "duration": jobs.duration[row] if stated else None}
        since, start = jobs.submit_time[row], jobs.recorded_start[row]
        for ran, gap in (*runs_in(jobs.lost_runs[row]), (jobs.duration[row], None)):
            end = {"state": "finished"} if gap is None else {"state": "failed", "preempted": True}
            yield asked | {"submitted": since}, start, start + ran, end
            since, start = start + ran, start + ran + (gap or 0)


def mirrored(jobs, site=SITE, predict_on="learned", fit_every=None):
    """Polls just after each arrival. Gives each GPU job's first promise by row, and the cluster."""
    config = Config.single_queue("gang", "all")
    settings = {"mode": "gang", "estimates": "limit", "predict_on": predict_on, "watched": "slurm"}
    cluster = Cluster(
        "test", ClusterSpec(gpus=site.total_gpus, site=site, config=config, **settings)
    )
    record, stored, last = list(runs(jobs, predict_on == "stated")), {}, 0.0
    for number, now in enumerate([*(jobs.submit_time + 0.5).tolist(), 1e9], 1):
        queue = []
        for asked, start, end, outcome in record:
            if end <= now:
                queue += [asked | outcome | {"started": start, "ended": end}] * bool(end > last)
            elif asked["submitted"] <= now:
                queue.append(
                    asked | ({"state": "running", "started": start} if start <= now else {})
                )
        cluster.advance(now)
        take_batch(cluster, JobBatch(jobs=queue), lambda keys: {}, now, whole=True)
        keep_promises(cluster, cluster.foresee(), last)
        stored, last = cluster.changed | stored, now
        if fit_every and number % fit_every == 0:
            ended = [*cluster.ledger.jobs.values(), *cluster.ledger.others.values()]
            fitted = learning.fit(cluster.spec, ended, list(cluster.jobs.values()), now)
            cluster.learned = learning.load(fitted)
    firsts = {int(job.spec.key): job.state.promise for _, job in sorted(stored.items())[::-1]}
    return {row: firsts[row] for row in sorted(firsts) if firsts[row]}, cluster
