"""Making a workload fit the cluster that it is simulated on."""

from dataclasses import replace

import numpy as np

from queuetune.base.errors import InputError
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.workload import Workload


def fit(workload: Workload, settings: Settings) -> tuple[Workload, list[str]]:
    """Deal with rigid jobs wider than the cluster, and say what was done."""
    wide = workload.gpus > settings.gpus
    if settings.mode == "elastic" or not wide.any():
        return workload, []
    count, widest = int(wide.sum()), int(np.argmax(workload.gpus))
    jobs = f"{count:,} job{'s' if count > 1 else ''} wider than the cluster"
    if settings.too_wide == "clip":
        gpus = np.minimum(workload.gpus, settings.gpus)
        speedup = workload.speedups.at(workload.model, gpus)
        duration = np.where(wide, workload.work / speedup, workload.duration)
        limit = np.where(
            wide, workload.time_limit * duration / workload.duration, workload.time_limit
        )
        clipped = replace(workload, gpus=gpus, duration=duration, time_limit=limit)
        return clipped, [f"Clipped {jobs} to {settings.gpus} GPUs; the same work takes longer."]
    if settings.too_wide == "drop" and not wide.all():
        return workload.take(~wide), [f"Dropped {jobs}."]
    remedy = "--too-wide clip" if wide.all() else "--too-wide drop or --too-wide clip"
    raise InputError(
        f"Job {workload.job_id[widest]!r} needs {workload.gpus[widest]:g} GPUs, but the cluster "
        f"has {settings.gpus}, so it could never start ({jobs} in all). "
        f"Raise --gpus, or use {remedy}."
    )
