"""The search, which starts from a usual cluster and leaves it only on evidence."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from queuetune.optimizer.site_fit.caps import FoundCap, find_caps
from queuetune.optimizer.site_fit.drafts import Draft, longest_waiting_first
from queuetune.optimizer.site_fit.layouts import are_alike, likely_layouts, likely_sizes
from queuetune.optimizer.site_fit.out_of_service import is_usual, partly_in_service
from queuetune.optimizer.site_fit.outages import find_outages
from queuetune.optimizer.site_fit.record import Record
from queuetune.optimizer.site_fit.scoring import Evidence, Score, Scorer
from queuetune.simulator.model.sites.ordering import BackfillRules, Priority
from queuetune.simulator.model.sites.setting_table import settings_under
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.workload import Workload

# Between one usual cluster and another.
_SLIGHT = Evidence(gain=0.002, doubt=0)
# For what the record shows by itself. A cap may bind in one stretch only.
_CONFIRMING = Evidence(gain=0.005, doubt=0)
# A queue is chaotic, so any change moves the loss. A real one helps in several stretches.
_STEADY = Evidence(gain=0.005, doubt=1)
# For a rule that the usual cluster lacks, and not just another weight of one that it has.
_CLEAR = Evidence(gain=0.02, doubt=1)
# Fewer GPUs mimic any wait whose cause is unknown, and then jam when the load rises.
_STRONG = Evidence(gain=0.05, doubt=1, job_by_job=True)
# So does turning backfill off, which few clusters do.
_OVERWHELMING = Evidence(gain=0.15, doubt=1, job_by_job=True)
_FINALISTS = 2
_MOST_ROUNDS = 3
_DAY = 86_400
_EASY = BackfillRules(reservations=1, window=365 * _DAY)
_AGE = 1000
_PRIORITY = settings_under("priority")

_Step = tuple[Callable[[Draft], list[Draft]], Evidence]


def _usual(name: str, draft: Draft) -> list[Draft]:
    return [draft.with_priority(**{name: value}) for value in _PRIORITY[name].usual]


class Search:
    """Changes one setting at a time. Each site that it tries admits the jobs of `everyone`."""

    def __init__(
        self,
        record: Record,
        everyone: Workload,
        gpus: int | None,
        effort: int,
        earlier_caps: Sequence[FoundCap] = (),
    ) -> None:
        self.record, self.scorer = record, Scorer(record, effort)
        self._jobs, self._everyone, self._gpus = record.jobs, everyone, gpus
        self.tried: dict[Draft, Score] = {}
        sizes = [gpus] if gpus else likely_sizes(record, everyone)
        self._layouts = [x for size in sizes for x in likely_layouts(record, size, everyone)]
        self._in_service = cache(partial(partly_in_service, record=record, everyone=everyone))
        caps = find_caps(record, sizes[0], everyone)
        caps += [cap for cap in earlier_caps if cap.place not in {x.place for x in caps}]
        self.usual = Draft(
            self._layouts[0],
            tuple(caps),
            tuple(find_outages(record, sizes[0])),
            Priority(age=_AGE, fair_share=_AGE if record.jobs.has("user") else 0),
            _EASY,
            longest_waiting_first(record, record.jobs.qos),
            longest_waiting_first(record, record.jobs.partition),
        )

    def since(self, row: int, caps: Sequence[FoundCap]) -> "Search":
        """A search on the later jobs, with the effort that is left.

        It also tries `caps`, since a cap may still hold though it has not bound lately.
        """
        recent = self.record.since(row)
        return Search(recent, self._everyone, self._gpus, self.scorer.effort_left, caps)

    def run(self) -> Draft:
        # Nodes that are all alike are no guess: the jobs say how many they took.
        on_nodes = [replace(self.usual, layout=x) for x in self._layouts[:2] if are_alike(x.nodes)]
        usual = self._best(self.usual, on_nodes, _SLIGHT)
        if self.tried[usual].diverges:
            usual = self._simplified(usual)
        best = self._descend(usual, (self._backfills, _CLEAR), (self._no_reservations, _STRONG))
        # Other weights go with no backfill, so it gets a search of its own.
        strict = [
            replace(usual, layout=layout, priority=priority, backfill=BackfillRules(enabled=False))
            for layout in self._layouts
            for priority in dict.fromkeys([Priority(age=_AGE), best.priority])
        ]
        if not self.scorer.exhausted and (start := self._best(best, strict, _SLIGHT)) != best:
            best = self._best(best, [self._descend(start)], _OVERWHELMING)
        return self._simplified(best)

    def _descend(self, draft: Draft, *backfill_steps: _Step) -> Draft:
        steps: list[_Step] = [
            (partial(self._out_of_service, few=True), _SLIGHT),
            (self._other_layouts, _CLEAR),
            # A factor that is the same for every job cannot show in the record.
            *[(partial(_usual, "fair_share"), _STEADY)] * self._jobs.has("user"),
            *[(partial(_usual, "qos"), _SLIGHT)] * bool(draft.qos_order),
            *[(partial(_usual, "partition"), _SLIGHT)] * bool(draft.partition_order),
            (self._size_weights, _CLEAR),
            *backfill_steps,
            (self._memories, _CLEAR),
            # Last, since fewer GPUs would also explain waits that a rule explains better.
            (partial(self._out_of_service, few=False), _STRONG),
        ]
        for _ in range(_MOST_ROUNDS):
            before = draft
            for vary, evidence in steps:
                if not self.scorer.exhausted:
                    draft = self._best(draft, vary(draft), evidence)
            if draft == before:
                break
        return draft

    def _out_of_service(self, draft: Draft, *, few: bool) -> list[Draft]:
        layouts = self._in_service(draft.layout)
        return [replace(draft, layout=x) for x in layouts if is_usual(x) == few]

    def _other_layouts(self, draft: Draft) -> list[Draft]:
        def alike(layout: Site) -> Site:
            out = draft.layout.out_of_service * (layout.total_gpus == draft.layout.total_gpus)
            return min(self._in_service(layout), key=lambda x: abs(x.out_of_service - out))

        return [replace(draft, layout=alike(layout)) for layout in self._layouts]

    def _size_weights(self, draft: Draft) -> list[Draft]:
        return [
            other.with_priority(favor_small=small)
            for other in _usual("size", draft)
            for small in ((False, True) if other.priority.size else (False,))
        ]

    def _memories(self, draft: Draft) -> list[Draft]:
        return [
            *(_usual("half_life", draft) if draft.priority.fair_share else ()),
            *(_usual("max_age", draft) if draft.parts["age"] < 1 else ()),
        ]

    def _backfills(self, draft: Draft) -> list[Draft]:
        # Slurm advises a window that covers the longest time limit: wide jobs starve without.
        longest = np.nan_to_num(self._jobs.time_limit).max()
        window = _DAY * int(np.clip(math.ceil(longest / _DAY), 1, 365))
        covering = (BackfillRules(reservations=4, window=window), BackfillRules(window=window))
        return [replace(draft, backfill=rules) for rules in (_EASY, *covering, BackfillRules())]

    def _no_reservations(self, draft: Draft) -> list[Draft]:
        return [replace(draft, backfill=BackfillRules(reservations=0))]

    def _simplified(self, draft: Draft) -> Draft:
        """Without the nodes, caps and outages that the simulation does as well without."""
        pool = Site(gpus=draft.layout.total_gpus, out_of_service=draft.layout.out_of_service)
        if pool.out_of_service == 0 or pool in self._in_service(pool):
            draft = self._best(replace(draft, layout=pool), [draft], _SLIGHT)
        for cap in reversed(draft.caps):
            without = replace(draft, caps=tuple(x for x in draft.caps if x != cap))
            draft = self._best(without, [draft], _CONFIRMING)
        return self._best(replace(draft, outages=()), [draft], _CONFIRMING)

    def _best(self, present: Draft, others: Sequence[Draft], evidence: Evidence) -> Draft:
        """The best of one replay is often the luckiest, so replicas have the last word."""
        others = [draft for draft in others if draft != present]
        finalists = self._better(present, others, evidence._replace(doubt=0))[:_FINALISTS]
        winners = finalists and self._better(present, finalists, evidence, replicas=True)
        return winners[0] if winners else present

    def _better(
        self, present: Draft, others: Sequence[Draft], evidence: Evidence, *, replicas: bool = False
    ) -> list[Draft]:
        """The best first. Whatever its loss, a site that diverges loses to one that does not."""
        drafts = [present, *others]
        scores = self.scorer.score([draft.site for draft in drafts], replicas=replicas)
        self.tried.update(zip(drafts, scores, strict=True))
        now = scores[0]
        merits = {
            draft: (now.diverges - score.diverges, score.margin_over(now, evidence))
            for draft, score in zip(others, scores[1:], strict=True)
        }
        better = [draft for draft in merits if merits[draft] > (0, 0)]
        return sorted(better, key=merits.__getitem__, reverse=True)
