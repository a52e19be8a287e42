"""Plays the backlog forward with the simulator, allowing for dependencies and start-up time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from queuetune.base.arrays import Floats, Ints
from queuetune.scheduler.backlog import Backlog, Rows, holding, owed
from queuetune.scheduler.cluster_spec import ClusterSpec
from queuetune.scheduler.job import JobSpec
from queuetune.scheduler.ledger import Ledger
from queuetune.scheduler.predictions import playing
from queuetune.simulator.estimates.assumptions import expected_total
from queuetune.simulator.estimates.record import Record, groups
from queuetune.simulator.futures import Futures
from queuetune.simulator.model.fitting import never_admitted
from queuetune.simulator.model.settings import MAX_SECONDS, Settings
from queuetune.simulator.snapshot import allocate, predict

_MAX_PASSES = 8
# Beyond this, one pass is played, in which dependants keep their order among themselves.
_MOST_JOBS_FOR_PASSES = 2000
_SOONEST_RELEASE = 1e-6
_NEVER = 1e30

_expected_totals = np.vectorize(expected_total, otypes=[float])


@dataclass(frozen=True)
class Outlook:
    """Seconds from `now` until each row next holds GPUs, and until it finishes."""

    now: float
    rows: Rows
    wait: Floats
    remaining: Floats

    @cached_property
    def _places(self) -> dict[int, int]:
        return {job: place for place, job in enumerate(self.rows["id"].tolist())}

    def place(self, job_id: int) -> int:
        return self._places[job_id]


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

    def decide(self) -> Floats:
        """The GPUs that each row should hold."""
        spec, rows = self.spec, self.rows
        if spec.site and len(rows):
            wait, _ = self.draws(rows["predicted"][None], awaited=np.zeros(0, np.int64))
            starts = (wait[0] == 0) & np.isfinite(rows["released"])
            return np.asarray(rows["gpus"] * starts)
        release = np.where(np.isinf(rows["released"]), _NEVER, 0.0)
        snapshot = self.backlog.snapshot(rows, self.now, self.ledger.startup, release)
        gpus = allocate(snapshot, spec.config, spec.settings)
        if spec.backend == "ray" and spec.mode == "elastic":
            return whole_gpus(gpus, rows["allocation"])
        return gpus

    def look_ahead(self, predicted: Floats) -> Outlook:
        """If each row's whole work is as `predicted`, and nothing else arrives."""
        spec, rows, now = self.spec, self.rows, self.now
        too_many = self.dependencies and len(rows) > _MOST_JOBS_FOR_PASSES
        if spec.mode == "gang" and len(rows) and (spec.site or spec.watched or too_many):
            return self.outlook(*self.draws(predicted[None]), predicted)
        snapshot = self.backlog.snapshot(rows, now, self.ledger.startup, np.zeros(len(rows)))
        earliest = np.maximum(rows["not_before"] - now, 0)

        def play(release: Floats) -> tuple[Floats, Floats]:
            state = replace(snapshot, forecast=predicted, release=np.maximum(release, earliest))
            return predict(state, spec.config, self._settings)

        if self.dependencies:
            alone = predicted / rows["full_rate"]
            wait, remaining = _play_with_dependencies(play, rows, alone, self.dependencies)
        else:
            wait, remaining = play(snapshot.release)
        return Outlook(now, rows, np.minimum(wait, _NEVER), np.minimum(remaining, _NEVER))

    def outlook(self, waits: Floats, remainders: Floats, predicted: Floats) -> Outlook:
        """The median of some draws. Past where they were played to, the cluster counts as full."""
        rows, middle = self.rows, len(waits) // 2
        wait, remaining = np.sort(waits, axis=0)[middle], np.sort(remainders, axis=0)[middle]
        if not np.isfinite(remaining).all():
            left = _expected_totals(predicted, rows["done"], rows["limit"]) - rows["done"]
            beyond = np.isinf(wait)
            work = np.where(beyond, rows["gpus"] * left, 0)
            drained = wait[~beyond].max(initial=0) + (np.cumsum(work) - work) / self.spec.gpus
            wait = np.where(beyond, np.maximum(drained, left.min()), wait)
            remaining = np.where(np.isinf(remaining), wait + left, remaining)
        return Outlook(self.now, rows, wait, remaining)

    def draws(
        self, totals: Floats, arrivals: Sequence[JobSpec] = (), awaited: Ints | None = None
    ) -> tuple[Floats, Floats]:
        """A gang cluster's waits and remaining times, for each row of whole run times in `totals`.

        Its last columns are for `arrivals`, which are earlier jobs that are expected again. Given
        `awaited` rows, each future is played only until those have started.
        """
        rows, now, count = self.rows, self.now, len(self.rows)
        specs = [self.backlog.specs.get(job) or self.newcomer for job in rows["id"].tolist()]
        after = [",".join(map(str, self.dependencies.get(job, ()))) for job in rows["id"].tolist()]
        # An expected job must not pass for the one that it is a copy of.
        again = [spec.model_copy(update={"id": -at}) for at, spec in enumerate(arrivals, 1)]
        jobs = playing.requests([*filter(None, specs), *again], [*after, *[""] * len(again)])
        admitted = np.arange(len(jobs))
        if site := self._settings.site:
            admitted = np.flatnonzero(~never_admitted(jobs, site))
        running, debt = holding(rows, now) > 0, owed(rows, now, self.ledger.startup)
        wait, remaining = np.full((2, len(totals), len(jobs)), np.inf)
        wait[:, np.flatnonzero(running)] = 0
        if len(admitted) == 0:
            return wait[:, :count], remaining[:, :count]

        def with_arrivals(own: Floats, theirs: Floats | float) -> Floats:
            return np.concatenate([own, np.broadcast_to(theirs, len(arrivals))])[admitted]

        # The simulator is told of what is left, since progress and debt are not its to count.
        left = totals.copy()
        left[:, :count] = _expected_totals(totals[:, :count], rows["done"], rows["limit"])
        left[:, :count] += debt - rows["done"]
        estimates = np.maximum(rows["estimate"] + debt - rows["done"], 0)
        sizes = np.array([spec.time_limit or 0 for spec in arrivals], float)
        sizes = np.where(sizes > 0, sizes, left[0, count:])
        route = self.spec.config.route
        queues = [route(x * spec.gpus, spec.gpus, 1) for x, spec in zip(sizes, again, strict=True)]
        # What is left keeps to the limits already. With no limit, a site would set its default.
        futures = Futures(
            replace(jobs, time_limit=np.full(len(jobs), MAX_SECONDS)).take(admitted),
            self.spec.config,
            self._settings,
            estimates=with_arrivals(estimates, sizes),
            queues=with_arrivals(rows["queue"], np.array(queues, float)).astype(np.int64),
        )
        expected = np.array([spec.submitted for spec in arrivals]) + playing.ARRIVALS_FROM - now
        since = np.minimum(rows["released"], now) - now
        wait[:, admitted], remaining[:, admitted] = futures.play(
            0.0,
            np.arange(len(admitted)),
            with_arrivals(np.where(running, 0, np.nan), np.nan),
            left[:, admitted],
            release=with_arrivals(np.maximum(rows["not_before"] - now, since), expected),
            submitted=with_arrivals(since, expected),
            usage=self._usage(futures, admitted[admitted < count]) if self.spec.site else None,
            priority=with_arrivals(rows["priority"], np.nan),
            awaited=admitted < count if awaited is None else np.isin(admitted, awaited),
            until="finish" if awaited is None else "start",
            effort_limit=playing.effort_for(len(jobs)),
        )
        return wait[:, :count], remaining[:, :count]

    @cached_property
    def _settings(self) -> Settings:
        spec, startup = self.spec, self.ledger.startup
        settings = playing.as_observed(spec.settings) if spec.watched else spec.settings
        if not startup:
            return settings
        return settings.replace(restart_cost=min(spec.restart_cost + startup, MAX_SECONDS))

    def _usage(self, futures: Futures, places: Ints) -> Floats:
        """What the users of these rows have used, as far back as the cluster remembers."""
        assert self.spec.site
        record: Record = np.concatenate([self.rows["entry"], self.ledger.record])
        payer = groups(record["user"], record["account"])
        used = playing.usage(record, self.spec.site.priority.half_life, -np.inf, self.now)
        usage = playing.no_usage(futures)
        usage[futures.association[: len(places)]] = np.bincount(payer, used)[payer[places]]
        return usage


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
    dependencies: Mapping[int, Sequence[int]],
) -> tuple[Floats, Floats]:
    """A blocked job arrives when its dependencies finish, which its arrival may in turn delay.

    So play, move each arrival to where its dependencies ended, and repeat until none moves.
    """
    place = {job: index for index, job in enumerate(rows["id"].tolist())}
    # A job can depend only on older ones, so the order of ids is an order of the graph.
    graph = [
        (place[job], [place[id_] for id_ in dependencies[job]]) for job in sorted(dependencies)
    ]
    blocked = np.isinf(rows["released"])
    wait, remaining = play(np.where(blocked, _NEVER, 0.0))
    release = np.zeros(len(rows))
    wait[blocked], remaining[blocked] = 0.0, alone[blocked]
    for passes in range(_MAX_PASSES + 1):
        moved, finish = release.tolist(), remaining.tolist()
        for job, earlier in graph:
            arrival = max(_SOONEST_RELEASE, *[finish[index] for index in earlier])
            finish[job] += arrival - moved[job]
            moved[job] = arrival
        if passes == _MAX_PASSES or np.allclose(moved, release, rtol=1e-12, atol=1e-10):
            break
        release = np.array(moved)
        wait, remaining = play(release)
    return wait + (np.array(moved) - release), np.array(finish)
