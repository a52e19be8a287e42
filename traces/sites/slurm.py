"""A site from Slurm's own dumps, with a list of what it leaves out."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from queuetune.base.durations import seconds_in
from queuetune.base.errors import InputError
from queuetune.base.stopping import current_stop
from queuetune.base.words import listed
from queuetune.simulator.exportable.slurm import LICENCES_BLOCK, NO_LIMITS, NO_WEIGHTS
from queuetune.simulator.model.sites.installed import Installed
from queuetune.simulator.model.sites.setting_table import settings_under
from queuetune.simulator.model.sites.site import ROOT, Site
from queuetune.traces.files.content import Source, open_content
from queuetune.traces.sites.left_out import LeftOut
from queuetune.traces.sites.slurm_dumps import DUMP, DumpRow, Dumps
from queuetune.traces.sites.slurm_installed import CANNOT_TELL

MAX_DUMP_BYTES = 2**25
_GPU = "gres/gpu"
_NO_TIME = ("", "none", "unlimited", "infinite")
_OUT_OF_SERVICE = ("down", "drain", "fail", "inval", "maint")
# Each with the values that change nothing, and what the model does instead.
_SETTINGS_LEFT_OUT = {
    "PreemptType": (("preempt/none",), "no job is ever evicted"),
    "PriorityWeightAssoc": (("0",), "associations add no priority"),
    "PriorityUsageResetPeriod": (("none",), "past use only decays"),
    "PrioritySiteFactorPlugin": (("site_factor/none",), "the plugin adds no priority"),
    "JobSubmitPlugins": ((), "jobs are taken as the history records them"),
    "TopologyPlugin": (
        ("topology/none", "topology/default", "topology/flat"),
        "any nodes may run a job together",
    ),
}
_FLAGS_LEFT_OUT = {
    "NO_FAIR_TREE": "users are ranked by Fair Tree",
    "DEPTH_OBLIVIOUS": "users are ranked by Fair Tree",
    "ACCRUE_ALWAYS": "a job ages only once it is eligible",
    "SMALL_RELATIVE_TO_TIME": "a job's size does not depend on its time limit",
    "INCR_ONLY": "a job's priority may fall",
}
_PARAMETERS_LEFT_OUT = re.compile(
    r"assoc_limit_stop|bf_(max_job_(user|part|assoc|start|array_resv|user_part)"
    r"|min_(age|prio)_reserve|resolution|node_space_size)"
)
_LIMITS_LEFT_OUT = (
    "GrpTRESMins GrpTRESRunMins GrpWall GrpSubmit MaxSubmit MaxSubmitPU MaxSubmitPA "
    "MaxTRESRunMinsPU MaxTRESRunMinsPA MaxJobsAccrue GrpJobsAccrue"
)


def read_slurm(sources: Iterable[Source]) -> Site:
    """The dumps may be in one file or in several, in any order."""
    dumps = Dumps()
    for source in sources:
        with open_content(source, MAX_DUMP_BYTES) as content, content.text() as file:
            dumps.add(file.read(), "The dump" if hasattr(source, "read") else str(source))
    return _Reader(dumps).site()


def parse_slurm(text: str) -> Site:
    dumps = Dumps()
    dumps.add(text, "The dump")
    return _Reader(dumps).site()


class _Reader:
    def __init__(self, dumps: Dumps) -> None:
        self._dumps = dumps
        self._left_out = LeftOut()
        self._note = self._left_out.note
        enforced = self._words("AccountingStorageEnforce")
        self._enforced = not dumps.settings or bool({"limits", "safe", "all"} & set(enforced))

    def site(self) -> Site:
        nodes = self._nodes()
        qos = {row["name"]: self._qos(row) for row in self._dumps.qos}
        in_use = {name for group in nodes for name in group["partitions"]}
        accounts, account_caps = self._accounts(in_use)
        partitions = {
            row["PartitionName"]: self._partition(row, qos)
            for row in self._dumps.partitions
            if row["PartitionName"] in in_use
        }
        site = Site.parse(
            {
                "nodes": nodes,
                "limits": {"accounts": account_caps},
                "priority": self._priority(),
                "backfill": self._backfill(),
                "accounts": accounts,
                "qos": qos,
                "partitions": partitions,
            }
        )
        self._note_settings()
        if site.priority.fair_share:
            self._note("Use from before the history is not counted: fair-share starts from zero.")
        installed = self._installed(site)
        return site.replace(installed=installed, not_modelled=self._left_out.sentences())

    def _installed(self, site: Site) -> Installed | None:
        dumps = self._dumps
        lua = any(name.endswith("lua") for name in self._words("JobSubmitPlugins"))
        if script := dumps.answer or (dumps.script if lua or not dumps.settings else None):
            return script.installed(site, self._left_out)
        if lua:
            self._note(CANNOT_TELL)
        return None

    def _text(self, name: str) -> str:
        return self._dumps.setting(name)[name]

    def _words(self, name: str) -> list[str]:
        return [word.strip() for word in self._text(name).lower().split(",") if word.strip()]

    def _nodes(self) -> list[dict[str, Any]]:
        cards: dict[str, list[tuple[str | None, int]]] = {}
        partitions: defaultdict[str, dict[str, None]] = defaultdict(dict)
        for row in self._dumps.nodes:
            current_stop().check()
            name, state = row["nodelist"] or row["NodeName"], row["state"].lower()
            if "[" in name or "," in name:
                raise InputError(f"{row.where}: sinfo needs -N, for a row a node. Run: {DUMP}")
            if state.startswith("futu") or not (found := _gpus_in(row["gres"])):
                continue
            cards[name] = found
            names = (row["partition"] or row["Partitions"]).replace("*", "").split(",")
            partitions[name] |= dict.fromkeys(filter(None, names))
            if any(word in state for word in _OUT_OF_SERVICE):
                self._note("Nodes that are out of service now count as working: {}.", name)
            if len(found) > 1:
                self._note("A node with two GPU types counts as one node of each: {}.", name)
        if not cards:
            problem = "No node has GPUs in its GRES" if self._dumps.nodes else "No nodes are listed"
            raise InputError(f"{problem}. On the GPU cluster, run: {DUMP}")
        groups = Counter(
            (gpus, kind, tuple(sorted(partitions[name])))
            for name, found in cards.items()
            for kind, gpus in found
        )
        return [
            {"count": count, "gpus": gpus, "type": kind, "partitions": names}
            for (gpus, kind, names), count in groups.items()
        ]

    def _priority(self) -> dict[str, Any]:
        if self._text("PriorityType") == "priority/basic":
            self._note(f"{NO_WEIGHTS}: no weight or point counts until that is multifactor.")
            return {}
        setting = self._dumps.setting
        rule: dict[str, Any] = {"size": 0}
        for ours, row in settings_under("priority").items():
            if row.unit != "choice" and ours != "gpus":
                value = (_time if row.unit == "seconds" else _number)(setting(row.slurm), row.slurm)
                if value or (value == 0 and ours == "half_life"):
                    rule[ours] = value
        if self._text("AccountingStorageType") != "accounting_storage/slurmdbd" and (
            "accountingstoragetype" in self._dumps.settings
        ):
            rule |= {"age": 0, "fair_share": 0}
        weights = _resources(setting("PriorityWeightTRES"), "PriorityWeightTRES")
        rule["gpus"] = weights.pop(_GPU, 0)
        if others := [name for name, weight in weights.items() if weight]:
            self._note("PriorityWeightTRES for {}: only GPUs add priority.", *others)
        if rule["size"]:
            self._note("PriorityWeightJobSize: a job's part of the GPUs stands in for its CPUs.")
        flags = [flag.upper() for flag in self._words("PriorityFlags")]
        for flag in flags:
            if flag in _FLAGS_LEFT_OUT:
                self._note(f"PriorityFlags={flag}: in the model, {_FLAGS_LEFT_OUT[flag]}.")
            elif flag.startswith("NO_NORMAL"):
                self._note(f"PriorityFlags={flag}: in the model, every factor is from 0 to 1.")
        return rule | {"favor_small": self._text("PriorityFavorSmall").lower() in ("yes", "1")}

    def _backfill(self) -> dict[str, Any]:
        if self._text("SchedulerType") == "sched/builtin":
            return {"enabled": False}
        pairs = (word.partition("=") for word in self._words("SchedulerParameters"))
        where = self._dumps.setting("SchedulerParameters").where
        row = DumpRow({name: value for name, _, value in pairs}, where)
        if ignored := list(filter(_PARAMETERS_LEFT_OUT.fullmatch, row.cells)):
            self._note("SchedulerParameters {}: backfill goes without.", *ignored)
        if "bf_licenses" in row.cells:
            self._note(f"{LICENCES_BLOCK}: in the model, no job waits for a licence.")
        rule: dict[str, Any] = {"enabled": _number(row, "bf_interval") != -1}
        for ours, setting in settings_under("backfill").items():
            if setting.slurm and (value := _number(row, setting.slurm)):
                rule[ours] = value * (60 if setting.unit == "seconds" else 1)
        return rule

    def _partition(self, row: DumpRow, qos: dict[str, Any]) -> dict[str, Any]:
        current_stop().check()
        name = row["PartitionName"]
        if row["QoS"] and row["QoS"] not in qos:
            self._note("The caps of the QOS {} are not among the dumps.", row["QoS"])
        shared = row["OverSubscribe"].upper()
        if "EXCLUSIVE" in shared or self._text("SelectType") == "select/linear":
            self._note("Jobs get whole nodes in {}; the model lets them share a node.", name)
        if row["State"] not in ("", "UP"):
            self._note("Partitions that are not up now count as up: {}.", name)
        factor, tier = _number(row, "PriorityJobFactor"), _number(row, "PriorityTier")
        return {
            "priority": 1 if factor is None else factor,
            "tier": 1 if tier is None else tier,
            "qos": row["QoS"] if row["QoS"] in qos else None,
            "billing": self._billing(row),
            "default_time": _time(row, "DefaultTime") or _time(row, "MaxTime"),
            "default": row["Default"].upper() == "YES",
        }

    def _billing(self, row: DumpRow) -> float:
        """What one GPU is charged, if it comes with its even part of the partition's CPUs."""
        weights = _resources(row, "TRESBillingWeights") or {"cpu": 1}
        total = _resources(row, "TRES")
        gpus = total.get(_GPU)
        charges = {
            name: weight * (total.get(name, 0) / gpus if gpus else name.startswith(_GPU))
            for name, weight in weights.items()
            if weight and name != "mem"
        }
        others = [name for name in weights if weights[name] and not name.startswith(_GPU)]
        if others and _number(self._dumps.setting(weight := "PriorityWeightFairShare"), weight):
            self._note(
                "Fair-share charges for CPUs or memory in {}; the model charges by GPUs held.",
                row["PartitionName"],
            )
        combine = max if "max_tres" in self._words("PriorityFlags") else sum
        return float(f"{combine([0, *charges.values()]):.4g}") or 1

    def _qos(self, row: DumpRow) -> dict[str, Any]:
        name, flags = row["name"], row["flags"].lower()
        if "noreserve" in flags:
            self._note("NoReserve on the QOS {}: its jobs get reservations like any other.", name)
        self._note_limits(row, name)
        factor = _number(row, "UsageFactor")
        return {
            "priority": _number(row, "Priority") or 0,
            "usage_factor": 1 if factor is None else factor,
            **{
                scope: self._cap(row, name, *_columns(f"qos.*.{scope}"))
                for scope in ("total", "user", "account")
            },
            "job_gpus": self._cap(row, name, "", "MaxTRES").get("gpus"),
            "over_partition": "overpartqos" in flags,
        }

    def _accounts(self, in_use: set[str]) -> tuple[dict[str, Any], dict[str, Any]]:
        """The tree, and the caps of whole accounts."""
        accounts: defaultdict[str, dict[str, Any]] = defaultdict(lambda: {"users": {}})
        caps: dict[str, Any] = {}
        usable = {"", *in_use}
        # A user's first association stands for all, so one for a partition without GPUs goes last.
        for row in sorted(self._own_associations(), key=lambda x: x["partition"] not in usable):
            name, user = row["account"], row["user"]
            self._note_limits(row, user or name)
            share = row["share"] or row["fairshare"]
            row.cells["share"] = share
            entry: dict[str, Any] = {
                "shares": "parent" if share == "parent" else _number(row, "Share") if share else 1,
                "default_qos": row["defqos"] or _only_qos(row) or None,
            }
            cap = self._cap(row, user or name, *_columns("limits.accounts.*"))
            if not user:
                if "parentname" not in row.cells and name != ROOT:
                    self._note("The dump has no ParentName, so every account is under the root.")
                accounts[name] |= entry | {"parent": row["parentname"] or ROOT}
                caps |= {name: cap} if cap else {}
                continue
            if row["partition"]:
                self._note("Associations with one partition count for all: {}.", user)
            own = self._cap(row, user, "MaxJobs", "MaxTRES")
            if "jobs" in own:
                cap["jobs"] = min(own["jobs"], cap.get("jobs", math.inf))
            accounts[name]["users"].setdefault(user, entry | cap | {"job_gpus": own.get("gpus")})
        return dict(accounts), caps

    def _own_associations(self) -> list[DumpRow]:
        rows, cluster = self._dumps.associations, self._text("ClusterName").lower()
        clusters = {row["cluster"].lower() for row in rows} - {""}
        if len(clusters) > 1 and cluster not in clusters:
            raise InputError(
                f"The associations are of several clusters, {listed(sorted(clusters))}. "
                "Add the output of `scontrol show config`, which says which one this is."
            )
        return [row for row in rows if len(clusters) < 2 or row["cluster"].lower() == cluster]

    def _cap(self, row: DumpRow, owner: str, jobs: str, resources: str) -> dict[str, float]:
        current_stop().check()
        amounts = _resources(row, resources)
        cap = {"jobs": _number(row, jobs), "gpus": amounts.pop(_GPU, None)}
        given = {name: most for name, most in cap.items() if most is not None and most >= 0}
        if not self._enforced:
            if given:
                self._note(
                    "The caps of {} are left out, as Slurm does not apply them: "
                    "AccountingStorageEnforce lacks `limits`.",
                    owner,
                )
            return {}
        for name in amounts:
            self._note(f"{resources} for {name}, set on {{}}: only GPUs of any type count.", owner)
        return given

    def _note_limits(self, row: DumpRow, owner: str) -> None:
        for name in _LIMITS_LEFT_OUT.split():
            if self._enforced and row[name]:
                self._note(f"{name}, set on {{}}: the model has no such limit.", owner)

    def _note_settings(self) -> None:
        dumps = self._dumps
        if not self._enforced:
            self._note(f"{NO_LIMITS}: no cap holds until it has that.")
        for name, (harmless, instead) in _SETTINGS_LEFT_OUT.items():
            if (value := self._text(name)) and value.lower() not in harmless:
                self._note(f"{name}={value[:100]}: in the model, {instead}.")
        accounting = self._text("AccountingStorageType") == "accounting_storage/slurmdbd"
        for what, missing in (
            ("scontrol show config", not dumps.settings),
            ("scontrol show partition", not dumps.partitions),
            ("sacctmgr show qos", accounting and not dumps.qos),
            ("sacctmgr show assoc", accounting and not dumps.associations),
        ):
            if missing:
                self._note(f"`{what}` is not among the dumps, so Slurm's defaults stand in for it.")


