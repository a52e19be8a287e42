"""Says in words why a job of an outside scheduler waits. Reason codes are Slurm's."""

import re
from collections import Counter, defaultdict
from functools import cache, cached_property

from queuetune.base.words import counted, format_number
from queuetune.scheduler.cluster import Cluster
from queuetune.scheduler.job import Job
from queuetune.scheduler.obstacles import Explanation, Obstacles, cap_words
from queuetune.simulator.model.sites.site import typed

_FIXED: dict[str, Explanation] = {
    "JobHeldUser": ("hold", "You have put it on hold. Release it with scontrol release."),
    "JobHeldAdmin": ("hold", "An administrator has put it on hold."),
    "JobHoldMaxRequeue": ("hold", "It was requeued too often, and is on hold."),
    "DependencyNeverSatisfied": ("hold", "Its dependency can never be met. Cancel it."),
    "PartitionDown": ("hold", "Its partition is down."),
    "PartitionInactive": ("hold", "Its partition is inactive."),
    "PartitionTimeLimit": ("hold", "Its time limit is above its partition's. Lower it."),
    "PartitionNodeLimit": ("hold", "Its partition does not allow that many nodes."),
    "PartitionConfig": ("hold", "It asks for more than its partition has."),
    "BadConstraints": ("hold", "No node meets its constraints."),
    "InvalidAccount": ("hold", "Its account is not valid."),
    "InvalidQOS": ("hold", "Its QOS is not valid."),
    "QOSNotAllowed": ("hold", "Its QOS is not allowed here."),
    "AccountNotAllowed": ("hold", "Its account is not allowed in its partition."),
    "BeginTime": ("time", "Its begin time has not come."),
    "Dependency": ("dependencies", "It depends on a job that has not ended."),
    "Reservation": ("reservation", "Its reservation has not begun, or is full."),
    "ReqNodeNotAvail": ("reservation", "The nodes that it needs are down, drained or reserved."),
    "NodeDown": ("reservation", "A node that it needs is down."),
    "Licenses": ("limit", "It waits for a licence."),
    "Cleaning": ("start", "It was requeued, and its last run is being cleaned up."),
}
_UNINFORMATIVE = ("", "None", "Priority", "Resources")
_RESERVED = ("Reservation", "ReqNodeNotAvail")
_CAP = re.compile(r"(?P<level>QOS|Assoc|)(?P<kind>Max|Grp|Min)(?P<rest>[A-Z]\w*)")
_PER_JOB = re.compile(r"PerJob|PerNode|^Wall")
_RESOURCES = {"GRES": "GPUs", "Cpu": "CPUs", "Mem": "memory", "Node": "nodes", "Billing": "billing"}
_CAPPED = {"GPUs": typed(""), "CPUs": "cpus", "memory": "memory"}


class Explanations:
    """For the cluster as it is now. Each costs microseconds, since a poll asks for all."""

    def __init__(self, cluster: Cluster, obstacles: Obstacles) -> None:
        self._cluster, self._obstacles = cluster, obstacles
        self._free = format_number(max(cluster.spec.gpus - cluster.gpus_in_use, 0))

    def of(self, job: Job) -> Explanation:
        state, spec = job.state, job.spec
        code = state.pending.partition(",")[0]
        if code == "JobArrayTaskLimit":
            running = self._in_use["array", spec.array or ""][0]
            return "limit", f"Its array has {counted(running, 'task')} running, the most allowed."
        if (awaited := state.open_dependencies) and code in ("Dependency", "", "None"):
            words = dependency_words(self._cluster.jobs[awaited[0]].spec.key, len(awaited))
            held = ", and so on a job that is on hold" if state.on_hold else ""
            return "dependencies", f"{words}{held}."
        if spec.reservation and code in (*_UNINFORMATIVE, *_RESERVED):
            return (
                "reservation",
                f"It waits for the reservation {spec.reservation}, whose jobs get no times.",
            )
        if code in _RESERVED and (found := self._obstacles.reservation(job, wholly=False)):
            return found
        if code in _FIXED:
            return _FIXED[code]
        if cap := _cap(code):
            return self._capped(job, *cap)
        if code not in _UNINFORMATIVE:
            text = state.pending if " " in state.pending else f"Its scheduler says {code}."
            return "hold" if state.on_hold else "queue", text
        if state.on_hold:
            return "hold", "It is on hold."
        if state.not_before and state.not_before > self._cluster.now:
            return _FIXED["BeginTime"]
        ahead = self._ahead.get(job.id)
        if state.open_dependencies:
            return "queue", "Earlier tasks of its array go first."
        if found := self._obstacles.reservation(job, wholly=True):
            return found
        if ahead and code != "Resources":
            return "queue", f"{counted(ahead, 'job')} {'goes' if ahead == 1 else 'go'} before it."
        if code == "Priority":
            return "queue", "Jobs of higher priority go before it."
        if found := self._obstacles.shortage(job) or self._obstacles.reservation(job, wholly=False):
            return found
        return "gpus", f"It is next, and needs {counted(spec.gpus, 'GPU')}, with {self._free} free."

    def _capped(self, job: Job, level: str, owner: str, resource: str) -> Explanation:
        spec = job.spec
        setter = f"QOS {spec.qos}" if level == "QOS" and spec.qos else "your account"
        if owner == "job":
            return "hold", f"It asks for what {setter} does not allow one job. Change its request."
        if resource in _CAPPED and self._cluster.spec.site:
            # Only the site says which GPU type is capped, and how near the CPUs and memory are.
            for capped, words in self._obstacles.caps(job).items():
                if capped.startswith(_CAPPED[resource]):
                    return "limit", words
        name = {"user": spec.user, "account": spec.account, "qos": spec.qos}[owner]
        jobs, gpus = self._in_use[owner, name]
        if owner == "user" and level == "QOS":
            # The cap may be that of the partition's QOS, which no job names.
            jobs, gpus = self._in_use.get(("user in qos", f"{name}/{spec.qos}"), (jobs, gpus))
        who = {"account": f"Account {name} has", "qos": f"QOS {name} has"}.get(owner, "You have")
        if resource == "jobs" and jobs:
            return "limit", cap_words(who, "jobs", jobs)
        if resource == "GPUs":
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
            ahead[job.id] = counts[job.spec.partition]
            counts[job.spec.partition] += job.state.pending in _UNINFORMATIVE
        return ahead


def dependency_words(first: object, count: int) -> str:
    return f"It depends on job {first}" + (f" and {count - 1:,} more" if count > 1 else "")


@cache
def _cap(code: str) -> tuple[str, str, str] | None:
    """Where a cap is set, whose jobs count towards it, and what of."""
    if not (match := _CAP.fullmatch(code)):
        return None
    level, kind, rest = match.groups()
    if kind == "Min" or _PER_JOB.search(rest):
        return level, "job", ""
    if kind == "Grp":
        owner = "qos" if level == "QOS" else "account"
    else:
        owner = "account" if "PerAccount" in rest else "user"
    resource = next(
        (word for start, word in _RESOURCES.items() if rest.lower().startswith(start.lower())),
        "jobs",
    )
    return level, owner, "use over time" if "Minutes" in rest else resource
