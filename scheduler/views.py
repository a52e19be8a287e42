"""What callers are told. Times are Unix seconds, and what is unknown is null."""

from collections.abc import Collection
from typing import Literal

from queuetune.base.value import Value
from queuetune.scheduler.cluster_spec import ClusterSettings
from queuetune.scheduler.job import JobSpec, Phase
from queuetune.simulator.model.sites.entitlements import PreemptMode

Basis = Literal["learned", "default"]
WaitReason = Literal[
    "dependencies",
    "queue",
    "gpus",
    "reservation",
    "start",
    "limit",
    "hold",
    "time",
    "cpus",
    "memory",
]


class WaitingFor(Value):
    """Why a job does not run yet."""

    reason: WaitReason
    """`queue` is earlier jobs of its queue, `start` its backend, `limit` a cap, `hold` a person and
    `time` its begin time. `reservation` is the site's, or GPUs that are kept for another job."""
    message: str
    jobs: tuple[int, ...] = ()
    """The first few jobs that it waits for."""


class Preemptible(Value):
    """What would become of a job that others may preempt."""

    mode: PreemptMode
    message: str


_PREEMPTIBLE = {
    "requeue": Preemptible(
        mode="requeue",
        message="It is preemptible, and would then be requeued. Its times allow for that.",
    ),
    "cancel": Preemptible(
        mode="cancel",
        message="It is preemptible, and would then be cancelled, so it may not finish. "
        "Its finish times hold only if it is spared.",
    ),
}


def preemptible(mode: PreemptMode | None) -> Preemptible | None:
    return _PREEMPTIBLE[mode] if mode else None


class WidthQuote(Value):
    """What a job would be promised if it were submitted now."""

    gpus: float
    queue: str
    predicted_start: float
    predicted_finish: float
    predicted_jct: float
    p90_finish: float
    """Nine jobs in ten like this one finish by then."""
    p90_jct: float
    p90_basis: Basis
    """Whether the 90% time is learned from this cluster's jobs, or is still a cautious default."""
    waiting_for: WaitingFor | None
    p90_start: float
    time_limit: float | None
    cpus: float | None = None
    memory: float | None = None
    """In MiB. At another width, it and `cpus` are in proportion to the GPUs."""
    preemptible: Preemptible | None = None


class Quote(WidthQuote):
    """What a job would be promised if it were submitted now."""

    alternatives: tuple[WidthQuote, ...]
    """The same work at each of the other widths, then under each of the other time limits."""
    notices: tuple[str, ...] = ()
    """What may make the quote wrong."""


class _JobTimes(Value):
    name: str
    user: str
    gpus: float
    state: Phase
    submitted: float
    started: float | None
    ended: float | None
    predicted_start: float | None = None
    """When it will next hold GPUs; null while it runs."""
    p90_start: float | None = None
    predicted_finish: float | None = None
    """Null once it has ended, and while it is on hold."""
    p90_finish: float | None = None
    p90_basis: Basis | None = None
    preemptible: Preemptible | None = None
    """Null once it has ended, and if nothing can preempt it."""
    scheduler_start: float | None
    """When a watched scheduler itself expects to start it, as `squeue --start` says."""


class JobView(_JobTimes):
    """A job's state, its first prediction and its present one."""

    id: int
    queue: str
    reason: str | None
    """Why it failed, or was cancelled along with another."""
    allocation: float
    """The GPUs that it should hold."""
    held: float
    """The GPUs that it runs on."""
    progress: float
    """The part of its expected work that is done."""
    attempts: int
    preemptions: int
    handbacks: int
    """How often the backend gave it back without being asked to."""
    last_scheduled: float | None
    open_dependencies: tuple[int, ...]
    promised_finish: float | None
    """The prediction made at submission."""
    promised_p90_finish: float | None
    prederr: float | None
    """Once finished: how far off the promise was, in percent of the promised JCT."""
    waiting_for: WaitingFor | None = None
    predicted_jct: float | None = None
    p90_jct: float | None = None
    promised_start: float | None
    promised_p90_start: float | None
    spec: JobSpec


class JobEta(_JobTimes):
    """When one job will start and finish."""

    id: str
    """Its scheduler's own id, or else its number here."""
    job: int
    """Its number here."""
    time_limit: float | None
    why: str | None
    """Why it waits, or why it failed."""


class Freshness(Value):
    """How up to date a watched cluster is."""

    scheduler: str
    seen: float
    """When its queue was last read."""
    complete: float | None
    """Up to when the jobs that ended have been read."""
    partitions: tuple[str, ...] | None = None
    """Those that are watched; empty for all."""
    stale: bool
    notice: str | None
    """What users should be told, if anything."""


