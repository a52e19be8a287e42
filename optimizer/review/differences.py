"""How a cluster differs from what it was at an earlier review."""

from queuetune.base.words import counted
from queuetune.simulator.change_wording import change_phrase
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.sites.bounds import MAX_CHANGED
from queuetune.simulator.model.sites.setting_table import SETTINGS
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.site_change import SiteChange, values_of


def differences(then: Site, now: Site) -> list[str]:
    """Sentences. Users, accounts and queues that only one of the two lists are no difference."""
    said = []
    if then.total_gpus != now.total_gpus:
        said.append(f"The cluster went from {_size(then, now)} to {_size(now, then)}.")
    # Two fits agree on the caps that show in the record. Their other settings are guesses.
    rows = [x for x in SETTINGS if x.group == "caps" or not (then.fitted or now.fitted)]
    before = {place: x for setting in rows for place, x in values_of(then, setting).items()}
    after = {place: x for setting in rows for place, x in values_of(now, setting).items()}
    changed = {place: x for place, x in after.items() if before.get(place, x) != x}
    if changed:
        change = Config.parse({"site": SiteChange(dict([*changed.items()][:MAX_CHANGED]))})
        subject = "The settings seem to have" if then.fitted or now.fitted else "The settings have"
        said.append(f"{subject} changed: {change_phrase(change, then)}.")
    return said


def _size(site: Site, other: Site) -> str:
    sizes = {group.gpus for group in (*site.gpu_nodes, *other.gpu_nodes)}
    if site.nodes and other.nodes and len(sizes) == 1:
        return counted(sum(group.count for group in site.gpu_nodes), "node")
    return counted(site.total_gpus, "GPU")
