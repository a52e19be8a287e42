"""Seeded synthetic workloads."""

from dataclasses import replace

import numpy as np
from pydantic import Field

from queuetune.base.errors import InputError
from queuetune.base.value import Value
from queuetune.simulator.model.names import MAX_GPUS
from queuetune.simulator.model.workload import Workload
from queuetune.traces.files.input_limits import MAX_ROWS
from queuetune.traces.names import Preset
from queuetune.traces.synthetic import mixes, projects


class _Recipe(Value):
    preset: Preset
    jobs: int | None = Field(ge=1, le=MAX_ROWS)
    gpus: int = Field(ge=1, le=MAX_GPUS)
    load: float = Field(ge=0.001, le=100)
    seed: int = Field(ge=0)
    p: float | None = Field(ge=0, le=1)


def generate(
    preset: Preset = "training",
    *,
    jobs: int | None = None,
    gpus: int = 64,
    load: float = 0.85,
    seed: int = 0,
    p: float | None = None,
    limits: bool = False,
) -> Workload:
    """A workload that asks for `load` of a cluster of `gpus`. A seed always gives the same one.

    `training` and `sweeps` have 1,000 jobs by default, with users, names and built-in curves;
    `limits` adds requested time limits. The other presets have 30,000 rigid jobs of mean length
    1 s. `p` is the share of 64-GPU jobs in `rare`.
    """
    _Recipe.parse(
        {"preset": preset, "jobs": jobs, "gpus": gpus, "load": load, "seed": seed, "p": p}
    )
    if p is not None and preset != "rare":
        raise InputError("p is the share of 64-GPU jobs in the rare preset; choose that preset.")
    random = np.random.default_rng(seed)
    if preset in ("training", "sweeps"):
        draw = projects.training if preset == "training" else projects.sweeps
        workload = draw(random, jobs or 1_000, gpus, load)
        return workload if limits else replace(workload, time_limit=np.full(len(workload), np.nan))
    if limits:
        raise InputError("Only the training and sweeps presets have time limits.")
    return mixes.poisson_mix(random, mixes.width_shares(preset, p), jobs or 30_000, gpus, load)