class Eta(Value):
    """Running jobs first, then by predicted start."""

    now: float
    freshness: Freshness | None
    """Null unless the cluster mirrors a scheduler."""
    total: int
    jobs: tuple[JobEta, ...]
    p90_width: float | None = None
    """How many times the real one a 90% time has typically been on this cluster."""


class Skipped(Value):
    """A job that was left out."""

    id: str
    reason: str


class Receipt(Value):
    """What a batch of jobs changed."""

    added: int = 0
    changed: int = 0
    unfinished: int
    skipped: tuple[Skipped, ...] = ()
    """The first thousand."""
    skipped_total: int = 0
    outdated: bool = False
    """A newer queue had come first, so this one was ignored."""


class QueueView(Value):
    """One queue and what is in it."""

    name: str
    description: str
    share: float
    allocation: float
    running: int
    waiting: int
    points: int | None = None
    """On a site, the priority that its jobs gain. It then has no share of the GPUs."""
    place: int | None = None
    """Under Slurm's rules, its place in line: 1 goes first. It then has no share either."""


class Switch(Value):
    """The last change of configuration. Setting `config` to `previous` undoes it."""

    before: str
    """What the cluster ran until then, such as `point 12`."""
    changes: tuple[str, ...]
    """In sentences."""


class ClusterView(ClusterSettings):
    """A cluster's settings and its queues."""

    name: str
    point: int | None
    """The stored point that the configuration came from."""
    study: int | None
    models: tuple[str, ...]
    """Those that have a speed-up curve."""
    freshness: Freshness | None
    startup_seconds: float
    """How long Ray has lately taken to start a command. Predictions allow for it."""
    now: float
    gpus_in_use: float
    running: int
    waiting: int
    queues: tuple[QueueView, ...]
    limits: tuple[str, ...]
    """The configuration's shares and settings of the site, in words."""
    switch: Switch | None = None


class Allocation(Value):
    """Where `allocation` and `held` differ, the outside scheduler has something to do."""

    job: int
    key: str | None
    queue: str
    allocation: float
    held: float


class Allocations(Value):
    """Every job that holds GPUs, or should. One that runs and is not listed was cancelled."""

    now: float
    allocations: tuple[Allocation, ...]


class SnapshotPrediction(Value):
    """When one job of a snapshot will start and finish."""

    id: str | int
    queue: str
    predicted_start: float | None
    """Null for a running job."""
    predicted_finish: float
    p90_finish: float
    p90_basis: Basis
    p90_start: float | None
    preemptible: Preemptible | None = None


class SnapshotPredictions(Value):
    """For the jobs that have GPUs, in the order of the request."""

    now: float
    jobs: tuple[SnapshotPrediction, ...]


class ScoredJob(Value):
    """A promise, and what became of it."""

    id: int
    name: str
    queue: str
    submitted: float
    promised_finish: float
    promised_p90_finish: float
    finish: float


class StartScore(Value):
    """How near some predicted starts came."""

    within_2x: float
    """The part of the waits predicted within a factor of two, taking each as 10 minutes or more."""
    typical_error: float
    """The median distance from the real start, in seconds."""


class StartScores(Value):
    """Our starts beside the scheduler's own, for the same jobs at the same moments."""

    jobs: int
    ours: StartScore
    scheduler: StartScore
    message: str


class WaitGroup(Value):
    """The scored jobs that were promised about the same wait."""

    label: str
    """Such as `1 to 6 hours`."""
    jobs: int
    p90_coverage: float
    p90_width: float


class Accuracy(Value):
    """How well the latest promises were kept."""

    scored: int
    avg_prederr: float | None
    p90_coverage: float | None
    """The part of them that finished by their 90% time."""
    expected_prederr: float | None
    """What the study of the present configuration predicted."""
    drifted: bool
    message: str
    jobs: tuple[ScoredJob, ...]
    within_2x: float | None
    """The part of them whose promised JCT was within a factor of two of the actual one."""
    typical_error: float | None
    """The median distance from the promised finish, in seconds."""
    starts: StartScores | None
    p90_width: float | None
    """The median of the 90% JCT over the real one, taking each as 10 minutes or more."""
    by_predicted_wait: tuple[WaitGroup, ...]
    """The groups that have jobs, from the shortest wait."""


class AttemptLog(Value):
    """Standard output and standard error together."""

    attempt: int
    text: str
    dropped_bytes: int
    """How much came before `text` and was not kept."""


class Logs(Value):
    """The output of each attempt that had any."""

    attempts: tuple[AttemptLog, ...]


def unknown_model(model: str, models: Collection[str]) -> str | None:
    """A notice, if a job names a model that has no curve."""
    if not model or model in models:
        return None
    known = f"It has curves for {', '.join(sorted(models))}." if models else "It has no curves."
    return f"The cluster does not know the model {model!r}, so it scales linearly. {known}"
