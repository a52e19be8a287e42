"""All that limited each job: the scheduler's caps as they were at the time, and our own queues."""

from collections import Counter
from functools import cache
from typing import NamedTuple

import numpy as np

from queuetune.base.words import counted
from queuetune.simulator.analysis.waiting.schedule import Schedule, numbered, rows_of_each
from queuetune.simulator.analysis.waiting.slurm_caps import SlurmCaps
from queuetune.simulator.analysis.waiting.spans import Spans
from queuetune.simulator.analysis.waiting.stops import Limit, Sorted, Stop, Stops
from queuetune.simulator.analysis.waiting.team_quotas import KueueQuotas, VolcanoCeilings
from queuetune.simulator.estimates.record import groups
from queuetune.simulator.model.in_force import Era, as_config, eras, installed_queues
from queuetune.simulator.model.routing import first_queue
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.site_change import value_at
from queuetune.simulator.model.sites.site_rules import job_rules


class InForce(NamedTuple):
    stops: Sorted
    breaches: Counter[str]
    """How many jobs started although a cap should have stopped them, by its words."""
    quotas: KueueQuotas | None
    """The latest."""


def limits_of(schedule: Schedule, site: Site) -> SlurmCaps | KueueQuotas | VolcanoCeilings:
    if site.kueue:
        return KueueQuotas(schedule, site)
    return (VolcanoCeilings if site.volcano else SlurmCaps)(schedule, site)


def limits_in_force(schedule: Schedule, site: Site) -> InForce:
    """A change that was installed during the schedule holds only from then on."""
    first, last = schedule.jobs.submit_time[0], schedule.start.max()
    every = eras(Settings(gpus=site.total_gpus, site=site), schedule.jobs)
    parts, breaches, quotas = [], Counter[str](), None
    for era in (era for era in every if era.since < last and era.until >= first):
        limits = limits_of(schedule, era.settings.cluster)
        stops = limits.stops()
        if era.since > first or not era.is_present:
            during = Spans(np.array([max(era.since, first)]), np.array([min(era.until, last)]))
            stops = _only(during, stops, era.settings.cluster, site)
        parts += [stops, *_shares(schedule, era)]
        if isinstance(limits, SlurmCaps):
            breaches += limits.breaches(era.since, era.until)
        quotas = quotas or (limits if isinstance(limits, KueueQuotas) else None)
    return InForce(_together(parts), breaches, quotas)


def _only(during: Spans, stops: Sorted, then: Site, now: Site) -> Sorted:
    @cache
    def cut(stop: Stop) -> Stop:
        limit, spans = stop
        if limit.place and value_at(then, limit.place) != value_at(now, limit.place):
            limit = Limit(f"{limit.words} (since changed)")
        return limit, during & spans

    kinds = [
        x._replace(caps=tuple(map(cut, x.caps)), shared=tuple(map(cut, x.shared)))
        for x in stops.kinds
    ]
    return Sorted(kinds, stops.of_job)


def _shares(schedule: Schedule, era: Era) -> list[Sorted]:
    """Each `max_share` of the installed queues, for the jobs that were routed to them."""
    site, jobs = era.settings.cluster, schedule.jobs
    queues = installed_queues(site)
    if not any(queue.max_share for queue in queues):
        return []
    config = as_config(queues)
    bounds, most = config.bounds(), config.most_gpus(site.total_gpus)
    default = cache(lambda *owner: job_rules(site, *owner).default_time or np.nan)
    defaults, of_job = schedule.sorted_by(lambda x: default(x.user, x.account, x.qos, x.partition))
    limits = np.where(np.isnan(jobs.time_limit), np.array(defaults)[of_job], jobs.time_limit)
    estimates = limits if jobs.has_limits else jobs.duration
    sizes, seconds = jobs.gpus * estimates, np.where(np.isnan(limits), estimates, limits)
    columns = (x.tolist() for x in (sizes, seconds, jobs.gpus, jobs.scaling))
    routed = [
        first_queue(size, limit, gpus, scaling, len(queues), *bounds)
        for size, limit, gpus, scaling in zip(*columns, strict=True)
    ]
    homes = np.where(era.holds_for(jobs) & (jobs.gpus > 0), routed, len(queues))
    used = list(map(schedule.running, rows_of_each(homes, len(queues))))

    def of(home: int, gpus: float) -> Stops:
        if home == len(queues) or not (share := queues[home].max_share):
            return Stops()
        words = f"the share of {share:.0%} ({counted(most[home], 'GPU')}) for queue"
        return Stops(
            ((Limit(f"{words} {queues[home].name}"), used[home].above(most[home] - gpus)),)
        )

    kinds, of_job = numbered(zip(homes.tolist(), jobs.gpus.tolist(), strict=True))
    return [Sorted([of(*kind) for kind in kinds], of_job)]


def _together(parts: list[Sorted]) -> Sorted:
    if len(parts) == 1:
        return parts[0]
    of_job, kinds = groups(*(part.of_job for part in parts)), []
    for row in np.unique(of_job, return_index=True)[1]:
        own = [part.kinds[part.of_job[row]] for part in parts]
        caps = tuple(stop for each in own for stop in each.caps)
        shared = tuple(stop for each in own for stop in each.shared)
        kinds.append(own[0]._replace(caps=caps, shared=shared))
    return Sorted(kinds, of_job)
