"""Brings a cluster in step with the whole queue of an outside scheduler."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import islice

from queuetune.base.errors import ConflictError
from queuetune.base.words import listed
from queuetune.scheduler.cluster import Cluster
from queuetune.scheduler.job import Job, Phase, earlier_run_key
from queuetune.scheduler.mirror.entries import NO_GPUS, Entries
from queuetune.scheduler.mirror.linking import link, set_aside
from queuetune.scheduler.mirror.records import Records
from queuetune.scheduler.views import Receipt, Skipped
from queuetune.traces.queues.queue_state import JobBatch, QueueState, SkippedRow

_LISTED_SKIPS = 1000
_CUT = "Only the first tasks of so large an array are followed, and more as those start."

Lookup = Callable[[Collection[str]], Mapping[str, Job]]
"""Finds ended jobs by the keys that they are stored under."""


class NotWatchedError(ConflictError):
    """A queue came for a cluster that mirrors none, from a caller who may not change that."""


def start_mirroring(cluster: Cluster, scheduler: str) -> None:
    """From now on only that scheduler's queue says what the cluster holds."""
    if cluster.spec.watched == scheduler:
        return
    cluster.refuse_if_watched(f"Give the queue of {scheduler} a cluster of its own.")
    if stray := next((job for job in cluster.jobs.values() if not job.spec.key), None):
        raise ConflictError(
            f"Job {stray.id} of cluster {cluster.name} has no key, so no queue could list it. "
            "Wait for it, cancel it, or give the queue a cluster of its own."
        )
    cluster.reconfigure(cluster.spec.replace(watched=scheduler))


def check_partitions(name: str, had: Sequence[str] | None, given: Sequence[str]) -> None:
    """A queue that lacks a partition would end all of its jobs. No partitions stand for all."""
    if had is not None and given and not (had and set(had) <= set(given)):
        raise ConflictError(
            f"Cluster {name} mirrors {listed(had) if had else 'all partitions'}, and this queue "
            f"has only {listed(given)}. Give it a cluster of its own. Or, to narrow this one, stop "
            f"its watcher and run: queuetune cluster {name} --watched none"
        )


def stop_mirroring(cluster: Cluster) -> None:
    """The cluster takes jobs of its own again. Should the queue come back, its jobs go on."""
    for job in list(cluster.jobs.values()):
        cluster.close(job, "cancelled", "The cluster stopped mirroring its queue.", cluster.now)
        # Its run was not seen to end, so nothing may be learned from it.
        job.state.started = job.state.resumed = None
        job.state.done, job.state.presumed, job.state.lost_runs = 0.0, True, []
        cluster.update(job)
    cluster.reconfigure(cluster.spec.replace(watched=None))


def take_batch(
    cluster: Cluster, batch: JobBatch, lookup: Lookup, at: float, whole: bool
) -> Receipt:
    """Record what the scheduler says. If the batch is `whole`, the jobs it lacks have ended."""
    last_job, entries = cluster.last_job, Entries(cluster, batch, at)
    wanted = {key for key, _ in entries.runs if key not in entries.known}
    wanted |= {earlier_run_key(key, one.submitted) for key, one in entries.runs if one.has_ended}
    records = Records(cluster, {**entries.known, **lookup(wanted)}, at)
    records.take(entries.runs)
    unread = batch.skipped if isinstance(batch, QueueState) else ()
    if isinstance(batch, QueueState) or whole:
        reasons = {row.id: row.reason for row in unread}
        reasons |= {given.id: why for given, why in entries.skipped if why != NO_GPUS}
        _settle_unlisted(cluster, records, reasons, at, whole)
    records.close()
    if records.listed:
        link(cluster, at, records.listed, entries, unread)
    added = cluster.last_job - last_job
    tasks = sum(given.count for given, _ in entries.skipped) + sum(x for _, x in entries.cut)
    return Receipt(
        added=added,
        changed=len(cluster.changed) - added,
        unfinished=len(cluster.jobs),
        skipped=tuple(islice(_skips(entries, unread), _LISTED_SKIPS)),
        skipped_total=len(unread) + tasks,
    )


def _settle_unlisted(
    cluster: Cluster, records: Records, skipped: Mapping[str, str], at: float, whole: bool
) -> None:
    """A job whose row was skipped is still in the queue, and so are the tasks of such a range."""
    for job in [x for x in cluster.jobs.values() if x.spec.key not in records.listed]:
        why = skipped.get(job.spec.key or "")
        if not job.unfinished or (why and job.running):
            continue
        if not job.running and (why := why or skipped.get(job.spec.array or "")):
            set_aside(cluster, job, why)
        elif whole:
            phase: Phase = "finished" if job.running else "cancelled"
            records.presume_ended(job, phase, "It left the queue.", at)


def _skips(entries: Entries, unread: Sequence[SkippedRow]) -> Iterator[Skipped]:
    """Those that somebody may ask about come first."""
    yield from (Skipped(id=given.id, reason=_CUT) for given, _ in entries.cut)
    yield from (Skipped(id=x.id, reason=why) for x, why in entries.skipped if why != NO_GPUS)
    yield from (Skipped(id=row.id, reason=row.reason) for row in unread)
    yield from (Skipped(id=x.id, reason=why) for x, why in entries.skipped if why == NO_GPUS)
