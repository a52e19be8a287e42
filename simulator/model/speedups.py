"""Demand functions: how much faster a model trains on more GPUs."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from queuetune.base.arrays import Floats, Texts
from queuetune.base.errors import InputError


class Speedups(Mapping[str, tuple[float, ...]]):
    """Each model's speed-up on 1, 2, 3 … GPUs.

    A curve starts at 1, is linear between whole widths and stays level past its last point.
    A model with no curve scales linearly.
    """

    def __init__(self, curves: Mapping[str, Sequence[float]] | None = None) -> None:
        self._curves = {model: tuple(map(float, curve)) for model, curve in (curves or {}).items()}
        for model, curve in self._curves.items():
            if not curve or not math.isclose(curve[0], 1):
                raise InputError(f"The speed-up of {model!r} on one GPU must be 1.")
            if not all(1e-6 <= speedup <= 1e9 for speedup in curve):
                raise InputError(f"The speed-ups of {model!r} must lie between 1e-6 and 1e9.")

    def __getitem__(self, model: str) -> tuple[float, ...]:
        return self._curves[model]

    def __iter__(self) -> Iterator[str]:
        return iter(self._curves)

    def __len__(self) -> int:
        return len(self._curves)

    def at(self, models: Texts, gpus: Floats) -> Floats:
        """The speed-up of each model on its number of GPUs. On none, it is 1."""
        speedups = np.array(gpus, dtype=np.float64)
        for model, curve in self._curves.items():
            rows = models == model
            speedups[rows] = np.interp(gpus[rows], np.arange(len(curve) + 1), (0.0, *curve))
        return np.where(gpus > 0, speedups, 1.0)
