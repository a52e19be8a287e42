"""Tells the lines of slurm.conf, scontrol, sacctmgr and sinfo apart, in whatever mixture."""

import re
from collections.abc import Callable, Iterator

from queuetune.base.errors import InputError
from queuetune.base.stopping import current_stop
from queuetune.traces.cells.labels import COLOUR_CODES
from queuetune.traces.sites.slurm.dumps import Dumps, Kind
from queuetune.traces.sites.slurm.rows import Row
from queuetune.traces.sites.slurm.tables import RULE, Barred, FixedWidths, Spaced, without_header
from queuetune.traces.sites.slurm_installed import ANSWER, heard, take_script

INCLUDE = re.compile(r'(?im)^[ \t]*+include[ \t]++"?([^\s"#]++)"?[ \t]*+(?:#.*)?$')
_KEY = re.compile(r"([A-Za-z]\w*+)(?:\[\d+\])?(\s*+)=")
# slurm.conf allows spaces around the sign, and scontrol prints nothing for an empty value.
_PAIR = re.compile(r'(?<!\S)([A-Za-z]\w*+)(?:\s++=\s*+|=(?:\s++(?![^\s=]*+=))?)("[^"]*"|\S*)')
_COMMENT = re.compile(r"(?<!\\)#.*")
_FREE_TEXT = re.compile(r"(?:^|\s)(?:Reason|Comment|Extra)=.*")
_PROMPT = re.compile(r"(?:\[[^\]]{1,100}\]|\S{1,100}@\S{1,100})?[$#%>] |[$#(`]|s(info|acctmgr) -")
_DATE = re.compile(r"\w{3} \w{3} [ \d]\d \d\d:|Configuration data as of|No reservations in")
_ONLY_PRINTED = re.compile(r"(?:^|\s)(?:CPUAlloc|CPUTot|TotalNodes|TRES)=")
_SECOND_PRINTED_LINE = re.compile(r"\s*(?:CPUAlloc|CPUTot|AllowGroups)=")
_PRINTED: dict[str, Kind] = {
    "nodename": "printed node",
    "partitionname": "printed partition",
    "reservationname": "reservation",
}
_WRITTEN: dict[str, Kind] = {
    "nodename": "written node",
    "partitionname": "written partition",
    "nodeset": "node set",
    "downnodes": "down nodes",
    "name": "gres",
    "autodetect": "gres",
}
Include = Callable[[str, str], None]
"""Takes in the file that an Include line names. It is given that name, and the line's place."""


class Lines:
    """Adds texts to the dumps. DEFAULT lines hold from one text to the next, as over an Include."""

    def __init__(self, dumps: Dumps) -> None:
        self._dumps = dumps
        self._defaults: dict[Kind, Row] = {}

    def add(self, text: str, name: str, include: Include) -> bool:
        """Whether any of it was understood."""
        dumps, stop = self._dumps, current_stop()
        script, text = take_script(COLOUR_CODES.sub("", text))
        dumps.script, understood = script or dumps.script, bool(script)
        lines = list(_joined(text))
        table: Barred | FixedWidths | Spaced | None = None
        record: Row | None = None
        for index, (number, written, after_gap) in enumerate(lines):
            stop.check()
            line, where = written.strip(), f"{name}, line {number}"
            following = lines[index + 1][1] if index + 1 < len(lines) else ""
            if ANSWER in line and (answer := heard(line, dumps.answer)):
                dumps.answer = answer
            elif _PROMPT.match(line) or _DATE.match(line) or RULE.fullmatch(line):
                continue
            elif key := _KEY.match(line):
                if record and _continues(record, line, key, after_gap and line == written.rstrip()):
                    whole = record.over(_printed_row(line, where))
                    record.cells, record.spelling = whole.cells, whole.spelling
                else:
                    record = self._add_pairs(line, key, following, where)
                table = None
            elif found := INCLUDE.fullmatch(line):
                include(found[1], where)
            elif header := _header(written, following):
                record, table = None, header
                understood |= bool(table.kind)
                continue
            else:
                row = table.read(written, where) if table else None
                if "|" in line and not (row and isinstance(table, Barred)):
                    table = without_header(line, table, where)
                    row = table.read(written, where)
                if not (table and table.kind):
                    continue
                if not row:
                    _check_nothing_is_lost(table, line, after_gap, where)
                    continue
                dumps.rows[table.kind].append(row)
            understood = True
        return understood

    def _add_pairs(self, line: str, key: re.Match[str], following: str, where: str) -> Row | None:
        """Returns a record of scontrol's that may go on in the next line."""
        dumps, first = self._dumps, key[1].lower()
        several = first == "reservationname" or _SECOND_PRINTED_LINE.match(following)
        if first in _PRINTED and (several or _ONLY_PRINTED.search(line)):
            dumps.rows[_PRINTED[first]].append(row := _printed_row(line, where))
            return row if several else None
        line = _COMMENT.sub("", line)
        if first in _WRITTEN:
            self._add_written(first, Row.of(_pairs(line), where))
        elif key[2]:
            dumps.printed[first] = Row.of([(key[1], line[key.end() :].strip().strip('"'))], where)
        else:
            dumps.written |= {pair[0].lower(): Row.of([pair], where) for pair in _pairs(line)}
        return None

    def _add_written(self, first: str, row: Row) -> None:
        kind = "gres" if row["Name"] or row["AutoDetect"] else _WRITTEN[first]
        if kind in self._defaults:
            defaults = self._defaults[kind]
            row = Row(defaults.cells | row.cells, row.where, {**defaults.spelling, **row.spelling})
        if row[first].upper() == "DEFAULT" and kind != "gres":
            self._defaults[kind] = row
        else:
            self._dumps.rows[kind].append(row)


