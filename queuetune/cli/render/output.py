"""Printing. Results go to standard output; notices and progress go to standard error."""

import json
import re
import shutil
import sys
from collections.abc import Iterable, Sequence
from typing import Any

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
# Widest first: whether headers are split into words, and the spaces right and left of a cell.
_LAYOUTS = ((False, 1, 1), (False, 1, 0), (True, 1, 1), (True, 1, 0), (True, 0, 0))


def printable(text: str) -> str:
    """Text from a trace must not steer the terminal."""
    return _CONTROL_CHARACTERS.sub("\ufffd", text)


def say(text: str = "") -> None:
    print(printable(text))


def notify(text: str) -> None:
    print(printable(text), file=sys.stderr)


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))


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
