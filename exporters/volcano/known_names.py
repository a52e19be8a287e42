"""Every name that Volcano 1.15's scheduler reads in volcano-scheduler.conf."""


def _names(pattern: str, words: str) -> tuple[str, ...]:
    return tuple(pattern.format(word) for word in words.split())


TOP_KEYS = ("actions", "tiers", "configurations", "metrics")
METRICS_KEYS = (
    *_names("{}", "type address interval tls.insecureSkipVerify"),
    *_names("elasticsearch.{}", "index username password hostnameFieldName"),
)

_ERROR_CACHE = ("predicateErrorCacheEnable",)
_GANG_EVICTION = ("maxDomains", "allowWholeBundle")
ACTION_ARGUMENTS: dict[str, tuple[str, ...]] = {
    "enqueue": (),
    "allocate": _ERROR_CACHE,
    "backfill": _ERROR_CACHE,
    "preempt": (
        *_ERROR_CACHE,
        "enableTopologyAwarePreemption",
        "topologyAwarePreemptWorkerNum",
        "minCandidateNodesPercentage",
        "minCandidateNodesAbsolute",
        "maxCandidateNodesAbsolute",
    ),
    "reclaim": _ERROR_CACHE,
    "shuffle": (),
    "gangpreempt": _GANG_EVICTION,
    "gangreclaim": _GANG_EVICTION,
}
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

# A final * stands for a name of the operator's choosing.
PLUGIN_ARGUMENTS: dict[str, tuple[str, ...]] = {
    "binpack": _names("binpack.{}", "weight cpu memory resources resources.*"),
    "capacity": (
        "ancestorReclaimLevel",
        *_names("capacity.{}Enable", "DynamicResourceAllocation DRAConsumableCapacity"),
    ),
    "cdp": (),
    "conformance": (),
    "deviceshare": _names(
        "deviceshare.{}",
        "GPUSharingEnable NodeLockEnable GPUNumberEnable VGPUEnable AscendMindClusterVNPUEnable "
        "AscendHAMiVNPUEnable SchedulePolicy ScheduleWeight KnownGeometriesCMName "
        "KnownGeometriesCMNamespace GPUExclusiveRules",
    ),
    "drf": (),
    "extender": (
        *_names("extender.{}", "urlPrefix httpTimeout ignorable managedResources"),
        *_names(
            "extender.{}Verb",
            "onSessionOpen onSessionClose predicate prioritize preemptable reclaimable "
            "queueOverused jobEnqueueable jobEnqueued jobReady allocateFunc deallocateFunc",
        ),
    ),
    "gang": (),
    "network-topology-aware": (
        "weight",
        "hypernode.gradient.evict.max-hypernodes",
        *_names(
            "hypernode.binpack.{}",
            "cpu memory resources resources.* normal-pod.enable normal-pod.fading",
        ),
    ),
    "nodegroup": ("strict", "enablePreferredOrder"),
    "nodeorder": _names(
        "{}.weight",
        "nodeaffinity podaffinity leastrequested mostrequested balancedresource tainttoleration "
        "imagelocality podtopologyspread",
    ),
    "numa-aware": ("weight",),
    "overcommit": ("overcommit-factor",),
    "pdb": (),
    "predicates": (
        *_names(
            "predicate.{}Enable",
            "NodeAffinity NodePorts TaintToleration PodAffinity NodeVolumeLimits VolumeZone "
            "PodTopologySpread VolumeBinding DynamicResourceAllocation Cache",
        ),
        *_names("volumebinding.{}", "bindTimeoutSeconds shape weight"),
        "dynamicresources.filterTimeoutSeconds",
    ),
    "priority": (),
    "proportion": (),
    "rescheduling": ("interval", "metricsPeriod", "strategies"),
    "resource-strategy-fit": ("resourceStrategyFitWeight", "resources", "proportional", "sra"),
    "resourcequota": (),
    "sla": ("sla-waiting-time",),
    "task-topology": ("task-topology.weight",),
    "tdm": ("tdm.revocable-zone.*", "tdm.evict.period"),
    "usage": ("usage.weight", "cpu.weight", "memory.weight", "thresholds", "estimator"),
}
