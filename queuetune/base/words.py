"""Small turns of phrase that the messages of every layer share."""

import textwrap
from collections.abc import Iterable, Sequence
from functools import partial

# Past this, a ratio says only that its base was next to nothing.
LARGEST_RATIO = 100


def format_number(value: float) -> str:
    """Three significant digits, but whole numbers in full."""
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:.3g}"


def format_times(ratio: float) -> str:
    """Such as `0.85×`, `2.5×` or `12×`. Past a hundredfold, either way, it has no digits."""
    if ratio > LARGEST_RATIO:
        return f"over {LARGEST_RATIO}×"
    if ratio < 1 / LARGEST_RATIO:
        return f"under {1 / LARGEST_RATIO:g}×"
    return f"{ratio:.{2 if ratio < 1.995 else 1 if ratio < 9.95 else 0}f}×"


def format_factor(factor: float, digits: int = 2) -> str:
    """How near one figure is to another, such as `within a factor of 1.50 of`."""
    if factor > LARGEST_RATIO:
        return f"more than a factor of {LARGEST_RATIO} from"
    return f"within a factor of {factor:.{digits}f} of"


def format_span(low: str, high: str) -> str:
    """The ends of an interval, or one of them if they read the same."""
    return low if low == high else f"{low} to {high}"


def counted(count: float, noun: str) -> str:
    """Such as `1 GPU` or `1,024 GPUs`."""
    return f"{format_number(count)} {noun}{'' if count == 1 else 's'}"


def capitalized(text: str) -> str:
    """Unlike `str.capitalize`, this leaves `JCT` and `GPUs` as they are."""
    return text[:1].upper() + text[1:]


def as_clause(sentence: str) -> str:
    return sentence[:1].lower() + sentence[1:]


def all_of(parts: Sequence[str]) -> str:
    """Such as `a, b and c`."""
    return parts[0] if len(parts) == 1 else f"{', '.join(parts[:-1])} and {parts[-1]}"


def quoted(text: str) -> str:
    """A user's text, short enough for a message."""
    return repr(text if len(text) <= 40 else text[:40] + "…")


def listed(names: Iterable[str], most: int = 20) -> str:
    """The first of a user's names, each once."""
    distinct = list(dict.fromkeys(names))
    return ", ".join(map(quoted, distinct[:most])) + " and more" * (len(distinct) > most)


a_few = partial(listed, most=3)


def some_of(names: list[str]) -> str:
    """For a sentence: the first four, with no quotes."""
    return all_of([*names[:4], *["others"] * (len(names) > 4)])


def wrapped(text: str, marker: str = "") -> str:
    """Names and flags stay whole, and later lines are indented as far as the marker."""
    return textwrap.fill(
        text,
        100,
        initial_indent=marker,
        subsequent_indent=" " * len(marker),
        break_long_words=False,
        break_on_hyphens=False,
    )
