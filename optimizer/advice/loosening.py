"""The operator's bounds, loosened just far enough for a change that misses them."""

import math
from collections.abc import Iterable

from queuetune.optimizer.advice.contest import Contest, Contestant
from queuetune.optimizer.preferences.answer import Bound
from queuetune.optimizer.preferences.misses import admitting, broken_bounds
from queuetune.optimizer.preferences.preference import Preference
from queuetune.optimizer.preferences.table import FigureTable
from queuetune.optimizer.preferences.writing import spell_bound


def bounds_that_work(results: Iterable[tuple[Contest, Contestant]]) -> str | None:
    """A preference to ask again with, which the change meets in each of the contests.

    The other bounds and the goal stay, since the change was chosen by them. None if it misses none.
    """
    loosest: dict[int, tuple[float, str]] = {}
    for contest, entry in results:
        preference = contest.preference
        for bound in broken_bounds(preference, FigureTable.of({0: entry.figures}), 0):
            if bound.op == "!=" or bound.metric not in entry.figures:
                return None
            index = preference.bounds.index(bound)
            multiple = preference.multiples.get(index)
            found = _loosened(bound, entry.figures[bound.metric], multiple and multiple.factor)
            loosest[index] = max(found, loosest.get(index, found))
    return (
        _written(preference, {at: text for at, (_, text) in loosest.items()}) if loosest else None
    )


def _written(preference: Preference, loosened: dict[int, str]) -> str:
    return preference.written([loosened.get(at, x) for at, x in enumerate(preference.terms)])


def _loosened(bound: Bound, figure: float, factor: float | None) -> tuple[float, str]:
    """How loose it is, and its text. A multiple of a baseline stays one."""
    new = admitting(bound, figure)
    sign = -1 if new.op == ">=" else 1
    if not (factor and bound.value and bound.relative):
        return sign * new.value, spell_bound(new)
    times = math.ceil(sign * 100 * figure * factor / bound.value) / 100
    baseline = bound.relative.partition(" ")[2]
    return times, f"{bound.metric} {new.op} {sign * times:g}x {baseline}"
