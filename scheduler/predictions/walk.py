"""Walks a recorded history, and promises each job what could have been promised on its arrival.

Nothing that is said of a job depends on what happened after it was submitted. So the walk is both
the backtest, and the way that a live cluster learns from its record.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from queuetune.base.arrays import Flags, Floats, Ints
from queuetune.base.stopping import current_stop
from queuetune.scheduler.predictions import calibration, correction, playing
from queuetune.scheduler.predictions.correction import GUESSES, LEVELS, MEDIAN, Looks
from queuetune.scheduler.predictions.hazards import Hazards
from queuetune.scheduler.predictions.room import Room
from queuetune.scheduler.runs import Runs, are_later, by_job
from queuetune.scheduler.site_terms import SiteTerms
from queuetune.simulator.estimates.assumptions import (
    LIMIT_GRACE,
    OVERDUE_REMAINDER,
    UNKNOWN_DURATION,
)
from queuetune.simulator.estimates.forest import NEIGHBOURS, Features
from queuetune.simulator.estimates.record import groups
from queuetune.simulator.estimates.run_times import given_elapsed, learn_along, stages
from queuetune.simulator.experiments.backtest_report import Promised
from queuetune.simulator.futures import Futures, Lineup
from queuetune.simulator.kernels.rules import Policy
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.workload import Workload

_CALIBRATION_JOBS = 2000
_JOBS_NEAR_A_MARK = 1000
_LEAST_JOBS_NEAR_A_MARK = 200
_MOST_JOBS_BETWEEN_CALIBRATIONS = 200
_CALIBRATION_GROWTH = 1.1
# A queue's habits change faster than its users' do.
_MOST_JOBS_BETWEEN_CORRECTIONS = 600
_KEPT_OUTCOMES = NEIGHBOURS // 2
# Each arrival pays for playing this many jobs, so that a long queue is played less often.
_PLAYED_PER_ARRIVAL = 400
_SAVED_ARRIVALS = 250
_LATER_LOOK_EVERY = 4


class Rules(NamedTuple):
    """What the queue is played under, from the arrival of job `first` on."""

    first: int
    policy: Policy
    settings: Settings


class Walk:
    """`runs` are those of the workload's rows. `growth` is how much they grow between two fits.

    Jobs without GPUs are only played, to their limits: all that a walk has is of the others.
    `by_record` is as for `Hazards`.
    """

    def __init__(
        self,
        workload: Workload,
        runs: Runs,
        rules: Sequence[Rules],
        growth: float,
        *,
        by_record: bool = False,
    ) -> None:
        everyone, gpus = by_job(runs), rules[0].settings.gpus
        predicted = everyone["gpus"] > 0
        rows = np.flatnonzero(predicted)
        record = self.record = everyone[rows]
        guess = np.fmin(everyone["stated"], everyone["limit"])
        guess = np.where(np.isfinite(guess), guess, UNKNOWN_DURATION)
        outcomes = np.repeat(guess.astype(np.float32)[:, None], _KEPT_OUTCOMES, axis=1)
        for batch, learned in learn_along(record, growth):
            outcomes[rows[batch]] = learned[:, 1::2]
        self.looks, arrivals = _Player(workload, runs, outcomes).looks(rules)
        self.runs = outcomes if predicted.all() else outcomes[predicted]
        runs = runs[predicted[runs["job"]]]
        jobs = runs["job"] = (np.cumsum(predicted) - 1)[runs["job"]]
        self.queue = np.ascontiguousarray(runs["entry"])
        """The record run by run, which `looks` refer to."""
        self._arrivals = arrivals[np.unique(jobs, return_index=True)[1]]
        settings = rules[0].settings
        if isinstance(policy := rules[0].policy, Config) and settings.site:
            settings = settings.replace(site=policy.applied_to(settings.site))
        hazards = self.hazards = Hazards(workload.gpu_jobs, runs, settings, by_record)
        expected = self.runs.mean(axis=1, dtype=float)[jobs]
        preemptible = hazards.preemptible[jobs] if hazards.preempts else None
        self.features: Features = correction.situations(
            self.queue, expected, gpus, self.looks, preemptible
        )
        self.waits, self.jcts = np.zeros((2, len(record), len(LEVELS)))
        """The LEVELS of each job's wait and JCT."""
        self._corrected: Flags = np.zeros(len(record), bool)
        for stage in stages(len(record), growth, _MOST_JOBS_BETWEEN_CORRECTIONS):
            self._predict(stage)
        self._group = calibration.learned_group_of(
            self.waits[:, MEDIAN], self.jcts[:, MEDIAN], hazards.preemptible
        )
        self.promised = Promised(
            self.waits[:, MEDIAN], self.jcts[:, MEDIAN], *np.zeros((2, len(record)))
        )
        for stage in stages(len(record), _CALIBRATION_GROWTH, _MOST_JOBS_BETWEEN_CALIBRATIONS):
            self._calibrate(np.arange(stage.start, stage.stop))

    def stretches(self, known: int, now: float, learned: bool = True) -> Floats:
        """For each `learned_group_of`, at each of WAIT_MARKS, going by the first `known` jobs.

        Jobs that wait about as long often come, and are late, together. So those near a mark have
        half of the say, and their whole group has the other half.
        """
        rows = np.flatnonzero(self._corrected[:known] == learned)
        found = []
        for group in range(4 if self.hazards.preempts else 2):
            own = rows[self._group[rows] == group]
            whole = self._stretch(own[-_CALIBRATION_JOBS:], now, learned)
            marks = [
                self._stretch(own[near[-_JOBS_NEAR_A_MARK:]], now, learned)
                if len(near) >= _LEAST_JOBS_NEAR_A_MARK
                else whole
                for near in calibration.near_marks(self.waits[own, MEDIAN])
            ]
            found.append((whole + np.array(marks)) / 2)
        return np.array(found)

    def _stretch(self, rows: Ints, now: float, learned: bool) -> float:
        end, (low, guess) = self.record["end"][rows], self.jcts[rows].T[GUESSES]
        age = np.minimum(end, now) - self.record["submit"][rows]
        left = np.where(age < guess, guess - age, OVERDUE_REMAINDER * age) * (end >= now)
        # Each fit follows a jam by itself, so no job counts as a miss that raises the level.
        measured = calibration.measured_stretch(guess, np.inf, age, left, room=guess - low)
        if learned:
            return min(measured or 1.0, calibration.MOST_LEARNED_STRETCH)
        return measured or calibration.COLD_STRETCH

    def _calibrate(self, stage: Ints) -> None:
        for learned in np.unique(self._corrected[stage]):
            rows = stage[self._corrected[stage] == learned]
            stretches = self.stretches(stage[0], self.record["submit"][stage[0]], learned)
            waits, jcts = self.waits[rows].T[GUESSES], self.jcts[rows].T[GUESSES]
            longest = self.record["limit"][rows] + LIMIT_GRACE
            longest[self.hazards.requeued[rows]] = np.inf
            stretch = calibration.stretch_at(stretches, self._group[rows], self.waits[rows, MEDIAN])
            late = calibration.ninety_percent(waits, jcts, stretch, longest)
            wait, jct = self._keep_clear(rows, *(x[:, None] for x in late))
            self.promised.p90_wait[rows] = wait[:, 0]
            self.promised.p90_jct[rows] = np.maximum(jct[:, 0], self.jcts[rows, MEDIAN])

    def _keep_clear(self, rows: Ints, waits: Floats, jcts: Floats) -> tuple[Floats, Floats]:
        limit, run = self.record["limit"][rows], self.runs[rows, _KEPT_OUTCOMES // 2]
        return self.hazards.keep_clear(rows, waits, jcts, limit, run.astype(float))

    def baselines(self) -> dict[str, Promised]:
        limit = self.record["limit"]
        run = np.where(np.isfinite(limit), limit, self.runs[:, _KEPT_OUTCOMES // 2])
        grace = np.where(np.isfinite(limit), LIMIT_GRACE, 0)
        on_limits = _last_known(self.looks.on_limits[self._arrivals])
        return {
            name: Promised(wait, wait + run, wait, wait + run + grace)
            for name, wait in (("on_limits", on_limits), ("starts_at_once", np.zeros(len(run))))
        }

    def _predict(self, stage: slice) -> None:
        now = self.record["submit"][stage.start]
        model = correction.fit_waits(self.queue, self.looks, self.features, now)
        self._corrected[stage] = model is not None
        looks = self._arrivals[stage]
        played = np.column_stack([self.looks.played[looks], self.looks.on_limits[looks]])
        waits = correction.uncorrected(np.apply_along_axis(_last_known, 0, played))
        if model:
            median, soonest = self.looks.median[looks], self.looks.soonest[looks]
            own = ~np.isfinite(played).all(axis=1) | (median <= correction.reach(self.looks, now))
            waits[own] = correction.corrected(model, self.features[looks], median, soonest)[own]
        runs = np.minimum(self.runs[stage], self.record["limit"][stage, None] + LIMIT_GRACE)
        rows = np.arange(stage.start, stage.stop)
        ladders = correction.ladders(waits, self.hazards.with_delays(rows, runs))
        self.waits[stage], self.jcts[stage] = self._keep_clear(rows, *ladders)


def _last_known(waits: Floats) -> Floats:
    """A job that was not played, or not reached, is given the wait of the last one that was."""
    known = np.concatenate([[0], np.where(np.isfinite(waits), waits, np.nan)])
    return known[np.maximum.accumulate(np.where(np.isnan(known), 0, np.arange(len(known))))[1:]]


def _dependencies(jobs: Workload, rows: Ints) -> Ints:
    """Those between some of the jobs, as in a `Lineup` of the `rows`."""
    first, earlier = jobs.dependencies
    place = {row: at for at, row in enumerate(rows.tolist())} if len(earlier) else {}
    pairs = [
        (at, place[other])
        for row, at in place.items()
        for other in earlier[first[row] : first[row + 1]].tolist()
        if other in place
    ]
    return np.array(pairs, np.int64).reshape(-1, 2)


class _Player:
    """Plays the queue forward at each instant at which jobs arrive, or are requeued.

    Rows are runs. `outcomes` are by job.
    """

    def __init__(self, workload: Workload, runs: Runs, outcomes: np.ndarray) -> None:
        record = self._record = np.ascontiguousarray(runs["entry"])
        self._workload, self._job, self._outcomes = workload, runs["job"].copy(), outcomes
        self._has_gpus = record["gpus"] > 0
        self._newcomers = np.flatnonzero(self._has_gpus & ~are_later(runs))
        self._rates = record["gpus"]
        self._submit, self._start, self._end, self._limit, self._gpus = (
            np.ascontiguousarray(record[x]) for x in ("submit", "start", "end", "limit", "gpus")
        )
        self._came = self._submit[self._newcomers]
        self._payer = groups(record["user"], record["account"])
        self._first_of_payer = np.unique(self._payer, return_index=True)[1]
        self._usage, self._counted_until = np.zeros(len(self._first_of_payer)), self._submit[0]
        self._present = np.zeros(0, np.int64)
        self._taken = 0
        self._savings = float(_SAVED_ARRIVALS * _PLAYED_PER_ARRIVAL)

    def looks(self, rules: Sequence[Rules]) -> tuple[Looks, Ints]:
        """In order of time, and the place among them of each run's look on arrival.

        Runs without GPUs get no look, and do not count in the rows of the others'.

        Now and then a job that already waits is looked at too, since people ask about those.
        """
        submit, count = self._submit, len(self._submit)
        waits = np.full((count, playing.DRAWS + 2), np.nan)
        later: list[tuple[int, float, Floats]] = []
        # Fair-share ranks count the users, so the simulator must not hear of one before they come.
        firsts = np.unique(self._job, return_index=True)[1][[one.first for one in rules]]
        changes, present = [*firsts, *self._first_of_payer], None
        edges = np.unique([*np.searchsorted(submit, submit[changes]), count])
        for first, stop in pairwise(edges.tolist()):
            held = rules[np.flatnonzero(submit[firsts] <= submit[first])[-1]]
            if held is not present:
                present, self._rates = held, self._rates_under(held)
            for now, rows, played in self._play(first, stop, held):
                new = submit[rows] == now
                waits[rows[new]] = played[new]
                later += [(row, now, x) for row, x in zip(rows[~new], played[~new], strict=True)]
        own = np.flatnonzero(self._has_gpus)
        rows = np.searchsorted(own, np.concatenate([own, [x[0] for x in later]]))
        moments = np.concatenate([submit[own], [x[1] for x in later]])
        order = np.argsort(moments, kind="stable")
        waits = np.vstack([waits[own], *(x[2] for x in later)])[order]
        drawn, on_limits, soonest = np.sort(waits[:, :-2]), waits[:, -2], waits[:, -1]
        looks = Looks(rows[order], moments[order], drawn, on_limits, np.nan_to_num(soonest))
        return looks, np.flatnonzero(order < len(own))

    def _rates_under(self, rules: Rules) -> Floats:
        site = rules.settings.cluster
        terms = SiteTerms(site if isinstance(rules.policy, str) else rules.policy.applied_to(site))
        if terms.bills_gpus:
            return self._record["gpus"]
        return np.take([each.rate for each in terms.of_all(self._workload)], self._job)

    def _expected_again(self, now: float) -> Ints:
        return self._newcomers[playing.recent_arrivals(self._came, now)]

    def _play(self, first: int, stop: int, rules: Rules) -> Iterator[tuple[float, Ints, Floats]]:
        """For each instant that is played: the jobs that are looked at, and for each its played
        waits and then its soonest start."""
        settings = playing.as_observed(rules.settings)
        submit = self._submit
        payers = self._first_of_payer[self._first_of_payer < stop]
        since = min(playing.recent_arrivals(submit, submit[first]).start, self._taken)
        needed = np.concatenate([payers, self._present, np.arange(since, stop)])
        known, of_known = np.unique(self._job[needed], return_index=True)
        requests, usual = self._workload.take(known), self._outcomes[known, _KEPT_OUTCOMES // 2]
        limits = self._limit[needed[of_known]]
        estimates = np.where(np.isfinite(limits), limits, usual)
        futures = Futures(requests, rules.policy, settings)
        paying = np.searchsorted(known, self._job[payers])
        instants = first + np.unique(submit[first:stop], return_index=True)[1]
        for newest, after in pairwise([*instants.tolist(), stop]):
            now = float(submit[newest])
            arrivals = np.count_nonzero(self._has_gpus[newest:after])
            self._savings += arrivals * _PLAYED_PER_ARRIVAL
            self._savings = min(self._savings, _SAVED_ARRIVALS * _PLAYED_PER_ARRIVAL)
            if self._savings < 0 or not arrivals:
                continue
            current_stop().check()
            self._advance(now, after, rules)
            self._savings -= len(self._present)
            present = self._present
            rows = np.concatenate([present, self._expected_again(now)])
            expected = np.arange(len(rows)) >= len(present)
            elapsed = np.where(expected, 0, np.maximum(now - self._start[rows], 0))
            waiting = np.flatnonzero((elapsed[: len(present)] == 0) & self._has_gpus[present])
            older, awaited = np.split(waiting, [np.searchsorted(present[waiting], newest)])
            if len(awaited) == 0:
                continue
            if len(older) and newest % _LATER_LOOK_EVERY == 0:
                awaited = np.append(awaited, older[newest * 7919 // 4 % len(older)])
            jobs = self._job[rows]
            request = np.searchsorted(known, jobs)
            lineup = Lineup(
                now=now,
                request=request,
                release=submit[rows] + expected * playing.ARRIVALS_FROM - now,
                held=np.where(self._has_gpus[rows], requests.gpus[request], 1) * (elapsed > 0),
                done=elapsed,
                debt=np.zeros(len(rows)),
                absent=np.zeros(len(rows), bool),
                known={"estimate": estimates[request]},
                after=_dependencies(requests, request[: len(present)]),
                usage=None if settings.pooled else (paying, self._usage[self._payer[payers]]),
            )
            totals = playing.draw_totals(
                self._outcomes[jobs], elapsed, self._limit[rows], rows, len(rows) - len(present)
            )
            played = futures.play(lineup, totals, awaited, "start", playing.effort_for(len(rows)))
            waits = played.wait[:, awaited]
            soonest = self._soonest(now, present[waiting], rows[awaited], waits, settings.gpus)
            yield now, rows[awaited], np.vstack([waits, soonest]).T

    def _soonest(self, now: float, waiting: Ints, asked: Ints, waits: Floats, gpus: int) -> Floats:
        if not waits[:-1].any():
            return np.zeros(len(asked))
        running = self._present[self._start[self._present] < now]
        elapsed, limit = now - self._start[running], self._limit[running]
        whole = given_elapsed(self._outcomes[self._job[running]], elapsed, limit, np.array([0.5]))
        room, in_line = Room(gpus, self._gpus[running], whole[:, 0] - elapsed), np.zeros(len(asked))
        for width, length in {(self._gpus[row], self._limit[row]) for row in asked}:
            alike = waiting[(self._gpus[waiting] == width) & (self._limit[waiting] == length)]
            own = (self._gpus[asked] == width) & (self._limit[asked] == length)
            starts = room.line_up(width, self._outcomes[self._job[alike], _KEPT_OUTCOMES // 2])
            in_line[own] = starts[np.searchsorted(alike, asked[own])]
        return correction.soonest_start(room.opens(self._gpus[asked]), in_line, waits)

    def _advance(self, now: float, submitted: int, rules: Rules) -> None:
        rows = np.concatenate([self._present, np.arange(self._taken, submitted)])
        half_life = rules.settings.cluster.priority.half_life
        used = playing.usage(
            self._record[rows], self._rates[rows], half_life, self._counted_until, now
        )
        self._usage *= 0.5 ** ((now - self._counted_until) / half_life) if half_life else 1
        self._usage += np.bincount(self._payer[rows], used, len(self._usage))
        self._present, self._taken = rows[self._end[rows] >= now], submitted
        self._counted_until = now
