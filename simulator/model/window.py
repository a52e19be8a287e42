"""The period that a history covers, which its first and last jobs may overstate.

An export by date, such as `sacct -S`, also lists the few older jobs that were still alive.
Measured from those, the load is too low and the arrivals look unsteady.
"""

import numpy as np

from queuetune.base.arrays import Floats

_MOST_STRAGGLERS = 0.05
_LEAST_SHARE_OF_SPAN = 0.02
_CLEAR_MARGIN = 3


def covered_rows(submit: Floats, recorded_end: Floats) -> slice:
    """The jobs, in arrival order, that are not stragglers."""
    if submit[0] == submit[-1]:
        return slice(0, len(submit))
    first = max(_before_a_silence(submit), _before_the_export(submit, recorded_end))
    return slice(first, len(submit) - _before_a_silence(-submit[first:][::-1]))


def _before_a_silence(submit: Floats) -> int:
    """How many leading jobs are cut off by a gap far longer than any later one."""
    gaps, most = np.diff(submit), int(_MOST_STRAGGLERS * len(submit))
    longest_later = np.maximum.accumulate(gaps[::-1])[::-1][1 : most + 1]
    silent = (gaps[:most] > _CLEAR_MARGIN * longest_later) & (longest_later > 0)
    count = int(np.max(np.flatnonzero(silent) + 1, initial=0))
    saved = submit[count] - submit[0]
    return count if saved > _LEAST_SHARE_OF_SPAN * (submit[-1] - submit[0]) else 0


def _before_the_export(submit: Floats, recorded_end: Floats) -> int:
    """How many jobs came thinly before any had ended. An export lists none that ended earlier."""
    if np.isnan(recorded_end).all():
        return 0
    count = len(submit)
    early = submit[(submit <= np.nanmin(recorded_end)) & (submit < submit[-1])]
    share_of_span = (early - submit[0]) / (submit[-1] - submit[0])
    excess = share_of_span - _CLEAR_MARGIN * np.arange(len(early)) / count
    # In a short history, a few usual gaps are a large share by chance.
    chance = max(_LEAST_SHARE_OF_SPAN, 8 / count)
    return int(np.argmax(excess)) if np.max(excess, initial=0) > chance else 0
