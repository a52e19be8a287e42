"""Built-in speed-up curves: five families from one model of data-parallel training."""

import numpy as np

from queuetune.base.arrays import Floats
from queuetune.simulator.model.speedups import Speedups

_WIDEST = 64
_GPUS_PER_NODE = 8

# As fractions of a step on one GPU: the part that stays serial, and one all-reduce in a node.
_FAMILIES = {
    "language": (0.001, 0.002),
    "vision": (0.008, 0.010),
    "speech": (0.030, 0.030),
    "recommender": (0.100, 0.080),
    "reinforcement": (0.450, 0.050),
}


def builtin_speedups() -> Speedups:
    """Synthetic curves up to 64 GPUs, from nearly linear (language) to nearly flat."""
    return Speedups({name: _curve(*costs).tolist() for name, costs in _FAMILIES.items()})


def _curve(serial: float, exchange: float) -> Floats:
    gpus = np.arange(1, _WIDEST + 1)
    nodes = np.ceil(gpus / _GPUS_PER_NODE)
    ring = 2 * (gpus - 1) / gpus + (nodes - 1) / nodes
    step = serial + (1 - serial) / gpus + exchange * ring
    # A job leaves a GPU unused rather than run slower with it.
    return np.maximum.accumulate(np.round(1 / step, 4))
