"""Files that are often mistaken for a job history. Each is refused with its own reason."""

import re
from collections.abc import Callable

from queuetune.base.errors import InputError
from queuetune.traces.formats import ray_tasks
from queuetune.traces.formats.format import Format
from queuetune.traces.formats.kubernetes import listing
from queuetune.traces.jobs.job_rows import JobRows
from queuetune.traces.tables.document import Document


def _refusal(recognises: Callable[[Document], object], reason: str, export: str = "") -> Format:
    def refuse(document: Document) -> JobRows:
        raise InputError(reason)

    return Format("", lambda document: bool(recognises(document)), refuse, export)


def _is_capacity_table(document: Document) -> bool:
    keys = document.table.keys
    return keys[:1] == ["date"] and keys[-1] == "total" and keys[1].startswith("vc")


FORMATS = (
    _refusal(
        lambda document: document.head.strip() == "No resource in the cluster",
        "Ray's listing is empty. Ray lists only the tasks that the live cluster still remembers, "
        "up to a cap on rows, so list them while the cluster that ran them is up.",
        ray_tasks.EXPORT,
    ),
    _refusal(
        lambda document: document.has_records_with("entrypoint", "submission_id"),
        "This lists Ray's jobs, which do not say how many GPUs their tasks used.",
        ray_tasks.EXPORT,
    ),
    _refusal(
        lambda document: re.match(
            r"(---\n)?apiVersion: |No resources found|(NAMESPACE +)?NAME  .* AGE\b", document.head
        ),
        "This is kubectl's output, but it is empty or not JSON.",
        listing.EXPORT,
    ),
    _refusal(
        lambda document: re.match(r"[^\t\n]*\t[^\n]*\t-+(num_steps|steps?|n)\t", document.head),
        "This Gavel trace gives work in training steps, not seconds. Divide the steps by each "
        "model's throughput, and write a table with submit_time, gpus and duration.",
    ),
    _refusal(
        lambda document: (
            sorted(document.table.keys)
            == ["application", "batchsize", "name", "numreplicas", "time"]
        ),
        "This Pollux workload has no run time: Pollux derives it from a model of training. "
        "Add a duration column, and --map gpus=num_replicas.",
    ),
    _refusal(
        _is_capacity_table,
        "This is Helios's table of GPUs per day, not of jobs. Give cluster_log.csv instead.",
    ),
    _refusal(
        lambda document: (
            document.table.has("instnum", "plangpu") and not document.table.has("gpus")
        ),
        "Alibaba's 2020 task table has no submit time, and plan_gpu is a percentage per instance. "
        "Join it with the job table into one with submit_time, gpus and duration.",
    ),
)
