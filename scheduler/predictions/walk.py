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
from queuetune.simulator.estimates.assumptions import (
    LIMIT_GRACE,
    OVERDUE_REMAINDER,
    UNKNOWN_DURATION,
)
from queuetune.simulator.estimates.forest import NEIGHBOURS, Features
from queuetune.simulator.estimates.record import Record, groups
from queuetune.simulator.estimates.run_times import learn_along, stages
from queuetune.simulator.experiments.backtest_report import Promised
from queuetune.simulator.futures import Futures, Lineup
from queuetune.simulator.kernels.rules import Policy
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.workload import Workload

_CALIBRATION_JOBS = 2000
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
    """`growth` is how much the history grows between two fits."""

    def __init__(
        self, workload: Workload, record: Record, rules: Sequence[Rules], growth: float
    ) -> None:
        self.record, gpus = record, rules[0].settings.gpus
        guess = np.fmin(record["stated"], record["limit"])
        guess = np.where(np.isfinite(guess), guess, UNKNOWN_DURATION)
        self.runs = np.repeat(guess.astype(np.float32)[:, None], _KEPT_OUTCOMES, axis=1)
        for batch, outcomes in learn_along(record, growth):
            self.runs[batch] = outcomes[:, 1::2]
        self.looks, self._arrivals = _Player(workload, record, self.runs).looks(rules)
        expected = self.runs.mean(axis=1, dtype=float)
        self.features: Features = correction.situations(record, expected, gpus, self.looks)
        self.waits, self.jcts = np.zeros((2, len(record), len(LEVELS)))
        """The LEVELS of each job's wait and JCT."""
        self._corrected: Flags = np.zeros(len(record), bool)
        for stage in stages(len(record), growth, _MOST_JOBS_BETWEEN_CORRECTIONS):
            self._predict(stage)
        self._group = calibration.group_of(0, self.waits[:, MEDIAN], self.jcts[:, MEDIAN])
        self.promised = Promised(
            self.waits[:, MEDIAN], self.jcts[:, MEDIAN], *np.zeros((2, len(record)))
        )
        for stage in stages(len(record), _CALIBRATION_GROWTH, _MOST_JOBS_BETWEEN_CALIBRATIONS):
            self._calibrate(np.arange(stage.start, stage.stop))

    def stretches(self, known: int, now: float, learned: bool = True) -> Floats:
        """For jobs that mostly run and those that mostly wait, going by the first `known` jobs."""
        rows = np.flatnonzero(self._corrected[:known] == learned)
        found = []
        for group in (0, 1):
            own = rows[self._group[rows] == group][-_CALIBRATION_JOBS:]
            end, (low, guess) = self.record["end"][own], self.jcts[own].T[GUESSES]
            age = np.minimum(end, now) - self.record["submit"][own]
            left = np.where(age < guess, guess - age, OVERDUE_REMAINDER * age) * (end >= now)
            # Each fit follows a jam by itself, so no job counts as a miss that raises the level.
            measured = calibration.measured_stretch(guess, np.inf, age, left, room=guess - low)
            found.append(measured or (1.0 if learned else calibration.COLD_STRETCH))
        return np.minimum(found, calibration.MOST_LEARNED_STRETCH if learned else np.inf)

    def _calibrate(self, stage: Ints) -> None:
        for learned in np.unique(self._corrected[stage]):
            rows = stage[self._corrected[stage] == learned]
            stretches = self.stretches(stage[0], self.record["submit"][stage[0]], learned)
            waits, jcts = self.waits[rows].T[GUESSES], self.jcts[rows].T[GUESSES]
            longest = self.record["limit"][rows] + LIMIT_GRACE
            late = calibration.ninety_percent(waits, jcts, stretches[self._group[rows]], longest)
            self.promised.p90_wait[rows], self.promised.p90_jct[rows] = late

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
        model = correction.fit_waits(self.record, self.looks, self.features, now)
        self._corrected[stage] = model is not None
        looks = self._arrivals[stage]
        if model:
            waits = model.outcomes(self.features[looks], self.looks.median[looks])
        else:
            played = np.column_stack([self.looks.played[looks], self.looks.on_limits[looks]])
            played = np.sort(np.apply_along_axis(_last_known, 0, played))
            waits = np.repeat(played, NEIGHBOURS // played.shape[1], axis=1)
        runs = np.minimum(self.runs[stage], self.record["limit"][stage, None] + LIMIT_GRACE)
        self.waits[stage], self.jcts[stage] = correction.ladders(waits, runs)


def _last_known(waits: Floats) -> Floats:
    """A job that was not played, or not reached, is given the wait of the last one that was."""
    known = np.concatenate([[0], np.where(np.isfinite(waits), waits, np.nan)])
    return known[np.maximum.accumulate(np.where(np.isnan(known), 0, np.arange(len(known))))[1:]]


def _dependencies(jobs: Workload, rows: Ints) -> dict[int, list[int]]:
    """Those between some of the jobs, by place among the `rows`."""
    first, earlier = jobs.dependencies
    place = {row: at for at, row in enumerate(rows.tolist())} if len(earlier) else {}
    return {
        at: [place[x] for x in earlier[first[row] : first[row + 1]].tolist() if x in place]
        for row, at in place.items()
    }


class _Player:
    """Plays the queue forward at each instant at which jobs arrive."""

    def __init__(self, workload: Workload, record: Record, runs: np.ndarray) -> None:
        self._workload, self._record, self._runs = workload, record, runs
        self._submit, self._start, self._end, self._limit = (
            np.ascontiguousarray(record[name]) for name in ("submit", "start", "end", "limit")
        )
        self._payer = groups(record["user"], record["account"])
        self._first_of_payer = np.unique(self._payer, return_index=True)[1]
        self._usage, self._counted_until = np.zeros(len(self._first_of_payer)), self._submit[0]
        self._present = np.zeros(0, np.int64)
        self._taken = 0
        self._savings = float(_SAVED_ARRIVALS * _PLAYED_PER_ARRIVAL)

    def looks(self, rules: Sequence[Rules]) -> tuple[Looks, Ints]:
        """In order of time, and the place among them of each job's look on arrival.

        Now and then a job that already waits is looked at too, since people ask about those.
        """
        submit, count = self._submit, len(self._submit)
        waits = np.full((count, playing.DRAWS + 1), np.nan)
        later: list[tuple[int, float, Floats]] = []
        # Fair-share ranks count the users, so the simulator must not hear of one before they come.
        changes = [*(one.first for one in rules), *self._first_of_payer]
        edges = np.unique([*np.searchsorted(submit, submit[changes]), count])
        for first, stop in pairwise(edges.tolist()):
            present = [one for one in rules if submit[one.first] <= submit[first]][-1]
            for now, rows, played in self._play(first, stop, present):
                new = submit[rows] == now
                waits[rows[new]] = played[new]
                later += [(row, now, x) for row, x in zip(rows[~new], played[~new], strict=True)]
        rows = np.concatenate([np.arange(count), np.array([x[0] for x in later], np.int64)])
        moments = np.concatenate([submit, [x[1] for x in later]])
        order = np.argsort(moments, kind="stable")
        waits = np.vstack([waits, *(x[2] for x in later)])[order]
        looks = Looks(rows[order], moments[order], np.sort(waits[:, :-1]), waits[:, -1])
        return looks, np.flatnonzero(order < count)

    def _play(self, first: int, stop: int, rules: Rules) -> Iterator[tuple[float, Ints, Floats]]:
        """For each instant that is played: the jobs that are looked at, and their waits."""
        settings = playing.as_observed(rules.settings)
        submit = self._submit
        payers = self._first_of_payer[self._first_of_payer < stop]
        since = min(playing.recent_arrivals(submit, submit[first]).start, self._taken)
        known = np.unique(np.concatenate([payers, self._present, np.arange(since, stop)]))
        requests, usual = self._workload.take(known), self._runs[known, _KEPT_OUTCOMES // 2]
        estimates = np.where(np.isfinite(self._limit[known]), self._limit[known], usual)
        futures, paying = Futures(requests, rules.policy, settings), np.searchsorted(known, payers)
        instants = first + np.unique(submit[first:stop], return_index=True)[1]
        for newest, after in pairwise([*instants.tolist(), stop]):
            now = float(submit[newest])
            self._savings += (after - newest) * _PLAYED_PER_ARRIVAL
            self._savings = min(self._savings, _SAVED_ARRIVALS * _PLAYED_PER_ARRIVAL)
            if self._savings < 0:
                continue
            current_stop().check()
            self._advance(now, after, rules)
            self._savings -= len(self._present)
            again, present = playing.recent_arrivals(submit, now), self._present
            rows = np.concatenate([present, np.arange(again.start, again.stop)])
            expected = np.arange(len(rows)) >= len(present)
            elapsed = np.where(expected, 0, np.maximum(now - self._start[rows], 0))
            waiting = np.flatnonzero(elapsed[: len(present)] == 0)
            older, awaited = np.split(waiting, [np.searchsorted(present[waiting], newest)])
            if len(awaited) == 0:
                continue
            if len(older) and newest % _LATER_LOOK_EVERY == 0:
                awaited = np.append(awaited, older[newest * 7919 // 4 % len(older)])
            request = np.searchsorted(known, rows)
            lineup = Lineup(
                now=now,
                request=request,
                release=submit[rows] + expected * playing.ARRIVALS_FROM - now,
                held=requests.gpus[request] * (elapsed > 0),
                done=elapsed,
                debt=np.zeros(len(rows)),
                known={"estimate": estimates[request]},
                after=_dependencies(requests, request[: len(present)]),
                usage=None if settings.pooled else (paying, self._usage[self._payer[payers]]),
            )
            totals = playing.draw_totals(
                self._runs[rows], elapsed, self._limit[rows], rows, len(rows) - len(present)
            )
            played = futures.play(lineup, totals, awaited, "start", playing.effort_for(len(rows)))
            yield now, rows[awaited], played.wait[:, awaited].T

    def _advance(self, now: float, submitted: int, rules: Rules) -> None:
        rows = np.concatenate([self._present, np.arange(self._taken, submitted)])
        half_life = rules.settings.cluster.priority.half_life
        used = playing.usage(self._record[rows], half_life, self._counted_until, now)
        self._usage *= 0.5 ** ((now - self._counted_until) / half_life) if half_life else 1
        self._usage += np.bincount(self._payer[rows], used, len(self._usage))
        self._present, self._taken = rows[self._end[rows] >= now], submitted
        self._counted_until = now
