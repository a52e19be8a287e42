"""The team queues of a Kueue or Volcano site in plain words."""

from queuetune.simulator.model.sites.team_queues import (
    ClusterQueue,
    KueueSetup,
    Quota,
    VolcanoQueue,
    VolcanoSetup,
)

_RECLAIMS = {
    "lower-priority": "evicts borrowers of lower priority",
    "any": "evicts borrowers to get its quota back",
}
_PREEMPTS = {
    "lower-priority": "evicts its own jobs of lower priority",
    "lower-or-newer": "evicts its own jobs that are newer or of lower priority",
}


def describe_team_queues(setup: KueueSetup | VolcanoSetup) -> list[str]:
    """One sentence a queue."""
    if isinstance(setup, KueueSetup):
        return [_cluster_queue(queue) for queue in setup.queues]
    return [_volcano_queue(setup, queue) for queue in setup.queues]


def describe_team_rules(setup: KueueSetup | VolcanoSetup) -> list[str]:
    sentences = _kueue_rules(setup) if isinstance(setup, KueueSetup) else _volcano_rules(setup)
    if setup.default_queue:
        sentences.append(f"Jobs that name no queue of these go to {setup.default_queue}.")
    return sentences


def _cluster_queue(queue: ClusterQueue) -> str:
    parts = [f"has {' and '.join(map(_quota, queue.quotas))}"]
    parts += [f"shares with cohort {queue.cohort}"] if queue.cohort else []
    parts += [f"has weight {queue.weight:g}"] if queue.weight != 1 else []
    parts += ["lets no job overtake another"] if queue.strict else []
    parts += filter(None, [_RECLAIMS.get(queue.reclaim), _PREEMPTS.get(queue.preempt)])
    return f"Queue {queue.name} {'; '.join(parts)}."


def _quota(quota: Quota) -> str:
    limits = (("borrows", quota.borrow), ("lends", quota.lend))
    said = ", ".join(f"{verb} at most {most:g}" for verb, most in limits if most is not None)
    return f"{quota.gpus:g} of {quota.flavour}" + (f" ({said})" if said else "")


def _kueue_rules(setup: KueueSetup) -> list[str]:
    sentences = [
        f"Cohort {cohort.name} has {' and '.join(map(_quota, cohort.quotas))} of its own."
        for cohort in setup.cohorts
        if cohort.quotas
    ]
    if setup.fair_sharing:
        return [*sentences, "Fair sharing is on: the queue that would borrow least goes first."]
    return [*sentences, "Fair sharing is off: borrowers go by priority, then by age."]


def _volcano_queue(setup: VolcanoSetup, queue: VolcanoQueue) -> str:
    by_weight = setup.plugin == "proportion"
    parts = [f"has weight {queue.weight}" if by_weight else f"deserves {queue.deserved:g} GPUs"]
    parts += [f"is guaranteed {queue.guarantee:g}"] if queue.guarantee else []
    parts += [f"runs at most {queue.capability:g}"] if queue.capability is not None else []
    parts += [f"has priority {queue.priority}"] if queue.priority else []
    parts += ["loses no job to another queue"] if setup.reclaim and not queue.reclaimable else []
    return f"Queue {queue.name} {'; '.join(parts)}."


def _volcano_rules(setup: VolcanoSetup) -> list[str]:
    sentences = [
        "Busy queues divide the GPUs by weight, and none may exceed its share."
        if setup.plugin == "proportion"
        else "The queue with the least of what it deserves goes first, and may exceed that."
    ]
    if setup.reclaim:
        sentences.append("A queue within its share evicts jobs of queues above theirs.")
    if setup.preempt:
        sentences.append("A job evicts jobs of lower priority in its own queue.")
    return sentences
