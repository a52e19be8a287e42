"""What sacctmgr holds: the QOS, the tree of accounts, and the caps of both."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from queuetune.base.stopping import current_stop
from queuetune.simulator.exportable.slurm import relative_caps
from queuetune.simulator.model.sites.entitlements import ROOT
from queuetune.simulator.model.sites.setting_table import settings_under
from queuetune.traces.sites.left_out import LeftOut
from queuetune.traces.sites.slurm.dumps import Dumps
from queuetune.traces.sites.slurm.nodes import Nodes, totals
from queuetune.traces.sites.slurm.rows import GPU, TYPED_GPU, Row, merged
from queuetune.traces.sites.slurm.unmodelled import Topic, Unmodelled

_CAPPED = {GPU: "gpus", "cpu": "cpus", "mem": "memory"}
# sacctmgr also prints parts of some limits as columns of their own.
_PARTS = {"GrpTRES": {"cpu": "GrpCPUs", "mem": "GrpMem"}, "MaxTRESPU": {"cpu": "MaxCPUsPU"}}
_INHERITED = {"maxjobs", "maxtres", "maxwall"}


class Accounting:
    def __init__(
        self, dumps: Dumps, nodes: Nodes, left_out: LeftOut, unmodelled: Unmodelled
    ) -> None:
        self._dumps, self._nodes = dumps, nodes
        self._note, self._unmodelled = left_out.note, unmodelled
        self._enforced = dumps.enforces_limits

    def qos(self, rows: Mapping[str, Row], partitions: Mapping[str, Row]) -> dict[str, Any]:
        homes = {row["QoS"].lower(): (name, row) for name, row in partitions.items()}
        entries = {}
        for name, row in rows.items():
            self._unmodelled.qos(name, row)
            flags, factor, whole = row.words("Flags"), row.number("UsageFactor"), None
            if "relative" in flags:
                whole = self._whole(homes.get(name.lower()))
                self._note(
                    f"{relative_caps(name)} percentages. The site has what they come to today."
                )
            entries[name] = {
                "priority": row.number("Priority") or 0,
                "usage_factor": 1 if factor is None else factor,
                **{
                    scope: self._cap(row, name, *_columns(f"qos.*.{scope}"), whole)
                    for scope in ("total", "user", "account")
                },
                **self._of_one_job(row, name, whole),
                "over_partition": "overpartqos" in flags,
            }
        return entries

    def accounts(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The tree, and the caps of whole accounts."""
        accounts: defaultdict[str, dict[str, Any]] = defaultdict(lambda: {"users": {}})
        caps: dict[str, Any] = {}
        rows, usable = self._associations(), {"", *self._nodes.gpu_partitions}
        handed_down = _handed_down(rows)
        # A user's first association stands for all, so one for a partition without GPUs goes last.
        for name, user, partition in sorted(rows, key=lambda key: key[2] not in usable):
            row = rows[name, user, partition]
            self._unmodelled.association(user or name, row)
            share = row["Share"].lower()
            entry: dict[str, Any] = {
                "shares": "parent" if share == "parent" else row.number("Share") if share else 1,
                "default_qos": row["defqos"] or (_only_qos(row) if user else None),
            }
            cap = self._cap(row, user or name, *_columns("limits.accounts.*"))
            if not user:
                if "parentname" not in row.cells and name != ROOT:
                    self._note("The dump has no ParentName, so every account is under the root.")
                accounts[name] |= entry | {"parent": row["parentname"] or ROOT}
                caps |= {name: cap} if cap else {}
                continue
            if partition:
                self._note("Associations with one partition count for all: {}.", user)
            if limits := handed_down.get(name):
                unset = {key: x for key, x in limits.items() if not row.cells.get(key)}
                row = replace(row, cells=row.cells | unset)
            if "jobs" in (own := self._cap(row, user, "MaxJobs", "")):
                cap["jobs"] = min(own["jobs"], cap.get("jobs", math.inf))
            accounts[name]["users"].setdefault(user, entry | cap | self._of_one_job(row, user))
        return dict(accounts), caps

    def _associations(self) -> dict[tuple[str, str, str], Row]:
        """By account, user and partition, from tables that may lack any of those columns."""
        found = defaultdict[tuple[str, str, str], list[Row]](list)
        rows = self._dumps.of_this_cluster("association")
        without_account = defaultdict(list)
        for row in rows:
            if row["account"]:
                key = row["account"], row["user"], row["partition"]
                # With no column of users, an account's own row is the first of its name.
                if "user" in row.cells or not found[key] or "user" in found[key][-1].cells:
                    found[key].append(row)
            elif row["user"]:
                without_account[row["user"]].append(row)
        of_users = {user: [merged(own)] for user, own in without_account.items()}
        placed = {user for _, user, _ in found}
        found |= {(ROOT, user, ""): [] for user in of_users if user not in placed}
        return {key: merged([*own, *of_users.get(key[1], ())]) for key, own in found.items()}

    def _whole(self, home: tuple[str, Row] | None) -> dict[str, float]:
        """What a relative QOS's caps are parts of: its partition, or else the cluster."""
        if home is None:
            return self._nodes.total
        return totals(self._nodes.of(home[0])) | home[1].amounts("TRES")

    def _of_one_job(
        self, row: Row, owner: str, whole: Mapping[str, float] | None = None
    ) -> dict[str, Any]:
        most = self._cap(row, owner, "", "MaxTRES", whole)
        gpus = most.pop("gpus", None)
        typed = [TYPED_GPU + kind for kind in most.pop("types", ())]
        for resource in (*most, *typed):
            self._unmodelled.add("requests", f"MaxTRES for {resource}", owner)
        max_wall = row.seconds("MaxWall") if self._enforced else None
        return {"job_gpus": gpus, "max_wall": max_wall or None}

    def _cap(
        self,
        row: Row,
        owner: str,
        jobs: str,
        resources: str,
        whole: Mapping[str, float] | None = None,
    ) -> dict[str, Any]:
        current_stop().check()
        if not self._enforced:
            if row.cells.get(jobs.lower()) or row.cells.get(resources.lower()):
                self._note(
                    "The caps of {} are left out, as Slurm does not apply them: "
                    "AccountingStorageEnforce lacks `limits`.",
                    owner,
                )
            return {}
        amounts = row.amounts(resources)
        for kind, column in _PARTS.get(resources, {}).items():
            if row[column]:
                amounts |= Row({column.lower(): f"{kind}={row[column]}"}, row.where).amounts(column)
        count = row.number(jobs)
        cap: dict[str, Any] = {} if count is None or count < 0 else {"jobs": count}
        for kind, most in amounts.items():
            if most < 0:
                continue
            if whole is not None:
                most = min(most, 100) * whole.get(kind, 0) // 100
            known = whole is None or whole.get(kind)
            if known and kind in _CAPPED:
                cap[_CAPPED[kind]] = most
            elif known and kind.startswith(TYPED_GPU):
                cap.setdefault("types", {})[kind.removeprefix(TYPED_GPU)] = most
            else:
                topic: Topic = "requests" if resources == "MaxTRES" else "limits"
                self._unmodelled.add(topic, f"{resources} for {kind[:40]}", owner)
        return cap


def _handed_down(rows: Mapping[tuple[str, str, str], Row]) -> dict[str, dict[str, str]]:
    """By account: the limits that its users inherit. With `WOPLimits`, their rows lack those."""
    children = defaultdict[str, list[str]](list)
    for (name, user, partition), row in rows.items():
        if not (user or partition or name == ROOT):
            children[row["parentname"] or ROOT].append(name)
    found: dict[str, dict[str, str]] = {}
    waiting: list[tuple[str, dict[str, str]]] = [(ROOT, {})]
    while waiting:
        name, above = waiting.pop()
        row = rows.get((name, "", ""), Row({}, ""))
        found[name] = above | {key: row[key] for key in _INHERITED - row.cut if row[key]}
        waiting += ((child, found[name]) for child in children[name])
    return found


def _columns(cap: str) -> tuple[str, str]:
    rows = settings_under(cap)
    return rows["jobs"].slurm, rows["gpus"].slurm


def _only_qos(row: Row) -> str | None:
    if "," in row.cells.get("qos", "") or row["qos"] in ("", "normal"):
        return None
    return row["qos"]
