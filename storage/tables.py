"""The tables of workloads, studies and their results."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    String,
    Table,
    Text,
    UniqueConstraint,
)

from queuetune.storage.schema import Id, Json, Timestamp, metadata

# Ids are never reused (sqlite_autoincrement): exports, links and caches refer to them.
workloads = Table(
    "workloads",
    metadata,
    Column("id", Id, primary_key=True),
    Column("name", Text, nullable=False),
    Column("created_at", Timestamp, nullable=False),
    Column("jobs", Integer, nullable=False),
    Column("gpu_seconds", Double, nullable=False),
    Column("span_seconds", Double, nullable=False),
    Column("summary", Json),
    Column("digest", String(64), nullable=False, index=True),
    Column("speedups", Json, nullable=False),
    Column("parquet", LargeBinary, nullable=False),
    # A private cluster that was deleted while this was stored, and whose jobs it may hold.
    Column("private_to", String(63)),
    sqlite_autoincrement=True,
)

# With its receipt, an upload may be taken back for as long as nobody else has sent it too.
receipts = Table(
    "receipts",
    metadata,
    Column("workload_id", Id, ForeignKey("workloads.id", ondelete="CASCADE"), primary_key=True),
    Column("receipt", String(64), nullable=False, unique=True),
)

studies = Table(
    "studies",
    metadata,
    Column("id", Id, primary_key=True),
    Column("name", Text, nullable=False),
    Column("workload_id", Id, ForeignKey("workloads.id"), nullable=False, index=True),
    Column("settings", Json, nullable=False),
    Column("options", Json, nullable=False),
    Column("notices", Json, nullable=False),
    Column("has_holdout", Boolean, nullable=False),
    Column("state", String(16), nullable=False, index=True),
    Column("error", Text),
    Column("created_at", Timestamp, nullable=False),
    Column("updated_at", Timestamp, nullable=False),
    Column("evaluations", Integer, nullable=False),
    Column("progress", Json),
    # Rises with every change to the study's points, so that readers fetch only what is new.
    Column("revision", Integer, nullable=False),
    Column("owner", BigInteger),
    # Owners that died since the last checkpoint.
    Column("takeovers", Integer, nullable=False),
    # The exit statuses of those whose parents saw them die.
    Column("deaths", Json),
    Column("warm_start", Json, nullable=False),
    Column("checkpoint", Json),
    sqlite_autoincrement=True,
)

points = Table(
    "points",
    metadata,
    Column("id", Id, primary_key=True),
    Column("study_id", Id, ForeignKey("studies.id", ondelete="CASCADE"), nullable=False),
    # The search counts from 0. Changes that advice made count down from -1.
    Column("number", Integer, nullable=False),
    Column("revision", Integer, nullable=False),
    Column("on_front", Boolean, nullable=False),
    Column("config", Json, nullable=False),
    Column("evaluation", Json, nullable=False),
    Column("holdout", Json),
    # What a query measured is kept apart, or asking would change how the search resumes.
    Column("queried_evaluation", Json),
    Column("queried_holdout", Json),
    UniqueConstraint("study_id", "number"),
    Index(None, "study_id", "revision"),
    Index(None, "study_id", "on_front", "number"),
    sqlite_autoincrement=True,
)

# Browser sessions that were signed out of, kept until their cookies would have run out.
ended_sessions = Table(
    "ended_sessions",
    metadata,
    Column("id", String(64), primary_key=True),
    Column("expires_at", Timestamp, nullable=False),
)

baselines = Table(
    "baselines",
    metadata,
    Column("study_id", Id, ForeignKey("studies.id", ondelete="CASCADE"), primary_key=True),
    Column("name", String(64), primary_key=True),
    Column("evaluation", Json, nullable=False),
    Column("holdout", Json),
)

reviews = Table(
    "reviews",
    metadata,
    Column("study_id", Id, ForeignKey("studies.id", ondelete="CASCADE"), primary_key=True),
    # Null until its study has ended and has been weighed.
    Column("recommendation", String(16)),
    Column("point_id", Id),
)
