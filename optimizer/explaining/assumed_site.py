"""The site that a record is read against, with what the record shows and the site leaves out."""

from queuetune.base.words import counted
from queuetune.optimizer.site_fit.caps import find_caps
from queuetune.optimizer.site_fit.drafts import Draft
from queuetune.optimizer.site_fit.outages import find_outages
from queuetune.optimizer.site_fit.record import Record
from queuetune.simulator.model.pooling import pooling_warnings
from queuetune.simulator.model.sites.bounds import MAX_LISTED
from queuetune.simulator.model.sites.ordering import BackfillRules, Priority
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.workload import Workload


def site_in_the_record(jobs: Workload, gpus: int) -> tuple[Site, list[str]]:
    """One pool with the caps and outages that show, and notices. It is not for simulating."""
    record = Record(jobs, jobs.window.start)
    caps, outages = find_caps(record, gpus, jobs), find_outages(record, gpus, MAX_LISTED)
    rules = Priority(age=1), BackfillRules()
    site = Draft(Site(gpus=gpus), tuple(caps), tuple(outages), *rules, (), ()).site
    notice = (
        "With no site, the GPUs count as one pool, and caps and outages are those that show in "
        f"the record: {counted(len(caps), 'cap')} and {counted(len(outages), 'outage')}."
    )
    return site, [notice, *pooling_warnings(jobs)]


def with_later_outages(site: Site, jobs: Workload) -> Site:
    """A fit saw only a part of the history, so it cannot know the outages of the rest."""
    if not site.fitted:
        return site
    room = MAX_LISTED - len(site.outages)
    found = find_outages(Record(jobs, jobs.window.start), site.total_gpus, MAX_LISTED)[:room]
    return site.replace(outages=tuple(dict.fromkeys((*site.outages, *found))))
