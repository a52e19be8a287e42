"""The arguments that Volcano 1.15's actions and plugins read, and the values that they take."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from ruamel.yaml.scalarbool import ScalarBoolean

from queuetune.exporters.volcano.conf import as_boolean

_GO_DURATION = r"0|[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:ns|us|µs|ms|s|m|h))+"
_GO_BOOLEANS = {"1": True, "t": True, "true": True, "0": False, "f": False, "false": False}
_CLOCK = r"(?:[01]?\d|2[0-3]):[0-5]\d"


@dataclass(frozen=True)
class Argument:
    kind: Literal["whole", "number", "flag", "text", "list", "mapping", "any"]
    least: float = -math.inf
    most: float = math.inf
    pattern: str = ".*"
    example: str = ""
    """What a text must be, in words."""
    inside: Mapping[str, "Argument"] = field(default_factory=dict)
    """A mapping's own arguments."""
    fatal: bool = False
    """Volcano exits on a value of another type, where it otherwise takes its default."""

    def has_type(self, value: Any) -> bool:
        if self.kind == "flag":
            return (as_boolean(value) if self.fatal else flag_value(value)) is not None
        if isinstance(value, ScalarBoolean) or as_boolean(value) is not None:
            return self.kind == "any"
        types: dict[str, Any] = {"number": int | float, "text": str, "list": list, "mapping": dict}
        # The decoder that exits also cuts off a fraction, where the lenient one drops the value.
        types["whole"] = int | float if self.fatal else int
        return isinstance(value, types.get(self.kind, object))

    def allows(self, value: Any) -> bool:
        """For a value of the right type."""
        if self.kind in ("whole", "number"):
            return bool(self.least <= value <= self.most)
        return self.kind != "text" or bool(re.fullmatch(self.pattern, value[:200], re.DOTALL))

    @property
    def wanted(self) -> str:
        if self.kind not in ("whole", "number"):
            words = {"flag": "true or false", "text": self.example or "text"}
            return words.get(self.kind, f"a {self.kind}")
        bounds = f" from {self.least:g}" if self.least > -math.inf else ""
        bounds += f" to {self.most:g}" if self.most < math.inf else ""
        return f"a {'whole ' if self.kind == 'whole' else ''}number{bounds}, without quotes"


def flag_value(value: Any) -> bool | None:
    """Most flags also take what Go reads as one, in quotes."""
    plain = as_boolean(value)
    return _GO_BOOLEANS.get(value.lower()) if plain is None and isinstance(value, str) else plain


def _each(pattern: str, words: str, argument: Argument) -> dict[str, Argument]:
    return {pattern.format(word): argument for word in words.split()}


def _one_of(*words: str) -> Argument:
    return Argument("text", pattern="|".join(words), example=" or ".join(words))


def _fatal(argument: Argument) -> Argument:
    """The decoder that exits reads all that lies inside the argument too."""
    inside = {name: _fatal(each) for name, each in argument.inside.items()}
    return replace(argument, fatal=True, inside=inside)


def _section(**inside: Argument) -> Argument:
    return Argument("mapping", inside=inside)


def _by_resource(argument: Argument) -> Argument:
    return Argument("mapping", inside={"*": argument})


_ANY, _FLAG, _TEXT, _LIST = Argument("any"), Argument("flag"), Argument("text"), Argument("list")
_WHOLE, _COUNT, _POSITIVE = Argument("whole"), Argument("whole", 0), Argument("whole", 1)
_NUMBER, _FRACTION = Argument("number"), Argument("number", 0, 1)
_DURATION = Argument("text", pattern=_GO_DURATION, example="a time in h, m or s, such as 1h30m")
_ERROR_CACHE = {"predicateErrorCacheEnable": _FLAG}
_GANG_EVICTION = {"maxDomains": _POSITIVE, "allowWholeBundle": _FLAG}
_SCORING = {"enable": _FLAG, "resources": _TEXT}
_STRATEGY = _section(type=_one_of("LeastAllocated", "MostAllocated"), weight=_POSITIVE)

METRICS = {
    "type": _one_of("prometheus", "prometheus_adaptor", "elasticsearch"),
    "interval": _DURATION,
    **_each("{}", "address tls.insecureSkipVerify", _ANY),
    **_each("elasticsearch.{}", "index username password hostnameFieldName", _ANY),
}

ACTIONS: dict[str, dict[str, Argument]] = {
    "enqueue": {},
    "allocate": _ERROR_CACHE,
    "backfill": _ERROR_CACHE,
    "preempt": {
        **_ERROR_CACHE,
        "enableTopologyAwarePreemption": _FLAG,
        "topologyAwarePreemptWorkerNum": _WHOLE,
        **_each("minCandidateNodes{}", "Percentage Absolute", _WHOLE),
        "maxCandidateNodesAbsolute": _WHOLE,
    },
    "reclaim": _ERROR_CACHE,
    "shuffle": {},
    "gangpreempt": _GANG_EVICTION,
    "gangreclaim": _GANG_EVICTION,
}
# Entries of `configurations` that no action reads, but a plugin does.
PLUGIN_ENTRIES = {
    "init-params": _each(
        "{}", "presetVirtualDevice useClusterInfoManager self-maintain-available-card", _ANY
    )
}

