"""The memory that the kernels work in. It is all allocated before the first event.

Jobs are numbered in arrival order. Work is counted in seconds on one GPU in elastic mode, and in
seconds at full width in gang mode, where every running job's rate is therefore 1.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

ELASTIC_WFQ, GANG_WFQ, TIRESIAS, FAIR, THEMIS, AFS, GREEDY_SRPT, SERVER_FILLING = range(8)
BY_ARRIVAL, BY_WORK_LEFT, BY_AREA_LEFT = range(3)
BACKFILL_NONE, BACKFILL_HEADS, BACKFILL_ALL = range(3)
BY_USAGE, BY_DESERVED, BY_BORROWING, BY_PRIORITY = range(4)
NO_JOB = NO_QUEUE = -1
# Scans of the running jobs are padded to a multiple of this, so they need no scalar remainder.
SCAN_BLOCK = 32


def _record(**fields: type) -> np.dtype[Any]:
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))


RULES = _record(
    policy=np.int64,
    order=np.int64,  # of the waiting lines
    rigid=np.bool_,
    gpus=np.float64,
    slack=np.float64,  # GPU counts closer than this are equal
    queues=np.int64,
    levels=np.int64,  # efficiency thresholds that give different caps
    backfill=np.int64,
    reclaim=np.bool_,
    ranking=np.int64,  # of the queues, in gang mode
    reserves=np.bool_,  # a start time for the first blocked job
    rounds=np.bool_,  # queues take turns, and each starts one job a round
    capped=np.bool_,  # no queue may use more than its quota
    whole_shares=np.bool_,  # elastic shares round down, and only capped widths count as demand
    restart_cost=np.float64,
    checkpoint_interval=np.float64,  # 0 if progress is never lost
    lease=np.float64,
    superlinear=np.bool_,  # some curve more than doubles with one more GPU
    learning=np.bool_,  # some estimate depends on the jobs finished so far
    estimate_from_history=np.bool_,
    forecast_from_history=np.bool_,
    forecast_is_true=np.bool_,
    event_limit=np.int64,
)

CLOCK = _record(
    now=np.float64,
    used=np.float64,
    demand=np.float64,
    unfinished=np.int64,
    running=np.int64,
    paused=np.int64,
    events=np.int64,
    changes=np.int64,  # of any job's allocation
    shares_stale=np.bool_,
    lease_end=np.float64,
    crowd_sum=np.float64,  # unfinished jobs, summed over events, for themis
    crowd_samples=np.float64,
)

QUEUE = _record(
    first=np.int64,  # its waiting jobs are line[first:last]
    last=np.int64,
    running=np.int64,
    used=np.float64,
    demand=np.float64,
    share=np.float64,
    level=np.int64,
    partial=np.int64,  # the one running job below its cap
)

PROGRESS = _record(
    slot=np.int64,  # its place among the running or the paused jobs
    rate=np.float64,
    since=np.float64,  # when `done` and `debt` were last brought up to date
    done=np.float64,
    debt=np.float64,  # restart work, which is paid before any more is done
    total=np.float64,  # the work after which the job ends in this world
    resumed_at=np.float64,
    done_at_resume=np.float64,
)

TALLY = _record(
    effort=np.int64,
    busy=np.float64,  # GPU-seconds in use since the first scored job arrived
    finished=np.int64,
)


class Jobs(NamedTuple):
    """What is known of each job, the same in every world."""

    submit: Array
    gpus: Array
    full_rate: Array
    scaling: Array
    work: Array
    estimate: Array
    """What the scheduler believes; NaN until arrival if it is unknown."""
    forecast: Array
    """What predictions believe; NaN likewise."""
    queue: Array
    """Negative until the job is routed."""
    kind: Array
    """Jobs of one kind have the same width and curve."""
    curve: Array
    """Where the job's curve starts in `speedups`; negative if it scales linearly."""
    speedups: Array
    curve_points: int
    crowd_sum: Array
    """The clock's totals before the job arrived."""
    crowd_samples: Array


class Queues(NamedTuple):
    """The configuration, by queue."""

    weight: Array
    quota: Array
    """In whole GPUs, where a real scheduler has one."""
    max_size: Array
    max_gpus: Array
    min_scaling: Array
    caps: Array
    """By kind of job, then level."""


class History(NamedTuple):
    """The durations of finished jobs."""

    group: Array
    """Jobs of one user and name share a group; negative for a job with neither."""
    latest: Array
    previous: Array
    rank: Array
    """Each job's place, from 1, among all durations."""
    sorted_durations: Array
    counts: Array
    """A Fenwick tree over the ranks of finished jobs."""
    size: int


class Scratch(NamedTuple):
    """Holds nothing between decisions. `wanted` is left all zero."""

    job: Array
    key: Array
    chosen: Array
    wanted: Array
    first_term: Array
    second_term: Array
    cursor: Array
    queue_gpus: Array
    queue_jobs: Array
    had_turn: Array


class Records(NamedTuple):
    """The results. Only the real world writes them."""

    start: Array
    finish: Array
    predicted: Array
    informed: Array
    preemptions: Array
    wasted: Array
    tally: Any


class World(NamedTuple):
    """The cluster at one instant: the real one, or a copy that is played forward."""

    real: bool
    truth: Array
    """The work after which each job ends in this world."""
    clock: Any
    clocks: Array
    """The one-item array that holds `clock`."""
    queue: Array
    cap_sums: Array
    """By queue, then level: the summed caps of its unfinished jobs."""
    line: Array
    progress: Array
    """By job. Valid only for running and paused jobs, so a copy skips the backlog."""
    paused: Array
    running: Array
    """By slot, as are `held`, `end` and `due`."""
    held: Array
    end: Array
    """Infinite past the last running job."""
    due: Array
    """Gang mode: the estimated end."""
    rules: Any
    jobs: Jobs
    queues: Queues
    history: History
    scratch: Scratch
    records: Records


class Plan(NamedTuple):
    """What one call of the engine is to do."""

    jobs: int
    scored_from: int
    scored_to: int
    """The run ends when the scored jobs have."""
    predict: Array
    effort_limit: int
    probes: int
    probe_times: Array
    probe_gpus: Array
    """By probe, then queue, as is `probe_waiting`."""
    probe_waiting: Array


class Resume(NamedTuple):
    """The state of the first `jobs` jobs, which have already arrived."""

    jobs: int
    done: Array
    debt: Array
    held: Array
    """Overwritten with the first decision."""
    decide_only: bool
