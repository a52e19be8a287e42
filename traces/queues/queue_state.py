"""What any scheduler says of its jobs at one moment. Times are Unix seconds."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from queuetune.base.errors import UnavailableError, explain_validation
from queuetune.base.value import Value
from queuetune.simulator.model.job_requests import MAX_LABEL, NO_NUL, Asked, Label, checked
from queuetune.simulator.model.names import MAX_SECONDS
from queuetune.simulator.model.sites.field_types import Memory

MAX_PROBLEM = 500
MAX_QUEUE_JOBS = 200_000
MAX_DEPENDENCIES = 1000
MAX_NOTICES = 10
SAME_TASK = "_%a"
"""After an array's id in `after`: each task of a range waits for the task with its own index."""

_MOST_BAD_ROWS = 1000
_TASK_RANGE = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9})(?::([1-9][0-9]{0,8}))?)?")


class SchedulerDownError(UnavailableError):
    """The scheduler did not answer. It may later."""


def _as_text(value: Any) -> Any:
    return str(value) if type(value) is int else value


# Every task of a range asks.
@lru_cache(64)
def task_ranges(text: str) -> tuple[list[range], int | None]:
    """The indices in `1-9,20-30:5%2`, and how many tasks may run at once."""
    indices, _, throttle = text.partition("%")
    matches = [_TASK_RANGE.fullmatch(part) for part in indices.split(",")]
    ranges = [range(int(m[1]), int(m[2] or m[1]) + 1, int(m[3] or 1)) for m in matches if m]
    if len(ranges) < len(matches) or not all(ranges) or not re.fullmatch("[0-9]{0,9}", throttle):
        raise ValueError("write the tasks like 0-99, or 1,5,10-20:2%4")
    return ranges, int(throttle or 0) or None


def _check_tasks(text: str) -> str:
    task_ranges(text)
    return text


_Text = Annotated[Label, Field(min_length=1)]
Key = Annotated[_Text, BeforeValidator(_as_text, json_schema_input_type=_Text | int)]
"""A scheduler's own id for a job. A number means its digits."""
Time = Annotated[float, Field(ge=0, le=MAX_SECONDS)]
_Length = Annotated[float, Field(gt=0, le=MAX_SECONDS)]
_Problem = Annotated[str, Field(max_length=MAX_PROBLEM, pattern=NO_NUL)]
_Tasks = Annotated[str, Field(max_length=1_000_000), AfterValidator(_check_tasks)]


class QueuedJob(Asked):
    """One job, or a range of an array's tasks."""

    id: Key
    """The same id with a later `submitted` is another run, and a job of its own."""
    gpus: float = Field(ge=0)
    memory: Memory | None = checked("memory")
    reservation: Label = ""
    """The advance reservation that it runs in, or waits for."""
    state: Literal["waiting", "held", "running", "finished", "failed", "cancelled"] = "waiting"
    """`held` means that it cannot be predicted, as when it waits for a person."""
    submitted: Time | None = None
    """Left out: its start, or else when it is first seen."""
    started: Time | None = None
    """Of its present or last attempt."""
    ended: Time | None = None
    duration: _Length | None = None
    """Expected seconds."""
    earlier_seconds: Time | None = None
    """How long it ran in earlier attempts, where an evicted job keeps its progress."""
    preempted: bool = False
    """With `failed`: the run was preempted or requeued. A later one is of the same job."""
    priority: float | None = checked("priority")
    reason: Label = ""
    """Why it waits or failed, as a sentence or as one of Slurm's reason codes."""
    not_before: Time | None = None
    after: tuple[Key, ...] = Field(default=(), max_length=MAX_DEPENDENCIES)
    """The ids of the jobs and arrays that must end first. In a range of `tasks`, `811_%a` is the
    task of array 811 with the same index."""
    tasks: _Tasks | None = None
    """Such as `4-99%2`: it stands for the jobs ID_4 to ID_99, of which two may run at once."""
    array: Key | None = None
    """An id that several jobs share, by which all of them are found."""
    array_throttle: int | None = checked("array_throttle")
    scheduler_start: Time | None = None
    """When the scheduler itself expects to start it. This is scored beside our prediction."""

    @property
    def has_ended(self) -> bool:
        return self.state in ("finished", "failed", "cancelled")

    @property
    def count(self) -> int:
        return sum(map(len, task_ranges(self.tasks)[0])) if self.tasks else 1


