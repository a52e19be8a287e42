import gzip
import io
import json
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from queuetune.base.errors import LimitError
from queuetune.traces import read_config, read_speedups, read_trace
from queuetune.traces.files import input_limits as limits
from tests.traces.helpers import as_file, read, refusal

HEADER = b"submit_time,gpus,duration,name\n"


def test_size_counts_after_decompression():
    bomb = gzip.compress((b"0" * 1023 + b"\n") * 1024) * (1 + (limits.MAX_CURVE_BYTES >> 20))
    with pytest.raises(LimitError, match="16 MiB"):
        read_speedups(as_file(bomb))


def test_a_file_past_the_size_limit_is_not_read(tmp_path):
    path = tmp_path / "sparse"
    with path.open("wb") as file:
        file.truncate(limits.MAX_BYTES + 1)
    with pytest.raises(LimitError, match="1,024 MiB"):
        read_trace(path)


def test_an_endless_pipe_is_refused():
    class Endless(io.RawIOBase):
        def read(self, size):
            return b" " * size

    with pytest.raises(LimitError, match="64 KiB"):
        read_config(Endless())


def test_a_workbook_counts_unpacked():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("xl/sharedStrings.xml", "")
        archive.filelist[0].file_size = limits.MAX_WORKBOOK_BYTES + 1
    assert "256 MiB" in refusal(file.getvalue(), LimitError)


def test_a_table_with_too_many_rows_is_not_unpacked_to_its_end():
    damaged_end = gzip.compress(b"0\n" * 2**20) * 6 + b"not gzip"
    assert "5,000,000 rows" in refusal(damaged_end, LimitError)


def test_rows_in_text_and_parquet():
    assert "5,000,000 rows" in refusal(HEADER + b"0\n" * (limits.MAX_ROWS + 1), LimitError)
    pq.write_table(pa.table({"gpus": pa.nulls(limits.MAX_ROWS + 1)}), file := io.BytesIO())
    assert "5,000,000 rows" in refusal(file.getvalue(), LimitError)


def test_columns_and_lines():
    assert "2,000 columns" in refusal(HEADER.strip() + b",x" * 2000, LimitError)
    assert "2,000 columns" in refusal([{f"k{n}": 1} for n in range(2001)], LimitError)
    assert "A line" in refusal(HEADER + b"0,1,1," + b"x" * 3 * limits.MAX_LINE_BYTES, LimitError)


def test_a_very_long_integer_is_refused():
    assert "number is too long" in refusal(f'{{"gpus": {"9" * 5000}}}')


def test_one_json_record():
    huge = b'[{"name": [' + (b'"' + b"x" * 2**15 + b'",') * (1 + (limits.MAX_RECORD_BYTES >> 15))
    assert "One JSON record" in refusal(huge, LimitError)


@pytest.mark.parametrize("reader", [read_trace, read_speedups])
@pytest.mark.parametrize("opening", ["[", '{"a":'])
def test_nesting(reader, opening):
    with pytest.raises(LimitError, match="nested too deeply"):
        reader(as_file(opening * 10_000))


def test_brackets_in_text_are_not_nesting_and_long_names_are_cut():
    jobs = [{"submit_time": 0, "gpus": 1, "duration": 1, "name": '\\"[{' * 40_000}]
    assert read(json.dumps(jobs)).workload.name[0] == '\\"[{' * 50
