"""What is lost when a history of several kinds of GPU is simulated as one pool."""

from collections import Counter

from queuetune.simulator.model.workload import Workload

_KINDS = {"gpu_type": ("GPU types", "--gpu-type"), "partition": ("partitions", "--partition")}
_SHOWN = 4


def pooling_warnings(workload: Workload) -> list[str]:
    warnings = []
    for column, (plural, option) in _KINDS.items():
        names = [name for name, _ in Counter(filter(None, getattr(workload, column))).most_common()]
        if len(names) > 1:
            shown = ", ".join(map(repr, names[:_SHOWN])) + " …" * (len(names) > _SHOWN)
            warnings.append(
                f"The jobs ran on {len(names):,} {plural} ({shown}). Without a site they share "
                f"one pool of GPUs, which can hide waits. Give a --site, or keep one with {option}."
            )
    return warnings
