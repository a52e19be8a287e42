"""The times of gang jobs whose run times are learned: several plays, corrected by the record."""

from functools import cached_property

import numpy as np

from queuetune.base.arrays import Flags, Floats, Ints
from queuetune.scheduler.predictions import calibration, correction, playing
from queuetune.scheduler.predictions.correction import GUESSES, MEDIAN, Looks
from queuetune.scheduler.predictions.learning import Learned, in_order
from queuetune.scheduler.predictions.outlook import Outlook
from queuetune.scheduler.predictions.room import Room, in_turn, members_of, seats_for
from queuetune.scheduler.predictions.scene import Scene
from queuetune.scheduler.predictions.times import put_off
from queuetune.scheduler.predictions.turns import Turns
from queuetune.simulator.estimates.assumptions import LIMIT_GRACE
from queuetune.simulator.estimates.forest import NEIGHBOURS
from queuetune.simulator.estimates.record import groups
from queuetune.simulator.estimates.run_times import given_elapsed

_EVENLY = (np.arange(NEIGHBOURS) + 0.5) / NEIGHBOURS


class Corrected:
    """If `only_drafts`, each future is played only until its draft has started."""

    def __init__(self, scene: Scene, learned: Learned, *, only_drafts: bool) -> None:
        self._scene, self._present, self._learned = scene, scene.present, learned
        totals = self._totals()
        self._played, remainders = scene.plays.draws(totals, "start" if only_drafts else "finish")
        self.outlook = Outlook.median(scene.present.rows, self._played[:-1], remainders[:-1])

    def times(self, places: Ints) -> Floats:
        """A row for each of the four times."""
        scene, learned = self._scene, self._learned
        rows, elapsed, debt = self._present.rows, scene.elapsed[places], scene.debts[places]
        left, limit, requeued = self._left(places), rows["limit"][places], scene.requeued[places]
        if scene.exposure and requeued.any():
            delays = scene.exposure.delays(places, left + elapsed[:, None], elapsed)
            if (running := rows["running"][places] & requeued).any():
                certain = scene.certain_delays(places[running])
                delays[running] = np.maximum(delays[running], certain[:, None])
            left = np.sort(left + delays)
        waits, jcts = correction.ladders(self._wait_outcomes(places), left)
        jcts += debt[:, None]
        wait, jct = waits[:, MEDIAN], jcts[:, MEDIAN]
        apart = scene.preemptible[places] & learned.knows_preemption
        group = calibration.learned_group_of(wait, jct, apart)
        # What was calibrated is the promise to a job that is yet to start.
        stretch = calibration.stretch_at(learned.stretches, group, wait)
        stretch[rows["held"][places] > 0] = 1
        longest = np.where(requeued, np.inf, np.maximum(limit - elapsed, 0) + debt + LIMIT_GRACE)
        late = calibration.ninety_percent(waits.T[GUESSES], jcts.T[GUESSES], stretch, longest)
        return np.array([wait, jct, *late])

    def with_like_jobs(self, places: Ints) -> Ints:
        """These rows, and all that `in_order` compares them with."""
        wanted = np.isin(self._likeness, self._likeness[places]) & self._in_order
        return np.union1d(places, np.flatnonzero(wanted))

    def in_order(self, places: Ints, times: Floats) -> Floats:
        """A user's like jobs start in the order of the plays, and no more at once than may."""
        own = np.flatnonzero(self._in_order[places])
        rows, drafts = places[own], self._present.drafts[places[own]]
        order = np.lexsort((drafts, self.outlook.wait[rows], self._likeness[rows]))
        own, rows, drafts = own[order], rows[order], drafts[order]
        group = self._likeness[rows]
        wait, remaining, p90_wait, _ = times[:, own]
        runs = np.where(drafts, 0, np.minimum(remaining - wait, self._scene.left[rows]))
        wait, p90_wait = (_highest_so_far(group, x) for x in (wait, p90_wait))
        gpus, total = self._present.rows["gpus"][rows], self._present.spec.gpus
        allowed, counter = (column[rows] for column in self._present.tightest_caps)
        crowded = np.bincount(group)[group] > np.minimum(total / gpus, allowed)
        for line in members_of(group, np.unique(group[crowded])):
            most = np.inf if np.ptp(counter[line]) else allowed[line].max()
            seats = np.zeros(int(min(seats_for(total, gpus[line[0]]), most)))
            wait[line] = in_turn(seats, wait[line], runs[line])
            p90_wait[line] = in_turn(seats, p90_wait[line], runs[line])
        times = times.copy()
        times[:, own] = put_off(times[:, own], wait, p90_wait)
        return times

    @cached_property
    def _likeness(self) -> Ints:
        return groups(self._present.rows["entry"]["user"], self._size)

    @cached_property
    def _size(self) -> Ints:
        return groups(self._present.rows["gpus"], self._present.rows["limit"])

    @cached_property
    def _eligible(self) -> Flags:
        rows = self._present.rows
        released = np.isfinite(rows["released"]) & (rows["entry"]["submit"] <= self._present.now)
        return np.asarray(released & rows["ordinary"])

    @cached_property
    def _starts(self) -> Flags:
        """Those that have their GPUs, or get them now on a cluster that decides as plays do."""
        decided = (self._played[-1] == 0) & (not self._present.spec.watched)
        return np.asarray(~self._present.waits | decided)

    @cached_property
    def _in_order(self) -> Flags:
        return np.asarray(self._eligible & ~self._starts & self._present.rows["learns"])

    def _totals(self) -> Floats:
        scene, present = self._scene, self._present
        rows, again = present.rows, present.expected
        # A draft draws as it would if it were submitted.
        seeds = np.where(present.drafts, present.newcomer.id if present.newcomer else 0, rows["id"])
        totals = playing.draw_totals(scene.outcomes, scene.elapsed, rows["limit"], seeds, 0)
        stated = np.flatnonzero(~rows["learns"])
        totals[:-1, stated] = rows["predicted"][stated]
        entries, places = again["entry"], present.places_of(again["id"])
        runs = np.where(places[:, None] < 0, entries["run"][:, None], scene.outcomes[places])
        count = len(again)
        later = playing.draw_totals(runs, np.zeros(count), entries["limit"], again["id"], count)
        return np.hstack([totals, later])

    def _left(self, places: Ints) -> Floats:
        """Equally likely seconds of running, ascending."""
        left, elapsed = self._scene.outcomes[places], self._scene.elapsed[places]
        begun = np.flatnonzero(elapsed > 0)
        limit, elapsed = self._present.rows["limit"][places[begun]], elapsed[begun]
        left[begun] = given_elapsed(left[begun], elapsed, limit, _EVENLY) - elapsed[:, None]
        return left

    def _wait_outcomes(self, places: Ints) -> Floats:
        outcomes = correction.uncorrected(self._played.T[places])
        outcomes[self._starts[places]] = 0
        # What is not yet eligible has no like in the record, so its draws stand as they are.
        known = self._eligible & ~self._starts & (self.outlook.wait <= self._learned.reach)
        if (asked := known[places]).any():
            outcomes[asked] = self._corrected(places[asked])
        return outcomes

    def _corrected(self, places: Ints) -> Floats:
        present, eligible, model = self._present, self._eligible, self._learned.waits
        assert model
        rows, lost = present.rows, present.side_runs
        lost = lost[lost["lost"] & (lost["entry"]["gpus"] > 0)]
        past = np.concatenate([present.ended, lost["entry"]])
        record, place = in_order(np.concatenate([past, rows["entry"][eligible]]))
        expected, drafts = np.empty(len(record)), np.zeros(len(record), bool)
        means = self._scene.outcomes.mean(axis=1)
        expected[place] = np.concatenate([past["run"], means[eligible]])
        drafts[place[len(past) :]] = present.drafts[eligible]
        preemptible = None
        if self._learned.knows_preemption:
            ids = np.concatenate([present.ended_ids, lost["job"], rows["id"][eligible]])
            preemptible = np.empty(len(record), bool)
            preemptible[place] = [each.fate is not None for each in present.terms_of(ids)]
        looks = Looks(
            place[len(past) + np.cumsum(eligible)[places] - 1],
            np.full(len(places), np.nextafter(present.now, np.inf)),
            np.sort(self._played[:-1, places].T),
            self._played[-1, places],
            self._soonest(places),
        )
        gpus = present.spec.gpus
        features = correction.situations(record, expected, gpus, looks, preemptible, drafts)
        return correction.corrected(model, features, looks.median, looks.soonest)

    def _soonest(self, places: Ints) -> Floats:
        present, scene, gpus = self._present, self._scene, self._present.rows["gpus"]
        running = np.flatnonzero(self._starts & present.rows["ordinary"] & ~present.drafts)
        left = self._left(running)[:, NEIGHBOURS // 2] + scene.debts[running]
        room, in_line = Room(present.spec.gpus, gpus[running], left), np.zeros(len(gpus))
        waiting = np.flatnonzero((self._eligible & ~self._starts)[: places.max() + 1])
        runs = np.where(present.drafts, 0, scene.left)
        for line in members_of(self._size[waiting], np.unique(self._size[places])):
            own = waiting[line]
            in_line[own] = room.line_up(gpus[own[0]], runs[own])
        runs, opens = scene.left.copy(), room.opens(gpus)
        runs[running] = left
        waiting = np.flatnonzero(self._eligible & ~self._starts)
        waiting = waiting[np.lexsort((present.drafts[waiting], self.outlook.wait[waiting]))]
        turns = np.maximum(
            Turns(present, running, waiting, runs, opens).of(places), in_line[places]
        )
        return correction.soonest_start(opens[places], turns, self._played[:, places])


def _highest_so_far(group: Ints, values: Floats) -> Floats:
    """Within each group. The groups ascend."""
    distinct, rank = np.unique(values, return_inverse=True)
    offset = group * len(distinct)
    return np.asarray(distinct[np.maximum.accumulate(offset + rank) - offset])
