"""A cluster's finished jobs, as a workload to search on."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from queuetune.scheduler.cluster_spec import ClusterSpec, Source
from queuetune.scheduler.job import Job
from queuetune.simulator.model.names import Estimates
from queuetune.simulator.model.settings import MAX_SECONDS, Settings
from queuetune.simulator.model.workload import Workload

_NEGLIGIBLE_ERROR = 0.01
_MAX_SIGMA = 5.0
_MAX_DRAW = 10.0


def as_workload(
    spec: ClusterSpec, jobs: Sequence[Job], startup: float
) -> tuple[Workload, Settings]:
    """True run times, with the errors that the jobs' own estimates had."""
    durations = np.array([job.duration for job in jobs])
    errors = np.log(np.array([_stated_duration(job) for job in jobs], float) / durations)
    stated = np.isfinite(errors)
    sigma = min(float(np.sqrt(np.mean(errors[stated] ** 2))), _MAX_SIGMA) if stated.any() else 0.0
    noisy = sigma > _NEGLIGIBLE_ERROR

    def estimates(source: Source, otherwise: Estimates) -> Estimates:
        if source != "stated":
            return cast(Estimates, source)
        if stated.mean() < 0.5:
            return otherwise
        return "noisy" if noisy else "exact"

    workload = Workload.from_columns(
        [job.state.released for job in jobs],  # type: ignore[arg-type]
        [job.spec.gpus for job in jobs],
        duration=np.minimum(durations + startup, MAX_SECONDS),
        job_id=[str(job.spec.key if job.state.watched else job.id) for job in jobs],
        time_limit=np.array([job.spec.time_limit for job in jobs], float),
        recorded_start=np.array([job.state.started for job in jobs], float),
        # With these draws, noisy estimates are the very ones that were submitted.
        noise=np.clip(errors / sigma, -_MAX_DRAW, _MAX_DRAW) if noisy else None,
        model=[job.spec.model for job in jobs],
        user=[job.spec.user for job in jobs],
        name=[job.spec.name for job in jobs],
        speedups=spec.curves,
        nodes=np.array([job.spec.nodes for job in jobs], float),
        priority=np.array([job.state.priority for job in jobs], float),
        account=[job.spec.account for job in jobs],
        qos=[job.spec.qos for job in jobs],
        partition=[job.spec.partition for job in jobs],
        gpu_type=[job.spec.gpu_type for job in jobs],
    )
    settings = spec.settings.replace(
        estimates=estimates(spec.estimates, "limit"),
        predict_on=estimates(spec.predict_on, "history"),
        restart_cost=min(spec.restart_cost + startup, MAX_SECONDS),
        too_wide="drop",
        **({"sigma": sigma, "noise_model": "median"} if noisy else {}),
    )
    return workload, settings


def _stated_duration(job: Job) -> float | None:
    return job.spec.duration or (job.spec.work and job.spec.work / job.state.full_speedup)
