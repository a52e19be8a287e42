"""Changes that lose more work to preemption. Whether that is worth it is the operator's call."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from queuetune.base.words import as_clause
from queuetune.optimizer.advice.contest import Contest
from queuetune.optimizer.advice.harm import harms
from queuetune.optimizer.advice.judging import Hearing
from queuetune.optimizer.advice.phrases import change_in_words, figure_label
from queuetune.optimizer.advice.wish import LOST, MOST_LONGER
from queuetune.simulator.change_wording import change_instruction
from queuetune.simulator.model.config import Config
from queuetune.simulator.wording import format_metric

_ROOM = 1.1
"""For the other replays that advice makes, in which a little more may be lost."""


def about_loss(today: Mapping[str, float], other: Mapping[str, float]) -> list[str]:
    """A what-if's waits end at the first start, so they do not show this harm."""
    if other.get(LOST, 0) <= MOST_LONGER * today.get(LOST, math.inf):
        return []
    return [f"{_grows(today, other)} The waits do not show that."]


def only_harm(contests: Sequence[Contest], hearing: Hearing) -> bool:
    return not any(
        harms(contest, replace(entry, figures=entry.figures | {LOST: 0}))
        for contest, entry in zip(contests, hearing.entries, strict=True)
    )


def about_passing_over(contests: Sequence[Contest], config: Config) -> str:
    """The last contest is on the whole history. The bound that is offered holds in all of them."""
    entries = [contest.enter(config) for contest in contests]
    whole, entry = contests[-1], entries[-1]
    gain = whole.gain(entry)
    assert gain
    change = change_instruction(config, whole.replicas.original.settings.site)
    said = (
        f"One change was turned down for the work that it loses: {as_clause(change)} "
        f"Over the whole history, that gives {figure_label(whole.wish.goal)} "
        f"{change_in_words(whole.wish.goal, gain)}. {_grows(whole.today.figures, entry.figures)}"
    )
    losses = [
        (x.today.figures[LOST], y.figures[LOST]) for x, y in zip(contests, entries, strict=True)
    ]
    if any(after and not before for before, after in losses):
        return said
    factor = math.ceil(10 * _ROOM * max(after / (before or 1) for before, after in losses)) / 10
    return (
        f"{said} If you accept that, ask for advice with the bound “{LOST} <= {factor:g}x today”."
    )


def _grows(today: Mapping[str, float], other: Mapping[str, float]) -> str:
    before, after = (format_metric(LOST, each[LOST]) for each in (today, other))
    return f"The {figure_label(LOST)} goes from {before} to {after}."
