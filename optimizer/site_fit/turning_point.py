"""Where a history changes character, so that its older part would mislead a fit."""

import math

import numpy as np

from queuetune.base.arrays import Floats
from queuetune.optimizer.site_fit.drafts import Draft
from queuetune.optimizer.site_fit.scoring import Evidence
from queuetune.optimizer.site_fit.search import Search

# In fewer, one burst of work looks like a change.
_FEWEST_JOBS = 600
_FEWEST_STRETCHES = 3
_LEAST_STEP = math.log(2)
_LEAST_STANDARD_ERRORS = 3
# Errors this small are all as good as none.
_SLACK = 0.05
_FAR_BETTER = Evidence(gain=0.15, doubt=1, job_by_job=True)
_TIMES_AS_MUCH_UNEXPLAINED = 2.5
_LEAST_UNEXPLAINED = 0.5


def recent_fit(search: Search, whole: Draft) -> tuple[Search, Draft] | None:
    """The search on the recent part and its result, if the cluster behaved otherwise before.

    A change of load also moves a model's errors. So the recent part's own fit must beat that of
    the whole there, or else fail on the older part.
    """
    record, scorer = search.record, search.scorer
    if len(record.jobs) - record.first < _FEWEST_JOBS or scorer.exhausted:
        return None
    # A fit to the whole may split the difference between two parts, and so hide the change.
    found = (_turning_point(search.tried[draft].errors) for draft in (whole, search.usual))
    if (at := next(filter(None, found), None)) is None:
        return None
    recent = search.since(int(scorer.stretches[at][0]), whole.caps)
    best = recent.run()
    own, other = recent.scorer.score([best.site, whole.site], replicas=True)
    if own.diverges:
        return None
    far_better = own.margin_over(other, _FAR_BETTER) > 0 and other.loss - own.loss > _SLACK
    return (recent, best) if far_better or _fails_before(search, best, at) else None


def _fails_before(search: Search, draft: Draft, at: int) -> bool:
    """Whether it leaves far more of the waiting unexplained in the stretches before `at`."""
    errors = search.scorer.score([draft.site])[0].errors
    waiting = search.scorer.score_waits(np.zeros(len(search.record.jobs))).errors
    before, after = (
        errors[part].mean() / (waiting[part].mean() + _SLACK)
        for part in (slice(at), slice(at, None))
    )
    return bool(before > max(_TIMES_AS_MUCH_UNEXPLAINED * after, _LEAST_UNEXPLAINED))


def _turning_point(errors: Floats) -> int | None:
    """The first stretch after a model's errors have moved to another level for good, if any."""
    levels = np.log(errors + _SLACK)
    if not np.isfinite(levels).all():
        return None

    def scatter(at: int) -> float:
        squares = sum(len(side) * side.var() for side in (levels[:at], levels[at:]))
        return math.sqrt(squares / (len(levels) - 2))

    at = min(range(_FEWEST_STRETCHES, len(levels) - _FEWEST_STRETCHES), key=scatter)
    error = scatter(at) * math.sqrt(1 / at + 1 / (len(levels) - at))
    step = abs(levels[at:].mean() - levels[:at].mean())
    # The change may lie within the stretch at which the errors move.
    return at + 1 if step >= max(_LEAST_STEP, _LEAST_STANDARD_ERRORS * error) else None
