"""YAML as data, with every scalar as it was written.

libyaml reads and writes it, many times faster than `yaml_documents`, which keeps comments.
"""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

import yaml

from queuetune.base.errors import LimitError
from queuetune.base.stopping import current_stop
from queuetune.base.yaml_limits import (
    MAX_NUMBER_LENGTH,
    MAX_VALUES,
    TOO_DEEP,
    Limits,
    YamlError,
    YamlLimitError,
)

_CORE = "tag:yaml.org,2002:"
_TYPED_TAGS = {_CORE + name for name in ("int", "float", "bool", "null", "timestamp", "merge")}
_TAGS = {None, "!", *_TYPED_TAGS, *(_CORE + name for name in ("str", "binary", "map", "seq"))}
_WORDS = {"": None, "~": None} | {
    spell(word): meaning
    for word, meaning in {"null": None, "true": True, "false": False}.items()
    for spell in (str.lower, str.title, str.upper)
}
_INTEGER = re.compile(r"[-+]?(?:\d[\d_]*|(0[xob])[\da-fA-F_]+)", re.ASCII)
_FLOAT = re.compile(r"[-+]?(?:\d[\d_]*+\.?|\.\d)[\d_]*+(?:[eE][-+]?\d+)?", re.ASCII)
_NOT_FINITE = re.compile(r"[-+]?\.(?:inf|nan)", re.IGNORECASE)
# Other programs may read it as YAML 1.1.
_SURELY_TEXT = re.compile(r"(?!(?:y|n|yes|no|on|off|true|false|null)$)[^\W\d][\w ./@-]*", re.I)
_LONGEST_FLOW_LINE = 90


class Bare(str):
    """A scalar without quotes. Only its reader knows whether `010` is a name or a number."""

    __slots__ = ()

    def meaning(self) -> Any:
        """By the rules of YAML 1.2, in which `no` is text, and with dates."""
        text = str(self)
        if text in _WORDS:
            return _WORDS[text]
        if len(text) > MAX_NUMBER_LENGTH or text[0].isalpha():
            return text
        # What only looks like a number or a date, as 0b7 and 2026-13-45 do, is text.
        with suppress(ValueError):
            if integer := _INTEGER.fullmatch(text):
                return int(text.replace("_", ""), 0 if integer[1] else 10)
            if _FLOAT.fullmatch(text):
                return float(text.replace("_", ""))
            if _NOT_FINITE.fullmatch(text):
                return float(text.replace(".", ""))
            if yaml.SafeLoader.timestamp_regexp.match(text):
                return yaml.SafeLoader("").construct_yaml_timestamp(yaml.ScalarNode("", text))
        return text


class Entries(dict[str, "Written"]):
    """A mapping, with its merges (`<<`) made."""

    __slots__ = ("lines",)
    lines: dict[str, int]


class Items(list["Written"]):
    __slots__ = ("lines",)
    lines: list[int]


Written = Entries | Items | str
"""Aliases share what they stand for, so do not change it."""


def read_data(text: str) -> list[Written]:
    """Every document that is not empty."""
    # JSON may hand over a lone surrogate, which libyaml then refuses with its place.
    encoded = text.encode(errors="surrogatepass")
    events = map(Limits(text).admit, yaml.parse(encoded, yaml.CBaseLoader))
    try:
        documents = [
            _build(next(events), events, {})
            for event in events
            if isinstance(event, yaml.DocumentStartEvent)
        ]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        # It looks ahead, and so may reach a limit of its own before we reach ours.
        if "nesting depth" in error.problem:
            raise YamlLimitError(TOO_DEEP, line) from None
        begun = error.context_mark.line + 1 if error.context_mark else line
        context = f", {error.context} from line {begun}" if begun != line else ""
        raise YamlError(f"{error.problem}{context}", line) from None
    except yaml.reader.ReaderError as error:
        raise YamlError(error.reason, encoded.count(b"\n", 0, error.position) + 1) from None
    return [document for document in documents if not is_null(document)]


def is_null(value: Written) -> bool:
    return isinstance(value, Bare) and _WORDS.get(value, True) is None


