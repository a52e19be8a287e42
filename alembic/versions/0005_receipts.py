"""Receipts of uploads that nobody else has sent too."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "receipts",
        sa.Column(
            "workload_id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False
        ),
        sa.Column("receipt", sa.String(64), nullable=False),
        sa.PrimaryKeyConstraint("workload_id", name="pk_receipts"),
        sa.UniqueConstraint("receipt", name="uq_receipts_receipt"),
        sa.ForeignKeyConstraint(
            ["workload_id"],
            ["workloads.id"],
            name="fk_receipts_workload_id",
            ondelete="CASCADE",
        ),
    )