# A final * stands for a name of the operator's choosing.
PLUGINS: dict[str, dict[str, Argument]] = {
    "binpack": {
        "binpack.weight": _WHOLE,
        "binpack.resources": _TEXT,
        **_each("binpack.{}", "cpu memory resources.*", _COUNT),
    },
    "capacity": {
        "ancestorReclaimLevel": _COUNT,
        **_each("capacity.{}Enable", "DynamicResourceAllocation DRAConsumableCapacity", _FLAG),
    },
    "cdp": {},
    "conformance": {},
    "deviceshare": {
        **_each(
            "deviceshare.{}Enable",
            "GPUSharing NodeLock GPUNumber VGPU AscendMindClusterVNPU AscendHAMiVNPU",
            _FLAG,
        ),
        "deviceshare.SchedulePolicy": _one_of("binpack", "spread"),
        "deviceshare.ScheduleWeight": _WHOLE,
        **_each("deviceshare.KnownGeometriesCM{}", "Name Namespace", _TEXT),
        "deviceshare.GPUExclusiveRules": _LIST,
    },
    "drf": {},
    "extender": {
        "extender.urlPrefix": _TEXT,
        "extender.httpTimeout": _DURATION,
        "extender.ignorable": _FLAG,
        "extender.managedResources": _fatal(_LIST),
        **_each(
            "extender.{}Verb",
            "onSessionOpen onSessionClose predicate prioritize preemptable reclaimable "
            "queueOverused jobEnqueueable jobEnqueued jobReady allocateFunc deallocateFunc",
            _TEXT,
        ),
    },
    "gang": {},
    "network-topology-aware": {
        "weight": _COUNT,
        "hypernode.gradient.evict.max-hypernodes": _POSITIVE,
        "hypernode.binpack.resources": _TEXT,
        **_each("hypernode.binpack.{}", "cpu memory resources.*", _COUNT),
        "hypernode.binpack.normal-pod.enable": _FLAG,
        "hypernode.binpack.normal-pod.fading": Argument("number", 0),
    },
    "nodegroup": _each("{}", "strict enablePreferredOrder", _FLAG),
    "nodeorder": _each(
        "{}.weight",
        "nodeaffinity podaffinity leastrequested mostrequested balancedresource tainttoleration "
        "imagelocality podtopologyspread",
        _WHOLE,
    ),
    "numa-aware": {"weight": _WHOLE},
    "overcommit": {"overcommit-factor": Argument("number", 1)},
    "pdb": {},
    "predicates": {
        **_each(
            "predicate.{}Enable",
            "NodeAffinity NodePorts TaintToleration PodAffinity NodeVolumeLimits VolumeZone "
            "PodTopologySpread VolumeBinding DynamicResourceAllocation Cache",
            _FLAG,
        ),
        **_each("volumebinding.{}", "bindTimeoutSeconds weight", _fatal(_WHOLE)),
        "volumebinding.shape": _fatal(_LIST),
        "dynamicresources.filterTimeoutSeconds": _fatal(_COUNT),
    },
    "priority": {},
    "proportion": {},
    "rescheduling": {
        "interval": _fatal(_DURATION),
        "metricsPeriod": _fatal(_TEXT),
        "strategies": _LIST,
    },
    "resource-strategy-fit": {
        "resourceStrategyFitWeight": _fatal(_COUNT),
        "resources": _fatal(_by_resource(_STRATEGY)),
        "proportional": _fatal(_section(**_SCORING, resourceProportion=_by_resource(_NUMBER))),
        "sra": _fatal(_section(**_SCORING, weight=_WHOLE, resourceWeight=_by_resource(_WHOLE))),
    },
    "resourcequota": {},
    "sla": {"sla-waiting-time": _DURATION},
    "task-topology": {"task-topology.weight": _WHOLE},
    "tdm": {
        "tdm.revocable-zone.*": Argument(
            "text", pattern=rf"\s*{_CLOCK}-{_CLOCK}\s*", example="like 10:00-21:00", fatal=True
        ),
        "tdm.evict.period": _fatal(_DURATION),
    },
    "usage": {
        **_each("{}.weight", "usage cpu memory", _COUNT),
        "thresholds": _section(**_each("{}", "cpu mem", Argument("whole", 0, 100))),
        "estimator": _section(
            **_each("{}", "request_ratio burst_ratio risk_threshold", _FRACTION),
            risk_factor=Argument("number", 1),
            be_cpu=_ANY,
            be_mem=_ANY,
        ),
    },
}
