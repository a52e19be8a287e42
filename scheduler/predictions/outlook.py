"""Plays the backlog forward with the simulator, allowing for dependencies and start-up time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from queuetune.base.arrays import Floats, Ints
from queuetune.scheduler.backlog import ROW, Backlog, Rows, holding, owed
from queuetune.scheduler.cluster_spec import ClusterSpec
from queuetune.scheduler.job import JobSpec
from queuetune.scheduler.ledger import REMEMBERED_JOBS, Ledger
from queuetune.scheduler.predictions import playing
from queuetune.scheduler.runs import RUN, Runs, whole_runs
from queuetune.scheduler.site_terms import Terms
from queuetune.simulator.estimates.assumptions import expected_total
from queuetune.simulator.estimates.record import groups
from queuetune.simulator.futures import Futures, Lineup, Played, Until
from queuetune.simulator.model.names import MAX_SECONDS

_MAX_PASSES = 8
# Beyond this, one pass is played, in which dependants keep their order among themselves.
_MOST_JOBS_FOR_PASSES = 2000
_SOONEST_RELEASE = 1e-6
_NEVER = 1e30
_KEPT_FUTURES = 8

expected_totals = np.vectorize(expected_total, otypes=[float])


@dataclass(frozen=True)
class Outlook:
    """Seconds until each row next holds GPUs, and until it finishes."""

    rows: Rows
    wait: Floats
    remaining: Floats

    @cached_property
    def places(self) -> dict[int, int]:
        """By job id."""
        return {job: place for place, job in enumerate(self.rows["id"].tolist())}


@dataclass(frozen=True)
class Present:
    """A cluster's unfinished jobs at one moment."""

    spec: ClusterSpec
    ledger: Ledger
    backlog: Backlog
    rows: Rows
    now: float
    dependencies: Mapping[int, Sequence[int]] = field(default_factory=dict)
    """The open ones of each blocked row."""
    newcomer: JobSpec | None = None
    """The one row that is not in the backlog."""

    @cached_property
    def side_runs(self) -> Runs:
        """Those that are known beside the rows' and the ledger's own."""
        parts = (*self.ledger.side_runs.values(), *self.backlog.lost_runs.values())
        return np.frombuffer(b"".join(parts), RUN)

    @cached_property
    def runs(self) -> Runs:
        """All that are known, with the rows' first."""
        ended = whole_runs(np.fromiter(self.ledger.jobs, np.int64), self.ledger.record)
        own = whole_runs(self.rows["id"], self.rows["entry"])
        return np.concatenate([own, ended, self.side_runs])

    def terms_of(self, ids: Ints) -> list[Terms]:
        known, of = self.backlog.terms, self.spec.terms.of
        if len(known) > len(self.backlog) + 3 * REMEMBERED_JOBS:
            known.clear()
        if self.newcomer:
            # Every quote has the same id.
            known[self.newcomer.id] = of(self.newcomer)
        return [known.get(x) or known.setdefault(x, of(self._spec_of(x))) for x in ids.tolist()]

    def decide(self, *, at_once: bool = False) -> Floats:
        """The GPUs that each row should hold. If `at_once`, victims get no grace time."""
        spec, rows = self.spec, self.rows
        arrival = None if spec.site else np.where(np.isinf(rows["released"]), _NEVER, 0.0)
        gpus = self._play(
            rows["predicted"][None], "decision", arrival=arrival, at_once=at_once
        ).held
        if spec.backend == "ray" and spec.mode == "elastic":
            return whole_gpus(gpus, rows["allocation"])
        return gpus

    def look_ahead(self, predicted: Floats) -> Outlook:
        """If each row's whole work is as `predicted`, and nothing else arrives."""
        spec, rows = self.spec, self.rows
        too_many = self.dependencies and len(rows) > _MOST_JOBS_FOR_PASSES
        if spec.mode == "gang" and (spec.site or spec.watched or too_many):
            return self.outlook(*self.draws(predicted[None]), predicted)

        def play(arrival: Floats) -> tuple[Floats, Floats]:
            played = self._play(predicted[None], "finish", arrival=arrival)
            return played.wait[0], played.remaining[0]

        if self.dependencies:
            alone = predicted / rows["full_rate"]
            wait, remaining = _play_with_dependencies(play, rows, alone, self._after)
        else:
            wait, remaining = play(np.zeros(len(rows)))
        return Outlook(rows, np.minimum(wait, _NEVER), np.minimum(remaining, _NEVER))

    def outlook(self, waits: Floats, remainders: Floats, predicted: Floats) -> Outlook:
        """The median of some draws. Past where they were played to, the cluster counts as full."""
        rows, middle = self.rows, len(waits) // 2
        wait, remaining = np.sort(waits, axis=0)[middle], np.sort(remainders, axis=0)[middle]
        if not np.isfinite(remaining).all():
            left = expected_totals(predicted, rows["done"], rows["limit"]) - rows["done"]
            beyond = np.isinf(wait)
            work = np.where(beyond, rows["gpus"] * left, 0)
            drained = wait[~beyond].max(initial=0) + (np.cumsum(work) - work) / self.spec.gpus
            wait = np.where(beyond, np.maximum(drained, left.min()), wait)
            remaining = np.where(np.isinf(remaining), wait + left, remaining)
        return Outlook(rows, wait, remaining)

    def draws(
        self, totals: Floats, again: Sequence[int] = (), awaited: Ints | None = None
    ) -> tuple[Floats, Floats]:
        """A gang cluster's waits and remaining times, for each row of whole run times in `totals`.

        Its last columns are for the jobs that are expected `again`, by id. Given `awaited` rows,
        each future is played only until those have started.
        """
        count, expected = len(self.rows), np.zeros(len(again), ROW)
        specs = list(map(self._spec_of, again))
        runs = [spec.time_limit or run for spec, run in zip(specs, totals[0, count:], strict=True)]
        expected["id"], expected["request"] = again, list(map(self.backlog.request, specs))
        route = self.spec.route
        expected["queue"] = [route(x, x.gpus * run) for x, run in zip(specs, runs, strict=True)]
        expected["not_before"] = [spec.submitted + playing.ARRIVALS_FROM for spec in specs]
        expected["estimate"], expected["full_rate"] = runs, 1
        expected["limit"], expected["priority"] = np.inf, np.nan
        until: Until = "finish" if awaited is None else "start"
        _, wait, remaining = self._play(totals, until, expected=expected, awaited=awaited)
        return wait[:, :count], remaining[:, :count]

    def _play(
        self,
        totals: Floats,
        until: Until,
        *,
        arrival: Floats | None = None,
        expected: Rows | None = None,
        awaited: Ints | None = None,
        at_once: bool = False,
    ) -> Played:
        """Given the seconds until each row's `arrival`, the play is whole and has no dependencies.

        Otherwise the simulator follows them itself, within a bounded effort.
        """
        rows, now = self.rows, self.now
        if len(rows) == 0:
            return Played(np.zeros(0), totals, totals)
        if expected is not None and len(expected):
            rows = np.concatenate([rows, expected])
        effort, after = None, {}
        order: Ints | slice = slice(None)
        if arrival is None:
            effort, after = playing.effort_for(len(rows)), self._after
            arrival = np.maximum(rows["not_before"], np.minimum(rows["released"], now)) - now
        elif arrival.any():
            order = np.argsort(arrival, kind="stable")
        futures, request = self._futures(rows, at_once)
        rows = rows[order]
        known = {name: rows[name] for name in ("estimate", "queue", "priority")}
        lineup = Lineup(
            now=now,
            request=request[order],
            release=arrival[order],
            held=np.where(rows["gpus"] > 0, holding(rows, now), rows["running"]),
            done=rows["done"],
            debt=owed(rows, now, self.ledger.startup),
            known=known | {"limit": rows["limit"] * rows["full_rate"]},
            after=after,
            usage=self._usage(request) if self.spec.site else None,
        )
        own = slice(len(self.rows)) if awaited is None else awaited
        played = futures.play(lineup, totals[:, order], own, until, effort)
        for column in played:
            column[..., order] = column.copy()
        return played

    def _futures(self, rows: Rows, at_once: bool) -> tuple[Futures, Ints]:
        """For the distinct requests among these rows, and the one that each row makes."""
        codes, first, request = np.unique(rows["request"], return_index=True, return_inverse=True)
        spec, startup, kept = self.spec, self.ledger.startup, self.backlog.futures
        if (key := (codes.tobytes(), startup, at_once)) not in kept:
            settings = playing.as_observed(spec.settings) if spec.watched else spec.settings
            config = spec.config
            if at_once:
                settings, config = playing.at_once(settings, spec.rules), config.replace(site=None)
            if startup:
                cost = min(spec.restart_cost + startup, MAX_SECONDS)
                settings = settings.replace(restart_cost=cost)
            requests = playing.requests(spec, list(map(self._spec_of, rows["id"][first].tolist())))
            if len(kept) == _KEPT_FUTURES:
                kept.clear()
            kept[key] = Futures(requests, config, settings)
        return kept[key], request

    def _spec_of(self, job_id: int) -> JobSpec:
        ended = self.ledger.jobs.get(job_id) or self.ledger.others.get(job_id)
        spec = self.backlog.specs.get(job_id) or (ended.spec if ended else self.newcomer)
        assert spec
        return spec

    @cached_property
    def _after(self) -> dict[int, list[int]]:
        """The dependencies by row. A job depends only on older ones, so those come first."""
        ids = self.rows["id"].tolist() if self.dependencies else ()
        place = {job: index for index, job in enumerate(ids)}
        return {
            place[job]: [place[other] for other in others if other in place]
            for job, others in sorted(self.dependencies.items())
        }

    def _usage(self, request: Ints) -> tuple[Ints, Floats]:
        """What each payer among the rows was charged, as far back as the cluster remembers."""
        record = np.concatenate([self.rows["entry"], self.ledger.record, self.side_runs["entry"]])
        rates = record["gpus"]
        if not self.spec.terms.bills_gpus:
            rates = np.array([each.rate for each in self.terms_of(self.runs["job"])])
        payer = groups(record["user"], record["account"])
        half_life = self.spec.rules.priority.half_life
        used = playing.usage(record, rates, half_life, -np.inf, self.now)
        payers, first = np.unique(payer[: len(self.rows)], return_index=True)
        return request[first], np.bincount(payer, used)[payers].astype(float)


