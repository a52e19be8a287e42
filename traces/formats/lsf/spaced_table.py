"""`bjobs` with no delimiter, where dates, amounts and names hold spaces too."""

import re
from collections.abc import Iterator

from queuetune.traces.cells.labels import plain_spaces
from queuetune.traces.files.content import Content
from queuetune.traces.formats.lsf.dates import DATE
from queuetune.traces.tables.base_table import HEADER_SEARCH_ROWS, Row
from queuetune.traces.tables.text_table import Dialect, TextTable

_HEADER = re.compile(r"[\w% ]*\bSUBMIT_TIME\b[\w% ]*")
_WORD = r"\S+"
_MOMENT = rf"(?:{DATE}|\d{{4}}-\d\d-\d\d[t ][\d:]+)(?: [ELX])?|\d{10}|-"
_COUNT = r"[\d.]+|-"
_MEMORY = r"[\d.]+ ?[KMGTP](?:B|bytes)?(?!\S)|\S+"
_LENGTH = r"[\d.]+ (?:second|minute|hour)\(s\)|[\d.]+ min|[-\d]\S*|unlimited"
_KINDS = {
    _MOMENT: "submittime starttime finishtime estimatedstarttime specifiedstarttime "
    "specifiedterminatetime",
    _COUNT: "gpunum slots nallocslot nreqslot nexechost jobindex minreqproc maxreqproc",
    _MEMORY: "mem maxmem avgmem memlimit swap swaplimit",
    _LENGTH: "runtime cpuused runtimelimit estimatedruntime",
    r"\S+(?: [ELX](?!\S))?": "timeleft complete",
    r"[A-Z_]+": "stat",
}
_SHAPES = {name: shape for shape, names in _KINDS.items() for name in names.split()}
_FREE_TEXT = (
    "jobname command jobdescription exitreason pendreason effectiveresreq combinedresreq "
    "dependency killreason suspendreason resumereason"
)
# The bound keeps the time that a line takes in proportion to its length.
_WORDS = r"\S+(?: +\S+){0,300}?"


class SpacedTable(TextTable):
    """Each column is told by the shape of its cells, so any widths will do."""

    def split_lines(self) -> Iterator[Row]:
        pattern = re.compile(self._pattern(), re.IGNORECASE)
        for place, line in self.lines():
            found = pattern.fullmatch(text := plain_spaces(line).strip())
            if text.split() == self.header:
                yield place, self.header
            else:
                yield place, list(found.groups()) if found else [text]

    def _pattern(self) -> str:
        """Free text ends where the columns up to the next free text first fit."""
        shapes, parts = dict(_SHAPES), [""]
        for name in self.keys:
            if name in _FREE_TEXT.split():
                parts.append(f" *({_WORDS})(?!\\S)")
            else:
                parts[-1] += f" *({shapes.pop(name, _WORD)})(?!\\S)"
        return "".join(f"(?>{part})" for part in parts[:-1]) + parts[-1]


def find_spaced_table(content: Content) -> SpacedTable | None:
    lines = plain_spaces(content.head).split("\n")[:HEADER_SEARCH_ROWS]
    for number, line in enumerate(lines, start=1):
        if len(line) < 5000 and len(line.split()) > 1 and _HEADER.fullmatch(line):
            return SpacedTable(content, line.split(), Dialect(), number)
    return None
