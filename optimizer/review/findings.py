"""A review's answers in the words of someone who pays for the cluster, and does not run it."""

import math
from collections.abc import Iterator

from queuetune.base.words import (
    all_of,
    as_clause,
    capitalized,
    counted,
    format_factor,
    format_number,
    format_times,
)
from queuetune.optimizer.advice import summary
from queuetune.optimizer.advice.advice import Advice
from queuetune.optimizer.advice.follow_up import FEWEST_JOBS, Sequel
from queuetune.optimizer.advice.phrases import figure_label, is_loss
from queuetune.optimizer.explaining.explanation import LABELS, Explanation
from queuetune.optimizer.review.review import Finding, Review, Topic
from queuetune.simulator.analysis.gains import PairedGain
from queuetune.simulator.analysis.metric_names import Metric
from queuetune.simulator.analysis.metrics import MIN_JOBS_PER_USER
from queuetune.simulator.change_wording import change_instruction
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.wording import format_duration

_DAY = 86_400
_HARM = "some users would wait much longer"
_SLIGHT = "its gain is too small, or too unsteady, to be worth it"
_FRAGILE = "its gain rests on things that are unlikely to hold"
# By the name of the first test that the best change failed.
_OBJECTIONS = {
    "stable": "some jobs would wait longer and longer",
    "preference": "it misses the bounds that were asked for",
    "aim": "it is worse on the goal that was asked for",
    "beyond_noise": _SLIGHT,
    "matters": _SLIGHT,
    "harm": "some jobs or users would wait much longer",
    "margin": _HARM.replace("would", "might"),
    "demand": f"{_HARM} if the busiest ones then sent more jobs",
    "noisy_estimates": _FRAGILE,
    "lost_progress": _FRAGILE,
}
_SEQUELS: dict[Sequel, str] = {
    "came": "Yes.",
    "partly": "In part.",
    "did_not_come": "No.",
    "unclear": "It is too early to say.",
}
_RELIANCE = {
    "good": "The figures can be taken as they stand.",
    "fair": "Rely on which choice is better, but not on the exact gain.",
    "poor": "So do not act on the simulated figures. The causes of waiting are from the record.",
}


def headline(review: Review) -> str:
    advice = review.advice
    if advice.recommendation == "unsure":
        return "Change nothing yet: the evidence is too weak."
    if not advice.point:
        return "Keep today's settings."
    what = "Ideal queues could" if advice.ideal else "A change of settings should"
    return f"{what} {_effect(advice.goal, summary.stated_gain(advice))}."


def findings(review: Review, settings: Settings, tried: int) -> tuple[Finding, ...]:
    """`tried` is how many changes the search simulated."""
    unit = review.capacity.unit if review.capacity else "node"
    asked: dict[Topic, tuple[str, Iterator[str]]] = {
        "waits": ("Why do people wait?", _waits(review)),
        "advice": ("Should the settings change?", _advice(review.advice, settings, tried)),
        "follow_up": ("Did the last change work?", _follow_up(review)),
        "since_last": ("What is new since the last review?", _since_last(review)),
        "capacity": (f"What would more {unit}s buy?", _capacity(review)),
        "finish_times": ("Can users be told when jobs will finish?", _finish_times(review)),
        "trust": ("How far can this be trusted?", _trust(review.advice, settings)),
    }
    return tuple(
        Finding(topic=topic, question=question, answer=answer)
        for topic, (question, sentences) in asked.items()
        if (answer := " ".join(sentences))
    )


def _waits(review: Review) -> Iterator[str]:
    if review.explanation:
        if review.simulated_waits:
            yield "The history has no start times, so these waits are simulated."
        yield from review.explanation.sentences[:3]


def _advice(advice: Advice, settings: Settings, tried: int) -> Iterator[str]:
    change = advice.candidate and change_instruction(advice.candidate.config, settings.site)
    failed = next((each.name for each in advice.requirements if not each.met), None)
    if advice.point:
        gain = summary.stated_gain(advice)
        yield "Perhaps: this is for ideal queues, not a real scheduler." if advice.ideal else "Yes."
        yield f"{change} That should {_effect(advice.goal, gain)} ({_range(gain)})."
        yield from filter(None, [summary.about_worth(advice), _losers(advice)])
    elif failed == "trust":
        yield "Not on this evidence. The simulation matches the real waits too poorly to go by."
    elif failed == "held_out":
        yield "Not on this evidence. Testing a change takes a few hundred jobs or more."
    elif advice.recommendation == "unsure" and change:
        yield f"Not yet. One change looks promising: {as_clause(change)}"
        yield "But the scheduler's settings had to be guessed, and it fails under some guesses."
    else:
        yield f"No. Of {counted(tried, 'simulated change')}, none is both worthwhile and safe."
        if change and failed in _OBJECTIONS:
            objection = _OBJECTIONS[failed]
            later = advice.gain.get(advice.goal)
            if objection == _SLIGHT and later and is_loss(advice.goal, later):
                objection = "on later jobs it did worse than today"
            yield f"The best was to {as_clause(change)} But {objection}."
    if advice.passed_over:
        yield advice.passed_over
    if advice.recommendation == "unsure" and settings.cluster.fitted:
        yield "A review with the scheduler's real settings would settle it."


