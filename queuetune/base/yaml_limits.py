"""The stated limits on YAML, checked on a parser's events before anything is built from them."""

import re
from dataclasses import dataclass
from typing import Any

from queuetune.base.errors import InputError, LimitError
from queuetune.base.stopping import current_stop

MAX_DEPTH = 100
MAX_VALUES = 3_000_000
"""Keys count too, and so does what aliases stand for."""
MAX_NUMBER_LENGTH = 1000
TOO_DEEP = f"it is nested too deeply, past {MAX_DEPTH} levels. Flatten it"
# A few aliases can stand for billions of values. What they may add grows with the text, so that
# each of a large site's users may have one.
_ALIASED_VALUES, _VALUES_PER_CHARACTER = 200_000, 2
_ALIASED_TEXT, _TEXT_PER_CHARACTER = 1_000_000, 10

_NUMBER = re.compile(r"[-+]?(0[xob][\da-f_]*+|[\d_:.]++(e[-+]?\d++)?)", re.IGNORECASE)
_NUMBER_TAGS = ("tag:yaml.org,2002:int", "tag:yaml.org,2002:float")
_TAG_DIRECTIVE = re.compile(r"%(?<![^\r\n\x85\u2028\u2029\ufeff]%)TAG[ \t]")


class YamlError(InputError):
    def __init__(self, problem: str, line: int) -> None:
        super().__init__(f"This is not valid YAML at line {line}: {problem}. Mend that line.")
        self.line = line


class YamlLimitError(YamlError, LimitError):
    def __init__(self, problem: str, line: int) -> None:
        super().__init__(problem, line)
        self.args = (f"The YAML is past a limit at line {line}: {problem}.",)


@dataclass(slots=True)
class _Size:
    """Of a value, with its aliases written out."""

    values: int = 1
    text: int = 0
    depth: int = 0
    ended: bool = True


class Limits:
    """Admits the events that ruamel.yaml or PyYAML makes of one text. Obeys the current stop."""

    def __init__(self, text: str) -> None:
        # A parser copies a directive's prefix into every tag that uses it.
        if directive := _TAG_DIRECTIVE.search(text):
            raise YamlError("%TAG is not read", text.count("\n", 0, directive.start()) + 1)
        self._stop = current_stop()
        self._most_values = _ALIASED_VALUES + _VALUES_PER_CHARACTER * len(text)
        self._most_text = _ALIASED_TEXT + _TEXT_PER_CHARACTER * len(text)
        self._values = 0
        self._aliased = _Size(0)
        self._anchors: dict[str, _Size] = {}
        self._open: list[_Size] = []

    def admit(self, event: Any) -> Any:
        self._stop.check()
        match type(event).__name__:
            case "ScalarEvent":
                _check_number(event)
                self._end(self._begin(event, _Size(1, len(event.value))))
            case "MappingStartEvent" | "SequenceStartEvent":
                self._open.append(self._begin(event, _Size(depth=1, ended=False)))
            case "MappingEndEvent" | "SequenceEndEvent":
                self._end(self._open.pop())
            case "AliasEvent":
                self._end(self._follow(event))
            case "DocumentStartEvent":
                self._anchors.clear()
        return event

    def _begin(self, event: Any, size: _Size) -> _Size:
        if event.anchor:
            self._anchors[event.anchor] = size
        return self._count(event, size)

    def _follow(self, alias: Any) -> _Size:
        size, aliased = self._anchors.get(alias.anchor), self._aliased
        if size is None or not size.ended:
            problem = "is inside its own anchor" if size else "has no anchor (&name) before it"
            raise YamlError(f"the alias *{alias.anchor[:40]} {problem}", _line(alias))
        aliased.values += size.values
        aliased.text += size.text
        if aliased.values > self._most_values or aliased.text > self._most_text:
            raise YamlLimitError(
                f"its aliases (*name) stand for more than {self._most_values:,} values or "
                f"{self._most_text:,} characters. Use fewer, or anchor less",
                _line(alias),
            )
        return self._count(alias, size)

    def _count(self, event: Any, size: _Size) -> _Size:
        self._values += size.values
        if self._values > MAX_VALUES:
            problem = f"it has more than {MAX_VALUES:,} keys and values. Leave some out"
            raise YamlLimitError(problem, _line(event))
        if len(self._open) + size.depth > MAX_DEPTH:
            raise YamlLimitError(TOO_DEEP, _line(event))
        return size

    def _end(self, size: _Size) -> None:
        size.ended = True
        if self._open:
            outer = self._open[-1]
            outer.values += size.values
            outer.text += size.text
            if size.depth >= outer.depth:
                outer.depth = size.depth + 1


def _check_number(scalar: Any) -> None:
    """The time to convert one, such as YAML 1.1's `1:59:59`, grows with its length squared."""
    if len(scalar.value) > MAX_NUMBER_LENGTH and (
        scalar.tag in _NUMBER_TAGS or (scalar.implicit[0] and _NUMBER.fullmatch(scalar.value))
    ):
        raise YamlLimitError(
            f"a number has more than {MAX_NUMBER_LENGTH:,} characters. "
            "Shorten it, or put it in quotes if it is text",
            _line(scalar),
        )


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
