"""Reading and writing YAML. Users' text is only ever a value, never part of a template."""

import io
import re
import warnings
from collections.abc import Iterable
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.error import YAMLError
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString

from queuetune.base.errors import InputError

# Kubernetes reads YAML 1.1, in which a namespace called `no` or `1_0` is not text.
_NOT_TEXT = re.compile(r"y|n|yes|no|on|off|[-+.\d].*", re.IGNORECASE)
_MAX_DEPTH = 100
_MAX_ALIASED_VALUES = 100_000


class YamlError(InputError):
    def __init__(self, problem: str, line: int) -> None:
        super().__init__(f"This is not valid YAML at line {line}: {problem}. Mend that line.")
        self.line = line


def load_documents(text: str) -> list[Any]:
    """Every document that is not empty, with its comments and line numbers."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            documents = [document for document in _yaml().load_all(text) if document is not None]
        # A few aliases can stand for billions of values.
        if "*" in text and _size(documents, {}) > len(text) + _MAX_ALIASED_VALUES:
            raise YamlError("its aliases (*name) stand for too many values", 1)
        return documents
    except YamlError:
        raise
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        problem = "it is nested too deeply" if isinstance(error, MaxDepthExceededError) else problem
        raise YamlError(problem[:200], mark.line + 1 if mark else 1) from None
    except (ValueError, TypeError, LookupError, AssertionError, RecursionError) as error:
        # ruamel.yaml lets these through for such things as the date 2026-13-45.
        raise YamlError(str(error)[:200], 1) from None


def line_of(document: Any, path: Iterable[str | int]) -> int:
    """The line of the entry at `path` in a loaded document, or of the nearest one above it."""
    line = 0
    for step in path:
        try:
            line, document = document.lc.data[step][0], document[step]
        except (AttributeError, LookupError, TypeError):
            break
    return int(line) + 1


def dump_documents(documents: Iterable[Any]) -> str:
    text = io.StringIO()
    _yaml().dump_all(documents, text)
    return text.getvalue()


def styled(value: Any) -> Any:
    """A copy that shares nothing, so that no alias is written, with text safe for YAML 1.1."""
    if isinstance(value, dict):
        return {key: styled(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [styled(item) for item in value]
    if isinstance(value, str) and "\n" in value:
        return LiteralScalarString(value)
    if isinstance(value, str) and _NOT_TEXT.fullmatch(value):
        return DoubleQuotedScalarString(value)
    return value


def _size(value: Any, known: dict[int, int]) -> int:
    """The number of values, with aliases written out."""
    if not isinstance(value, dict | list):
        return 1
    if id(value) not in known:
        items = value.values() if isinstance(value, dict) else value
        known[id(value)] = 1 + sum(_size(item, known) for item in items)
    return known[id(value)]


def _yaml() -> YAML:
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.max_depth = _MAX_DEPTH
    yaml.width = 100_000
    return yaml
