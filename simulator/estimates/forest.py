"""A quantile forest: for a new job, the past jobs that were most like it.

Their outcomes are its distribution. One fit so gives every quantile, and keeps apart outcomes such
as "crashes at once" and "runs to its limit", which a boosted model for each quantile would blur.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from queuetune.base.arrays import Floats, Ints
from queuetune.base.cores import on_all_cores
from queuetune.base.stopping import current_stop
from queuetune.simulator.compiling.compiler import entry

TREES = 32
PICKS_PER_TREE = 4
NEIGHBOURS = TREES * PICKS_PER_TREE
_LEAST_LEAF = 5
_FEATURES_PER_SPLIT = 0.4
# On fewer examples, a tree is grown sooner than it is handed to a thread.
_EXAMPLES_FOR_THREADS = 2000

Features = NDArray[np.float32]
_Places = NDArray[np.int32]


class Forest(NamedTuple):
    """Plain arrays, so that it can be stored without pickling. A leaf's `feature` is negative,
    and its examples are `members[low:high]`; other nodes have their children there."""

    roots: _Places
    feature: _Places
    threshold: Floats
    low: _Places
    high: _Places
    members: _Places

    def neighbours(self, features: Features) -> Ints:
        """Some examples from each tree for each row, whichever other rows are asked about."""
        found = np.empty((len(features), len(self.roots) * PICKS_PER_TREE), np.int64)
        _descend(self, np.ascontiguousarray(features), found)
        return found


class Likeness(NamedTuple):
    """A forest, and what became of its examples.

    An anchor is a figure of a job's own, such as its limit. A neighbour that ended near its anchor
    says that the new job will end as near to its own. So exact repeats stay exact.
    """

    forest: Forest
    outcome: Floats
    of_anchors: Floats
    """A row for each anchor: each example's outcome over it if it was near, else NaN."""

    def outcomes(self, features: Features, *anchors: Floats) -> Floats:
        """Equally likely ones for each job, ascending. A later anchor counts first."""
        like = self.forest.neighbours(features)
        found = self.outcome[like]
        for ratio, own in zip(self.of_anchors, anchors, strict=True):
            carried = ratio[like] * own[:, None]
            found = np.where(np.isfinite(carried), carried, found)
        return np.sort(found)


def ratio_if_near(outcome: Floats, anchor: Floats, factor: float) -> Floats:
    near = (outcome < anchor * factor) & (anchor < outcome * factor)
    return np.asarray(np.divide(outcome, anchor, out=np.full(len(outcome), np.nan), where=near))


def grow(features: Features, targets: Floats, size: int = TREES) -> Forest:
    """`targets` has a column for each way in which neighbours should be alike; the first orders
    the examples of a leaf."""
    # The import takes a second, which commands that only use a stored forest need not pay.
    from sklearn.tree import ExtraTreeRegressor

    def fitted(seed: int) -> ExtraTreeRegressor:
        current_stop().check()
        return ExtraTreeRegressor(
            min_samples_leaf=_LEAST_LEAF, max_features=_FEATURES_PER_SPLIT, random_state=seed
        ).fit(features, targets, check_input=False)

    each = on_all_cores if len(features) >= _EXAMPLES_FOR_THREADS else map
    trees, nodes = [], 0
    for seed, learner in enumerate(each(fitted, range(size))):
        tree, leaf = learner.tree_, learner.apply(features, check_input=False)
        sizes = np.bincount(leaf, minlength=tree.node_count)
        stops = np.cumsum(sizes) + seed * len(features)
        is_leaf = tree.children_left < 0
        trees.append(
            (
                [nodes],
                np.where(is_leaf, -1, tree.feature),
                tree.threshold,
                np.where(is_leaf, stops - sizes, tree.children_left + nodes),
                np.where(is_leaf, stops, tree.children_right + nodes),
                np.lexsort((targets[:, 0], leaf)),
            )
        )
        nodes += tree.node_count
    roots, feature, threshold, low, high, members = map(np.concatenate, zip(*trees, strict=True))
    whole = (column.astype(np.int32) for column in (low, high, members))
    return Forest(roots.astype(np.int32), feature.astype(np.int32), threshold, *whole)


def as_features(columns: list[Floats]) -> Features:
    """On a logarithmic scale, where random thresholds fall evenly. Unknowns lie below the rest."""
    features = np.arcsinh(np.array(columns, np.float32).T, order="C")
    return np.nan_to_num(features, copy=False, nan=-2, posinf=20, neginf=-20)


@entry
def _descend(forest: Forest, features: Features, found: Ints) -> None:
    trees, picks = len(forest.roots), found.shape[1]
    for tree in range(trees):
        for row in range(len(features)):
            node = forest.roots[tree]
            while forest.feature[node] >= 0:
                below = features[row, forest.feature[node]] <= forest.threshold[node]
                node = forest.low[node] if below else forest.high[node]
            first, size = forest.low[node], forest.high[node] - forest.low[node]
            for pick in range(PICKS_PER_TREE):
                # Evenly through the leaf, at other places in each tree.
                place = pick * trees + tree
                found[row, place] = forest.members[first + int((place + 0.5) / picks * size)]
