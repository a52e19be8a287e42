"""What may befall the jobs of a recorded history: preemption, and reservations in their way."""

import numpy as np

from queuetune.base.arrays import Flags, Floats, Ints
from queuetune.scheduler.closures import Lengths
from queuetune.scheduler.predictions.setbacks import Setbacks
from queuetune.scheduler.runs import Runs, are_later
from queuetune.scheduler.site_terms import SiteTerms, Terms
from queuetune.simulator.estimates.record import codes, groups
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.workload import Workload

_JOBS_BETWEEN_LOOKS_BACK = 20


class Hazards:
    """Arrays are by job. With `by_record`, a site that names no preemption is not believed: a QOS
    and partition count as preemptible from when a job of theirs is first requeued."""

    def __init__(self, jobs: Workload, runs: Runs, settings: Settings, by_record: bool) -> None:
        site, count = settings.cluster, len(jobs)
        self._settings, self._runs, self._later = settings, runs, are_later(runs)
        self._terms = SiteTerms(site).of_all(jobs) if site.preempts or site.reservations else []
        self._submit = np.full(count, np.inf)
        np.minimum.at(self._submit, runs["job"], runs["entry"]["submit"])
        self._kind, self._safe = np.zeros(count, np.int64), np.zeros(count)
        self.preemptible: Flags = np.zeros(count, bool)
        self.requeued: Flags = np.zeros(count, bool)
        if site.preempts:
            fates = [each.fate for each in self._terms]
            self._kind[:] = [each.kind for each in self._terms]
            self._safe[:] = [x.exempt + x.grace if x else 0 for x in fates]
            self.preemptible[:] = [x is not None for x in fates]
            self.requeued[:] = [bool(x and x.mode == "requeue") for x in fates]
        elif by_record and self._later.any():
            self._kind = groups(codes(jobs.qos), codes(jobs.partition))
            since, again = np.full(count, np.inf), runs[self._later]
            np.minimum.at(since, self._kind[again["job"]], again["entry"]["submit"])
            self.preemptible = self.requeued = self._submit > since[self._kind]
        self.preempts = site.preempts or bool(self.preemptible.any())
        self._of_kind: dict[int, tuple[Runs, Flags]] = {}

    def with_delays(self, jobs: Ints, runs: Floats) -> Floats:
        """The outcomes of these jobs' runs, with what preemption was by then known to add."""
        if not self.requeued[jobs].any():
            return runs
        total = runs.astype(float)
        for kind in np.unique(self._kind[jobs][self.requeued[jobs]]).tolist():
            places = np.flatnonzero(self.requeued[jobs] & (self._kind[jobs] == kind))
            if kind not in self._of_kind:
                own = self._kind[self._runs["job"]] == kind
                self._of_kind[kind] = self._runs[own], self._later[own]
            for first in range(0, len(places), _JOBS_BETWEEN_LOOKS_BACK):
                some = places[first : first + _JOBS_BETWEEN_LOOKS_BACK]
                job = jobs[some[0]]
                seen = Setbacks.seen_in(*self._of_kind[kind], self._safe[job], self._submit[job])
                total[some] += seen.delays(total[some], np.zeros(len(some)), self._settings)
        return np.sort(total)

    def keep_clear(
        self, jobs: Ints, waits: Floats, jcts: Floats, limit: Floats, run: Floats
    ) -> tuple[Floats, Floats]:
        """Of the site's reservations. The times have a row for each job."""
        if not self._settings.cluster.reservations:
            return waits, jcts
        waits, jcts = waits.copy(), jcts.copy()
        alike: dict[Terms, list[int]] = {}
        for place, job in enumerate(jobs.tolist()):
            alike.setdefault(self._terms[job], []).append(place)
        planned = np.where(np.isfinite(limit), limit, run)
        for terms, own in alike.items():
            lengths = Lengths(planned[own, None], run[own, None], 0, self.requeued[jobs[own], None])
            now = self._submit[jobs[own], None]
            waits[own], jcts[own] = terms.closures.keep_clear(now, waits[own], jcts[own], lengths)
        return waits, np.maximum.accumulate(jcts, axis=1)
