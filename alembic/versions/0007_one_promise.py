"""Live jobs, clusters and their models in the one form that is still read."""

import io
import json
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


clusters = sa.table("clusters", sa.column("id"), sa.column("spec", sa.JSON))
jobs = sa.table("cluster_jobs", *map(sa.column, ("cluster_id", "id")), sa.column("state", sa.JSON))
documents = sa.table(
    "cluster_documents", *map(sa.column, ("cluster_id", "kind")), sa.column("body", sa.LargeBinary)
)
BASES = {"cluster": "learned", "study": "default", "limit": "default"}


def upgrade() -> None:
    rewrite(clusters, sa.true(), without_lateness)
    rewrite(jobs, jobs.c.state["forecast"].as_float().is_not(None), with_predicted)
    rewrite(documents, documents.c.kind == "board", with_two_bases)
    rewrite(documents, documents.c.kind == "models", with_stretches)


def rewrite(
    table: sa.TableClause, chosen: sa.ColumnElement[bool], change: Callable[[Any], Any]
) -> None:
    """Change the table's last column. The others are its key."""
    *key, content = table.c
    connection = op.get_bind()
    for *values, old in connection.execute(sa.select(table).where(chosen)).all():
        this = (column == value for column, value in zip(key, values, strict=True))
        connection.execute(table.update().where(*this).values({content: change(old)}))


def without_lateness(spec: dict[str, Any]) -> dict[str, Any]:
    """A study's simulation no longer stands in for a cluster's own record."""
    (spec.get("expectation") or {}).pop("lateness", None)
    return spec


def with_predicted(state: dict[str, Any]) -> dict[str, Any]:
    """Release 0.1.0 had another name for it, and promised no starts."""
    state["predicted"] = state.pop("forecast")
    if state.get("promise"):
        state["promise"] = {"start": None, "p90_start": None} | state["promise"]
    return state


def with_two_bases(body: bytes) -> bytes:
    at, ids, postings = json.loads(zlib.decompress(body))
    postings = [[*times, BASES.get(basis, basis)] for *times, basis in postings]
    return zlib.compress(json.dumps([at, ids, postings]).encode())


def with_stretches(body: bytes) -> bytes:
    """The forests serve on, unstretched. The record of their fit keeps format 1, so one is due."""
    if not (models := zlib.decompress(body)):
        return body
    with np.load(io.BytesIO(models)) as stored:
        arrays = {name: stored[name] for name in stored if name != "levels"}
    arrays |= {"format": np.array(2), "stretches": np.ones(2)}
    file = io.BytesIO()
    np.savez_compressed(file, allow_pickle=False, **arrays)
    return zlib.compress(file.getvalue())
