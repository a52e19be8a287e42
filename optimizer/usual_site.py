"""When a study fits a site without being asked to."""

import numpy as np

from queuetune.optimizer.site_fit.record import FEWEST_JOBS, fitted_part
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.workload import Workload

# A fit learns from the earlier half of the jobs, and is checked on the others.
_STARTS_TO_FIT = 200


def fits_by_default(jobs: Workload, settings: Settings) -> bool:
    """Gains over one pool are mostly gains that the cluster's own rules give already."""
    if settings.scheduler or settings.in_force or settings.resolved(jobs).mode != "gang":
        return False
    started = np.isfinite(jobs.gpu_jobs.recorded_start).sum()
    rows, _ = fitted_part(jobs, settings.gpus)
    return len(rows) >= FEWEST_JOBS and bool(started >= _STARTS_TO_FIT)
