"""Advice in sentences and rows, the same in a terminal, on a page and in print."""

import math
from collections.abc import Callable
from typing import NamedTuple

from queuetune.base.words import all_of, as_clause, counted, format_number
from queuetune.optimizer.advice.advice import Advice
from queuetune.optimizer.advice.phrases import (
    change_after_figures,
    figure_label,
    from_and_to,
    interval_in_words,
    side_of_noise,
    without_a_ratio,
)
from queuetune.optimizer.advice.wish import large_enough
from queuetune.simulator.analysis.evaluation import Verdict
from queuetune.simulator.analysis.gains import PairedGain
from queuetune.simulator.analysis.losers import GroupWait
from queuetune.simulator.analysis.metric_names import Metric
from queuetune.simulator.analysis.metrics import MIN_JOBS_PER_USER
from queuetune.simulator.change_wording import change_instruction, change_phrase
from queuetune.simulator.experiments.comparison import Comparison, WhatIf
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.wording import format_change, format_duration, format_metric
from queuetune.traces.sites.slurm_dumps import DUMP

_TITLES = {
    "change": "Change today's policy",
    "keep": "Keep today's policy",
    "unsure": "Too unsure to advise a change",
}
DISTRUST = "The model matches the recorded waits poorly, so its gains may not be real."
_IDEAL = "This is about ideal queues, which no scheduler runs as they are simulated here. "
_MODEL_ALONE = "With no recorded starts to check it against, this is about the model alone. "
_READ_THE_SITE = (
    f"Give the scheduler's real settings. On a Slurm login node, run `{DUMP}`. Then run "
    "`queuetune site read slurm slurm.txt --out site.yaml`, and search again with "
    "`--site site.yaml`."
)
_READ_THE_QUOTAS = (
    "Read the teams' real quotas with `queuetune site read`, for Kueue or Volcano, and search "
    "again on that site."
)
_WHO_COUNTS = "It takes ten jobs to count, and a mean under ten minutes counts as ten."


class GainRow(NamedTuple):
    label: str
    today: str
    point: str
    change: str
    interval: str
    tone: str
    """`good` or `bad` beyond noise, else empty."""


def title(advice: Advice) -> str:
    if advice.point and advice.ideal:
        return "Ideal queues would do better"
    return _TITLES[advice.recommendation]


def headline(advice: Advice, site: Site | None = None) -> str:
    """`site` is today's, from which the settings are changed."""
    opening = _IDEAL * advice.ideal + _MODEL_ALONE * (advice.trust.verdict == "unknown")
    higher = Metric.parse(advice.goal).quantity.higher_is_better
    goal = f"a {'higher' if higher else 'lower'} {figure_label(advice.goal)}"
    if advice.aim:
        goal += f", with the aim to {advice.aim.direction} {figure_label(advice.aim.metric)}"
    if point := advice.point:
        what = change_instruction(point.config, site)
        gain = f"{_gain_in_words(advice)} {about_worth(advice)}".rstrip()
        return f"{opening}Change to point {point.id}, for {goal}. {what} {gain}"
    reason, best = next(each for each in advice.requirements if not each.met), ""
    if point := advice.candidate:
        best = f" The {'nearest change' if advice.would_work else 'best candidate'} is point "
        best += f"{point.id} ({change_phrase(point.config, site)})."
    if advice.recommendation == "keep":
        said = f"Keep what runs today: no safe change was found that gives {goal}"
        said += " within your bounds." if advice.would_work else "."
        return f"{opening}{said}{best} {_nearest(advice) or reason.message}"
    said = f"Unsure whether a change would give {goal}, so change nothing yet."
    if reason.name == "trust":
        nearest = f"{best} {_nearest(advice)}" if advice.would_work else ""
        return f"{opening}{said} {reason.message}{_beside_the_record(advice)}{nearest}"
    doubt = "It passes under some models that fit the record, and not others."
    return f"{opening}{said}{best} {doubt} {_nearest(advice)}".rstrip()


def _nearest(advice: Advice) -> str:
    """Nothing, unless looser bounds would let the candidate in."""
    if not advice.would_work:
        return ""
    unmet = {x.name: x.message for x in advice.requirements if not x.met and x.name != "trust"}
    said = f"{unmet.pop('preference')} It would meet “{advice.would_work}”."
    return f"{said} Even so, {as_clause(next(iter(unmet.values())))}" if unmet else said


def remedy(advice: Advice, settings: Settings, *, on_kubernetes: bool = False) -> str | None:
    if advice.recommendation != "unsure":
        return None
    target = settings.target
    if settings.cluster.fitted:
        return _READ_THE_QUOTAS if on_kubernetes else _READ_THE_SITE
    if not settings.pooled:
        return (
            "Check that the site held while the history was recorded, and that the history has all "
            "of its jobs. If the settings changed, keep to the jobs after that with `--since`."
        )
    if target in ("kueue", "volcano"):
        return (
            f"Give the teams' real quotas. `queuetune site read {target}` says how to dump them. "
            "Then search again with `--site FILE`."
        )
    rigid = " --mode gang" if settings.mode == "elastic" else ""
    return f"Model the cluster's own caps and priorities: search again with `--site fit{rigid}`."


