"""When a live cluster's jobs will start and finish: a median and a 90% time for each."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from queuetune.base.arrays import Floats, Ints
from queuetune.scheduler.backlog import holding, owed
from queuetune.scheduler.job import Promise
from queuetune.scheduler.predictions import correction, playing
from queuetune.scheduler.predictions.calibration import Calibration
from queuetune.scheduler.predictions.correction import MEDIAN, Looks
from queuetune.scheduler.predictions.learning import Learned, in_order
from queuetune.scheduler.predictions.outlook import Outlook, Present
from queuetune.scheduler.views import Basis
from queuetune.simulator.estimates.assumptions import LIMIT_GRACE, expected_total
from queuetune.simulator.estimates.forest import NEIGHBOURS
from queuetune.simulator.estimates.run_times import given_elapsed
from queuetune.simulator.model.names import MAX_SECONDS

_HALF = np.array([0.5])
_EVENLY = (np.arange(NEIGHBOURS) + 0.5) / NEIGHBOURS


class Times(NamedTuple):
    """Seconds from the moment of the foresight."""

    wait: float
    remaining: float
    p90_wait: float
    p90_remaining: float
    basis: Basis


class Foresight:
    """All unfinished jobs, as seen at one moment.

    A job whose run time is learned gets the quantiles of a distribution. Any other is played
    forward once, and its 90% time is that prediction, stretched by the cluster's record.
    """

    def __init__(self, present: Present, learned: Learned | None) -> None:
        self._present, rows = present, present.rows
        self._learned = learned if rows["learns"].any() else None
        self._ended = present.ledger.record if self._learned else rows["entry"][:0]
        self._elapsed: Floats = rows["done"] / rows["full_rate"]
        self._corrected: dict[int, Times] = {}
        self._corrects = False
        predicted = rows["predicted"]
        if self._learned:
            self._runs = self._learned.run_outcomes(rows["entry"], rows["id"], self._ended)
            self._runs[~rows["learns"]] = (predicted / rows["full_rate"])[~rows["learns"], None]
            median = given_elapsed(self._runs, self._elapsed, rows["limit"], _HALF)[:, 0]
            predicted = np.where(rows["learns"], median * rows["full_rate"], predicted)
            self._corrects = self._learned.waits is not None and present.spec.mode == "gang"
        self._predicted = predicted
        if self._corrects:
            self._played, remainders = self._draw()
            self.outlook = present.outlook(self._played[:-1], remainders[:-1], predicted)
        else:
            self.outlook = present.look_ahead(predicted)
        self._calibration = Calibration(present.spec, present.ledger, self.outlook)

    def of(self, job_id: int) -> Times:
        place = self.outlook.place(job_id)
        if not (self._corrects and self._present.rows["learns"][place]):
            return self._stretched(place)
        if place not in self._corrected:
            alone = self._lone_newcomer is not None and place in self._lone_newcomer
            self._correct(np.flatnonzero(self._present.rows["learns"]), place if alone else None)
        return self._corrected[place]

    def waits(self, job_id: int) -> bool:
        """Whether playing forward shows something for the job to wait for."""
        return bool(self.outlook.wait[self.outlook.place(job_id)] > 0)

    def promise(self, job_id: int) -> Promise:
        times, now = self.of(job_id), self.outlook.now
        return Promise(
            start=now + times.wait,
            finish=now + times.remaining,
            p90_start=now + times.p90_wait,
            p90_finish=now + times.p90_remaining,
            group=int(self._calibration.groups[self.outlook.place(job_id)]),
            epoch=self._present.spec.epoch,
        )

    def _draw(self) -> tuple[Floats, Floats]:
        present, rows = self._present, self._present.rows
        everyone = np.concatenate([self._ended, rows["entry"]])
        ids = np.concatenate([np.fromiter(present.ledger.jobs, np.int64), rows["id"]])
        order = np.argsort(everyone["submit"], kind="stable")
        again = order[playing.recent_arrivals(everyone["submit"][order], present.now)]
        again = again[everyone["gpus"][again] <= present.spec.gpus]
        # A job that has ended is expected to run as long again.
        has_ended = again < len(self._ended)
        runs = self._runs[np.where(has_ended, 0, again - len(self._ended))]
        runs[has_ended] = everyone["run"][again[has_ended], None]
        totals = playing.draw_totals(
            np.vstack([self._runs, runs]),
            np.concatenate([self._elapsed, np.zeros(len(again))]),
            np.concatenate([rows["limit"], everyone["limit"][again]]),
            np.concatenate([rows["id"], ids[again]]),
            len(again),
        )
        stated = np.flatnonzero(~rows["learns"])
        totals[:-1, stated] = rows["predicted"][stated]
        return present.draws(totals, ids[again].tolist(), self._lone_newcomer)

    @cached_property
    def _lone_newcomer(self) -> Ints | None:
        """Its row, if its times need no other job's."""
        rows, newcomer = self._present.rows, self._present.newcomer
        if not newcomer or newcomer.id in self._present.dependencies:
            return None
        place = np.flatnonzero(rows["id"] == newcomer.id)
        return place if rows["learns"][place].all() else None

    def _correct(self, places: Ints, only: int | None) -> None:
        assert self._learned
        places = places if only is None else np.array([only])
        present, levels = self._present, self._learned.levels
        rows, now = present.rows[places], present.now
        elapsed, limit = self._elapsed[places], rows["limit"]
        left = given_elapsed(self._runs[places], elapsed, limit, _EVENLY) - elapsed[:, None]
        debt = owed(rows, now, present.ledger.startup)
        waits, jcts = correction.ladders(self._wait_outcomes(places), left + debt[:, None])
        # What was calibrated is the promise to a job that is yet to start.
        usual = correction.USUAL_P90
        level = np.where(rows["held"] > 0, usual, levels[1])
        p90 = jcts[np.arange(len(places)), level]
        longest = np.maximum(limit - elapsed, 0) + debt
        p90_wait = correction.start_for(waits[:, levels[0]], p90, longest) * (rows["held"] == 0)
        columns = (x.tolist() for x in (waits[:, MEDIAN], jcts[:, MEDIAN], p90_wait, p90))
        for place, wait, jct, late_start, late in zip(places.tolist(), *columns, strict=True):
            self._corrected[place] = Times(wait, jct, late_start, late, "learned")
        if only is None:
            self._follow_dependencies()

    def _wait_outcomes(self, places: Ints) -> Floats:
        present, model = self._present, self._learned and self._learned.waits
        assert model
        rows, now = present.rows, present.now
        # Where a play did not get to a job, the backlog ahead of it is the best evidence.
        reached = np.where(np.isfinite(self._played), self._played, self.outlook.wait)
        played = np.sort(reached[:-1].T)
        eligible = np.isfinite(rows["released"]) & (rows["entry"]["submit"] <= now)
        # What is not yet eligible has no like in the record, so its draws stand as they are.
        draws = np.sort(reached.T[places])
        outcomes = np.repeat(draws, NEIGHBOURS // draws.shape[1], axis=1)
        starts = holding(rows, now) > 0
        if not present.spec.watched:
            # Here the simulator's decision is the cluster's own.
            starts |= self._played[-1] == 0
        outcomes[starts[places]] = 0
        asked = eligible[places] & ~starts[places]
        if asked.any():
            record, place = in_order(np.concatenate([self._ended, rows["entry"][eligible]]))
            expected = np.empty(len(record))
            expected[place] = np.concatenate(
                [self._ended["run"], self._runs[eligible].mean(axis=1)]
            )
            own = places[asked]
            looks = Looks(
                place[len(self._ended) + np.cumsum(eligible)[own] - 1],
                np.full(len(own), np.nextafter(now, np.inf)),
                played[own],
                reached[-1, own],
            )
            features = correction.situations(record, expected, present.spec.gpus, looks)
            outcomes[asked] = model.outcomes(features, looks.median)
        return outcomes

    def _follow_dependencies(self) -> None:
        """No job starts before those that it depends on finish, by their corrected times."""
        for job, earlier in sorted(self._present.dependencies.items()):
            if own := self._corrected.get(place := self.outlook.place(job)):
                others = [self.of(other) for other in earlier]
                delay = max(max(x.remaining for x in others) - own.wait, 0)
                late = max(max(x.p90_remaining for x in others) - own.p90_wait, 0)
                wait, remaining = own.wait + delay, own.remaining + delay
                p90s = max(own.p90_wait + late, wait), max(own.p90_remaining + late, remaining)
                self._corrected[place] = Times(wait, remaining, *p90s, own.basis)

    def _stretched(self, place: int) -> Times:
        spec, row = self._present.spec, self._present.rows[place]
        wait, remaining = float(self.outlook.wait[place]), float(self.outlook.remaining[place])
        stretch, basis = self._calibration.stretch(place)
        elapsed, limit = float(self._elapsed[place]), float(row["limit"])
        # An error in the job's own estimate does not shrink as it runs.
        p90_wait, p90 = wait * stretch, remaining + (stretch - 1) * (remaining + elapsed)
        predicted = float(self._predicted[place] / row["full_rate"])
        if basis == "default" and predicted == limit:
            basis = "limit"
        longest = remaining - wait + self._headroom(predicted, elapsed, limit)
        if wait > 0 and basis in ("cluster", "study"):
            # Lateness that the job's own run cannot make up must come from its wait.
            p90_wait = max(p90_wait, p90 - longest)
        if wait > 0 and self._on_limits and (self._first_come or basis in ("default", "limit")):
            p90_wait = min(p90_wait, max(float(self._on_limits.wait[place]), wait))
        if spec.mode == "gang" or self._first_come or row["held"] > 0 or basis == "limit":
            p90 = min(p90, p90_wait + longest)
        return Times(wait, remaining, p90_wait, p90, basis)

    @staticmethod
    def _headroom(predicted: float, elapsed: float, limit: float) -> float:
        """How much longer than predicted a job can run before it is stopped."""
        if limit == math.inf:
            return limit
        return max(limit, elapsed) + LIMIT_GRACE - expected_total(predicted, elapsed, limit)

    @cached_property
    def _first_come(self) -> bool:
        """Whether no later job can delay an earlier one."""
        spec = self._present.spec
        plain = not (spec.site or spec.watched or spec.target or self._present.dependencies)
        return plain and len(spec.config.queues) == 1 and spec.config.backfill != "all"

    @cached_property
    def _on_limits(self) -> Outlook | None:
        """With every job at its limit. One that has none takes as long as any job may."""
        rows = self._present.rows.copy()
        if np.isinf(rows["limit"]).all():
            return None
        rows["limit"] += LIMIT_GRACE
        longest = np.minimum(rows["limit"], MAX_SECONDS) * rows["full_rate"]
        return replace(self._present, rows=rows).look_ahead(longest)
