"""Scores the promises, and notices when they are worse than the study predicted."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice

import numpy as np

from queuetune.base.words import counted
from queuetune.scheduler.cluster import Cluster
from queuetune.scheduler.job import Job, Promise
from queuetune.scheduler.views import Accuracy, ScoredJob, StartScore, StartScores, WaitGroup
from queuetune.simulator.analysis.accuracy import (
    typical_error,
    wait_classes,
    width,
    width_words,
    within_2x,
)
from queuetune.simulator.wording import format_duration, format_metric

SCORED_JOBS = 500
MIN_JOBS_FOR_DRIFT = 30
_DRIFT_JOBS = 200
_BATCHES = 10
_T_95 = 1.833  # Student's t, one-sided, for ten batches.
# A study's own searched and held-out figures often differ by this much.
_TOLERATED_FACTOR = 1.5
_TOLERATED_POINTS = 1.0


def accuracy(cluster: Cluster) -> Accuracy:
    promised = ((job, job.state.promise) for job in reversed(cluster.ledger.jobs.values()))
    latest = list(islice(((job, promise) for job, promise in promised if promise), SCORED_JOBS))
    latest.reverse()
    scored = [
        ScoredJob(
            id=job.id,
            name=job.spec.name,
            queue=job.state.queue_name,
            submitted=job.spec.submitted,
            promised_finish=promise.finish,
            promised_p90_finish=promise.p90_finish,
            finish=job.state.ended or 0,
        )
        for job, promise in latest
    ]
    expectation = cluster.spec.expectation
    error = coverage = close = typical = wide = None
    drifted, message = False, "No job that was promised a time has run to its end yet."
    if scored:
        error = float(np.mean([job.prederr or 0 for job, _ in latest]))
        coverage = sum(job.finish <= job.promised_p90_finish for job in scored) / len(scored)
        jobs = "1 finished job" if len(scored) == 1 else f"the last {len(scored):,} finished jobs"
        actual = np.array([job.finish - job.submitted for job in scored])
        predicted = np.array([job.promised_finish - job.submitted for job in scored])
        close = float(within_2x(actual, predicted).mean())
        typical = typical_error(actual, predicted)
        wide = width(actual, np.array([job.promised_p90_finish - job.submitted for job in scored]))
        message = (
            f"For {jobs}, the typical error was {format_duration(typical)}, and {coverage:.0%} met "
            f"their 90% time. {width_words(wide)}"
        )
    if expectation and expectation.prederr is not None:
        epoch = cluster.spec.epoch
        errors = [job.prederr or 0.0 for job, x in latest if x.epoch == epoch][-_DRIFT_JOBS:]
        drifted = _exceeds(errors, expectation.prederr * _TOLERATED_FACTOR + _TOLERATED_POINTS)
        message += (
            f" Study {expectation.study} predicted an average error of "
            f"{format_metric('prederr', expectation.prederr)}."
        )
        if drifted:
            message += (
                f" The error has drifted to {format_metric('prederr', float(np.mean(errors)))}. "
                f"Search again on the finished jobs with: queuetune retune {cluster.name}"
            )
        elif len(errors) < MIN_JOBS_FOR_DRIFT:
            message += " Too few jobs have finished under this configuration to compare."
    return Accuracy(
        scored=len(scored),
        avg_prederr=error,
        p90_coverage=coverage,
        within_2x=close,
        typical_error=typical,
        expected_prederr=expectation.prederr if expectation else None,
        drifted=drifted,
        message=message,
        jobs=tuple(scored),
        starts=_score_starts(cluster),
        p90_width=wide,
        by_predicted_wait=tuple(_by_predicted_wait(latest)),
    )


def _by_predicted_wait(promised: Sequence[tuple[Job, Promise]]) -> Iterator[WaitGroup]:
    """The promises that the first release stored have no start, and are in no group."""
    times = [
        (job.spec.submitted, promise.start, promise.p90_finish, job.state.ended or 0)
        for job, promise in promised
        if promise.start is not None
    ]
    submitted, start, p90, finish = np.reshape(times, (-1, 4)).T
    classes, labels = wait_classes(start - submitted)
    for at in np.unique(classes):
        own = classes == at
        yield WaitGroup(
            label=labels[at],
            jobs=int(own.sum()),
            p90_coverage=float(np.mean(finish[own] <= p90[own])),
            p90_width=width((finish - submitted)[own], (p90 - submitted)[own]),
        )


def _exceeds(errors: list[float], bound: float) -> bool:
    """Whether the mean is above the bound with 95% confidence.

    Neighbouring jobs err together, so the spread is that of batches. Capping the errors keeps
    one wild job from hiding, in that spread, a shift of all the others.
    """
    if len(errors) < MIN_JOBS_FOR_DRIFT:
        return False
    batches = np.array_split(np.minimum(errors, 20 * bound), _BATCHES)
    means = np.array([batch.mean() for batch in batches])
    return bool(means.mean() - _T_95 * means.std(ddof=1) / np.sqrt(_BATCHES) > bound)


def _score_starts(cluster: Cluster) -> StartScores | None:
    """Over the running and the remembered jobs for which the scheduler ever named a start."""
    waits = [
        (job.state.started - pair.at, pair.ours - pair.at, pair.theirs - pair.at)
        for job in chain(cluster.ledger.jobs.values(), cluster.engaged.values())
        if (pair := job.state.start_pair) and job.state.started is not None
    ]
    if not waits:
        return None
    actual, *predicted = np.maximum(waits, 0).T
    ours, theirs = (
        StartScore(within_2x=within_2x(actual, x).mean(), typical_error=typical_error(actual, x))
        for x in predicted
    )
    rival = "squeue --start" if cluster.spec.watched == "slurm" else cluster.spec.scheduler_name
    jobs = counted(len(waits), "job")
    own, other = (format_duration(round(score.typical_error)) for score in (ours, theirs))
    message = f"Waits of {jobs}: queuetune was typically off by {own}, and {rival} by {other}."
    return StartScores(jobs=len(waits), ours=ours, scheduler=theirs, message=message)
