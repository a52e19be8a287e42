"""An installed change in plain words."""

from queuetune.base.words import counted
from queuetune.simulator.model.in_force import as_config, installed_of, installed_queues
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.installed import Installation
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.wording import describe_config, describe_shares, format_moment


def about_installed(settings: Settings) -> list[str]:
    """Notices for whoever reads figures of `today`."""
    installed, site = installed_of(settings), settings.site
    if installed and installed.point:
        notices = site.installed.notices if site and site.installed else ()
        return [f"Point {installed.point} is part of today.{_since(installed)}", *notices]
    if installed and (queues := installed_queues(site)):
        ours = counted(len(queues), "installed queue")
        return [f"Today includes the site's {ours}.{_since(installed)}"]
    return []


def describe_installed(site: Site) -> list[str]:
    if not (site.installed and (queues := site.installed.queues)):
        return []
    config, mark = as_config(queues), site.installed.mark
    source = f", exported from point {mark.partition('-')[0]}," if mark else ""
    gets = "; ".join(describe_config(config, site=site)) or f"all jobs get {config.points:,} points"
    return [f"Queues of queuetune's{source} are installed: {gets}.", *describe_shares(config)]


def _since(installed: Installation) -> str:
    if installed.since is None:
        return ""
    return f" Jobs up to {format_moment(installed.since)} count as from before the change."
