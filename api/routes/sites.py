"""Fit, read and check sites. Nothing is stored: a study keeps the site that it is given."""

from typing import Annotated

from fastapi import APIRouter, Form, UploadFile
from pydantic import Field

from queuetune.api.dependencies import SUBMIT, Db
from queuetune.api.json_route import JsonRoute
from queuetune.api.limits import HEAVY
from queuetune.api.schemas import StoredId, examples
from queuetune.base.value import Value
from queuetune.simulator.model.names import MAX_GPUS, Target
from queuetune.storage.workloads import load_workload
from queuetune.traces import read_site
from queuetune.usecases import sites
from queuetune.usecases.sites import SiteReport

router = APIRouter(
    prefix="/v1/sites", tags=["studies"], dependencies=[SUBMIT, HEAVY], route_class=JsonRoute
)


class FitRequest(Value):
    workload: StoredId
    gpus: int | None = Field(default=None, ge=1, le=MAX_GPUS)
    """Left out, the size is found from the record."""
    until: float | Annotated[str, Field(max_length=100)] | None = None
    """Fit to the jobs before this date or second, and check on the rest. Left out: half of them."""


class DumpUpload(Value):
    scheduler: Target
    files: list[UploadFile] = Field(min_length=1, max_length=32)
    """The dumps, in any order."""
    gpu_resources: list[Annotated[str, Field(max_length=320)]] = Field(default=[], max_length=32)
    """Kueue and Volcano: further resources that count as GPUs, such as `habana.ai/gaudi`."""


class SiteUpload(Value):
    file: UploadFile
    """A site file, in YAML or JSON."""
    workload: StoredId | None = None
    """Also say how well the site reproduces this history."""


_FITS = examples({"A history on 32 GPUs": {"workload": 1, "gpus": 32}})


@router.post("/fit")
def fit_site(db: Db, request: Annotated[FitRequest, _FITS]) -> SiteReport:
    """Fit a site to a history with recorded starts. It answers within about a minute."""
    return sites.fit_site(load_workload(db, request.workload), request.gpus, until=request.until)


@router.post("/read", summary="Read scheduler dumps")
def read_scheduler(
    upload: Annotated[DumpUpload, Form(media_type="multipart/form-data")],
) -> SiteReport:
    """Read a site from a scheduler's own dumps."""
    files = [each.file for each in upload.files]
    return sites.read_scheduler(upload.scheduler, files, gpu_resources=upload.gpu_resources)


@router.post("/check")
def check_site(
    db: Db, upload: Annotated[SiteUpload, Form(media_type="multipart/form-data")]
) -> SiteReport:
    """Read a site file, and say what it means. `site` in the answer is what a study takes."""
    site = read_site(upload.file.file)
    return sites.check_site(site, load_workload(db, upload.workload) if upload.workload else None)
