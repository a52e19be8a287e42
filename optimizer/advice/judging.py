"""The tests that a change must pass, under one model of the cluster."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from queuetune.optimizer.advice.advice import Requirement
from queuetune.optimizer.advice.contest import (
    LEAST_GAIN,
    LEAST_SECONDS,
    Contest,
    Contestant,
)
from queuetune.optimizer.advice.harm import bounds_kept, harms
from queuetune.optimizer.advice.phrases import change_in_words, figure_label
from queuetune.optimizer.advice.wish import Wish
from queuetune.optimizer.preferences.evidence import Baselines
from queuetune.simulator.analysis.gains import PairedGain
from queuetune.simulator.analysis.metric_names import AGAINST_TODAY, Metric
from queuetune.simulator.experiments.replicas import Replicas
from queuetune.simulator.kernels.rules import Policy
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.simulator import Simulator
from queuetune.simulator.wording import format_metric


@dataclass(frozen=True)
class Hearing:
    entries: list[Contestant]
    """One for each of the trial's contests."""
    requirements: list[Requirement]

    @property
    def passed(self) -> bool:
        return all(each.met for each in self.requirements)

    @property
    def objection(self) -> str:
        return next(each.message for each in self.requirements if not each.met)


class Trial:
    """The gain must show on the first of `parts`. Harm counts on the whole history too, the last.

    `settings` take the place of the parts' own.
    """

    def __init__(
        self,
        parts: Sequence[Simulator],
        wish: Wish,
        baselines: Baselines,
        budget: int | None,
        settings: Settings | None = None,
        metrics: Collection[str] = (),
    ) -> None:
        if settings:
            if settings.estimates != parts[0].settings.estimates:
                wish = replace(wish, preference=wish.on_schederr)
            parts = [Simulator(part.workload, settings, part.scored) for part in parts]
        self.contests = [
            Contest(Replicas(part), wish, baselines, None if index else budget, metrics)
            for index, part in enumerate(parts)
        ]

    def hear(self, policy: Policy) -> Hearing:
        entries = [contest.enter(policy) for contest in self.contests]
        contest, gain = self.contests[0], self.contests[0].gain(entries[0])
        if gain is None:
            message = "It does harm: some jobs never finish."
            return Hearing(entries, [Requirement(name="harm", met=False, message=message)])
        tests = [_beyond_noise(contest, gain), _matters(contest, gain), self._harm(entries)]
        return Hearing(entries, [*self._preference(entries), *_aim(contest, entries[0]), *tests])

    def _preference(self, entries: list[Contestant]) -> list[Requirement]:
        contest = self.contests[0]
        names = dict.fromkeys(bound.metric for bound in contest.wish.preference.bounds)
        if not names:
            return []
        losses = {name: max(entry.figures[name] for entry in entries) for name in AGAINST_TODAY}
        figures = entries[0].figures | losses
        met = contest.preference.met_by(figures)
        found = ", ".join(f"{name} {format_metric(name, figures.get(name))}" for name in names)
        message = f"It {'meets' if met else 'misses'} your bounds, with {found}."
        return [Requirement(name="preference", met=met, message=message)]

    def _harm(self, entries: list[Contestant]) -> Requirement:
        places = ["on the held-out jobs, ", "over the whole history, "] if entries[1:] else [""]
        # The whole history goes first, since the table of losers shows that.
        for place, contest, entry in reversed(
            list(zip(places, self.contests, entries, strict=True))
        ):
            if found := harms(contest, entry):
                return Requirement(
                    name="harm", met=False, message=f"It does harm: {place}{found[0]}."
                )
        message = f"It does no harm: {bounds_kept(self.contests[0].wish)}."
        return Requirement(name="harm", met=True, message=message)


def _aim(contest: Contest, entry: Contestant) -> list[Requirement]:
    if contest.serves_aim(entry):
        return []
    assert contest.wish.aim
    metric = contest.wish.aim.metric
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
    goal, large = contest.wish.goal, contest.matters(gain)
    figures = f"{format_metric(goal, gain.point)} against {format_metric(goal, gain.today)} today"
    in_seconds = Metric.parse(goal).quantity.unit == "seconds"
    least = f"{LEAST_GAIN:.0%}" + (f" and {LEAST_SECONDS:g} s" if in_seconds else "")
    if large:
        opening = "The gain is" if contest.beyond_noise(gain) else "If it were real, it would be"
        message = f"{opening} large enough to matter: {figures}."
    elif contest.saved(gain) > 0:
        message = f"The gain is too small to matter: {figures}. It must exceed {least}."
    else:
        message = f"There is no gain: {figures}."
    return Requirement(name="matters", met=large, message=message)
