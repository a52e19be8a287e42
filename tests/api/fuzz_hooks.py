"""Points schemathesis at stored things. Random ids would only ever find a 404."""

import schemathesis

from queuetune.api.schemas import MAX_ID
from tests.support.server import EXAMPLES

TRACE = b"".join((EXAMPLES / "jobs.csv").read_bytes().splitlines(keepends=True)[:30])


def is_id(value):
    return str(value).isascii() and str(value).isdigit() and 1 <= int(str(value)[:20]) <= MAX_ID


@schemathesis.hook
def before_call(context, case, kwargs):
    # Study 1 and cluster `main` stay as they are. Study 2 and cluster `spare` may be changed.
    changes = case.method in ("DELETE", "PUT") or case.path.endswith(("cancel", "resume", "extend"))
    stored = 2 if changes else 1
    for name, value in (case.path_parameters or {}).items():
        if name == "name" and "/queue" in case.path:
            case.path_parameters[name] = "mirror"
        elif name == "name" and str(value).isalnum():
            case.path_parameters[name] = "spare" if case.method in ("DELETE", "PUT") else "main"
        elif is_id(value):
            case.path_parameters[name] = 3 if case.method == "DELETE" else stored
    if isinstance(case.body, dict):
        for name in ("workload", "study", "warm_start", "config"):
            if type(case.body.get(name)) is int and is_id(case.body[name]):
                case.body[name] = 2 if case.path.endswith("follow-up") else 1
        if case.path == "/v1/workloads" and case.body.get("file") in (b"", ""):
            case.body["file"] = TRACE
    if case.path == "/v1/sites/read" and case.body and case.body.get("files"):
        case.body = {"scheduler": "slurm", "files": [(EXAMPLES / "slurm.txt").read_bytes()]}
    if case.path == "/v1/sites/check" and case.body and case.body.get("file") in (b"", ""):
        case.body["file"] = b"version: 1\ngpus: 32"
