"""What is known of a stored workload or study."""

import re
from datetime import datetime
from typing import Any, Literal

from queuetune.base.errors import LimitError
from queuetune.base.value import Value
from queuetune.optimizer.findings import Progress
from queuetune.optimizer.options import SearchOptions
from queuetune.simulator.model.names import Target
from queuetune.simulator.model.settings import Settings

MAX_NAME = 200

StudyState = Literal["queued", "running", "done", "failed", "cancelled"]

_UNSTORABLE = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]")


class StoredWorkload(Value):
    """A workload in the database, without its jobs."""

    id: int
    name: str
    created_at: datetime
    jobs: int
    gpu_seconds: float
    span_seconds: float
    summary: dict[str, Any] | None
    """What `inspect` says of its trace; null if it did not come from one."""

    @property
    def may_have_starts(self) -> bool:
        """False if its summary shows that no job has a recorded start."""
        return (self.summary or {}).get("waits", True) is not None


class Study(Value):
    """A search on one workload and cluster, and how far it has come."""

    id: int
    name: str
    workload: int
    state: StudyState
    error: str | None
    """Why it failed."""
    settings: Settings
    options: SearchOptions
    has_holdout: bool
    """Whether the latest jobs are kept out of the search."""
    evaluations: int
    """How many configurations are stored."""
    progress: Progress | None
    """Null until the first step is stored."""
    revision: int
    """Rises with each stored step, and whenever else a point changes."""
    notices: tuple[str, ...]
    """What was assumed or left out."""
    created_at: datetime
    updated_at: datetime

    @property
    def active(self) -> bool:
        return self.state in ("queued", "running")

    @property
    def objectives(self) -> tuple[str, ...]:
        return self.options.objectives_under(self.settings)

    @property
    def scheduler(self) -> Target:
        """Where its points are most likely to be exported to."""
        return self.settings.scheduler or "volcano"


def clean_name(name: str) -> str:
    """A name that both databases can hold. A file's name may have any bytes in it."""
    if len(name) > MAX_NAME:
        raise LimitError(f"A name may have {MAX_NAME} characters, not {len(name):,}. Shorten it.")
    return _UNSTORABLE.sub("\ufffd", name)
