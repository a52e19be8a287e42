"""Printing. Results go to standard output; notices and progress go to standard error."""

import json
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import queuetune
from queuetune.base.words import wrapped

Result = TypeVar("Result")

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
# Widest first: whether headers are split into words, and the spaces right and left of a cell.
_LAYOUTS = ((False, 1, 1), (False, 1, 0), (True, 1, 1), (True, 1, 0), (True, 0, 0))


def printable(text: str) -> str:
    """Text from a trace must not steer the terminal."""
    return _CONTROL_CHARACTERS.sub("\ufffd", text)


def say(text: str = "") -> None:
    print(printable(text))


def notify(*lines: str) -> None:
    for line in lines:
        print(printable(line), file=sys.stderr)


def paragraph(text: str) -> None:
    say(wrapped(text))


def print_json(result: Any) -> None:
    """A pydantic model, or a dict."""
    document = result if isinstance(result, dict) else result.model_dump(mode="json")
    print(json.dumps(document, indent=2, allow_nan=False))


def present(result: Result, as_json: bool, show: Callable[[Result], None]) -> None:
    (print_json if as_json else show)(result)


def print_trust(trust: "queuetune.Trust | None") -> None:
    if trust:
        say()
        paragraph(trust.summary)


def print_commands(title: str, purposes: Mapping[str, str]) -> None:
    say(f"\n{title}")
    width = max(map(len, purposes))
    for command, purpose in purposes.items():
        say(f"  queuetune {command:<{width}}  # {purpose}")


def print_table(
    headers: Sequence[str], rows: Iterable[Sequence[str]], *, text_columns: int = 1
) -> None:
    """The first `text_columns` are aligned left and the rest right. No cell is read as markup."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index in range(len(headers)):
        table.add_column(justify="left" if index < text_columns else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    # A pipe has no width, and wrapped cells would be hard to read in a log.
    console = Console(width=shutil.get_terminal_size(fallback=(160, 24)).columns)
    unbounded = console.options.update_width(sys.maxsize)
    # Before a cell is wrapped, columns move closer together and headers take more lines.
    for split, right, left in _LAYOUTS:
        table.padding = (0, right, 0, left)
        for column, header in zip(table.columns, headers, strict=True):
            column.header = Text(re.sub("[_ ]", "\n", header) if split else header)
        if console.measure(table, options=unbounded).maximum <= console.width:
            break
    console.print(table)
