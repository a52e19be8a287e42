"""The public names, signatures and options are a promise. Run this module to record additions."""

import dataclasses
import inspect
from pathlib import Path
from typing import Literal, get_args, get_origin

import typer
from pydantic import BaseModel

import queuetune
from queuetune.cli import build_app

HERE = Path(__file__).parent


def parameters(function):
    signature = inspect.signature(function)
    bare = [x.replace(annotation=x.empty) for x in signature.parameters.values()]
    return str(signature.replace(parameters=bare, return_annotation=signature.empty))


def python_api():
    lines = []
    for name in queuetune.__all__:
        member = getattr(queuetune, name)
        if not inspect.isclass(member):
            lines.append(name + parameters(member))
            continue
        if issubclass(member, BaseModel):
            for field, about in member.model_fields.items():
                default = about.get_default(call_default_factory=True)
                lines.append(f"{name}.{field}" + ("" if about.is_required() else f" = {default!r}"))
        elif dataclasses.is_dataclass(member):
            fields = [field.name for field in dataclasses.fields(member)]
            lines += [f"{name}.{field}" for field in fields if not field.startswith("_")]
        else:
            lines.append(name + (parameters(member) if "__init__" in vars(member) else ""))
        for attribute, value in vars(member).items():
            if attribute.startswith(("_", "model_")):
                continue
            if isinstance(value, property):
                lines.append(f"{name}.{attribute}")
            elif inspect.isfunction(value) or isinstance(value, classmethod):
                lines.append(f"{name}.{attribute}{parameters(getattr(member, attribute))}")
    return lines


def choices(hint):
    if get_origin(hint) is Literal:
        return list(get_args(hint))
    return [choice for part in get_args(hint) for choice in choices(part)]


def commands(app, prefix=""):
    """Each command's full name, its parsed form and its annotations."""
    parsed = typer.main.get_command(app).commands
    for command in app.registered_commands:
        yield prefix + command.name, parsed[command.name], command.callback.__annotations__
    for group in app.registered_groups:
        yield from commands(group.typer_instance, f"{group.name} ")


def command_line():
    lines = []
    for name, command, hints in commands(build_app()):
        lines.append(name)
        for option in command.params:
            words = [name, "/".join([*option.opts, *option.secondary_opts])]
            if allowed := choices(hints[option.name]):
                words.append("|".join(allowed))
            if option.required:
                words.append("(required)")
            elif option.default not in (None, False):
                words.append(f"= {option.default}")
            lines.append(" ".join(words))
    return lines


SNAPSHOTS = {"python_api.txt": python_api, "command_line.txt": command_line}


def test_the_python_api_is_as_recorded():
    assert python_api() == (HERE / "python_api.txt").read_text().splitlines()


def test_the_command_line_is_as_recorded():
    assert command_line() == (HERE / "command_line.txt").read_text().splitlines()


if __name__ == "__main__":
    for file, describe in SNAPSHOTS.items():
        (HERE / file).write_text("\n".join(describe()) + "\n")
