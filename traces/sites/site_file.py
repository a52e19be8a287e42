"""Site files: YAML or JSON, for people to read and edit."""

import difflib
import re
from collections.abc import Iterator, Sequence
from datetime import date
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from queuetune.base.errors import InputError
from queuetune.base.yaml_documents import dump_documents, line_of, styled
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.site_wording import describe_site
from queuetune.traces.cells.dates import format_date
from queuetune.traces.cells.labels import clean_text, label_key
from queuetune.traces.files.content import Source
from queuetune.traces.files.read_log import quoted
from queuetune.traces.files.yaml_file import read_documents

MAX_SITE_BYTES = 2**21
_EXAMPLE = "{version: 1, nodes: [{count: 8, gpus: 4}]}"
_SPANS = ("max_age", "half_life", "period", "window", "default_time")
_MOMENTS = ("from", "until")
_SPAN_UNITS = {"d": 86_400, "h": 3600, "m": 60}
_MOST_PROBLEMS = 3
_LONGEST_FLOW_LINE = 90
Place = Sequence[str | int]


def read_site(source: Source) -> Site:
    """A bad file raises InputError, with the line and the remedy."""
    try:
        documents = read_documents(source, MAX_SITE_BYTES)
        if len(documents) != 1 or not isinstance(documents[0], dict):
            raise InputError(f"The file must hold one site, such as {_EXAMPLE}.")
        return _validated(documents[0])
    except InputError as error:
        name = f" {source}" if not hasattr(source, "read") else ""
        error.args = (f"Site file{name}: {error}",)
        raise


def site_text(site: Site, notes: Sequence[str] = ()) -> str:
    """YAML without the defaults, under comments that say what it means."""
    data = site.model_dump(mode="json", exclude_defaults=True)
    body = _readable({"version": site.version, "scheduler": site.scheduler} | data)
    comments = "".join(f"# {' '.join(line.split())}\n" for line in [*describe_site(site), *notes])
    printable = "".join(c if c.isprintable() or c == "\n" else "?" for c in comments)
    return printable + dump_documents([_compact(styled(body), top=True)])


def _validated(document: dict[Any, Any]) -> Site:
    lines: dict[tuple[str | int, ...], int] = {}
    data = _plain(document, Site, (), document, (), lines)
    if "version" not in data:
        raise InputError(f"It has no version. Add `version: 1` at the top, as in {_EXAMPLE}.")
    try:
        return Site.model_validate(data)
    except ValidationError as error:
        problems = dict.fromkeys(_explain(problem, lines) for problem in _one_a_field(error, lines))
        raise InputError(" ".join(list(problems)[:_MOST_PROBLEMS])) from None


def _plain(
    value: Any,
    kind: Any,
    place: tuple[str | int, ...],
    document: Any,
    written: tuple[Any, ...],
    lines: dict[tuple[str | int, ...], int],
) -> Any:
    """Plain data with the settings' own spellings. Notes the line of each place on the way."""
    line = lines[place] = line_of(document, written)
    if get_origin(kind) is tuple and isinstance(value, str | dict):
        # A list of one may be written without its brackets.
        return [_plain(value, get_args(kind)[0], (*place, 0), document, written, lines)]
    if isinstance(value, list):
        item = next(iter(get_args(kind)), None)
        return [
            _plain(entry, item, (*place, index), document, (*written, index), lines)
            for index, entry in enumerate(value)
        ]
    if not isinstance(value, dict):
        if isinstance(value, bool) and kind is not bool:
            raise InputError(f"Line {line}, {_path(place)}: give a value, not true or false.")
        if not isinstance(value, str | date):
            return value
        text = clean_text(str(value))
        literals = [option for option in (kind, *get_args(kind)) if get_origin(option) is Literal]
        words = {str(word): word for literal in literals for word in get_args(literal)}
        return words.get(label_key(text), text)
    fields = _fields(kind)
    entries: dict[str, Any] = {}
    for key, entry in value.items():
        name = clean_text(str(key))
        where = f"Line {line_of(document, (*written, key))}"
        if fields is not None:
            name = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])|[- ]", "_", name).lower()
            if name not in fields:
                raise InputError(f"{where}: {_unknown(name, place, list(fields))}")
        if name in entries:
            raise InputError(f"{where}: {quoted(name)} is given twice. Keep one.")
        if entry is None and fields is not None:
            continue
        inner = fields[name] if fields is not None else next(reversed(get_args(kind)), None)
        entry = {} if entry is None else entry
        entries[name] = _plain(entry, inner, (*place, name), document, (*written, key), lines)
    return entries


def _fields(kind: Any) -> dict[str, Any] | None:
    """The settings that a section takes, or None where the keys are the site's own names."""
    options = get_args(kind) if type(None) in get_args(kind) else (kind,)
    for option in options:
        if isinstance(option, type) and issubclass(option, BaseModel):
            return {f.alias or name: f.annotation for name, f in option.model_fields.items()}
    return None


def _unknown(name: str, place: Place, known: list[str]) -> str:
    close = difflib.get_close_matches(name[:100], known, n=1)
    remedy = f"Did you mean `{close[0]}`?" if close else f"Choose from {', '.join(known)}."
    return f"{quoted(name)} is no setting of {_path(place) or 'a site'}. {remedy}"


def _one_a_field(
    error: ValidationError, lines: dict[tuple[str | int, ...], int]
) -> Iterator[list[ErrorDetails]]:
    """A field that takes a number or a word fails once for each."""
    grouped: dict[tuple[str | int, ...], list[ErrorDetails]] = {}
    for problem in error.errors(include_url=False):
        place = problem["loc"]
        if problem["type"] != "missing":
            while place not in lines:
                place = place[:-1]
        problem["loc"] = place
        grouped.setdefault(place, []).append(problem)
    return iter(grouped.values())


def _explain(problems: list[ErrorDetails], lines: dict[tuple[str | int, ...], int]) -> str:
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
    for unit, span in _SPAN_UNITS.items():
        if name in _SPANS and value and value % span == 0:
            return f"{value // span:.0f}{unit}"
    return int(value)


def _compact(value: Any, top: bool = False) -> Any:
    """Short sections go on one line."""
    from ruamel.yaml.comments import CommentedMap, CommentedSeq

    node: CommentedMap | CommentedSeq
    if isinstance(value, dict):
        node = CommentedMap((key, _compact(entry)) for key, entry in value.items())
    elif isinstance(value, list):
        node = CommentedSeq(map(_compact, value))
    else:
        return value
    entries = value.values() if isinstance(value, dict) else value
    flat = not any(isinstance(entry, dict) for entry in entries)
    if not top and flat and len(str(value)) <= _LONGEST_FLOW_LINE:
        node.fa.set_flow_style()
    return node
