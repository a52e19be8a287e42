"""What the jobs that have not arrived yet will do to a live cluster's preemptible ones."""

from functools import cached_property
from typing import Any

import numpy as np

from queuetune.base.arrays import Flags, Floats, Ints
from queuetune.scheduler.predictions import playing
from queuetune.scheduler.predictions.present import Present
from queuetune.scheduler.predictions.setbacks import Setbacks
from queuetune.scheduler.runs import Runs, are_later
from queuetune.scheduler.site_terms import Terms
from queuetune.simulator.analysis.accuracy import LEVEL
from queuetune.simulator.estimates.forest import NEIGHBOURS
from queuetune.simulator.estimates.record import groups
from queuetune.simulator.model.sites.preemption import may_preempt

_LOAD_SPAN = 7 * 86_400.0
# Until more is known, those who may preempt a job are taken to use half of the cluster.
_PRIOR_LOAD, _PRIOR_SPAN = 0.5, 6 * 3600.0
_MOST_LOAD = 0.8


class Exposure:
    """For a site that preempts. Arrays are by row."""

    def __init__(self, present: Present) -> None:
        self._present, rows = present, present.rows
        terms = present.terms_of(rows["id"])
        fates = [each.fate for each in terms]
        self._kind = np.array([each.kind for each in terms], np.int64)
        self._examples = {each.kind: each for each in terms if each.fate}
        self.preemptible: Flags = np.array([fate is not None for fate in fates], bool)
        self.requeued: Flags = np.array([bool(x and x.mode == "requeue") for x in fates], bool)
        self._setbacks: dict[int, Setbacks] = {}

    def delays(self, places: Ints, runs: Floats, elapsed: Floats) -> Floats:
        """As `Setbacks.delays`, for the jobs in these rows. 0 for one that is never requeued."""
        delays, settings = np.zeros(runs.shape), self._present.spec.settings
        for kind in np.unique(self._kind[places][self.requeued[places]]).tolist():
            own = self.requeued[places] & (self._kind[places] == kind)
            delays[own] = self._setbacks_of(kind).delays(runs[own], elapsed[own], settings)
        return delays

    def likely_delays(self, places: Ints, run: Floats, elapsed: Floats) -> Floats:
        """A row of medians and one of 90th percentiles, for jobs with one run time each."""
        alike = groups(self._kind[places], run, elapsed)
        first = np.unique(alike, return_index=True)[1]
        runs = np.repeat(run[first, None], NEIGHBOURS, axis=1)
        delays = np.sort(self.delays(places[first], runs, elapsed[first]))
        return delays[:, [NEIGHBOURS // 2, int(LEVEL * NEIGHBOURS)]][alike].T

    def overtaken(self, places: Ints | int, wait: Any, *, at_worst: bool = False) -> Any:
        """A wait, once those who arrive meanwhile go first. They slow the line by their load."""
        rows, load = self._present.rows, self._load[places]
        own = np.minimum(np.maximum(rows["not_before"][places] - self._present.now, 0), wait)
        return own + (wait - own) / (1 - load) * (1 + at_worst)

    @cached_property
    def _load(self) -> Floats:
        """The part of the cluster that those who may preempt the job have lately used."""
        spec, now, (runs, terms) = self._present.spec, self._present.now, self._runs
        entries, load = runs["entry"], np.zeros(len(self._kind))
        since = max(now - _LOAD_SPAN, entries["submit"].min(initial=now))
        used = playing.usage(entries, entries["gpus"], 0, since, now) / spec.gpus
        others = {each.kind: each.exposed_as for each in terms}
        for kind, own in self._examples.items():
            above = [x for x, by in others.items() if may_preempt(spec.rules, by, own.exposed_as)]
            theirs = used[np.isin(self._kind_of_runs, above)].sum() + _PRIOR_LOAD * _PRIOR_SPAN
            load[self._kind == kind] = min(theirs / (now - since + _PRIOR_SPAN), _MOST_LOAD)
        return load

    def _setbacks_of(self, kind: int) -> Setbacks:
        if kind not in self._setbacks:
            runs, fate = self._runs[0], self._examples[kind].fate
            assert fate
            runs = runs[(self._kind_of_runs == kind) & (runs["entry"]["gpus"] > 0)]
            now = float(np.nextafter(self._present.now, np.inf))
            safe = fate.exempt + fate.grace
            self._setbacks[kind] = Setbacks.seen_in(runs, are_later(runs), safe, now)
        return self._setbacks[kind]

    @cached_property
    def _runs(self) -> tuple[Runs, list[Terms]]:
        runs = self._present.runs
        runs = runs[np.argsort(runs["entry"]["submit"], kind="stable")]
        return runs, self._present.terms_of(runs["job"])

    @cached_property
    def _kind_of_runs(self) -> Ints:
        return np.array([each.kind for each in self._runs[1]], np.int64)
