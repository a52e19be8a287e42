"""Stores workloads: their jobs as one Parquet file, and a few figures to list them by."""

import hashlib
import json
from contextlib import suppress
from typing import Any

import numpy as np
from sqlalchemy import Row, delete, insert, select

from queuetune.base.errors import ConflictError, NotFoundError
from queuetune.simulator.model.speedups import Speedups
from queuetune.simulator.model.workload import MARKS, SITE_NUMBERS, SITE_TEXTS, Workload
from queuetune.storage.database import Database, damaged
from queuetune.storage.paging import DEFAULT_PAGE, Page, read_page
from queuetune.storage.records import StoredWorkload, clean_name
from queuetune.storage.schema import now, storable
from queuetune.storage.tables import studies, workloads

_LISTING = select(*(workloads.c[name] for name in StoredWorkload.model_fields))


def insert_workload(
    db: Database, workload: Workload, name: str, summary: dict[str, Any] | None, *, reuse: bool
) -> StoredWorkload:
    """With `reuse`, equal jobs under the same name are stored only once."""
    name = clean_name(name)
    parquet = _to_parquet(workload)
    speedups = dict(workload.speedups)
    digest = hashlib.sha256(parquet + json.dumps(speedups).encode()).hexdigest()
    scored = workload.foreground
    with db.write() as connection:
        same = _LISTING.where(workloads.c.digest == digest, workloads.c.name == name)
        if reuse and (
            row := connection.execute(same.order_by(workloads.c.id.desc()).limit(1)).first()
        ):
            return _record(row)
        added = insert(workloads).values(
            name=name,
            created_at=now(),
            jobs=len(scored),
            gpu_seconds=scored.gpu_seconds,
            span_seconds=scored.span_seconds,
            summary=summary,
            digest=digest,
            speedups=speedups,
            parquet=parquet,
        )
        return _record(connection.execute(added.returning(*_LISTING.selected_columns)).one())


def get_workload(db: Database, workload_id: int) -> StoredWorkload:
    with db.read() as connection:
        row = connection.execute(_LISTING.where(workloads.c.id == storable(workload_id))).first()
    if row is None:
        raise no_such_workload(workload_id)
    return _record(row)


def list_workloads(
    db: Database, limit: int = DEFAULT_PAGE, offset: int = 0
) -> Page[StoredWorkload]:
    """Newest first."""
    with db.read() as connection:
        newest = _LISTING.order_by(workloads.c.id.desc())
        return read_page(connection, newest, _record, limit, offset)


def load_workload(db: Database, workload_id: int) -> Workload:
    """The jobs, bit for bit as they were stored."""
    content = select(workloads.c.parquet, workloads.c.speedups)
    with db.read() as connection:
        row = connection.execute(content.where(workloads.c.id == storable(workload_id))).first()
    if row is None:
        raise no_such_workload(workload_id)
    return _from_parquet(row.parquet, Speedups(row.speedups))


def delete_workload(db: Database, workload_id: int) -> None:
    """Refused while a study uses it."""
    this = workloads.c.id == storable(workload_id)
    with db.write() as connection:
        if connection.scalar(select(workloads.c.id).where(this).with_for_update()) is None:
            raise no_such_workload(workload_id)
        using = select(studies.c.id).where(studies.c.workload_id == workload_id)
        if users := connection.scalars(using.order_by(studies.c.id).limit(10)).all():
            raise ConflictError(
                f"Workload {workload_id} is in use. Delete its studies first: "
                f"{', '.join(map(str, users))}."
            )
        connection.execute(delete(workloads).where(this))


def receipt_of(db: Database, workload_id: int) -> str | None:
    """Names a workload in a way that nothing in a listing gives away."""
    with db.read() as connection:
        digest = connection.scalar(select(workloads.c.digest).where(workloads.c.id == workload_id))
    return digest and f"{workload_id}-{digest}"


def take_back(db: Database, receipt: str) -> None:
    """Delete the workload with this receipt, if there is one and no study uses it."""
    number = receipt.partition("-")[0]
    if number.isdecimal() and receipt_of(db, storable(int(number))) == receipt:
        with suppress(ConflictError, NotFoundError):
            delete_workload(db, int(number))


def no_such_workload(workload_id: int) -> NotFoundError:
    return NotFoundError(f"There is no workload {workload_id}. Upload its trace first.")


def _record(row: Row[Any]) -> StoredWorkload:
    return StoredWorkload(**row._asdict())


def _to_parquet(workload: Workload) -> bytes:
    import pyarrow as pa
    import pyarrow.parquet as pq

    # Without the unused columns, jobs that an earlier release stored keep their digest.
    optional = (*SITE_TEXTS, *SITE_NUMBERS, *MARKS, "past_use")
    unused = [name for name in optional if not workload.has(name)]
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
