"""Take in the queue and the ended jobs of another scheduler."""

from queuetune.base.errors import InputError
from queuetune.base.garbage import collecting_no_garbage
from queuetune.scheduler.answers.accuracy import accuracy
from queuetune.scheduler.answers.board import draw_up
from queuetune.scheduler.cluster import CLOCK_TOLERANCE
from queuetune.scheduler.mirror.clocks import is_behind, take_back
from queuetune.scheduler.mirror.promising import keep_promises
from queuetune.scheduler.mirror.pulse import Pulse
from queuetune.scheduler.mirror.whole_queue import (
    NotWatchedError,
    check_partitions,
    start_mirroring,
    take_batch,
)
from queuetune.scheduler.views import Receipt
from queuetune.traces.queues.queue_state import JobBatch, QueueProblem, QueueState
from queuetune.usecases.live.refitting import refit
from queuetune.usecases.live.service import ClusterService


class Mirroring(ClusterService):
    def take_queue(self, name: str, queue: QueueState, *, may_set_up: bool = True) -> Receipt:
        """Mirror another scheduler's whole queue, and predict all of it.

        A first queue makes the cluster a watched one, and ends the jobs that it does not list.
        Only a caller who `may_set_up` clusters may send that.
        """
        with self._attending(name), collecting_no_garbage():
            with self._changing(name) as (cluster, stored):
                if not (cluster.spec.watched or may_set_up):
                    raise NotWatchedError(
                        f"Cluster {name} mirrors no queue, and only a token with the admin scope "
                        "may change that. Send the first queue with one, or have an admin run: "
                        f"queuetune cluster {name} --watched {queue.scheduler}"
                    )
                last = self._pulses.read(stored)
                at = cluster.now if queue.at is None else min(queue.at, cluster.now)
                latest = max(last.seen, last.taken) if last else 0
                was_ahead = latest > cluster.now + CLOCK_TOLERANCE
                if is_behind(cluster.now, latest, queue) if was_ahead else last and at < last.seen:
                    return Receipt(unfinished=len(cluster.jobs), outdated=True)
                check_partitions(name, last.partitions if last else None, queue.partitions)
                start_mirroring(cluster, queue.scheduler)
                if was_ahead:
                    take_back(cluster)
                # Only when it begins to hide them, so that an operator may show them all the same.
                if queue.private and not (cluster.spec.private or (last and last.private)):
                    cluster.reconfigure(cluster.spec.replace(private=True))
                receipt = take_batch(cluster, queue, stored.with_keys, at, queue.complete)
                pulse = Pulse.after(last, queue, receipt, at, cluster.now)
                pulse = pulse.model_copy(update={"p90_width": accuracy(cluster).p90_width})
                self._pulses.write(stored, pulse.model_dump_json().encode(), pulse)
            read, seen = (cluster, cluster.revision), cluster.foresee()
            board = draw_up(cluster, cluster.jobs.values(), seen)
            body = board.encode()
            with self._changing(name) as (cluster, stored):
                # Otherwise a newer queue has come through another server, which predicts it.
                if (cluster, cluster.revision) == read:
                    keep_promises(cluster, seen, last.seen if last else None)
                    self._boards.write(stored, body, board)
        return receipt

    def note_problem(self, name: str, problem: QueueProblem) -> None:
        """Say why a watched cluster's queue cannot be read, until the next one comes."""
        with self._changing(name) as (_, stored):
            if last := self._pulses.read(stored):
                pulse = last.replace(problem=problem.problem)
                self._pulses.write(stored, pulse.model_dump_json().encode(), pulse)

    def add_history(self, name: str, batch: JobBatch) -> Receipt:
        """Store ended jobs, for predictions to learn from. They are promised nothing."""
        if unended := next((job for job in batch.jobs if not job.has_ended), None):
            raise InputError(f"Job {unended.id} has not ended. A history holds only ended jobs.")
        with self._changing(name) as (cluster, stored):
            return take_batch(cluster, batch, stored.with_keys, cluster.now, whole=False)

    def learn(self, name: str) -> None:
        """Fit the models now if they are due, for a program that will not stay for a later fit."""
        self._refitter.stop()
        refit(self._store, name)
