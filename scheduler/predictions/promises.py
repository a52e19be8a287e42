"""When a live cluster's jobs will start and finish: a median and a 90% time for each."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from queuetune.base.arrays import Flags, Floats, Ints
from queuetune.scheduler.backlog import NO_GROUP
from queuetune.scheduler.job import Promise
from queuetune.scheduler.predictions.bounds import Bounds
from queuetune.scheduler.predictions.calibration import COLD_STRETCH
from queuetune.scheduler.predictions.corrected import Corrected
from queuetune.scheduler.predictions.learning import Learned
from queuetune.scheduler.predictions.outlook import Outlook
from queuetune.scheduler.predictions.played_once import PlayedOnce
from queuetune.scheduler.predictions.present import Present
from queuetune.scheduler.predictions.priorities import on_one_scale
from queuetune.scheduler.predictions.requests import Requests
from queuetune.scheduler.predictions.scene import Scene
from queuetune.scheduler.predictions.times import Schedule, Times
from queuetune.scheduler.views import Basis

__all__ = ["Foresight", "Schedule", "Times"]


class Foresight:
    """All unfinished jobs, as seen at one moment. If there are drafts, ask only about those.

    A gang job whose run time is learned gets the quantiles of a distribution. Any other is played
    forward once. Both use only what is known at that moment. A job that the site would never start
    is left out of both, so that it delays nobody, and is given the time when all others are done.
    """

    def __init__(self, present: Present, learned: Learned | None) -> None:
        self._whole, self._hopeless = present, present.rows[present.hopeless]
        if len(self._hopeless):
            present = replace(present, rows=present.rows[~present.hopeless])
        learned = learned if present.rows["learns"].any() else None
        corrects = bool(learned and learned.waits and present.spec.mode == "gang")
        present = present.expecting_arrivals() if corrects else present
        requests = Requests(present)
        present = self._present = on_one_scale(present, requests)
        scene = self._scene = Scene(present, requests, learned)
        self._is_corrected: Flags = present.rows["learns"] & corrects
        # A draft that waits for others needs their times.
        self._only_drafts = bool(
            present.newcomer and present.newcomer.id not in present.dependencies
        )
        self._corrected = None
        if learned and corrects:
            own = self._is_corrected[present.drafts].tolist()
            brief = self._only_drafts and set(own) == {True}
            self._corrected = Corrected(scene, learned, only_drafts=brief)
        outlook = self._corrected.outlook if self._corrected else scene.undisturbed
        self._played_once = PlayedOnce(scene, outlook, ~self._is_corrected)

    @cached_property
    def outlook(self) -> Outlook:
        """As played. The rows are in line, with the hopeless ones last."""
        played, hopeless = self._played_once.outlook, self._hopeless
        if len(hopeless) == 0:
            return played
        # Even on an idle cluster, none is told to start now.
        wait = np.full(len(hopeless), played.remaining.max(initial=hopeless["predicted"].max()))
        rows, waits = np.concatenate([played.rows, hopeless]), np.concatenate([played.wait, wait])
        return Outlook(
            rows, waits, np.concatenate([played.remaining, wait + hopeless["predicted"]])
        )

    @cached_property
    def schedule(self) -> Schedule:
        """Of every job in the backlog. If there are drafts, only those are sure to be in it."""
        scene, corrected, count = self._scene, self._corrected, len(self._present.rows)
        places = np.flatnonzero(self._present.drafts) if self._only_drafts else np.arange(count)
        if corrected and self._only_drafts:
            places = corrected.with_like_jobs(places)
        times, learned = self._unbounded(places)
        rows = np.concatenate([self._present.rows.take(places), self._hopeless])
        wait, remaining = self.outlook.wait[count:], self.outlook.remaining[count:]
        late = (COLD_STRETCH - 1) * wait
        times = np.hstack([times, [wait, remaining, wait + late, remaining + late]])
        none = np.zeros(len(self._hopeless), bool)
        bounds = Bounds(
            replace(self._whole, rows=rows),
            np.concatenate([scene.whole_runs[places], self._hopeless["predicted"]]),
            np.concatenate([scene.requeued[places], none]),
        )
        times = bounds.on_their_own(times)
        if corrected:
            # A reservation can bring like jobs together, and their turns can lead into another.
            times[:, : len(places)] = corrected.in_order(places, times[:, : len(places)])
            times = bounds.on_their_own(times)
        if not self._only_drafts:
            times = bounds.after_dependencies(times)
        return Schedule._make([rows["id"], *times, np.concatenate([learned, none])])

    def of(self, job_id: int) -> Times:
        _, *times, learned = self.schedule
        at = self._places[job_id]
        wait, remaining, p90_wait, p90_remaining = (float(column[at]) for column in times)
        basis: Basis = "learned" if learned[at] else "default"
        return Times(wait, remaining, p90_wait, p90_remaining, basis)

    def promise(self, job_id: int) -> Promise:
        times, now = self.of(job_id), self._present.now
        place, groups = self.outlook.places[job_id], self._played_once.groups
        return Promise(
            start=now + times.wait,
            finish=now + times.remaining,
            p90_start=now + times.p90_wait,
            p90_finish=now + times.p90_remaining,
            group=int(groups[place]) if place < len(groups) else NO_GROUP,
            epoch=self._present.spec.epoch,
        )

    @cached_property
    def _places(self) -> dict[int, int]:
        return {job: at for at, job in enumerate(self.schedule.ids.tolist())}

    def _unbounded(self, places: Ints) -> tuple[Floats, Flags]:
        """A row for each of the four times, and whether they rest on the cluster's own jobs."""
        times, learned = np.zeros((4, len(places))), self._is_corrected[places]
        if self._corrected and learned.any():
            times[:, learned] = self._corrected.times(places[learned])
        if (others := ~learned).any():
            times[:, others], learned[others] = self._played_once.times(places[others])
        return times, learned
