"""Looks a documented name up in today's Python API, commands, routes, files and variables.

Each lookup yields the names that are gone.
"""

import inspect
import re
import typing
from functools import cache, cached_property
from pathlib import Path

from typer.main import get_command

import queuetune
from queuetune.api.settings import ServerSettings
from queuetune.cli import build_app


def split(word):
    """`a.b=x|y` is the path a, b with the values x and y."""
    path, _, values = word.partition("=")
    return path.split("."), values.split("|") if values else []


def gone_from_python(call, takes, gives):
    name, bracket, shown = call.rstrip(")").partition("(")
    found = queuetune
    for part in name.split("."):
        if not hasattr(found, part):
            yield part
            return
        found = getattr(found, part)
    if not bracket:
        return
    signature = inspect.signature(found)
    kept = [word for word in takes if _binds(signature.bind_partial, **{word: None})]
    yield from (word for word in takes if word not in kept)
    if not _binds(signature.bind, *re.findall(r"\w+", shown), **dict.fromkeys(kept)):
        yield name
    for word in gives:
        yield from _follow(split(word)[0], [_result(found)], _attribute_types)[0]


def _binds(bind, /, *arguments, **keywords):
    try:
        bind(*arguments, **keywords)
    except TypeError:
        return False
    return True


def _result(function):
    return typing.get_type_hints(function).get("return")


def _attribute_types(hint, name):
    """A list, a dict or a union stands for what it holds."""
    if parts := typing.get_args(hint):
        return [found for part in parts for found in _attribute_types(part, name)]
    if not inspect.isclass(hint):
        return []
    if name in getattr(hint, "model_fields", ()):
        return [hint.model_fields[name].annotation]
    member = inspect.getattr_static(hint, name, None)
    if isinstance(member, property | cached_property):
        return [_result(getattr(member, "fget", None) or member.func)]
    if inspect.isfunction(member):
        return [_result(member)]
    hints = typing.get_type_hints(hint) if not hasattr(hint, "model_fields") else {}
    return [hints[name]] if name in hints else []


def _follow(path, holders, step):
    """The first name of the path that is gone, if any, and what the path leads to."""
    for name in path:
        holders = [found for holder in holders for found in step(holder, name)]
        if not holders:
            return [name], []
    return [], holders


@cache
def _commands():
    return get_command(build_app())


def gone_from_commands(usage, flags):
    command, words = _commands(), usage.split()
    name = " ".join(word for word in words if not word.isupper())
    for word in name.split():
        command = getattr(command, "commands", {}).get(word)
        if command is None:
            yield name
            return
    options = {flag: one for one in command.params for flag in (*one.opts, *one.secondary_opts)}
    arguments = [one for one in command.params if one.param_type_name == "argument"]
    given = sum(word.isupper() for word in words)
    too_many = given > len(arguments) and all(one.nargs == 1 for one in arguments)
    if too_many or given < sum(one.required for one in arguments):
        yield name
    for word in flags:
        (flag,), values = split(word)
        if flag not in options:
            yield flag
        elif choices := options[flag].type_descriptor.choices:
            yield from (value for value in values if value not in choices)


def gone_from_routes(document, route, takes, gives):
    method, address = route.lower().split()
    paths = {_without_names(path): found for path, found in document["paths"].items()}
    operation = paths.get(_without_names(address), {}).get(method)
    if operation is None:
        yield re.findall(r"/([\w.-]+)", address)[-1]
        return
    in_address = {x["name"]: x["schema"] for x in operation.get("parameters", ())}
    requests = [{"properties": in_address}, *_bodies(operation.get("requestBody", {}))]
    answers = [x for status, x in operation["responses"].items() if status.startswith("2")]
    yield from _gone_from_schemas(document, requests, takes)
    yield from _gone_from_schemas(document, [x for one in answers for x in _bodies(one)], gives)


def _without_names(path):
    return re.sub(r"\{\w+\}", "{}", path)


def _bodies(message):
    return [body["schema"] for body in message.get("content", {}).values() if "schema" in body]


def gone_from_file(model, fields):
    schema = getattr(queuetune, model).model_json_schema()
    return _gone_from_schemas(schema, [schema], fields)


def _gone_from_schemas(document, schemas, words):
    def shapes(schema):
        """A reference, a union, a list or a mapping by name stands for what it holds."""
        if "$ref" in schema:
            target = document
            for step in schema["$ref"].split("/")[1:]:
                target = target[step]
            return shapes(target)
        held = [schema.get("items"), schema.get("additionalProperties")]
        held += [*schema.get("anyOf", ()), *schema.get("oneOf", ())]
        return [x for part in held if isinstance(part, dict) for x in shapes(part)] or [schema]

    def fields(schema, name):
        return [x["properties"][name] for x in shapes(schema) if name in x.get("properties", ())]

    def allows(shape, value):
        listed = shape.get("enum", [shape.get("const", value)])
        return shape.get("type") == "string" and value in listed

    for word in words:
        path, values = split(word)
        gone, found = _follow(path, schemas, fields)
        kinds = [shape for schema in found for shape in shapes(schema)]
        yield from gone or (x for x in values if not any(allows(kind, x) for kind in kinds))


def gone_from_metrics(names):
    jobs = queuetune.Workload.from_columns(range(40), [1] * 40, duration=[3] * 40, user=["a"] * 40)
    settings, config = queuetune.Settings(gpus=2), queuetune.Config(queues=[{"weight": 1}])
    for name in names:
        try:
            simulation = queuetune.simulate(jobs, settings, config, metrics=[name])
        except queuetune.InputError:
            yield name
        else:
            yield from {name} - set(simulation.metrics)


def gone_from_variables(names):
    """The server's are its settings. Every other is named by the code that reads or sets it."""
    prefix, package = ServerSettings.model_config["env_prefix"], Path(queuetune.__file__).parent
    known = {f"{prefix}{name}".upper() for name in ServerSettings.model_fields}
    for folder in package.iterdir():
        for file in folder.rglob("*.py"):
            known |= set(re.findall(r'"(QUEUETUNE_\w+)"', file.read_text()))
    return (name for name in names if name not in known)
