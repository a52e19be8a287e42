"""Finding live jobs by user, array and end, and what is stored after each poll of a queue."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    added = {"user_name": sa.Text, "array_key": sa.Text, "ended": sa.Double, "measured": sa.Boolean}
    for name, kind in added.items():
        op.add_column("cluster_jobs", sa.Column(name, kind))
    jobs = sa.table(
        "cluster_jobs",
        sa.column("spec", sa.JSON),
        sa.column("state", sa.JSON),
        sa.column("phase"),
        *map(sa.column, added),
    )
    op.execute(
        jobs.update().values(
            user_name=sa.func.coalesce(jobs.c.spec["user"].as_string(), ""),
            ended=jobs.c.state["ended"].as_float(),
            measured=jobs.c.phase == "finished",
        )
    )
    for columns in (("user_name", "active"), ("array_key",), ("ended",)):
        name = "_".join(("ix_cluster_jobs_cluster_id", *columns))
        op.create_index(name, "cluster_jobs", ["cluster_id", *columns])
    op.create_table(
        "cluster_documents",
        sa.Column("cluster_id", ID, nullable=False),
        sa.Column("kind", sa.String(16), nullable=False),
        sa.Column("version", sa.BigInteger, nullable=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("cluster_id", "kind", name="pk_cluster_documents"),
        sa.ForeignKeyConstraint(
            ["cluster_id"],
            ["clusters.id"],
            name="fk_cluster_documents_cluster_id",
            ondelete="CASCADE",
        ),
    )
