"""Files that are often mistaken for a job history. Each is refused with its own reason."""

import re
from typing import NoReturn

from queuetune.base.errors import InputError
from queuetune.traces.formats import ray_tasks
from queuetune.traces.formats.format import Format, export_advice
from queuetune.traces.formats.kubernetes import listing
from queuetune.traces.tables.document import Document


def _reason(document: Document) -> str:
    """Empty for a file that is none of them."""
    head = document.head
    if head.strip() == "No resource in the cluster":
        return (
            "Ray's listing is empty. Ray lists only the tasks that the live cluster still "
            "remembers, up to a cap on rows, so list them while the cluster that ran them is up."
        ) + export_advice(ray_tasks.EXPORT)
    if document.has_records_with("entrypoint", "submission_id"):
        reason = "This lists Ray's jobs, which do not say how many GPUs their tasks used."
        return reason + export_advice(ray_tasks.EXPORT)
    if re.match(r"(---\n)?apiVersion: |No resources found|(NAMESPACE +)?NAME  .* AGE\b", head):
        reason = "This is kubectl's output, but it is empty or not JSON."
        return reason + export_advice(listing.EXPORT)
    if re.match(r"[^\t\n]*\t[^\n]*\t-+(num_steps|steps?|n)\t", head):
        return (
            "This Gavel trace gives work in training steps, not seconds. Divide the steps by each "
            "model's throughput, and write a table with submit_time, gpus and duration."
        )
    keys = document.table.keys
    if sorted(keys) == ["application", "batchsize", "name", "numreplicas", "time"]:
        return (
            "This Pollux workload has no run time: Pollux derives it from a model of training. "
            "Add a duration column, and --map gpus=num_replicas."
        )
    if keys[:1] == ["date"] and keys[-1] == "total" and keys[1].startswith("vc"):
        return "This is Helios's table of GPUs per day, not of jobs. Give cluster_log.csv instead."
    if document.table.has("instnum", "plangpu") and "gpus" not in keys:
        return (
            "Alibaba's 2020 task table has no submit time, and plan_gpu is a percentage per "
            "instance. Join it with the job table into one with submit_time, gpus and duration."
        )
    return ""


def _refuse(document: Document) -> NoReturn:
    raise InputError(_reason(document))


FORMAT = Format("", lambda document: bool(_reason(document)), _refuse)
