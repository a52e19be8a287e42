"""What an operator can do about each large cause."""

from queuetune.base.words import capitalized
from queuetune.optimizer.explaining.explanation import LARGE, CapWaiting, Explanation, Lever
from queuetune.optimizer.explaining.sentences import is_negligible, share
from queuetune.simulator.analysis.waiting.causes import Cause
from queuetune.simulator.model.sites.site import Site

_MOST_CAPS = 3
_ADVICE: dict[Cause, str] = {
    "held": "No setting changes this. Users chose it, with holds, start times, dependencies and "
    "limits on their job arrays.",
    "outage": "Shorter or fewer outages and reservations, or maintenance on a part of the nodes "
    "at a time.",
    "full": "More nodes, or less work. `queuetune compare --nodes-for` says how many. Queues and "
    "priorities cannot add room, but can let short jobs go first; `queuetune optimize` tries that.",
    "fragmented": "Pack small jobs onto the same nodes, or keep some nodes for jobs that need "
    "whole ones. Jobs that name a number of nodes which they do not need can leave it out.",
    "behind": "Backfill. Fewer reservations or a shorter window let more jobs start in the gaps, "
    "at some cost to wide jobs, and so do time limits nearer to the real run times.",
    "unknown": "Look for what the record lacks: nodes that were down or reserved, CPUs, memory or "
    "licences, other partitions' jobs on the same nodes, and holds if it has no eligible times.",
}
_BEHIND = {
    "kueue": "The order in a queue. With BestEffortFIFO in place of StrictFIFO, a job that fits "
    "may pass one that does not.",
    "volcano": "The queues' weights and what each deserves, which keep GPUs for a queue whose next "
    "job does not fit yet.",
}
_STRANDED = (
    "Keep CPUs and memory for the GPUs: cap what a job may take for each GPU, or what jobs without "
    "GPUs may take of a GPU node (MaxCPUsPerNode on their partition). "
)
_NODES_DOWN = " Nodes that were down look like such gaps, so check those first."
_READ_THE_SITE = " A site from `queuetune site read` adds the real nodes and caps."


def levers(explanation: Explanation, site: Site | None) -> tuple[Lever, ...]:
    """Largest first."""
    if is_negligible(explanation):
        return ()
    advice = dict(_ADVICE)
    advice["behind"] = _BEHIND.get(site.scheduler if site else "", advice["behind"])
    if not (site and site.out_of_service):
        advice["behind"] += _NODES_DOWN
    advice["unknown"] += _READ_THE_SITE * (site is None or site.fitted is not None)
    if explanation.stranded_gpus:
        advice["fragmented"] = _STRANDED + advice["fragmented"]
    if caps := explanation.caps:
        large = [cap for cap in caps[:_MOST_CAPS] if explanation.part(cap.seconds) >= LARGE / 2]
        advice["cap"] = " ".join([*map(_about_cap, large or caps[:1]), _about_raising(caps)])
    return tuple(
        Lever(cause=cause, share=explanation.shares[cause], advice=advice[cause])
        for cause in explanation.ranked
        if explanation.shares[cause] >= LARGE and cause in advice
    )


def _about_cap(cap: CapWaiting) -> str:
    own = f", or {cap.known_as} to the scheduler" if cap.known_as else ""
    where = f" (`{cap.setting}`{own})" if cap.setting else ""
    room = share(cap.with_room / cap.seconds)
    return f"{capitalized(cap.words)}{where}: there was room for the job {room} of the time."


def _about_raising(caps: tuple[CapWaiting, ...]) -> str:
    if sum(cap.with_room for cap in caps) < LARGE * sum(cap.seconds for cap in caps):
        return "So a higher cap would mostly move the waiting to others."
    return (
        "A higher cap would use that room, and may make others wait. `queuetune optimize` and "
        "`advise` weigh the two."
    )
