"""Which studies were reviews, and what they advised."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    key = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    op.create_table(
        "reviews",
        sa.Column("study_id", key, nullable=False),
        sa.Column("recommendation", sa.String(16)),
        sa.Column("point_id", key),
        sa.PrimaryKeyConstraint("study_id", name="pk_reviews"),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name="fk_reviews_study_id", ondelete="CASCADE"
        ),
    )
