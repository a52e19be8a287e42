"""What a table may have a column for, and the names that such columns usually have."""

import re
import unicodedata
from collections.abc import Mapping

from queuetune.base.durations import UNITS
from queuetune.simulator.model.job_fields import FIELDS, JobField
from queuetune.traces.cells.memory import MEMORY_UNITS

Vocabulary = Mapping[str, str]
"""For each field, its column keys, best first. `key:unit` gives bare numbers a unit."""

# These are not kept, but a job's fields follow from them.
_CLUES = {
    "end_time": JobField(
        "instant",
        spellings="end ended endedat enddate timeend finish finishtime finished finishedat "
        "completed completedat completiontime stoptime deletiontime",
    ),
    "eligible_time": JobField("instant", spellings="eligible timeeligible"),
    "wait": JobField("length", spellings="waittime waitingtime queuewait"),
    "gpus_per_node": JobField(
        "number", spellings="gpupernode gpusperworker gpusperpod gpusperreplica"
    ),
    "cpus_per_node": JobField(
        "number", spellings="corespernode cpusperworker cpusperpod", descriptive=True
    ),
    "memory_per_node": JobField(
        "memory", spellings="mempernode memperpod memoryperpod memoryperworker", descriptive=True
    ),
    "memory_per_cpu": JobField(
        "memory", spellings="mempercpu mempercore memorypercore", descriptive=True
    ),
    "state": JobField("text", spellings="status jobstate jobstatus"),
    "cluster": JobField("text", spellings="clustername", descriptive=True),
}
_KNOWN_AS = {"recorded_start": "start_time"}
COLUMNS = {_KNOWN_AS.get(name, name): x for name, x in (FIELDS | _CLUES).items() if x.in_files}
"""By the names that --map takes."""
COMMON: Vocabulary = {
    _KNOWN_AS.get(name, name): f"{name.replace('_', '')} {field.spellings}"
    for name, field in (FIELDS | _CLUES).items()
    if field.in_files
}
TIME_FIELDS = tuple(name for name, field in COLUMNS.items() if field.kind == "instant")
LENGTH_FIELDS = tuple(name for name, field in COLUMNS.items() if field.kind == "length")
MEMORY_FIELDS = tuple(name for name, field in COLUMNS.items() if field.kind == "memory")
DESCRIPTIVE_FIELDS = tuple(name for name, field in COLUMNS.items() if field.descriptive)

_HARMLESS_NOTE = re.compile(r"\s*[(\[](utc|gmt|local|count|total|#|x|[-ymdhs:/ ]{7,})[)\]]\s*$")


def key(name: str) -> str:
    """A column's name without letter case, spaces, punctuation or a note such as `(UTC)`."""
    folded = unicodedata.normalize("NFKC", name[:200]).casefold()
    return re.sub(r"[\W_]+", "", _HARMLESS_NOTE.sub("", folded))


def units_of(field: str) -> Mapping[str, float]:
    return MEMORY_UNITS if field in MEMORY_FIELDS else UNITS


def split_unit(name: str, units: Mapping[str, float] = UNITS) -> tuple[str, str | None]:
    """The key and unit of `runtime_ms`, `Duration (hours)`, `elapsedSeconds` or `memoryGiB`."""
    spaced = re.sub(r"(?<=[a-z])(?<![KMGT]i)(?=[A-Z])", " ", name[:200])
    words = re.findall(r"[^\W_]+", spaced.casefold())
    if len(words) < 2 or words[-1] not in units:
        return key(name), None
    return key("".join(words[:-1]).removesuffix("in" if words[-2] == "in" else "")), words[-1]


def keys_of(*vocabularies: Vocabulary) -> set[str]:
    return {
        word.partition(":")[0]
        for vocabulary in vocabularies
        for words in vocabulary.values()
        for word in words.split()
    }
