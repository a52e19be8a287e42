"""What fair-share charges for a second of a job."""

from queuetune.simulator.model.sites.placement import Placement, Shape
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.site_rules import NO_PARTITION, NO_QOS, JobRules


def billing(site: Site, rules: JobRules, job: Shape, where: Placement) -> float:
    """A job that does not say how many CPUs it has pays for its GPUs' part of the node's."""
    rates = site.partitions.get(rules.partition, NO_PARTITION)
    groups = [site.node_groups[index] for index in where.groups or [0]]
    node = groups[0]
    types = {(group.type or "").lower() for group in groups}
    types = set(job.types) if types == {""} and job.types else types
    by_type = {name.lower(): rate for name, rate in rates.type_billing.items()}
    gpus, cpus, memory = where.amounts
    part = gpus / max(node.gpus, 1)
    charges = (
        gpus * sum(by_type.get(name, rates.billing) for name in sorted(types)) / len(types),
        rates.cpu_billing * (cpus or part * (node.cpus or 0) or gpus),
        rates.memory_billing * (memory or part * (node.memory or 0)) / 1024,
    )
    total = max(charges) if rates.bills_largest else sum(charges)
    return total * site.qos.get(rules.qos, NO_QOS).usage_factor