def _columns(cap: str) -> tuple[str, str]:
    rows = settings_under(cap)
    return rows["jobs"].slurm, rows["gpus"].slurm


def _gpus_in(gres: str) -> list[tuple[str | None, int]]:
    """Each type and its count, from such as `gpu:a100:8(S:0-1),shard:32`."""
    counts: Counter[str | None] = Counter()
    for entry in re.sub(r"\([^()]*\)", "", gres).lower().split(","):
        if found := re.fullmatch(r"gpu(?::(?!\d+$)([^:]+))?(?::(\d{1,7}))?", entry.strip()):
            counts[found[1]] += int(found[2] or 1)
    return [(kind, count) for kind, count in counts.items() if count]


def _only_qos(row: DumpRow) -> str | None:
    return row["qos"] if row["user"] and row["qos"] != "normal" and "," not in row["qos"] else None


def _number(row: DumpRow, name: str) -> float | None:
    if not row[name]:
        return None
    if not re.fullmatch(r"-?\d{1,20}(\.\d+)?", row[name]):
        raise row.refuse(name, "a number")
    return float(row[name])


def _time(row: DumpRow, name: str) -> float | None:
    if row[name].lower() in _NO_TIME:
        return None
    if (seconds := seconds_in(row[name], 60, 60)) is None:
        raise row.refuse(name, "a time such as 7-00:00:00")
    return seconds


def _resources(row: DumpRow, name: str) -> dict[str, float]:
    """From such as `cpu=64,mem=2G,gres/gpu=8`. Units of memory are dropped."""
    amounts = {}
    for entry in filter(None, row[name].lower().split(",")):
        if not (found := re.fullmatch(r"(.+)=(-?\d{0,20}\.?\d{1,20})[kmgtp]?", entry.strip())):
            raise row.refuse(name, "a list such as cpu=64,gres/gpu=8")
        amounts[found[1]] = float(found[2])
    return amounts
