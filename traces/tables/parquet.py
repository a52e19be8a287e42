"""Parquet tables."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from queuetune.base.errors import InputError
from queuetune.base.words import quoted
from queuetune.traces.cells.column import Column
from queuetune.traces.cells.column_names import COMMON, DESCRIPTIVE_FIELDS, key, keys_of
from queuetune.traces.files.content import Content
from queuetune.traces.files.input_limits import MAX_BYTES, MAX_TEXT, check_bytes, check_rows
from queuetune.traces.files.read_log import ReadLog
from queuetune.traces.tables.base_table import Table

_DESCRIPTIVE_KEYS = keys_of({field: COMMON[field] for field in DESCRIPTIVE_FIELDS})


class ParquetTable(Table):
    noun = "row"

    def __init__(self, content: Content) -> None:
        from pyarrow.parquet import ParquetFile

        with _damage_reported():
            plain = ParquetFile(content.binary())
            metadata = plain.metadata
            check_rows(metadata.num_rows)
            groups = map(metadata.row_group, range(metadata.num_row_groups))
            check_bytes(sum(group.total_byte_size for group in groups), MAX_BYTES)
            # Repeated text stays encoded until it is cut short, or a small file could fill memory.
            flat = [field.name for field in plain.schema_arrow if not field.type.num_fields]
            self._file = ParquetFile(content.binary(), read_dictionary=flat)
            super().__init__(plain.schema_arrow.names)

    def load(self, indices: Sequence[int], log: ReadLog) -> list[Column]:
        with _damage_reported():
            return [self._column(self._file.schema_arrow.field(index)) for index in indices]

    def _column(self, field: pa.Field) -> Column:
        if field.type.num_fields and key(field.name) in _DESCRIPTIVE_KEYS:
            empty = pa.repeat(pa.scalar("", pa.large_string()), self._file.metadata.num_rows)
            return Column(field.name, empty, np.arange(1, len(empty) + 1), self.noun)
        if field.type.num_fields:
            raise InputError(
                f"Column {quoted(field.name)} holds lists or structures. Flatten it, or name "
                "another column with --map FIELD=COLUMN."
            )
        values = self._file.read([field.name], use_threads=False).column(0)
        values.validate(full=True)
        cells = pa.chunked_array(map(_as_text, values.chunks), pa.large_string()).combine_chunks()
        unit = field.type.unit if pa.types.is_duration(field.type) else None
        return Column(field.name, cells, np.arange(1, len(cells) + 1), self.noun, unit)


def _as_text(values: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(values.type):
        return _as_text(values.dictionary).take(values.indices).fill_null("")
    if pa.types.is_timestamp(values.type):
        values = values.cast(pa.timestamp("us"), safe=False)
    text = pc.utf8_slice_codeunits(values.cast(pa.large_string()), 0, MAX_TEXT)
    return pc.utf8_trim_whitespace(text).fill_null("")


@contextmanager
def _damage_reported() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise InputError("The Parquet file is damaged or cut off. Write it again.") from error
