"""The tests that the chosen point must pass on the held-out jobs."""

from queuetune.optimizer.advice.advice import Requirement
from queuetune.optimizer.advice.contest import LEAST_GAIN, LEAST_SECONDS, Contest, Contestant
from queuetune.simulator.analysis.gains import PairedGain
from queuetune.simulator.analysis.metric_names import Metric
from queuetune.simulator.wording import format_change, format_metric


def requirements(contest: Contest, entry: Contestant) -> list[Requirement]:
    verdict, gain = entry.evaluation.verdict, contest.gain(entry)
    if not verdict.feasible or gain is None:
        return [Requirement(name="stable", met=False, message=f"It is unstable. {verdict.message}")]
    goal, sure, large = contest.wish.goal, contest.beyond_noise(gain), contest.matters(gain)
    in_seconds = Metric.parse(goal).quantity.unit == "seconds"
    least = f"{LEAST_GAIN:.0%}" + (f" and {LEAST_SECONDS:g} s" if in_seconds else "")
    return [
        Requirement(name="stable", met=True, message="No kind of job starves."),
        *_preference(contest, entry),
        Requirement(
            name="beyond_noise",
            met=sure,
            message=f"{'It beats' if sure else 'It does not beat'} today beyond noise: "
            f"{Metric.parse(goal).label} {change_in_words(gain)}.",
        ),
        Requirement(
            name="matters",
            met=large,
            message=f"The gain is {'large enough' if large else 'too small'} to matter: "
            f"{format_metric(goal, gain.point)} against {format_metric(goal, gain.today)}. "
            f"It must exceed {least}.",
        ),
    ]


def under_other_fits(outcomes: list[list[Requirement]]) -> list[Requirement]:
    """One line for the sites that fit the history nearly as well."""
    if not outcomes:
        return []
    failures = [[each for each in outcome if not each.met] for outcome in outcomes]
    failed = [each[0] for each in failures if each]
    fits = f"{len(outcomes)} other models of the site that fit the history about as well"
    if not failed:
        return [Requirement(name="fits", met=True, message=f"It also passes under the {fits}.")]
    reason = failed[0].message
    message = (
        f"It fails under {len(failed)} of the {fits}. Under one, {reason[0].lower()}{reason[1:]}"
    )
    return [Requirement(name="fits", met=False, message=message)]


def change_in_words(gain: PairedGain) -> str:
    return f"{format_change(gain.ratio)} (95% interval {interval_in_words(gain)})"


def interval_in_words(gain: PairedGain) -> str:
    return f"{format_change(gain.low)} to {format_change(gain.high)}"


def _preference(contest: Contest, entry: Contestant) -> list[Requirement]:
    names = dict.fromkeys(bound.metric for bound in contest.wish.preference.bounds)
    if not names:
        return []
    met, figures = contest.meets(entry), entry.evaluation.metrics
    found = ", ".join(f"{name} {format_metric(name, figures.get(name))}" for name in names)
    message = f"It {'meets' if met else 'misses'} your bounds, with {found}."
    return [Requirement(name="preference", met=met, message=message)]
