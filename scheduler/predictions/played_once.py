"""The times of jobs with one predicted run time: one play, stretched by earlier lateness."""

import math
from functools import cached_property

import numpy as np

from queuetune.base.arrays import Flags, Floats, Ints
from queuetune.scheduler.predictions import calibration
from queuetune.scheduler.predictions.outlook import Outlook
from queuetune.scheduler.predictions.scene import Scene
from queuetune.simulator.estimates.assumptions import LIMIT_GRACE
from queuetune.simulator.model.names import MAX_SECONDS


class PlayedOnce:
    """For the `own` rows of a scene."""

    def __init__(self, scene: Scene, outlook: Outlook, own: Flags) -> None:
        self._scene, self._present, self.outlook = scene, scene.present, outlook
        self._further_delays = np.zeros((2, len(own)))
        """Beyond the median, for nine jobs in ten: on the predicted run, and on the limit."""
        if len(exposed := np.flatnonzero(scene.preemptible & own)):
            self._allow_for_arrivals(exposed)
        self.groups: Ints = calibration.group_of(
            outlook.rows["queue"], self.outlook.wait, self.outlook.remaining, scene.preemptible
        )

    def times(self, places: Ints) -> tuple[Floats, Flags]:
        """A row for each of the four times, and whether there was evidence for the last two."""
        scene, rows = self._scene, self._present.rows.take(places)
        wait, remaining = self.outlook.wait[places], self.outlook.remaining[places]
        keys = list(
            zip(
                self.groups[places].tolist(), calibration.floor_for(remaining).tolist(), strict=True
            )
        )
        stretches = {key: self._stretch(*key) for key in set(keys)}
        stretch = np.array([stretches[key] for key in keys], float)
        measured, elapsed, limit = ~np.isnan(stretch), scene.elapsed[places], rows["limit"]
        # With no evidence that later jobs overtake, time limits bound the times as if none did.
        keeps_turn = ~measured | self._first_come
        bounded = keeps_turn | (rows["held"] > 0) | (self._present.spec.mode == "gang")
        spare = np.maximum(limit, elapsed) + LIMIT_GRACE - scene.whole_runs[places]
        longest = np.where(bounded, remaining - wait + spare, math.inf)
        latest = np.full(len(places), math.inf)
        if (in_turn := keeps_turn & (wait > 0)).any() and self._on_limits:
            latest[in_turn] = self._on_limits.wait[places[in_turn]]
            if scene.exposure and (own := in_turn & scene.preemptible[places]).any():
                latest[own] = scene.exposure.overtaken(places[own], latest[own], at_worst=True)
            latest = np.maximum(latest, wait)
        # No limit bounds how often a job is requeued.
        requeued, (on_run, on_limit) = scene.requeued[places], self._further_delays[:, places]
        least = np.where(requeued & ~measured, remaining + on_run, 0)
        longest += np.where(requeued, np.where(measured, math.inf, on_limit), 0)
        stretch[~measured] = calibration.COLD_STRETCH
        start, finish = calibration.ninety_percent(
            (wait, wait), (remaining, remaining), stretch, longest, elapsed, latest
        )
        return np.array([wait, remaining, start, np.maximum(finish, least)]), measured

    def _allow_for_arrivals(self, places: Ints) -> None:
        """Put off these preemptible jobs. One that would be cancelled is taken to be spared."""
        scene, exposure, rows = self._scene, self._scene.exposure, self._present.rows
        assert exposure
        run, elapsed = scene.whole_runs[places], scene.elapsed[places]
        limit = np.where(np.isfinite(rows["limit"][places]), rows["limit"][places], run)
        found = [*exposure.likely_delays(places, run, elapsed)]
        found.append(exposure.likely_delays(places, np.maximum(limit, run), elapsed)[1])
        median, *late = np.maximum(found, scene.certain_delays(places))
        self._further_delays[:, places] = np.maximum(late - median, 0)
        wait, remaining = self.outlook.wait.copy(), self.outlook.remaining.copy()
        wait[places] = exposure.overtaken(places, scene.undisturbed.wait[places])
        remaining[places] = wait[places] + scene.left[places] + median
        self.outlook = Outlook(rows, wait, remaining)

    def _stretch(self, group: int, floor: float) -> float | None:
        present, rows = self._present, self._present.rows
        own = (rows["group"] == group) & (rows["submitted"] < present.now)
        since = rows["submitted"][own]
        times = rows["promised"][own], rows["promised_p90"][own], present.now
        unfinished = [*(time - since for time in times), self.outlook.remaining[own]]
        ended = present.ledger.promises(present.spec.epoch, group)
        guess, p90, age, left = np.hstack([ended, unfinished])
        # A single predicted time cannot be lowered, so an early job counts as on time.
        return calibration.measured_stretch(guess, p90, age, left, math.inf, floor)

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
        return self._scene.plays.slowed(rows).look_ahead(longest)
