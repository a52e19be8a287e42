"""A site from Slurm's own dumps or its slurm.conf, with a list of what it leaves out.

`files`, `lines` and `tables` gather rows into `Dumps`. Each other module reads one part of a site
from those, and `assembly` puts the parts together.
"""

from collections.abc import Iterable

from queuetune.simulator.model.sites.site import Site
from queuetune.traces.files.content import Source
from queuetune.traces.sites.slurm.assembly import site_from
from queuetune.traces.sites.slurm.files import File, gather, open_files


def read_slurm(sources: Iterable[Source]) -> Site:
    """The dumps may be in one file or in several, in any order."""
    return site_from(gather(open_files(list(sources))))


def parse_slurm(text: str) -> Site:
    return site_from(gather([File("The dump", text)]))
