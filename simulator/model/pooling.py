"""What is lost when a history of several kinds of GPU is simulated as one pool."""

from collections import Counter

from queuetune.base.words import listed
from queuetune.simulator.model.workload import Workload

_KINDS = {"gpu_type": ("GPU types", "--gpu-type"), "partition": ("partitions", "--partition")}


def pooling_warnings(workload: Workload) -> list[str]:
    warnings = []
    for column, (plural, option) in _KINDS.items():
        names = [name for name, _ in Counter(filter(None, getattr(workload, column))).most_common()]
        if len(names) > 1:
            warnings.append(
                f"The jobs ran on {len(names):,} {plural} ({listed(names, 4)}). Without a site "
                "they share one pool of GPUs, which can hide waits. Give a --site, or keep one "
                f"with {option}."
            )
    return warnings
