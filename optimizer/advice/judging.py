"""The tests that a change must pass, under one model of the cluster."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property

from queuetune.base.words import as_clause
from queuetune.optimizer.advice.advice import Requirement
from queuetune.optimizer.advice.contest import Contest, Contestant
from queuetune.optimizer.advice.harm import bounds_kept, harms
from queuetune.optimizer.advice.phrases import change_in_words, figure_label, is_loss, side_of_noise
from queuetune.optimizer.advice.wish import LEAST_GAIN, LEAST_SECONDS, Wish, large_enough
from queuetune.optimizer.preferences.evidence import Baselines
from queuetune.simulator.analysis.gains import PairedGain
from queuetune.simulator.analysis.metric_names import AGAINST_TODAY, Metric
from queuetune.simulator.analysis.metrics import job_values
from queuetune.simulator.kernels.rules import Policy
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.simulator import Simulator
from queuetune.simulator.wording import format_metric

_QUIET = 0.1
"""Held-out jobs that wait less than this part of the whole history's mean can show little."""


def contests_on(
    parts: Sequence[Simulator],
    wish: Wish,
    baselines: Baselines,
    budget: int | None,
    settings: Settings | None = None,
    metrics: Collection[str] = (),
) -> list[Contest]:
    """Only the first part has a budget to predict. `settings` take the place of the parts' own."""
    if settings:
        if settings.estimates != parts[0].settings.estimates:
            wish = replace(wish, preference=wish.on_schederr)
        parts = [Simulator(part.workload, settings, part.scored) for part in parts]
    return [
        Contest(part, wish, baselines, None if index else budget, metrics)
        for index, part in enumerate(parts)
    ]


class Hearing:
    """The gain must show in the first contest. The last is on the whole history."""

    def __init__(self, contests: Sequence[Contest], policy: Policy) -> None:
        self._contests, self.entries = contests, [contest.enter(policy) for contest in contests]
        self._tuned = isinstance(policy, Config) and len(policy.queues) > 1

    @cached_property
    def gain(self) -> PairedGain | None:
        return self._contests[0].gain(self.entries[0])

    @cached_property
    def overall(self) -> PairedGain | None:
        return self._contests[-1].gain(self.entries[-1]) if self.entries[1:] else self.gain

    @cached_property
    def requirements(self) -> list[Requirement]:
        contest, entry = self._contests[0], self.entries[0]
        goal = Metric.parse(contest.wish.goal).base
        if (gain := self.gain) is None:
            if not any(job_values(x, goal, contest.wish.short).weights.any() for x in entry.runs):
                what = figure_label(contest.wish.goal)
                message = f"No gain can be shown: none of the jobs that test it counts for {what}."
                return [Requirement(name="beyond_noise", met=False, message=message)]
            message = "It does harm: some jobs never finish."
            return [Requirement(name="harm", met=False, message=message)]
        return [*self._preference(), *_aim(contest, entry), *self._gains(gain), self._harm()]

    @property
    def figures(self) -> dict[str, float]:
        """What the operator's bounds are held against. A loss counts wherever it shows."""
        losses = {x: max(entry.figures[x] for entry in self.entries) for x in AGAINST_TODAY}
        return self.entries[0].figures | losses

    @property
    def failed(self) -> list[Requirement]:
        return [each for each in self.requirements if not each.met]

    def _gains(self, gain: PairedGain) -> list[Requirement]:
        """Waits come in bursts, and the held-out jobs may have had one or none. Then no gain is
        beyond noise on them alone, so they need only bear the whole history out.
        """
        contest, overall = self._contests[0], self.overall
        alone = [_beyond_noise(contest, gain), _matters(contest, gain)]
        if all(each.met for each in alone) or not self.entries[1:] or not overall:
            return alone
        sure, large = _beyond_noise(contest, overall), _matters(contest, overall)
        quiet = contest.wish.quantity.unit == "seconds" and gain.today < _QUIET * overall.today
        # The whole history has the searched jobs, where the best of many queues beats the noise
        # by luck. So tuned queues must gain twice their margin.
        beyond_luck = not self._tuned or overall.high**2 < overall.ratio
        borne_out = alone[1].met or (quiet and gain.ratio <= 1)
        if not (sure.met and large.met and beyond_luck and borne_out):
            return alone
        later = "had little waiting to save" if quiet else "gain too, though not beyond noise alone"
        message = (
            f"Over the whole history, {as_clause(sure.message)} The held-out jobs {later}: "
            f"{change_in_words(contest.wish.goal, gain)}."
        )
        return [
            sure.replace(message=message),
            _matters(contest, gain, True) if alone[1].met else large,
        ]

    def _preference(self) -> list[Requirement]:
        contest, figures = self._contests[0], self.figures
        names = dict.fromkeys(bound.metric for bound in contest.wish.preference.bounds)
        if not names:
            return []
        met = contest.preference.met_by(figures)
        found = ", ".join(f"{name} {format_metric(name, figures.get(name))}" for name in names)
        message = f"It {'meets' if met else 'misses'} your bounds, with {found}."
        return [Requirement(name="preference", met=met, message=message)]

    def _harm(self) -> Requirement:
        places = ["on the held-out jobs, ", "over the whole history, "]
        # The whole history goes first, since the table of losers shows that.
        for at in reversed(range(len(self.entries))):
            if found := harms(self._contests[at], self.entries[at]):
                message = f"It does harm: {places[at] if self.entries[1:] else ''}{found[0]}."
                return Requirement(name="harm", met=False, message=message)
        message = f"It does no harm: {bounds_kept(self._contests[0].wish)}."
        return Requirement(name="harm", met=True, message=message)


