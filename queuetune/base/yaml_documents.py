"""YAML with its comments kept. Users' text is only ever a value, never part of a template."""

import io
import re
import warnings
from collections.abc import Iterable
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.constructor import RoundTripConstructor
from ruamel.yaml.error import YAMLError
from ruamel.yaml.parser import RoundTripParser
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString

from queuetune.base.yaml_limits import Limits
from queuetune.base.yaml_limits import YamlError as YamlError

# Kubernetes reads YAML 1.1, in which a namespace called `no` or `1_0` is not text.
_NOT_TEXT = re.compile(r"y|n|yes|no|on|off|[-+.\d].*", re.IGNORECASE)


class _Mergers(list[Any]):
    """The mappings that merge one. ruamel.yaml would compare each new one with all the others."""

    def __contains__(self, mapping: object) -> bool:
        return False


class _Constructor(RoundTripConstructor):
    def construct_scalar(self, node: Any) -> Any:
        if getattr(node, "style", None) == '"':
            # JSON writes an emoji as two escapes, which YAML would keep apart.
            node.value = node.value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return super().construct_scalar(node)

    def flatten_mapping(self, node: Any) -> Any:
        merged = super().flatten_mapping(node)
        for source in merged:
            if isinstance(source, CommentedMap) and not isinstance(source._ref, _Mergers):
                source._ref = _Mergers(source._ref)
        return merged


def load_documents(text: str) -> list[Any]:
    """Every document that is not empty, with its comments and line numbers."""
    limits = Limits(text)

    class Parser(RoundTripParser):
        def get_event(self) -> Any:
            return limits.admit(super().get_event())

    yaml = _yaml()
    yaml.Parser, yaml.Constructor = Parser, _Constructor
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return [document for document in yaml.load_all(text) if document is not None]
    except YamlError:
        raise
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        raise YamlError(problem[:200], mark.line + 1 if mark else 1) from None
    except (
        ValueError,
        TypeError,
        LookupError,
        AssertionError,
        AttributeError,
        OverflowError,
    ) as error:
        # ruamel.yaml lets these through for such things as the date 2026-13-45.
        raise YamlError(str(error)[:200], 1) from None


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


def _yaml() -> YAML:
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.width = 100_000
    return yaml
