"""A job: what was asked for, and the execution state that changes."""

import math
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from queuetune.base.value import Value
from queuetune.simulator.model.job_fields import MIN_GPUS
from queuetune.simulator.model.job_requests import NO_NUL, Asked, Label, checked
from queuetune.simulator.model.names import MAX_GPUS, MAX_SECONDS
from queuetune.simulator.model.progress import settled
from queuetune.simulator.model.sites.field_types import Memory
from queuetune.traces.queues.queue_state import MAX_DEPENDENCIES, Key

MAX_JOB_ID = 2**31 - 1
MAX_WIDTHS = 16
MAX_SNAPSHOT_JOBS = 20_000
MAX_COMMAND_CHARACTERS = 65_536
MIN_RUN_SECONDS = 1e-6

JobId = Annotated[int, Field(ge=1, le=MAX_JOB_ID)]
Width = Annotated[float, Field(ge=MIN_GPUS, le=MAX_GPUS)]
_WidthOrNone = Annotated[float, Field(ge=0, le=MAX_GPUS)]
Seconds = Annotated[float, Field(ge=MIN_RUN_SECONDS, le=MAX_SECONDS)]
_Argument = Annotated[str, Field(pattern=NO_NUL)]
_Amount = Annotated[float, Field(ge=1e-3, le=1e14)]

Phase = Literal["blocked", "waiting", "running", "finished", "failed", "cancelled"]
UNFINISHED: tuple[Phase, ...] = ("blocked", "waiting", "running")
ENDED: tuple[Phase, ...] = ("finished", "failed", "cancelled")
PROMISED_TIMES = ("finish", "p90_finish", "start", "p90_start")


class Demand(Asked):
    """What a job needs, and what is known of how long it needs it."""

    gpus: Width
    """The job's full width."""
    duration: Seconds | None = None
    """Expected seconds at full width."""
    work: Seconds | None = None
    """Expected seconds on one GPU, instead of `duration`."""
    model: str = checked("model")
    memory: Memory | None = checked("memory")

    @model_validator(mode="after")
    def _check_one_length(self) -> Self:
        if self.duration is not None and self.work is not None:
            raise ValueError("give duration or work, not both")
        return self


class DependentDemand(Demand):
    dependencies: tuple[JobId, ...] = Field(default=(), max_length=MAX_DEPENDENCIES)
    """Jobs that must finish first. If one fails or is cancelled, this job fails."""


class QuoteRequest(DependentDemand):
    """A job that is not submitted."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"gpus": 4, "duration": 3600}]})

    widths: tuple[Width, ...] = Field(default=(), max_length=MAX_WIDTHS)
    """Also quote the same work at these widths."""
    time_limits: tuple[Seconds, ...] = Field(default=(), max_length=MAX_WIDTHS)
    """Also quote the same job under these time limits."""


class JobRequest(DependentDemand):
    """A job to submit."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"gpus": 4, "duration": 3600, "name": "fine-tune"}]}
    )

    key: Key | None = None
    """Submitting again with the same key gives the first job, and makes no second. A different
    request with that key is refused."""
    parent: JobId | None = None
    """The job that submitted this one. Cancelling the parent cancels its children."""
    command: tuple[_Argument, ...] = Field(default=(), max_length=1000)
    """Ray clusters: the program and its arguments. No shell reads them. It has the Ray worker's
    folder and environment; start it with `env -C FOLDER NAME=VALUE` to change those."""
    resources: dict[str, _Amount] = Field(default_factory=dict, max_length=16)
    """Ray clusters: what to reserve beside GPUs: `CPU`, `memory` (bytes) or a custom resource."""

    @model_validator(mode="after")
    def _check_execution(self) -> Self:
        if sum(map(len, self.command)) > MAX_COMMAND_CHARACTERS:
            raise ValueError(
                f"a command may have {MAX_COMMAND_CHARACTERS:,} characters; put the rest in a file"
            )
        for name, amount in self.resources.items():
            if not 0 < len(name) <= 200 or not name.isprintable():
                raise ValueError("a resource's name needs 1 to 200 printable characters")
            if name in ("GPU", "object_store_memory", "bundle"):
                raise ValueError(f"{name} cannot be asked for in resources; leave it out")
            if amount > 1 and not amount.is_integer():
                raise ValueError(f"Ray reserves amounts above 1 only whole, so round {name}")
        return self


class JobSpec(JobRequest):
    """What was asked for. Only its scheduler can change it, as when it raises a time limit."""

    id: JobId
    gpus: _WidthOrNone
    """0 for a mirrored job that only competes for CPUs and memory. It is promised nothing."""
    submitted: float
    reservation: Label = ""
    array: Label | None = None
    """The id that it shares with the other tasks of its array."""
    array_throttle: int | None = checked("array_throttle")
    after: tuple[Key, ...] = ()
    """The watched scheduler's ids of the jobs and arrays that it was seen to wait for."""


