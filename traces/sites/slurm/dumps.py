"""What the files say, by kind of record, before any of it is given a meaning."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal

from queuetune.base.errors import InputError
from queuetune.base.words import listed
from queuetune.traces.sites.slurm.hostlists import Hostlists
from queuetune.traces.sites.slurm.rows import Row, merged
from queuetune.traces.sites.slurm_installed import Script

Kind = Literal[
    "printed node",
    "sinfo",
    "written node",
    "printed partition",
    "written partition",
    "node set",
    "down nodes",
    "gres",
    "qos",
    "association",
    "reservation",
    "past reservation",
]
"""scontrol prints how the cluster runs, which goes before what is written in slurm.conf."""
_NO_ROW = Row({}, "")


@dataclass
class Dumps:
    printed: dict[str, Row] = field(default_factory=dict)
    """The cluster's settings, as is `written`, each under its name in lower case."""
    written: dict[str, Row] = field(default_factory=dict)
    rows: defaultdict[Kind, list[Row]] = field(default_factory=lambda: defaultdict(list))
    answer: Script | None = None
    """What our own Lua script said to sbatch."""
    script: Script | None = None
    """The same from its file, which may be an old copy."""
    hostlists: Hostlists = field(default_factory=Hostlists)

    @property
    def settings(self) -> dict[str, Row]:
        return self.written | self.printed

    def setting(self, name: str) -> Row:
        return self.printed.get(name.lower()) or self.written.get(name.lower(), _NO_ROW)

    def text(self, name: str) -> str:
        """In lower case."""
        return self.setting(name)[name].lower()

    def words(self, name: str) -> list[str]:
        return self.setting(name).words(name)

    def options(self, name: str) -> Row:
        """Of a setting such as `bf_continue,bf_window=2880`."""
        pairs = (word.partition("=") for word in self.words(name))
        return Row({option: value for option, _, value in pairs}, self.setting(name).where)

    @property
    def enforces_limits(self) -> bool:
        enforced = {"limits", "safe", "all", "2"} & set(self.words("AccountingStorageEnforce"))
        return bool(enforced) or not (self.printed or self.written)

    @property
    def has_accounting(self) -> bool:
        return self.text("AccountingStorageType") == "accounting_storage/slurmdbd"

    def by_name(self, name: str, *kinds: Kind) -> dict[str, Row]:
        """One row for each thing, although several tables may tell of it."""
        found = defaultdict(list)
        for kind in kinds:
            for row in self.rows[kind]:
                if row[name]:
                    found[row[name]].append(row)
        return {key: merged(rows) for key, rows in found.items()}

    def of_this_cluster(self, kind: Kind) -> list[Row]:
        """One database may serve several clusters."""
        rows, own = self.rows[kind], self.text("ClusterName")

        def is_own(row: Row) -> bool:
            name = row.cells.get("cluster", "").lower()
            return own.startswith(name[:-1]) if "cluster" in row.cut else name in ("", own)

        clusters = {row.cells.get("cluster", "").lower() for row in rows} - {""}
        if kind != "association" and own:
            return list(filter(is_own, rows))
        if len(clusters) < 2:
            return rows
        if not any(is_own(row) for row in rows if row.cells.get("cluster")):
            raise InputError(
                f"The {kind}s are of several clusters, {listed(sorted(clusters))}. "
                "Add the output of `scontrol show config`, which says which one this is."
            )
        return list(filter(is_own, rows))
