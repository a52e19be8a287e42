"""Finds what Volcano would quietly ignore or get wrong in a volcano-scheduler.conf."""

import difflib
from collections.abc import Collection, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

from queuetune.base.yaml_documents import YamlError
from queuetune.exporters.result import Finding, VolcanoCheck
from queuetune.exporters.volcano import arguments, known_names
from queuetune.exporters.volcano.arguments import Argument
from queuetune.exporters.volcano.conf import (
    Conf,
    Plugin,
    as_boolean,
    limited,
    line_of,
    maps_in,
    unwrap,
)
from queuetune.exporters.volcano.conflicts import check_conflicts

_EXPOSING_METRICS = (
    "The metrics block names a server that node load is read from. To expose the scheduler's "
    "own metrics, start it with --enable-metrics and --listen-address."
)
_REMARKS = {
    "EnabledClusterOrder": "That spelling was read only up to Volcano 1.15.0.",
    "path": _EXPOSING_METRICS,
}


def check_volcano(text: str) -> VolcanoCheck:
    """Check the text of a volcano-scheduler.conf, or of a ConfigMap or Helm values with one."""
    first_line = 0
    try:
        unwrapped = unwrap(text)
        first_line = unwrapped.first_line
        found = list(_check(Conf(unwrapped.text)))
    except YamlError as error:
        found = [Finding(line=error.line, rule="syntax", message=str(error))]
    placed = [finding.replace(line=finding.line + first_line) for finding in dict.fromkeys(found)]
    placed.sort(key=lambda finding: finding.line)
    return VolcanoCheck(
        findings=tuple(finding for finding in placed if finding.level == "error"),
        notices=tuple(finding for finding in placed if finding.level == "notice"),
    )


def _check(conf: Conf) -> Iterator[Finding]:
    root = conf.root
    if not root:
        message = "Expected a mapping with actions and tiers, its ConfigMap, or Helm values."
        yield Finding(line=1, rule="shape", message=message)
        return
    yield from _unknown_keys(root, known_names.TOP_KEYS, "unknown-key", "a top-level key")
    yield from _check_actions(conf)
    yield from _check_list(root, "tiers", "plugins", list)
    for tier in maps_in(root, "tiers"):
        yield from _unknown_keys(tier, ("plugins",), "unknown-key", "a key of a tier")
        yield from _check_list(tier, "plugins", "name", str)
    for plugin in conf.plugins:
        yield from _check_plugin(plugin)
    yield from _check_list(root, "configurations", "name", str)
    custom = any(plugin.name not in arguments.PLUGINS for plugin in conf.plugins)
    seen = []
    for entry in maps_in(root, "configurations"):
        yield from _check_action_settings(entry, custom=custom)
        if (name := entry.get("name")) in seen:
            message = "Volcano reads only the first entry of this name. Make the two one."
            yield Finding(line=line_of(entry, "name"), rule="repeated", message=message)
        seen.append(name)
    yield from _check_metrics(root)
    yield from check_conflicts(conf)


def _check_actions(conf: Conf) -> Iterator[Finding]:
    line = line_of(conf.root, "actions")
    if not conf.actions:
        message = 'actions must be one text, such as "enqueue, allocate, backfill".'
        yield Finding(line=line, rule="shape", message=message)
    for action in limited(conf.actions):
        if action not in arguments.ACTIONS:
            yield _unknown_action(line, action, "Volcano refuses the whole file")


def _check_action_settings(entry: dict[Any, Any], *, custom: bool) -> Iterator[Finding]:
    """A `custom` plugin may read an entry of any name."""
    yield from _unknown_keys(entry, ("name", "arguments"), "unknown-key", "a key of an action")
    name = entry.get("name")
    if not isinstance(name, str):
        return
    known = arguments.ACTIONS | arguments.PLUGIN_ENTRIES
    if name in known:
        yield from _check_arguments(entry, name, known[name])
    else:
        finding = _unknown_action(line_of(entry, "name"), name, "Volcano ignores its arguments")
        yield finding.replace(level="notice") if custom and not finding.spelling else finding


def _check_plugin(plugin: Plugin) -> Iterator[Finding]:
    entry, known = plugin.entry, arguments.PLUGINS
    keys = ("name", "arguments", *known_names.SWITCHES)
    yield from _unknown_keys(entry, keys, "unknown-switch", "a plugin switch")
    for switch in known_names.SWITCHES:
        if entry.get(switch) is not None and as_boolean(entry[switch]) is None:
            message = f"{switch} must be true or false, unquoted, or Volcano refuses the file."
            yield Finding(line=line_of(entry, switch), rule="shape", message=message)
    if plugin.name in known:
        yield from _check_arguments(entry, plugin.name, known[plugin.name])
        yield from _check_resource_weights(plugin)
    elif right := _nearest(plugin.name, known):
        message = f"{plugin.name!r} is not a plugin, so Volcano runs without it. Write {right}."
        yield Finding(line=plugin.line, rule="unknown-plugin", message=message, spelling=right)
    else:
        message = (
            f"{plugin.name[:80]!r} is not one of Volcano's own plugins, so its arguments are not "
            "checked. A scheduler that was not built with it runs without it."
        )
        yield Finding(line=plugin.line, rule="custom-plugin", message=message, level="notice")


