"""A file's bytes and text: from a path or a pipe, gzipped or not, and within the size limits."""

import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import BinaryIO, Literal, TextIO, cast

import webencodings

from queuetune.base.errors import InputError, LimitError
from queuetune.traces.files.input_limits import MAX_BYTES, MAX_LINE_BYTES, check_bytes, check_rows

Source = Path | str | BinaryIO
"""A path, `-` for standard input, or an open binary file, whose content is never a path."""

_HEAD_CHARACTERS = 2**18
_JSON_START = re.compile(r'(\s*+(```|//|#).*\n)*+\s*(\{\s*["}]|\[\s*[]\[{])')
_BINARY = re.compile(r"(?s)(?>.*?[\0-\x08]){4}")


class Content:
    """Seekable bytes, and the text that they hold."""

    def __init__(self, stream: BinaryIO, encoding: str | None) -> None:
        self._stream = stream
        self._magic = self.binary().read(4)
        self.encoding: str = encoding or webencodings.decode(self._magic, "utf-8")[1].name
        self.has_bad_bytes = False

    @cached_property
    def kind(self) -> Literal["workbook", "parquet", "json", "text"]:
        if self._magic == b"PK\x03\x04":
            return "workbook"
        if self._magic == b"PAR1":
            return "parquet"
        return "json" if _JSON_START.match(self.head) else "text"

    def binary(self) -> BinaryIO:
        self._stream.seek(0)
        return self._stream

    @contextmanager
    def text(self) -> Iterator[TextIO]:
        """The text from its start, with every line end as `\\n` and bad bytes replaced."""
        wrapper = io.TextIOWrapper(self.binary(), self.encoding, errors="replace")
        try:
            if wrapper.read(1) != "\ufeff":
                wrapper.seek(0)
            yield wrapper
        finally:
            if not wrapper.closed:
                wrapper.detach()

    @cached_property
    def head(self) -> str:
        with self.text() as text:
            return text.read(_HEAD_CHARACTERS)

    def check(self, max_bytes: int) -> None:
        """One quick pass, so that no reader meets a surprise."""
        if self.kind == "text" and not self.head.strip():
            raise InputError("The file is empty. Check that the command that wrote it worked.")
        if self.kind == "text" and _BINARY.match(self.head.rstrip("\0")[:512]):
            raise InputError(
                "The file is not plain text. Unpack it if it is an archive, save it as CSV or "
                ".xlsx, or name its encoding, as in --encoding utf-16-le."
            )
        rows, kind = -1, self.kind
        with self.text() as text:
            while block := text.read(MAX_LINE_BYTES):
                check_bytes(self._stream.tell(), max_bytes)
                self.has_bad_bytes |= kind in ("text", "json") and "\ufffd" in block
                if kind == "text" and len(block) == MAX_LINE_BYTES and "\n" not in block:
                    check_bytes(MAX_LINE_BYTES + 1, MAX_LINE_BYTES, "A line")
                if kind == "text":
                    check_rows(rows := rows + block.count("\n"))


@contextmanager
def open_content(
    source: Source, max_bytes: int = MAX_BYTES, encoding: str | None = None
) -> Iterator[Content]:
    """Text is UTF-8, unless a byte-order mark or `encoding` says otherwise."""
    with ExitStack() as stack:
        try:
            content = Content(_open(source, max_bytes, stack), encoding)
            content.check(max_bytes)
            yield content
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise InputError("The gzip file is damaged or cut off. Copy it again.") from None
        except UnicodeError:
            raise InputError(f"The text is not {encoding}. Name another --encoding.") from None
        except RecursionError:
            raise LimitError(
                "The file is nested too deeply, past the limit of several hundred levels. "
                "Check that it is the right file."
            ) from None


def _open(source: Source, max_bytes: int, stack: ExitStack) -> BinaryIO:
    file = sys.stdin.buffer if source == "-" else source
    if isinstance(file, Path | str):
        try:
            file = stack.enter_context(Path(file).open("rb"))  # noqa: SIM115
        except OSError as error:
            raise InputError(f"Cannot read {source}: {error.strerror}. Check the path.") from None
    if file.seekable() and file.tell() == 0:
        check_bytes(file.seek(0, io.SEEK_END), max_bytes)
    else:
        copy = stack.enter_context(SpooledTemporaryFile(max_size=2**24))  # noqa: SIM115
        while chunk := file.read(MAX_LINE_BYTES):
            copy.write(chunk)
            check_bytes(copy.tell(), max_bytes)
        file = cast(BinaryIO, copy)
    file.seek(0)
    compressed = file.read(2) == b"\x1f\x8b"
    file.seek(0)
    return (
        cast(BinaryIO, stack.enter_context(gzip.GzipFile("", "rb", fileobj=file)))
        if compressed
        else file
    )