def stated_gain(advice: Advice) -> PairedGain:
    """On the held-out jobs; or where those alone cannot tell, on the whole history."""
    gain = advice.gain[advice.goal]
    large = large_enough(gain, Metric.parse(advice.goal).quantity)
    return gain if large and side_of_noise(advice.goal, gain) > 0 else advice.overall or gain


def _gain_in_words(advice: Advice) -> str:
    goal, jobs = advice.goal, f"{advice.jobs:,} held-out jobs"
    gain = advice.gain[goal]
    if (stated := stated_gain(advice)) is not gain:
        large = large_enough(gain, Metric.parse(goal).quantity)
        later = "gain too, but not beyond noise" if large else "had little waiting to save"
        return (
            f"Simulated on the whole history, of which the search saw the earlier part, the "
            f"{_moves(goal, stated)} The {jobs} alone {later}: their {_moves(goal, gain)}"
        )
    said = f"Simulated on {jobs}, the {_moves(goal, gain)}"
    if goal != advice.metric:
        said += f" The {_moves(advice.metric, advice.gain[advice.metric])}"
    hours = advice.hours_saved or 0
    if not (rounded := round(float(f"{abs(hours):.2g}"))):
        return said
    saved = f"about {counted(rounded, 'hour')} {'less' if hours >= 0 else 'more'}"
    if not advice.recorded:
        return f"{said} That is {saved} in all."
    waits = advice.recorded[0]
    return (
        f"{said} The record shows them waiting {format_duration(waits.recorded)} on average, or "
        f"{format_number(waits.recorded * waits.jobs / 3600)} hours in all; expect {saved}."
    )


def about_worth(advice: Advice) -> str:
    if not (worth := advice.worth):
        return ""
    if worth.count is None:
        return f"Over the whole history, no number of added {worth.unit}s would gain as much."
    more = counted(worth.count, f"more {worth.unit}")
    return f"Over the whole history, it would take about {more} to gain as much."


def _moves(metric: str, gain: PairedGain) -> str:
    change = change_after_figures(metric, gain)
    return f"{figure_label(metric)} goes {from_and_to(metric, gain)}{change}."


def _beside_the_record(advice: Advice) -> str:
    if advice.trust.verdict != "poor" or not advice.recorded:
        return ""
    waits, factor = advice.recorded[0], math.exp(advice.trust.log_error or 0)
    return (
        f" It is typically off by a factor of {factor:.1f} for one job."
        f" The latest {waits.jobs:,} jobs waited {format_duration(waits.recorded)} on average, and "
        f"{format_metric('avg_wait', waits.today)} in the model."
    )


def tested_on(advice: Advice) -> str:
    """Which jobs the gain and the recorded waits are of."""
    return "searched" if any(x.name == "held_out" for x in advice.requirements) else "held-out"


def recorded_rows(advice: Advice) -> list[tuple[str, ...]]:
    """Which jobs, how many, and their mean wait: recorded, simulated today and with the change."""
    return [
        (
            each.label,
            f"{each.jobs:,}",
            *(format_metric("avg_wait", wait) for wait in (each.recorded, each.today, each.point)),
        )
        for each in advice.recorded
    ]


def about_replicas(advice: Advice | Comparison) -> str:
    return (
        f"Simulated figures are means over {advice.replicas} replays, each with the run times cut "
        "at random by up to 1%. Intervals cover those, and the stretches of the history."
    )


def gain_rows(advice: Advice | WhatIf) -> list[GainRow]:
    """The goal first, and then the other waits."""
    waits = sorted(name for name in advice.gain if "wait" in name)
    names = sorted(dict.fromkeys([*waits, *advice.gain]), key=lambda name: name != advice.goal)
    return [_row(figure_label(name), name, advice.gain[name]) for name in names]


def part_rows(advice: Advice) -> list[GainRow]:
    """The goal without each part, and with it. Of several, the whole change comes last."""
    rows = [
        _row(part.words, advice.goal, part.gain)
        if part.gain
        else GainRow(part.words, "–", "–", "–", "the rest needs it", "")
        for part in advice.parts
    ]
    if rows[1:] and advice.overall:
        rows.append(_row("All of it, against today.", advice.goal, advice.overall))
    return rows


def parts_title(advice: Advice) -> str:
    return f"{figure_label(advice.goal)}, whole history"


def about_tries(advice: Advice) -> str:
    if advice.tried <= 1:
        return ""
    return (
        f"The held-out jobs turned down {counted(advice.tried - 1, 'other change')} first, so "
        "this one's gain on them may be a little flattered."
    )


def stress_rows(advice: Advice) -> list[GainRow]:
    return [
        _row(each.label + ("" if each.stable else " (some jobs starve)"), advice.metric, each.gain)
        for each in advice.stresses
    ]


