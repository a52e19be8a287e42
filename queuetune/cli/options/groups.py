"""Lets commands share options: a dataclass parameter becomes one option for each field."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Any


def expand_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass parameter, and hand the command the dataclass."""
    groups: dict[str, tuple[type, list[str]]] = {}
    flat: list[inspect.Parameter] = []
    for parameter in inspect.signature(command).parameters.values():
        group = parameter.annotation
        if isinstance(group, type) and is_dataclass(group):
            members = inspect.signature(group).parameters
            groups[parameter.name] = (group, list(members))
            # Groups that have an option in common get the same value.
            flat += [new for new in members.values() if new.name not in [old.name for old in flat]]
        else:
            flat.append(parameter)

    @functools.wraps(command)
    def expanded(**values: Any) -> None:
        grouped = {member for _, members in groups.values() for member in members}
        given = {name: value for name, value in values.items() if name not in grouped}
        for name, (group, members) in groups.items():
            given[name] = group(**{member: values[member] for member in members})
        command(**given)

    keywords = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in flat]
    expanded.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    expanded.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return expanded
