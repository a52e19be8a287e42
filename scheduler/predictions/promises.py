"""When a live cluster's jobs will start and finish: a median and a 90% time for each."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from queuetune.base.arrays import Flags, Floats, Ints
from queuetune.scheduler.backlog import holding, owed
from queuetune.scheduler.closures import Lengths
from queuetune.scheduler.job import Promise
from queuetune.scheduler.predictions import calibration, correction, playing
from queuetune.scheduler.predictions.correction import GUESSES, MEDIAN, Looks
from queuetune.scheduler.predictions.exposure import Exposure
from queuetune.scheduler.predictions.learning import Learned, in_order
from queuetune.scheduler.predictions.outlook import Outlook, Present, expected_totals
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


class Schedule(NamedTuple):
    """The `Times` of many jobs, as columns."""

    ids: Ints
    wait: Floats
    remaining: Floats
    p90_wait: Floats
    p90_remaining: Floats
    learned: Flags
    """Whether the basis is `learned`, and not `default`."""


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
        self._exposure = Exposure(present) if present.spec.terms.preempts else None
        nobody = np.zeros(len(rows), bool)
        self._preemptible = self._exposure.preemptible if self._exposure else nobody
        self._requeued = self._exposure.requeued if self._exposure else nobody
        predicted = rows["predicted"]
        if self._learned:
            own, self._runs = rows["gpus"] > 0, np.empty((len(rows), NEIGHBOURS))
            self._runs[own] = self._learned.run_outcomes(
                rows["entry"][own], rows["id"][own], self._ended
            )
            self._runs[~rows["learns"]] = (predicted / rows["full_rate"])[~rows["learns"], None]
            median = given_elapsed(self._runs, self._elapsed, rows["limit"], _HALF)[:, 0]
            predicted = np.where(rows["learns"], median * rows["full_rate"], predicted)
            self._corrects = self._learned.waits is not None and present.spec.mode == "gang"
        self._predicted = predicted
        if self._corrects:
            self._played, remainders = self._draw()
            self.outlook = present.outlook(self._played[:-1], remainders[:-1], predicted)
        else:
            self.outlook = self._undisturbed
        self._is_corrected = rows["learns"] & self._corrects
        if len(exposed := np.flatnonzero(self._preemptible & ~self._is_corrected)):
            self._allow_for_arrivals(exposed)
        self._groups = calibration.group_of(
            rows["queue"], self.outlook.wait, self.outlook.remaining, self._preemptible
        )
        self._stretches: dict[tuple[int, float], float | None] = {}

    def of(self, job_id: int) -> Times:
        if job_id in self._present.dependencies and self._moves(self.outlook.places[job_id]):
            return self._dependants[job_id]
        return self._alone(job_id)

    @cached_property
    def schedule(self) -> Schedule:
        """Of every job in the backlog."""
        ids = self._present.rows["id"]
        found = list(map(self.of, ids.tolist()))
        times = np.reshape([one[:4] for one in found], (-1, 4)).T
        return Schedule(ids, *times, np.array([one.basis == "learned" for one in found], bool))

    def _alone(self, job_id: int) -> Times:
        place = self.outlook.places[job_id]
        return self._clear_of_reservations(place, self._own(place))

    def _own(self, place: int) -> Times:
        if not self._is_corrected[place]:
            return self._as_played(place)
        if place not in self._corrected:
            if self._lone_newcomer is not None and place in self._lone_newcomer:
                self._correct(self._lone_newcomer)
            else:
                self._correct(np.flatnonzero(self._is_corrected))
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
        order = order[everyone["gpus"][order] > 0]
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
        if self._exposure and self._requeued[places].any():
            delays = self._exposure.delays(places, left + elapsed[:, None], elapsed)
            if (running := rows["running"] & self._requeued[places]).any():
                certain = self._certain_delays(places[running])
                delays[running] = np.maximum(delays[running], certain[:, None])
            left = np.sort(left + delays)
        waits, jcts = correction.ladders(self._wait_outcomes(places), left + debt[:, None])
        # What was calibrated is the promise to a job that is yet to start.
        apart = self._preemptible[places] & self._learned.knows_preemption
        group = calibration.learned_group_of(waits[:, MEDIAN], jcts[:, MEDIAN], apart)
        stretch = np.where(rows["held"] > 0, 1, self._learned.stretches[group])
        longest = np.maximum(limit - elapsed, 0) + debt + LIMIT_GRACE
        longest[self._requeued[places]] = np.inf
        late = calibration.ninety_percent(waits.T[GUESSES], jcts.T[GUESSES], stretch, longest)
        columns = (x.tolist() for x in (waits[:, MEDIAN], jcts[:, MEDIAN], *late))
        for place, times in zip(places.tolist(), zip(*columns, strict=True), strict=True):
            self._corrected[place] = Times(*times)

    def _wait_outcomes(self, places: Ints) -> Floats:
        present, model = self._present, self._learned and self._learned.waits
        assert model
        assert self._learned
        rows, now = present.rows, present.now
        # Where a play did not get to a job, the backlog ahead of it is the best evidence.
        reached = np.where(np.isfinite(self._played), self._played, self.outlook.wait)
        played = np.sort(reached[:-1].T)
        eligible = np.isfinite(rows["released"]) & (rows["entry"]["submit"] <= now)
        eligible &= rows["ordinary"]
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
            lost = present.side_runs
            lost = lost[lost["lost"] & (lost["entry"]["gpus"] > 0)]
            past = np.concatenate([self._ended, lost["entry"]])
            record, place = in_order(np.concatenate([past, rows["entry"][eligible]]))
            expected = np.empty(len(record))
            expected[place] = np.concatenate([past["run"], self._runs[eligible].mean(axis=1)])
            preemptible = None
            if self._learned.knows_preemption:
                ended = np.fromiter(present.ledger.jobs, np.int64)
                ids = np.concatenate([ended, lost["job"], rows["id"][eligible]])
                preemptible = np.empty(len(record), bool)
                preemptible[place] = [each.fate is not None for each in present.terms_of(ids)]
            own = places[asked]
            looks = Looks(
                place[len(past) + np.cumsum(eligible)[own] - 1],
                np.full(len(own), np.nextafter(now, np.inf)),
                played[own],
                reached[-1, own],
            )
            features = correction.situations(
                record, expected, present.spec.gpus, looks, preemptible
            )
            outcomes[asked] = model.outcomes(features, looks.median)
        return outcomes

    def _moves(self, place: int) -> bool:
        """Whether its times, or those of the jobs that it waits for, may not be as played."""
        return bool(
            self._is_corrected[place] or self._exposure or self._present.spec.rules.reservations
        )

    @cached_property
    def _dependants(self) -> dict[int, Times]:
        """No job starts before those that it depends on finish, by their own times."""
        found: dict[int, Times] = {}
        for job, awaited in sorted(self._present.dependencies.items()):
            earlier = [other for other in awaited if other in self.outlook.places]
            if self._moves(place := self.outlook.places[job]):
                own, others = self._own(place), [found.get(x) or self._alone(x) for x in earlier]
                delay = max([0, *(x.remaining - own.wait for x in others)])
                late = max([0, *(x.p90_remaining - own.p90_wait for x in others)])
                wait, remaining = own.wait + delay, own.remaining + delay
                p90s = max(own.p90_wait + late, wait), max(own.p90_remaining + late, remaining)
                times = Times(wait, remaining, *p90s, own.basis)
                found[job] = self._clear_of_reservations(place, times)
        return found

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
            latest = float(self._on_limits.wait[place])
            if self._exposure and self._preemptible[place]:
                latest = self._exposure.overtaken(place, latest, at_worst=True)
            latest = max(latest, wait)
        least = 0.0
        if self._requeued[place]:
            # No limit bounds how often a job is requeued.
            least = 0.0 if measured else remaining + self._further_delays[0, place]
            longest = math.inf if measured else longest + self._further_delays[1, place]
        stretch = measured or calibration.COLD_STRETCH
        start, finish = calibration.ninety_percent(
            (wait, wait), (remaining, remaining), stretch, longest, elapsed, latest
        )
        basis: Basis = "learned" if measured else "default"
        return Times(wait, remaining, float(start), float(max(finish, least)), basis)

    @cached_property
    def _undisturbed(self) -> Outlook:
        return self._present.look_ahead(self._predicted)

    def _whole_runs(self, places: Ints) -> Floats:
        rows = self._present.rows[places]
        predicted = self._predicted[places] / rows["full_rate"]
        return np.asarray(expected_totals(predicted, self._elapsed[places], rows["limit"]))

    def _left(self, places: Ints) -> Floats:
        present = self._present
        debt = owed(present.rows[places], present.now, present.ledger.startup)
        return self._whole_runs(places) - self._elapsed[places] + debt

    def _certain_delays(self, places: Ints) -> Floats:
        """Those that jobs which wait already will cause, by preempting these."""
        played = self._undisturbed
        delays = played.remaining[places] - played.wait[places] - self._left(places)
        return np.where(self._requeued[places], np.maximum(delays, 0), 0)

    def _allow_for_arrivals(self, places: Ints) -> None:
        """Put off these preemptible jobs. One that would be cancelled is taken to be spared."""
        exposure, rows = self._exposure, self._present.rows
        assert exposure
        run, elapsed = self._whole_runs(places), self._elapsed[places]
        limit = np.where(np.isfinite(rows["limit"][places]), rows["limit"][places], run)
        found = [*exposure.likely_delays(places, run, elapsed)]
        found.append(exposure.likely_delays(places, np.maximum(limit, run), elapsed)[1])
        median, *late = np.maximum(found, self._certain_delays(places))
        self._further_delays = np.zeros((2, len(rows)))
        """Beyond the median, for nine jobs in ten: on the predicted run, and on the limit."""
        self._further_delays[:, places] = np.maximum(late - median, 0)
        wait, remaining = self.outlook.wait.copy(), self.outlook.remaining.copy()
        wait[places] = exposure.overtaken(places, self._undisturbed.wait[places])
        remaining[places] = wait[places] + self._left(places) + median
        self.outlook = Outlook(rows, wait, remaining)

    def _clear_of_reservations(self, place: int, times: Times) -> Times:
        """Plays keep clear by themselves, but what is learned or stretched knows no calendar."""
        present, spec = self._present, self._present.spec
        if not (spec.rules.reservations and (row := present.rows[place])["ordinary"]):
            return times
        closures, now = present.terms_of(present.rows["id"][[place]])[0].closures, present.now
        limit, done = float(row["limit"]), float(self._elapsed[place])
        run = expected_total(float(self._predicted[place]), done, limit)
        planned = spec.planned_length(limit, float(row["estimate"]))
        if spec.watched and limit == math.inf:
            planned = max(planned, run)
        if closures.next_start(now) >= now + times.p90_remaining + planned:
            return times
        begins = row["running"] or (times.wait == 0 and not spec.watched)
        if begins and closures.first_open(now, max(planned - done, 0)) > now:
            # It was started all the same, so it is not the reservation that ends it.
            return times
        job = Lengths(planned, run, done, self._requeued[place])
        waits = np.array([times.wait, times.p90_wait])
        lefts = np.array([times.remaining, times.p90_remaining])
        (wait, p90_wait), (left, p90) = (
            x.tolist() for x in closures.keep_clear(now, waits, lefts, job)
        )
        return Times(wait, left, p90_wait, max(p90, left), times.basis)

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
