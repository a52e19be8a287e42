"""Jobs that had not ended when the history was exported."""

import numpy as np

from queuetune.base.arrays import Flags, Floats
from queuetune.traces.jobs.job_rows import JobRows

LOST_END = "end was never recorded"
_LEAST_OVERRUN = 2.0
_GRACE_SECONDS = 86_400


def runaways(records: JobRows, duration: Floats, usable: Flags) -> Flags:
    """Those whose end was lost: they seem to run far longer past their limits than ended jobs do.

    Slurm calls them runaway jobs. They would hold their GPUs for the rest of the history.
    """
    limit = np.where(records.time_limit > 0, records.time_limit, np.nan)
    used = (duration / limit)[usable & records.ended & np.isfinite(limit)]
    overrun = max(np.quantile(used, 0.99) if len(used) else 0, _LEAST_OVERRUN)
    return np.asarray(~records.ended & (duration > overrun * limit + _GRACE_SECONDS))


def describe_running(running: Flags, gpu_seconds: Floats, scored: bool) -> str:
    jobs = f"Jobs that had not ended ({running.sum():,})"
    if scored:
        return f"{jobs} last only as long as they had run."
    return (
        f"{jobs} hold their GPUs for as long as they had run, but are not scored. They have "
        f"{gpu_seconds[running].sum() / gpu_seconds.sum():.0%} of the GPU time."
    )
