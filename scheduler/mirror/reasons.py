"""What each of Slurm's reasons for a wait means for a job's times, and how it is put in words."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

from queuetune.scheduler.views import WaitReason

Kind = Literal[
    "modelled",  # Plays account for it.
    "person",  # It cannot run until somebody acts, so it has no times.
    "outside",  # Only the scheduler can name a start.
    "unknown",  # From Slurm, that is outside the model too.
    # Each of these is modelled if the model sees the same obstacle, and is otherwise outside it.
    "begin",
    "dependency",
    "cap",
    "reserved",
    "taken",  # Its nodes are reserved, or else too few GPUs are free.
    "crowded",  # The same, but so usual on a busy cluster that the job keeps its times.
]


class Cap(NamedTuple):
    level: str
    """`QOS`, `Assoc`, or empty for a QOS's cap on accounts."""
    owner: str
    """Whose use counts: `job`, `user`, `account` or `qos`."""
    resource: str


class Cause(NamedTuple):
    kind: Kind
    about: WaitReason = "queue"
    words: str = ""
    """Empty where the state of the cluster says more."""
    cap: Cap | None = None


def _person(words: str) -> Cause:
    return Cause("person", "hold", words)


def _limit(words: str) -> Cause:
    return Cause("outside", "limit", words)


ON_NODES = ("reserved", "taken", "crowded")
ORDINARY = Cause("modelled")
THROTTLED = Cause("modelled", "limit")
BEGIN_TIME = Cause("begin", "time", "Its begin time has not come.")
_NODES = "The nodes that it needs are down, drained or reserved."
_LAST_RUN = Cause("outside", "queue", "Its last run failed, and Slurm has not looked at it since.")
_HOLDS = ("JobHeldUser", "JobHeldAdmin", "JobHoldMaxRequeue")
_CODES = {
    "": ORDINARY,
    "None": ORDINARY,
    "Priority": ORDINARY,
    "Resources": ORDINARY,
    "JobArrayTaskLimit": THROTTLED,
    # These pass within seconds.
    "Cleaning": Cause(
        "modelled", "start", "It was requeued, and its last run is being cleaned up."
    ),
    "Prolog": Cause("modelled", "start", "Its nodes are being prepared."),
    "SchedDefer": ORDINARY,
    "FedJobLock": Cause("modelled", "start", "The federation is deciding where it runs."),
    "BeginTime": BEGIN_TIME,
    "Dependency": Cause("dependency", "dependencies", "It depends on a job that has not ended."),
    "Reservation": Cause("reserved", "reservation", "Its reservation has not begun, or is full."),
    "ReqNodeNotAvail": Cause("reserved", "reservation", _NODES),
    "JobHeldUser": _person("You have put it on hold. Release it with scontrol release."),
    "JobHeldAdmin": _person("An administrator has put it on hold."),
    "JobHoldMaxRequeue": _person("It was requeued too often, and is on hold."),
    "DependencyNeverSatisfied": _person("Its dependency can never be met. Cancel it."),
    "PartitionDown": _person("Its partition is down."),
    "PartitionInactive": _person("Its partition is inactive."),
    "PartitionTimeLimit": _person("Its time limit is above its partition's. Lower it."),
    "PartitionNodeLimit": _person("Its partition does not allow that many nodes."),
    "PartitionConfig": _person("It asks for more than its partition has."),
    "MaxMemPerLimit": _person("It asks for more memory than a CPU or node may have. Lower it."),
    "BadConstraints": _person("No node meets its constraints."),
    "InvalidAccount": _person("Its account is not valid."),
    "InvalidQOS": _person("Its QOS is not valid."),
    "QOSNotAllowed": _person("Its QOS is not allowed here."),
    "AccountNotAllowed": _person("Its account is not allowed in its partition."),
    "ReservationDeleted": _person("Its reservation was deleted."),
    "ReservationInvalid": _person("Its reservation is not valid."),
    "BurstBufferOperation": _person("An operation on its burst buffer failed."),
    "DeadLine": _person("It can no longer meet its deadline."),
    "NodeDown": Cause("outside", "reservation", "A node that it needs is down."),
    "FrontEndDown": Cause("outside", "reservation", "No front-end node is up."),
    "Constraints": Cause("outside", "reservation", "No node meets its constraints at present."),
    "Licenses": _limit("It waits for a licence."),
    "BurstBufferResources": _limit("It waits for room in a burst buffer."),
    "BurstBufferStageIn": Cause("outside", "start", "Its files are being staged in."),
    "NvidiaImexChannels": _limit("It waits for an IMEX channel."),
    "MpiPortsBusy": _limit("It waits for free MPI ports."),
    "MaxPoweredUpNodes": _limit("No more nodes may be powered up."),
    "PowerNotAvail": _limit("It waits for power."),
    "PowerReserved": _limit("The power that it needs is reserved."),
    "QOSUsageThreshold": _limit("Your fair share is below what its QOS requires."),
    "AccountingPolicy": _limit("A limit of its account or QOS holds it back."),
    "AssociationJobLimit": _limit("Your account has reached a limit on jobs."),
    "AssociationResourceLimit": _limit("Your account has reached a limit on resources."),
    "AssociationTimeLimit": _limit("Your account has reached a limit on time."),
    "QOSJobLimit": _limit("Its QOS has reached a limit on jobs."),
    "QOSResourceLimit": _limit("Its QOS has reached a limit on resources."),
    "QOSTimeLimit": _limit("Its QOS has reached a limit on time."),
    **dict.fromkeys(("SystemFailure", "JobLaunchFailure", "NonZeroExitCode"), _LAST_RUN),
    **dict.fromkeys(("RaisedSignal", "TimeLimit", "InactiveLimit", "OutOfMemory"), _LAST_RUN),
}
# Slurm prints these in place of a code.
_TEXTS = (
    ("Nodes required for job are DOWN", Cause("crowded", "queue", _NODES)),
    ("ReqNodeNotAvail, May be reserved", Cause("taken", "reservation", _NODES)),
    (r"Reservation \S+ was deleted", _CODES["ReservationDeleted"]),
    (r"Reservation \S+ is invalid", _CODES["ReservationInvalid"]),
    (r"uid \d+ not in group permitted", _person("Your groups may not use its partition.")),
    ("job requeued in (held|special exit) state", _person("It was requeued, and is on hold.")),
    (".* requeued held", _person("It failed to launch, and is on hold.")),
)
_CAP = re.compile(r"(?P<level>QOS|Assoc|)(?P<kind>Max|Grp|Min)(?P<rest>[A-Z]\w*)")
_RESOURCES = {
    "gres": "GPUs",
    "cpu": "CPUs",
    "mem": "memory",
    "jobs": "jobs",
    "submit": "submitted jobs",
    "node": "nodes",
    "billing": "billing",
    "license": "licences",
    "bb": "burst buffers",
    "energy": "energy",
}
_CAPPED_HERE = ("GPUs", "CPUs", "memory", "jobs")


