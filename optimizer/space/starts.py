"""The configurations that a search begins with."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from queuetune.base.arrays import Floats, Ints
from queuetune.optimizer.space.drafts import POINTS_RANGE, Draft, Rule, Space
from queuetune.simulator.model.config import Config

_CLUSTERED_JOBS, _PAPER_JOBS = 300, 5_000
_RUNGS = (1, 2, 2, 3, 3, 4)


def one_queue_configs(space: Space) -> list[Config]:
    """FIFO in elastic mode; FCFS and EASY in gang mode; on a site, what it runs today."""
    drafts = [Draft([Rule(1)], backfill="none"), Draft([Rule(1)], backfill="all")]
    return list(dict.fromkeys(map(space.build, drafts)))


def ladder_configs(space: Space, count: int, rng: np.random.Generator) -> list[Config]:
    """A few queues by size alone, which is what most points of a front are."""
    return _configs(space, _ladder_drafts(space, rng), count, rng)


def varied_configs(space: Space, count: int, rng: np.random.Generator) -> list[Config]:
    """The paper's family, k-means clusters and ladders, taking turns."""
    sources = (_paper_drafts(space, rng), _kmeans_drafts(space, rng), _ladder_drafts(space, rng))
    drafts = (draft for turn in zip(*sources, strict=True) for draft in turn)
    return _configs(space, drafts, count, rng)


def paper_rules(sizes: Floats, variation: float, decay: float, max_queues: int) -> list[Rule]:
    """The PCS paper's family, on sorted sizes.

    A queue closes when its squared coefficient of variation passes `variation`, and queue `i`
    has the weight `exp(-i * decay)`.
    """
    bounds: list[float] = []
    while len(bounds) < max_queues - 1:
        counts = np.arange(1, len(sizes) + 1)
        passed = np.cumsum(sizes**2) * counts / np.cumsum(sizes) ** 2 - 1 > variation
        if not passed.any():
            break
        first = max(int(passed.argmax()), 1)
        bounds.append(float(sizes[first - 1]))
        sizes = sizes[first:]
    return [Rule(math.exp(-i * decay), bound) for i, bound in enumerate([*bounds, math.inf])]


def _spaced_rows(space: Space, most: int) -> Ints:
    return np.linspace(0, len(space.sizes) - 1, min(len(space.sizes), most)).astype(np.int64)


def _configs(
    space: Space, drafts: Iterator[Draft], count: int, rng: np.random.Generator
) -> list[Config]:
    if not len(space.sizes):
        return []
    pairs = zip(islice(drafts, count), _points(5, rng), strict=False)
    return list(dict.fromkeys(space.build(_with_settings(space, *pair)) for pair in pairs))


def _points(dimensions: int, rng: np.random.Generator) -> Iterator[list[float]]:
    while True:
        yield rng.random(dimensions).tolist()


def _paper_drafts(space: Space, rng: np.random.Generator) -> Iterator[Draft]:
    sizes = space.sizes[_spaced_rows(space, _PAPER_JOBS)]
    widest = max(float(sizes.var() / sizes.mean() ** 2), 0.2)
    for variation, steepness in _points(2, rng):
        rules = paper_rules(sizes, widest * 0.02**variation, 0, space.max_queues)
        yield _weighted(space, rules, steepness)


def _kmeans_drafts(space: Space, rng: np.random.Generator) -> Iterator[Draft]:
    """One queue for each cluster of size, width and scaling: the box that holds its jobs."""
    from scipy.cluster.vq import kmeans2  # Loading it would delay the first evaluations.

    rows = _spaced_rows(space, _CLUSTERED_JOBS)
    sizes, gpus, scaling = space.sizes[rows], space.gpus[rows], space.scaling[rows]
    features = np.column_stack([np.log(sizes), np.log(gpus), scaling])
    features /= np.maximum(features.std(axis=0), 1e-9)
    usable = np.array([1, bool(space.widths), bool(space.scalings)])
    for count, by_width, by_scaling, steepness in _points(4, rng):
        points = features * usable * [1, by_width, by_scaling]
        distinct = np.unique(points, axis=0)
        clusters = min(2 + int(count * (space.max_queues - 1)), len(distinct))
        with warnings.catch_warnings(action="ignore"):  # An empty cluster does no harm.
            _, labels = kmeans2(points, rng.choice(distinct, clusters, False), minit="matrix")
        boxes = [
            Rule(1, sizes[own].max(), gpus[own].max(), scaling[own].min() * 0.99)
            for own in (labels == label for label in np.unique(labels))
        ]
        for box in boxes:
            box.max_gpus = box.max_gpus if box.max_gpus < gpus.max() else math.inf
            box.min_scaling = box.min_scaling if box.min_scaling > scaling.min() else 0.0
        yield _weighted(space, sorted(boxes, key=lambda box: box.max_size), steepness)


def _ladder_drafts(space: Space, rng: np.random.Generator) -> Iterator[Draft]:
    """The last queue gets some share of the work, and the bounds below fall by equal factors."""
    work = np.cumsum(space.sizes)
    for count, top, fall, by_jobs, steepness in _points(5, rng):
        rungs = min(_RUNGS[int(count * len(_RUNGS))], space.max_queues - 1)
        # A lone bound may instead let the many small jobs go first, which hold hardly any work.
        if rungs == 1 and by_jobs < 0.5:
            highest = space.sizes[int(top * len(work))]
        else:
            highest = space.sizes[np.searchsorted(work, (0.15 + 0.8 * top) * work[-1])]
        step = math.exp((1.5 + 4 * fall) * 2 / max(rungs, 2))
        rules = [Rule(1, float(highest) / step**rung) for rung in reversed(range(rungs))]
        yield _weighted(space, [*rules, Rule(1)], steepness)


def _weighted(space: Space, rules: list[Rule], steepness: float) -> Draft:
    """Weights that fall evenly: most often down to the least share allowed."""
    ratio = space.min_share ** (min(3 * steepness, 1) / max(len(rules) - 1, 1))
    return Draft([replace(rule, weight=ratio**index) for index, rule in enumerate(rules)])


def _with_settings(space: Space, draft: Draft, point: list[float]) -> Draft:
    floor, step, backfill, reclaim, mapping = point
    draft.min_efficiency, draft.efficiency_step = floor, 0.05 + 0.5 * step
    draft.slurm_mapping = space.slurm_mappings[int(mapping * len(space.slurm_mappings))]
    draft.backfill = space.backfills[int(backfill * len(space.backfills))]
    draft.reclaim = reclaim < 0.5
    # No site has an efficiency floor, so its coordinate is free.
    draft.points = space.site_points * POINTS_RANGE ** (1.5 * floor - 1)
    return draft
