"""Which of Kueue's flavours a job's GPU type allows, and which nodes those have.

The type lists alternatives: flavours, GPU types, values of node labels, or `label=value`.
"""

from collections import defaultdict
from collections.abc import Sequence

from queuetune.simulator.model.sites.placement import names_in
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.team_queues import Flavour, KueueSetup


def _parts(gpu_type: str) -> tuple[set[str], dict[str, set[str]]]:
    """The plain names, and by label the values that will do."""
    names, selector = set(), defaultdict(set)
    for entry in names_in(gpu_type.lower()):
        label, equals, value = entry.partition("=")
        if equals:
            selector[label].add(value)
        else:
            names.add(entry)
    return names, selector


def is_named(flavour: Flavour, gpu_type: str) -> bool:
    """Whether the job asks for this flavour, and does not merely put up with it."""
    names, selector = _parts(gpu_type)
    labels = {label.lower(): value.lower() for label, value in flavour.labels.items()}
    # Kueue passes over the labels that a flavour does not have.
    agreed = [labels[label] in values for label, values in selector.items() if label in labels]
    return all(agreed) and bool(names & flavour.names if names else agreed)


def is_open(flavour: Flavour, gpu_type: str) -> bool:
    """Whether nothing that is known of the flavour goes against the job's type."""
    names, selector = _parts(gpu_type)
    labels = {label.lower() for label in flavour.labels}
    if not names:
        return is_named(flavour, gpu_type) or labels.isdisjoint(selector)
    return is_named(flavour, gpu_type) or flavour.gpu_type is None


def allowed(setup: KueueSetup, flavours: Sequence[Flavour], gpu_type: str) -> list[Flavour]:
    """Of one queue's flavours. A job that names one is tied to it."""
    names, open_ones = _parts(gpu_type)[0], [x for x in flavours if is_open(x, gpu_type)]
    if not (names and any(is_named(each, gpu_type) for each in flavours)):
        return open_ones
    # A flavour that says nothing of its nodes may have GPUs of any type.
    of_a_type = any((each.gpu_type or "").lower() in names for each in setup.flavours_in_use)
    return [x for x in open_ones if is_named(x, gpu_type) or (of_a_type and not x.labels)]


def nodes_of(site: Site, flavour: Flavour) -> str | None:
    """Their type, which is the flavour's name where only its labels set them apart."""
    name = flavour.name.lower()
    own = flavour.labels and any((group.type or "").lower() == name for group in site.nodes)
    return flavour.name if own else flavour.gpu_type


def node_types(site: Site, gpu_type: str) -> list[str]:
    """Empty if any will do. The flavour that the job gets narrows them further."""
    assert site.kueue
    flavours, found = site.kueue.flavours_in_use, []
    for name in sorted(_parts(gpu_type)[0]):
        named = [each for each in flavours if is_named(each, name)]
        if any(nodes_of(site, each) is None for each in named):
            return []
        own = (nodes_of(site, each) for each in flavours if is_open(each, name))
        found += [*([] if named else [name]), *filter(None, own)]
    return list(dict.fromkeys(found))
