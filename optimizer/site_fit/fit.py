"""The search for the few site-wide numbers that best reproduce a history's waits."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from queuetune.base.arrays import Texts
from queuetune.base.errors import InputError
from queuetune.optimizer.site_fit.caps import FoundCap, find_caps
from queuetune.optimizer.site_fit.layouts import likely_layouts, likely_sizes, partly_in_service
from queuetune.optimizer.site_fit.outages import find_outages
from queuetune.optimizer.site_fit.record import Record
from queuetune.optimizer.site_fit.scoring import Scorer
from queuetune.simulator.model.sites.site import (
    BackfillRules,
    Fitted,
    NearFit,
    Outage,
    Priority,
    Site,
)
from queuetune.simulator.model.workload import Workload

FEWEST_JOBS = 20
_MOST_JOBS = 15_000
_EFFORT = 2_000_000_000
_QUICK_EFFORT = 200_000_000
_MOST_ROUNDS = 4
# A queue is chaotic, so any change moves the loss a little. Less than this is taken for chance.
_LEAST_GAIN = 0.01
_NEARLY_EQUAL = 0.05
_MOST_NEAR_FITS = 3
_DAY = 86_400
_EASY = BackfillRules(reservations=1, window=365 * _DAY)
_AGE_POINTS = 1000
_WEIGHTS = (0, 100, 300, 1000, 3000, 10_000, 100_000)


@dataclass(frozen=True)
class _Draft:
    layout: Site
    caps: tuple[FoundCap, ...]
    outages: tuple[Outage, ...]
    priority: Priority
    backfill: BackfillRules

    def with_priority(self, **changes: Any) -> "_Draft":
        return replace(self, priority=self.priority.replace(**changes))

    def with_backfill(self, **changes: Any) -> "_Draft":
        return replace(self, backfill=self.backfill.replace(**changes))


def fit_site(
    workload: Workload, gpus: int | None = None, *, until: float | None = None, quick: bool = False
) -> Site:
    """Fit to the jobs submitted before `until`: by default the earlier half.

    Of later jobs only the requests are looked at, so that the site admits them.
    """
    if until is None:
        until = float(workload.submit_time[len(workload) // 2])
    until = min(until, math.floor(workload.submit_time[-1]) + 1)
    possible = workload.gpus <= (gpus or math.inf)
    rows = np.flatnonzero(
        possible & np.isfinite(workload.recorded_start) & (workload.submit_time < until)
    )
    if len(rows) < FEWEST_JOBS:
        raise InputError(_explain_too_few(workload, len(rows), gpus))
    record = Record(workload.take(rows[-_MOST_JOBS:]))
    search = _Search(record, workload.take(possible), gpus, _QUICK_EFFORT if quick else _EFFORT)
    best = search.run()
    fitted = Fitted(until=until, near_fits=search.near_fits(best))
    return search.site(best).replace(fitted=fitted)


def _explain_too_few(workload: Workload, count: int, gpus: int | None) -> str:
    if not np.isfinite(workload.recorded_start).any():
        return (
            "The history has no recorded starts, so no site can be fitted to it. Use one with "
            "start times, such as sacct's, or read the scheduler's settings with `site read`."
        )
    fitting = f" that fit on {gpus} GPUs" if gpus and workload.gpus.max() > gpus else ""
    return (
        f"A fit needs {FEWEST_JOBS} jobs with recorded starts, but the part of the history that it "
        f"may see has {count}{fitting}. Give a longer history, or `site fit` a later --until."
    )


class _Search:
    """Changes one setting at a time, from each of two usual clusters."""

    def __init__(self, record: Record, everyone: Workload, gpus: int | None, effort: int) -> None:
        self._record, self._scorer = record, Scorer(record, effort)
        sizes = [gpus] if gpus else likely_sizes(record, everyone)
        self._layouts = [x for size in sizes for x in likely_layouts(record, size, everyone)]
        self._in_service = cache(partial(partly_in_service, everyone=everyone))
        self._caps = tuple(find_caps(record, sizes[0], everyone))
        self._outages = tuple(find_outages(record, sizes[0]))
        self._qos_ranks = self._ranks(record.jobs.qos)
        self._partition_ranks = self._ranks(record.jobs.partition)
        self._losses: dict[_Draft, float] = {}

    def run(self) -> _Draft:
        in_order = Priority(age=_AGE_POINTS)
        easy = _Draft(self._layouts[0], self._caps, self._outages, in_order, _EASY)
        starts = [easy]
        if self._record.jobs.has("user"):
            usual = BackfillRules(window=self._usual_window())
            starts.append(replace(easy.with_priority(fair_share=10_000), backfill=usual))
        starts.sort(key=dict(zip(starts, self._score(starts), strict=True)).__getitem__)
        best = self._best(easy, [self._descend(start) for start in starts])
        return self._simplified(best)

    def site(self, draft: _Draft) -> Site:
        data: dict[str, Any] = {"qos": {}, "partitions": {}}
        for section, weight, ranks in (
            ("qos", draft.priority.qos, self._qos_ranks),
            ("partitions", draft.priority.partition, self._partition_ranks),
        ):
            data[section] = {name: {"priority": rank} for name, rank in ranks.items() if weight}
        for cap in draft.caps:
            cap.add_to(data)
        return draft.layout.replace(
            **data, outages=draft.outages, priority=draft.priority, backfill=draft.backfill
        )

    def near_fits(self, best: _Draft) -> tuple[NearFit, ...]:
        """Of the settings that did nearly as well, those that differ most."""
        limit = self._losses[best] * (1 + _NEARLY_EQUAL)

        def settings(draft: _Draft) -> set[tuple[str, Any]]:
            return {*draft.priority, *draft.backfill}

        def beside_rules(draft: _Draft) -> Site:
            return self.site(draft).replace(priority=best.priority, backfill=best.backfill)

        # An equal loss means an equal schedule, from a setting that never came into play.
        by_loss = {loss: draft for draft, loss in self._losses.items() if loss <= limit}
        by_loss.pop(self._losses[best], None)
        near = [by_loss[x] for x in sorted(by_loss) if beside_rules(by_loss[x]) == self.site(best)]
        kept = [best]
        while near and len(kept) <= _MOST_NEAR_FITS:
            kept.append(max(near, key=lambda x: min(len(settings(x) - settings(y)) for y in kept)))
            near.remove(kept[-1])
        return tuple(NearFit(priority=x.priority, backfill=x.backfill) for x in kept[1:])

    def _usual_window(self) -> int:
        """Slurm advises one that covers the longest time limit, since wide jobs starve without."""
        longest = np.nan_to_num(self._record.jobs.time_limit).max()
        return _DAY * int(np.clip(math.ceil(longest / _DAY), 1, 365))

    def _descend(self, draft: _Draft) -> _Draft:
        for _ in range(_MOST_ROUNDS):
            before = draft
            for vary in self._variations():
                if self._scorer.exhausted:
                    return draft
                draft = self._best(draft, vary(draft))
            if draft == before:
                break
        return draft

    def _variations(self) -> Iterator[Callable[[_Draft], list[_Draft]]]:
        yield lambda draft: [replace(draft, layout=layout) for layout in self._layouts]
        if self._record.jobs.has("user"):
            yield lambda draft: [draft.with_priority(fair_share=weight) for weight in _WEIGHTS]
        yield lambda draft: [
            *(draft.with_backfill(enabled=True, reservations=most) for most in (0, 1, 4, "all")),
            replace(draft, backfill=BackfillRules(enabled=False)),
        ]
        yield lambda draft: [
            draft.with_priority(size=weight, favor_small=small and weight > 0)
            for weight in _WEIGHTS
            for small in (False, True)
        ]
        if self._qos_ranks:
            yield lambda draft: [draft.with_priority(qos=weight) for weight in _WEIGHTS]
        if self._partition_ranks:
            yield lambda draft: [draft.with_priority(partition=weight) for weight in _WEIGHTS]
        yield lambda draft: [
            draft.with_priority(half_life=days * _DAY)
            for days in (1, 3, 7, 14, 30)
            if draft.priority.fair_share
        ]
        yield lambda draft: [
            draft.with_backfill(window=days * _DAY)
            for days in (1, 2, 7, 365)
            if draft.backfill.enabled and draft.backfill.reservations
        ]
        yield lambda draft: [draft.with_priority(max_age=days * _DAY) for days in (1, 7, 30)]
        # Last, since fewer GPUs would also explain waits that a rule explains better.
        yield lambda draft: [
            replace(draft, layout=layout) for layout in self._in_service(draft.layout)
        ]

    def _simplified(self, draft: _Draft) -> _Draft:
        """Without the nodes, caps and outages that the simulation does as well without."""
        pool = Site(gpus=draft.layout.total_gpus, out_of_service=draft.layout.out_of_service)
        draft = self._best(replace(draft, layout=pool), [draft])
        for cap in reversed(draft.caps):
            without = replace(draft, caps=tuple(x for x in draft.caps if x != cap))
            draft = self._best(without, [draft])
        return self._best(replace(draft, outages=()), [draft])

    def _best(self, present: _Draft, others: Sequence[_Draft]) -> _Draft:
        loss, *losses = self._score([present, *others])
        if losses and min(losses) < loss * (1 - _LEAST_GAIN):
            return others[int(np.argmin(losses))]
        return present

    def _score(self, drafts: Sequence[_Draft]) -> list[float]:
        losses = self._scorer.score([self.site(draft) for draft in drafts])
        self._losses.update(zip(drafts, losses, strict=True))
        return losses

    def _ranks(self, names: Texts) -> dict[str, int]:
        """Higher for the QOS or partition whose jobs waited less. Empty if there is only one."""
        known = sorted(set(names) - {""})
        known.sort(key=lambda name: -np.log1p(self._record.wait[names == name]).mean())
        return {name: rank for rank, name in enumerate(known)} if len(known) > 1 else {}
