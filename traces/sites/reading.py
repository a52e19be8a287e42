"""What was made of a scheduler's own dumps."""

from queuetune.base.value import Value
from queuetune.simulator.model.sites.site import Site


class SiteReading(Value):
    site: Site

    @property
    def not_modelled(self) -> tuple[str, ...]:
        return self.site.not_modelled
