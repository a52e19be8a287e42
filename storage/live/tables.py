"""The tables of live clusters."""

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
    true,
)

from queuetune.storage.schema import Id, Json, metadata

clusters = Table(
    "clusters",
    metadata,
    Column("id", Id, primary_key=True),
    Column("name", String(63), nullable=False, unique=True),
    Column("spec", Json, nullable=False),
    Column("spec_revision", BigInteger, nullable=False),
    # Rises with every change to the cluster or its jobs, so that a server reads only what is new.
    Column("revision", BigInteger, nullable=False),
    # The time of the last change, in seconds. A server whose own clock is behind uses this.
    Column("clock", Double, nullable=False),
    Column("last_job", Integer, nullable=False),
    Column("dispatcher", BigInteger),
    sqlite_autoincrement=True,
)

cluster_jobs = Table(
    "cluster_jobs",
    metadata,
    Column("cluster_id", Id, ForeignKey("clusters.id", ondelete="CASCADE"), primary_key=True),
    Column("id", Integer, primary_key=True),
    Column("key", Text),
    Column("spec", Json, nullable=False),
    Column("state", Json, nullable=False),
    # All but `revision` repeat parts of the specification and the state, for the indexes.
    Column("phase", String(16), nullable=False),
    Column("active", Boolean, nullable=False),
    Column("user_name", Text),
    Column("array_key", Text),
    Column("ended", Double),
    Column("measured", Boolean),
    Column("revision", BigInteger, nullable=False),
    Column("has_gpus", Boolean, nullable=False, server_default=true()),
    UniqueConstraint("cluster_id", "key"),
    Index(None, "cluster_id", "revision"),
    Index(None, "cluster_id", "active"),
    Index(None, "cluster_id", "phase", "id"),
    Index(None, "cluster_id", "user_name", "active"),
    Index(None, "cluster_id", "array_key"),
    Index(None, "cluster_id", "ended"),
)

# What is worked out for a cluster as a whole, and is replaced as a whole.
cluster_documents = Table(
    "cluster_documents",
    metadata,
    Column("cluster_id", Id, ForeignKey("clusters.id", ondelete="CASCADE"), primary_key=True),
    Column("kind", String(16), primary_key=True),
    Column("version", BigInteger, nullable=False),
    Column("body", LargeBinary, nullable=False),
)

cluster_logs = Table(
    "cluster_logs",
    metadata,
    Column("cluster_id", Id, ForeignKey("clusters.id", ondelete="CASCADE"), primary_key=True),
    Column("job", Integer, primary_key=True),
    Column("attempt", Integer, primary_key=True),
    Column("size", BigInteger, nullable=False),
    Column("tail", LargeBinary, nullable=False),
)
