"""Small clusters, driven by hand."""

from queuetune.scheduler.answers.quotes import quote
from queuetune.scheduler.answers.status import view_jobs
from queuetune.scheduler.cluster import Cluster
from queuetune.scheduler.cluster_spec import ClusterSpec
from queuetune.scheduler.job import JobRequest, QuoteRequest, Report
from queuetune.scheduler.mirror.reports import take_report
from queuetune.simulator.model.config import Config

SMALL_AND_LARGE = [{"name": "small", "weight": 1, "max_size": 100}, {"name": "large", "weight": 1}]


class Rig:
    def __init__(self, gpus=4, mode="gang", config=None, **spec):
        config = Config.parse(config) if config else Config.single_queue(mode)
        self.cluster = Cluster("test", ClusterSpec(gpus=gpus, mode=mode, config=config, **spec))
        self.jobs = {}

    def at(self, time):
        self.cluster.advance(time)
        return self

    def submit(self, gpus=1, duration=10, **fields):
        job = self.cluster.submit(JobRequest(gpus=gpus, duration=duration, **fields), self.jobs)
        self.jobs[job.id] = job
        return job

    def start(self, gpus=1, duration=10, **fields):
        job = self.submit(gpus, duration, **fields)
        self.report(job, "started")
        return job

    def report(self, job, event, **fields):
        take_report(self.cluster, job, Report(event=event, **fields))

    def run(self, seconds, **fields):
        """One job from submission to its end."""
        job = self.start(**fields)
        self.at(self.cluster.now + seconds).report(job, "finished")
        return job

    def quote(self, gpus=1, duration=10, **fields):
        return quote(self.cluster, QuoteRequest(gpus=gpus, duration=duration, **fields), self.jobs)

    def view(self, job):
        return view_jobs(self.cluster, [job])[0]
