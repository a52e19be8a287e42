"""The event loop: every job is advanced at every event, and predictions copy everything."""

import copy
import math
import statistics
from dataclasses import dataclass, field

from quicktions import Fraction

ZERO = Fraction(0)


def exact(number):
    """The fraction that a float's shortest decimal spelling stands for."""
    return None if number is None else Fraction(str(float(number)))


def most_gpus(config, queue, gpus):
    share = config and config.queues[queue].max_share
    return math.floor(exact(share) * gpus) if share else math.inf


@dataclass(eq=False)
class Job:
    number: int
    submit: Fraction
    gpus: Fraction
    duration: Fraction
    limit: Fraction | None = None
    curve: tuple | None = None
    owner: tuple = ("", "")
    rigid: bool = False
    queue: int = 0
    work: Fraction = ZERO
    estimate: Fraction = ZERO
    forecast: Fraction = ZERO
    held: Fraction = ZERO
    done: Fraction = ZERO
    debt: Fraction = ZERO
    done_at_resume: Fraction = ZERO
    resumed_at: Fraction | None = None
    crowds: tuple = ()
    start: Fraction | None = None
    finish: Fraction | None = None
    predicted: Fraction | None = None
    informed: Fraction | None = None
    preemptions: int = 0
    wasted: Fraction = ZERO

    def speedup(self, gpus):
        if self.curve is None:
            return gpus
        points = (0, *self.curve)
        if gpus >= len(self.curve):
            return points[-1]
        whole = math.floor(gpus)
        return points[whole] + (gpus - whole) * (points[whole + 1] - points[whole])

    def rate(self, gpus):
        return Fraction(gpus > 0) if self.rigid else self.speedup(gpus)

    @property
    def full_rate(self):
        return self.rate(self.gpus or 1)

    @property
    def believed_left(self):
        return max(self.estimate - self.done + self.debt, 0)


@dataclass
class Cluster:
    gpus: int
    policy: object
    """Takes the cluster, and gives a dict from job to GPUs."""
    config: object = None
    estimates: str = "exact"
    predict_on: str = "exact"
    restart_cost: Fraction = ZERO
    checkpoint_interval: Fraction | None = None
    lease: Fraction | None = None
    now: Fraction = ZERO
    jobs: list = field(default_factory=list)
    finished: list = field(default_factory=list)
    watch: object = None
    """Called with the real cluster after each decision."""

    def run(self, arrivals):
        arrivals = list(arrivals)
        while arrivals or self.jobs:
            times = self.event_times() + [job.submit for job in arrivals[:1]]
            if not times:
                return
            self.advance(min(times), arriving=bool(arrivals) and arrivals[0].submit == min(times))
            while arrivals and arrivals[0].submit == self.now:
                job = arrivals.pop(0)
                self.admit(job)
                job.predicted = self.predict(job, on_truth=False)
                job.informed = self.predict(job, on_truth=True)
            self.decide()
            if self.watch:
                self.watch(self)

    def event_times(self):
        times = [
            self.now + (job.work - job.done + job.debt) / job.rate(job.held)
            for job in self.jobs
            if job.held
        ]
        return [*times, self.now + self.lease] if self.lease and self.jobs else times

    def advance(self, time, arriving):
        for job in self.jobs:
            worked = job.rate(job.held) * (time - self.now)
            paid = min(worked, job.debt)
            job.debt -= paid
            job.done += worked - paid
        self.now = time
        ended = [job for job in self.jobs if job.done >= job.work]
        for job in ended:
            self.count_crowd()
            job.finish = time
            self.jobs.remove(job)
            self.finished.append(job)
        if not ended and not arriving:
            self.count_crowd()

    def count_crowd(self):
        for job in self.jobs:
            job.crowds += (len(self.jobs),)

    def admit(self, job):
        self.count_crowd()
        self.jobs.append(job)
        job.crowds = (len(self.jobs),)
        full_rate = job.full_rate
        job.work = job.duration * full_rate
        durations = [other.duration for other in self.finished]
        usual = statistics.median(durations) if durations else 3600
        estimate = self.guess(job, self.estimates)
        job.estimate = (estimate or usual) * full_rate
        job.forecast = (self.guess(job, self.predict_on) or usual) * full_rate
        if self.config:
            job.queue = self.route(job) if estimate and job.gpus else len(self.config.queues) - 1

    def guess(self, job, source):
        if source == "exact":
            return job.duration
        runs = [other.duration for other in self.finished if other.owner == job.owner][-2:]
        if source == "history" and runs and job.owner != ("", ""):
            return min(statistics.mean(runs), job.limit or math.inf)
        return job.limit

    def route(self, job):
        size = job.estimate * (job.gpus if job.rigid else 1)
        seconds = job.limit or job.estimate / job.full_rate
        for index, queue in enumerate(self.config.queues):
            if (
                (queue.max_size is None or size <= exact(queue.max_size))
                and seconds <= (queue.max_time or math.inf)
                and (queue.max_gpus is None or job.gpus <= exact(queue.max_gpus))
                and job.speedup(job.gpus) / job.gpus >= exact(queue.min_scaling or 0)
            ):
                return index
        raise AssertionError("the last queue has no bounds")

    def over_share(self, job, running):
        used = sum(other.gpus for other in running if other.queue == job.queue)
        return used + job.gpus > most_gpus(self.config, job.queue, self.gpus)

    def lasting_work(self, job):
        if not self.checkpoint_interval:
            return job.done
        chunk = self.checkpoint_interval * job.full_rate
        return job.done // chunk * chunk

    def decide(self):
        allocation = self.policy(self) if self.jobs else {}
        for job in self.jobs:
            gpus = allocation.get(job, 0)
            if job.held and not gpus:
                lost = job.done - self.lasting_work(job)
                job.done -= lost
                job.debt += self.restart_cost * job.full_rate
                job.preemptions += 1
                job.wasted += (self.restart_cost + lost / job.full_rate) * job.gpus
            if gpus and not job.held:
                job.done_at_resume, job.resumed_at = job.done, self.now
                job.start = self.now if job.start is None else job.start
            job.held = gpus

    def predict(self, job, on_truth):
        future = copy.copy(self)
        future.jobs = [copy.copy(other) for other in self.jobs]
        future.finished = []
        twin = future.jobs[self.jobs.index(job)]
        for other in [] if on_truth else future.jobs:
            overdue = other.done >= other.forecast
            other.work = other.done * Fraction(3, 2) if overdue else other.forecast
            if other.limit and self.predict_on != "exact":
                # The scheduler ends a job at its limit, within a minute.
                latest = max(other.limit * other.full_rate, other.done + 60)
                other.work = min(other.work, latest)
        while twin.finish is None:
            future.decide()
            if not future.event_times():
                return None
            future.advance(min(future.event_times()), arriving=False)
        return twin.finish
