"""Stores workloads: their jobs as one Parquet file, and a few figures to list them by."""

import hashlib
import json
import secrets
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from sqlalchemy import Connection, Row, Select, delete, insert, select

from queuetune.base.errors import ConflictError, NotFoundError
from queuetune.simulator.model.job_fields import FIELDS
from queuetune.simulator.model.speedups import Speedups
from queuetune.simulator.model.workload import Workload
from queuetune.storage.database import Database, damaged
from queuetune.storage.paging import DEFAULT_PAGE, Page, read_page
from queuetune.storage.records import StoredWorkload, clean_name
from queuetune.storage.schema import now, storable
from queuetune.storage.tables import receipts, studies, workloads

if TYPE_CHECKING:
    from queuetune.traces import Trace

_LISTING = select(*(workloads.c[name] for name in StoredWorkload.model_fields))
# The fields after `name` are stored only if some job has them, so a new one changes no digest.
_OPTIONAL = list(FIELDS)[list(FIELDS).index("name") + 1 :]


def add_workload(
    db: Database, jobs: "Trace | Workload", name: str = "workload", *, reuse: bool = False
) -> StoredWorkload:
    """Store the jobs, and what was read if they come as a trace.

    With `reuse`, equal jobs under the same name give the workload that is stored already.
    """
    values = _values(jobs, name)
    with db.write() as connection:
        if reuse and (equal := _equal_to(connection, values)):
            return _shared(connection, equal)
        return _insert(connection, values)


def receive_upload(
    db: Database, trace: "Trace", name: str, reuse: bool, replaces: str | None
) -> tuple[StoredWorkload, str | None]:
    """Store a trace, in the place of the upload whose receipt is `replaces`.

    Only whoever stored a workload gets its receipt, with which to take it back while nobody else
    has uploaded or used it.
    """
    values = _values(trace, name)
    with db.write() as connection:
        equal = _equal_to(connection, values) if reuse else None
        if equal is None or _result(equal.summary) != _result(values["summary"]):
            stored, receipt = _insert(connection, values), secrets.token_hex(16)
            connection.execute(insert(receipts).values(workload_id=stored.id, receipt=receipt))
        elif _with_receipt(connection, replaces) == equal.id:
            return equal, replaces
        else:
            stored, receipt = _shared(connection, equal), None
    if replaces:
        _take_back(db, replaces)
    return stored, receipt


def get_workload(db: Database, workload_id: int) -> StoredWorkload:
    return _record(_read(db, _LISTING, workload_id))


def find_workloads(db: Database, ids: Collection[int]) -> dict[int, StoredWorkload]:
    """Those of them that are stored."""
    with db.read() as connection:
        rows = connection.execute(_LISTING.where(workloads.c.id.in_(ids)))
        return {row.id: _record(row) for row in rows}


def list_workloads(
    db: Database, limit: int = DEFAULT_PAGE, offset: int = 0
) -> Page[StoredWorkload]:
    """Newest first."""
    with db.read() as connection:
        newest = _LISTING.order_by(workloads.c.id.desc())
        return read_page(connection, newest, _record, limit, offset)


def load_workload(db: Database, workload_id: int) -> Workload:
    """The jobs, bit for bit as they were stored."""
    row = _read(db, select(workloads.c.parquet, workloads.c.speedups), workload_id)
    return _from_parquet(row.parquet, Speedups(row.speedups))


def delete_workload(db: Database, workload_id: int) -> None:
    """Refused while a study uses it."""
    with db.write() as connection:
        if not _lock(connection, workload_id):
            raise no_such_workload(workload_id)
        if users := _studies_of(connection, workload_id):
            raise ConflictError(
                f"Workload {workload_id} is in use. Delete its studies first: "
                f"{', '.join(map(str, users))}."
            )
        connection.execute(delete(workloads).where(workloads.c.id == workload_id))


def _take_back(db: Database, receipt: str) -> None:
    """Delete the workload with this receipt, if that still holds and no study uses it."""
    with db.write() as connection:
        found = _with_receipt(connection, receipt)
        if found is None or not _lock(connection, found):
            return
        # Whoever had the lock before may have voided the receipt.
        if _with_receipt(connection, receipt) and not _studies_of(connection, found):
            connection.execute(delete(workloads).where(workloads.c.id == found))


