"""A quantile forest: for a new job, the past jobs that were most like it.

Their outcomes are its distribution. One fit so gives every quantile, and keeps apart outcomes such
as "crashes at once" and "runs to its limit", which a boosted model for each quantile would blur.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from queuetune.base.arrays import Floats, Ints
from queuetune.base.stopping import current_stop
from queuetune.simulator.kernels.compiler import entry

TREES = 32
PICKS_PER_TREE = 4
NEIGHBOURS = TREES * PICKS_PER_TREE
_LEAST_LEAF = 5
_FEATURES_PER_SPLIT = 0.3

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
        """NEIGHBOURS examples for each row, the same whichever other rows are asked about."""
        found = np.empty((len(features), NEIGHBOURS), np.int64)
        _descend(self, np.ascontiguousarray(features), found)
        return found


def grow(features: Features, targets: Floats) -> Forest:
    """`targets` has a column for each way in which neighbours should be alike; the first orders
    the examples of a leaf."""
    # The import takes a second, which commands that only use a stored forest need not pay.
    from sklearn.tree import ExtraTreeRegressor

    trees, nodes = [], 0
    for seed in range(TREES):
        current_stop().check()
        learner = ExtraTreeRegressor(
            min_samples_leaf=_LEAST_LEAF, max_features=_FEATURES_PER_SPLIT, random_state=seed
        )
        tree = learner.fit(features, targets).tree_
        leaf = learner.apply(features, check_input=False)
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
    features = np.empty((len(columns[0]), len(columns)), np.float32)
    for index, column in enumerate(columns):
        features[:, index] = np.nan_to_num(np.arcsinh(column), nan=-2, posinf=20, neginf=-20)
    return features


@entry
def _descend(forest: Forest, features: Features, found: Ints) -> None:
    for tree in range(TREES):
        for row in range(len(features)):
            node = forest.roots[tree]
            while forest.feature[node] >= 0:
                below = features[row, forest.feature[node]] <= forest.threshold[node]
                node = forest.low[node] if below else forest.high[node]
            first, size = forest.low[node], forest.high[node] - forest.low[node]
            for pick in range(PICKS_PER_TREE):
                # Evenly through the leaf, at other places in each tree.
                place = pick * TREES + tree
                found[row, place] = forest.members[first + int((place + 0.5) / NEIGHBOURS * size)]
