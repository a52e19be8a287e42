"""What a Workload's conditions, reasons and messages mean for its times.

A Workload gets times only while it waits for quota that the model counts. Any other reason,
known or not, holds it, unless Kueue says when it will try again.
"""

import math
import re
from collections.abc import Callable
from typing import Any

from queuetune.simulator.model.job_requests import MAX_LABEL
from queuetune.traces.cells.labels import clean_text
from queuetune.traces.formats.kubernetes.object_rows import condition_of, earlier_seconds
from queuetune.traces.tables.json_records import Node

_IN_LINE = ("", "Pending", "PendingEvaluation", "WaitingForQuota", "WaitingForPreemptedWorkloads")
_CANNOT = "It cannot be admitted."
_PAUSED = "Its admission is on hold."
_NO_FLAVOUR = "No flavour of its queue suits it."
_TOO_LARGE = "It asks for more than its queue can ever have."
_STOPPED = "Its queue is stopped or inactive."
_OTHERS_PODS = "It waits for other jobs' pods to be ready."
_DEACTIVATED = "It is deactivated. Set spec.active to true."
_BY_REASON = {
    "Inadmissible": _CANNOT,
    "Misconfigured": _CANNOT,
    "Suspended": _STOPPED,
    "NoMatchingFlavor": _NO_FLAVOUR,
    "ExceedsMaxQuota": _TOO_LARGE,
    # Kueue gives this reason once the job would not fit even if no other ran.
    "TopologyPlacementFailed": "The nodes' topology has no place for it.",
    "OnHold": "It is on hold.",
    "AdmissionGated": _PAUSED,
    "Deactivated": _DEACTIVATED,
    "Waiting": _OTHERS_PODS,
    "WaitingForPodsReady": _OTHERS_PODS,
}
# Up to 0.19, all of these have the reason Pending.
_BY_MESSAGE = {
    re.compile(
        r"workload namespace|resources validation failed|resources didn't satisfy LimitRange"
        r"|ClusterQueue \S+ not found|failed to assign flavors|Could not obtain workload namespace"
    ): _CANNOT,
    re.compile(r"ClusterQueue \S+ is inactive"): _STOPPED,
    re.compile(r"The workload has failed admission checks"): _PAUSED,
    re.compile(r"Workload requires preemption, but it's gated"): _PAUSED,
}
_POD_SET = re.compile(r"(?:^|; )couldn't assign flavors to pod set [^:\s]*: ")
_SHORT = re.compile(r"insufficient unused quota for (\S+) in flavor ([^,\s]+)")
_BEYOND = re.compile(r"insufficient quota for \S+ in flavor ([^,\s]+)")
_PASSING = re.compile(
    r'topology "[^"]*" (allows to fit only|doesn\'t allow to fit)|in the nomination mapping'
    r"|Pending the (preemption|migration) of|Preempting \d+ workload"
)
_INVALID = re.compile(r"resources validation failed|resources didn't satisfy|failed to assign")
_NOT_YET_TRIED = "Workload is pending evaluation"
_NO_EARLIER_SETS = "previously considered podsets requests (0) + "

IsCounted = Callable[[str], bool]
"""Whether the model has the quotas of a resource."""


def state_of(item: Node, end: float, is_counted: IsCounted) -> dict[str, Any]:
    """The fields of a QueuedJob that follow from the Workload's status."""
    status, earlier = item["status"], earlier_seconds(item["status"])
    admitted, finished = condition_of(status, "Admitted"), condition_of(status, "Finished")
    fields: dict[str, Any] = {"earlier_seconds": earlier}
    if admitted:
        fields["started"] = admitted["lastTransitionTime"].instant()
    # The eviction stays among the conditions of a Workload that was switched on again.
    evicted = condition_of(status, "Evicted")["reason"].text()
    timed_out = "MaximumExecutionTime" in evicted and item["spec"]["active"].value is not True
    if finished or timed_out:
        if not admitted and earlier:
            fields = {"started": end - earlier, "earlier_seconds": 0}
        return fields | {"ended": end} | _ending(finished, ran="started" in fields)
    if admitted:
        return fields | {"state": "running"}
    return fields | _unadmitted(item, is_counted)


def stays_at_head(item: Node) -> bool:
    """Whether a held Workload is still in its queue's line, where it blocks a StrictFIFO one."""
    condition = condition_of(item["status"], "QuotaReserved", "False")
    message = _message(condition)
    unfit = condition["reason"].is_word("NoMatchingFlavor", "ExceedsMaxQuota")
    return item["spec"]["active"].value is not False and bool(
        unfit or _POD_SET.match(message) or _INVALID.match(message)
    )


