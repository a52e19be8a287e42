"""A watched cluster that is sent whole queues, and has learned from a made-up past if asked to."""

from queuetune.scheduler.job import QuoteRequest
from queuetune.traces.queues.queue_state import JobBatch, QueueState
from queuetune.usecases.live.clusters import Clusters
from queuetune.usecases.live.setup import ClusterRequest

HOUR, DAY = 3600, 86_400
NOW = 1_800_000_000


def job(id_, state="waiting", **fields):
    usual = {"gpus": 4, "time_limit": HOUR, "submitted": NOW - 100, "user": "ada"}
    return usual | {"id": id_, "state": state} | fields


def running(id_, since=60, **fields):
    return job(id_, "running", **{"submitted": NOW - since, "started": NOW - since} | fields)


def ended(id_, start, run=HOUR, wait=0, **fields):
    times = {"submitted": start - wait, "started": start, "ended": start + run}
    return job(f"past{id_}", "finished", **times | fields)


class Watched:
    def __init__(self, db, past=(), scheduler="slurm", name="main", **settings):
        self.now, self._scheduler, self._name = NOW, scheduler, name
        self.clusters = Clusters(db, lambda: self.now)
        self.clusters.set_up(name, ClusterRequest(**{"estimates": "limit"} | settings))
        if past:
            self.clusters.add_history(name, JobBatch(jobs=past))
            self.clusters.learn(name)

    def poll(self, *jobs):
        """Each unfinished job's times, by its id."""
        self.clusters.take_queue(self._name, QueueState(jobs=jobs, scheduler=self._scheduler))
        return {one.id: one for one in self.clusters.eta(self._name, limit=10_000).jobs}

    def quote(self, **fields):
        asked = {"gpus": 4, "time_limit": HOUR, "user": "ada"} | fields
        return self.clusters.quote(self._name, QuoteRequest(**asked))

    def wait(self, **fields):
        """The seconds that a quoted job would wait."""
        return self.quote(**fields).predicted_start - self.now
