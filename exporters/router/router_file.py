"""router.json: all that the router needs to know of an export."""

import json
from pathlib import Path
from typing import Literal, Self

from pydantic import model_validator

from queuetune.base.errors import InputError
from queuetune.base.value import Value
from queuetune.exporters.options import Deadline, Label, Resource
from queuetune.simulator.model.config import ConfigFile

KubernetesTarget = Literal["volcano", "kueue"]
ROUTER_FILE = "router.json"
_MAX_BYTES = 1_000_000


class RouterSettings(Value):
    version: Literal[1] = 1
    source: str = ""
    target: KubernetesTarget
    prefix: Label
    gpu_resource: Resource
    deadline: Deadline | None = None
    config: ConfigFile

    @model_validator(mode="after")
    def _check_mode(self) -> Self:
        if self.config.mode is None:
            raise ValueError("config must name its mode, which says what size means")
        return self


def read_router(path: Path) -> RouterSettings:
    """From the file, or from the folder of the export that holds it."""
    file = path / ROUTER_FILE if path.is_dir() else path
    remedy = f"Give the {ROUTER_FILE} of an export to Volcano or Kueue."
    try:
        with file.open("rb") as stream:
            return RouterSettings.parse(json.loads(stream.read(_MAX_BYTES)))
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}. {remedy}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not a router file ({str(error)[:200]}). {remedy}") from None
