"""What an operator may choose about an export."""

from typing import Annotated

from pydantic import AfterValidator, Field

from queuetune.base.value import Value
from queuetune.exporters.names import check_label, check_resource, check_webhook_url

MAX_CONF_CHARACTERS = 50_000

Label = Annotated[str, AfterValidator(check_label)]
Resource = Annotated[str, AfterValidator(check_resource)]
Deadline = Annotated[float, Field(ge=1, le=1000)]


class ExportOptions(Value):
    """A format ignores the options that it has no use for."""

    prefix: Label = Field(default="wfq", max_length=24)
    """Starts the name of everything that the export creates."""
    gpu_resource: Resource | None = None
    """Left out: nvidia.com/gpu on Kubernetes, and the GRES gpu on Slurm."""
    namespaces: tuple[Label, ...] = Field(default=("default",), min_length=1, max_length=200)
    """Kubernetes: where jobs are routed."""
    deadline: Deadline | None = None
    """Kubernetes: stop a job after this multiple of its estimate. Left out, none is stopped."""
    webhook_url: Annotated[str, AfterValidator(check_webhook_url)] | None = None
    """Kubernetes: the router's address, if it runs outside the cluster."""
    volcano_conf: str | None = Field(default=None, max_length=MAX_CONF_CHARACTERS)
    """Volcano: the text of the site's volcano-scheduler.conf, to merge into."""
