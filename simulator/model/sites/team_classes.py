"""The priority classes of an overlay on Kueue or Volcano: their values, and who gets none."""

import numpy as np

from queuetune.base.arrays import Flags, Texts
from queuetune.simulator.model.sites.installed import is_our_class
from queuetune.simulator.model.sites.site import Site

_ON_BOTH = (
    *("Job", "JobSet", "RayJob"),
    *("PyTorchJob", "TFJob", "MPIJob", "XGBoostJob", "PaddleJob", "JAXJob"),
)
# Volcano sees a TrainJob only if its runtime says so, which the operator must vouch for.
ROUTED_KINDS = {"kueue": (*_ON_BOTH, "TrainJob"), "volcano": (*_ON_BOTH, "Volcano Job")}
QUEUED_KINDS = {
    *(*_ON_BOTH, "TrainJob", "Volcano Job", "RayCluster", "RayService", "SparkApplication"),
    *("AppWrapper", "LeaderWorkerSet", "StatefulSet", "Deployment"),
}
"""Kueue or Volcano queues each of these as a whole, with whatever it owns."""


def out_of_reach(kinds: Texts, scheduler: str) -> Flags:
    """The jobs that are known to be of a kind which the router leaves alone."""
    reached = {"", *ROUTED_KINDS[scheduler]}
    return np.array([kind not in reached for kind in kinds], bool)


def class_values(points: list[int], site: Site) -> list[int]:
    """For queues with these points. Only the order counts, since nothing ages.

    Work that gets no class has 0, so the values are centred on that. They stay between the site's
    own classes below and above 0, and where those leave too little room, the highest are merged.
    """
    setup = site.kueue or site.volcano
    assert setup
    own = [x.value for x in setup.priority_classes if not is_our_class(x.name, site.installed)]
    levels = sorted(set(points))
    half = len(levels) // 2
    most = min((value - 1 for value in own if value > 0), default=len(levels))
    least = max((value + 1 for value in own if value < 0), default=-len(levels))
    if site.volcano:
        # These classes are the pods' own, and Kubernetes evicts a pod below 0 for any other.
        least = 0
    if least <= -half and half <= most:
        values = [value for value in range(-half, half + 1) if value or len(levels) % 2]
    else:
        first = max(min(-half, most + 1 - len(levels)), least)
        values = [min(first + step, most) for step in range(len(levels))]
    return [values[levels.index(each)] for each in points]
