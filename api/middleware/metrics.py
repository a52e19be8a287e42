"""The figures that Prometheus scrapes."""

from collections.abc import Iterator
from contextlib import suppress
from http import HTTPMethod

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from queuetune.api.problems import DATABASE_OUTAGES
from queuetune.storage.database import Database
from queuetune.usecases.searching.studies import count_studies


class _Studies(Collector):
    def __init__(self, database: Database) -> None:
        self._database = database

    def collect(self) -> Iterator[GaugeMetricFamily]:
        up = GaugeMetricFamily("queuetune_database_up", "1 if the database answers, else 0.")
        studies = GaugeMetricFamily(
            "queuetune_studies", "Studies in the whole database.", labels=["state"]
        )
        # The other figures matter most while the database is down.
        with suppress(*DATABASE_OUTAGES):
            for state, count in count_studies(self._database).items():
                studies.add_metric([state], count)
        up.add_metric([], bool(studies.samples))
        yield from (up, studies)


class Metrics:
    def __init__(self, database: Database) -> None:
        self.registry = CollectorRegistry()
        self.registry.register(_Studies(database))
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
