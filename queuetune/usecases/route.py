"""Routing Kubernetes jobs: in a file, or one at a time for the admission webhook."""

import base64
import json
import logging
from typing import Any, get_args

from ruamel.yaml.comments import CommentedMap

from queuetune.base.errors import InputError
from queuetune.base.value import Value
from queuetune.base.yaml_documents import dump_documents, load_documents
from queuetune.exporters.options import JobKind
from queuetune.exporters.router.decision import RoutedJob, decide
from queuetune.exporters.router.job_manifest import name_of, read_job
from queuetune.exporters.router.patching import apply_edits
from queuetune.exporters.router.router_file import RouterSettings, read_router

__all__ = ["RoutedFile", "RoutedJob", "admit", "read_router", "route"]

log = logging.getLogger(__name__)


class RoutedFile(Value):
    jobs: tuple[RoutedJob, ...]
    manifest: str
    """The whole file again, with its other documents and its comments."""
    others: tuple[str, ...] = ()
    """The objects that are no job of a known kind, and so are left as they are."""


def route(text: str, router: RouterSettings) -> RoutedFile:
    """Put each job of a YAML or JSON manifest in its queue."""
    documents, jobs, others = load_documents(text), [], []
    for manifest in (item for document in documents for item in _items(document)):
        if job := read_job(manifest, router.gpu_resource):
            routed, edits = decide(job, router, lenient=False)
            apply_edits(job, edits)
            jobs.append(routed)
        else:
            others.append(_title(manifest))
    if not jobs:
        held = f" It has {', '.join(others[:5])}." if others else ""
        raise InputError(
            f"The manifest holds no {', '.join(get_args(JobKind))}.{held} Give one that does."
        )
    # kubectl takes a document in braces only if it is JSON, which an edited one is not.
    for document in documents:
        if isinstance(document, CommentedMap):
            document.fa.set_block_style()
    return RoutedFile(jobs=tuple(jobs), manifest=dump_documents(documents), others=tuple(others))


def admit(review: Any, router: RouterSettings) -> dict[str, Any]:
    """Answer an AdmissionReview. The job is always allowed, routed or not."""
    request = review.get("request") if isinstance(review, dict) else None
    if not isinstance(request, dict) or not isinstance(request.get("uid"), str):
        raise InputError("Send an AdmissionReview with a request, as Kubernetes does.")
    response = {"uid": request["uid"], "allowed": True}
    if request.get("operation") == "CREATE":
        response |= _mutation(request.get("object"), router)
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}


def _mutation(manifest: Any, router: RouterSettings) -> dict[str, Any]:
    try:
        if not (job := read_job(manifest, router.gpu_resource)):
            return {"warnings": []}
        routed, edits = decide(job, router, lenient=True)
        patch = apply_edits(job, edits)
    except InputError as error:
        return {"warnings": [f"queuetune did not route this job: {error}"]}
    outcome = routed.queue or f"left as it is: {routed.reason}"
    log.info("%s: %s", _title(manifest), outcome, extra={"fields": {"queue": routed.queue}})
    answer: dict[str, Any] = {"warnings": list(routed.warnings)}
    if patch:
        encoded = base64.b64encode(json.dumps(patch).encode()).decode()
        answer |= {"patchType": "JSONPatch", "patch": encoded}
    return answer


def _title(manifest: Any) -> str:
    if not isinstance(manifest, dict):
        return "a document that is no object"
    return f"{str(manifest.get('kind', 'object'))[:63]} {name_of(manifest)[:253]}"


def _items(document: Any) -> list[Any]:
    """`kubectl get -o yaml` wraps several objects in a List."""
    is_list = isinstance(document, dict) and document.get("kind") == "List"
    return document["items"] if is_list and isinstance(document.get("items"), list) else [document]