@lru_cache(4096)
def cause_of(reason: str, held: bool = False) -> Cause:
    """squeue joins the reasons of an array's tasks with commas, and puts the range's own first."""
    for pattern, cause in _TEXTS:
        if re.match(pattern, reason):
            return cause
    codes = reason.split(",")
    code = next((each for each in codes if (each in _HOLDS) == held), codes[0])
    return _CODES.get(code) or _cap(code) or Cause("unknown")


def names_a_hold(reason: str) -> bool:
    return any(code in _HOLDS for code in reason.split(","))


def _cap(code: str) -> Cause | None:
    """Some two hundred codes are spelt from where a limit is set, whose it is, and what of."""
    if not (match := _CAP.fullmatch(code)):
        return None
    level, kind, rest = match.groups()
    if kind == "Min" or re.search("PerJob|PerNode", rest):
        return Cause("person", "hold", cap=Cap(level, "job", ""))
    if kind == "Grp":
        owner = "qos" if level == "QOS" else "account"
    else:
        owner = "account" if "PerAccount" in rest else "user"
    if "RunMin" in rest:
        resource = "the time that running jobs have left"
    elif re.search("Minutes|^Wall", rest):
        resource = "use over time"
    else:
        known = (word for start, word in _RESOURCES.items() if rest.lower().startswith(start))
        resource = next(known, "a resource")
    cap = Cap(level, owner, resource)
    return Cause("cap" if resource in _CAPPED_HERE else "outside", "limit", cap=cap)
