"""Noticing time limits that are in another unit than they were read in."""

import numpy as np

from queuetune.base.arrays import Flags, Floats
from queuetune.base.durations import UNITS
from queuetune.base.errors import InputError
from queuetune.base.words import quoted
from queuetune.simulator.estimates.assumptions import LIMIT_GRACE
from queuetune.simulator.model.workload import Workload
from queuetune.traces.files.read_log import ReadLog
from queuetune.traces.jobs.read_options import ReadOptions

_LARGER_UNITS = ("s", "min", "h", "d")
_ENOUGH_FOR_A_MINORITY = 10
# Limits in the right unit are seldom passed, sometimes approached, and no longer than weeks.
_FEW_PASS, _MANY_PASS, _LEAST_USED, _LONGEST_USUAL = 0.05, 0.2, 0.1, 31 * 86_400


def evident_unit(duration: Floats, numbers: Floats) -> str | None:
    """The unit of limits that cannot be seconds, if the run times leave only one."""
    known = np.isfinite(numbers) & (numbers > 0) & (duration > 0)
    duration, numbers = duration[known], numbers[known]
    if not _implausible(duration, numbers):
        return None
    for unit in ("minutes", "hours"):
        limit = numbers * UNITS[unit]
        if (passing := _outlast(duration, limit, 1.1).mean()) <= _MANY_PASS:
            used = np.quantile(duration / limit, 0.99) >= _LEAST_USED
            usual = np.median(limit) <= _LONGEST_USUAL
            return unit if passing <= _FEW_PASS and used and usual else None
    return None


def check_limit_unit(jobs: Workload, options: ReadOptions, log: ReadLog) -> None:
    """Schedulers end a job at its limit. Only a table's columns leave their units open."""
    known = np.isfinite(jobs.time_limit) & ~jobs.cut_short
    duration, limit = jobs.duration[known], jobs.time_limit[known]
    column = log.columns.get("time_limit")
    if column is None or not _implausible(duration, limit):
        return
    finding = (
        f"{_outlast(duration, limit, 2).sum():,} of {len(limit):,} jobs ran for over twice their "
        f"time limit in column {quoted(column)}"
    )
    if (given := options.mapped().get("time_limit")) and given.unit:
        log.warn(f"{finding}. Its unit is as given, so those limits were not enforced.")
        return
    unit, remedies = log.units.get("time_limit"), []
    if unit:
        finding += f", if that counts {unit}"
        larger = [name for name in _LARGER_UNITS if UNITS[name] > UNITS[unit]]
        fitting = [x for x in larger if not _implausible(duration, limit * UNITS[x] / UNITS[unit])]
        if maps := " or ".join(f"--map 'time_limit={column}:{name}'" for name in fitting[:2]):
            remedies.append(f"Give its unit, as in {maps}.")
    for field in {"duration", "work"} & log.units.keys() - options.mapped().keys():
        smaller = f"--map '{field}={log.columns[field]}:ms'"
        remedies.append(f"If the run times are in a smaller unit, name that, as in {smaller}.")
    remedies.append(
        f"If the limits are right but were not enforced, add --map 'time_limit={column}:"
        f"{unit or 'seconds'}'. To leave them unread, add --map 'time_limit='."
    )
    raise InputError(f"{finding}. {' '.join(remedies)}")


def _implausible(duration: Floats, limit: Floats) -> bool:
    """Where most jobs use next to none of their limit, a wrong unit shows only in the others."""
    twice, tenfold = (int(_outlast(duration, limit, factor).sum()) for factor in (2, 10))
    return twice > max(len(limit) / 2, 1) or tenfold >= max(len(limit) / 5, _ENOUGH_FOR_A_MINORITY)


def _outlast(duration: Floats, limit: Floats, factor: float) -> Flags:
    return duration > factor * limit + LIMIT_GRACE