_EVENT_OF_FIELD = {
    "gpus": "started",
    "progress": "progress",
    "reason": "failed",
    "time_limit": "changed",
}


class Report(Value):
    """What an outside scheduler, or the job itself, has seen."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"event": "started"}]})

    event: Literal["started", "progress", "stopped", "finished", "failed", "requeued", "changed"]
    """`started` also reports a new width. After `stopped` the job waits again, and after
    `requeued` it also loses its progress, even if it had ended."""
    gpus: float | None = Field(default=None, ge=1e-12, le=MAX_GPUS)
    """With `started`: the GPUs it now holds. Left out: its allocation, or else its width."""
    progress: float | None = Field(default=None, ge=1e-6, le=1)
    """With `progress`: the part of its work that is done."""
    reason: Label | None = None
    """With `failed`: why."""
    time_limit: Seconds | None = None
    """With `changed`: its new limit. Left out: it has none."""
    at: float | None = Field(default=None, ge=0, le=MAX_SECONDS)
    """When it happened, in Unix seconds. Left out: now. With it, a report may come twice, late or
    out of order, but a start still needs free GPUs: send stops and ends first."""

    @model_validator(mode="after")
    def _check_fields_suit_event(self) -> Self:
        for name, event in _EVENT_OF_FIELD.items():
            if getattr(self, name) is not None and self.event != event:
                raise ValueError(f"{name} goes only with the event {event!r}")
        if self.event == "progress" and self.progress is None:
            raise ValueError("give progress, from 0 to 1")
        return self


class SnapshotJob(Demand):
    """A job of another scheduler."""

    id: Label | Annotated[int, Field(ge=0, lt=2**63)]
    gpus: Width | Literal[0]
    """A job with none gets no prediction, but holds its CPUs and memory on a site."""
    running: bool = False
    elapsed: float = Field(default=0, ge=0, le=MAX_SECONDS)
    """Seconds that it has run so far."""


class SnapshotRequest(Value):
    """Another scheduler's running and waiting jobs, in the order that they were submitted."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "jobs": [
                        {"id": "a", "gpus": 4, "duration": 600, "running": True, "elapsed": 60},
                        {"id": "b", "gpus": 8, "time_limit": 3600},
                    ]
                }
            ]
        }
    )

    jobs: tuple[SnapshotJob, ...] = Field(max_length=MAX_SNAPSHOT_JOBS)


@dataclass(frozen=True, slots=True)
class Promise:
    """The first prediction, which is kept and scored."""

    finish: float
    p90_finish: float
    group: int
    """The jobs that it is calibrated with."""
    epoch: int
    """Which of the cluster's configurations made it."""
    start: float | None
    p90_start: float | None

    def moved(self, seconds: float) -> Self:
        times = {name: getattr(self, name) for name in PROMISED_TIMES}
        return replace(self, **{name: t + seconds for name, t in times.items() if t is not None})


@dataclass(frozen=True, slots=True)
class StartPair:
    """Our predicted start and the outside scheduler's own, taken at one moment."""

    at: float
    ours: float
    theirs: float


@dataclass(slots=True)
class Attempt:
    """One try at running a job's command. It holds its GPUs until it is seen to have ended."""

    gpus: float
    opened: float
    runner: str | None = None
    """The one runner that may start the command. Stored before the command is started."""
    stopping: bool = False


