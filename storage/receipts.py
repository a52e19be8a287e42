"""Receipts, with which an upload may be taken back for as long as nobody else has sent it too."""

import secrets

from sqlalchemy import Column, Connection, ForeignKey, String, Table, delete, insert, select

from queuetune.storage.schema import Id, metadata

receipts = Table(
    "receipts",
    metadata,
    Column("workload_id", Id, ForeignKey("workloads.id", ondelete="CASCADE"), primary_key=True),
    Column("receipt", String(64), nullable=False, unique=True),
)


def issue_receipt(connection: Connection, workload_id: int) -> str:
    receipt = secrets.token_hex(16)
    connection.execute(insert(receipts).values(workload_id=workload_id, receipt=receipt))
    return receipt


def void_receipt(connection: Connection, workload_id: int) -> None:
    connection.execute(delete(receipts).where(receipts.c.workload_id == workload_id))


def workload_with(connection: Connection, receipt: str | None) -> int | None:
    # Any text may be offered, and PostgreSQL refuses some.
    if not (receipt and receipt.isascii() and receipt.isalnum()):
        return None
    found: int | None = connection.scalar(
        select(receipts.c.workload_id).where(receipts.c.receipt == receipt)
    )
    return found
