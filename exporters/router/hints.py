"""What a job says of itself: how long it takes, and how it scales."""

import re
from typing import Any

from queuetune.base.durations import seconds_in
from queuetune.base.errors import InputError
from queuetune.exporters.router.job_manifest import JobManifest, Path

ESTIMATE = "queuetune/estimate"
SPEEDUPS = "queuetune/speedups"
REQUESTED_GPUS = "queuetune/requested-gpus"
KUEUE_DEADLINE: Path = ("metadata", "labels", "kueue.x-k8s.io/max-exec-time-seconds")

_ESTIMATE_PATHS: tuple[Path, ...] = (
    ("metadata", "annotations", ESTIMATE),
    ("spec", "runningEstimate"),
    KUEUE_DEADLINE,
    ("spec", "activeDeadlineSeconds"),
    ("spec", "runPolicy", "activeDeadlineSeconds"),
)
_NUMBER = r"\d{1,10}(?:\.\d{1,20})?"
_MAX_CURVE_POINTS = 4096
# Beyond any deadline that Kubernetes takes, and short enough to keep a size finite.
_LONGEST = 1e19


def estimate_of(job: JobManifest) -> float | None:
    """Seconds at the width that the job asks for."""
    for path in _ESTIMATE_PATHS:
        if (value := job.get(*path)) is not None:
            seconds = seconds_in(value)
            if not seconds:
                raise InputError(f"{path[-1]} must be a time above zero, such as 90m or 1h30m.")
            return min(seconds, _LONGEST)
    return None


def curve_of(job: JobManifest) -> list[float] | None:
    """The speed-ups on 1, 2, 3 … GPUs."""
    value = job.get("metadata", "annotations", SPEEDUPS)
    if value is None:
        return None
    points = [point.strip() for point in _text(value).split(",")]
    if len(points) > _MAX_CURVE_POINTS or not all(
        re.fullmatch(_NUMBER, point, re.ASCII) for point in points
    ):
        raise InputError(
            f'{SPEEDUPS} must list the speed-ups on 1, 2, 3 … GPUs, such as "1, 1.9, 2.7".'
        )
    return [float(point) for point in points]


def requested_gpus(job: JobManifest) -> float:
    """A job that was capped before is sized by what it first asked for, not by its cap."""
    text = _text(job.get("metadata", "annotations", REQUESTED_GPUS))
    return max(job.gpus, float(text) if re.fullmatch(r"\d{1,6}", text, re.ASCII) else 0)


def _text(value: Any) -> str:
    return str(value).strip() if isinstance(value, str | int | float) else ""
