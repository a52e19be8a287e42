"""Really different rules that a record cannot tell from the fitted ones."""

from dataclasses import replace

from queuetune.optimizer.site_fit.drafts import Draft
from queuetune.optimizer.site_fit.scoring import Evidence, Score
from queuetune.optimizer.site_fit.search import Search

_MOST_NEAR_FITS = 3
_MOST_CHECKS = 6
_NEARLY_EQUAL = 0.05
_TOLD_APART = Evidence(gain=0.005, doubt=2)
_LEAST_DISTANCE = 0.4
_OTHER_BACKFILL = 0.5


def near_fits(search: Search, best: Draft) -> list[Draft]:
    """On the same nodes and caps. Each is as far as can be from the best and from the others."""
    rivals = dict.fromkeys(
        replace(best, priority=draft.priority, backfill=draft.backfill)
        for draft, score in search.tried.items()
        if _is_near(score, search.tried[best]) and _is_plausible(draft, best)
    )
    kept = [best]

    def distance(draft: Draft) -> float:
        return min(_distance(draft, other) for other in kept)

    for _ in range(_MOST_CHECKS):
        rival = max(rivals, key=distance, default=best)
        full = len(kept) > _MOST_NEAR_FITS
        if full or search.scorer.exhausted or distance(rival) < _LEAST_DISTANCE:
            break
        del rivals[rival]
        if _is_near(*search.scorer.score([rival.site, best.site], replicas=True)):
            kept.append(rival)
    return kept[1:]


def _is_near(score: Score, best: Score) -> bool:
    return (
        not score.diverges
        and score.loss <= best.loss * (1 + _NEARLY_EQUAL)
        and best.margin_over(score, _TOLD_APART) <= 0
    )


def _is_plausible(draft: Draft, best: Draft) -> bool:
    """Backfill that the search would take only on strong evidence needs it here too."""
    rules = draft.backfill
    return rules == best.backfill or (rules.enabled and rules.reservations != 0)


def _distance(one: Draft, other: Draft) -> float:
    """The part of the priority that goes to other factors, and more for other backfill."""
    shared = sum(
        min(part, other.parts[name])
        for name, part in one.parts.items()
        if name != "size" or one.priority.favor_small == other.priority.favor_small
    )
    return 1 - shared + _OTHER_BACKFILL * (_protected(one) != _protected(other))


def _protected(draft: Draft) -> int | None:
    """How many blocked jobs backfill protects: none, one or several."""
    rules = draft.backfill
    if not rules.enabled:
        return None
    return 2 if rules.reservations == "all" else min(rules.reservations, 2)
