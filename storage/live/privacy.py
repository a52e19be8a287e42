"""Whose jobs the database keeps from users.

Any workload may hold a private cluster's jobs, since nothing ties an uploaded history to a cluster.
"""

from sqlalchemy import Connection, select, update

from queuetune.storage.database import Database
from queuetune.storage.live.jobs import StoredJobs
from queuetune.storage.live.tables import clusters
from queuetune.storage.tables import workloads

_PRIVATE = select(clusters.c.name).where(clusters.c.spec["private"].as_boolean())


def is_private(stored: StoredJobs) -> bool:
    return bool(stored.connection.scalar(_PRIVATE.where(clusters.c.id == stored.cluster_id)))


def keep_workloads_private(connection: Connection, cluster: str) -> None:
    """So that deleting a private cluster does not publish what was made from it."""
    unmarked = update(workloads).where(workloads.c.private_to.is_(None))
    connection.execute(unmarked.values(private_to=cluster))


def why_workloads_are_private(db: Database) -> str | None:
    """The end of a sentence, or None if they are not."""
    marked = select(workloads.c.id, workloads.c.private_to).where(workloads.c.private_to != "")
    with db.read() as connection:
        if name := connection.scalar(_PRIVATE.order_by(clusters.c.name).limit(1)):
            return f"they may hold the jobs of the private cluster {name}"
        if row := connection.execute(marked.order_by(workloads.c.id.desc()).limit(1)).first():
            return (
                f"the workloads up to number {row.id} may hold the jobs of the private cluster "
                f"{row.private_to}, which was deleted"
            )
    return None
