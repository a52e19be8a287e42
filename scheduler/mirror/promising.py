"""Keeps the first predictions for the jobs of a mirrored queue, so that they can be scored."""

from queuetune.scheduler.cluster import Cluster
from queuetune.scheduler.job import StartPair
from queuetune.scheduler.predictions.promises import Foresight


def keep_promises(cluster: Cluster, seen: Foresight, last_poll: float | None) -> None:
    """A job that was already running before the last poll is promised nothing: that is too easy."""
    for job in list(cluster.jobs.values()):
        state = job.state
        if state.on_hold or not (job.unfinished and job.spec.gpus):
            continue
        # Schedulers give whole seconds.
        is_new = state.held == 0 or (last_poll is not None and job.spec.submitted > last_poll - 1)
        promised = is_new and state.promise is None
        if promised:
            state.promise, state.promised = seen.promise(job.id), cluster.now
        if state.scheduler_start is not None and state.start_pair is None and state.started is None:
            ours = cluster.now + seen.of(job.id).wait
            state.start_pair = StartPair(cluster.now, ours, state.scheduler_start)
        elif not promised:
            continue
        (cluster.update if job.running else cluster.restate)(job)
