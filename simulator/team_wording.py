"""The team queues of a Kueue or Volcano site in plain words."""

from queuetune.base.amounts import format_memory
from queuetune.base.words import a_few, all_of, counted
from queuetune.simulator.model.sites.entitlements import typed
from queuetune.simulator.model.sites.team_classes import ROUTED_KINDS, out_of_reach
from queuetune.simulator.model.sites.team_queues import (
    BESIDE_GPUS,
    AnyQuota,
    ClusterQueue,
    KueueSetup,
    VolcanoQueue,
    VolcanoSetup,
)
from queuetune.simulator.model.sites.team_rules import in_words
from queuetune.simulator.model.sites.team_shares import share_of
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.wording import format_percent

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
    if not setup.shared_nodes:
        sentences.append("Jobs without GPUs keep off the GPU nodes, unless they ask for them.")
    return sentences


def _cluster_queue(queue: ClusterQueue) -> str:
    parts = [f"has {_quotas(queue.all_quotas)}"]
    parts += [f"shares with cohort {queue.cohort}"] if queue.cohort else []
    parts += [f"has weight {queue.weight:g}"] if queue.weight != 1 else []
    parts += ["lets no job overtake another"] if queue.strict else []
    parts += filter(None, [_RECLAIMS.get(queue.reclaim), _PREEMPTS.get(queue.preempt)])
    return f"Queue {queue.name} {'; '.join(parts)}."


def _quotas(quotas: tuple[AnyQuota, ...]) -> str:
    return all_of([_quota(each) for each in quotas])


def _quota(quota: AnyQuota) -> str:
    number = format_memory if quota.resource == "memory" else "{:g}".format
    limits = (("borrows", vars(quota)["borrow"]), ("lends", vars(quota)["lend"]))
    said = ", ".join(f"{verb} at most {number(most)}" for verb, most in limits if most is not None)
    amount = f"{quota.nominal:g} of"
    if quota.resource in BESIDE_GPUS:
        amount = f"{in_words(quota.resource, quota.nominal)} in"
    return f"{amount} {quota.flavour}" + (f" ({said})" if said else "")


def _kueue_rules(setup: KueueSetup) -> list[str]:
    sentences = [
        f"Cohort {cohort.name} has {_quotas(cohort.all_quotas)} of its own."
        for cohort in setup.cohorts
        if cohort.all_quotas
    ]
    if setup.fair_sharing:
        return [*sentences, "Fair sharing is on: the queue that would borrow least goes first."]
    return [*sentences, "Fair sharing is off: borrowers go by priority, then by age."]


def _volcano_queue(setup: VolcanoSetup, queue: VolcanoQueue) -> str:
    by_weight = setup.plugin == "proportion"
    parts = [f"has weight {queue.weight}"] if by_weight else []
    if not by_weight and (queue.deserved or not any(x.deserved for x in queue.types.values())):
        parts.append(f"deserves {queue.deserved:g} GPUs")
    parts += [f"is guaranteed {queue.guarantee:g}"] if queue.guarantee else []
    parts += [f"runs at most {queue.capability:g}"] if queue.capability is not None else []
    for resource in (*map(typed, queue.types), *BESIDE_GPUS):
        share = share_of(queue, resource)
        amounts = {
            "deserves": None if by_weight else share.deserved or None,
            "is guaranteed": share.guarantee or None,
            "runs at most": share.capability,
        }
        parts += [f"{x} {in_words(resource, y)}" for x, y in amounts.items() if y is not None]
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


def describe_reach(jobs: Workload, scheduler: str | None, overlay: bool) -> list[str]:
    """How much of a history is of kinds that the router leaves alone, if it shows any."""
    if scheduler not in ROUTED_KINDS:
        return []
    assert scheduler
    seconds = jobs.gpus * jobs.duration
    left = out_of_reach(jobs.kubernetes_kind, scheduler) & (seconds > 0)
    if not left.any():
        return []
    part = format_percent(seconds[left].sum() / seconds.sum())
    kinds = a_few(sorted(set(jobs.kubernetes_kind[left])))
    fate = (
        "It gets no class and keeps its priority, which the figures count."
        if overlay
        else "It stays outside the queues and competes with them, while the figures route it."
    )
    return [
        f"The router cannot reach {part} of the history's GPU time, in "
        f"{counted(int(left.sum()), 'job')} of other kinds ({kinds}). {fate}"
    ]
