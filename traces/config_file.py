"""Reading a configuration from JSON or YAML."""

import json
import re
import warnings
from typing import Any

from queuetune.base.errors import InputError
from queuetune.simulator.model.config import Config
from queuetune.traces.cells.numbers import (
    EITHER_MARK,
    NUMBER,
    fold,
    parse_number,
    possible_marks,
)
from queuetune.traces.cells.text import clean_text
from queuetune.traces.files.content import Source, open_content
from queuetune.traces.files.limits import MAX_CONFIG_BYTES, check_nesting
from queuetune.traces.log import quoted

_EXAMPLE = '{"version": 1, "queues": [{"weight": 9, "max_size": 3600}, {"weight": 1}]}'
_WORDS = ("mode", "estimates", "backfill")


def read_config(source: Source) -> Config:
    """Comments, trailing commas, any letter case in keys and numbers in quotes are accepted."""
    try:
        with open_content(source, MAX_CONFIG_BYTES) as content, content.text() as text:
            data = _load(text.read())
        if not isinstance(data, dict):
            raise InputError(f"The file must hold one object, such as {_EXAMPLE}.")
        data = _tidy(data)
        if isinstance(data.get("queues"), list):
            data["queues"] = [_tidy(q) if isinstance(q, dict) else q for q in data["queues"]]
        return _validated(data)
    except InputError as error:
        raise type(error)(f"Configuration: {error}") from None


def _validated(data: dict[str, Any]) -> Config:
    try:
        return Config.parse(data)
    except InputError as error:
        raise InputError(f"{str(error)[:500]}. A valid one is {_EXAMPLE}.") from None


def _load(text: str) -> Any:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError
    from ruamel.yaml.events import AliasEvent, CollectionEndEvent, CollectionStartEvent

    text = re.sub(r"(?m)^[ \t]*(```|//).*", "", text).replace("\xa0", " ")
    # YAML reads JSON too, trailing commas included, but not tabs or escaped surrogate pairs.
    text = re.sub(r"(?m)^[ \t]+", lambda indent: indent[0].expandtabs(2), text)
    text = re.sub(r"(?i)\\ud[89ab]\w\w\\ud[c-f]\w\w", lambda pair: json.loads(f'"{pair[0]}"'), text)
    try:
        depth = 0
        for event in YAML(typ="safe", pure=True).parse(text):
            depth += isinstance(event, CollectionStartEvent) - isinstance(event, CollectionEndEvent)
            check_nesting(depth)
            # A few aliases can stand for billions of values.
            if isinstance(event, AliasEvent):
                raise InputError("YAML aliases (*name) are not read. Write the values out.")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="ruamel")
            return YAML(typ="safe", pure=True).load(text)
    except InputError:
        raise
    except (YAMLError, ValueError, TypeError, LookupError, AssertionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        problem = str(getattr(error, "problem", None) or "a value cannot be read")[:100]
        raise InputError(f"Not valid JSON or YAML{where}: {problem}. Mend the file.") from None


def _tidy(entries: dict[Any, Any]) -> dict[str, Any]:
    tidy: dict[str, Any] = {}
    for written, value in entries.items():
        name = re.sub(r"(?<=[a-z])(?=[A-Z])|[- ]", "_", clean_text(str(written))).lower()
        if name in tidy:
            raise InputError(f"{quoted(name)} is given twice. Keep one.")
        tidy[name] = _tidy_value(name, value)
    return tidy


def _tidy_value(name: str, value: Any) -> Any:
    if name == "name" and isinstance(value, str | int):
        return clean_text(str(value))
    if isinstance(value, bool) and name not in ("reclaim", *_WORDS):
        raise InputError(f"{quoted(name)} cannot be {str(value).lower()}. Give a number.")
    if not isinstance(value, str):
        return value
    text = fold(value[:100])
    if not re.fullmatch(NUMBER, text):
        return text
    if not possible_marks(text) or ("," in text and re.fullmatch(EITHER_MARK, text)):
        raise InputError(f"{name} {quoted(value)} is not a plain number. Write it like 1234.5.")
    return parse_number(text, lambda: "point")
