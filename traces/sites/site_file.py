"""Site files: YAML or JSON, for people to read and edit."""

import difflib
import json
import re
from collections.abc import Iterator
from functools import cache
from types import UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from queuetune.base.errors import InputError, LimitError
from queuetune.base.stopping import current_stop
from queuetune.base.words import quoted
from queuetune.base.yaml_data import Bare, Entries, Items, Written, is_null, read_data, write_data
from queuetune.simulator.model.sites.field_types import one_line
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.site_wording import describe_site
from queuetune.traces.cells.dates import format_date
from queuetune.traces.cells.labels import clean_text, label_key
from queuetune.traces.files.content import Source, open_content
from queuetune.traces.files.input_limits import MAX_TEXT
from queuetune.traces.files.yaml_file import yaml_text
from queuetune.traces.sites.left_out import LeftOut

MAX_SITE_BYTES = 2**25
_EXAMPLE = "{version: 1, nodes: [{count: 8, gpus: 4}]}"
_SPANS = (
    *("max_age", "half_life", "period", "window", "default_time", "max_time", "max_wall"),
    *("grace", "exempt", "requeue_delay"),
)
_MOMENTS = ("from", "since", "until")
_SPAN_UNITS = {"d": 86_400, "h": 3600, "m": 60}
_MOST_PROBLEMS = 3
_LONGEST_COMMENT = 1000
_NAMED_IN = {
    "parent": "accounts",
    "qos": "qos",
    "default_qos": "qos",
    "cohort": "cohorts",
    "default_queue": "queues",
}
"""The settings that refer to a name, each with the section that gives such names."""
# Release 0.2.0 wrote a site's `not_modelled` only as comments.
_NOT_MODELLED_COMMENT = re.compile(r"(?m)^# Not modelled: (.+)")
Place = tuple[str | int, ...]


def read_site(source: Source) -> Site:
    """A bad file raises InputError, with the line and the remedy."""
    try:
        with open_content(source, MAX_SITE_BYTES) as content:
            text = yaml_text(content)
        documents = read_data(text)
        if len(documents) != 1 or not isinstance(documents[0], Entries):
            raise InputError(f"The file must hold one site, such as {_EXAMPLE}.")
        fields = _Fields(documents[0])
        if "not_modelled" not in fields.data:
            left_out = LeftOut()
            for sentence in _NOT_MODELLED_COMMENT.findall(text):
                left_out.note(sentence)
            fields.data["not_modelled"] = left_out.sentences()
        return _validated(fields.data, fields.lines)
    except InputError as error:
        name = f" {source}" if not hasattr(source, "read") else ""
        error.args = (f"Site file{name}: {error}",)
        raise


def site_text(site: Site) -> str:
    """YAML without the defaults, under comments that say what it means."""
    comments = "".join(f"# {one_line(line[:_LONGEST_COMMENT])}\n" for line in describe_site(site))
    return _checked(comments + write_data(_readable(_without_defaults(site))))


def site_json(site: Site) -> str:
    """JSON without the defaults."""
    return _checked(json.dumps(_without_defaults(site), indent=1, ensure_ascii=False) + "\n")


def _without_defaults(site: Site) -> dict[str, Any]:
    data = site.model_dump(mode="json", exclude_defaults=True)
    return {"version": site.version, "scheduler": site.scheduler} | data


def _checked(text: str) -> str:
    if len(text.encode()) > MAX_SITE_BYTES:
        raise LimitError(
            f"The site's file would be larger than the limit of {MAX_SITE_BYTES >> 20} MiB. "
            "Leave out the accounts that run no GPU jobs."
        )
    return text


def _validated(data: dict[str, Any], lines: dict[Place, int]) -> Site:
    if "version" not in data:
        raise InputError(f"It has no version. Add `version: 1` at the top, as in {_EXAMPLE}.")
    try:
        return Site.model_validate(data)
    except ValidationError as error:
        problems = dict.fromkeys(_explain(problem, lines) for problem in _one_a_field(error, lines))
        raise InputError(" ".join(list(problems)[:_MOST_PROBLEMS])) from None


class _Fields:
    """A document as plain data in the settings' own spellings. Each field's type reads its text."""

    def __init__(self, document: Entries) -> None:
        self.lines: dict[Place, int] = {}
        self._stop = current_stop()
        self._null_names: set[tuple[str | int, str]] = set()
        """Each section that has a name such as a bare `null`, with that name."""
        self._null_settings: list[tuple[dict[str, Any], str, str]] = []
        self.data: dict[str, Any] = self._read(document, Site, (), 1)
        # A bare `null` leaves a setting out, unless it refers to what is called so.
        for entries, setting, name in self._null_settings:
            if (_NAMED_IN[setting], name) in self._null_names:
                entries[setting] = name

    def _read(self, value: Written, kind: Any, place: Place, line: int) -> Any:
        self._stop.check()
        self.lines[place] = line
        shape = _shape(kind)
        if shape.item and not isinstance(value, Items):
            # A list of one may be written without its brackets.
            return [self._read(value, shape.item, (*place, 0), line)]
        if isinstance(value, Items):
            if not shape.item:
                return []  # Validation says what belongs here.
            return [
                self._read(item, shape.item, (*place, index), value.lines[index])
                for index, item in enumerate(value)
            ]
        if isinstance(value, Entries):
            if shape.fields:
                return self._settings(value, shape.fields, place)
            return self._named(value, shape.entry, place) if shape.entry else {}
        if isinstance(value, Bare) and not shape.is_text:
            meaning = value.meaning()
            if isinstance(meaning, bool) and bool not in (kind, *get_args(kind)):
                raise InputError(f"Line {line}, {_path(place)}: give a value, not true or false.")
            if not isinstance(meaning, str):
                return meaning
        text = _clean(value)
        return shape.words.get(label_key(text[:MAX_TEXT]), text) if shape.words else text

    def _settings(self, written: Entries, fields: dict[str, Any], place: Place) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        for key, value in written.items():
            name, line = str(key), written.lines[key]
            if name not in fields:
                name = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])|[- ]", "_", _clean(key)[:100]).lower()
            if name not in fields:
                raise InputError(f"Line {line}: {_unknown(name, place, list(fields))}")
            _require_new(name, entries, line)
            if not is_null(value):
                entries[name] = self._read(value, fields[name], (*place, name), line)
            elif value and name in ("name", "flavour"):
                entries[name] = self._read(value, fields[name], (*place, name), line)
                self._null_names.add((place[-2], str(value)))
            elif name in _NAMED_IN and _shape(fields[name]).is_text:
                self._null_settings.append((entries, name, str(value)))
        return entries

    def _named(self, written: Entries, kind: Any, place: Place) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        for key, value in written.items():
            name, line = _clean(key), written.lines[key]
            _require_new(name, entries, line)
            if is_null(key):
                self._null_names.add((place[-1], name))
            self.lines[*place, name] = line
            entries[name] = {} if is_null(value) else self._read(value, kind, (*place, name), line)
        return entries


