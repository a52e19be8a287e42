"""What can be written to the teams' queues on Kueue and Volcano."""

import re
from collections.abc import Sequence

from queuetune.base.words import quoted
from queuetune.simulator.model.sites.setting_table import ANY_NAME, Place, setting_at
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.site_change import value_at
from queuetune.simulator.model.sites.team_queues import ClusterQueue, Share, VolcanoQueue
from queuetune.simulator.model.sites.team_shares import other_gpu_nodes

# A site keeps no trees. These start the sentences of `not_modelled` that say that it had one.
TREE_OF_COHORTS = "The tree of cohorts"
TREE_OF_QUEUES = "The tree of queues"

_OBJECT_NAME = re.compile(r"(?=.{1,253}$)(?!.*(\.[-.]|-\.))[a-z0-9]([-a-z0-9.]*[a-z0-9])?")
_RESOURCE_NAME = re.compile(r"[a-z0-9][-a-z0-9.]*/[A-Za-z0-9][-_.A-Za-z0-9]*")
_WITHIN_A_COHORT = ("borrow", "lend", "weight", "reclaim")
_READ_ONLY_BY = {"weight": "proportion", "deserved": "capacity"}
_MOST_VOLCANO_WEIGHT = 65_535
_LEAST_KUEUE_WEIGHT = 1e-9


def why_not_written(site: Site, place: Place) -> str | None:
    """Whatever its value. `why_refused` has the rules on values."""
    setting, scheduler = setting_at(place), site.scheduler.title()
    if place[0] != site.scheduler:
        return f"{scheduler} has no such setting"
    if not setting.kubernetes:
        return f"it is part of {scheduler}'s own configuration, and no field of a team's queue"
    for name, step, section in zip(place[1:], setting.steps[1:], place, strict=False):
        if step == ANY_NAME and section != "types" and not _OBJECT_NAME.fullmatch(name):
            return f"no Kubernetes object can be named {quoted(name)}, as the site has it"
    return _on_kueue(site, place) if site.kueue else _on_volcano(site, place)


def why_refused(site: Site, changed: Site) -> str | None:
    """A clause on a value of the changed site that the scheduler's webhook would refuse.

    A rule that today's queue breaks too is one that its version of the scheduler does not have.
    """
    for before, after in zip(_queues(site), _queues(changed), strict=True):
        for fault in _faults(after) if after != before else ():
            if fault not in _faults(before):
                return f"{site.scheduler.title()} refuses {fault}, in queue {quoted(after.name)}"
    return None


def _queues(site: Site) -> Sequence[ClusterQueue | VolcanoQueue]:
    setup = site.kueue or site.volcano
    return setup.queues if setup else ()


def _on_kueue(site: Site, place: Place) -> str | None:
    assert site.kueue
    if place[1] == "cohorts":
        summed = _had(site, TREE_OF_COHORTS)
        return "the site holds only the sum of a tree of cohorts" if summed else None
    if place[-1] in _WITHIN_A_COHORT and value_at(site, place[:3]).cohort is None:
        return "the queue is in no cohort"
    if place[-1] == "weight" and not site.kueue.fair_sharing:
        return "weights count only under fair sharing, which is off"
    return None


def _on_volcano(site: Site, place: Place) -> str | None:
    assert site.volcano
    if _READ_ONLY_BY.get(place[-1], site.volcano.plugin) != site.volcano.plugin:
        return f"the plugin {site.volcano.plugin} does not read it"
    if setting_at(place).unit == "gpus" and _had(site, TREE_OF_QUEUES):
        return "parent queues bound their children's GPUs, and the site does not hold those bounds"
    if setting_at(place).unit != "gpus":
        return None
    if place[3] != "types" and not other_gpu_nodes(site):
        return "every GPU type is a resource of its own, so set it under `types`"
    if (name := resource_at(site, place)) and not _RESOURCE_NAME.fullmatch(name):
        return f"no Kubernetes resource can be named {quoted(name)}, as the site has it"
    return None


def resource_at(site: Site, place: Place) -> str | None:
    """That of an amount of GPUs in a Volcano queue. None if the live object has to show it."""
    assert site.volcano
    names = site.volcano.type_resources
    if place[3] == "types":
        return names.get(place[4].lower(), f"nvidia.com/{place[4]}")
    return site.volcano.gpu_resource or ("nvidia.com/gpu" if names else None)


def _had(site: Site, tree: str) -> bool:
    return any(sentence.startswith(tree) for sentence in site.not_modelled)


def _faults(queue: ClusterQueue | VolcanoQueue) -> list[str]:
    if isinstance(queue, ClusterQueue):
        rules = {
            "a weight of a billionth or less": 0 < queue.weight <= _LEAST_KUEUE_WEIGHT,
            "`reclaim: never` with `reclaim_to_borrow`": (
                queue.reclaim == "never" and queue.reclaim_to_borrow
            ),
        }
    else:
        rules = {
            f"a weight above {_MOST_VOLCANO_WEIGHT:,}": queue.weight > _MOST_VOLCANO_WEIGHT,
            "a priority below 0": queue.priority < 0,
        }
        rules = _share_rules(queue, "") | rules
        for name, share in queue.types.items():
            rules |= _share_rules(share, f" for {quoted(name)}")
    return [fault for fault, broken in rules.items() if broken]


def _share_rules(share: Share | VolcanoQueue, of: str) -> dict[str, bool]:
    amounts = (share.guarantee, share.deserved, share.capability or 0)
    most = float("inf") if share.capability is None else share.capability
    return {
        f"a capability below what is deserved{of}": most < share.deserved,
        f"a capability below the guarantee{of}": most < share.guarantee,
        f"a guarantee above what is deserved{of}": share.guarantee > share.deserved,
        f"a part of a GPU{of}": any(amount % 1 for amount in amounts),
    }
