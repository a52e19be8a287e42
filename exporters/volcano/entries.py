"""Checks each name and shape in a volcano-scheduler.conf on its own."""

import difflib
from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase
from typing import Any

from queuetune.exporters.result import Finding
from queuetune.exporters.volcano import known_names
from queuetune.exporters.volcano.conf import Conf, Plugin, as_boolean, limited, line_of, maps_in

_EXPOSING_METRICS = (
    "The metrics block names a server that node load is read from. To expose the scheduler's "
    "own metrics, start it with --enable-metrics and --listen-address."
)
_REMARKS = {
    "EnabledClusterOrder": "That spelling was read only up to Volcano 1.15.0.",
    "path": _EXPOSING_METRICS,
}


def check_entries(conf: Conf) -> Iterator[Finding]:
    root = conf.root
    if not root:
        message = "Expected a mapping with the keys actions and tiers, or its ConfigMap."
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
    for entry in maps_in(root, "configurations"):
        yield from _check_action_settings(entry)
    yield from _check_metrics(root)


def _check_actions(conf: Conf) -> Iterator[Finding]:
    line = line_of(conf.root, "actions")
    if not conf.actions:
        message = 'actions must be one text, such as "enqueue, allocate, backfill".'
        yield Finding(line=line, rule="shape", message=message)
    for action in limited(conf.actions):
        if action not in known_names.ACTION_ARGUMENTS:
            yield _unknown_action(line, action, "Volcano refuses the whole file")


def _check_action_settings(entry: dict[Any, Any]) -> Iterator[Finding]:
    yield from _unknown_keys(entry, ("name", "arguments"), "unknown-key", "a key of an action")
    name = entry.get("name")
    if not isinstance(name, str):
        return
    if name in known_names.ACTION_ARGUMENTS:
        yield from _check_arguments(entry, name, known_names.ACTION_ARGUMENTS[name])
    else:
        yield _unknown_action(line_of(entry, "name"), name, "Volcano ignores its arguments")


def _check_plugin(plugin: Plugin) -> Iterator[Finding]:
    entry, known = plugin.entry, known_names.PLUGIN_ARGUMENTS
    keys = ("name", "arguments", *known_names.SWITCHES)
    yield from _unknown_keys(entry, keys, "unknown-switch", "a plugin switch")
    for switch in known_names.SWITCHES:
        if entry.get(switch) is not None and as_boolean(entry[switch]) is None:
            message = f"{switch} must be true or false, unquoted, or Volcano refuses the file."
            yield Finding(line=line_of(entry, switch), rule="shape", message=message)
    if plugin.name in known:
        yield from _check_arguments(entry, plugin.name, known[plugin.name])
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
    entry: dict[Any, Any], owner: str, known: tuple[str, ...]
) -> Iterator[Finding]:
    arguments = entry.get("arguments")
    if isinstance(arguments, dict):
        yield from _unknown_keys(arguments, known, "unknown-argument", f"an argument of {owner}")
    elif arguments is not None:
        message = f"The arguments of {owner} must be a mapping of names to values."
        yield Finding(line=line_of(entry, "arguments"), rule="shape", message=message)


def _check_metrics(root: dict[Any, Any]) -> Iterator[Finding]:
    metrics, line = root.get("metrics"), line_of(root, "metrics")
    if metrics is None:
        return
    if not isinstance(metrics, dict):
        yield Finding(line=line, rule="shape", message="metrics must be a mapping.")
        return
    yield from _unknown_keys(metrics, known_names.METRICS_KEYS, "unknown-key", "a key of metrics")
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
    mapping: dict[Any, Any], known: tuple[str, ...], rule: str, what: str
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
    right = _nearest(name, known_names.ACTION_ARGUMENTS)
    remedy = _remedy(right, known_names.ACTION_ARGUMENTS)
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
