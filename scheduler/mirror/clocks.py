"""Mends what a mirror recorded while the clock of its server was ahead."""

from queuetune.scheduler.cluster import CLOCK_TOLERANCE, Cluster
from queuetune.traces.queues.queue_state import JobBatch

_PAST = ("released", "started", "resumed", "last_scheduled", "ended", "resubmitted")


def is_behind(now: float, last: float, queue: JobBatch) -> bool:
    """Of two clocks that disagree, the earlier is wrong if jobs have come or gone between them."""
    times = (x for job in queue.jobs for x in (job.submitted, job.started, job.ended) if x)
    return any(now + CLOCK_TOLERANCE < time <= last for time in times)


def take_back(cluster: Cluster) -> None:
    """Nothing has happened after now. Promises that were made then are made again."""
    now, ledger = cluster.now, cluster.ledger
    guessed = (x for x in (*ledger.jobs.values(), *ledger.others.values()) if x.state.presumed)
    for job in [*cluster.jobs.values(), *guessed]:
        state = job.state
        promised = (state.promised or 0) > now
        paired = state.start_pair is not None and state.start_pair.at > now
        if not (promised or paired or max(state.since, job.spec.submitted) > now):
            continue
        if promised:
            state.promise = state.promised = None
        if paired:
            state.start_pair = None
        if state.since > now:
            if state.ended is not None and state.started is not None:
                state.done = max(state.done - (state.since - now) * state.full_rate, 0.0)
            state.since = now
        for name in _PAST:
            if (getattr(state, name) or 0) > now:
                setattr(state, name, now)
        state.lost_runs = [(min(start, now), min(end, now)) for start, end in state.lost_runs]
        if job.spec.submitted > now:
            cluster.revise(job, submitted=now)
        cluster.update(job)
    # The ledger has copies of its jobs' times.
    cluster.forget(())
