"""Partitions: their ranks, time limits and whole nodes, and what fair-share charges in them."""

from collections.abc import Container, Mapping
from typing import Any

from queuetune.base.stopping import current_stop
from queuetune.traces.sites.left_out import LeftOut
from queuetune.traces.sites.slurm.dumps import Dumps
from queuetune.traces.sites.slurm.nodes import Nodes
from queuetune.traces.sites.slurm.rows import GPU, TYPED_GPU, Row

_IN_SINFO = {
    "MaxTime": "timelimit",
    "DefaultTime": "defaulttime",
    "PriorityTier": "prio_tier",
    "PriorityJobFactor": "prio_job_factor",
    "OverSubscribe": "oversubscribe",
    "PreemptMode": "preempt_mode",
}


def partition_rows(dumps: Dumps) -> dict[str, Row]:
    """Where nothing else tells of a partition, sinfo's columns do."""
    rows = dumps.by_name("PartitionName", "printed partition", "written partition")
    from_sinfo: dict[str, Row] = {}
    for row in dumps.rows["sinfo"]:
        name = row["partition"].removesuffix("*")
        if name and name not in rows and "," not in name:
            pairs = [(ours, row[theirs]) for ours, theirs in _IN_SINFO.items()]
            pairs.append(("Default", "YES" if row["partition"].endswith("*") else ""))
            from_sinfo[name] = Row.of(pairs, row.where).over(from_sinfo.get(name, Row({}, "")))
    return rows | from_sinfo


def read_partitions(
    dumps: Dumps, rows: Mapping[str, Row], nodes: Nodes, qos: Container[str], left_out: LeftOut
) -> dict[str, dict[str, Any]]:
    default = next((name for name in reversed(list(rows)) if rows[name].is_on("Default")), None)
    unsized = {name for x in nodes.kept.values() if not x.has.cpus for name in x.partitions}
    partitions = {}
    for name, row in rows.items():
        current_stop().check()
        if name not in nodes.partitions:
            continue
        own_qos = row["QoS"] if row["QoS"] in qos else row["QoS"].lower()
        if own_qos and own_qos not in qos:
            left_out.note("The caps of the QOS {} are not among the dumps.", row["QoS"])
        if row["State"].upper() not in ("", "UP"):
            left_out.note("Partitions that are not up now count as up: {}.", name)
        partitions[name] = {
            "priority": _rank(row, "PriorityJobFactor"),
            "tier": _rank(row, "PriorityTier"),
            "qos": own_qos if own_qos in qos else None,
            "default_time": row.seconds("DefaultTime") or None,
            "max_wall": row.seconds("MaxTime") or None,
            # A job with GPUs that names no partition cannot have run in one without.
            "default": name == default and name in nodes.gpu_partitions,
            "exclusive": _is_exclusive(dumps, row),
            **_billing(dumps, name, row, name not in unsized, left_out),
        }
    # Slurm divides each partition's factor by the highest of all.
    factors = {name: _rank(row, "PriorityJobFactor") for name, row in rows.items()}
    highest = max(factors, key=lambda name: (factors[name], name in partitions), default=None)
    if highest and highest not in partitions:
        partitions[highest] = {"priority": factors[highest]}
    return partitions


def _rank(row: Row, name: str) -> float:
    """slurm.conf's `Priority` stands for both the factor and the tier."""
    return next((x for x in (row.number(name), row.number("Priority")) if x is not None), 1)


def _is_exclusive(dumps: Dumps, row: Row) -> bool:
    return (
        "exclusive" in (row["OverSubscribe"] + row["Shared"]).lower()
        or row["Exclusive"].upper() in ("NODE", "TOPO")
        or row.is_on("ExclusiveTopo")
        or dumps.text("SelectType") == "select/linear"
    )


def _billing(dumps: Dumps, name: str, row: Row, sized: bool, left_out: LeftOut) -> dict[str, Any]:
    """Unless the nodes' CPUs are known, a GPU is charged with its part of the partition's."""
    weights = row.weights("TRESBillingWeights") or {"cpu": 1}
    largest = "max_tres" in dumps.words("PriorityFlags")
    charging = dumps.text("PriorityWeightFairShare") not in ("", "0")
    each, cpu, memory = (weights.pop(kind, 0) for kind in (GPU, "cpu", "mem"))
    typed = {x.removeprefix(TYPED_GPU): weights.pop(x) for x in list(weights) if TYPED_GPU in x}
    combine = max if largest else sum
    if charging and (others := [kind for kind, weight in weights.items() if weight]):
        left_out.note("TRESBillingWeights for {}: the model charges nothing for those.", *others)
    rest = {"cpu_billing": cpu, "memory_billing": memory * 1024, "bills_largest": largest}
    if not sized:
        total, rest = row.amounts("TRES"), {}
        part = total.get("cpu", 0) / total[GPU] if total.get(GPU) else 0
        each = float(f"{combine([each, cpu * part]):.4g}") or (0 if typed else 1)
        if charging and (cpu or memory):
            left_out.note(
                "Fair-share charges for CPUs or memory in {}; the model charges by GPUs held, "
                "since the dumps do not give the nodes' CPUs.",
                name,
            )
    by_type = {kind: combine([each, weight]) for kind, weight in typed.items()}
    return {"billing": each, "type_billing": by_type, **rest}
