"""Numbers with either decimal mark, and with or without grouped thousands."""

import re
import unicodedata
from collections.abc import Callable

from queuetune.base.durations import NUMBER
from queuetune.traces.names import DecimalMark

MISSING = frozenset(
    ["", "-", "--", "–", "—", "?", "na", "n/a", "#n/a", "<na>", "nan", "nat", "\\n"]
) | {"null", "none", "unknown", "invalid"}
EITHER_MARK = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
"""Such as 1,234, which is about one or about a thousand."""

_SPELLINGS: dict[DecimalMark, re.Pattern[str]] = {
    "point": re.compile(
        r"[-+]?([1-9]\d{0,2}(?=([, '’]))(\2\d\d\d?)*\2\d{3}|\d*)(\.\d*)?(e[-+]?\d+)?"
    ),
    "comma": re.compile(r"[-+]?([1-9]\d{0,2}([. '’]\d{3})+|\d*)(,\d*)?(e[-+]?\d+)?"),
}
_TO_PLAIN = {"point": str.maketrans("", "", ", '’"), "comma": str.maketrans(",", ".", ". '’")}


def fold(text: str) -> str:
    """Lower case, with full-width digits, odd spaces and the minus sign made plain."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("−", "-")
    return text.strip(" \t\n\x00").lower()


def possible_marks(text: str) -> list[DecimalMark]:
    """The decimal marks under which folded text is a number."""
    return [mark for mark, spelling in _SPELLINGS.items() if spelling.fullmatch(text)]


def parse_number(text: str, decimal: Callable[[], DecimalMark]) -> float:
    """`decimal` is asked only if the folded text could be read both ways."""
    marks = possible_marks(text) if re.fullmatch(NUMBER, text) else []
    if not marks:
        raise ValueError("is not a number")
    mark = decimal() if re.fullmatch(EITHER_MARK, text) else marks[0]
    return float(text.translate(_TO_PLAIN[mark]))
