"""Sorts a batch into the runs that a cluster follows, and the rows that it leaves out."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from queuetune.base.errors import ConflictError
from queuetune.scheduler.cluster import MAX_UNFINISHED_JOBS, Cluster
from queuetune.scheduler.job import Job
from queuetune.simulator.model.job_fields import MIN_GPUS
from queuetune.simulator.model.job_requests import MAX_LABEL
from queuetune.traces.queues.queue_state import JobBatch, QueuedJob, task_ranges

NO_GPUS = "It asks for no GPUs."
MOST_TASKS = 10_000
"""Of one range. Later ones are taken in as the first ones start."""
_MOST_TASKS_OF_ALL = 50_000
_LEAST_TASKS = 100
_MOST_ENDED_TASKS = 1000
_CLOCK_SKEW = 3600.0

Entry = tuple[str, QueuedJob]


class Entries:
    def __init__(self, cluster: Cluster, batch: JobBatch, at: float) -> None:
        self._cluster, self._at, self.batch = cluster, at, batch
        self.known = {job.spec.key or "": job for job in cluster.jobs.values()}
        self.skipped: list[tuple[QueuedJob, str]] = []
        self.cut: list[tuple[QueuedJob, int]] = []
        """The ranges of which some tasks are left out, and how many."""
        good = []
        for given in batch.jobs:
            if reason := self._fault(given):
                self.skipped.append((given, reason))
            else:
                good.append(given)
        room = MAX_UNFINISHED_JOBS - sum(not (given.tasks or given.has_ended) for given in good)
        if room < 0:
            raise ConflictError(
                f"The queue has over {MAX_UNFINISHED_JOBS:,} unfinished jobs, which is the "
                "limit. Give each partition a cluster of its own."
            )
        tasks, entries = self._tasks([given for given in good if given.tasks], room), []
        for given in good:
            if given.tasks:
                entries += [(f"{given.id}_{index}", given) for index in next(tasks)]
            else:
                entries.append((given.id, given))
        self.runs = self._runs(entries)
        """One entry for each run, oldest first."""

    def _fault(self, given: QueuedJob) -> str | None:
        cluster = self._cluster.spec
        if given.gpus < MIN_GPUS and (given.gpus or not cluster.terms.competes(given)):
            return NO_GPUS
        if max(given.submitted or 0, given.started or 0, given.ended or 0) > self._at + _CLOCK_SKEW:
            return "Its times lie in the future. Check the clocks, and give Unix seconds."
        if given.started is not None and given.ended is not None and given.ended < given.started:
            return "It ends before it starts."
        if given.tasks and len(given.id) > MAX_LABEL - 10:
            return "Its id is too long for an array."
        if given.gpus > cluster.gpus and not self._outlasted_nodes(given):
            return f"It asks for {given.gpus:g} GPUs, and the cluster has {cluster.gpus:,}."
        if given.gpus and (given.nodes or 0) > cluster.gpus and not self._outlasted_nodes(given):
            return f"It asks for {given.nodes:,} nodes, and the cluster has {cluster.gpus:,} GPUs."
        return None

    def _outlasted_nodes(self, given: QueuedJob) -> bool:
        """Whether it runs or has ended, and was taken in before the cluster shrank."""
        job = self.known.get(given.id)
        is_same = job and (job.spec.gpus, job.spec.nodes) == (given.gpus, given.nodes)
        return bool(is_same) and (given.state == "running" or given.has_ended)

    def _tasks(self, ranges: Sequence[QueuedJob], room: int) -> Iterator[list[int]]:
        """Of each range. Of a large one only the first, and those that are followed already."""
        followed = _indices(self.known.values(), {given.id for given in ranges}) if ranges else {}
        kept = [_among(followed.get(given.id, []), given) for given in ranges]
        wanted = [
            max(
                min(given.count, _MOST_ENDED_TASKS if given.has_ended else MOST_TASKS) - len(own), 0
            )
            for given, own in zip(ranges, kept, strict=True)
        ]
        taken = sum(map(len, kept))
        share, most = _share(wanted, _MOST_TASKS_OF_ALL - taken), _share(wanted, room - taken)
        for given, own, more in zip(ranges, kept, wanted, strict=True):
            indices = (x for x in chain(*task_ranges(given.tasks or "")[0]) if x not in own)
            own.update(list(islice(indices, min(more, most, max(share, _LEAST_TASKS - len(own))))))
            # Parts of a range may overlap, so its count alone does not tell.
            if next(indices, None) is not None:
                self.cut.append((given, given.count - len(own)))
            yield sorted(own)

    def _runs(self, entries: Sequence[Entry]) -> list[Entry]:
        """Word of a run's end beats word that it goes on, unless the job waits to run again."""
        lost: dict[str, QueuedJob] = {}
        for key, given in entries:
            if given.preempted and (given.ended or 0) >= (lost.get(key, given).ended or 0):
                lost[key] = given
        runs: dict[tuple[str, float | None], QueuedJob] = {}
        for key, given in entries:
            if key in lost:
                given = after_loss(given, lost[key].submitted, lost[key].ended)
            run = (key, given.submitted)
            if run not in runs or given.has_ended or not runs[run].has_ended:
                runs[run] = given
        listed = [(key, given) for (key, _), given in runs.items()]
        return sorted(listed, key=lambda entry: submitted_at(entry[1], self._at))


def submitted_at(given: QueuedJob, at: float) -> float:
    if given.started is None and given.ended is None:
        return at if given.submitted is None else given.submitted
    return min(x for x in (given.submitted, given.started, given.ended) if x is not None)


def after_loss(given: QueuedJob, since: float | None, lost: float | None) -> QueuedJob:
    """A job that waits although its run was lost is on a new one, whatever submission it shows.

    squeue gives a requeued task that of its array.
    """
    if given.state not in ("waiting", "held") or since is None or lost is None:
        return given
    if given.submitted is None or given.submitted > since:
        return given
    return given.model_copy(update={"submitted": max(lost, since + 1)})


def _indices(jobs: Iterable[Job], arrays: set[str]) -> dict[str, list[int]]:
    found = defaultdict(list)
    for job in jobs:
        array, _, index = (job.spec.key or "").rpartition("_")
        if array in arrays and index.isascii() and index.isdecimal():
            found[array].append(int(index))
    return {array: sorted(indices) for array, indices in found.items()}


def _among(indices: list[int], given: QueuedJob) -> set[int]:
    return {
        index
        for part in task_ranges(given.tasks or "")[0]
        for index in indices[bisect_left(indices, part.start) : bisect_left(indices, part.stop)]
        if index in part
    }


def _share(wanted: Sequence[int], room: int) -> int:
    """The most that each may have, if the room is split evenly among those who want more."""
    for served, amount in enumerate(sorted(wanted)):
        if amount * (len(wanted) - served) > room:
            return max(room // (len(wanted) - served), 0)
        room -= amount
    return MOST_TASKS
