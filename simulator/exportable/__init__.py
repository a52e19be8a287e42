"""Which parts of a change an export can write to a site. The search varies no others."""

from queuetune.simulator.exportable import slurm, teams
from queuetune.simulator.model.sites.setting_table import Place, is_max_time
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.workload import Workload


def why_not_written(site: Site, place: Place) -> str | None:
    """A clause on why this setting of the site cannot be exported. None if it can."""
    if is_max_time(place):
        return "it ends jobs that cannot resume from a checkpoint, so users must be told first"
    why_not = slurm.why_not_written if site.scheduler == "slurm" else teams.why_not_written
    return why_not(site, place)


def why_no_share(site: Site, jobs: Workload | None) -> str | None:
    """A clause on why no queue on top of the site can be held to a `max_share`. None if one can."""
    if site.scheduler == "slurm":
        return slurm.why_no_share(site, jobs)
    return f"{site.scheduler.title()} has no cap on one priority class of a team's queue"