def is_output(text: str) -> bool:
    """Whether one of Slurm's commands printed some of it, or it is our own script."""
    lines = [line for _, line, _ in _joined(text[:100_000])]
    tables = (_header(*pair) for pair in zip(lines, [*lines[1:], ""], strict=False))
    return (
        any(table and table.kind for table in tables)
        or any(line.count("|") > 10 and " |" not in line for line in lines[:1])
        or any(_KEY.match(line.strip()) and _ONLY_PRINTED.search(line) for line in lines)
        or text.lstrip().startswith(("Configuration data", "-- Written by queuetune"))
    )


def _joined(text: str) -> Iterator[tuple[int, str, bool]]:
    """Each line that is not blank: its number, its text, and whether a blank one came before."""
    parts: list[str] = []
    after_gap, first = False, 0
    for number, line in enumerate([*text.splitlines(), ""], start=1):
        bare = _COMMENT.sub("", line).rstrip()
        if parts and parts[-1].endswith(","):
            line, bare = line.lstrip(), bare.lstrip()
        if bare.endswith("\\") and (parts or _KEY.match(bare.lstrip())):
            first = first if parts else number
            parts.append(bare[:-1])
        elif parts or line.strip():
            yield first if parts else number, "".join(parts) + line, after_gap
            parts, after_gap = [], False
        else:
            after_gap = True


def _pairs(line: str) -> list[tuple[str, str]]:
    return [(name, value.strip('"')) for name, value in _PAIR.findall(line)]


def _printed_row(line: str, where: str) -> Row:
    """What an operator wrote into it comes last, and may look like settings."""
    return Row.of(reversed(_pairs(_FREE_TEXT.sub("", line))), where)


def _continues(record: Row, line: str, key: re.Match[str], stands_apart: bool) -> bool:
    """Without -o, scontrol spreads one record over many lines."""
    if "reservationname" in record.cells and key[1] == "NodeName" and " CoreIDs=" in line:
        return True
    return not (stands_apart or key[2] or key[1].lower() in _PRINTED)


def _header(line: str, following: str) -> Barred | FixedWidths | Spaced | None:
    if "|" in line:
        return table if "=" not in line and (table := Barred(line.split("|"))).is_header else None
    if RULE.fullmatch(following):
        return FixedWidths(line.expandtabs(), following.expandtabs())
    if {"NODELIST", "HOSTNAMES"} & set(line.upper().split()):
        return spaced if (spaced := Spaced(line)).is_header else None
    return None


def _check_nothing_is_lost(table: object, line: str, after_gap: bool, where: str) -> None:
    """A line that does not fit its table is passed over, unless it looks like one of its rows."""
    if isinstance(table, FixedWidths) and not after_gap:
        raise InputError(
            f"{where}: the row does not line up with the dashes above it. "
            "Print the table again, with sacctmgr -P."
        )
    if isinstance(table, Spaced) and "gpu:" in line:
        raise InputError(
            f"{where}: the row does not have one cell for each column. "
            "Print the nodes again, with sinfo -N -o '%N|%R|%T|%G|%c|%m'."
        )
