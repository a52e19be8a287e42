"""A parsed volcano-scheduler.conf, whose every part knows its line."""

from collections.abc import Sized
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from ruamel.yaml.scalarbool import ScalarBoolean
from ruamel.yaml.scalarstring import ScalarString

from queuetune.base.errors import InputError, LimitError
from queuetune.base.yaml_documents import load_documents
from queuetune.exporters.options import MAX_CONF_CHARACTERS
from queuetune.exporters.volcano.known_names import OFF_BY_DEFAULT, VICTIM_PLUGINS

CONF_KEY = "volcano-scheduler.conf"
HELM_KEY = "scheduler_config_override"
MAX_ENTRIES = 100
Entries = TypeVar("Entries", bound=Sized)
# Volcano reads YAML 1.1.
_BOOLEAN_WORDS = {"y": True, "yes": True, "on": True, "n": False, "no": False, "off": False}


@dataclass(frozen=True)
class Plugin:
    tier: int
    entry: Any

    @property
    def name(self) -> str:
        return str(self.entry["name"])

    @property
    def line(self) -> int:
        return line_of(self.entry, "name")

    @property
    def arguments(self) -> dict[Any, Any]:
        given = self.entry.get("arguments")
        return limited(given) if isinstance(given, dict) else {}

    def enabled(self, switch: str) -> bool:
        value = as_boolean(self.entry.get(switch))
        return switch not in OFF_BY_DEFAULT if value is None else value

    @property
    def picks_victims(self) -> bool:
        hierarchical = self.name == "drf" and self.enabled("enableHierarchy")
        return (self.name in VICTIM_PLUGINS or hierarchical) and self.enabled("enableReclaimable")


class Conf:
    """Parts of the wrong shape are left out here, and reported by the check."""

    def __init__(self, text: str) -> None:
        self.text, self.lines = text, text.split("\n")
        documents = load_documents(text)
        self.root: Any = documents[0] if documents and isinstance(documents[0], dict) else {}

    @cached_property
    def actions(self) -> list[str]:
        actions = self.root.get("actions")
        return [name.strip() for name in actions.split(",")] if isinstance(actions, str) else []

    @cached_property
    def plugins(self) -> list[Plugin]:
        plugins = [
            Plugin(number, entry)
            for number, tier in enumerate(maps_in(self.root, "tiers"))
            for entry in maps_in(tier, "plugins")
            if isinstance(entry.get("name"), str)
        ]
        return limited(plugins)

    def plugin(self, name: str) -> Plugin | None:
        return next((plugin for plugin in self.plugins if plugin.name == name), None)


@dataclass(frozen=True)
class Unwrapped:
    text: str
    first_line: int = 0
    """How many lines of the file come before the text."""
    metadata: dict[str, Any] | None = None
    """Of the ConfigMap that held the text, if one did."""
    helm: bool = False


def unwrap(text: str) -> Unwrapped:
    """The scheduler's configuration, from a file that is it, its ConfigMap or Helm values."""
    if len(text) > MAX_CONF_CHARACTERS:
        raise LimitError(
            f"A scheduler configuration may have {MAX_CONF_CHARACTERS:,} characters. "
            f"Give the file {CONF_KEY}, or its ConfigMap alone."
        )
    text = text.removeprefix("\ufeff").replace("\r\n", "\n")
    for document in load_documents(text):
        if isinstance(document, dict):
            for each in [document, *maps_in(document, "items")]:
                if found := _inside(each):
                    return found
    return Unwrapped(text)


def _inside(document: dict[Any, Any]) -> Unwrapped | None:
    data, metadata = document.get("data"), document.get("metadata")
    if isinstance(data, dict) and isinstance(data.get(CONF_KEY), str):
        known = metadata if isinstance(metadata, dict) else None
        return Unwrapped(str(data[CONF_KEY]), line_of(data, CONF_KEY), known)
    # The values of Volcano's Helm chart, or of a chart that includes it.
    for values in (document, *document.values()):
        custom = values.get("custom") if isinstance(values, dict) else None
        if isinstance(custom, dict) and isinstance(override := custom.get(HELM_KEY), str):
            return Unwrapped(str(override), line_of(custom, HELM_KEY), helm=True)
    if document.keys() & {"basic", "custom"} and not document.keys() & {"actions", "tiers"}:
        raise InputError(
            f"These Helm values set no custom.{HELM_KEY}, so the chart's own configuration "
            "applies. Give the scheduler's ConfigMap instead."
        )
    return None


def maps_in(parent: dict[Any, Any], key: str) -> list[dict[Any, Any]]:
    items = parent.get(key)
    items = limited(items) if isinstance(items, list) else []
    return [item for item in items if isinstance(item, dict)]


def limited(entries: Entries) -> Entries:
    """Aliases let a short file stand for a huge one."""
    if len(entries) > MAX_ENTRIES:
        raise LimitError(
            f"A list in the scheduler configuration has over {MAX_ENTRIES} entries, which is "
            "more than Volcano has names for. Remove those that repeat."
        )
    return entries


def line_of(mapping: Any, key: Any) -> int:
    """Counted from 1. A key that came through a merge has the line of its mapping."""
    position = (mapping.lc.data or {}).get(key)
    return int(position[0] if position else mapping.lc.line) + 1


def as_boolean(value: Any) -> bool | None:
    if isinstance(value, bool | ScalarBoolean):
        return bool(value)
    if isinstance(value, str) and not isinstance(value, ScalarString):
        return _BOOLEAN_WORDS.get(value.lower())
    return None
