"""The configurations that a search begins with."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from queuetune.base.arrays import Floats, Ints
from queuetune.optimizer.space.drafts import Draft, Rule, Space
from queuetune.simulator.model.config import Config

_CLUSTERED_JOBS, _PAPER_JOBS = 300, 5_000
_KMEANS_ROUNDS = 6
_RUNGS = (1, 2, 2, 3, 3, 4)


def one_queue_configs(space: Space) -> list[Config]:
    """FIFO in elastic mode; FCFS and EASY in gang mode; on a site, what it runs today."""
    drafts = [Draft([Rule(1)], backfill="none"), Draft([Rule(1)], backfill="all")]
    return list(dict.fromkeys(map(space.build, drafts)))


def ladder_configs(space: Space, count: int, rng: np.random.Generator) -> list[Config]:
    """A few queues by size alone, which is what most points of a front are."""
    return _configs(space, _ladder_queues(space, rng), count, rng)


def varied_configs(space: Space, count: int, rng: np.random.Generator) -> list[Config]:
    """The paper's family, k-means clusters and ladders, taking turns."""
    sources = (_paper_queues(space, rng), _kmeans_queues(space, rng), _ladder_queues(space, rng))
    return _configs(space, chain.from_iterable(zip(*sources, strict=True)), count, rng)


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
    space: Space, queues: Iterator[list[Rule]], count: int, rng: np.random.Generator
) -> list[Config]:
    if not len(space.sizes):
        return []
    drafts = (_drafted(space, rules, rng) for rules in islice(queues, count))
    return list(dict.fromkeys(map(space.build, drafts)))


def _drafted(space: Space, rules: list[Rule], rng: np.random.Generator) -> Draft:
    units = {name: rng.uniform(*x.starts) for name, x in space.scalars.items() if x.starts}
    if "min_efficiency" in units:
        # Caps and overtaking both buy speed with predictability. It pays to do alike of each.
        overtaking = np.searchsorted(space.sizes, rules[0].max_size) / len(space.sizes)
        units["min_efficiency"] = float(np.clip(rng.normal(overtaking, 0.1), 0, 0.95))
    return Draft(rules, **{name: space.scalars[name].at(unit) for name, unit in units.items()})


def _points(dimensions: int, rng: np.random.Generator) -> Iterator[list[float]]:
    while True:
        yield rng.random(dimensions).tolist()


def _paper_queues(space: Space, rng: np.random.Generator) -> Iterator[list[Rule]]:
    sizes = space.sizes[_spaced_rows(space, _PAPER_JOBS)]
    widest = max(float(sizes.var() / sizes.mean() ** 2), 0.2)
    for variation, steepness in _points(2, rng):
        rules = paper_rules(sizes, widest * 0.02**variation, 0, space.max_queues)
        yield _weighted(space, rules, steepness)


def _kmeans_queues(space: Space, rng: np.random.Generator) -> Iterator[list[Rule]]:
    """One queue for each cluster of size and the other bounds: the box that holds its jobs."""
    rows = _spaced_rows(space, _CLUSTERED_JOBS)
    others = (np.log(x.of_jobs) if x.upper else x.of_jobs for x in space.bounds.values())
    features = np.column_stack([np.log(space.sizes), *others])[rows]
    features /= np.maximum(features.std(axis=0), 1e-9)
    for count, steepness, *beside_size in _points(2 + len(space.bounds), rng):
        points = features * [1, *beside_size]
        distinct = np.unique(points, axis=0)
        clusters = min(2 + int(count * (space.max_queues - 1)), len(distinct))
        labels = _clustered(points, rng.choice(distinct, clusters, False))
        boxes = [
            Rule(1, space.sizes[own].max(), **{x: y.around(own) for x, y in space.bounds.items()})
            for own in (rows[labels == label] for label in np.unique(labels))
        ]
        yield _weighted(space, sorted(boxes, key=lambda box: box.max_size), steepness)


def _clustered(points: Floats, centres: Floats) -> Ints:
    """Lloyd's k-means. SciPy's takes a tenth of a short search to import."""
    for _ in range(_KMEANS_ROUNDS):
        labels: Ints = ((centres**2).sum(axis=1) - 2 * points @ centres.T).argmin(axis=1)
        centres = np.array([points[labels == label].mean(axis=0) for label in np.unique(labels)])
    return labels


def _ladder_queues(space: Space, rng: np.random.Generator) -> Iterator[list[Rule]]:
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


def _weighted(space: Space, rules: list[Rule], steepness: float) -> list[Rule]:
    """Weights that fall evenly: most often down to the least share allowed."""
    ratio = space.min_share ** (min(3 * steepness, 1) / max(len(rules) - 1, 1))
    return [replace(rule, weight=ratio**index) for index, rule in enumerate(rules)]
