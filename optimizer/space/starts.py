"""The configurations that a search begins with."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
from scipy.cluster.vq import kmeans2
from scipy.stats import qmc

from queuetune.base.arrays import Floats, Ints
from queuetune.optimizer.space.drafts import POINTS_RANGE, Draft, Rule, Space
from queuetune.simulator.model.config import Config

_CLUSTERED_JOBS, _PAPER_JOBS = 300, 5_000


def one_queue_configs(space: Space) -> list[Config]:
    """FIFO in elastic mode; FCFS and EASY in gang mode; on a site, what it runs today."""
    drafts = [Draft([Rule(1)], backfill="none"), Draft([Rule(1)], backfill="all")]
    return list(dict.fromkeys(map(space.build, drafts)))


def varied_configs(space: Space, count: int, rng: np.random.Generator) -> list[Config]:
    """The paper's family, k-means clusters and Sobol points, taking turns."""
    if not len(space.sizes):
        return []
    sources = (_paper_drafts(space, rng), _kmeans_drafts(space, rng), _sobol_drafts(space, rng))
    drafts = (draft for turn in zip(*sources, strict=True) for draft in turn)
    configs = [
        space.build(_with_settings(space, draft, point))
        for draft, point in zip(islice(drafts, count), _sobol(5, rng), strict=False)
    ]
    return list(dict.fromkeys(configs))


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


def _sobol(dimensions: int, rng: np.random.Generator) -> Iterator[list[float]]:
    sequence = qmc.Sobol(dimensions, seed=int(rng.integers(2**32)))
    while True:
        # Sobol points are balanced only in blocks that double the total.
        yield from sequence.random(sequence.num_generated or 16).tolist()


def _paper_drafts(space: Space, rng: np.random.Generator) -> Iterator[Draft]:
    sizes = space.sizes[_spaced_rows(space, _PAPER_JOBS)]
    widest = max(float(sizes.var() / sizes.mean() ** 2), 0.2)
    for variation, steepness in _sobol(2, rng):
        rules = paper_rules(sizes, widest * 0.02**variation, 0, space.max_queues)
        yield _weighted(space, rules, steepness)


def _kmeans_drafts(space: Space, rng: np.random.Generator) -> Iterator[Draft]:
    """One queue for each cluster of size, width and scaling: the box that holds its jobs."""
    rows = _spaced_rows(space, _CLUSTERED_JOBS)
    sizes, gpus, scaling = space.sizes[rows], space.gpus[rows], space.scaling[rows]
    features = np.column_stack([np.log(sizes), np.log(gpus), scaling])
    features /= np.maximum(features.std(axis=0), 1e-9)
    usable = np.array([1, bool(space.widths), bool(space.scalings)])
    for count, by_width, by_scaling, steepness in _sobol(4, rng):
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


def _sobol_drafts(space: Space, rng: np.random.Generator) -> Iterator[Draft]:
    """Size bounds spread between the small jobs and the largest."""
    low, high = np.quantile(space.sizes, [0.2, 1]).tolist()
    for count, steepness, *places in _sobol(space.max_queues + 1, rng):
        # Every further queue takes share from the others, so few queues get more tries.
        places = sorted(places[: 1 + int(count**2 * (space.max_queues - 1))])
        rules = [Rule(1, low * (high / low) ** place) for place in places]
        yield _weighted(space, [*rules, Rule(1)], steepness)


def _weighted(space: Space, rules: list[Rule], steepness: float) -> Draft:
    """Weights that fall evenly, at their steepest down to the least share allowed."""
    ratio = space.min_share ** (math.sqrt(steepness) / max(len(rules) - 1, 1))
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
