"""Which mirrored jobs have no GPUs. Until now, none was stored."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    column = sa.Column("has_gpus", sa.Boolean, nullable=False, server_default=sa.true())
    op.add_column("cluster_jobs", column)
