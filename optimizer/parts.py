"""The parts of a change, and the smaller changes that lack one."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from queuetune.simulator.model.config import Config, Queue
from queuetune.simulator.model.sites.setting_table import Place, setting_at
from queuetune.simulator.model.sites.site_change import SiteChange

PartKind = Literal["queues", "share", "setting"]
_BOUNDS = ("max_size", "max_time", "max_gpus", "min_scaling")


class Part(NamedTuple):
    kind: PartKind
    without: Config
    """The rest of the change."""
    places: tuple[Place, ...] = ()


def parts_of(config: Config) -> list[Part]:
    parts = [Part("queues", without_queues(config))] if len(config.queues) > 1 else []
    if config.has_max_share:
        queues = tuple(queue.replace(max_share=None) for queue in config.queues)
        parts.append(Part("share", config.replace(queues=queues)))
    for places in _settings(config):
        rest = {place: x for place, x in (config.site or {}).items() if place not in places}
        parts.append(Part("setting", config.replace(site=SiteChange(rest) or None), places))
    return parts


def size_of(config: Config) -> int:
    """How many things an operator must understand of it. Today's policy has none."""
    shares = sum(queue.max_share is not None for queue in config.queues)
    return len(config.queues) - 1 + shares + len(_settings(config))


def without_queues(config: Config) -> Config:
    lone = (Queue(name="jobs", weight=1),)
    return config.replace(queues=lone, points=config.points and 0, reclaim=False)


def smaller_changes(config: Config) -> Iterator[Config]:
    """Each lacks a part, one of the queues, or one of a queue's several bounds."""
    yield from (part.without for part in parts_of(config))
    queues = config.queues
    for index, queue in enumerate(queues):
        before, after = queues[:index], queues[index + 1 :]
        if len(queues) > 2:
            *first, last = *before, *after
            yield config.replace(queues=(*first, last.replace(**dict.fromkeys(_BOUNDS))))
        bounds = [name for name in _BOUNDS if getattr(queue, name) is not None]
        for name in bounds if len(bounds) > 1 else ():
            yield config.replace(queues=(*before, queue.replace(**{name: None}), *after))


def _settings(config: Config) -> list[tuple[Place, ...]]:
    """Quotas that keep their total go together."""
    groups: dict[object, list[Place]] = {}
    for place in config.site or ():
        setting = setting_at(place)
        shared = setting.group == "quotas" and setting.unit == "gpus"
        groups.setdefault(setting if shared else place, []).append(place)
    return list(map(tuple, groups.values()))
