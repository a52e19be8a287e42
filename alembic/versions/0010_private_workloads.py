"""Which workloads may hold the jobs of a private cluster that has been deleted."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column("workloads", sa.Column("private_to", sa.String(63)))
