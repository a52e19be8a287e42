"""A Slurm site's preemption in plain words."""

from queuetune.base.words import some_of
from queuetune.simulator.model.sites.entitlements import Partition, Qos
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.site_rules import NO_QOS
from queuetune.simulator.wording import format_duration


def describe_preemption(site: Site) -> list[str]:
    """A sentence for each QOS or partition whose jobs may be preempted."""
    preemptors: dict[str, list[str]] = {}
    for name, qos in site.qos.items():
        for victim in qos.preempts:
            preemptors.setdefault(victim, []).append(name)
    by_qos = (
        _sentence(f"QOS {name}", f"QOS {some_of(others)}", site.qos.get(name, NO_QOS), site)
        for name, others in preemptors.items()
    )
    by_tier = (
        _sentence(f"partition {name}", "a higher tier", partition, site)
        for name, partition in site.partitions.items()
        if partition.preempt_mode
    )
    return [*by_qos, *by_tier]


def _sentence(victims: str, preemptors: str, terms: Qos | Partition, site: Site) -> str:
    own = terms.exempt if isinstance(terms, Qos) else None
    exempt = site.preemption.exempt if own is None else own
    once = f", once they have run for {format_duration(exempt)}" if exempt else ""
    after = f" after {format_duration(terms.grace)} of grace" if terms.grace else ""
    fate = "cancelled" if terms.preempt_mode == "cancel" else "requeued"
    return f"Jobs of {preemptors} preempt those of {victims}{once}. These are {fate}{after}."
