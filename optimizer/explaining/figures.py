"""Sums up the causes of each job's wait, by who and what and when."""

import math
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np

from queuetune.base.arrays import Flags, Floats, Ints
from queuetune.base.words import counted
from queuetune.optimizer.explaining.explanation import (
    CapWaiting,
    Explanation,
    Group,
    TimeLimits,
    Timeline,
)
from queuetune.optimizer.site_fit.record import PROMPT_SECONDS
from queuetune.simulator.analysis.metrics import short_jobs
from queuetune.simulator.analysis.waiting.causes import CAUSES, AtCap, WaitCauses
from queuetune.simulator.analysis.waiting.schedule import numbered, rows_of_each
from queuetune.simulator.analysis.waiting.slurm_caps import as_shown
from queuetune.simulator.analysis.waiting.spans import Level
from queuetune.simulator.model.names import FIRST_DATE, LAST_DATE
from queuetune.simulator.model.sites.setting_table import Place, setting_at
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.wording import format_duration

_MOST_NAMED = 100
_MOST_CAPS = 20
_MOST_WEEKS = 530
_MOST_STEPS = 130
_CELLS_A_DECADE = 4
_HOUR, _DAY, _WEEK = 3600, 86_400, 7 * 86_400
_STEPS = (1, 10, 60, 600, _HOUR, 3 * _HOUR, 6 * _HOUR, 12 * _HOUR, _DAY, 2 * _DAY, _WEEK)
_A_MONDAY = 4 * _DAY
# Sums of many spans are off by less than this, and would show as causes that never held.
_DIGITS = 5


def submitted(jobs: Workload) -> Floats:
    """Before any hold."""
    return np.asarray(jobs.submit_time - np.nan_to_num(jobs.time_held))


