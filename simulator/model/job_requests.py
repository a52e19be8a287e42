"""The table of a job's fields, for the pydantic models of live jobs.

A request, a stored live job or a scheduler's report derives from `Asked`, and so has every field
that the table marks `asked`, with its range and meaning. It declares any other field of the table
as in `priority: float | None = checked("priority")`. `workload_asking` and `asked_in` carry the
asked fields to a workload and back, so no caller lists them.
"""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field, create_model

from queuetune.base.value import Value
from queuetune.simulator.model.job_fields import FIELDS
from queuetune.simulator.model.workload import Workload

MAX_LABEL = 200
# Neither PostgreSQL nor a command line can hold NUL.
NO_NUL = r"^[^\x00]*$"
Label = Annotated[str, Field(max_length=MAX_LABEL, pattern=NO_NUL)]

ASKED = tuple(name for name, field in FIELDS.items() if field.asked)


def checked(name: str) -> Any:
    """A pydantic field with the row's range and meaning. Unknown is "" for text, and else None."""
    field = FIELDS[name]
    meaning = field.meaning or None
    if field.kind == "text":
        return Field("", max_length=MAX_LABEL, pattern=NO_NUL, description=meaning)
    low, high = field.range
    return Field(... if field.required else None, ge=low, le=high, description=meaning)


if TYPE_CHECKING:

    class Asked(Value):
        def __getattr__(self, name: str) -> Any: ...

else:
    _TYPES = {"text": str, "count": int | None}
    Asked = create_model(
        "Asked",
        __base__=Value,
        **{name: (_TYPES.get(FIELDS[name].kind, float | None), checked(name)) for name in ASKED},
    )


def workload_asking(jobs: Sequence[Asked], **columns: Any) -> Workload:
    """The jobs' `gpus` and asked fields, and these further arguments of `from_columns`."""
    asked = {name: [getattr(job, name) for job in jobs] for name in ("gpus", *ASKED)}
    return Workload.from_columns(**{**asked, **columns})


def asked_in(workload: Workload, row: int, *more: str) -> dict[str, Any]:
    """One job's `gpus`, its asked fields and any `more`, as a model takes them."""
    return {name: _plain(getattr(workload, name)[row]) for name in ("gpus", *ASKED, *more)}


def _plain(cell: Any) -> Any:
    if isinstance(cell, str):
        return cell[:MAX_LABEL]
    return None if math.isnan(cell) else float(cell)
