"""The figures of live clusters, as Prometheus scrapes them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from queuetune.api.problems import DATABASE_OUTAGES
from queuetune.scheduler.views import Accuracy, ClusterView, JobEta
from queuetune.usecases.live.clusters import Clusters

_JOB_TIMES = {
    "predicted_start": "When a waiting job is likely to start.",
    "p90_start": "Nine in ten such jobs start by then.",
    "predicted_finish": "When the job is likely to finish.",
    "p90_finish": "Nine in ten such jobs finish by then.",
    "scheduler_start": "When its scheduler expects to start it.",
}


class Staleness(Collector):
    def __init__(self, clusters: Clusters) -> None:
        self._clusters = clusters

    def collect(self) -> Iterator[GaugeMetricFamily]:
        seen = GaugeMetricFamily(
            "queuetune_queue_seen_timestamp_seconds",
            "When a watched cluster's queue was last read.",
            labels=["cluster"],
        )
        stale = GaugeMetricFamily(
            "queuetune_queue_stale", "1 if that is too long ago, else 0.", labels=["cluster"]
        )
        with suppress(*DATABASE_OUTAGES):
            for name, freshness in self._clusters.freshness().items():
                seen.add_metric([name], freshness.seen)
                stale.add_metric([name], freshness.stale)
        yield from (seen, stale)


class ClusterFigures(Collector):
    def __init__(self, cluster: ClusterView, accuracy: Accuracy, jobs: Sequence[JobEta]) -> None:
        self._cluster, self._accuracy, self._jobs = cluster, accuracy, jobs

    def collect(self) -> Iterator[GaugeMetricFamily]:
        cluster, accuracy = self._cluster, self._accuracy
        for name, meaning, value in (
            ("gpus", "The size of the cluster.", cluster.gpus),
            ("gpus_in_use", "The GPUs that jobs hold.", cluster.gpus_in_use),
            ("running_jobs", "Jobs that hold GPUs.", cluster.running),
            ("waiting_jobs", "Unfinished jobs that hold none.", cluster.waiting),
            ("p90_coverage_ratio", "Jobs that finished by their 90% time.", accuracy.p90_coverage),
            ("within_2x_ratio", "Jobs whose promise was within 2x.", accuracy.within_2x),
            ("typical_error_seconds", "The median error of a promise.", accuracy.typical_error),
        ):
            family = GaugeMetricFamily(f"queuetune_cluster_{name}", meaning, labels=["cluster"])
            if value is not None:
                family.add_metric([cluster.name], value)
            yield family
        # Prometheus keeps the label `job` for itself.
        labels = ["cluster", "job_id", "user"]
        for field, meaning in _JOB_TIMES.items():
            name = f"queuetune_job_{field}_timestamp_seconds"
            family = GaugeMetricFamily(name, meaning, labels=labels)
            for job in self._jobs:
                if (time := getattr(job, field)) is not None:
                    family.add_metric([cluster.name, job.id, job.user], time)
            yield family
