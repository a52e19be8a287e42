"""Lets commands share options: a dataclass parameter becomes one option for each field."""

import functools
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from inspect import Parameter, Signature, signature
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from queuetune.base.value import Value

Parsed = TypeVar("Parsed", bound="Value")


def given(group: Any) -> dict[str, Any]:
    """Without the options that were left out, whose defaults live in the library."""
    return {name: value for name, value in vars(group).items() if value is not None}


def parse_as(kind: type[Parsed], options: dict[str, Any]) -> Parsed:
    """An option that can be repeated is singular, where its field is plural."""
    return kind.parse({x if x in kind.model_fields else f"{x}s": options[x] for x in options})


def expand_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass parameter, and hand the command the dataclass.

    Groups that have an option in common get the same value, and the first one's help. A parameter
    of the command's own, before a group, takes that option away from it.
    """
    own = signature(command).parameters
    groups: dict[str, Any]
    groups = {name: x.annotation for name, x in own.items() if is_dataclass(x.annotation)}
    flat: dict[str, Parameter] = {}
    for name in own:
        members = signature(groups[name]).parameters.values() if name in groups else [own[name]]
        for member in members:
            flat.setdefault(member.name, member.replace(kind=member.KEYWORD_ONLY))
    for name, parameter in flat.items():
        if parameter.annotation is bool:
            # A switch is off by default, so it needs no --no- twin.
            switch = parameter.default
            switch.default = False
            switch.param_decls = switch.param_decls or [f"--{name.replace('_', '-')}"]

    @functools.wraps(command)
    def expanded(**values: Any) -> None:
        for name, group in groups.items():
            members = {x.name: None if x.name in own else values[x.name] for x in fields(group)}
            values[name] = group(**members)
        command(**{name: values[name] for name in own})

    expanded.__signature__ = Signature([*flat.values()])  # type: ignore[attr-defined]
    expanded.__annotations__ = {name: parameter.annotation for name, parameter in flat.items()}
    return expanded
