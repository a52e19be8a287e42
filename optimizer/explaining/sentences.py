"""An explanation in a few plain sentences."""

import math
from collections.abc import Iterator
from itertools import accumulate

from queuetune.base.words import all_of, capitalized, counted, format_span, format_times
from queuetune.optimizer.explaining.explanation import LARGE, Explanation, Group, Price, Waiting
from queuetune.optimizer.site_fit.record import PROMPT_SECONDS
from queuetune.simulator.analysis.waiting.causes import Cause
from queuetune.simulator.wording import format_duration

_BECAUSE: dict[Cause, str] = {
    "held": "on users' own holds, dependencies and array limits",
    "outage": "for outages or reservations",
    "cap": "at caps",
    "full": "because the cluster was full",
    "fragmented": "because the free GPUs were scattered over too many nodes",
    "behind": "behind another job that was waiting for room",
    "unknown": "beside idle GPUs for no reason that the record shows",
}
_MOST_NAMED = 3
_LONGEST_NAME = 40
_OVERSTATED = 0.5
_WORTH_SAYING = 0.01


def share(part: float) -> str:
    """A whole percentage, which is 0% or 100% only if it is so."""
    if 0 < part < 0.005 or 0.995 <= part < 1 - 1e-9:
        return "under 1%" if part < 0.5 else "over 99%"
    return f"{part:.0%}"


def is_negligible(waiting: Waiting) -> bool:
    """A scheduler takes about this long to start a job on an empty cluster."""
    return waiting.mean_wait < PROMPT_SECONDS


def lead(explanation: Explanation) -> tuple[str, ...]:
    """The first three stand alone: how long, why, and who."""
    if is_negligible(explanation):
        mean = format_duration(explanation.mean_wait)
        return (f"Jobs hardly waited: {mean} on average, {_while_busy(explanation)}.",)
    parts = (_how_long, _why, _who, _idle_at_cap, _stranded, _unexplained, _short_jobs, _prices)
    return tuple(sentence for part in parts for sentence in part(explanation))


def _because(cause: Cause, explanation: Explanation) -> str:
    if cause == "fragmented" and explanation.stranded_gpus:
        return "because the free GPUs were scattered or lacked CPUs or memory"
    return _BECAUSE[cause]


def _while_busy(explanation: Explanation) -> str:
    verb = "was" if explanation.size.startswith("1 ") else "were"
    return f"while the cluster's {explanation.size} {verb} {share(explanation.utilization)} in use"


def _how_long(explanation: Explanation) -> Iterator[str]:
    mean, slow = map(format_duration, (explanation.mean_wait, explanation.p90_wait))
    half = format_duration(max(explanation.median_wait, PROMPT_SECONDS))
    spread = f"Half started within {half}, and one in ten waited {slow} or more."
    if explanation.p90_wait < PROMPT_SECONDS:
        spread = f"Nine in ten started within {half}."
    # Elsewhere a wait begins when a job is eligible, and a reader may see both figures.
    aside, held = "", explanation.shares.get("held", 0)
    if held >= _WORTH_SAYING:
        eligible = format_duration(explanation.mean_wait * max(1 - held, 0))
        aside = f" ({eligible} without their own holds)"
    yield f"Jobs waited {mean} on average{aside}, {_while_busy(explanation)}. {spread}"


def _why(explanation: Explanation) -> Iterator[str]:
    shares = explanation.shares
    parts: list[str] = []
    for cause in [x for x in explanation.ranked if shares[x] >= LARGE][:_MOST_NAMED]:
        reason = _because(cause, explanation)
        if cause == "cap" and explanation.caps:
            top = explanation.caps[0]
            alone = share(explanation.part(top.seconds)) == share(shares[cause])
            reason = f"at {top.words}" if alone else f"at caps (above all {top.words})"
        parts.append(f"{share(shares[cause])} {'of the waiting was ' * (not parts)}{reason}")
    yield f"{capitalized(all_of(parts))}."


