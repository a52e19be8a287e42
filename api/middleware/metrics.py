"""The figures that Prometheus scrapes."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from http import HTTPMethod
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from queuetune.api.problems import DATABASE_OUTAGES
from queuetune.storage.database import Database
from queuetune.usecases.live.clusters import Clusters
from queuetune.usecases.searching.studies import count_studies


def gauges(
    name: str, meaning: str, labels: Sequence[str], rows: Iterable[Sequence[Any]]
) -> GaugeMetricFamily:
    """A row has a text for each label, and then a figure, or None if that is unknown."""
    family = GaugeMetricFamily(f"queuetune_{name}", meaning, labels=labels)
    for *texts, figure in rows:
        if figure is not None:
            family.add_metric(texts, figure)
    return family


class Metrics(Collector):
    def __init__(self, database: Database, clusters: Clusters) -> None:
        self._database, self._clusters = database, clusters
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)
        self._requests = Counter(
            "queuetune_http_requests",
            "Requests answered.",
            ("method", "route", "status"),
            registry=self.registry,
        )
        self._seconds = Histogram(
            "queuetune_http_request_duration_seconds",
            "Time until the response began.",
            ("method", "route"),
            registry=self.registry,
        )

    def count_request(self, method: str, route: str | None, status: int, seconds: float) -> None:
        # Labels come from fixed sets, so that no caller can make new series.
        labels = (method if method in HTTPMethod.__members__ else "other", route or "none")
        self._requests.labels(*labels, status).inc()
        self._seconds.labels(*labels).observe(seconds)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        studies, watched = {}, {}
        # The other figures matter most while the database is down.
        with suppress(*DATABASE_OUTAGES):
            studies = count_studies(self._database)
            watched = self._clusters.freshness()
        yield gauges("database_up", "1 if the database answers, else 0.", [], [[bool(studies)]])
        yield gauges("studies", "Studies in the whole database.", ["state"], studies.items())
        for name, meaning, field in (
            ("seen_timestamp_seconds", "When a watched cluster's queue was last read.", "seen"),
            ("stale", "1 if that is too long ago, else 0.", "stale"),
        ):
            rows = ((cluster, getattr(one, field)) for cluster, one in watched.items())
            yield gauges(f"queue_{name}", meaning, ["cluster"], rows)