def no_such_workload(workload_id: int) -> NotFoundError:
    return NotFoundError(f"There is no workload {workload_id}. Upload its trace first.")


def _read(db: Database, columns: Select[Any], workload_id: int) -> Row[Any]:
    with db.read() as connection:
        row = connection.execute(columns.where(workloads.c.id == storable(workload_id))).first()
    if row is None:
        raise no_such_workload(workload_id)
    return row


def _result(summary: dict[str, Any] | None) -> dict[str, Any]:
    """Options that changed nothing make no new reading."""
    return {**(summary or {}), "read_with": None}


def _shared(connection: Connection, workload: StoredWorkload) -> StoredWorkload:
    """Somebody else has it now, so its receipt is void."""
    connection.execute(delete(receipts).where(receipts.c.workload_id == workload.id))
    return workload


def _with_receipt(connection: Connection, receipt: str | None) -> int | None:
    # Any text may be offered, and PostgreSQL refuses some.
    if not (receipt and receipt.isascii() and receipt.isalnum()):
        return None
    row = connection.execute(select(receipts).where(receipts.c.receipt == receipt)).first()
    return row.workload_id if row else None


def _values(jobs: "Trace | Workload", name: str) -> dict[str, Any]:
    if isinstance(jobs, Workload):
        workload, summary = jobs, None
    else:
        workload, summary = jobs.workload, jobs.summary().model_dump(mode="json")
    name, scored = clean_name(name), workload.foreground
    parquet, speedups = _to_parquet(workload), dict(workload.speedups)
    return {
        "name": name,
        "jobs": len(scored),
        "gpu_seconds": scored.gpu_seconds,
        "span_seconds": scored.span_seconds,
        "summary": summary,
        "digest": hashlib.sha256(parquet + json.dumps(speedups).encode()).hexdigest(),
        "speedups": speedups,
        "parquet": parquet,
    }


def _insert(connection: Connection, values: dict[str, Any]) -> StoredWorkload:
    added = insert(workloads).values(created_at=now(), **values)
    return _record(connection.execute(added.returning(*_LISTING.selected_columns)).one())


def _equal_to(connection: Connection, values: dict[str, Any]) -> StoredWorkload | None:
    """The latest with these jobs and this name. It is locked, so that nobody takes it back."""
    same = _LISTING.where(*(workloads.c[name] == values[name] for name in ("digest", "name")))
    latest = same.order_by(workloads.c.id.desc()).limit(1).with_for_update()
    return _record(row) if (row := connection.execute(latest).first()) else None


def _lock(connection: Connection, workload_id: int) -> bool:
    """False if there is no such workload."""
    this = select(workloads.c.id).where(workloads.c.id == storable(workload_id))
    return connection.scalar(this.with_for_update()) is not None


def _studies_of(connection: Connection, workload_id: int) -> Sequence[int]:
    using = select(studies.c.id).where(studies.c.workload_id == workload_id)
    return connection.scalars(using.order_by(studies.c.id).limit(10)).all()


def _record(row: Row[Any]) -> StoredWorkload:
    return StoredWorkload(**row._asdict())


def _to_parquet(workload: Workload) -> bytes:
    import pyarrow as pa
    import pyarrow.parquet as pq

    unused = [name for name in _OPTIONAL if not workload.has(name)]
    file = pa.BufferOutputStream()
    pq.write_table(pa.table(workload.columns()).drop_columns(unused), file, compression="zstd")
    return bytes(file.getvalue())


def _from_parquet(content: bytes, speedups: Speedups) -> Workload:
    import pyarrow as pa
    import pyarrow.parquet as pq

    # A column that the file lacks is unknown for every job.
    try:
        table = pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False)
    except (OSError, pa.ArrowInvalid):
        raise damaged("a workload's jobs") from None
    columns: dict[str, Any] = {
        name: np.array(table[name].to_numpy()) for name in table.column_names
    }
    return Workload(**columns, speedups=speedups)
