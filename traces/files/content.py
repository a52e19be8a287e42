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

    def __init__(self, stream: BinaryIO, encoding: str | None, has_option: bool) -> None:
        self._stream, self._has_option = stream, has_option
        self._magic = self.binary().read(4)
        self.encoding: str = encoding or webencodings.decode(self._magic, "utf-8")[1].name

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
        """The text from its start, with every line end as `\\n`."""
        wrapper = io.TextIOWrapper(self.binary(), self.encoding)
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
            raise self._not_plain()
        if self.kind in ("workbook", "parquet"):
            stream = self.binary()
            while stream.read(MAX_LINE_BYTES):
                check_bytes(stream.tell(), max_bytes)
            return
        rows = -1
        with self.text() as text:
            while block := text.read(MAX_LINE_BYTES):
                check_bytes(self._stream.tell(), max_bytes)
                if self.kind == "text":
                    check_bytes(len(block) + ("\n" not in block), MAX_LINE_BYTES, "A line")
                    check_rows(rows := rows + block.count("\n"))

    def undecodable(self, error: UnicodeError, source: Source) -> InputError:
        """Reading on with a mark for each bad byte would make different names one."""
        where = "The text"
        if isinstance(error, UnicodeDecodeError):
            if _BINARY.match(error.object[:512].decode("latin-1")):
                return self._not_plain()
            line = self._line_at(self._stream.tell() - len(error.object) + error.start)
            of = f" of {source}" if isinstance(source, Path | str) and source != "-" else ""
            where = f"Line {line}{of}, which has the byte 0x{error.object[error.start]:02x},"
        remedy = (
            "Name the file's encoding, as in --encoding cp1252. For UTF-8 with a few stray bytes, "
            "--encoding latin-1 takes any byte and keeps names apart."
            if self._has_option
            else "Save the file as UTF-8, or run: iconv -f CP1252 -t UTF-8 FILE"
        )
        return InputError(f"{where} is not {self.encoding.upper()}. {remedy}")

    def _not_plain(self) -> InputError:
        remedy = (
            "save it as CSV or .xlsx, or name its encoding, as in --encoding utf-16-le"
            if self._has_option
            else "or save it as UTF-8"
        )
        return InputError(f"The file is not plain text. Unpack it if it is an archive, {remedy}.")

    def _line_at(self, offset: int) -> int:
        stream, line = self.binary(), 1
        while block := stream.read(min(MAX_LINE_BYTES, max(offset - stream.tell(), 0))):
            line += block.count(b"\n")
        return line


@contextmanager
def open_content(
    source: Source,
    max_bytes: int = MAX_BYTES,
    encoding: str | None = None,
    *,
    has_option: bool = False,
) -> Iterator[Content]:
    """Text is UTF-8, unless a byte-order mark or `encoding` says otherwise.

    `has_option` is whether the user could name the encoding, so that a refusal may ask for it.
    """
    with ExitStack() as stack:
        try:
            content = Content(_open(source, max_bytes, stack), encoding, has_option)
            content.check(max_bytes)
            yield content
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise InputError("The gzip file is damaged or cut off. Copy it again.") from None
        except UnicodeError as error:
            raise content.undecodable(error, source) from None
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
    if compressed:
        return cast(BinaryIO, stack.enter_context(gzip.GzipFile("", "rb", fileobj=file)))
    return file
