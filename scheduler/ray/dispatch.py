"""Turns allocations into attempts on a backend, and what is seen of attempts into job states.

A command starts only on the runner whose identity was stored first, and a runner starts it only
once. So a dispatcher may die at any point, or run beside another, and nothing starts twice.
"""

import signal
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Literal

from queuetune.scheduler.cluster import Cluster
from queuetune.scheduler.job import Attempt, Job
from queuetune.scheduler.ray.runner import RunnerStatus
from queuetune.simulator.wording import format_duration

MAX_HANDBACKS = 5
PLACEMENT_SECONDS = 120.0

Sighting = RunnerStatus | Literal["lost", "crowded"]
"""`crowded`: the attempt has no node yet, but one is large enough for it."""
Change = Callable[[], None]


@dataclass(frozen=True)
class Order:
    """What the backend should be doing for one attempt."""

    name: str
    job: int
    attempt: int
    gpus: int
    resources: Mapping[str, float]
    command: tuple[str, ...]
    environment: dict[str, str]
    runner: str | None
    stopping: bool
    grace_period: float


def name_prefix(cluster: Cluster) -> str:
    return f"{cluster.name}-{cluster.spec.uid}-"


def orders(cluster: Cluster) -> list[Order]:
    return [
        Order(
            name=_name(cluster, job),
            job=job.id,
            attempt=job.state.attempts,
            gpus=round(attempt.gpus),
            resources=job.spec.resources,
            command=job.spec.command,
            environment={
                "QUEUETUNE_CLUSTER": cluster.name,
                "QUEUETUNE_JOB": str(job.id),
                "QUEUETUNE_ATTEMPT": str(job.state.attempts),
                "QUEUETUNE_GPUS": str(round(attempt.gpus)),
            },
            runner=attempt.runner,
            stopping=attempt.stopping,
            grace_period=cluster.spec.grace_period,
        )
        for job in sorted(cluster.engaged.values(), key=_seniority)
        if (attempt := job.state.attempt)
    ]


def steps(cluster: Cluster, sightings: Mapping[str, Sighting]) -> Iterator[Change]:
    """The changes that are due. Asking changes nothing; take each step before the next."""
    if cluster.decision_is_due():
        yield cluster.decide
    for _, job in sorted(cluster.engaged.items()):
        if step := _follow(cluster, job, sightings.get(_name(cluster, job))):
            yield step
    for _, job in sorted(cluster.engaged.items()):
        attempt = job.state.attempt
        if attempt and not attempt.stopping and attempt.gpus != job.state.allocation:
            yield partial(_stop, cluster, job, attempt)
    if _is_draining(cluster, sightings):
        return
    # GPUs count as taken until the attempt that had them is seen to have ended.
    free = cluster.spec.gpus - cluster.gpus_in_use
    for job in sorted(cluster.engaged.values(), key=_seniority):
        if job.state.attempt is None and 0 < job.state.allocation <= free:
            free -= job.state.allocation
            yield partial(_open, cluster, job)


def _is_draining(cluster: Cluster, sightings: Mapping[str, Sighting]) -> bool:
    """Whether starts must pause, or narrow jobs would refill the nodes that a wide one needs."""
    attempts = {
        _name(cluster, job): job.state.attempt
        for job in cluster.engaged.values()
        if job.state.attempt
    }
    # With none of ours running, the nodes are held by others, and a pause would free nothing.
    return any(attempt.runner for attempt in attempts.values()) and any(
        sightings.get(name) == "crowded" and cluster.now - attempt.opened > PLACEMENT_SECONDS
        for name, attempt in attempts.items()
    )


def _follow(cluster: Cluster, job: Job, seen: Sighting | None) -> Change | None:
    state, attempt = job.state, job.state.attempt
    if attempt is None or seen == "crowded":
        return None
    if seen == "lost" or (seen and attempt.runner not in (None, seen["identity"])):
        return partial(_hand_back, cluster, job, "Ray lost its worker")
    if attempt.runner is None:
        if seen and attempt.gpus == state.allocation:
            return partial(_bind, cluster, job, attempt, seen["identity"])
        if cluster.now - attempt.opened > PLACEMENT_SECONDS:
            return partial(_hand_back, cluster, job, "no node was large enough for it")
        return None
    if seen and seen["ended_ago"] is not None:
        return partial(_conclude, cluster, job, seen, cluster.now - seen["ended_ago"])
    limit = job.spec.time_limit
    if seen and limit and job.unfinished and state.done_by(cluster.now) > limit * state.full_rate:
        reason = f"It passed its time limit of {format_duration(limit)}."
        return partial(cluster.end, job, "failed", reason, cluster.now)
    return None


def _open(cluster: Cluster, job: Job) -> None:
    job.state.attempts += 1
    job.state.attempt = Attempt(job.state.allocation, cluster.now)
    cluster.update(job)


def _bind(cluster: Cluster, job: Job, attempt: Attempt, runner: str) -> None:
    attempt.runner = runner
    # A long wait for a node says nothing of how long the next job takes to start.
    if (startup := cluster.now - attempt.opened) <= PLACEMENT_SECONDS:
        job.state.startup = startup
    cluster.hold(job, attempt.gpus, cluster.now)


def _stop(cluster: Cluster, job: Job, attempt: Attempt) -> None:
    attempt.stopping = True
    if attempt.runner is None:
        job.state.attempt = None
    cluster.update(job)


def _conclude(cluster: Cluster, job: Job, seen: RunnerStatus, time: float) -> None:
    time = max(time, job.state.since)
    # A command that saves a checkpoint on SIGTERM may well exit with 0, and is not done.
    if seen["interrupted"] or not job.unfinished:
        _close(cluster, job, time)
        return
    job.state.attempt = None
    if seen["exit_code"] == 0:
        cluster.end(job, "finished", None, time)
    else:
        cluster.end(job, "failed", _explain_failure(seen), time)


def _hand_back(cluster: Cluster, job: Job, why: str) -> None:
    job.state.handbacks += 1
    _close(cluster, job, cluster.now)
    if job.unfinished and job.state.handbacks >= MAX_HANDBACKS:
        reason = f"Ray handed it back {MAX_HANDBACKS} times; the last time, {why}."
        cluster.end(job, "failed", reason, cluster.now)


def _close(cluster: Cluster, job: Job, time: float) -> None:
    job.state.attempt = None
    if job.unfinished:
        cluster.hold(job, 0.0, time)
    else:
        cluster.update(job)


def _explain_failure(seen: RunnerStatus) -> str:
    code = seen["exit_code"]
    if code is None:
        return f"Its command could not be started: {seen['error']}"
    if code < 0:
        return f"Its command was ended by signal {-code} ({signal.strsignal(-code)})."
    return f"Its command exited with status {code}."


def _name(cluster: Cluster, job: Job) -> str:
    return f"{name_prefix(cluster)}{job.id}-{job.state.attempts}"


def _seniority(job: Job) -> tuple[float, int]:
    return job.state.released or 0.0, job.id
