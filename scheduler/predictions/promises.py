"""When a live cluster's jobs will start and finish: a median and a 90% time for each."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from queuetune.base.arrays import Floats, Ints
from queuetune.scheduler.backlog import holding, owed
from queuetune.scheduler.job import Promise
from queuetune.scheduler.predictions import calibration, correction, playing
from queuetune.scheduler.predictions.correction import GUESSES, MEDIAN, Looks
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
    basis: Basis = "learned"

    def counted_from(self, now: float, *, waits: bool = True) -> dict[str, Any]:
        """As the fields of a view. A job that runs has no start before it."""
        return {
            "predicted_start": now + self.wait if waits else None,
            "p90_start": now + self.p90_wait if waits else None,
            "predicted_finish": now + self.remaining,
            "p90_finish": now + self.p90_remaining,
            "p90_basis": self.basis,
        }


class Foresight:
    """All unfinished jobs, as seen at one moment.

    A gang job whose run time is learned gets the quantiles of a distribution. Any other is played
    forward once. Both use only what is known at that moment.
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
        self._groups = calibration.group_of(
            rows["queue"], self.outlook.wait, self.outlook.remaining
        )
        self._stretches: dict[tuple[int, float], float | None] = {}

    def of(self, job_id: int) -> Times:
        place = self.outlook.places[job_id]
        if not (self._corrects and self._present.rows["learns"][place]):
            return self._as_played(place)
        if place not in self._corrected:
            if self._lone_newcomer is not None and place in self._lone_newcomer:
                self._correct(self._lone_newcomer)
            else:
                self._correct(np.flatnonzero(self._present.rows["learns"]))
                self._follow_dependencies()
        return self._corrected[place]

    def promise(self, job_id: int) -> Promise:
        times, now = self.of(job_id), self._present.now
        return Promise(
            start=now + times.wait,
            finish=now + times.remaining,
            p90_start=now + times.p90_wait,
            p90_finish=now + times.p90_remaining,
            group=int(self._groups[self.outlook.places[job_id]]),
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

    def _correct(self, places: Ints) -> None:
        assert self._learned
        present = self._present
        rows, now = present.rows[places], present.now
        elapsed, limit = self._elapsed[places], rows["limit"]
        left = given_elapsed(self._runs[places], elapsed, limit, _EVENLY) - elapsed[:, None]
        debt = owed(rows, now, present.ledger.startup)
        waits, jcts = correction.ladders(self._wait_outcomes(places), left + debt[:, None])
        # What was calibrated is the promise to a job that is yet to start.
        group = calibration.group_of(0, waits[:, MEDIAN], jcts[:, MEDIAN])
        stretch = np.where(rows["held"] > 0, 1, self._learned.stretches[group])
        longest = np.maximum(limit - elapsed, 0) + debt + LIMIT_GRACE
        late = calibration.ninety_percent(waits.T[GUESSES], jcts.T[GUESSES], stretch, longest)
        columns = (x.tolist() for x in (waits[:, MEDIAN], jcts[:, MEDIAN], *late))
        for place, times in zip(places.tolist(), zip(*columns, strict=True), strict=True):
            self._corrected[place] = Times(*times)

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
            if own := self._corrected.get(place := self.outlook.places[job]):
                others = [self.of(other) for other in earlier]
                delay = max(max(x.remaining for x in others) - own.wait, 0)
                late = max(max(x.p90_remaining for x in others) - own.p90_wait, 0)
                wait, remaining = own.wait + delay, own.remaining + delay
                p90s = max(own.p90_wait + late, wait), max(own.p90_remaining + late, remaining)
                self._corrected[place] = Times(wait, remaining, *p90s)

    def _as_played(self, place: int) -> Times:
        row = self._present.rows[place]
        wait, remaining = float(self.outlook.wait[place]), float(self.outlook.remaining[place])
        measured = self._stretch(int(self._groups[place]), calibration.floor_for(remaining))
        elapsed, limit = float(self._elapsed[place]), float(row["limit"])
        # With no evidence that later jobs overtake, time limits bound the times as if none did.
        keeps_turn = self._first_come or not measured
        longest = latest = math.inf
        if limit < math.inf and (
            keeps_turn or self._present.spec.mode == "gang" or row["held"] > 0
        ):
            run = expected_total(float(self._predicted[place] / row["full_rate"]), elapsed, limit)
            longest = remaining - wait + max(limit, elapsed) + LIMIT_GRACE - run
        if wait > 0 and keeps_turn and self._on_limits:
            latest = max(float(self._on_limits.wait[place]), wait)
        stretch = measured or calibration.COLD_STRETCH
        start, finish = calibration.ninety_percent(
            (wait, wait), (remaining, remaining), stretch, longest, elapsed, latest
        )
        return Times(
            wait, remaining, float(start), float(finish), "learned" if measured else "default"
        )

    def _stretch(self, group: int, floor: float) -> float | None:
        if (group, floor) not in self._stretches:
            present, rows = self._present, self._present.rows
            own = (rows["group"] == group) & (rows["submitted"] < present.now)
            since = rows["submitted"][own]
            times = rows["promised"][own], rows["promised_p90"][own], present.now
            unfinished = [*(time - since for time in times), self.outlook.remaining[own]]
            ended = present.ledger.promises(present.spec.epoch, group)
            guess, p90, age, left = np.hstack([ended, unfinished])
            # A single predicted time cannot be lowered, so an early job counts as on time.
            measured = calibration.measured_stretch(guess, p90, age, left, math.inf, floor)
            self._stretches[group, floor] = measured
        return self._stretches[group, floor]

    @cached_property
    def _first_come(self) -> bool:
        """Whether no later job can delay an earlier one."""
        spec = self._present.spec
        plain = not (spec.settings.scheduler or spec.watched or self._present.dependencies)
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
