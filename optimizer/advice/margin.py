"""Whether a change that keeps the bounds on harm does so with room to spare.

If a user comes near the bound in one part of a history, some user is likely to pass it in the next.
"""

from typing import NamedTuple

import numpy as np

from queuetune.base.words import format_times
from queuetune.optimizer.advice.advice import Requirement
from queuetune.optimizer.advice.contest import Contest, Contestant
from queuetune.optimizer.advice.phrases import is_loss
from queuetune.optimizer.advice.wish import GROUPINGS
from queuetune.simulator.analysis.losers import delays, groups_of, losses
from queuetune.simulator.analysis.metrics import MIN_JOBS_PER_USER

_PARTS = 3
_NEAR = 0.75
"""Of the bound."""
WORTH_A_RISK = 1.5
"""The factor on the goal."""


class Margin(NamedTuple):
    narrow: bool
    requirements: list[Requirement]
    """One, if it is narrow."""


def margin_of(contest: Contest, entry: Contestant) -> Margin:
    """The contest is on the whole history."""
    gain, nearest = contest.gain(entry), max(_near_losses(contest, entry), default=None)
    if gain is None or nearest is None:
        return Margin(False, [])
    low, who = nearest
    met = gain.ratio**-contest.wish.quantity.sign >= WORTH_A_RISK
    verdict = f"The gain is {'large enough' if met else 'too small'} for that risk"
    if is_loss(contest.wish.goal, gain):
        verdict = "Over the whole history it is a loss, so nothing makes up for that risk"
    message = (
        f"It comes near a bound on harm: in one third of the history, {who} may wait "
        f"{format_times(low)} as long or more. {verdict}."
    )
    return Margin(True, [Requirement(name="margin", met=met, message=message)])


def _near_losses(contest: Contest, entry: Contestant) -> list[tuple[float, str]]:
    """What each such group's ratio is at least, and who that is."""
    run, wish, found = entry.runs[0], contest.wish, []
    before, after = (delays(side.runs, wish.delay) for side in (contest.today, entry))
    for metric in wish.harm_bounds.keys() & GROUPINGS:
        member, names = groups_of(run.workload, GROUPINGS[metric])
        for rows in np.array_split(np.arange(before.shape[1]), _PARTS):
            each = losses(member[run.scored][rows], before[:, rows], after[:, rows])
            near = (each.jobs >= MIN_JOBS_PER_USER) & (each.low > _NEAR * wish.harm_bounds[metric])
            found += [
                (each.low[at], f"{GROUPINGS[metric]} {names[at]}") for at in np.flatnonzero(near)
            ]
    return found