def _aim(contest: Contest, entry: Contestant) -> list[Requirement]:
    """It must be no worse than today on a goal that cannot be paired."""
    aim = contest.wish.aim
    # Today is always best on these, so they can only choose among changes.
    if aim is None or aim.metric in ("queues", *AGAINST_TODAY):
        return []
    metric = aim.metric
    before, after = (aim.sign * x.figures.get(metric, math.nan) for x in (contest.today, entry))
    if after <= before:
        return []
    today, point = (format_metric(metric, x.figures.get(metric)) for x in (contest.today, entry))
    message = f"It is worse on your goal: {figure_label(metric)} {point} against {today} today."
    return [Requirement(name="aim", met=False, message=message)]


def _beyond_noise(contest: Contest, gain: PairedGain) -> Requirement:
    goal, sure = contest.wish.goal, contest.beyond_noise(gain)
    verb = {1: "beats", 0: "does not beat", -1: "is worse than"}[side_of_noise(goal, gain)]
    message = f"It {verb} today beyond noise: {figure_label(goal)} {change_in_words(goal, gain)}."
    return Requirement(name="beyond_noise", met=sure, message=message)


def _matters(contest: Contest, gain: PairedGain, real: bool = False) -> Requirement:
    goal, quantity = contest.wish.goal, contest.wish.quantity
    saved, in_seconds = quantity.sign * (gain.today - gain.point), quantity.unit == "seconds"
    large = large_enough(gain, quantity)
    figures = f"{format_metric(goal, gain.point)} against {format_metric(goal, gain.today)} today"
    least = f"{LEAST_GAIN:.0%}" + (f" and {LEAST_SECONDS:g} s" if in_seconds else "")
    if large:
        real |= contest.beyond_noise(gain)
        opening = "The gain is" if real else "If it were real, it would be"
        message = f"{opening} large enough to matter: {figures}."
    elif saved > 0:
        message = f"The gain is too small to matter: {figures}. It must exceed {least}."
    elif is_loss(goal, gain):
        message = f"It is a loss: {figures}."
    else:
        message = f"There is no gain: {figures}."
    return Requirement(name="matters", met=large, message=message)
