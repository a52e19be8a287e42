"""router.json: all that the router needs to know of an export."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import model_validator

from queuetune.base.errors import InputError
from queuetune.base.value import Value
from queuetune.exporters.options import Deadline, JobKind, Label, ObjectName, Resource
from queuetune.exporters.plan import takes_back
from queuetune.simulator.model.config import ConfigFile

ROUTER_FILE = "router.json"
_MAX_BYTES = 1_000_000


class RouterSettings(Value):
    version: Literal[1] = 1
    source: str = ""
    target: Literal["volcano", "kueue"]
    prefix: Label
    gpu_resource: Resource
    deadline: Deadline | None = None
    config: ConfigFile
    overlay: bool = False
    """Jobs get a priority class, and keep their queue."""
    trial: bool = False
    kinds: tuple[JobKind, ...] | None = None
    """Left out: every kind, though nobody has checked that the scheduler sees them."""
    namespaces: tuple[Label, ...] | None = None
    """Left out: all."""
    gpus: int | None = None
    resources: tuple[Resource, ...] = ()
    """Kueue: what the queues cover, beside GPUs, CPU, memory and storage."""
    flavor: ObjectName | None = None
    team_default: bool = False
    """Kueue: a LocalQueue named `default` may be a team's."""
    preempts: bool = False
    """Volcano: a job of a higher priority evicts others."""

    @model_validator(mode="after")
    def _check_mode(self) -> Self:
        if self.config.mode is None:
            raise ValueError("config must name its mode, which says what size means")
        return self

    @property
    def evicts(self) -> bool:
        return self.preempts if self.overlay else takes_back(self.config)

    def foreign(self, what: str, names: Iterable[Any]) -> str | None:
        """A phrase on the first name that is neither this export's nor an earlier one's."""
        for name in map(str, filter(None, names)):
            if not re.match(rf"{self.prefix}-\d", name):
                return f"{what} {name[:63]}"
        return None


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
