"""The queues that one of our overlays has put on a cluster, from what the cluster says of them."""

import re
from collections.abc import Mapping
from typing import Any

from queuetune.base.errors import InputError
from queuetune.simulator.model.sites.installed import Installed

_HEADING = re.compile(r"Written by queuetune from configuration ([1-9]\d{0,9}) of study")


def installed_from(
    queues: Mapping[str, Mapping[str, Any]], prefix: str = "", **known: Any
) -> Installed:
    """`queues` are in order, under names such as `wfq-0-small`."""
    prefix = prefix or _prefix_of(list(queues))
    named = [
        {**queue, "name": name[len(prefix) + 1 :].partition("-")[2] or f"q{index}"}
        for index, (name, queue) in enumerate(queues.items())
    ]
    # An export's names differ by their numbers, whatever follows those.
    if len({queue["name"] for queue in named}) < len(named):
        named = [queue | {"name": f"q{index}"} for index, queue in enumerate(named)]
    try:
        return Installed.parse({"queues": named, "prefix": prefix, **known})
    except InputError as error:
        raise InputError(
            f"queuetune's own queues cannot be read ({str(error).rstrip('.')}). "
            "Make the dump again, and do not edit it."
        ) from None


def mark_in(heading: str) -> str | None:
    """All that release 0.2.0 left of the point."""
    return found[1] if (found := _HEADING.search(heading)) else None


def _prefix_of(names: list[str]) -> str:
    """It may itself hold a number between hyphens, but not one that counts the queues."""
    digits, first = len(str(len(names) - 1)), names[0]
    for at in re.finditer(rf"-{'0' * digits}(?=-|$)", first):
        prefix = first[: at.start()]
        if all(x.startswith(f"{prefix}-{index:0{digits}}") for index, x in enumerate(names)):
            return prefix
    return ""