def whole_gpus(wanted: Floats, present: Floats) -> Floats:
    """Round by largest remainder, leaning to the present widths, since a change is a restart."""
    whole = np.floor(wanted + 1e-6)
    remainder = wanted - whole
    claim = np.where(remainder > 1e-6, remainder + 0.5 * (present > whole), -1.0)
    spare = int(wanted.sum() - whole.sum() + 1e-6)
    whole[np.argsort(-claim, kind="stable")[:spare]] += 1
    return whole


def _play_with_dependencies(
    play: Callable[[Floats], tuple[Floats, Floats]],
    rows: Rows,
    alone: Floats,
    after: Mapping[int, Sequence[int]],
) -> tuple[Floats, Floats]:
    """A blocked job arrives when its dependencies finish, which its arrival may in turn delay.

    So play, move each arrival to where its dependencies ended, and repeat until none moves.
    """
    blocked = np.isinf(rows["released"])
    wait, remaining = play(np.where(blocked, _NEVER, 0.0))
    release = np.zeros(len(rows))
    wait[blocked], remaining[blocked] = 0.0, alone[blocked]
    for passes in range(_MAX_PASSES + 1):
        moved, finish = release.tolist(), remaining.tolist()
        for job, earlier in after.items():
            arrival = max(_SOONEST_RELEASE, *[finish[index] for index in earlier])
            finish[job] += arrival - moved[job]
            moved[job] = arrival
        if passes == _MAX_PASSES or np.allclose(moved, release, rtol=1e-12, atol=1e-10):
            break
        release = np.array(moved)
        wait, remaining = play(release)
    return wait + (np.array(moved) - release), np.array(finish)
