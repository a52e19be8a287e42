"""Jobs under a maximum time limit: one that ran longer goes on as a chain of jobs."""

import math
from dataclasses import replace
from functools import cache

import numpy as np

from queuetune.base.arrays import Flags, Floats
from queuetune.base.errors import LimitError
from queuetune.base.words import counted
from queuetune.simulator.kernels.memory import Playback
from queuetune.simulator.kernels.rules import Policy
from queuetune.simulator.kernels.state import Jobs
from queuetune.simulator.model.names import MAX_POINTS
from queuetune.simulator.model.sites.ordering import Priority
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.site_rules import NO_PARTITION, job_rules
from queuetune.simulator.model.workload import Workload

MAX_LATER_PARTS = 1_000_000
# With no weights, ties go by the first submission, and a later part would keep the job's place.
BY_ARRIVAL = Priority(age=1e7, max_age=1e7, period=1)


def max_times(site: Site) -> tuple[tuple[str, float], ...]:
    """By partition, with "" for the site's own. Empty if there is no maximum."""
    given = {name: each.max_time for name, each in site.partitions.items()} | {"": site.max_time}
    return tuple((name, seconds) for name, seconds in given.items() if seconds)


def above_arrival(policy: Policy, site: Site) -> Policy:
    """With points that outweigh those of `BY_ARRIVAL`, so that queues still come first."""
    if isinstance(policy, str):
        return policy
    return policy.replace(points=MAX_POINTS * any(policy.queue_points(site)))


class Chains:
    """How the site's maximum time limits divide these jobs."""

    def __init__(self, jobs: Workload, site: Site) -> None:
        @cache
        def times_of(*owner: str) -> tuple[float, float]:
            rules = job_rules(site, *owner)
            most = site.partitions.get(rules.partition, NO_PARTITION).max_time or site.max_time
            return most or math.inf, rules.default_time or math.inf

        self._jobs = jobs
        owners = jobs.user, jobs.account, jobs.qos, jobs.partition
        self._most, default = np.array(list(map(times_of, *owners))).T
        self._asked = np.where(np.isnan(jobs.time_limit), default, jobs.time_limit)
        self.lowered: Flags = self._asked > self._most
        # Slurm lets a job pass its limit by a moment, which calls for no further part.
        needed = np.ceil(np.minimum(jobs.duration, self._asked) / self._most - 1e-9)
        counts = np.where(self.lowered, np.maximum(needed, 1), 1)
        if counts.sum() - len(jobs) > MAX_LATER_PARTS:
            raise LimitError(
                f"So short a max_time would add more than {MAX_LATER_PARTS:,} jobs, which is the "
                "limit. A plain number is seconds; write hours like 12h."
            )
        self.counts = counts.astype(np.int64)
        self.last = np.cumsum(self.counts) - 1
        self.first = self.last - self.counts + 1
        """With `last`, each job's rows among the parts."""

    def parts(self) -> Workload:
        """All arrive with their job, and each becomes eligible when the one before it ends."""
        owner = np.repeat(np.arange(len(self._jobs)), self.counts)
        parts, rows = self._jobs.take(owner), np.arange(len(owner))
        lowered, most = self.lowered[owner], self._most[owner]
        done = (rows - self.first[owner]) * np.where(lowered, most, 0)
        goes_on, follows = rows < self.last[owner], done > 0
        duration = np.where(goes_on, most, parts.duration - done)
        # The last part keeps the id, so that other jobs wait for the whole chain.
        ids = parts.job_id.copy()
        ids[goes_on] = [f"\0{row}" for row in rows[goes_on]]
        limit = np.minimum(most, self._asked[owner] - done)
        return replace(
            parts,
            job_id=ids,
            after=np.where(follows, np.roll(ids, 1), parts.after),
            duration=duration,
            work=parts.work * duration / parts.duration,
            time_limit=np.where(lowered, limit, parts.time_limit),
            recorded_start=parts.recorded_start + done,
            past_use=np.where(follows, np.nan, parts.past_use),
        )

    def of_last_parts(self, chosen: Flags) -> Flags:
        flags = np.zeros(self.last[-1] + 1, np.bool_)
        flags[self.last] = chosen
        return flags

    def joined(self, played: Playback, whole: Jobs) -> Playback:
        """By job again. A job's start is put off by its later parts' waits, so that all count."""
        records, first, last = played.records, self.first, self.last

        def total(by_part: Floats) -> Floats:
            return np.asarray(np.add.reduceat(by_part, first))

        with np.errstate(invalid="ignore"):
            since = np.roll(records.finish, 1)
            since[first] = 0
            start = total(np.where(np.isinf(records.start), np.inf, records.start - since))
        by_job = records._replace(
            start=start,
            finish=records.finish[last],
            predicted=records.predicted[last],
            informed=records.informed[last],
            preemptions=total(records.preemptions),
            wasted=total(records.wasted),
        )
        jobs = whole._replace(queue=played.jobs.queue[first], estimate=played.jobs.estimate[first])
        return replace(played, jobs=jobs, records=by_job)


def about_chains(jobs: Workload, site: Site) -> list[str]:
    """What is assumed, if the site has a maximum time limit."""
    if not max_times(site):
        return []
    chains = Chains(jobs, site)
    if not chains.lowered.any():
        return ["No job asks for more than the maximum time limit, so it changes nothing."]
    said = f"The maximum time limit becomes the limit of {counted(chains.lowered.sum(), 'job')}."
    if not (longer := chains.counts[chains.counts > 1]).size:
        return [f"{said} None of them ran longer."]
    return [
        f"{said} Of those, {len(longer):,} ran longer, and go on as chains of "
        f"{counted(longer.sum(), 'job')} in all, each submitted when the last ends. A chain's wait "
        "is the sum of its jobs' waits. This assumes that they resume from checkpoints and lose no "
        "work; a job that cannot would never finish."
    ]
