"""Compiling before a clock starts."""

from queuetune.simulator.loading import load_scheduler
from queuetune.simulator.model.settings import Settings


def load_pool_kernels():
    for mode in ("elastic", "gang"):
        load_scheduler(Settings(gpus=1, mode=mode), baselines=True)
