"""Routing Kubernetes jobs: in a file, or one at a time for the admission webhook."""

import base64
import json
from typing import Any

from queuetune.base.errors import InputError
from queuetune.base.value import Value
from queuetune.base.yaml_documents import dump_documents, load_documents
from queuetune.exporters.router.decision import decide
from queuetune.exporters.router.job_manifest import lookup
from queuetune.exporters.router.patching import apply_edits
from queuetune.exporters.router.router_file import RouterSettings, read_router

__all__ = ["RoutedFile", "RoutedJob", "admit", "read_router", "route"]


class RoutedJob(Value):
    name: str
    queue: str | None
    """None if the job was left as it is."""
    reason: str
    gpus: float
    size: float | None
    warnings: tuple[str, ...]


class RoutedFile(Value):
    jobs: tuple[RoutedJob, ...]
    manifest: str
    """The whole file again, with its other documents and its comments."""


def route(text: str, router: RouterSettings) -> RoutedFile:
    """Put each job of a YAML or JSON manifest in its queue."""
    documents, jobs = load_documents(text), []
    for manifest in (item for document in documents for item in _items(document)):
        decision = decide(manifest, router)
        if decision is not None:
            apply_edits(manifest, decision.edits)
            metadata = manifest.get("metadata")
            name = lookup(metadata, ("name",)) or lookup(metadata, ("generateName",))
            jobs.append(
                RoutedJob(
                    name=name if isinstance(name, str) else "unnamed",
                    queue=decision.queue,
                    reason=decision.reason,
                    gpus=decision.gpus,
                    size=decision.size,
                    warnings=tuple(decision.warnings),
                )
            )
    if not jobs:
        raise InputError("The manifest holds no Job, Volcano Job or RayJob. Give one that does.")
    return RoutedFile(jobs=tuple(jobs), manifest=dump_documents(documents))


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
        decision = decide(manifest, router, lenient=True)
        patch = apply_edits(manifest, decision.edits) if decision else []
    except InputError as error:
        return {"warnings": [f"queuetune did not route this job: {error}"]}
    answer: dict[str, Any] = {"warnings": decision.warnings if decision else []}
    if patch:
        encoded = base64.b64encode(json.dumps(patch).encode()).decode()
        answer |= {"patchType": "JSONPatch", "patch": encoded}
    return answer


def _items(document: Any) -> list[Any]:
    """`kubectl get -o yaml` wraps several objects in a List."""
    is_list = isinstance(document, dict) and document.get("kind") == "List"
    return document["items"] if is_list and isinstance(document.get("items"), list) else [document]
