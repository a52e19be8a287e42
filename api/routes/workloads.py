"""Upload, list and delete workloads."""

from typing import Annotated, Any

from fastapi import APIRouter, Form, Response, UploadFile
from pydantic import Field, field_validator, model_validator

from queuetune.api.dependencies import ADMIN, READ, SUBMIT, Db, Id, Limit, Offset
from queuetune.api.json_route import JsonRoute
from queuetune.api.limits import HEAVY
from queuetune.api.schemas import Name, part_of
from queuetune.base.stopping import current_stop
from queuetune.storage import workloads
from queuetune.storage.paging import DEFAULT_PAGE, Page
from queuetune.storage.records import MAX_NAME, StoredWorkload
from queuetune.traces import ReadOptions, read_speedups, read_trace

router = APIRouter(prefix="/v1/workloads", tags=["workloads"], route_class=JsonRoute)


class Upload(ReadOptions):
    """A trace, and how to read it. Repeat a field to give it a list."""

    file: UploadFile
    """A job history in any known format, gzipped or not."""
    speedups: UploadFile | None = None
    """Speed-up curves: model, gpus, speedup. With them, studies default to elastic mode."""
    name: Name | None = None
    """Left out: the file's name."""
    reuse: bool = False
    """Give the stored workload, if one has this name and was read with the same result."""
    replaces: str | None = Field(default=None, max_length=100)
    """An earlier upload's `X-Receipt` header. That workload is deleted, unless a study uses it
    or somebody else has uploaded it too."""

    @model_validator(mode="before")
    @classmethod
    def _drop_blanks(cls, form: dict[str, Any]) -> dict[str, Any]:
        """A browser sends the inputs that were left empty too."""
        if "file" not in form:
            raise ValueError("send the trace as the form field `file`: curl -F file=@jobs.csv")
        lists = {name: value for name, value in form.items() if isinstance(value, list)}
        form = form | {name: [part for part in value if part] for name, value in lists.items()}
        return {
            name: value
            for name, value in form.items()
            if value != "" and (name == "file" or getattr(value, "filename", None) != "")
        }

    @field_validator("file", "speedups", mode="before")
    @classmethod
    def _require_file(cls, value: Any) -> Any:
        if isinstance(value, str):
            raise ValueError("send a file here, not text. With curl, write -F file=@jobs.csv")
        return value


@router.post("", summary="Upload a history", status_code=201, dependencies=[SUBMIT, HEAVY])
def upload_workload(
    db: Db, upload: Annotated[Upload, Form(media_type="multipart/form-data")], response: Response
) -> StoredWorkload:
    """Read a trace and store its jobs. `summary` says what was read, assumed and skipped."""
    speedups = read_speedups(upload.speedups.file) if upload.speedups else None
    trace = read_trace(upload.file.file, part_of(upload, ReadOptions), speedups)
    current_stop().check()
    name = upload.name or (upload.file.filename or "workload")[:MAX_NAME]
    workload, receipt = workloads.receive_upload(db, trace, name, upload.reuse, upload.replaces)
    if receipt:
        response.headers["X-Receipt"] = receipt
    response.headers["Location"] = f"{router.prefix}/{workload.id}"
    return workload


@router.get("", summary="List histories", dependencies=[READ])
def list_workloads(db: Db, limit: Limit = DEFAULT_PAGE, offset: Offset = 0) -> Page[StoredWorkload]:
    """Newest first."""
    return workloads.list_workloads(db, limit, offset)


@router.get("/{workload}", summary="Describe a history", dependencies=[READ])
def get_workload(db: Db, workload: Id) -> StoredWorkload:
    """What was read from its trace."""
    return workloads.get_workload(db, workload)


@router.delete("/{workload}", summary="Delete a history", status_code=204, dependencies=[ADMIN])
def delete_workload(db: Db, workload: Id) -> None:
    """Refused with 409 while a study uses it."""
    workloads.delete_workload(db, workload)
