"""The jobs that have ended, from Slurm's accounting, asked for so as to spare its database."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from queuetune.traces.queues.queue_state import QueuedJob, SchedulerDownError
from queuetune.traces.queues.slurm_jobs import Listing, Scope
from queuetune.traces.queues.slurm_rows import (
    ENDS,
    SACCT_COLUMNS,
    SEPARATOR,
    Row,
    amounts_in,
    end_in,
    request_in,
    split_rows,
    unreadable,
)

# With the overlap, a span stays within a MaxQueryTimeRange of one day.
_LONGEST_SPAN, _SHORTEST_SPAN, _OVERLAP = 23 * 3600.0, 3600.0, 60
_MOST_FAILURES_IN_A_ROW = 32
_MOST_POLLS_OF_REST = 15

_log = logging.getLogger(__name__)


class Accounting:
    def __init__(self, run: Callable[..., str], timeout: float) -> None:
        self._run, self._timeout = run, timeout
        self._span = _LONGEST_SPAN
        self._failed_polls = self._rest = 0
        self._problem = ""

    def read(
        self, since: float, partitions: Sequence[str], scope: Scope, found: Listing
    ) -> tuple[float | None, str | None]:
        """Add them to `found`. After a failure, gives how far it got, if at all, and why."""
        if self._rest:
            self._rest -= 1
            return None, self._problem
        reached, failure = self._walk(since, partitions, scope, found)
        if failure is None:
            self._failed_polls = 0
            return None, None
        self._rest = min(2**self._failed_polls - 1, _MOST_POLLS_OF_REST)
        self._failed_polls = min(self._failed_polls + 1, _MOST_POLLS_OF_REST)
        self._problem = f"{failure} Jobs that have ended may still be shown."
        return reached if reached > since else None, self._problem

    def _walk(
        self, since: float, partitions: Sequence[str], scope: Scope, found: Listing
    ) -> tuple[float, SchedulerDownError | None]:
        """The database refuses a span that is too long or too full, and does so each time."""
        now, first = time.time(), since
        failures = successes = spans = 0
        lost_seconds = 0.0
        while first <= now:
            began, last = time.monotonic(), first + self._span
            if last < now and (spans := spans + 1) % 5 == 0:
                _log.info("Reading the jobs that ended %d days ago.", (now - first) // 86_400)
            try:
                text = self._ask(first, last, partitions)
                for row in split_rows(text, SACCT_COLUMNS, "sacct", found.skipped):
                    _take(row, scope, found)
            except SchedulerDownError as error:
                failures, successes = failures + 1, 0
                lost_seconds += time.monotonic() - began
                length = min(last, now) - first
                if length > _SHORTEST_SPAN:
                    self._span = length / 2
                gives_up = failures > _MOST_FAILURES_IN_A_ROW or lost_seconds >= self._timeout
                is_recent = last >= now and length <= _SHORTEST_SPAN
                if gives_up or is_recent or (failures == 1 and not self._answers(partitions)):
                    return first, error
                if length > _SHORTEST_SPAN:
                    continue
                if failures > 1 and not self._answers(partitions):
                    return first, error
                hour = datetime.fromtimestamp(first, UTC).strftime("%Y-%m-%d %H:%M UTC")
                _log.warning(
                    "%s The jobs that ended in the hour from %s are left out.", error, hour
                )
            else:
                failures, successes = 0, successes + 1
                if successes % 3 == 0 or last >= now:
                    self._span = min(2 * self._span, _LONGEST_SPAN)
            first = last
        return now, None

    def _answers(self, partitions: Sequence[str]) -> bool:
        """Whether the database is up, so that it was the span that failed."""
        try:
            self._ask(time.time(), math.inf, partitions)
        except SchedulerDownError:
            return False
        return True

    def _ask(self, first: float, last: float, partitions: Sequence[str]) -> str:
        # By sacct's own clock, in UTC. The spans overlap, since its now moves.
        now = time.time()
        since, until = math.ceil(now - first) + 1, math.floor(max(now - last - _OVERLAP, 0))
        return self._run(
            *("sacct", "-a", "-X", "-D", "-n", "-p", "--local", f"--delimiter={SEPARATOR}"),
            *(f"--starttime=now-{since}", f"--endtime=now-{until}", f"--state={','.join(ENDS)}"),
            *([f"--partition={','.join(partitions)}"] if partitions else []),
            f"--format={','.join(SACCT_COLUMNS.values())}",
        )


def _take(row: Row, scope: Scope, found: Listing) -> None:
    ran, row["resources"] = bool(row["resources"]), row["resources"] or row["requested"]
    try:
        if amounts_in(row["resources"]).gpus or (ran and scope.competes(row["partition"])):
            found.jobs.append(QueuedJob.model_validate(request_in(row) | end_in(row, ran)))
    except ValueError as error:
        found.skipped.append(unreadable(row["id"], error))
