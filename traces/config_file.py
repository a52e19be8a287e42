"""Reading a configuration from JSON or YAML."""

import re
from contextlib import suppress
from typing import Any

from queuetune.base.durations import NUMBER
from queuetune.base.errors import InputError
from queuetune.base.words import quoted
from queuetune.simulator.model.config import Config
from queuetune.traces.cells.labels import clean_text
from queuetune.traces.cells.numbers import (
    EITHER_MARK,
    fold,
    parse_number,
    possible_marks,
)
from queuetune.traces.files.content import Source
from queuetune.traces.files.input_limits import MAX_CONFIG_BYTES
from queuetune.traces.files.yaml_file import read_documents

_EXAMPLE = '{"version": 1, "queues": [{"weight": 9, "max_size": 3600}, {"weight": 1}]}'
_WORDS = ("mode", "estimates", "backfill")


def read_config(source: Source) -> Config:
    """Comments, trailing commas, any letter case in keys and numbers in quotes are accepted."""
    try:
        documents = read_documents(source, MAX_CONFIG_BYTES)
        data = documents[0] if len(documents) == 1 else None
        if not isinstance(data, dict):
            raise InputError(f"The file must hold one object, such as {_EXAMPLE}.")
        data = _tidy(data)
        if isinstance(data.get("queues"), list):
            data["queues"] = [_tidy(q) if isinstance(q, dict) else q for q in data["queues"]]
        return _validated(data)
    except InputError as error:
        error.args = (f"Configuration: {error}",)
        raise


def holds_config(source: Source) -> bool:
    """Whether the file is meant as a configuration, and not as a site. It may yet be a bad one."""
    with suppress(InputError):
        documents = read_documents(source, MAX_CONFIG_BYTES)
        keys = (key for each in documents if isinstance(each, dict) for key in each)
        return any(str(key).lower() in ("queues", "site") for key in keys)
    return False


def _validated(data: dict[str, Any]) -> Config:
    try:
        return Config.parse(data)
    except InputError as error:
        raise InputError(f"{str(error)[:500]}. A valid one is {_EXAMPLE}.") from None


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
