"""The stated limits on what is read. Sizes count bytes after decompression."""

from queuetune.base.errors import LimitError

MAX_BYTES = 2**30
MAX_WORKBOOK_BYTES = 2**28
MAX_CURVE_BYTES = 2**24
MAX_CONFIG_BYTES = 2**16
MAX_RECORD_BYTES = 2**26
MAX_LINE_BYTES = 2**20
MAX_ROWS = 5_000_000
MAX_JOBS_WITHOUT_GPUS = 1_000_000
MAX_CURVE_POINTS = 1_000_000
MAX_COLUMNS = 2_000
MAX_TEXT = 200


def check_bytes(count: int, limit: int, what: str = "The file") -> None:
    if count > limit:
        size = f"{limit >> 20:,} MiB" if limit >> 20 else f"{limit >> 10} KiB"
        raise LimitError(
            f"{what} is larger than the limit of {size}, counted after decompression. "
            "Check that it is the right file, or export less."
        )


def check_rows(count: int) -> None:
    if count > MAX_ROWS:
        raise LimitError(
            f"The file has more than {MAX_ROWS:,} rows, which is the limit. "
            "Export a shorter period; with sacct, -X leaves out the steps."
        )


def check_columns(count: int) -> None:
    if count > MAX_COLUMNS:
        raise LimitError(
            f"The table has more than {MAX_COLUMNS:,} columns, which is the limit. Export fewer."
        )
