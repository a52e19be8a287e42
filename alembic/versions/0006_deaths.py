"""How a study's workers died."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

GUESS = ", perhaps for lack of memory. Resume it on a larger machine, or search on fewer jobs."


def upgrade() -> None:
    op.add_column("studies", sa.Column("deaths", sa.JSON))
    studies = sa.table("studies", sa.column("error", sa.Text))
    known = sa.func.replace(studies.c.error, GUESS, ". How is not known. Resume it to try again.")
    op.execute(studies.update().values(error=known))
