"""The base of every validated value that users write or that is stored as JSON."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from queuetune.base.errors import InputError, explain_validation


class Value(BaseModel):
    """Immutable and hashable. Unknown fields, NaN and infinity are refused."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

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
