"""Scores our predicted starts beside the scheduler's own."""

from itertools import chain

import numpy as np

from queuetune.base.arrays import Floats
from queuetune.scheduler.cluster import Cluster
from queuetune.scheduler.views import StartScore, StartScores
from queuetune.simulator.analysis.accuracy import typical_error, within_2x
from queuetune.simulator.wording import format_duration


def score_starts(cluster: Cluster) -> StartScores | None:
    """Over the running and the remembered jobs for which the scheduler ever named a start."""
    waits = [
        (job.state.started - pair.at, pair.ours - pair.at, pair.theirs - pair.at)
        for job in chain(cluster.ledger.jobs.values(), cluster.engaged.values())
        if (pair := job.state.start_pair) and job.state.started is not None
    ]
    if not waits:
        return None
    actual, *predicted = np.maximum(waits, 0).T
    ours, theirs = (_score(actual, one) for one in predicted)
    rival = "squeue --start" if cluster.spec.watched == "slurm" else cluster.spec.scheduler_name
    jobs = "1 job" if len(waits) == 1 else f"{len(waits):,} jobs"
    message = f"Waits of {jobs}: queuetune had {_words(ours)}; {rival} had {_words(theirs)}."
    return StartScores(jobs=len(waits), ours=ours, scheduler=theirs, message=message)


def _score(actual: Floats, predicted: Floats) -> StartScore:
    return StartScore(
        within_2x=float(within_2x(actual, predicted).mean()),
        typical_error=typical_error(actual, predicted),
    )


def _words(score: StartScore) -> str:
    error = format_duration(round(score.typical_error))
    return f"{score.within_2x:.0%} within 2×, typically off by {error}"
