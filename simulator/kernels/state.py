"""The memory that the kernels work in. It is all allocated before the first event.

Jobs are numbered in order of submission, but may become eligible in another. Work is counted in
seconds on one GPU in elastic mode, and in seconds at full width in gang mode, where every running
job's rate is therefore 1.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

BY_ARRIVAL, BY_WORK_LEFT, BY_AREA_LEFT = range(3)
BACKFILL_NONE, BACKFILL_HEADS, BACKFILL_ALL = range(3)
NO_JOB = NO_QUEUE = -1
FINISHED = -1


def record(**fields: type) -> np.dtype[Any]:
    """The type of an array whose items have these attributes."""
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))


RULES = record(
    order=np.int64,  # of the waiting lines
    tie_sign=np.int64,  # 1 if equal ranks go to the earlier job, -1 if to the later
    gang=np.bool_,
    gpus=np.float64,
    slack=np.float64,  # GPU counts closer than this are equal
    queues=np.int64,
    capped=np.bool_,  # some queue may hold only a part of the GPUs
    levels=np.int64,  # efficiency thresholds that give different caps
    whole_shares=np.bool_,  # elastic shares round down, and only capped widths count as demand
    restart_cost=np.float64,
    checkpoint_interval=np.float64,  # 0 if progress is never lost
    learning=np.bool_,  # some estimate depends on the jobs finished so far
    estimates_from_history=np.bool_,
    predicts_from_history=np.bool_,
    predicts_on_truth=np.bool_,
    gated=np.bool_,  # some job has dependencies, or a release after its arrival
    by_job=np.bool_,  # `World.blockers` and `World.by_job` are in use
    shared=np.bool_,  # `World.held_beside` is in use
    origin=np.float64,  # the clock's zero, in seconds after the history's first arrival
    event_limit=np.int64,
)

CLOCK = record(
    now=np.float64,
    used=np.float64,
    demand=np.float64,
    arrived=np.int64,
    oldest=np.int64,  # all earlier jobs have finished; kept only under `rules.by_job`
    unfinished=np.int64,
    running=np.int64,
    paused=np.int64,
    releases=np.int64,
    holdings=np.int64,
    listed=np.int64,
    events=np.int64,
    changes=np.int64,  # of any job's allocation
    shares_stale=np.bool_,
    alarm=np.float64,  # when to decide again even if nothing happens
    far_job=np.int64,  # the last blocked job that had to wait for many ends
    far_fit=np.float64,  # and when it would fit
    crowd_sum=np.float64,  # unfinished jobs, summed over events, for themis
    crowd_samples=np.float64,
)

QUEUE = record(
    first=np.int64,  # its waiting jobs are line[first:last]
    last=np.int64,
    unfinished=np.int64,
    running=np.int64,
    used=np.float64,
    demand=np.float64,
    share=np.float64,
    level=np.int64,
    partial=np.int64,  # the one running job below its cap
)

PROGRESS = record(
    slot=np.int32,  # its place among the running or the paused jobs
    layout=np.int32,  # on a site: how it is placed
    rate=np.float64,
    since=np.float64,  # when `done` and `debt` were last brought up to date
    done=np.float64,
    debt=np.float64,  # restart work, which is paid before any more is done
    total=np.float64,  # the work after which the job ends in this world
    resumed_at=np.float64,
    done_at_resume=np.float64,
)

RELEASE = record(rank=np.float64, job=np.int64)  # the rank is its time

HOLDING = record(due=np.float64, job=np.int32, node=np.int32, units=np.int64)

BESIDE = record(cpus=np.int64, memory=np.int64)

TALLY = record(
    effort=np.int64,
    busy=np.float64,  # GPU-seconds in use since the first scored job arrived
    learned=np.int64,  # finished jobs in the history
    awaited=np.int64,  # jobs that the run still waits for
    probed=np.int64,
)


class Jobs(NamedTuple):
    """What is known of each job, the same in every world."""

    submit: Array
    """Ascending."""
    release: Array
    """The job is not eligible before this. One that is earlier than `submit` has aged since."""
    gpus: Array
    full_rate: Array
    scaling: Array
    work: Array
    estimate: Array
    """The work that the scheduler expects; NaN until arrival if it is unknown."""
    predicted: Array
    """The work that predictions expect; NaN likewise."""
    limit: Array
    """The work that predictions never pass; infinite if there is no such bound."""
    time_limit: Array
    """In seconds, for routing; NaN if the job states none."""
    priority: Array
    """What a real scheduler has given the job; NaN where the model decides."""
    queue: Array
    """Negative until the job is routed."""
    kind: Array
    """Jobs of one kind have the same width and curve."""
    profile: Array
    """Jobs of one profile are alike to a site."""
    curve: Array
    """Where the job's curve starts in `speedups`; negative if it scales linearly."""
    speedups: Array
    curve_points: int
    as_wide: Array
    """The first of the consecutive jobs that have this one's width. It is set on arrival."""
    alike: Array
    """The same for width and estimate, as the tasks of an array have."""
    crowd_sum: Array
    """The clock's totals before the job arrived."""
    crowd_samples: Array