def typed(value: Written, names: Collection[str], is_name: bool = False) -> Any:
    """Plain data. What stands under a key among `names` stays text."""
    if isinstance(value, Entries):
        current_stop().check()
        return {str(key): typed(x, names, is_name or key in names) for key, x in value.items()}
    if isinstance(value, Items):
        return [typed(item, names, is_name) for item in value]
    if isinstance(value, Bare) and (not is_name or is_null(value)):
        return value.meaning()
    return str(value)


def write_data(data: dict[str, Any]) -> str:
    """One document that `read_data` takes. Short parts go on one line."""
    events = [yaml.StreamStartEvent(), yaml.DocumentStartEvent(), *_events(data, top=True)]
    if sum(isinstance(event, yaml.NodeEvent) for event in events) > MAX_VALUES:
        raise LimitError(f"The file would have over {MAX_VALUES:,} values. Leave some out.")
    events += [yaml.DocumentEndEvent(), yaml.StreamEndEvent()]
    return str(yaml.emit(events, Dumper=yaml.CBaseDumper, allow_unicode=True, width=-1))


def _build(
    event: Any, events: Iterator[Any], anchors: dict[str, Written], of: str = "it"
) -> Written:
    if isinstance(event, yaml.AliasEvent):
        return anchors[event.anchor]
    if event.tag not in _TAGS:
        problem = f"{of} has the tag {event.tag[:60]!r}, which is not read"
        raise YamlError(problem, event.start_mark.line + 1)
    value: Written
    if isinstance(event, yaml.ScalarEvent):
        is_bare = event.tag in _TYPED_TAGS if event.tag else not event.style
        value = Bare(event.value) if is_bare else event.value
    else:
        value = Entries() if isinstance(event, yaml.MappingStartEvent) else Items()
    # Before its parts, one of which may take the name over, as the limits reckon too.
    if event.anchor:
        anchors[event.anchor] = value
    if isinstance(value, Entries):
        value.lines = {}
        _fill(value, events, anchors)
    elif isinstance(value, Items):
        value.lines = []
        while not isinstance(event := next(events), yaml.SequenceEndEvent):
            value.lines.append(event.start_mark.line + 1)
            value.append(_build(event, events, anchors))
    return value


def _fill(entries: Entries, events: Iterator[Any], anchors: dict[str, Written]) -> None:
    merged: list[Entries] = []
    while not isinstance(event := next(events), yaml.MappingEndEvent):
        line = event.start_mark.line + 1
        key = _build(event, events, anchors)
        if not isinstance(key, str):
            raise YamlError("a key must be a name, not a list or a mapping", line)
        value = _build(next(events), events, anchors, repr(key[:40]))
        if key == "<<" and isinstance(key, Bare):
            for source in value if isinstance(value, Items) else [value]:
                if not isinstance(source, Entries):
                    raise YamlError("<< takes a mapping, or a list of them", line)
                merged.append(source)
        elif key in entries:
            raise YamlError(f"{key[:40]!r} is a duplicate key", line)
        else:
            entries[key], entries.lines[key] = value, line
    for source in merged:
        for key, value in source.items():
            if key not in entries:
                entries[key], entries.lines[key] = value, source.lines[key]


def _events(value: Any, top: bool = False) -> Iterator[Any]:
    if not isinstance(value, dict | list):
        yield _scalar(value)
        return
    current_stop().check()
    parts = value.values() if isinstance(value, dict) else value
    is_flat = not top and not any(isinstance(part, dict) for part in parts)
    flow = is_flat and len(str(value)) <= _LONGEST_FLOW_LINE
    if isinstance(value, dict):
        yield yaml.MappingStartEvent(None, None, True, flow_style=flow)
        for key, part in value.items():
            yield _scalar(key)
            yield from _events(part)
        yield yaml.MappingEndEvent()
    else:
        yield yaml.SequenceStartEvent(None, None, True, flow_style=flow)
        for part in value:
            yield from _events(part)
        yield yaml.SequenceEndEvent()


def _scalar(value: str | float | None) -> Any:
    if isinstance(value, str):
        style = None if _SURELY_TEXT.fullmatch(value) else '"'
        return yaml.ScalarEvent(None, None, (True, True), value, style=style)
    text = "null" if value is None else str(value).lower()
    return yaml.ScalarEvent(None, None, (True, False), text)
