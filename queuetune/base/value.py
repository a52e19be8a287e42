"""The base of every validated value that users write or that is stored as JSON."""

import ast
import inspect
import textwrap
from functools import cache
from itertools import pairwise
from typing import Any, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    GetCoreSchemaHandler,
    GetJsonSchemaHandler,
    ValidationError,
    model_validator,
)
from pydantic_core import CoreSchema

from queuetune.base.errors import InputError, explain_validation

_MOST_FIELDS = 1000
_COLLECTIONS = ("list", "tuple", "dict", "set", "frozenset")
_INNER = ("schema", "items_schema", "values_schema", "choices", "steps")


def _stop_at_first_bad_item(schema: Any, model: type) -> None:
    """In the model's own collections. A million errors take many seconds, with the GIL held."""
    if isinstance(schema, list | tuple):
        for part in schema:
            _stop_at_first_bad_item(part, model)
    elif isinstance(schema, dict) and schema.get("cls", model) is model:
        if schema.get("type") in _COLLECTIONS:
            schema["fail_fast"] = True
        if "fields" in schema:
            _stop_at_first_bad_item(list(schema["fields"].values()), model)
        _stop_at_first_bad_item([schema.get(key) for key in _INNER], model)


@cache
def _field_docstrings(model: type) -> dict[str, str]:
    try:
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(model))).body
    except OSError:
        return {}  # A class that was made at run time has no source.
    assert isinstance(definition, ast.ClassDef)
    found = {}
    for pair in pairwise(definition.body):
        match pair:
            case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                found[name] = inspect.cleandoc(text)
    return found


class Value(BaseModel):
    """Immutable and hashable. Unknown fields, NaN and infinity are refused."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        schema = handler(source)
        if not cls.__pydantic_complete__:
            _stop_at_first_bad_item(handler.resolve_ref_schema(schema), cls)
        return schema

    @classmethod
    def __get_pydantic_json_schema__(
        cls, schema: CoreSchema, handler: GetJsonSchemaHandler
    ) -> dict[str, Any]:
        """Fields' docstrings are read only here: pydantic's own option slows every start."""
        described = handler(schema)
        properties = handler.resolve_ref_schema(described).get("properties", {})
        for owner in cls.__mro__[: cls.__mro__.index(Value)]:
            for name, text in _field_docstrings(owner).items():
                if field := cls.model_fields.get(name):
                    properties.get(field.alias or name, {}).setdefault("description", text)
        return described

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
        return self.parse({name: getattr(self, name) for name in type(self).model_fields} | changes)


def is_none(value: object) -> bool:
    """For `exclude_if`, on a field that is written only when it is set."""
    return value is None


def is_empty(value: object) -> bool:
    """The same, on a field whose default is 0, false or an empty collection."""
    return not value
