"""Lifelike workloads: users who run their projects again and again."""

from dataclasses import dataclass

import numpy as np

from queuetune.base.arrays import Floats, Ints
from queuetune.simulator.model.workload import Workload
from queuetune.traces.synthetic.curves import builtin_speedups

_MINUTE, _HOUR = 60, 3600
_ROUND_LIMITS = _HOUR * np.array([0.25, 0.5, 1, 2, 4, 8, 12, 24, 48, 72, 120, 168])
_JOBS_PER_PROJECT = 12
_TRIALS_PER_SWEEP = 24
_CRASH_SHARE = 0.08


@dataclass(frozen=True)
class _Kind:
    name: str
    share: float
    median_seconds: float
    widths: tuple[int, ...]
    batch: int = 1
    """How many runs a user submits at once."""


_KINDS = (
    _Kind("debug", 0.18, 6 * _MINUTE, (1, 1, 1, 2)),
    _Kind("eval", 0.24, 40 * _MINUTE, (1, 2, 4), batch=8),
    _Kind("finetune", 0.36, 2 * _HOUR, (1, 2, 4, 4), batch=8),
    _Kind("train", 0.20, 6 * _HOUR, (2, 4, 4, 8), batch=6),
    _Kind("pretrain", 0.02, 8 * _HOUR, (16, 16, 32)),
)
_TRIAL = _Kind("sweep", 1.0, 30 * _MINUTE, (1,))


def training(random: np.random.Generator, jobs: int, gpus: int, load: float) -> Workload:
    """Heavy-tailed: most jobs are short and narrow, and a few hold most of the GPU time."""
    count = max(1, jobs // _JOBS_PER_PROJECT)
    kinds = _spread_kinds(count)
    projects = _draw_projects(random, kinds, gpus)
    runs = 1 + random.multinomial(jobs - count, np.full(count, 1 / count))
    moments = [_in_batches(random, *project) for project in zip(kinds, runs, strict=True)]
    project = np.repeat(np.arange(count), runs)
    return _draw_runs(
        random, projects, project, np.concatenate(moments), gpus * load, spread=0.3, rhythm=0.9
    )


def sweeps(random: np.random.Generator, jobs: int, gpus: int, load: float) -> Workload:
    """Bursts of one-GPU trials, among a few training jobs."""
    trials = jobs - jobs // 10
    sweep_count = max(1, trials // _TRIALS_PER_SWEEP)
    kinds = [_TRIAL] * sweep_count + _spread_kinds(max(1, jobs // 40))
    projects = _draw_projects(random, kinds, gpus)
    sweep = random.choice(sweep_count, trials, p=random.dirichlet(np.full(sweep_count, 1.5)))
    other = random.integers(sweep_count, len(kinds), size=jobs - trials)
    moments = np.concatenate([random.random(sweep_count)[sweep], random.random(len(other))])
    return _draw_runs(
        random, projects, np.concatenate([sweep, other]), moments, gpus * load, spread=0.6
    )


def _in_batches(random: np.random.Generator, kind: _Kind, runs: int) -> Floats:
    """One batch in each equal stretch of time, so that early and late weeks are about as busy."""
    batches = -(-runs // kind.batch)
    moments = (np.arange(batches) + random.random(batches)) / batches
    return moments[np.arange(runs) % batches]


def _by_day(moments: Floats, span: float, rhythm: float) -> Floats:
    """Crowd the moments into the daytime, and leave the first and the last in place."""
    turn = 2 * np.pi * max(1, round(span / (24 * _HOUR)))
    return moments - rhythm * np.sin(turn * moments) / turn


def _spread_kinds(count: int) -> list[_Kind]:
    """Each kind in its exact share, so that no seed lacks the rare large projects."""
    edges = np.cumsum([kind.share for kind in _KINDS])
    return [_KINDS[index] for index in np.searchsorted(edges, (np.arange(count) + 0.5) / count)]


def _draw_projects(random: np.random.Generator, kinds: list[_Kind], gpus: int) -> Workload:
    """A typical run of each. All runs of a project share its user, name, model and width."""
    count = len(kinds)
    activity = 1 / np.arange(1, 2 * np.sqrt(count) + 1)
    users = random.choice(len(activity), count, p=activity / activity.sum())
    widths = np.minimum([random.choice(kind.widths) for kind in kinds], max(1, gpus // 2))
    # The families run from best scaling to worst, and nobody runs the worst ones wide.
    families = np.array(list(builtin_speedups()), dtype=object)
    models = families[random.integers(len(families) - (widths > 4) - (widths > 16))]
    names = [f"{kind.name}-{models[index]}-{index + 1}" for index, kind in enumerate(kinds)]
    medians = np.array([kind.median_seconds for kind in kinds])
    return Workload.from_columns(
        np.zeros(count),
        widths,
        duration=medians * random.lognormal(0, 0.6, count),
        user=[f"user{user + 1:02}" for user in users],
        name=names,
        model=models,
    )


def _draw_runs(
    random: np.random.Generator,
    projects: Workload,
    project: Ints,
    moments: Floats,
    busy_gpus: float,
    *,
    spread: float,
    rhythm: float = 0.0,
) -> Workload:
    """`moments` run from 0 to 1, and are stretched until the jobs keep `busy_gpus` busy.

    `spread` is that of a project's log run times; `rhythm`, from 0 to 1, that of a day's arrivals.
    """
    order = np.argsort(moments, kind="stable")
    project, moments = project[order], moments[order] - moments.min()
    jobs = len(project)
    padded = projects.duration * random.uniform(1.5, 5, len(projects))
    limits = _ROUND_LIMITS[np.searchsorted(_ROUND_LIMITS[:-1], padded)][project]
    durations = projects.duration[project] * random.lognormal(0, spread, jobs)
    durations *= np.where(random.random(jobs) < _CRASH_SHARE, random.uniform(0.02, 0.5, jobs), 1)
    durations = np.clip(np.round(durations), 10, limits)
    widths = projects.gpus[project]
    span = np.sum(widths * durations) / busy_gpus
    return Workload.from_columns(
        np.round(_by_day(moments / (moments[-1] or 1), span, rhythm) * span),
        widths,
        duration=durations,
        time_limit=limits,
        model=projects.model[project],
        user=projects.user[project],
        name=projects.name[project],
        speedups=builtin_speedups(),
    )