def _who(explanation: Explanation) -> Iterator[str]:
    """The fewest who did half of the waiting."""
    users, noun = explanation.by_user, "user"
    if len(users) < 2:
        users, noun = explanation.by_account, "account"
    if len(users) < 2:
        return
    named = [group for group in users if not group.others]
    sums = accumulate(explanation.part(group.wait_seconds) for group in named)
    count = next((at for at, so_far in enumerate(sums, 1) if so_far > 0.5), len(named))
    most, rest, first = _together(users[:count]), users[count:], users[0]
    if not rest:
        return
    everyone, name = counted(len(named) + users[-1].others, noun), _shortened(first.name)
    if name == f"No {noun}":
        name = f"the jobs with no {noun}"
    elif not name.lower().startswith(noun):
        name = f"{noun} {name}"
    who = f"{count:,} of the {everyone}" if count > 1 else f"Of {everyone}, {name}"
    top = first.ranked[0]
    reason = f"at {first.cap}" if top == "cap" and first.cap else _because(top, explanation)
    why = f"{'mostly' if first.shares[top] > 0.5 else 'above all'} {reason}"
    if count > 1:
        part = share(explanation.part(first.wait_seconds))
        why = f"and {name} alone {part}, {why}"
    yield (
        f"{who} sent {share(most.jobs / explanation.jobs)} of the jobs and did "
        f"{share(explanation.part(most.wait_seconds))} of the waiting, {why}. The other "
        f"{noun}s' jobs waited {format_duration(_together(rest).mean_wait)} on average."
    )


def _idle_at_cap(explanation: Explanation) -> Iterator[str]:
    if explanation.caps and explanation.part((cap := explanation.caps[0]).seconds) >= LARGE:
        part, unit = cap.with_room / cap.seconds, "nodes" if explanation.node_gpus else "GPUs"
        if part >= LARGE:
            yield (
                f"For {share(part)} of the time that a job waited at {cap.words}, enough {unit} "
                "for it stood idle."
            )
        else:
            yield f"Jobs at {cap.words} would seldom have found room without it."


def _stranded(explanation: Explanation) -> Iterator[str]:
    if (part := (explanation.stranded_gpus or 0) / explanation.gpus) >= _WORTH_SAYING:
        yield (
            f"On average {explanation.stranded_gpus:,.1f} of the GPUs ({share(part)}) were "
            "stranded: free, on a node with too few CPUs or too little memory for a typical job."
        )


def _unexplained(explanation: Explanation) -> Iterator[str]:
    if explanation.shares.get("unknown", 0) < LARGE:
        return
    if (part := explanation.unknown_in_turn / explanation.causes["unknown"]) > 0.5:
        yield (
            f"Of the waiting with no visible cause, {share(part)} was by jobs that started just as "
            "another of their user's ended. That points to dependencies, or to a cap that is not "
            "known here."
        )


def _short_jobs(explanation: Explanation) -> Iterator[str]:
    if len(explanation.by_kind) > 1:
        short, longer = explanation.by_kind
        yield (
            f"{short.name} waited {format_duration(short.mean_wait)} on average, and longer ones "
            f"{format_duration(longer.mean_wait)}."
        )


def _prices(explanation: Explanation) -> Iterator[str]:
    prices, limits = (
        {x.name: describe_price(x) for x in explanation.prices},
        explanation.time_limits,
    )
    if limits and limits.median_used < _OVERSTATED:
        used = f"The typical job used {share(limits.median_used)} of the time that it asked for."
        yield f"{used} {prices.pop('limits', '')}".strip()
    yield from prices.values()


def describe_price(price: Price) -> str:
    ratio, low, high = price.wait.ratio, price.wait.low, price.wait.high
    if low <= 1 <= high:
        return f"{price.words}, the average wait would not clearly change."
    if ratio >= 2:
        span = format_span(format_times(low), format_times(high))
        return f"{price.words}, the average wait would be {format_times(ratio)} as long ({span})."
    least, most = sorted(abs(end - 1) for end in (low, high))
    return (
        f"{price.words}, the average wait would be about {abs(ratio - 1):.0%} "
        f"{'shorter' if ratio < 1 else 'longer'} ({least:.0%} to {most:.0%})."
    )


def _together(groups: tuple[Group, ...]) -> Waiting:
    jobs, seconds = sum(x.jobs for x in groups), math.fsum(x.wait_seconds for x in groups)
    causes = {cause: math.fsum(x.causes[cause] for x in groups) for cause in groups[0].causes}
    return Waiting(jobs=jobs, wait_seconds=seconds, mean_wait=seconds / jobs, causes=causes)


def _shortened(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}…"
