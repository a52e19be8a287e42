"""Large values that belong to a cluster. A process decodes each version of one only once."""

import secrets
import zlib
from collections.abc import Callable
from typing import Generic, TypeVar

from sqlalchemy import ColumnElement, delete, insert, select

from queuetune.storage.live.jobs import StoredJobs
from queuetune.storage.live.tables import cluster_documents

_COLUMNS = cluster_documents.c

Content = TypeVar("Content")


class ClusterDocuments(Generic[Content]):
    """Those of one kind. Threads may share it, and must not change what it gives."""

    def __init__(self, kind: str, decode: Callable[[bytes], Content]) -> None:
        self._kind, self._decode = kind, decode
        self._cache: dict[int, tuple[int, Content]] = {}

    def read(self, stored: StoredJobs) -> Content | None:
        scalar, where = stored.connection.scalar, self._where(stored)
        version = scalar(select(_COLUMNS.version).where(where))
        if version is None:
            return None
        cached = self._cache.get(stored.cluster_id)
        if cached is None or cached[0] != version:
            cached = (
                version,
                self._decode(zlib.decompress(scalar(select(_COLUMNS.body).where(where)))),
            )
            self._cache[stored.cluster_id] = cached
        return cached[1]

    def write(self, stored: StoredJobs, body: bytes, content: Content | None = None) -> None:
        """`content` saves this process from decoding the body."""
        # Not a counter, which would repeat after a transaction that was rolled back.
        version = secrets.randbits(63)
        row = {"cluster_id": stored.cluster_id, "kind": self._kind, "version": version}
        self.remove(stored)
        stored.connection.execute(insert(cluster_documents), row | {"body": zlib.compress(body, 1)})
        if content is not None:
            self._cache[stored.cluster_id] = version, content

    def remove(self, stored: StoredJobs) -> None:
        stored.connection.execute(delete(cluster_documents).where(self._where(stored)))

    def _where(self, stored: StoredJobs) -> ColumnElement[bool]:
        return (_COLUMNS.cluster_id == stored.cluster_id) & (_COLUMNS.kind == self._kind)