class Figures:
    """Of the `explained` jobs."""

    def __init__(self, causes: WaitCauses, site: Site, explained: Flags) -> None:
        self._causes, self._site, self._explained = causes, site, explained
        self._jobs = jobs = causes.schedule.jobs.take(explained)
        self._submitted = submitted(jobs)
        self._waits = causes.schedule.start[explained] - self._submitted
        self._seconds = {x: np.maximum(causes.seconds[x][explained], 0) for x in CAUSES}
        self._node_gpus = _node_gpus(site, jobs)
        self._users = numbered(jobs.user)
        self._at_caps = self._by_cap(causes.at_caps)

    def explanation(self, short: float) -> Explanation:
        jobs, (first, last) = self._jobs, self._period()
        (whole,) = self._sums(np.zeros(len(jobs), np.int64), 1)
        busy = self._causes.schedule.in_use.means(np.array([first, last]))[0]
        stranded = self._causes.room.stranded()
        length = f"{'limit' if jobs.has_limits else 'run time'} up to {format_duration(short)}"
        kinds = [f"Short jobs ({length})", "Longer jobs"]
        return Explanation(
            **whole,
            median_wait=np.median(self._waits),
            p90_wait=np.percentile(self._waits, 90),
            utilization=max(busy, 0) / self._site.total_gpus,
            stranded_gpus=stranded
            and abs(stranded.means(np.array([first, last]))[0].round(_DIGITS)),
            gpus=self._site.total_gpus,
            node_gpus=self._node_gpus,
            first_submit=self._submitted.min(),
            last_submit=self._submitted.max(),
            users=len(set(self._users[0]) - {""}),
            caps=self._caps(),
            unknown_in_turn=self._unknown_in_turn(),
            by_week=self._groups(*_weeks(self._submitted)),
            by_user=self._leaders(*self._users, "user"),
            by_account=self._leaders(*numbered(jobs.account), "account"),
            by_kind=self._groups(kinds, np.where(short_jobs(jobs, short), 0, 1)),
            by_width=self._groups(*_widths(jobs.gpus, self._node_gpus)),
            short=short,
            timeline=self._timeline(first, last),
            time_limits=_time_limits(jobs),
        )

    def _period(self) -> tuple[float, float]:
        """While jobs arrived. If they came nearly at once, until the last had ended."""
        first, last = self._jobs.submit_time[self._jobs.window][[0, -1]]
        if last - first <= np.median(self._waits + self._jobs.duration):
            last = self._causes.schedule.end[self._explained].max()
        return float(first), float(max(last, first + 1))

    def _by_cap(self, parts: list[AtCap]) -> list[AtCap]:
        """One for each cap as it is spoken of, largest first. Rows count the explained jobs."""
        row_of, together = np.cumsum(self._explained) - 1, defaultdict(list)
        for limit, rows, seconds, with_room in parts:
            if (own := self._explained[rows] & (seconds.round(_DIGITS) > 0)).any():
                shown = limit._replace(place=as_shown(limit.place, self._site))
                together[shown].append((row_of[rows[own]], seconds[own], with_room[own]))
        caps = [AtCap(x, *map(np.concatenate, zip(*y, strict=True))) for x, y in together.items()]
        return sorted(caps, key=lambda cap: -cap.seconds.sum())

    def _caps(self) -> tuple[CapWaiting, ...]:
        return tuple(
            CapWaiting(
                words=limit.words,
                setting=".".join(limit.place) or None,
                known_as=_known_as(limit.place),
                seconds=round(seconds.sum(), _DIGITS),
                with_room=round(max(with_room.sum(), 0), _DIGITS),
                jobs=len(np.unique(rows)),
                users=len(set(self._jobs.user[rows]) - {""}),
            )
            for limit, rows, seconds, with_room in self._at_caps[:_MOST_CAPS]
        )

    def _unknown_in_turn(self) -> float:
        schedule, seconds = self._causes.schedule, 0.0
        unknown = np.maximum(self._causes.seconds["unknown"], 0) * self._explained
        users, of_job = schedule.sorted_by(lambda job: job.user)
        for user, rows in zip(users, rows_of_each(of_job), strict=True):
            if user:
                ends, starts = np.sort(schedule.end[rows]), schedule.start[rows]
                ended = ends.searchsorted([starts - PROMPT_SECONDS, starts], "right")
                seconds += unknown[rows][ended[1] > ended[0]].sum()
        return round(seconds, _DIGITS)

    def _sums(self, group: Ints, count: int) -> list[dict[str, Any]]:
        jobs, waits = (np.bincount(group, x, count) for x in (None, self._waits))
        causes = {x: np.bincount(group, y, count).round(_DIGITS) for x, y in self._seconds.items()}
        return [
            {
                "jobs": jobs[index],
                "wait_seconds": waits[index],
                "mean_wait": waits[index] / max(jobs[index], 1),
                "causes": {cause: seconds[index] for cause, seconds in causes.items()},
            }
            for index in range(count)
        ]

    def _groups(self, names: Sequence[str], group: Ints) -> tuple[Group, ...]:
        """Those that have jobs."""
        longest, caps = np.zeros(len(names)), np.full(len(names), None)
        for limit, rows, seconds, _ in self._at_caps:
            own = np.bincount(group[rows], seconds, len(names))
            caps[own > longest], longest = limit.words, np.maximum(own, longest)
        rows_of_table = zip(names, caps, self._sums(group, len(names)), strict=True)
        return tuple(
            Group(name=x, cap=cap, **sums) for x, cap, sums in rows_of_table if sums["jobs"]
        )

    def _leaders(self, names: list[str], group: Ints, noun: str) -> tuple[Group, ...]:
        if names == [""]:
            return ()
        order = np.argsort(-np.bincount(group, self._waits), kind="stable")
        shown = [names[index] or f"No {noun}" for index in order[:_MOST_NAMED]]
        others, rank = len(names) - len(shown), np.minimum(np.argsort(order), _MOST_NAMED)
        *groups, last = self._groups([*shown, counted(others, f"other {noun}")], rank[group])
        return *groups, last.replace(others=others)

    def _timeline(self, first: float, last: float) -> Timeline:
        least = (last - first) / _MOST_STEPS
        step = next((x for x in _STEPS if x >= least), _WEEK * math.ceil(least / _WEEK))
        start = first - (first - _A_MONDAY) % min(step, _WEEK) if is_date(first) else first
        count = max(math.ceil((last - start) / step), 1)
        # The first and last steps are means of the parts that the history covers.
        edges = np.concatenate([[first], start + step * np.arange(1, count), [last]])
        schedule = self._causes.schedule
        wanted = Level.of(self._causes.eligible, schedule.start, schedule.jobs.gpus)
        steps = np.clip((self._submitted - start) // step, 0, count - 1).astype(np.int64)
        return Timeline(
            start=start,
            step=step,
            gpus_in_use=np.abs(schedule.in_use.means(edges).round(2)).tolist(),
            gpus_wanted=np.abs(wanted.means(edges).round(2)).tolist(),
            causes={
                x: np.bincount(steps, y, count).round().tolist() for x, y in self._seconds.items()
            },
        )


def is_date(moment: float) -> bool:
    return FIRST_DATE <= moment <= LAST_DATE


def _known_as(place: Place) -> str | None:
    row = setting_at(place) if place else None
    return (row.slurm or row.kubernetes or None) if row else None


def _node_gpus(site: Site, jobs: Workload) -> int | None:
    """From the site's nodes, or with none, from jobs that all take whole nodes of one size."""
    sizes = [x.gpus for x in site.gpu_nodes] if site.nodes else jobs.gpus / jobs.nodes
    size, *others = np.unique(sizes)
    whole = not others and size > 1 and size % 1 == 0 and site.total_gpus % size == 0
    return int(size) if whole else None


def _weeks(moments: Floats) -> tuple[Sequence[str], Ints]:
    """From Monday, in UTC. A history of over ten years goes by several weeks at a time."""
    first, dated = moments.min(), is_date(moments.min()) and is_date(moments.max())
    first -= (first - _A_MONDAY) % _WEEK * dated
    step = max(math.ceil((moments.max() - first) / _WEEK / _MOST_WEEKS), 1)
    periods, index = np.unique((moments - first) // (step * _WEEK), return_inverse=True)
    if not dated:
        return [f"Week {step * period + 1:,.0f}" for period in periods], index
    mondays = first + periods * step * _WEEK
    return [f"{datetime.fromtimestamp(monday, UTC):%Y-%m-%d}" for monday in mondays], index


def _widths(gpus: Floats, node_gpus: int | None) -> tuple[Sequence[str], Ints]:
    """By powers of two, in nodes if every job takes whole ones."""
    size = node_gpus if node_gpus and not (gpus % node_gpus).any() else 1
    unit, widths = "node" if size > 1 else "GPU", gpus / size
    bands, index = np.unique(np.ceil(np.log2(np.maximum(widths, 1))), return_inverse=True)
    ranges = ((own.min(), own.max()) for own in (widths[index == x] for x in range(len(bands))))
    return [f"{low:,g} to " * bool(low < high) + counted(high, unit) for low, high in ranges], index


def _time_limits(jobs: Workload) -> TimeLimits | None:
    if not (known := np.isfinite(jobs.time_limit)).any():
        return None
    pairs = np.array([jobs.time_limit[known], jobs.duration[known]])
    limit, run = np.round(_CELLS_A_DECADE * np.log10(np.clip(pairs, 10, 1e7))).astype(np.int64)
    counts = np.zeros((limit.max() + 1, run.max() + 1), np.int64)
    np.add.at(counts, (limit, run), 1)
    cells = np.argwhere(counts)
    seconds = np.round(10 ** (cells / _CELLS_A_DECADE))
    return TimeLimits(
        jobs=known.sum(),
        median_used=np.median(pairs[1] / pairs[0]),
        cells=tuple(zip(*seconds.T, counts[tuple(cells.T)], strict=True)),
    )