@dataclass(slots=True)
class JobState:
    """Amounts of work are seconds on one GPU in elastic mode, and at full width in gang mode."""

    phase: Phase
    estimate: float
    """The whole work, as the scheduler estimates it."""
    predicted: float
    """The whole work, as predictions take it."""
    size: float | None
    """What it is routed on. None if it came with no estimate."""
    full_speedup: float
    full_rate: float
    """Work done in a second at full width."""
    since: float
    """When `done` and `debt` were last brought up to date."""
    queue: int = 0
    queue_name: str = ""
    """Outlasts the configuration that `queue` is an index into."""
    open_dependencies: list[int] = field(default_factory=list)
    released: float | None = None
    """When it joined its queue: at submission, or when its last dependency finished."""
    promise: Promise | None = None
    allocation: float = 0.0
    """The GPUs that it should hold."""
    allocation_changed: float | None = None
    last_scheduled: float | None = None
    held: float = 0.0
    """The GPUs that it runs on."""
    rate: float = 0.0
    done: float = 0.0
    debt: float = 0.0
    """Restart work still owed."""
    started: float | None = None
    resumed: float | None = None
    ended: float | None = None
    reason: str | None = None
    attempts: int = 0
    attempt: Attempt | None = None
    startup: float | None = None
    """Seconds that Ray took to start its last attempt."""
    preemptions: int = 0
    handbacks: int = 0
    reported: float | None = None
    """The time of the latest start or stop that was reported with one."""
    progress: float | None = None
    """The latest reported part of its work."""
    progress_reported: float | None = None
    limit_changed: float | None = None
    requeued: float | None = None
    lost_runs: list[tuple[float, float]] = field(default_factory=list)
    """The start and end of each run that was cut short, after which the job waited again."""
    preempted: bool = False
    """It ended by being preempted, or otherwise cut short."""
    chosen: float | None = None
    """When it was chosen as a victim. It runs on for its grace time."""
    watched: bool = False
    """Whether it mirrors a job of an outside scheduler, which alone sets the fields below."""
    priority: float | None = None
    pending: str = ""
    """The scheduler's own reason why it waits."""
    on_hold: bool = False
    """Nobody can say when it will start, so it is left out of predictions."""
    not_before: float | None = None
    scheduler_start: float | None = None
    """When the scheduler itself expects to start it."""
    promised: float | None = None
    """When its promise was made."""
    start_pair: StartPair | None = None
    presumed: bool = False
    """It left the queue with no word of its end. Later word replaces the guess."""
    superseded: bool = False
    """A later run has its key."""
    resubmitted: float | None = None
    """When its scheduler took it in again, after it last lost a run."""

    def done_by(self, time: float) -> float:
        return self._settled(time)[0]

    def settle(self, time: float) -> None:
        (self.done, self.debt), self.since = self._settled(time), time

    def _settled(self, time: float) -> tuple[float, float]:
        done, debt = settled(self.done, self.debt, self.rate * (time - self.since))
        return float(done), float(debt)


@dataclass(slots=True)
class Job:
    spec: JobSpec
    state: JobState

    @property
    def id(self) -> int:
        return self.spec.id

    @property
    def unfinished(self) -> bool:
        return self.state.phase in UNFINISHED

    @property
    def running(self) -> bool:
        return self.state.phase == "running"

    @property
    def last_submitted(self) -> float:
        return self.spec.submitted if self.state.resubmitted is None else self.state.resubmitted

    @property
    def last_start(self) -> float | None:
        """Of the run that has not been lost, if that has begun."""
        state = self.state
        if not state.lost_runs:
            return state.started
        began = state.resumed is not None and state.resumed > state.lost_runs[-1][0]
        return state.resumed if began else None

    @property
    def spans(self) -> list[tuple[float, float]]:
        """The start and end of each run. They are infinite until they happen."""
        start, state = self.last_start, self.state
        if self.unfinished:
            begun = start if start is not None and self.running else math.inf
            return [*state.lost_runs, (begun, math.inf)]
        return [*state.lost_runs, *([] if start is None else [(start, state.ended or start)])]

    @property
    def cut_short(self) -> bool:
        """Whether it ended with all of its runs lost, which leaves its run time unknown."""
        state = self.state
        return state.preempted or bool(
            state.lost_runs and not self.unfinished and self.last_start is None
        )

    @property
    def active(self) -> bool:
        """A cancelled job stays active until its command has ended."""
        return self.unfinished or self.state.attempt is not None

    @property
    def occupied(self) -> float:
        """The GPUs that no other job can have."""
        return self.state.attempt.gpus if self.state.attempt else self.state.held

    @property
    def measured(self) -> bool:
        """Whether its run is evidence. On a real cluster, crashes and timeouts are how jobs end."""
        state = self.state
        counts = state.phase in ENDED if state.watched else state.phase == "finished"
        return counts and state.started is not None

    @property
    def stored_key(self) -> str | None:
        """Unique in its cluster."""
        key = self.spec.key
        return earlier_run_key(key, self.spec.submitted) if key and self.state.superseded else key

    @property
    def duration(self) -> float:
        """A finished job's true run time at full width."""
        return max(self.state.done / self.state.full_rate, MIN_RUN_SECONDS)

    @property
    def stated_duration(self) -> float | None:
        return self.spec.duration or (self.spec.work and self.spec.work / self.state.full_speedup)

    @property
    def prederr(self) -> float | None:
        """How far off a finished job's promise was, in percent of the promised JCT."""
        ended, promise, since = self.state.ended, self.state.promise, self.spec.submitted
        if not self.measured or self.cut_short or promise is None or ended is None:
            return None
        return 100 * abs((ended - since) / max(promise.finish - since, MIN_RUN_SECONDS) - 1)


def earlier_run_key(key: str, submitted: float | None) -> str:
    return f"{key}\x1f{submitted!r}"
