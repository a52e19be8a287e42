"""The keys and switches that Volcano 1.15 reads in volcano-scheduler.conf."""


def _names(pattern: str, words: str) -> tuple[str, ...]:
    return tuple(pattern.format(word) for word in words.split())


TOP_KEYS = ("actions", "tiers", "configurations", "metrics")
POD_EVICTIONS = ("preempt", "reclaim")
GANG_EVICTIONS = ("gangpreempt", "gangreclaim")

SWITCHES = (
    *_names(
        "enable{}",
        "JobOrder Hierarchy JobReady JobPipelined TaskOrder Preemptable Reclaimable Preemptive "
        "QueueOrder Predicate BestNode NodeOrder TargetJob ReservedNodes JobEnqueued JobStarving",
    ),
    *_names(
        "enabled{}",
        "ClusterOrder Victim Overused Allocatable HyperNodeOrder SubJobReady SubJobPipelined "
        "SubJobOrder HyperNodeGradient",
    ),
)
OFF_BY_DEFAULT = ("enableHierarchy", "enabledClusterOrder")

SHARE_PLUGINS = ("proportion", "capacity")
HIERARCHY_PLUGINS = ("drf", "capacity", "nodegroup")
# These say which pods `reclaim` may evict. So does drf, with its hierarchy on.
VICTIM_PLUGINS = ("gang", "conformance", "cdp", "pdb", *SHARE_PLUGINS)
