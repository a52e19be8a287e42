"""A cluster's unfinished jobs at one moment, and what is known around them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from queuetune.base.arrays import Flags, Floats, Ints
from queuetune.scheduler.backlog import ROW, Backlog, Rows, holding
from queuetune.scheduler.cluster_spec import ClusterSpec
from queuetune.scheduler.job import Job, JobSpec
from queuetune.scheduler.ledger import REMEMBERED_JOBS, Ledger
from queuetune.scheduler.predictions import playing
from queuetune.scheduler.runs import RUN, Runs, whole_runs
from queuetune.scheduler.site_terms import Terms
from queuetune.simulator.estimates.record import Record
from queuetune.simulator.model.admission import never_admitted

_REMEMBERED_REQUESTS = 200_000


class Alternative(NamedTuple):
    """What might be submitted in the newcomer's place."""

    job: Job
    slower: float | None
    """If it does the same work at another width: its run time over the newcomer's."""


@dataclass(frozen=True)
class Present:
    spec: ClusterSpec
    ledger: Ledger
    backlog: Backlog
    rows: Rows
    now: float
    dependencies: Mapping[int, Sequence[int]] = field(default_factory=dict)
    """The open ones of each blocked row."""
    newcomer: JobSpec | None = None
    """A row that is not in the backlog."""
    alternatives: Sequence[Alternative] = ()
    """Further such rows. Each of these drafts has a future of its own, without the others."""
    expected: Rows = field(default_factory=lambda: np.zeros(0, ROW))
    """Jobs that have not arrived yet, each under the id of the one that it repeats."""

    def or_else(self, newcomer: Job, alternatives: Sequence[Alternative]) -> Self:
        """With these drafts, whose ids must differ."""
        drafts = [newcomer, *(each.job for each in alternatives)]
        awaited = {x.id: x.state.open_dependencies for x in drafts if x.state.open_dependencies}
        return replace(
            self,
            rows=self.backlog.at(self.now, *drafts),
            dependencies={**self.dependencies, **awaited},
            newcomer=newcomer.spec,
            alternatives=alternatives,
        )

    def expecting_arrivals(self) -> Self:
        """With the jobs of the last day coming again. One that has ended runs as long again."""
        ended, rows, spec = self.ended, self.rows, self.spec
        everyone = np.concatenate([ended, rows["entry"]])
        order = np.argsort(everyone["submit"], kind="stable")
        order = order[everyone["gpus"][order] > 0]
        again = order[playing.recent_arrivals(everyone["submit"][order], self.now)]
        again = again[everyone["gpus"][again] <= spec.gpus]
        expected = np.zeros(len(again), ROW)
        expected["id"] = np.concatenate([self.ended_ids, rows["id"]])[again]
        expected["entry"], specs = everyone[again], self.specs_of(expected["id"])
        runs = np.concatenate([ended["run"], rows["predicted"]])[again].tolist()
        lengths = [job.time_limit or run for job, run in zip(specs, runs, strict=True)]
        expected["request"] = list(map(self.backlog.request, specs))
        expected["queue"] = [spec.route(x, x.gpus * y) for x, y in zip(specs, lengths, strict=True)]
        expected["not_before"] = [job.submitted + playing.ARRIVALS_FROM for job in specs]
        expected["estimate"], expected["full_rate"] = lengths, 1
        expected["limit"], expected["priority"] = np.inf, np.nan
        expected["ordinary"] = [not spec.terms.is_reserved(job) for job in specs]
        expected["gpus"] = expected["entry"]["gpus"]
        return replace(self, expected=expected)

    @cached_property
    def waits(self) -> Flags:
        """By row: whether it is yet to get its room."""
        return np.asarray(~self.rows["running"] & (holding(self.rows, self.now) == 0))

    @cached_property
    def hopeless(self) -> Flags:
        """By row: whether the site would never start it, or a job that it waits for."""
        rows, known = self.rows, self.backlog.refused
        if len(known) > _REMEMBERED_REQUESTS:
            known.clear()
        codes, first, request = np.unique(rows["request"], return_index=True, return_inverse=True)
        if new := [at for at, code in enumerate(codes.tolist()) if code not in known]:
            asked = playing.requests(self.spec, self.specs_of(rows["id"][first[new]]))
            refused = never_admitted(asked, self.spec.terms.whole) & (self.spec.mode == "gang")
            known.update(zip(codes[new].tolist(), refused.tolist(), strict=True))
        found = np.array([known[code] for code in codes.tolist()], bool)[request] & self.waits
        if causes := np.flatnonzero(found).tolist():
            dependants = defaultdict(list)
            for job, other in self.after.tolist():
                dependants[other].append(job)
            while causes:
                found[later := dependants.pop(causes.pop(), [])] = True
                causes += later
        return np.asarray(found)

    @cached_property
    def drafts(self) -> Flags:
        """By row: whether it is the newcomer or an alternative."""
        return np.isin(self.rows["id"], list(self._drafted))

    @cached_property
    def after(self) -> Ints:
        """A row for each dependency: the place of a job, and that of the one that it waits for."""
        pairs = [(job, other) for job, others in self.dependencies.items() for other in others]
        places = self.places_of(np.array(pairs, np.int64).reshape(-1, 2))
        return np.asarray(places[(places >= 0).all(axis=1)])

    def places_of(self, ids: Ints) -> Ints:
        """Among the rows, or -1."""
        if not (ids.size and len(self.rows)):
            return np.full(ids.shape, -1)
        own = np.ascontiguousarray(self.rows["id"])
        order = np.argsort(own)
        places = order[np.minimum(np.searchsorted(own[order], ids), len(own) - 1)]
        return np.where(own[places] == ids, places, -1)

    @cached_property
    def ended(self) -> Record:
        return self.ledger.record

    @cached_property
    def ended_ids(self) -> Ints:
        return np.fromiter(self.ledger.jobs, np.int64)

    @cached_property
    def side_runs(self) -> Runs:
        """Those that are known beside the rows' and the ledger's own."""
        parts = (*self.ledger.side_runs.values(), *self.backlog.lost_runs.values())
        return np.frombuffer(b"".join(parts), RUN)

    @cached_property
    def runs(self) -> Runs:
        """All that are known, with the rows' first."""
        own = whole_runs(self.rows["id"], self.rows["entry"])
        return np.concatenate([own, whole_runs(self.ended_ids, self.ended), self.side_runs])

    @cached_property
    def distinct_terms(self) -> tuple[list[Terms], Ints]:
        """Those of each distinct request, and the request that each row makes."""
        _, first, request = np.unique(self.rows["request"], return_index=True, return_inverse=True)
        return self.terms_of(self.rows["id"][first]), request

    @cached_property
    def tightest_caps(self) -> tuple[Floats, Ints]:
        """By row: how many such jobs may run at once, and a number for who counts towards that."""
        if not self.spec.site:
            return np.full(len(self.rows), np.inf), np.zeros(len(self.rows), np.int64)
        terms, request = self.distinct_terms
        caps, numbers = [each.tightest_cap for each in terms], dict[object, int]()
        counters = [numbers.setdefault(counter, len(numbers)) for _, counter in caps]
        return np.array([seats for seats, _ in caps])[request], np.array(counters)[request]

    def terms_of(self, ids: Ints) -> list[Terms]:
        known, of = self.backlog.terms, self.spec.terms.of
        if len(known) > len(self.backlog) + 3 * REMEMBERED_JOBS:
            known.clear()
        # Every quote has the same ids.
        known.update((id_, of(spec)) for id_, spec in self._drafted.items())
        return [known.get(x) or known.setdefault(x, of(self._spec_of(x))) for x in ids.tolist()]

    def specs_of(self, ids: Ints) -> list[JobSpec]:
        return list(map(self._spec_of, ids.tolist()))

    def _spec_of(self, job_id: int) -> JobSpec:
        if spec := self.backlog.specs.get(job_id) or self._drafted.get(job_id):
            return spec
        return (self.ledger.jobs.get(job_id) or self.ledger.others[job_id]).spec

    @cached_property
    def _drafted(self) -> dict[int, JobSpec]:
        specs = (self.newcomer, *(each.job.spec for each in self.alternatives))
        return {spec.id: spec for spec in specs if spec}
