"""The width mixes that studies of estimate error and restart cost use."""

import numpy as np

from queuetune.base.errors import InputError
from queuetune.simulator.model.job_fields import MIN_SECONDS
from queuetune.simulator.model.workload import Workload
from queuetune.traces.names import Preset

_DEFAULT_RARE_SHARE = 0.0005


def width_shares(preset: Preset, rare_share: float | None) -> dict[int, float]:
    """The probability of each width, narrowest first."""
    if preset == "small":
        return {1: 0.50, 2: 0.20, 4: 0.15, 8: 0.10, 16: 0.04, 32: 0.01}
    if preset == "gang":
        return {8: 0.10, 16: 0.20, 32: 0.30, 64: 0.40}
    if preset == "geometric":
        return _geometric(7, 1.0)
    share = _DEFAULT_RARE_SHARE if rare_share is None else rare_share
    return {**_geometric(6, 1 - share), 64: share}


def poisson_mix(
    random: np.random.Generator, shares: dict[int, float], jobs: int, gpus: int, load: float
) -> Workload:
    """Poisson arrivals, and exponential run times of mean 1 whatever the width."""
    widest = max(width for width, share in shares.items() if share > 0)
    if widest > gpus:
        raise InputError(f"This preset has jobs of {widest} GPUs, so it needs --gpus {widest}+.")
    rate = load * gpus / sum(width * share for width, share in shares.items())
    # Published figures depend on the order of these four draws.
    gaps = random.exponential(1 / rate, jobs)
    widths = random.choice(list(shares), jobs, p=list(shares.values()))
    durations = np.maximum(random.exponential(1.0, jobs), MIN_SECONDS)
    noise = random.standard_normal(jobs)
    return Workload.from_columns(np.cumsum(gaps), widths, duration=durations, noise=noise)


def _geometric(widths: int, total: float) -> dict[int, float]:
    weights = [0.4**power for power in range(widths)]
    return {2**power: total * weight / sum(weights) for power, weight in enumerate(weights)}
