"""Which queue a job joins. The kernel compiles this same function."""

from typing import Protocol

# A scaling that equals its bound on paper may fall just short of it after division.
SCALING_TOLERANCE = 1e-12


class _ByQueue(Protocol):
    def __getitem__(self, queue: int, /) -> float: ...


def first_queue(
    size: float,
    seconds: float,
    gpus: float,
    scaling: float,
    count: int,
    max_size: _ByQueue,
    max_time: _ByQueue,
    max_gpus: _ByQueue,
    min_scaling: _ByQueue,
) -> int:
    """The first of `count` queues whose inclusive bounds the job meets, else the last."""
    for queue in range(count - 1):
        if (
            size <= max_size[queue]
            and seconds <= max_time[queue]
            and gpus <= max_gpus[queue]
            and scaling >= min_scaling[queue] - SCALING_TOLERANCE
        ):
            return queue
    return count - 1