def _check_arguments(
    entry: dict[Any, Any], owner: str, known: Mapping[str, Argument]
) -> Iterator[Finding]:
    given = entry.get("arguments")
    if isinstance(given, dict):
        yield from _unknown_keys(given, known, "unknown-argument", f"an argument of {owner}")
        yield from _check_values(given, known)
    elif given is not None:
        message = f"The arguments of {owner} must be a mapping of names to values."
        yield Finding(line=line_of(entry, "arguments"), rule="shape", message=message)


def _check_values(given: dict[Any, Any], known: Mapping[str, Argument]) -> Iterator[Finding]:
    for key, value in limited(given).items():
        name, line = str(key)[:200], line_of(given, key)
        argument = next((known[each] for each in known if fnmatchcase(name, each)), None)
        if argument is None:
            continue
        typed = argument.has_type(value)
        if typed and argument.inside:
            inside = argument.inside
            # The decoder that exits on a wrong type does not mind the case of a key.
            if not argument.fatal:
                yield from _unknown_keys(value, inside, "unknown-argument", f"a key of {name}")
            yield from _check_values(value, inside)
        elif not typed and argument.fatal and (value is not None or argument.kind == "text"):
            message = f"{name} must be {argument.wanted}, or Volcano's scheduler exits."
            yield Finding(line=line, rule="fatal", message=message)
        elif not typed or not argument.allows(value):
            message = f"{name} must be {argument.wanted}. Volcano drops this value for its default."
            yield Finding(line=line, rule="argument-value", message=message)


def _check_resource_weights(plugin: Plugin) -> Iterator[Finding]:
    """A resource's weight is read only if the list before it names the resource."""
    given = plugin.arguments
    for key in given:
        listing, dot, resource = str(key).partition("binpack.resources.")
        listing += "binpack.resources"
        listed = [name.strip() for name in str(given.get(listing)).split(",")]
        if dot and listing in arguments.PLUGINS[plugin.name] and resource not in listed:
            message = f"Volcano ignores this weight until {listing} lists {resource[:80]}. Add it."
            yield Finding(line=line_of(given, key), rule="unused-argument", message=message)


def _check_metrics(root: dict[Any, Any]) -> Iterator[Finding]:
    metrics, line = root.get("metrics"), line_of(root, "metrics")
    if metrics is None:
        return
    if not isinstance(metrics, dict):
        yield Finding(line=line, rule="shape", message="metrics must be a mapping.")
        return
    yield from _unknown_keys(metrics, arguments.METRICS, "unknown-key", "a key of metrics")
    yield from _check_values(metrics, arguments.METRICS)
    if metrics and "type" not in metrics:
        message = f"metrics has no type, so it does nothing. {_EXPOSING_METRICS}"
        yield Finding(line=line, rule="metrics-source", message=message)


def _check_list(parent: dict[Any, Any], key: str, needs: str, kind: type) -> Iterator[Finding]:
    items = parent.get(key)
    if items is not None and not (
        isinstance(items, list)
        and all(isinstance(item, dict) and isinstance(item.get(needs), kind) for item in items)
    ):
        message = f"{key} must be a list in which each entry has the key {needs}."
        yield Finding(line=line_of(parent, key), rule="shape", message=message)


def _unknown_keys(
    mapping: dict[Any, Any], known: Collection[str], rule: str, what: str
) -> Iterator[Finding]:
    for key in limited(mapping):
        name = key[:200] if isinstance(key, str) else type(key).__name__
        if any(fnmatchcase(name, pattern) for pattern in known):
            continue
        right = _nearest(name, known)
        parts = [f"{name!r} is not {what}, so Volcano ignores it.", _remedy(right, known)]
        message = " ".join([*parts, _REMARKS.get(name, "")]).strip()
        yield Finding(line=line_of(mapping, key), rule=rule, message=message, spelling=right)


def _unknown_action(line: int, name: str, effect: str) -> Finding:
    right = _nearest(name, arguments.ACTIONS)
    remedy = _remedy(right, arguments.ACTIONS)
    message = f"{name[:80]!r} is not an action, so {effect}. {remedy}"
    return Finding(line=line, rule="unknown-action", message=message, spelling=right)


def _remedy(right: str | None, known: Collection[str]) -> str:
    if right:
        return f"Write {right}."
    return f"Use one of: {', '.join(known)}." if known else "There are none, so remove it."


def _nearest(name: str, known: Collection[str]) -> str | None:
    """The name that was most likely meant, if one is close enough."""
    by_lower = {word.lower(): word for word in known}
    lower = name[:200].lower()
    # Such as `weight` for `binpack.weight`, or the other way round.
    prefixed = [word for word in by_lower if word.endswith(f".{lower}")]
    prefixed += [word for word in by_lower if lower.endswith(f".{word}")]
    close = difflib.get_close_matches(lower, by_lower, n=1, cutoff=0.8)
    if not close and len(prefixed) == 1:
        close = prefixed
    close = close or [word for word in by_lower if sorted(word) == sorted(lower)]
    return by_lower[close[0]] if close else None
