"""A site's outages and advance reservations, as the kernels read them."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np

from queuetune.base.errors import LimitError
from queuetune.simulator.kernels.capacity.calendar import Calendar
from queuetune.simulator.kernels.state import Array
from queuetune.simulator.kernels.tables.units import as_units
from queuetune.simulator.model.sites.nodes import Outage, Reservation
from queuetune.simulator.model.sites.site import Site

_MOST_CLOSURES = 2_000_000


def calendar_of(site: Site, origin: float) -> Calendar:
    """Its scratch is yet to be given."""
    groups = site.node_groups
    on_nodes = {name for group in groups for name in group.reservations}
    named: defaultdict[str | None, list[Reservation]] = defaultdict(list)
    everything, counted = [], []
    for each in site.reservations:
        if each.name in on_nodes:
            named[each.name].append(each)
            continue
        if each.gpus is None:
            everything.append(each)
        if each.gpus or not site.nodes:
            counted.append(each)
    sets = list(dict.fromkeys(group.reservations for group in groups))
    if len(sets) * len(site.reservations) > _MOST_CLOSURES:
        raise LimitError("The site has too many reservations of its nodes. Remove the past ones.")
    closures = [_merged([*everything, *(x for name in own for x in named[name])]) for own in sets]
    bounds = np.cumsum([0, *(each.shape[1] for each in closures)])
    row_of = dict(zip(sets, range(len(sets)), strict=True))
    rows = np.array([row_of[group.reservations] for group in groups])
    closure_from, closure_until = np.ascontiguousarray(np.hstack(closures) - origin)
    outage_from, outage_until = _merged(site.outages) - origin
    changes: Counter[float] = Counter()
    for each in counted:
        units = as_units(each.gpus or site.total_gpus)
        changes[each.start] += units
        changes[each.until] -= units
    times = sorted(changes)
    return Calendar(
        outages=len(outage_from),
        outage_from=outage_from,
        outage_until=outage_until,
        reservations=len(site.reservations),
        reservation_ends=np.sort([float(each.until) for each in site.reservations]) - origin,
        closing=len(groups) if len(closure_from) else 0,
        first_closure=bounds[rows],
        last_closure=bounds[rows + 1],
        closure_from=closure_from,
        closure_until=closure_until,
        changes=len(times),
        change_time=np.array(times, float) - origin,
        withheld=np.cumsum([changes[time] for time in times], dtype=np.int64),
        closed_from=outage_from,
    )


def _merged(spans: Iterable[Outage]) -> Array:
    """Two rows: the beginnings and the ends."""
    merged: list[list[float]] = []
    for start, until in sorted((span.start, span.until) for span in spans):
        if merged and start <= merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], until)
        else:
            merged.append([start, until])
    return np.array(merged, float).reshape(-1, 2).T.copy()
