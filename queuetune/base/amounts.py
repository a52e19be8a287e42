"""Amounts of memory, which are counted in MiB."""

import re

_POWERS = {"": -2, "k": -1, "m": 0, "g": 1, "t": 2, "p": 3}
_AMOUNT = re.compile(r"(\d{1,20}(?:\.\d{0,20})?|\.\d{1,20})\s*(?:([kmgtp])i?b?|(b))?", re.ASCII)


def mebibytes_in(text: str) -> float | None:
    """Of such as `512`, `64G` or `1.5TiB`. Every unit is binary, as batch schedulers have it."""
    if not (found := _AMOUNT.fullmatch(text.strip().lower())):
        return None
    unit = "" if found[3] else found[2] or "m"
    return float(found[1]) * 1024.0 ** _POWERS[unit]


def format_memory(mebibytes: float) -> str:
    if mebibytes < 1024:
        return f"{mebibytes:.4g} MiB"
    return f"{mebibytes / 1024:,.1f}".removesuffix(".0") + " GiB"
