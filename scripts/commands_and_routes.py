"""Writes docs/commands-and-routes.md from the summaries in the code. `make docs` runs it."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from typer.main import get_command

from queuetune.api.app import create_app
from queuetune.api.settings import ServerSettings
from queuetune.cli import build_app
from queuetune.storage.database import Database

PAGE = Path(__file__).resolve().parents[1] / "docs" / "commands-and-routes.md"
_FRAME = """\
# Commands and routes

`make docs` writes this page from the code.

## Commands

Add `--help` for a command's options.

{commands}

## Routes

These need a `read` [token](service.md#let-others-in), unless they name another.

{routes}
"""


def _commands(command: Any, words: str = "") -> Iterator[str]:
    if not hasattr(command, "commands"):
        yield f"- `{words.strip()}`: {command.help.splitlines()[0]}"
        return
    for word, inner in sorted(command.commands.items()):
        yield from _commands(inner, f"{words} {word}")


def _routes() -> Iterator[str]:
    with TemporaryDirectory() as folder, Database(Path(folder) / "empty.db") as db:
        document = create_app(db, ServerSettings()).openapi()
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            scope = operation["security"][0]["token"][0] if "security" in operation else "none"
            needs = "" if scope == "read" else f" ({scope})"
            yield f"- `{method.upper()} {path}`{needs}: {operation['summary'].capitalize()}"


def page() -> str:
    commands = _commands(get_command(build_app()))
    return _FRAME.format(commands="\n".join(commands), routes="\n".join(_routes()))


if __name__ == "__main__":
    PAGE.write_text(page())
