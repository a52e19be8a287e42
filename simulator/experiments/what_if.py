"""The same workload with one thing changed: estimate error, restart cost, load or cluster size."""

from dataclasses import replace

import numpy as np

from queuetune.base.errors import InputError
from queuetune.simulator.experiments.resizing import resized
from queuetune.simulator.model.names import Factor
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.workload import Workload

FACTOR_LABELS: dict[Factor, str] = {
    "sigma": "estimate error (sigma)",
    "restart-cost": "restart cost (seconds)",
    "load": "offered load",
    "gpus": "cluster size (GPUs)",
}


def usual_values(factor: Factor, workload: Workload, settings: Settings) -> list[float]:
    """A range that brackets what real clusters see."""
    match factor:
        case "sigma":
            return [0, 0.5, 1, 2]
        case "restart-cost":
            # What a restart does to a cluster depends on its length beside the mean job's.
            mean = workload.foreground.duration.mean()
            return [float(f"{part * mean:.2g}") for part in (0, 0.002, 0.01, 0.05, 0.2)]
        case "load":
            return [0.5, 0.7, 0.85, 0.95]
        case "gpus" if settings.site:
            return sorted(
                {float(resized(settings.site, by).total_gpus) for by in (1, 1.25, 1.5, 2)}
            )
        case "gpus":
            refuses_wide = settings.mode == "gang" and settings.too_wide == "error"
            least = np.ceil(workload.gpus.max()) if refuses_wide else 1
            sizes = np.round(settings.gpus * np.array([0.75, 1, 1.25, 1.5, 2]))
            return [float(size) for size in np.unique(np.maximum(sizes, least))]


def vary(
    factor: Factor, value: float, workload: Workload, settings: Settings
) -> tuple[Workload, Settings]:
    match factor:
        case "sigma":
            return workload, settings.replace(estimates="noisy", predict_on="noisy", sigma=value)
        case "restart-cost":
            return workload, settings.replace(restart_cost=value)
        case "load":
            return _at_load(workload, settings.gpus, value), settings
        case "gpus" if settings.site:
            site = resized(
                settings.site, settings.replace(site=None, gpus=value).gpus / settings.gpus
            )
            return workload, settings.replace(gpus=None, site=site)
        case "gpus":
            return workload, settings.replace(gpus=value)


def _at_load(workload: Workload, gpus: int, load: float) -> Workload:
    """The same jobs, with the gaps between arrivals stretched or shrunk."""
    present = workload.offered_load(gpus)
    if present is None:
        raise InputError("All jobs arrive at once, so there is no load to sweep.")
    if not 0.001 <= load <= 100:
        raise InputError(f"A load is from 0.001 to 100, where 1 fills the cluster; not {load:g}.")
    first = workload.submit_time[0]
    return replace(workload, submit_time=first + (workload.submit_time - first) * present / load)
