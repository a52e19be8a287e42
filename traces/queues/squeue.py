"""Slurm's present queue, from `squeue` and `sacct`. Every command here only reads."""

import logging
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

from queuetune.base.errors import InputError
from queuetune.base.words import listed
from queuetune.simulator.model.sites.placement import usable_groups
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.site_rules import partitions_of
from queuetune.traces.queues.queue_state import (
    QueueReading,
    SchedulerDownError,
    SkippedRow,
    task_ranges,
)
from queuetune.traces.queues.sacct import Accounting
from queuetune.traces.queues.slurm_commands import run_slurm, slurm_config
from queuetune.traces.queues.slurm_jobs import Listing, Scope, queued_jobs
from queuetune.traces.queues.slurm_layout import (
    DEFAULT_TIMEOUT,
    part_of,
    read_layout,
    sharing,
    unrecorded_gpus,
    within,
)
from queuetune.traces.queues.slurm_privacy import Privacy, read_privacy
from queuetune.traces.queues.slurm_rows import (
    SQUEUE_COLUMNS,
    Row,
    name_of,
    split_rows,
    squeue_format,
)
from queuetune.traces.queues.whole_nodes import WholeNodes

_MERGED_REASONS = re.compile(r",[A-Z]\w+$")
_MOST_TASKS_LISTED_APART = 20_000
_SHARED = "Jobs of other partitions may hold these nodes unseen, so times may be early."

_log = logging.getLogger(__name__)


class SlurmQueue:
    scheduler = "slurm"

    def __init__(self, partitions: Sequence[str] = (), timeout: float = DEFAULT_TIMEOUT) -> None:
        self.partitions = tuple(sorted({x for names in partitions for x in names.split(",") if x}))
        """Those that were named. Any that share their nodes are followed too."""
        self._timeout, self._accounting = timeout, Accounting(self._run, timeout)
        self._privacy, self._scope = Privacy(), Scope()
        self._has_config = False
        self._refusal: str | None = None
        self._last: Listing | None = None
        self._notices: list[str] = []
        self._followed: list[str] = []
        self._follow({*self.partitions})

    @property
    def private(self) -> bool | None:
        """Whether Slurm hides users' jobs from each other, as of the last look at its settings."""
        return self._privacy.private

    def site(self) -> Site:
        site = self._survey()
        part_of(site, self.partitions)
        self._follow(sharing(site, self.partitions))
        return part_of(site, self._followed)

    def look_around(self) -> None:
        """In place of `site`, for a cluster whose size is given. The queue can do without."""
        try:
            site = self._survey()
        except (InputError, SchedulerDownError) as error:
            if self._refusal:
                raise
            _log.warning("%s The queue is read without Slurm's settings.", error)
            return
        part_of(site, self.partitions)
        self._follow(within(site, self.partitions))
        self._notices = [_SHARED] if sharing(site, self.partitions) - {*self._followed} else []

    def compete_on(self, site: Site | None) -> None:
        """Also read the jobs without GPUs that may take this site's CPUs or memory."""

        @cache
        def competes(partitions: str) -> bool:
            if not (site and site.counted and self._scope.watches(partitions)):
                return False
            return any(usable_groups(site, name, "") for name in partitions_of(site, partitions))

        self._scope = replace(self._scope, competes=competes)

    def read(self, ended_since: float) -> QueueReading:
        if not self._has_config:
            # Until Slurm answers, jobs that it hides would be shown to all.
            with suppress(InputError, SchedulerDownError):
                self._check_config()
        if self._refusal:
            raise InputError(self._refusal)
        at, skipped = time.time(), list[SkippedRow]()
        # All partitions, since a job may depend on one of any.
        rows = self._unmerged(self._rows(skipped, "--states=all"))
        found = self._last = queued_jobs(rows, at, self._scope, self._last)
        # Asked second, so that it knows of every job that has left the queue.
        until, problem = self._accounting.read(ended_since, self._followed, self._scope, found)
        notices = [*filter(None, [self._privacy.notice]), *self._notices, *found.notices]
        return QueueReading(at, found.jobs, problem, skipped + found.skipped, notices, until)

    def wait(self, seconds: float) -> None:
        time.sleep(seconds)

    def _check_config(self) -> str:
        config = slurm_config(self._timeout)
        self._has_config = True
        privacy = read_privacy(config, self._timeout)
        if privacy.notice and privacy != self._privacy:
            _log.warning("%s", privacy.notice)
        self._privacy, self._refusal = privacy, unrecorded_gpus(config) or privacy.refusal
        if self._refusal:
            raise InputError(self._refusal)
        return config

    def _survey(self) -> Site:
        layout = read_layout(self._check_config(), self._timeout)
        self._scope = replace(self._scope, whole_nodes=WholeNodes(layout, self._squeue))
        return layout.site

    def _follow(self, partitions: set[str]) -> None:
        if more := sorted(partitions - {*self.partitions, *self._followed}):
            _log.info("Also following %s, whose jobs share these nodes.", listed(more))
        self._followed = sorted(partitions)
        if partitions:
            watches = cache(lambda names: not partitions.isdisjoint(names.split(",")))
            self._scope = replace(self._scope, watches=watches)

    def _unmerged(self, rows: list[Row]) -> list[Row]:
        """squeue folds a held or requeued task into its array's range, and joins their reasons."""
        merged, room = set(), _MOST_TASKS_LISTED_APART
        for row in rows:
            if "_[" in row["id"] and _MERGED_REASONS.search(row["reason"]):
                with suppress(ValueError):
                    count = sum(map(len, task_ranges(row["id"].partition("_[")[2][:-1])[0]))
                    if count <= room and self._scope.watches(row["partition"]):
                        merged.add(name_of(row["id"]))
                        room -= count
        if not merged:
            return rows
        try:
            tasks = self._rows([], "--states=all", "--array", f"--jobs={','.join(sorted(merged))}")
        except (InputError, SchedulerDownError):
            return rows
        tasks = [row for row in tasks if row["id"].partition("_")[0] in merged]
        apart = {row["id"].partition("_")[0] for row in tasks}
        return [row for row in rows if row["id"].partition("_")[0] not in apart] + tasks

    def _rows(self, skipped: list[SkippedRow], *options: str) -> list[Row]:
        text = self._squeue(*options, squeue_format(*SQUEUE_COLUMNS.values()))
        return list(split_rows(text, SQUEUE_COLUMNS, "squeue", skipped))

    def _squeue(self, *options: str) -> str:
        return self._run("squeue", "-a", "-h", "--local", *options)

    def _run(self, *command: str) -> str:
        return run_slurm(*command, timeout=self._timeout)