def loser_rows(advice: Advice | WhatIf, *, every: bool = False) -> list[tuple[str, ...]]:
    """Who, their jobs, both mean waits, the change and the least that it is; the worst hit first.

    Unless `every` one is wanted, a few users, accounts and sizes, as fit on one printed page.
    """
    found = _groups(advice, lambda group: group.loses, -1, every)
    return [_group_row(kind, group, group.low) for kind, group in found]


def gainer_rows(advice: Advice | WhatIf, *, every: bool = False) -> list[tuple[str, ...]]:
    """The same for those who gain."""
    found = _groups(advice, lambda group: group.gains, 1, every)
    return [_group_row(kind, group, group.high) for kind, group in found]


def unmoved_rows(advice: Advice) -> list[tuple[str, ...]]:
    """The same for all others who have enough jobs to count. Their change is within noise."""
    found = _groups(
        advice, lambda x: x.jobs >= MIN_JOBS_PER_USER and not (x.loses or x.gains), -1, True
    )
    return [_group_row(kind, group, group.low)[:-1] for kind, group in found]


def _groups(
    advice: Advice | WhatIf, counts: Callable[[GroupWait], bool], sign: int, every: bool
) -> list[tuple[str, GroupWait]]:
    """Each with the word for its kind, in order of `sign` times the ratio."""
    few = (3, 2, 2) if isinstance(advice, Advice) else (3, 6, 3)
    kinds = {"User ": advice.users, "Account ": advice.accounts, "": advice.sizes}
    found = [
        (kind, group)
        for (kind, groups), most in zip(kinds.items(), few, strict=True)
        for group in sorted(filter(counts, groups), key=lambda x: sign * x.ratio)[
            : None if every else most
        ]
    ]
    return sorted(found, key=lambda pair: sign * pair[1].ratio) if every else found


def _group_row(kind: str, group: GroupWait, least: float) -> tuple[str, ...]:
    waits = map(format_duration, (group.today, group.point))
    return kind + group.name, f"{group.jobs:,}", *waits, *map(format_change, (group.ratio, least))


def about_losers(advice: Advice) -> str:
    if not advice.sizes:
        return "Some jobs never start, so the losses cannot be measured."
    losing, gaining = _how_many(advice, lambda x: x.loses), _how_many(advice, lambda x: x.gains)
    return (
        f"Over the whole history, {losing} would wait longer beyond noise; {gaining} would wait "
        f"less. {_WHO_COUNTS}"
    )


def about_groups(what_if: WhatIf) -> str:
    gaining, losing = _how_many(what_if, lambda x: x.gains), _how_many(what_if, lambda x: x.loses)
    return f"Beyond noise, {gaining} would wait less; {losing} would wait longer. {_WHO_COUNTS}"


def what_if_headline(what_if: WhatIf, verdict: Verdict) -> str:
    if what_if.shut_out:
        never = f"{counted(what_if.shut_out, 'job')} that can run today would never start"
        return f"Ruled out: {never}, so no gain is given. {verdict.message}"
    if not (gain := what_if.gain.get(what_if.goal)):
        return f"No gain can be measured. {verdict.message}"
    said = f"The {_moves(what_if.goal, gain)}"
    if not side_of_noise(what_if.goal, gain):
        said += " That is within noise." * (gain.ratio != 1)
        moved = (_moves(x, each) for x, each in what_if.gain.items() if side_of_noise(x, each))
        said += next((f" The {words}" for words in moved), "")
    return said if verdict.feasible else f"Ruled out. {verdict.message} {said}"


def about_windows(advice: Advice) -> str:
    if not (windows := advice.windows):
        return ""
    better = sum(each.ratio < 1 for each in windows)
    worst = max(windows, key=lambda each: each.point - each.today)
    said = f"The {figure_label(advice.metric)} falls in {better} of {len(windows)} periods."
    if worst.point > worst.today:
        said += (
            f" It loses most in {worst.label}: {format_duration(worst.point)} in place of "
            f"{format_duration(worst.today)}."
        )
    return said


def _how_many(advice: Advice | WhatIf, counts: Callable[[GroupWait], bool]) -> str:
    kinds = {"users": advice.users, "accounts": advice.accounts, "job sizes": advice.sizes}
    return all_of(
        [
            f"{sum(map(counts, groups)):,} of {enough:,} {noun}"
            for noun, groups in kinds.items()
            if groups
            for enough in [sum(group.jobs >= MIN_JOBS_PER_USER for group in groups)]
        ]
    )


def _row(label: str, metric: str, gain: PairedGain) -> GainRow:
    return GainRow(
        label,
        format_metric(metric, gain.today),
        format_metric(metric, gain.point),
        *(without_a_ratio(metric, gain) or (format_change(gain.ratio), interval_in_words(gain))),
        {1: "good", -1: "bad"}.get(side_of_noise(metric, gain), ""),
    )