def awaited_by(key: str, job: QueuedJob) -> tuple[str, ...]:
    """The `after` of the job with this key, which may be one task of the range."""
    if not (job.tasks and job.after):
        return job.after
    return tuple(name.replace(SAME_TASK, key.removeprefix(job.id)) for name in job.after)


class SkippedRow(Value):
    """A job that the scheduler lists, and that its reader leaves out."""

    id: Key
    reason: _Problem
    """A sentence. Whoever asks for the job is told it."""

    @classmethod
    def because_of(cls, id_: str, error: ValueError) -> Self:
        fault = explain_validation(error) if isinstance(error, ValidationError) else str(error)
        reason = f"Its row cannot be read: {fault[: MAX_LABEL * 2]}."
        return cls(id=_storable(id_)[:MAX_LABEL] or "?", reason=_storable(reason))


def _storable(text: str) -> str:
    return "".join(x if x.isprintable() else "?" for x in text[:MAX_PROBLEM])


class JobBatch(Value):
    """Jobs of another scheduler."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {"jobs": [{"id": 7, "gpus": 2, "state": "finished", "started": 0, "ended": 900}]}
            ]
        }
    )

    jobs: tuple[QueuedJob, ...] = Field(max_length=MAX_QUEUE_JOBS)


class QueueState(JobBatch):
    """All jobs that run or wait, and those that have ended since the last time."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "scheduler": "pbs",
                    "jobs": [
                        {"id": 811, "gpus": 4, "time_limit": 7200, "state": "running"},
                        {"id": 812, "gpus": 2, "time_limit": 3600, "tasks": "0-9%2"},
                    ],
                }
            ]
        }
    )

    scheduler: str = Field(default="other", pattern=r"^[a-z][a-z0-9-]{0,31}$")
    """Its name, in lower case."""
    at: Time | None = None
    """When the queue was read. Left out: now. A queue older than the last one is ignored."""
    interval: float = Field(default=60, gt=0, le=86_400)
    """Seconds until the next one. After three of these, the data is called stale."""
    complete: bool = True
    """If true, a job that is no longer listed has ended."""
    problem: _Problem | None = None
    """What kept the sender from reading everything. Users are shown it."""
    skipped: tuple[SkippedRow, ...] = Field(default=(), max_length=MAX_QUEUE_JOBS)
    """None of these is taken to have ended. One that waits gets no times."""
    notices: tuple[_Problem, ...] = Field(default=(), max_length=MAX_NOTICES)
    """What users should know of the times, although the whole queue was read."""
    ended_until: Time | None = None
    """If it is not `complete`: up to when the jobs that ended have been sent."""
    partitions: tuple[Label, ...] = Field(default=(), max_length=1000)
    """The part of the cluster that it is of. A cluster refuses a queue that lacks one it had."""
    private: bool | None = None
    """Whether the scheduler hides users' jobs from each other. Then so does the cluster."""

    @model_validator(mode="before")
    @classmethod
    def _skip_bad_rows(cls, data: Any) -> Any:
        """The queue is refused all the same if no row is good, or one has no id to name it by."""
        if not isinstance(data, dict):
            return data
        rows, skipped = data.get("jobs"), data.get("skipped", ())
        if not (isinstance(rows, list | tuple) and isinstance(skipped, list | tuple)):
            return data
        if len(rows) > MAX_QUEUE_JOBS:
            return data
        jobs, bad = [], list[SkippedRow]()
        for row in rows:
            try:
                jobs.append(row if isinstance(row, QueuedJob) else QueuedJob.model_validate(row))
            except ValidationError as error:
                unnamed = any(x["loc"][:1] in ((), ("id",)) for x in error.errors())
                if unnamed or len(bad) == _MOST_BAD_ROWS:
                    return data
                bad.append(SkippedRow.because_of(str(row["id"]), error))
        if not bad:
            return data | {"jobs": jobs}
        return data | {"jobs": jobs, "skipped": [*skipped, *bad]} if jobs else data


class QueueProblem(Value):
    """Why a queue could not be read at all."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"problem": "qstat timed out."}]})

    problem: _Problem


class QueueReading(NamedTuple):
    """What a watcher saw, before it is cut into batches."""

    at: float
    jobs: list[QueuedJob]
    problem: str | None = None
    """Why the jobs that have ended may be missing."""
    skipped: Sequence[SkippedRow] = ()
    notices: Sequence[str] = ()
    """For users, who all see them: so they name no job."""
    ended_until: float | None = None
    """With a `problem`: the jobs that ended up to then were read."""