def shortened(text: str) -> str:
    return text if len(text) <= MAX_LABEL else f"{text[: MAX_LABEL - 1]}…"


def _ending(finished: Node, ran: bool) -> dict[str, str]:
    """The message is left out: it is the job's own, and may hold its command."""
    why = finished["reason"].text()
    if not finished:
        return {"state": "failed", "reason": "It reached its time limit."}
    if why == "Succeeded" or _message(finished) == "Job finished successfully":
        return {"state": "finished"}
    if why == "WorkloadSliceReplaced":
        reason = "It was resized, and goes on as another Workload."
        return {"state": "finished" if ran else "cancelled", "reason": reason}
    if why == "OwnerNotFound":
        return {"state": "cancelled", "reason": "Its job was deleted."}
    return {"state": "failed", "reason": f"Kueue says {why[:100]}."}


def _unadmitted(item: Node, is_counted: IsCounted) -> dict[str, Any]:
    status = item["status"]
    target = condition_of(status, "DeactivationTarget")
    if target or item["spec"]["active"].value is False:
        evicted = condition_of(status, "Evicted")
        by_kueue = target or (evicted if "DueTo" in evicted["reason"].text() else target)
        return _held(_DEACTIVATED, _message(by_kueue))
    checks = "; ".join(
        f"{each['name'].text()} is {each['state'].text()}: {_message(each)}".rstrip(": ")
        for each in status["admissionChecks"].each()
        if not each["state"].is_word("Ready")
    )
    again = status["requeueState"]["requeueAt"].instant()
    if condition_of(status, "QuotaReserved") and math.isnan(again):
        waits = checks or _message(condition_of(status, "Admitted", "False"))
        return _held("It has its quota, and waits for its admission checks.", waits)
    if pods := condition_of(status, "WaitingForReplacementPods"):
        return _held("It waits for pods of its group to be replaced.", _message(pods))
    condition = condition_of(status, "QuotaReserved", "False")
    reason, message = condition["reason"].text(), _message(condition)
    if cause := _obstacle(reason, message, is_counted):
        return _held(cause, message)
    out_of_line = condition_of(status, "Requeued", "False")
    message = _message(out_of_line) or message
    if not math.isnan(again):
        return {"not_before": again, "reason": _saying("Kueue tries it again later.", message)}
    if out_of_line:
        return _held("It was evicted, and is not back in its queue.", message)
    if any(each["state"].is_word("Retry", "Rejected") for each in status["admissionChecks"].each()):
        return _held("An admission check has failed.", checks)
    if not message or message.startswith(_NOT_YET_TRIED):
        return {}
    return {"reason": _saying("It waits for its turn.", message)}


def _obstacle(reason: str, message: str, is_counted: IsCounted) -> str | None:
    if reason not in _IN_LINE:
        return _BY_REASON.get(reason, f"Kueue holds it for the reason {reason[:60]}.")
    causes = [cause for start, cause in _BY_MESSAGE.items() if start.match(message)]
    causes += filter(None, (_in_flavours(x, is_counted) for x in _POD_SET.split(message)[1:]))
    return next(iter(causes), None)


def _in_flavours(message: str, is_counted: IsCounted) -> str | None:
    """For one pod set. It is enough that one flavour will have room for it."""
    beyond, short = set(_BEYOND.findall(message)), _SHORT.findall(message)
    uncounted = {flavour: name for name, flavour in short if not is_counted(name)}
    open_flavours = {flavour for _, flavour in short} - beyond
    if open_flavours - uncounted.keys() or _PASSING.search(message):
        return None
    if open_flavours:
        return f"It waits for {uncounted[min(open_flavours)][:60]}, which gives no times."
    return _TOO_LARGE if beyond else _NO_FLAVOUR


def _message(holder: Node) -> str:
    """Whole, where `text` would cut it."""
    return str(holder["message"].value or "")


def _held(cause: str, message: str) -> dict[str, Any]:
    return {"state": "held", "reason": _saying(cause, message)}


def _saying(cause: str, message: str) -> str:
    """Where both do not fit, Kueue's own words count for more."""
    brief = _POD_SET.sub("; ", message).removeprefix("; ").replace(_NO_EARLIER_SETS, "")
    brief = " ".join(map(clean_text, brief[: 2 * MAX_LABEL].split()))
    whole = f"{cause} Kueue says: {brief}" if brief else cause
    return whole if len(whole) <= MAX_LABEL else shortened(f"Kueue says: {brief}")
