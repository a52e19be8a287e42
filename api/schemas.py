"""Shapes that several routes share."""

from typing import Annotated, Any, Literal, TypeVar

from fastapi import Body
from pydantic import BaseModel, Field

from queuetune.base.value import Value
from queuetune.simulator.model.names import MAX_GPUS
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.site import Site
from queuetune.storage.records import MAX_NAME

MAX_ID = 2**31 - 1
StoredId = Annotated[int, Field(ge=1, le=MAX_ID)]
Name = Annotated[str, Field(max_length=MAX_NAME)]

Part = TypeVar("Part", bound=Value)


class SettingsRequest(Settings):
    """Settings as a request gives them. `usecases.settings.settings_for` completes them."""

    gpus: int | None = Field(default=None, ge=1, le=MAX_GPUS)  # type: ignore[assignment]
    """The size of the cluster. With a site it may be left out."""
    site: Site | Literal["fit", "none"] | None = None  # type: ignore[assignment]
    """The cluster as it runs today; `fit` to fit one to the workload's recorded starts; or `none`
    for one pool. Left out, a study fits one to a gang history with starts, unless it has a
    `target`."""

    def given_settings(self) -> dict[str, Any]:
        names = self.model_fields_set & Settings.model_fields.keys()
        return {name: value for name in names if (value := getattr(self, name)) is not None}


def examples(bodies: dict[str, Any]) -> Any:
    """Marks a parameter as the body, with these examples by their titles for OpenAPI."""
    return Body(openapi_examples={title: {"value": body} for title, body in bodies.items()})


def part_of(request: BaseModel, kind: type[Part]) -> Part:
    """A request is flat, like a command's options. This picks out the fields of one value."""
    given = request.model_fields_set & kind.model_fields.keys()
    return kind.parse({name: getattr(request, name) for name in given})