def _effect(goal: str, gain: PairedGain) -> str:
    verb = "raise" if Metric.parse(goal).quantity.higher_is_better else "cut"
    label = figure_label(goal).replace("mean ", "average ")
    return f"{verb} the {label} by about {abs(gain.ratio - 1):.0%}"


def _range(gain: PairedGain) -> str:
    least, most = sorted(abs(end - 1) for end in (gain.low, gain.high))
    return f"likely {least:.0%} to {most:.0%}"


def _losers(advice: Advice) -> str:
    noun, groups = ("user", advice.users) if advice.users else ("account", advice.accounts)
    if not (regular := sum(each.jobs >= MIN_JOBS_PER_USER for each in groups)):
        return ""
    if not (losers := [each for each in groups if each.loses]):
        return f"No regular {noun} would clearly wait longer."
    return (
        f"{len(losers):,} of {counted(regular, f'regular {noun}')} would wait longer: "
        f"{'at worst ' * (len(losers) > 1)}{format_duration(losers[0].point)} a job, in place of "
        f"{format_duration(losers[0].today)}."
    )


def _follow_up(review: Review) -> Iterator[str]:
    if not (installed := review.installed):
        return
    if not (found := review.follow_up):
        yield f"This is in force: {as_clause(installed.words)}"
        if installed.point is None:
            yield "The study that it came from is not at hand, so its promise cannot be checked."
        else:
            yield f"Judging it takes the recorded waits of {FEWEST_JOBS} jobs sent since then."
        return
    observed = found.observed
    yield f"{_SEQUELS[found.result]} The change was to {as_clause(installed.words)}"
    yield (
        f"Since then, jobs have waited {format_duration(observed.point)} on average. Without it "
        f"they would have waited about {format_duration(observed.today)}. That is "
        f"{_more_or_less(observed.ratio)}. The promise was {_more_or_less(found.promised.ratio)}."
    )
    if observed.low > 1:
        yield "Waits are clearly worse for it, so it should be undone."


def _more_or_less(ratio: float) -> str:
    if ratio >= 2:
        return f"{format_times(ratio)} as long"
    return f"{abs(ratio - 1):.0%} {'less' if ratio < 1 else 'more'}"


def _since_last(review: Review) -> Iterator[str]:
    if not (last := review.since_last):
        return
    if (then := last.then) and (now := last.now):
        waits = (format_duration(each.mean_wait) for each in (then, now))
        rates = (format_number(jobs_a_day(each)) for each in (then, now))
        moves = [
            "the average wait went from {} to {}".format(*waits),
            "jobs a day from {} to {}".format(*rates),
            f"use of the cluster from {then.utilization:.0%} to {now.utilization:.0%}",
        ]
        yield f"{capitalized(all_of(moves))}."
        if then.ranked and now.ranked and then.ranked[0] != now.ranked[0]:
            new, old = (LABELS[each.ranked[0]].lower() for each in (now, then))
            yield f"The main cause of waiting is now “{new}”, and was “{old}”."
    yield from last.differences
    if last.advised and not last.applied:
        yield f"Its advice is not known to have been applied: {as_clause(last.advised)}"
    elif not (last.then or last.differences):
        yield "The cluster's size and settings are as they were."


def jobs_a_day(explanation: Explanation) -> float:
    return explanation.jobs / max((explanation.last_submit - explanation.first_submit) / _DAY, 1)


def _capacity(review: Review) -> Iterator[str]:
    if review.capacity:
        # Its wait for today differs from the recorded one, which stands beside it.
        yield f"In simulation, {as_clause(review.capacity.sentence)}"


def _finish_times(review: Review) -> Iterator[str]:
    if not review.backtest:
        yield "That cannot be checked on this history, which has too few recorded start times."
        return
    ours, limits = review.backtest.scores, review.backtest.baselines["on_limits"]
    yield (
        f"Replayed on {counted(ours.jobs, 'past job')}, half of the predicted finish times were "
        f"right to within {format_duration(ours.typical_error)}. Going by users' time limits, as "
        f"schedulers do, that is {format_duration(limits.typical_error)}. A “done by” time that is "
        f"meant to hold for 90% of jobs held for {ours.coverage:.0%}."
    )


def _trust(advice: Advice, settings: Settings) -> Iterator[str]:
    trust = advice.trust
    if trust.log_error is None:
        yield "All of it is simulated, and with no start times the simulation cannot be checked."
        return
    ratio = trust.mean_ratio
    mean = ""
    if ratio is not None:
        part = f"{ratio:.0%} of" if 0.01 <= ratio < 2 else format_times(ratio)
        mean = f", and their average is {part} the real one"
    factor = math.exp(trust.log_error)
    near = f"within {max(factor - 1, 0.01):.0%} of" if factor < 1.5 else format_factor(factor, 1)
    yield "Gains are simulated."
    yield f"Simulated waits are typically {near} the real ones{mean}."
    yield _RELIANCE[trust.verdict]
    if settings.cluster.fitted:
        yield "The scheduler's settings were not given, and were inferred from the waits."
