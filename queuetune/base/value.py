"""The base of every validated value that users write or that is stored as JSON."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from queuetune.base.errors import InputError, explain_validation

_MOST_FIELDS = 1000


class Value(BaseModel):
    """Immutable and hashable. Unknown fields, NaN and infinity are refused."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_flood(cls, data: Any) -> Any:
        """Each unknown field would get an error of its own.

        A step in Python also lets other threads run while a large value is validated.
        """
        if isinstance(data, dict) and len(data) > _MOST_FIELDS:
            raise ValueError(f"{len(data):,} fields are given; remove those that are no setting")
        return data

    @classmethod
    def parse(cls, data: Any) -> Self:
        """Validate plain data, raising InputError."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise InputError(explain_validation(error)) from None

    def replace(self, **changes: Any) -> Self:
        """A validated copy with some fields changed."""
        return self.parse({**dict(self), **changes})


def is_none(value: object) -> bool:
    """For `exclude_if`, on a field that is written only when it is set."""
    return value is None
