"""Names as they are stored."""

import re
import unicodedata
from collections import Counter
from collections.abc import Container, Mapping

import numpy as np

from queuetune.base.arrays import Flags, Texts
from queuetune.base.spreadsheet import FORMULA_STARTS
from queuetune.traces.cells.numbers import fold
from queuetune.traces.files.input_limits import MAX_TEXT

COLOUR_CODES = re.compile(r"\x1b\[[0-9;]*m")
_INVISIBLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ufeff]+")


def clean_text(text: str) -> str:
    """One form of each accent, no control characters, and no spreadsheet guard in front."""
    if text.startswith("'") and text[1:].startswith(FORMULA_STARTS):
        text = text[1:]
    # JSON may hold bytes that were not UTF-8 as lone surrogates, and they tell names apart.
    text = text.encode(errors="backslashreplace").decode()
    text = _INVISIBLE.sub(" ", COLOUR_CODES.sub("", text))
    # Ordering a run of accents takes time that grows with its length squared.
    return unicodedata.normalize("NFC", text.strip()[: 4 * MAX_TEXT])[:MAX_TEXT]


def plain_spaces(text: str) -> str:
    """Output that was copied from a web page or a mail has no-break spaces."""
    return text.replace("\xa0", " ")


def label_key(text: str) -> str:
    """Equal for labels that differ only in letter case, character width or a final period."""
    return fold(text).removesuffix(".")


def other_spellings(labels: Texts) -> dict[str, str]:
    """From each rarer spelling of a label to its most common one."""
    usual: dict[str, str] = {}
    spellings = (label for label, _ in Counter(labels).most_common() if label)
    changes = {label: usual.setdefault(label_key(label), label) for label in spellings}
    return {other: label for other, label in changes.items() if other != label}


def respelled(labels: Texts, changes: Mapping[str, str]) -> Texts:
    if not changes:
        return labels
    return np.array([changes.get(label, label) for label in labels], dtype=object)


def among(labels: Texts, names: Container[str]) -> Flags:
    return np.fromiter((label in names for label in labels), np.bool_, len(labels))
