"""The one way to write an output file: whole, or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Literal, TextIO

_DESCRIPTOR_FOLDERS = (Path("/dev"), Path("/dev/fd"))


@contextmanager
def writing(path: Path | str) -> Iterator[TextIO]:
    """A UTF-8 file that takes the place of `path` when the block ends well.

    After a failure, such as a full disk, `path` is as it was and the OSError names it.
    """
    path = Path(path)
    try:
        with _opened(path, "w") if _must_stay_in_place(path) else _draft(path.resolve()) as file:
            yield file
    except OSError as error:
        if getattr(error, "__notes__", None):
            raise
        named = OSError(error.errno, error.strerror, str(path))
        named.add_note("The file was not written.")
        raise named from None


def write_text(path: Path | str, text: str) -> None:
    write_files({Path(path): text})


def write_files(texts: Mapping[Path, str]) -> None:
    """Files that belong together. None is replaced unless there is room for all."""
    with ExitStack() as stack:
        for path, text in texts.items():
            file = stack.enter_context(writing(path))
            file.write(text)
            file.flush()


def _must_stay_in_place(path: Path) -> bool:
    """A pipe, /dev/stdout, or a file that its owner has protected from being replaced."""
    if not path.exists():
        return False
    replaceable = os.access(path, os.W_OK) and os.access(path.resolve().parent, os.W_OK)
    return not (path.is_file() and replaceable) or path.parent in _DESCRIPTOR_FOLDERS


@contextmanager
def _draft(path: Path) -> Iterator[TextIO]:
    draft = path.with_name(f".queuetune-{secrets.token_hex(8)}")
    try:
        with _opened(draft, "x") as file:
            if path.exists():
                shutil.copymode(path, draft)
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _opened(path: Path, mode: Literal["w", "x"]) -> TextIO:
    return path.open(mode, encoding="utf-8", newline="")
