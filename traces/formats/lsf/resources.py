"""What an LSF job held, from its hosts and its resource requirement."""

import math
import re
from collections.abc import Iterable

from queuetune.traces.cells.memory import MEMORY_UNITS

_AMOUNT = r"=(\d{1,12}(?:\.\d+)?)([kmgt]b?)?(?:/(task|host|job))?"
_GPUS = re.compile(rf"[\[:,] ?(?:ngpus_physical|ngpus_excl_[pt]|ngpus_shared|ngpus){_AMOUNT}")
_GPUS_ASKED = re.compile(rf"\bnum{_AMOUNT}")
_MEMORY = re.compile(rf"[\[:,] ?mem{_AMOUNT}")


def hosts_and_slots(hosts: Iterable[str]) -> tuple[float, float]:
    """From such as `4*a`, `b` and `b`. NaN if there are none."""
    found = [re.fullmatch(r"(?:([0-9]{1,9})\*)?(.+)", host.strip()) for host in hosts]
    slots = [(each[2], int(each[1] or 1)) for each in found if each]
    return len(dict(slots)) or math.nan, sum(count for _, count in slots) or math.nan


def reserved_gpus(requirement: str, hosts: float, slots: float) -> float:
    """From `rusage[ngpus_physical=2/host]`. 0 if it names none."""
    return _for_the_job(_GPUS.search(_usage(requirement)), hosts, slots)


def asked_gpus(option: str, hosts: float, slots: float) -> float:
    """From `num=2:mode=shared`, as given to bsub -gpu."""
    return _for_the_job(_GPUS_ASKED.search(option.lower()), hosts, slots)


def reserved_memory(requirement: str, hosts: float, slots: float) -> float:
    """MiB, which is LSF's usual unit, from `rusage[mem=4096]`. 0 if it names none."""
    return _for_the_job(_MEMORY.search(_usage(requirement)), hosts, slots)


def gpu_model(requirement: str) -> str:
    found = re.search(r"\bgmodel=+([\w-]{1,100})", requirement)
    return found[1].lower() if found else ""


def _usage(requirement: str) -> str:
    return " ".join(re.findall(r"rusage(\[[^\[\]]*)", requirement.lower()))


def _for_the_job(found: re.Match[str] | None, hosts: float, slots: float) -> float:
    """An amount is for each host, unless it says otherwise."""
    if not found:
        return 0.0
    count = {"task": slots, "job": 1}.get(found[3], hosts)
    return float(found[1]) * MEMORY_UNITS.get(found[2], 1) * (count if count > 0 else 1)
