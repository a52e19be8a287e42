"""The figures of live clusters, as Prometheus scrapes them."""

from collections.abc import Iterator, Sequence

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from queuetune.api.middleware.metrics import gauges
from queuetune.scheduler.views import Accuracy, ClusterView, JobEta

_JOB_TIMES = {
    "predicted_start": "When a waiting job is likely to start.",
    "p90_start": "Nine in ten such jobs start by then.",
    "predicted_finish": "When the job is likely to finish.",
    "p90_finish": "Nine in ten such jobs finish by then.",
    "scheduler_start": "When its scheduler expects to start it.",
}
_BY_WAIT = (
    ("jobs", "jobs", "Scored jobs that were promised about this wait."),
    ("p90_coverage", "p90_coverage_ratio", "Those that finished by their 90% time."),
    ("p90_width", "p90_width_ratio", "Their typical 90% time over the real one."),
)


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
            ("p90_width_ratio", "A typical 90% time over the real one.", accuracy.p90_width),
            ("within_2x_ratio", "Jobs whose promise was within 2x.", accuracy.within_2x),
            ("typical_error_seconds", "The median error of a promise.", accuracy.typical_error),
        ):
            yield gauges(f"cluster_{name}", meaning, ["cluster"], [(cluster.name, value)])
        for field, name, meaning in _BY_WAIT:
            rows = ((cluster.name, x.label, getattr(x, field)) for x in accuracy.by_predicted_wait)
            yield gauges(f"wait_group_{name}", meaning, ["cluster", "predicted_wait"], rows)
        # Prometheus keeps the label `job` for itself.
        labels = ["cluster", "job_id", "user"]
        for field, meaning in _JOB_TIMES.items():
            times = ((cluster.name, job.id, job.user, getattr(job, field)) for job in self._jobs)
            yield gauges(f"job_{field}_timestamp_seconds", meaning, labels, times)