class _Shape(NamedTuple):
    """What a field's type takes."""

    fields: dict[str, Any]
    """A section's settings."""
    item: Any
    """The type of a list's items."""
    entry: Any
    """The type of what stands under each of the site's own names."""
    words: dict[str, Any]
    is_text: bool


@cache
def _shape(kind: Any) -> _Shape:
    options = get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)
    options = tuple(get_args(x)[0] if get_origin(x) is Annotated else x for x in options)
    first, parts = options[0], get_args(options[0])
    is_section = isinstance(first, type) and issubclass(first, BaseModel)
    fields = first.model_fields if is_section else {}
    return _Shape(
        fields={field.alias or name: field.annotation for name, field in fields.items()},
        item=parts[0] if get_origin(first) is tuple else None,
        entry=parts[1] if get_origin(first) is dict else None,
        words={str(w): w for x in options if get_origin(x) is Literal for w in get_args(x)},
        is_text=first is str,
    )


def _clean(text: str) -> str:
    """As in a history, so that names match. What a history would cut short stays whole."""
    return clean_text(str(text)) if len(text) <= MAX_TEXT else str(text)


def _require_new(name: str, entries: dict[str, Any], line: int) -> None:
    if name in entries:
        raise InputError(f"Line {line}: {quoted(name)} is given twice. Keep one.")


def _unknown(name: str, place: Place, known: list[str]) -> str:
    close = difflib.get_close_matches(name[:100], known, n=1)
    remedy = f"Did you mean `{close[0]}`?" if close else f"Choose from {', '.join(known)}."
    return f"{quoted(name)} is no setting of {_path(place) or 'a site'}. {remedy}"


def _one_a_field(error: ValidationError, lines: dict[Place, int]) -> Iterator[list[ErrorDetails]]:
    """A field that takes a number or a word fails once for each."""
    grouped: dict[Place, list[ErrorDetails]] = {}
    for problem in error.errors(include_url=False):
        place = problem["loc"]
        if problem["type"] != "missing":
            while place not in lines:
                place = place[:-1]
        problem["loc"] = place
        grouped.setdefault(place, []).append(problem)
    return iter(grouped.values())


def _explain(problems: list[ErrorDetails], lines: dict[Place, int]) -> str:
    first = problems[0]
    place, kind = first["loc"], first["type"]
    if kind == "missing":
        return f"Line {lines.get(place[:-1], 1)}, {_path(place[:-1])}: add `{place[-1]}`."
    if kind == "value_error":
        remedy = first["msg"].removeprefix("Value error, ")
        if not place:
            named = re.findall(r"`(\w+)", remedy)
            line = next((lines[name,] for name in named if (name,) in lines), 1)
            return f"Line {line}: {remedy}."
    elif kind in ("model_type", "dict_type"):
        remedy = "give settings by name, like {name: value}"
    elif kind == "too_long":
        remedy = f"list at most {first['ctx']['max_length']:,}"
    elif kind == "tuple_type":
        remedy = "give a list, like [a, b]"
    else:
        wanted = (problem["msg"].partition(", unable")[0] for problem in problems)
        remedy = "it should " + ", or ".join(text.partition("should ")[2] for text in wanted)
        if not isinstance(first["input"], dict | list):
            remedy += f", not {quoted(str(first['input']))}"
    return f"Line {lines[place]}, {_path(place)}: {remedy}."


def _path(place: Place) -> str:
    steps = (f"[{step + 1}]" if isinstance(step, int) else f".{step[:60]}" for step in place)
    return "".join(steps).removeprefix(".")


def _readable(value: Any, name: str = "") -> Any:
    if isinstance(value, dict):
        return {key: _readable(entry, key) for key, entry in value.items()}
    if isinstance(value, list):
        return [_readable(entry) for entry in value]
    if not isinstance(value, float) or not value.is_integer():
        return value
    if name in _MOMENTS and "T" in format_date(value):
        return format_date(value)
    if name == "memory" and value and value % 1024 == 0:
        return f"{value // 1024:.0f}G"
    for unit, span in _SPAN_UNITS.items():
        if name in _SPANS and value and value % span == 0:
            return f"{value // span:.0f}{unit}"
    return int(value)
