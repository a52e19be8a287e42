"""What keeps jobs waiting on a cluster that has nodes to spare."""

from collections.abc import Iterator, Mapping

from queuetune.optimizer.capacity.sizes import Sizes
from queuetune.optimizer.capacity.wanted import Wanted
from queuetune.simulator.analysis.metric_names import Metric
from queuetune.simulator.model.sites.setting_table import SETTINGS, Place, is_max_time, setting_at
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.sites.site_change import SiteChange, value_at, values_of
from queuetune.simulator.wording import format_setting

_FEW_CAPS = 8
_LEAST_GAIN = 0.05
_ONE_REPLICA = (0,)


def obstacle(sizes: Sizes, wanted: Wanted, best: Mapping[str, float]) -> str:
    """A sentence. Each kind of cap is lifted in turn, and the one that helps most is named."""
    settings = sizes.growth.settings(sizes.plenty)

    def shortfall(site: Site) -> float:
        _, figures = sizes.replay_on(settings.replace(site=site), _ONE_REPLICA)
        return wanted.shortfall({name: float(x[0]) for name, x in figures.items()})

    today, roomy = sizes.growth.settings(0).cluster, settings.cluster
    kinds = list(_caps(today))
    everything = [place for places in kinds for place in places]
    groups = [[place] for place in everything] if len(everything) <= _FEW_CAPS else kinds
    singly = {_about(today, places): _lifted(roomy, places) for places in groups}
    if roomy.outages:
        singly["Jobs wait for outages to end."] = roomy.replace(outages=())
    if roomy.reservations:
        nodes = [group.replace(reservations=()) for group in roomy.nodes]
        singly["Jobs wait for reservations to end."] = roomy.replace(reservations=(), nodes=nodes)
    together = {"Several caps hold jobs back.": _lifted(roomy, everything)} if groups[1:] else {}
    for causes in (singly, together):
        left = {words: shortfall(site) for words, site in causes.items()}
        if left and min(left.values()) < wanted.shortfall(best) - _LEAST_GAIN:
            return min(left, key=left.__getitem__)
    of_waits = all(x.base == "wait" or x.of_some_jobs for x in map(Metric.parse, wanted.metrics))
    if of_waits and (sizes.jobs.has("after") or sizes.jobs.has("array_throttle")):
        return "Jobs wait for one another, by their dependencies or their arrays' throttles."
    return "What is left does not come from a lack of room, or from any cap."


def _caps(site: Site) -> Iterator[list[Place]]:
    for setting in (each for each in SETTINGS if each.group == "caps"):
        if places := [x for x, value in values_of(site, setting).items() if value is not None]:
            yield places


def _lifted(site: Site, places: list[Place]) -> Site:
    return SiteChange(dict.fromkeys(places)).applied_to(site)


def _about(site: Site, places: list[Place]) -> str:
    setting, value = setting_at(first := places[0]), value_at(site, places[0])
    others = f", and {len(places) - 1:,} more like it" * (len(places) > 1)
    verb = "broken up" if is_max_time(first) else "held back"
    return (
        f"Jobs are {verb} by {setting.words_at(first)} ({format_setting(setting, value)}){others}."
    )
