"""What schedulers and predictions are told of each job's run time."""

import numpy as np

from queuetune.base.arrays import Floats
from queuetune.simulator.estimates.run_times import LEAST_EXAMPLES, learned_durations
from queuetune.simulator.model.names import Estimates
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.workload import Workload

_SOURCES = {
    "exact": "exact run times",
    "limit": "time limits",
    "history": "the same user's and job name's finished runs",
    "learned": "run times learned from earlier jobs",
}


def initial_estimates(
    source: Estimates, workload: Workload, settings: Settings, work: Floats, full_rate: Floats
) -> Floats:
    """In the kernel's units of work. History starts from the limit, and is learned in the run."""
    if source == "exact":
        return work
    if source == "learned":
        return learned_durations(workload) * full_rate
    if source != "noisy":
        return workload.time_limit * full_rate
    drawn = np.random.default_rng(settings.noise_seed).standard_normal(len(workload))
    noise = np.where(np.isnan(workload.noise), drawn, workload.noise)
    bias = settings.sigma**2 / 2 if settings.noise_model == "mean" else 0.0
    return work * np.exp(settings.sigma * noise - bias)


def describe_estimates(workload: Workload, settings: Settings) -> list[str]:
    """Notices that say what the scheduler and the predictions know."""
    noisy = f"{settings.noise_model}-unbiased noisy estimates (sigma {settings.sigma:g})"
    scheduling = _SOURCES.get(str(settings.estimates), noisy)
    predicting = _SOURCES.get(str(settings.predict_on), noisy)
    if scheduling == predicting:
        notices = [f"Scheduling and predicting on {scheduling}."]
    else:
        notices = [f"Scheduling on {scheduling}, and predicting on {predicting}."]
    unlimited = int(np.isnan(workload.time_limit).sum())
    if settings.estimates == "limit" and unlimited:
        notices.append(
            f"{unlimited:,} of {len(workload):,} jobs have no time limit. They go to the last "
            "queue, and are assumed to last as long as the median finished job."
        )
    learns = "history" in (settings.estimates, settings.predict_on)
    if learns and not (any(workload.user) or any(workload.name)):
        notices.append("The trace names no users or jobs, so history falls back on time limits.")
    if "learned" in (settings.estimates, settings.predict_on):
        notices.append(
            f"Until {LEAST_EXAMPLES} jobs have ended, time limits stand in for learned run times."
        )
    return notices
