"""Says in words why a job of an outside scheduler waits. Reason codes are Slurm's."""

from collections import Counter, defaultdict
from functools import cached_property

from queuetune.base.words import counted, format_number
from queuetune.scheduler.cluster import Cluster
from queuetune.scheduler.job import Job
from queuetune.scheduler.mirror.prospects import binding_cap, refusals
from queuetune.scheduler.mirror.reasons import (
    BEGIN_TIME,
    ON_NODES,
    ORDINARY,
    THROTTLED,
    Cause,
    cause_of,
    names_a_hold,
)
from queuetune.scheduler.obstacles import Explanation, Obstacles, cap_words


class Explanations:
    """For the cluster as it is now. Each costs microseconds, since a poll asks for all."""

    def __init__(self, cluster: Cluster, obstacles: Obstacles) -> None:
        self._cluster, self._obstacles = cluster, obstacles
        self._free = format_number(max(cluster.spec.gpus - cluster.gpus_in_use, 0))

    def of(self, job: Job) -> Explanation:
        state = job.state
        cause = cause_of(state.pending, state.on_hold)
        about, words = self._because(job, cause)
        if "," in state.pending and not state.on_hold and names_a_hold(state.pending):
            words += " Some task of its array is on hold, and may be this one."
        return about, words

    def _because(self, job: Job, cause: Cause) -> Explanation:
        state, spec = job.state, job.spec
        if state.open_dependencies and (
            cause.kind == "dependency" or state.pending in ("", "None")
        ):
            return "dependencies", self._dependencies(job)
        if state.on_hold and cause.kind != "person" and (found := self._without_times(job, cause)):
            return found
        if cause is ORDINARY:
            return self._in_line(job)
        if cause is THROTTLED:
            running = self._in_use["array", spec.array or ""][0]
            if running < (spec.array_throttle or 1):
                return "limit", "Its array may run only so many tasks at once."
            return "limit", f"Its array has {counted(running, 'task')} running, the most allowed."
        if cause.kind in ON_NODES and (found := self._obstacles.reservation(job, wholly=False)):
            return found
        if cause.cap:
            return self._capped(job, cause)
        if cause.words:
            return cause.about, cause.words
        text = state.pending if " " in state.pending else f"Its scheduler says {state.pending}."
        return "hold" if state.on_hold else "queue", text

    def _dependencies(self, job: Job) -> str:
        awaited = [x for id_ in job.state.open_dependencies if (x := self._cluster.jobs.get(id_))]
        if not awaited:
            return cause_of("Dependency").words
        held = next((x for x in awaited if x.state.on_hold), None) if job.state.on_hold else None
        words = dependency_words((held or awaited[0]).spec.key, len(awaited))
        if held and cause_of(held.state.pending).kind in ("person", "dependency", "modelled"):
            return f"{words}, and so on a job that is on hold."
        return f"{words}, and so on a job that has no times." if job.state.on_hold else f"{words}."

    def _without_times(self, job: Job, cause: Cause) -> Explanation | None:
        """Where the scheduler's reason does not tell why there are none."""
        spec = job.spec
        if spec.reservation and (cause is ORDINARY or cause.kind in ON_NODES):
            words = f"It waits for the reservation {spec.reservation}, whose jobs get no times."
            return "reservation", words
        if cause.kind not in ("unknown", "outside") and (why := refusals(self._cluster.spec)(spec)):
            return "hold", f"By the cluster's settings it could never start: {why}."
        if cause is ORDINARY or cause is THROTTLED:
            if job.state.open_dependencies:
                return "dependencies", self._dependencies(job)
            if spec.after and job.state.priority != 0:
                return "dependencies", "It depends on a job that has no times."
            return "hold", "It is on hold."
        return None

    def _in_line(self, job: Job) -> Explanation:
        state = job.state
        if state.not_before and state.not_before > self._cluster.now:
            return BEGIN_TIME.about, BEGIN_TIME.words
        if state.open_dependencies:
            return "queue", "Earlier tasks of its array go first."
        if found := self._obstacles.reservation(job, wholly=True):
            return found
        if (ahead := self._ahead.get(job.spec.id)) and state.pending != "Resources":
            return "queue", f"{ahead:,} {'job goes' if ahead == 1 else 'jobs go'} before it."
        if state.pending == "Priority":
            return "queue", "Jobs of higher priority go before it."
        if found := self._obstacles.shortage(job) or self._obstacles.reservation(job, wholly=False):
            return found
        needs = counted(job.spec.gpus, "GPU")
        return "gpus", f"It is next, and needs {needs}, with {self._free} free."

    def _capped(self, job: Job, cause: Cause) -> Explanation:
        assert cause.cap
        spec, (level, owner, resource) = job.spec, cause.cap
        setter = f"QOS {spec.qos}" if level == "QOS" and spec.qos else "your account"
        if owner == "job":
            return "hold", f"It asks for what {setter} does not allow one job. Change its request."
        if cause.kind == "cap" and (words := binding_cap(self._obstacles, job, cause)):
            return "limit", words
        name = {"user": spec.user, "account": spec.account, "qos": spec.qos}[owner]
        jobs, gpus = self._in_use[owner, name]
        if owner == "user" and level == "QOS":
            # The cap may be that of the partition's QOS, which no job names.
            jobs, gpus = self._in_use.get(("user in qos", f"{name}/{spec.qos}"), (jobs, gpus))
        who = {"account": f"Account {name} has", "qos": f"QOS {name} has"}.get(owner, "You have")
        if resource == "jobs" and jobs:
            return "limit", cap_words(who, "jobs", jobs)
        if resource == "GPUs" and gpus:
            return "limit", cap_words(who, "gpus", gpus, spec.gpus)
        return "limit", f"{who} reached a limit on {resource} ({job.state.pending})."

    @cached_property
    def _in_use(self) -> dict[tuple[str, str], list[float]]:
        """Running jobs and their GPUs."""
        totals: dict[tuple[str, str], list[float]] = defaultdict(lambda: [0, 0])
        for job in self._cluster.engaged.values():
            spec = job.spec
            for owner in (
                ("user", spec.user),
                ("user in qos", f"{spec.user}/{spec.qos}"),
                ("account", spec.account),
                ("qos", spec.qos),
                ("array", spec.array or ""),
            ):
                totals[owner][0] += 1
                totals[owner][1] += job.state.held
        return totals

    @cached_property
    def _ahead(self) -> dict[int, int]:
        """For each waiting job, how many of its partition go first."""
        waiting = [job for job in self._cluster.jobs.values() if job.state.phase == "waiting"]
        waiting.sort(key=lambda job: (-(job.state.priority or 0), job.spec.submitted, job.spec.id))
        counts: Counter[str] = Counter()
        ahead = {}
        for job in waiting:
            ahead[job.spec.id] = counts[job.spec.partition]
            counts[job.spec.partition] += cause_of(job.state.pending) is ORDINARY
        return ahead


def dependency_words(first: object, count: int) -> str:
    return f"It depends on job {first}" + (f" and {count - 1:,} more" if count > 1 else "")
