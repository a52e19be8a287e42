"""The OpenAPI document, and a page to read and try it that loads nothing from other sites."""

from importlib.resources import files
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse

from queuetune.api.dependencies import READ
from queuetune.api.problems import MEDIA_TYPE, Problem
from queuetune.dashboards.assets import fingerprint

router = APIRouter(include_in_schema=False, dependencies=[READ])

INTRODUCTION = """\
Upload a **workload**, start a **study** on it, **query** its front for a point, and **export**
that point's config to your scheduler, or run it on a live **cluster**.

Times are in seconds and sizes in GPU-seconds. Errors are RFC 9457 problem documents.
Lists take `limit` and `offset`. The [dashboard](/) does the same without a script.
"""
_PROBLEMS = {
    "4XX": "The request was refused. `detail` names the cause and the remedy.",
    "503": "The database did not answer.",
}
_PAGE = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>API · queuetune</title>
<link rel="icon" href="data:,">
<link rel="stylesheet" href="/docs/swagger-ui.css">
<link rel="stylesheet" href="/static/{version}/styles/reference.css">
<main id="reference"></main>
<script src="/docs/swagger-ui-bundle.js"></script>
<script src="/docs/start.js"></script>
</html>
"""
# A file of its own, because the content security policy forbids inline scripts.
_START = """\
const theme = localStorage.getItem("queuetune-theme");
const isDark = theme ? theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
document.documentElement.classList.toggle("dark-mode", isDark);
fetch("/openapi.json").then((response) => response.json()).then((spec) => {
  // "Try it out" would fill each option of an upload with a made-up value, and send it.
  const upload = spec.paths["/v1/workloads"].post.requestBody.content["multipart/form-data"];
  const { properties } = spec.components.schemas[upload.schema.$ref.split("/").pop()];
  for (const field of Object.values(properties)) field.default ??= "";
  SwaggerUIBundle({
    spec, dom_id: "#reference", deepLinking: true, validatorUrl: null, defaultModelsExpandDepth: 0,
  });
});
"""


class DocumentedApp(FastAPI):
    """Describes errors as the problem documents that they are."""

    def openapi(self) -> dict[str, Any]:
        if self.openapi_schema is not None:
            return self.openapi_schema
        document = super().openapi()
        schemas = document.setdefault("components", {}).setdefault("schemas", {})
        for unused in ("HTTPValidationError", "ValidationError"):
            schemas.pop(unused, None)
        problem = Problem.model_json_schema(ref_template="#/components/schemas/{model}")
        schemas.update(problem.pop("$defs"), Problem=problem)
        content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
        problems = {
            status: {"description": x, "content": content} for status, x in _PROBLEMS.items()
        }
        for operations in document["paths"].values():
            for operation in operations.values():
                operation["responses"].pop("422", None)
                operation["responses"] |= problems
        return document


@router.get("/openapi.json")
def get_document(request: Request) -> JSONResponse:
    return JSONResponse(request.app.openapi())


@router.get("/docs")
async def show_reference() -> HTMLResponse:
    return HTMLResponse(_PAGE.format(version=fingerprint()))


@router.get("/docs/start.js")
async def get_start_script() -> Response:
    return Response(_START, media_type="text/javascript")


@router.get("/docs/swagger-ui.css")
@router.get("/docs/swagger-ui-bundle.js")
async def get_swagger_file(request: Request) -> FileResponse:
    name = request.scope["route"].path.removeprefix("/docs/")
    path = files("fastapi_offline") / "static" / name
    return FileResponse(str(path), headers={"Cache-Control": "private, max-age=3600"})
