"""Job arrays and dependencies, which Slurm and PBS spell alike."""

import math
import re

_WAITS_FOR_THE_END = re.compile(r"after(?:ok|any|notok|corr)(?:array)?:([^,]+)")


def array_of(job_id: str) -> str:
    """The 12 of `12_3`, `12_[4-9%2]` or `12[3].server`; empty for a job in no array."""
    found = re.match(r"(\d+)(?:_\[?\d|\[\d*\])", job_id)
    return found[1] if found else ""


def throttle_in(text: str) -> float:
    """The 2 of `0-9%2` or `12_[4-9%2]`."""
    found = re.search(r"%([1-9]\d{0,8})\]?$", text)
    return float(found[1]) if found else math.nan


def dependency_ids(text: str) -> str:
    """The jobs that must end first, from `afterok:1:2,afterany:3` or a plain list of ids.

    A dependency on a start, or on any one of several jobs, has no equal in a workload.
    """
    if not re.match(r"after[a-z]*:|before|singleton|on:", text):
        return ",".join(re.findall(r"[^\s,;|]+", text))
    lists = [] if "?" in text else _WAITS_FOR_THE_END.findall(text)
    # Slurm adds a state in brackets, and PBS the server after an @.
    ids = (re.sub(r"[(@].*|_\*|\[\].*", "", name) for names in lists for name in names.split(":"))
    return ",".join(filter(None, ids))
