"""Which jobs of a Slurm site may preempt which, and what then becomes of a victim."""

from typing import NamedTuple

from queuetune.simulator.model.sites.entitlements import PreemptMode
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.site_rules import NO_PARTITION, NO_QOS, JobRules

# Slurm compares only so much of a QOS's priority when it orders victims.
_HIGHEST_PRIORITY = 0xFFFF


class Fate(NamedTuple):
    """Of a job that may be preempted."""

    mode: PreemptMode
    grace: float
    exempt: float
    priority: float
    """The lowest is tried first."""


def may_preempt(site: Site, job: JobRules, victim: JobRules) -> bool:
    own, other = (site.partitions.get(x.partition, NO_PARTITION) for x in (job, victim))
    if other.preempt_mode:
        return own.tier > other.tier
    return victim.qos in site.qos.get(job.qos, NO_QOS).preempts


def fate(site: Site, job: JobRules) -> Fate | None:
    """None if nothing can preempt the job."""
    partition, qos = site.partitions.get(job.partition, NO_PARTITION), site.qos.get(job.qos, NO_QOS)
    given = (site.qos[name].exempt for name in job.levels)
    exempt = next((each for each in given if each is not None), site.preemption.exempt)
    if partition.preempt_mode:
        return Fate(partition.preempt_mode, partition.grace, exempt, partition.tier)
    if site.preemption_depths.get(job.qos):
        priority = min(qos.priority, _HIGHEST_PRIORITY)
        return Fate(qos.preempt_mode or "requeue", qos.grace, exempt, priority)
    return None
