"""A site while it is being fitted."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from queuetune.base.arrays import Texts
from queuetune.optimizer.site_fit.caps import FoundCap
from queuetune.optimizer.site_fit.record import Record, single_names
from queuetune.simulator.model.sites.nodes import Outage
from queuetune.simulator.model.sites.ordering import BackfillRules, Priority
from queuetune.simulator.model.sites.setting_table import Place
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.site_change import SiteChange
from queuetune.simulator.model.sites.site_rules import NO_PARTITION

# Only the weights' ratios show in a record. With one total, a change's points count for as much
# under each near fit.
_TOTAL_POINTS = 10_000


@dataclass(frozen=True)
class Draft:
    layout: Site
    caps: tuple[FoundCap, ...]
    outages: tuple[Outage, ...]
    priority: Priority
    backfill: BackfillRules
    qos_order: tuple[str, ...]
    """The lowest priority first."""
    partition_order: tuple[str, ...]

    def with_priority(self, **changes: Any) -> "Draft":
        return replace(self, priority=self.priority.replace(**changes))

    @cached_property
    def parts(self) -> dict[str, float]:
        """Each factor's part of the priority."""
        weights = self.priority.weights
        return {name: weight / sum(weights.values()) for name, weight in weights.items()}

    @cached_property
    def site(self) -> Site:
        return self.site_beside()

    def site_beside(self, *others: "Draft") -> Site:
        """With the priorities of QOS and partitions that it or any of the others gives weight."""
        values: dict[Place, Any] = {cap.place: cap.most for cap in self.caps}
        for section, factor, order in (
            ("qos", "qos", self.qos_order),
            ("partitions", "partition", self.partition_order),
        ):
            if any(draft.parts[factor] for draft in (self, *others)):
                values |= {(section, name, "priority"): rank for rank, name in enumerate(order)}
        points = {name: round(_TOTAL_POINTS * part) for name, part in self.parts.items()}
        site = SiteChange(values).applied_to(self.layout)
        capping = {
            cap.name: site.partitions.get(cap.name, NO_PARTITION).replace(qos=cap.place[1])
            for cap in self.caps
            if cap.scope == "partition user"
        }
        return site.replace(
            partitions=site.partitions | capping,
            outages=self.outages,
            priority=self.priority.replace(**points),
            backfill=self.backfill,
        )


def longest_waiting_first(record: Record, names: Texts) -> tuple[str, ...]:
    """The QOS or partitions in `names`. Empty if there is only one."""
    known = single_names(names)
    known.sort(key=lambda name: -np.log1p(record.wait[names == name]).mean())
    return tuple(known) if len(known) > 1 else ()
