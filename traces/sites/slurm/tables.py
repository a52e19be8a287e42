"""The tables of sacctmgr and sinfo: with bars, in fixed widths, or between spaces."""

import re
from collections.abc import Sequence
from itertools import pairwise

from queuetune.base.errors import InputError
from queuetune.traces.cells.labels import clean_text
from queuetune.traces.files.input_limits import MAX_TEXT
from queuetune.traces.sites.slurm.dumps import Kind
from queuetune.traces.sites.slurm.rows import Row
from queuetune.traces.sites.slurm_dumps import ASSOCIATION_COLUMNS

RULE = re.compile(r"\s*-{2,}+(?: +-++)*+\s*")
"""What sacctmgr prints under a header in fixed widths."""
_LAYOUTS_WITHOUT_HEADER = {
    header.count(",") + 1: header.split(",")
    for header in (
        "NODELIST,PARTITION,STATE,GRES",
        "NODELIST,PARTITION,STATE,GRES,CPUS,MEMORY",
        "Account,ParentName,User,Partition,Share,GrpTRES,GrpJobs,MaxJobs,MaxTRES,MaxWall,"
        "QOS,DefaultQOS",
        "Name,Priority,Flags,UsageFactor,Preempt,GrpTRES,GrpJobs,MaxTRES,MaxWall,MaxTRESPU,"
        "MaxJobsPU,MaxTRESPA,MaxJobsPA",
        ASSOCIATION_COLUMNS.partition(",GrpWall")[0],
        ASSOCIATION_COLUMNS,
    )
}
_SAME_COLUMNS = {
    "parname": "parentname",
    "defaultqos": "defqos",
    "fairshare": "share",
    "grptresrunmin": "grptresrunmins",
    "maxtresperuser": "maxtrespu",
    "maxtresperaccount": "maxtrespa",
    "maxtresperjob": "maxtres",
    "maxjobsperuser": "maxjobspu",
    "maxjobsperaccount": "maxjobspa",
}
_POLICY = re.compile(r"(grp|max|min|preempt|usage).+|preempt|priority|flags|gracetime|share|defqos")
_NAMES = {"account", "parentname", "user", "name", "defqos"}
_OTHER_PROGRAMS = {"jobid", "jobidraw", "rawshares"}
# sacctmgr's lists of accounts, users, clusters and resources, which people keep with the rest.
_OTHER_LISTS = ({"account", "descr"}, {"user", "defacct"}, {"controlhost"}, {"type", "name", "id"})
_LETTERS = re.compile(r"[^\d=]*")


class Table:
    """A header, which makes rows of the lines under it."""

    def __init__(self, header: Sequence[str]) -> None:
        written = [name.strip() for name in header]
        keys = [name.lower().replace(" ", "") for name in written]
        self.keys = [_SAME_COLUMNS.get(key, key) for key in keys]
        self._spelling = dict(zip(self.keys, written, strict=True))
        self.kind = _kind_of(set(self.keys))
        self._above: list[tuple[int, str]] = []
        """The accounts above the next row, each with its indent, where the table is a tree."""

    @property
    def is_header(self) -> bool:
        keys = set(self.keys)
        known = self.kind or keys & _OTHER_PROGRAMS or any(x <= keys for x in _OTHER_LISTS)
        return bool(known) and all(map(_LETTERS.fullmatch, self.keys))

    def row(self, cells: Sequence[str], where: str, cut: frozenset[str] = frozenset()) -> Row:
        written = dict(zip(self.keys, cells, strict=True))
        row = Row({key: x.strip() for key, x in written.items()}, where, self._spelling, cut)
        # As in a history and a site file, so that they match.
        for key in _NAMES & row.cells.keys():
            row.cells[key] = clean_text(row.cells[key][:MAX_TEXT])
        if "account" in written and "parentname" not in written and not row.cells.get("user"):
            self._place_in_tree(row, len(written["account"]) - len(written["account"].lstrip()))
        return row

    def _place_in_tree(self, row: Row, indent: int) -> None:
        """`sacctmgr show assoc tree` shows parents by indents, and begins with the root."""
        name = row.cells["account"]
        if name == "root" and not indent:
            self._above = [(0, name)]
        elif self._above and indent:
            self._above = [each for each in self._above if each[0] < indent]
            row.cells["parentname"] = self._above[-1][1]
            self._above.append((indent, name))


class Barred(Table):
    def read(self, line: str, where: str) -> Row | None:
        cells = line.split("|")
        return self.row(cells, where) if len(cells) == len(self.keys) else None


def without_header(line: str, before: Table | None, where: str) -> Barred:
    """A table with a header may be followed by one without, but not by a row like its own."""
    width = line.count("|") + 1
    table = Barred(_LAYOUTS_WITHOUT_HEADER.get(width, []))
    if not table.kind or (before and before.kind == table.kind):
        raise InputError(
            f"{where}: a row of {width} cells has no header that fits it. "
            "Print the table again, with its header."
        )
    return table


class FixedWidths(Table):
    """sacctmgr ends a cell with + where it has cut it to its column."""

    def __init__(self, header: str, rule: str) -> None:
        self._spans = [found.span() for found in re.finditer("-+", rule)]
        ends = [0, *(end for span in self._spans for end in span), None]
        self._gaps = list(zip(ends[::2], ends[1::2], strict=True))
        # A header that has lost its indent still has one name for each column.
        names = re.sub(r"\b(Def|Par) (?=\w)", r"\1", header).split()
        fits = len(names) == len(self._spans)
        super().__init__(names if fits else [header[start:end] for start, end in self._spans])

    def read(self, line: str, where: str) -> Row | None:
        # sacctmgr pads by bytes, and an editor by characters.
        for text in (line.expandtabs().encode().decode("latin-1"), line.expandtabs()):
            if not any(text[start:end].strip(" ") for start, end in self._gaps):
                cells = [text[start:end] for start, end in self._spans]
                if text != line.expandtabs():
                    cells = [x.encode("latin-1").decode(errors="replace") for x in cells]
                cut = (key for key, x in zip(self.keys, cells, strict=True) if x.endswith("+"))
                return self.row(cells, where, frozenset(cut))
        return None


class Spaced(Table):
    """sinfo's own. It cuts a cell to its column without a mark."""

    def __init__(self, header: str) -> None:
        super().__init__(header.split())
        starts = [found.start() for found in re.finditer(r"\S+", header)]
        widths = (end - start for start, end in pairwise([*starts, len(header)]))
        self._gres_width = dict(zip(self.keys, widths, strict=True)).get("gres", 0)

    def read(self, line: str, where: str) -> Row | None:
        cells = line.split()
        if "reason" in self.keys and (more := len(cells) - len(self.keys)) > 0:
            at = self.keys.index("reason")
            cells[at : at + more + 1] = [""]
        if len(cells) != len(self.keys):
            return None
        row = self.row(cells, where)
        gres = row.cells.get("gres", "")
        if len(gres) == self._gres_width >= 20 and "(" not in gres:
            row.cut = frozenset({"gres"})
        return row


def _kind_of(keys: set[str]) -> Kind | None:
    if keys & _OTHER_PROGRAMS:
        return None
    if keys & {"nodelist", "hostnames"}:
        return "sinfo"
    if {"name", "timestart", "timeend"} <= keys:
        return "past reservation"
    policy = any(map(_POLICY.fullmatch, keys))
    if {"account", "user"} <= keys or (keys & {"account", "user"} and policy):
        return "association"
    return "qos" if "name" in keys and policy else None