class Dependencies(NamedTuple):
    """Job j waits for `before[first_before[j] : first_before[j + 1]]`, and `after` is the reverse.

    Read only under `rules.gated`.
    """

    first_before: Array
    before: Array
    first_after: Array
    after: Array


class Queues(NamedTuple):
    """The configuration, by queue."""

    weight: Array
    most: Array
    """The GPUs that its jobs may hold at once; infinite if there is no such cap."""
    max_size: Array
    max_time: Array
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
    """Each job's place, from 1, among all durations. 0 if nothing is to be learned from it."""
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


class JobLog(NamedTuple):
    """The results. Only a real world writes them."""

    start: Array
    finish: Array
    predicted: Array
    informed: Array
    preemptions: Array
    wasted: Array
    tally: Any


class Errand(NamedTuple):
    """What one call of an entry is to do."""

    jobs: int
    first_scored: int
    awaited: Array
    """By job: 1 if the run waits for it to finish, and -1 once it has."""
    awaits_starts: bool
    """Whether it is enough that the job has started."""
    predict: Array
    on_estimates: bool
    """Whether to predict on estimates too, and not only on true run times."""
    effort_limit: int
    stop: Array
    """One flag, which another thread may set."""
    probes: int
    probe_times: Array
    probe_gpus: Array
    """By probe, then queue, as is `probe_waiting`."""
    probe_waiting: Array


class Outset(NamedTuple):
    """A cluster at time zero, from which several futures are played. None if `draws` is 0."""

    draws: int
    jobs: int
    """So many have arrived. The next three arrays describe them."""
    done: Array
    debt: Array
    held: Array
    decide_only: bool
    totals: Array
    """Each job's work. By draw, then job, as are `start` and `finish`."""
    decided: Array
    """Filled with the GPUs that each job holds after the first decision."""
    start: Array
    finish: Array


class World(NamedTuple):
    """The cluster at one instant: the real one, or a copy that is played forward.

    All that changes lies in `block` or in one of the arrays from `line` to `listed`.
    """

    real: bool
    """Whether jobs arrive in it, and what happens is recorded."""
    truth: Array
    """The work after which each job ends in this world."""
    block: Array
    """The bytes of all state whose size is fixed: the next five members."""
    block_size: int
    clock: Any
    queue: Array
    cap_sums: Array
    """By queue, then level: the summed caps of its unfinished jobs."""
    own: Any
    """The scheduler's own arrays."""
    occupancy: Any
    """The capacity's own arrays."""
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
    releases: Array
    """A heap of the jobs that wait only for their time to come."""
    holdings: Array
    """On a site, what each running job has of each of its nodes, in order of `due`."""
    held_beside: Array
    """On shared nodes, the CPUs and memory of each of those holdings."""
    blockers: Array
    """By job, from `clock.oldest`: how many jobs it still depends on, or FINISHED."""
    by_job: Array
    """The scheduler's own record of each job, valid from `clock.oldest`."""
    listed: Array
    """A list of the scheduler's own, `clock.listed` long."""
    scheduler: Any
    """Its tables. Their class chooses the scheduler's hooks."""
    capacity: Any
    """Likewise: one pool, or a site's nodes."""
    rules: Any
    jobs: Jobs
    dependencies: Dependencies
    queues: Queues
    history: History
    scratch: Scratch
    records: JobLog
    errand: Errand
    present: Outset
