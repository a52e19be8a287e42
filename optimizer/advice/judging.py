"""The tests that a change must pass, under one model of the cluster."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property

from queuetune.optimizer.advice.advice import Requirement
from queuetune.optimizer.advice.contest import LEAST_GAIN, LEAST_SECONDS, Contest, Contestant
from queuetune.optimizer.advice.harm import bounds_kept, harms
from queuetune.optimizer.advice.phrases import change_in_words, figure_label
from queuetune.optimizer.advice.wish import Wish
from queuetune.optimizer.preferences.evidence import Baselines
from queuetune.simulator.analysis.gains import PairedGain
from queuetune.simulator.analysis.metric_names import AGAINST_TODAY
from queuetune.simulator.kernels.rules import Policy
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.simulator import Simulator
from queuetune.simulator.wording import format_metric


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
    """The gain must show in the first contest. Harm counts on the whole history too, the last."""

    def __init__(self, contests: Sequence[Contest], policy: Policy) -> None:
        self._contests, self.entries = contests, [contest.enter(policy) for contest in contests]

    @cached_property
    def gain(self) -> PairedGain | None:
        return self._contests[0].gain(self.entries[0])

    @cached_property
    def requirements(self) -> list[Requirement]:
        contest, entry = self._contests[0], self.entries[0]
        if (gain := self.gain) is None:
            message = "It does harm: some jobs never finish."
            return [Requirement(name="harm", met=False, message=message)]
        tests = [_beyond_noise(contest, gain), _matters(contest, gain), self._harm()]
        return [*self._preference(), *_aim(contest, entry), *tests]

    @property
    def failed(self) -> list[Requirement]:
        return [each for each in self.requirements if not each.met]

    def _preference(self) -> list[Requirement]:
        contest, entries = self._contests[0], self.entries
        names = dict.fromkeys(bound.metric for bound in contest.wish.preference.bounds)
        if not names:
            return []
        losses = {name: max(entry.figures[name] for entry in entries) for name in AGAINST_TODAY}
        figures = entries[0].figures | losses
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
    sure = contest.beyond_noise(gain)
    message = (
        f"{'It beats' if sure else 'It does not beat'} today beyond noise: "
        f"{figure_label(contest.wish.goal)} {change_in_words(gain)}."
    )
    return Requirement(name="beyond_noise", met=sure, message=message)


def _matters(contest: Contest, gain: PairedGain) -> Requirement:
    goal, quantity = contest.wish.goal, contest.wish.quantity
    saved, in_seconds = quantity.sign * (gain.today - gain.point), quantity.unit == "seconds"
    large = saved > max(LEAST_GAIN * gain.today, LEAST_SECONDS * in_seconds)
    figures = f"{format_metric(goal, gain.point)} against {format_metric(goal, gain.today)} today"
    least = f"{LEAST_GAIN:.0%}" + (f" and {LEAST_SECONDS:g} s" if in_seconds else "")
    if large:
        opening = "The gain is" if contest.beyond_noise(gain) else "If it were real, it would be"
        message = f"{opening} large enough to matter: {figures}."
    elif saved > 0:
        message = f"The gain is too small to matter: {figures}. It must exceed {least}."
    else:
        message = f"There is no gain: {figures}."
    return Requirement(name="matters", met=large, message=message)
