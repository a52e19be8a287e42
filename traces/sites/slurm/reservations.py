"""Advance reservations: those to come from scontrol, and those gone by from sacctmgr."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple

from queuetune.base.errors import LimitError
from queuetune.base.stopping import current_stop
from queuetune.simulator.model.sites.bounds import MAX_LISTED
from queuetune.traces.sites.left_out import LeftOut
from queuetune.traces.sites.slurm.dumps import Dumps
from queuetune.traces.sites.slurm.nodes import Nodes, totals
from queuetune.traces.sites.slurm.rows import GPU, Row

DAYS_AHEAD = 30
"""For how long a reservation that recurs is repeated."""
MAX_PRESENT = 2000
_DAY = 86_400
_PERIODS = {"hourly": 3600, "daily": _DAY, "weekday": _DAY, "weekend": _DAY, "weekly": 7 * _DAY}
_DAYS_OF_THE_WEEK = {"weekday": range(5), "weekend": range(5, 7)}


class _Claim(NamedTuple):
    """With neither nodes nor GPUs, it takes everything."""

    name: str
    nodes: frozenset[str] = frozenset()
    gpus: int | None = None


class Reservations:
    def __init__(self, dumps: Dumps, nodes: Nodes, left_out: LeftOut) -> None:
        self._dumps, self._nodes, self._note = dumps, nodes, left_out.note
        self._lists: dict[str, tuple[frozenset[str], float, int]] = {}
        spans = defaultdict[_Claim, list[tuple[float, float]]](list)
        present = dumps.by_name("ReservationName", "reservation")
        if len(present) > MAX_PRESENT:
            raise LimitError(f"scontrol may list at most {MAX_PRESENT:,} reservations.")
        for name, row in present.items():
            if claim := self._claim(name, row, row["Nodes"]):
                spans[claim] += self._repeated(name, row)
        past = dumps.of_this_cluster("past reservation")
        for row in past:
            if "nodename" not in row.cells and row["name"] in present:
                continue
            if claim := self._claim(row["name"], row, row["nodename"]):
                spans[claim].append((self._moment(row, "TimeStart"), self._moment(row, "TimeEnd")))
        if present and not past:
            self._note("The dumps have no past reservations, so only scontrol's are modelled.")
        listed = [(span, claim) for claim, own in spans.items() for span in _joined(own)]
        if len(listed) > MAX_LISTED:
            self._note(f"Only the last {MAX_LISTED:,} reservations are modelled.")
        self.entries: list[dict[str, Any]] = []
        self.by_node = defaultdict[str, list[str]](list)
        listed = sorted(listed, key=lambda each: each[0])[-MAX_LISTED:]
        names = self._name(list(dict.fromkeys(claim for _, claim in reversed(listed))))
        for (start, until), claim in listed:
            entry = {"from": start, "until": until, "name": names[claim], "gpus": claim.gpus}
            self.entries.append(entry)

    def _name(self, claims: list[_Claim]) -> dict[_Claim, str]:
        """Nodes list a reservation by name, so one that has had other nodes needs another."""
        names, seen = {}, Counter[str]()
        for claim in claims:
            seen[claim.name] += 1
            names[claim] = claim.name + (f"#{seen[claim.name]}" if seen[claim.name] > 1 else "")
            self._dumps.hostlists.count(len(claim.nodes), "The reservations")
            for node in claim.nodes:
                self.by_node[node].append(names[claim])
        return names

    def _claim(self, name: str, row: Row, listed: str) -> _Claim | None:
        """None if it takes nothing of the site's, as one of licences does."""
        current_stop().check()
        flags, amounts, kept = row.words("Flags"), row.amounts("TRES"), self._nodes.kept
        if "time_float" in flags:
            self._note("Reservations that always begin a while from now are left out: {}.", name)
            return None
        if "all_nodes" in flags or listed.upper() == "ALL":
            return _Claim(name)
        gpus, cpus = int(amounts.get(GPU, 0)), amounts.get("cpu", 0)
        if not listed:
            if gpus or not cpus:
                return _Claim(name, gpus=gpus) if gpus else None
            if cpus >= self._nodes.total["cpu"] > 0:
                return _Claim(name)
            self._note("The dumps do not name the nodes of the reservations {}.", name)
            return None
        nodes, all_cpus, held = self._listed(listed, row)
        if not nodes:
            return None
        if "coreids" in row.cells or 0 < cpus < all_cpus or 0 < gpus < held:
            if not gpus:
                self._note("Reservations of only some of a node's cores are left out: {}.", name)
            return _Claim(name, gpus=gpus) if gpus else None
        return _Claim(name) if len(nodes) == len(kept) else _Claim(name, nodes, held or None)

    def _listed(self, listed: str, row: Row) -> tuple[frozenset[str], float, int]:
        """Those that are the site's, and the CPUs and GPUs of all."""
        if listed not in self._lists:
            known = self._nodes.all
            names = known.keys() & self._dumps.hostlists.expand(listed, row.where)
            own, has = names & self._nodes.kept.keys(), totals(known[name] for name in names)
            self._lists[listed] = frozenset(own), has["cpu"], int(has[GPU])
        return self._lists[listed]

    def _repeated(self, name: str, row: Row) -> Iterator[tuple[float, float]]:
        start, until = self._moment(row, "StartTime"), self._moment(row, "EndTime")
        yield start, until
        if flag := next((word for word in row.words("Flags") if word in _PERIODS), None):
            self._note(f"Reservations that recur are repeated for {DAYS_AHEAD} days: {{}}.", name)
            for later in range(_PERIODS[flag], DAYS_AHEAD * _DAY + 1, _PERIODS[flag]):
                day = datetime.fromtimestamp(start + later, UTC).weekday()
                if day in _DAYS_OF_THE_WEEK.get(flag, range(7)):
                    yield start + later, until + later

    def _moment(self, row: Row, name: str) -> float:
        if row[name].isdecimal() and len(row[name]) <= 10:
            return float(row[name])
        try:
            moment = datetime.fromisoformat(row[name])
        except ValueError:
            raise row.refuse(name, "a time such as 2026-03-14T08:00:00") from None
        if not 1970 <= moment.year < 2286:
            raise row.refuse(name, "a time from 1970 to 2285")
        if not moment.tzinfo:
            self._note("The reservations' times have no zone, and are taken to be in UTC.")
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _joined(spans: list[tuple[float, float]]) -> list[tuple[float, float]]:
    """Both commands tell of a reservation that is under way, and each edit adds a row."""
    joined: list[tuple[float, float]] = []
    for start, until in sorted(span for span in spans if span[0] < span[1]):
        if joined and start <= joined[-1][1]:
            start, earlier = joined.pop()
            until = max(until, earlier)
        joined.append((start, until))
    return joined
