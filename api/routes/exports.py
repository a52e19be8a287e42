"""A stored configuration as the files that a scheduler takes."""

import io
import zipfile
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import BaseModel, Field, create_model

from queuetune.api.dependencies import READ, Db, Id
from queuetune.api.downloads import download
from queuetune.api.json_route import JsonRoute
from queuetune.api.limits import HEAVY
from queuetune.api.schemas import examples, part_of
from queuetune.base.errors import NotFoundError
from queuetune.base.value import Value
from queuetune.exporters.options import ExportOptions
from queuetune.exporters.result import Export
from queuetune.simulator.model.names import ExportFormat
from queuetune.simulator.model.sites.site import Site
from queuetune.usecases.fronts.export import export_point

router = APIRouter(
    prefix="/v1/configs", tags=["exports"], dependencies=[READ, HEAVY], route_class=JsonRoute
)


class ExportRequest(ExportOptions):
    """A format, and any option of `queuetune export`."""

    to: ExportFormat = "json"
    site: Site | Literal["fit", "none"] | None = None
    """In place of the study's own."""


class ExportOrFile(ExportRequest):
    """A format, any option of `queuetune export`, and a way to download one of the files."""

    file: str | None = Field(default=None, max_length=200)
    """Give only the file of this name, as a download."""


def _in_address(request: type[BaseModel]) -> Any:
    """The same fields as query parameters, but for a whole file, which no address can hold."""
    fields: dict[str, Any] = {
        name: (field.annotation, field)
        for name, field in request.model_fields.items()
        if name not in ("volcano_conf", "site")
    }
    parameters = create_model("Parameters", __base__=Value, **fields)

    async def read(given: Annotated[parameters, Query()], call: Request) -> BaseModel:
        # `namespaces=default` narrows an overlay, although that is the field's default.
        return request.model_validate(given.model_dump(include={*call.query_params}))

    return Depends(read)


_EXPORTS = examples(
    {
        "Kueue in two namespaces": {"to": "kueue", "namespaces": ["team-a", "team-b"]},
        "Merged into your Volcano settings": {
            "to": "volcano",
            "volcano_conf": 'actions: "enqueue, allocate, backfill"\n'
            "tiers:\n- plugins:\n  - name: priority\n  - name: gang\n",
        },
    }
)
_Responses = dict[int | str, dict[str, Any]]
_OR_FILE: _Responses = {200: {"content": {"application/octet-stream": {}}}}
_ZIP: _Responses = {200: {"content": {"application/zip": {}}}}


@router.get("/{point}/export", summary="Export a change", response_model=Export, responses=_OR_FILE)
def get_export(
    db: Db, point: Id, request: Annotated[ExportOrFile, _in_address(ExportOrFile)]
) -> Export | Response:
    """The files, the figures under the target's rules, and the steps to apply and undo them."""
    export, name = _export(db, point, request), request.file
    if name is None:
        return export
    if name not in export.files:
        raise NotFoundError(f"This export has no {name!r}. It has {', '.join(export.files)}.")
    return download(export.files[name], name, "application/octet-stream")


@router.post(
    "/{point}/export", summary="Export, with uploads", response_model=Export, responses=_OR_FILE
)
def post_export(db: Db, point: Id, request: Annotated[ExportOrFile, _EXPORTS]) -> Export | Response:
    """The same as GET, and takes a `volcano_conf` or a `site`. It changes nothing."""
    return get_export(db, point, request)


@router.get(
    "/{point}/export.zip", summary="Download an export", response_class=Response, responses=_ZIP
)
def get_export_zip(
    db: Db, point: Id, request: Annotated[ExportRequest, _in_address(ExportRequest)]
) -> Response:
    """Every file of the export."""
    export, archive = _export(db, point, request), io.BytesIO()
    with zipfile.ZipFile(archive, "w") as files:
        for name, text in export.files.items():
            # A ZipInfo has a fixed date, so that one export always gives the same bytes.
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            files.writestr(entry, text, zipfile.ZIP_DEFLATED)
    return download(archive.getvalue(), f"config-{point}-{export.to}.zip", "application/zip")


@router.post(
    "/{point}/export.zip", summary="Download, with uploads", response_class=Response, responses=_ZIP
)
def post_export_zip(db: Db, point: Id, request: Annotated[ExportRequest, _EXPORTS]) -> Response:
    """The same as GET, and takes a `volcano_conf` or a `site`. It changes nothing."""
    return get_export_zip(db, point, request)


def _export(db: Db, point: int, request: ExportRequest) -> Export:
    return export_point(db, point, request.to, part_of(request, ExportOptions), site=request.site)
