"""How a job's progress is counted, on live clusters and in the kernels, which compile this."""

from typing import Any, TypeVar

import numpy as np

Amount = TypeVar("Amount", float, np.ndarray[Any, Any])


def settled(done: Amount, debt: Amount, worked: Amount) -> tuple[Amount, Amount]:
    """The useful work and the restart debt after `worked` more work. Debt is paid first."""
    paid = np.minimum(worked, debt)
    return done + (worked - paid), debt - paid


def checkpointed(done: float, chunk: float) -> float:
    """How much of `done` survives a preemption, with a checkpoint every `chunk`; 0 loses none."""
    return done if chunk == 0 else min(done, float(np.floor(done / chunk + 1e-9)) * chunk)
