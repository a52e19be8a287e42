"""What was made of a scheduler's own dumps."""

from queuetune.base.value import Value
from queuetune.simulator.model.sites.site import Site


class SiteReading(Value):
    site: Site
    not_modelled: tuple[str, ...] = ()
    """One sentence for each setting that bears on waits and that the site leaves out."""
