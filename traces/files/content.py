"""A file's bytes and text, whatever its compression and encoding."""

import codecs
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

import numpy as np

from queuetune.base.errors import InputError
from queuetune.traces.files.input_limits import MAX_BYTES, MAX_LINE_BYTES, check_bytes, check_rows

Source = Path | str | BinaryIO
"""A path, `-` for standard input, or an open binary file, whose content is never a path."""

_HEAD_CHARACTERS = 2**18
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_PREAMBLE = re.compile(r"(\s*+(```|//|#).*\n)+")
_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*[]\[{])')
_MAY_BE_NO_TABLE = re.compile(rb"[{\[]|^PK|^PAR1")
_LEGACY_ENCODINGS = ["cp1252", "cp1251", "gb18030", "cp932", "cp949"]
_UNREADABLE = {
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf": "is compressed, but not by gzip. Unpack it",
    rb"\x1f\x8b": "is compressed twice. Unpack it",
    rb"(?s).{257}ustar[\x00 ]": "is a tar archive. Unpack it and give the file inside",
    rb"\xd0\xcf\x11\xe0": "is an old or encrypted Excel workbook. Save it as .xlsx or CSV",
    rb"%PDF|\x89PNG|\xff\xd8\xff|\x7fELF|SQLite format|ARROW1": "is not text. Export it as CSV",
}


class Content:
    """Seekable bytes, checked in one quick pass so that no reader meets a surprise."""

    def __init__(self, stream: BinaryIO, max_bytes: int) -> None:
        self._stream = stream
        self._line_count = 0
        self._has_long_line = False
        self._foreign_bytes = b""
        self._scan(max_bytes)
        self._magic = self.binary().read(512)
        for pattern, problem in _UNREADABLE.items():
            if re.match(pattern, self._magic):
                raise InputError(f"The file {problem}.")

    @cached_property
    def kind(self) -> Literal["workbook", "parquet", "json", "text"]:
        if self._magic.startswith(b"PK\x03\x04"):
            return "workbook"
        if self._magic.startswith(b"PAR1"):
            return "parquet"
        return "json" if _JSON_START.match(self.head, len(self.preamble)) else "text"

    @cached_property
    def preamble(self) -> str:
        """The comment lines and code fence at the top, if any."""
        found = _PREAMBLE.match(self.head)
        return found[0] if found else ""

    def check_lines(self) -> None:
        """The limits of a text table, whose first line is its header."""
        check_rows(self._line_count - 1)
        if self._has_long_line:
            check_bytes(MAX_LINE_BYTES + 1, MAX_LINE_BYTES, "A line")

    def binary(self) -> BinaryIO:
        self._stream.seek(0)
        return self._stream

    @contextmanager
    def text(self) -> Iterator[TextIO]:
        """The text from its start, with every line end as `\\n` and bad bytes replaced."""
        wrapper = io.TextIOWrapper(self.binary(), self.encoding, errors="replace")
        try:
            yield wrapper
        finally:
            if not wrapper.closed:
                wrapper.detach()

    @cached_property
    def head(self) -> str:
        with self.text() as text:
            return text.read(_HEAD_CHARACTERS)

    @cached_property
    def encoding(self) -> str:
        for mark, encoding in _BYTE_ORDER_MARKS:
            if self._magic.startswith(mark):
                return encoding
        for offset, encoding in ((1, "utf-16-le"), (0, "utf-16-be")):
            if self._magic[offset::2].count(0) > len(self._magic) / 4:
                return encoding
        return _legacy_encoding(self._foreign_bytes) if self._foreign_bytes else "utf-8"

    def _scan(self, max_bytes: int) -> None:
        utf8 = codecs.getincrementaldecoder("utf-8")()
        size, table = 0, False
        try:
            while chunk := self._stream.read(MAX_LINE_BYTES):
                size += len(chunk)
                check_bytes(size, max_bytes)
                line_ends = _count(chunk, "\n") or _count(chunk, "\r")
                self._line_count += line_ends
                self._has_long_line |= len(chunk) == MAX_LINE_BYTES and not line_ends
                # What is plainly a text table need not be unpacked to its end to be refused.
                if size == len(chunk):
                    table = not _MAY_BE_NO_TABLE.search(chunk)
                if table:
                    self.check_lines()
                if not self._foreign_bytes and not _decodes(utf8, chunk):
                    self._foreign_bytes = chunk
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise InputError("The gzip file is damaged or cut off. Copy it again.") from None


@contextmanager
def open_content(source: Source, max_bytes: int = MAX_BYTES) -> Iterator[Content]:
    with ExitStack() as stack:
        stream = _open(source, stack)
        if stream.seekable() and stream.tell() == 0:
            check_bytes(stream.seek(0, io.SEEK_END), max_bytes)
        else:
            stream = _spool(stream, max_bytes, stack)
        stream.seek(0)
        compressed = stream.read(2) == b"\x1f\x8b"
        stream.seek(0)
        if compressed:
            stream = cast(BinaryIO, stack.enter_context(gzip.GzipFile(fileobj=stream, mode="rb")))
        content = Content(stream, max_bytes)
        if content.kind == "text" and not content.head.strip():
            raise InputError("The file is empty. Check that the command that wrote it worked.")
        yield content


def _open(source: Source, stack: ExitStack) -> BinaryIO:
    if not isinstance(source, Path | str):
        return source
    if source == "-":
        return sys.stdin.buffer
    try:
        return stack.enter_context(Path(source).open("rb"))
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror}. Check the path.") from None


def _spool(pipe: BinaryIO, max_bytes: int, stack: ExitStack) -> BinaryIO:
    copy = stack.enter_context(SpooledTemporaryFile(max_size=2**24))  # noqa: SIM115
    while chunk := pipe.read(MAX_LINE_BYTES):
        copy.write(chunk)
        check_bytes(copy.tell(), max_bytes)
    return cast(BinaryIO, copy)


def _count(chunk: bytes, character: str) -> int:
    # Several times as fast as bytes.count.
    return int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord(character)))


def _decodes(decoder: codecs.IncrementalDecoder, chunk: bytes) -> bool:
    try:
        decoder.decode(chunk)
    except UnicodeDecodeError:
        return False
    return True


def _legacy_encoding(chunk: bytes) -> str:
    """For bytes that are not all UTF-8. Only names depend on the choice, never figures."""
    from charset_normalizer import from_bytes

    words = b" ".join(word for word in re.split(rb"[\n\r,;\t]", chunk) if not word.isascii())
    sample = words[:4096]
    as_utf8 = sample.decode(errors="replace")
    if sum(ord(character) > 127 for character in as_utf8) >= 2 * as_utf8.count("\ufffd"):
        return "utf-8"
    # Western text has an accent here and there; other scripts have runs of high bytes.
    if not re.search(rb"[\x80-\xff]{4}", sample):
        return "cp1252"
    best = from_bytes(sample, cp_isolation=_LEGACY_ENCODINGS).best()
    return best.encoding if best else "utf-8"
