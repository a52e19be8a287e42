"""How long a cluster's unfinished jobs are likely to run, and which may be preempted."""

from functools import cached_property

import numpy as np

from queuetune.base.arrays import Flags, Floats, Ints
from queuetune.scheduler.backlog import owed
from queuetune.scheduler.predictions.exposure import Exposure
from queuetune.scheduler.predictions.learning import Learned
from queuetune.scheduler.predictions.outlook import Outlook, Plays, expected_totals
from queuetune.scheduler.predictions.present import Present
from queuetune.scheduler.predictions.requests import Requests
from queuetune.simulator.estimates.assumptions import LIMIT_GRACE
from queuetune.simulator.estimates.forest import NEIGHBOURS
from queuetune.simulator.estimates.run_times import given_elapsed

_HALF = np.array([0.5])


class Scene:
    """What both ways of predicting start from. Arrays are by row."""

    def __init__(self, present: Present, requests: Requests, learned: Learned | None) -> None:
        self.present, self.plays, rows = present, Plays(present, requests), present.rows
        self.elapsed: Floats = rows["done"] / rows["full_rate"]
        self.exposure = Exposure(present) if present.spec.terms.preempts else None
        nobody = np.zeros(len(rows), bool)
        self.preemptible: Flags = self.exposure.preemptible if self.exposure else nobody
        self.requeued: Flags = self.exposure.requeued if self.exposure else nobody
        self.predicted: Floats = rows["predicted"]
        """The whole work."""
        if learned:
            self.outcomes = _run_outcomes(present, learned)
            """Equally likely whole runs, ascending."""
            median = given_elapsed(self.outcomes, self.elapsed, rows["limit"], _HALF)[:, 0]
            self.predicted = np.where(rows["learns"], median * rows["full_rate"], self.predicted)

    @cached_property
    def whole_runs(self) -> Floats:
        rows = self.present.rows
        return expected_totals(self.predicted / rows["full_rate"], self.elapsed, rows["limit"])

    @cached_property
    def debts(self) -> Floats:
        return owed(self.present.rows, self.present.now, self.present.ledger.startup)

    @cached_property
    def left(self) -> Floats:
        """Seconds of running."""
        return self.whole_runs - self.elapsed + self.debts

    @cached_property
    def undisturbed(self) -> Outlook:
        """If no job arrives."""
        return self.plays.look_ahead(self.predicted)

    def certain_delays(self, places: Ints) -> Floats:
        """Those that jobs which wait already will cause, by preempting these."""
        played = self.undisturbed
        delays = played.remaining[places] - played.wait[places] - self.left[places]
        return np.where(self.requeued[places], np.maximum(delays, 0), 0)


def _run_outcomes(present: Present, learned: Learned) -> Floats:
    rows, ended = present.rows, present.ended
    others = present.places_of(np.array([each.job.id for each in present.alternatives], np.int64))
    own, outcomes = rows["gpus"] > 0, np.empty((len(rows), NEIGHBOURS))
    own[others] = False
    outcomes[own] = learned.run_outcomes(rows["entry"][own], rows["id"][own], ended)
    if present.newcomer and present.alternatives:
        first = outcomes[rows["id"] == present.newcomer.id][0]
        user = rows["entry"]["user"][present.drafts][0]
        earlier = rows["entry"][own & ~present.drafts & (rows["entry"]["user"] == user)]
        for place, (_, slower) in zip(others.tolist(), present.alternatives, strict=True):
            if slower:
                # The record tells how long jobs of a width run, not how long the same work takes.
                outcomes[place] = np.minimum(first * slower, rows["limit"][place] + LIMIT_GRACE)
            else:
                jobs = np.concatenate([earlier, rows["entry"][[place]]])
                outcomes[place] = learned.outcomes_of_last(jobs, ended)
    stated = ~rows["learns"]
    outcomes[stated] = (rows["predicted"] / rows["full_rate"])[stated, None]
    return outcomes
