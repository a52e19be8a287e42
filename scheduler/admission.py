"""Checks a job against its cluster, estimates its work and gives it a queue."""

import math

from queuetune.base.errors import InputError
from queuetune.scheduler.cluster_spec import ClusterSpec, Source
from queuetune.scheduler.job import Demand, Job, JobRequest, JobSpec, JobState
from queuetune.scheduler.ledger import Ledger
from queuetune.scheduler.predictions.learning import Learned
from queuetune.simulator.estimates.assumptions import duration_from_history
from queuetune.simulator.model.admission import obstacle


def check_width(cluster: ClusterSpec, gpus: float) -> None:
    if cluster.mode == "gang" and gpus > cluster.gpus:
        raise InputError(
            f"A job of {gpus:g} GPUs could never start on this cluster of {cluster.gpus}. "
            "Ask for fewer."
        )
    if cluster.backend == "ray" and gpus != int(gpus):
        raise InputError(f"Jobs on Ray get whole GPUs. Ask for {math.ceil(gpus)}, not {gpus:g}.")


def check_amounts(cluster: ClusterSpec, job: Demand) -> None:
    """Refuse a job that its CPUs or memory would keep waiting for ever."""
    site = cluster.rules
    if not any(getattr(job, name) for name in site.counted):
        return
    asked = cluster.terms.request(job, ran=False)
    bare = asked._replace(shape=asked.shape._replace(cpus=0, memory=0))
    if (why := obstacle(site, asked)) and not obstacle(site, bare):
        raise InputError(f"This job could never start: {why}. Ask for less.")


def check_command(cluster: ClusterSpec, request: JobRequest) -> None:
    if cluster.backend == "ray" and not (request.command and request.command[0]):
        raise InputError("A job on a Ray cluster needs a command: a program and its arguments.")
    if cluster.backend == "advisory" and (request.command or request.resources):
        raise InputError(
            "This cluster is advisory and runs nothing. Leave out the command and the resources."
        )


def draft_job(cluster: ClusterSpec, ledger: Ledger, spec: JobSpec, learned: Learned | None) -> Job:
    """The job as it would join its queue now."""
    check_width(cluster, spec.gpus)
    speedup = cluster.speedup(spec.model, spec.gpus)
    full_rate = 1.0 if cluster.mode == "gang" else speedup
    stated = math.nan if spec.duration is None else spec.duration * full_rate
    if spec.work is not None:
        stated = spec.work / speedup if cluster.mode == "gang" else spec.work
    estimate = _work_from(cluster.estimates, spec, ledger, stated, full_rate, predicting=False)
    predicted = _work_from(cluster.predict_on, spec, ledger, stated, full_rate, predicting=True)
    state = JobState(
        phase="waiting",
        estimate=estimate or ledger.median_duration() * full_rate,
        predicted=predicted or ledger.median_duration() * full_rate,
        size=None,
        full_speedup=speedup,
        full_rate=full_rate,
        since=spec.submitted,
        released=spec.submitted,
    )
    job = Job(spec, state)
    if learned and spec.gpus and cluster.estimates == "learned":
        estimate = state.estimate = learned.estimate(job, ledger) * full_rate
    state.size = estimate and estimate * (spec.gpus if cluster.mode == "gang" else 1)
    route(cluster, job)
    if spec.gpus > (most := cluster.most_gpus(spec, state.size)):
        raise InputError(
            f"A job of {spec.gpus:g} GPUs could never start in queue {state.queue_name}, where "
            f"its caps allow at most {most:g}. Ask for fewer."
        )
    return job


def route(cluster: ClusterSpec, job: Job) -> None:
    job.state.queue = cluster.route(job.spec, job.state.size)
    job.state.queue_name = cluster.in_force.queues[job.state.queue].name


def _work_from(
    source: Source, job: Demand, ledger: Ledger, stated: float, rate: float, *, predicting: bool
) -> float | None:
    """The chosen source's figure, or the next best where the job lacks it."""
    limit = math.nan if job.time_limit is None else job.time_limit * rate
    latest, previous = ledger.last_durations(job.user, job.name)
    history = duration_from_history(latest * rate, previous * rate, limit)
    # Until a model is fitted, a limit is a safer guess than the last two runs.
    figures = {
        "stated": (stated, limit, history) if predicting else (stated, limit),
        "limit": (limit, stated),
        "history": (history, stated),
        "learned": (stated, limit, history) if predicting else (limit, stated, history),
    }[source]
    return next((figure for figure in figures if not math.isnan(figure)), None)
