"""Who may be preempted, by QOS or by partition tier, and what then becomes of them."""

from collections.abc import Mapping
from typing import Any

from queuetune.traces.sites.left_out import LeftOut
from queuetune.traces.sites.slurm.dumps import Dumps
from queuetune.traces.sites.slurm.rows import Row

Entries = dict[str, dict[str, Any]]
_CREDENTIAL_SECONDS = 120
_MODES_LEFT_OUT = {
    "suspend": "those jobs are never preempted",
    "gang": "jobs never take turns on the same resources",
    "within": "no job preempts one of its own QOS",
    "priority": "a job preempts whatever its priority",
}


def add_preemption(
    dumps: Dumps,
    qos: tuple[Mapping[str, Row], Entries],
    partitions: tuple[Mapping[str, Row], Entries],
    left_out: LeftOut,
) -> dict[str, Any]:
    """Adds to the entries, which come with their rows. Returns what holds for the whole site."""
    kind, modes = dumps.text("PreemptType"), _Modes(dumps, left_out)
    if kind == "preempt/qos":
        _by_qos(*qos, modes)
        if not any("preempt" in row.cells for row in qos[0].values()):
            left_out.note(
                "PreemptType=preempt/qos, but no job is preempted in the model: "
                "the Preempt column of `sacctmgr -P show qos` is not among the dumps."
            )
    elif kind == "preempt/partition_prio":
        rows, entries = partitions
        for name, entry in entries.items():
            if "tier" in entry and (mode := modes.of(rows[name], name)):
                entry |= {"preempt_mode": mode, "grace": rows[name].number("GraceTime") or 0}
    elif kind not in ("", "preempt/none"):
        left_out.note(f"PreemptType={kind[:100]}: in the model, no job is ever preempted.")
    if not any("preempt_mode" in x for x in (*qos[1].values(), *partitions[1].values())):
        return {}
    for name, row in qos[0].items():
        qos[1][name]["exempt"] = row.seconds("PreemptExemptTime")
    scheduler = dumps.options("SchedulerParameters")
    delay = scheduler.number("requeue_delay")
    if delay is None:
        delay = dumps.options("AuthInfo").number("cred_expire") or _CREDENTIAL_SECONDS
    return {
        "exempt": dumps.setting(name := "PreemptExemptTime").seconds(name) or 0,
        "youngest_first": "youngest_first" in dumps.words("PreemptParameters")
        or "preempt_youngest_first" in scheduler.cells,
        "requeue_delay": delay + 1,
    }


def _by_qos(rows: Mapping[str, Row], entries: Entries, modes: "_Modes") -> None:
    for name, row in rows.items():
        entries[name]["preempts"] = victims = []
        for victim in filter(None, map(str.strip, row["Preempt"].split(","))):
            own = rows.get(victim, Row({}, ""))
            if victim != name and (mode := modes.of(own, victim)):
                victims.append(victim)
                grace = own.seconds("GraceTime") or 0
                entries.setdefault(victim, {}).update(preempt_mode=mode, grace=grace)
        if "within" in row.words("PreemptMode"):
            modes.of(row, name)


class _Modes:
    def __init__(self, dumps: Dumps, left_out: LeftOut) -> None:
        self._note, self._usual = left_out.note, dumps.words("PreemptMode")
        self._requeues = dumps.text("JobRequeue") not in ("0", "no")
        self._note_others(self._usual, "the cluster")

    def of(self, row: Row, owner: str) -> str | None:
        """`requeue` or `cancel`. None where the model preempts none of the owner's jobs."""
        own = [word for word in row.words("PreemptMode") if word != "cluster"]
        self._note_others([word for word in own if word not in self._usual], owner)
        words = own or self._usual
        if "requeue" in words:
            # Slurm ends a victim that it may not requeue.
            return "requeue" if self._requeues else "cancel"
        return "cancel" if "cancel" in words else None

    def _note_others(self, words: list[str], owner: str) -> None:
        for word, instead in _MODES_LEFT_OUT.items():
            if word in words:
                self._note(f"PreemptMode={word.upper()} on {{}}: in the model, {instead}.", owner)
