"""Edits a volcano-scheduler.conf line by line, so that all else stays exactly as it was.

ruamel.yaml's round trip will not do: it indents the whole file anew, and it hangs a comment on the
entry before it, so a plugin that moves takes its neighbour's comment along.
"""

import re
from typing import Any

from queuetune.base.errors import InputError
from queuetune.base.yaml_documents import dump_documents
from queuetune.exporters.volcano.conf import Conf, Plugin, line_of

_SCALAR = re.compile(r"""[^:]*:\s*("[^"]*"|'[^']*'|[^#]*?)\s*(?:#.*)?""")


class Editor:
    """Needs a file with well-formed `actions` and `tiers`, and at least one plugin."""

    def __init__(self, text: str) -> None:
        conf = Conf(text)
        _refuse_aliases(conf.root)
        if not _one_entry_a_line(conf):
            conf.root["actions"] = ", ".join(conf.actions)
            for node in _containers(conf):
                node.fa.set_block_style()
            text = dump_documents([conf.root])
        self.conf = Conf(text.removesuffix("\n") + "\n")

    def set_actions(self, actions: list[str]) -> None:
        if actions != self.conf.actions:
            self._set_value(self.conf.root, "actions", f'"{", ".join(actions)}"')

    def rename(self, name: str, new_name: str) -> None:
        self._set_value(self._plugin(name).entry, "name", new_name)

    def switch(self, name: str, switch: str, on: bool) -> None:
        """Does nothing if the plugin is not listed, or is already set so."""
        plugin = self.conf.plugin(name)
        if plugin is None or plugin.enabled(switch) == on:
            return
        value = str(on).lower()
        if switch in plugin.entry:
            self._set_value(plugin.entry, switch, value)
        else:
            indent = " " * plugin.entry.lc.key("name")[1]
            self._splice(plugin.line, plugin.line, [f"{indent}{switch}: {value}"])

    def require(self, name: str) -> None:
        """A plugin that is not listed goes to the end of the first tier."""
        if not self.conf.plugin(name):
            first = [each for each in self.conf.plugins if each.tier == self.conf.plugins[0].tier]
            self._insert([f"- name: {name}"], first[-1])

    def move(self, name: str, *, after: str) -> None:
        """The plugin takes its own comments with it. A tier that it leaves empty goes."""
        plugin = self._plugin(name)
        start, end, indent = self._extent(plugin.entry)
        moved = [re.sub(f"^ {{0,{indent}}}", "", line) for line in self.conf.lines[start:end]]
        tier = self.conf.root["tiers"][plugin.tier]
        if len(tier["plugins"]) == 1:
            opening = self._extent(tier)[0]
            moved[:0] = re.findall("#.*", "\n".join(self.conf.lines[opening:start]))
            start = opening
        self._splice(start, end, [])
        self._insert(moved, self._plugin(after))

    def _insert(self, lines: list[str], after: Plugin) -> None:
        _, end, indent = self._extent(after.entry)
        self._splice(end, end, [" " * indent + line if line else line for line in lines])

    def _extent(self, entry: Any) -> tuple[int, int, int]:
        """A list entry's lines, with the comments just above it, and the column of its dash."""
        lines, dash = self.conf.lines, entry.lc.line
        indent = _indent(lines[dash])
        start, end = dash, dash + 1
        while _is_comment(lines[start - 1]) and _indent(lines[start - 1]) <= indent:
            start -= 1
        for index in range(end, len(lines)):
            if lines[index].strip() and _indent(lines[index]) > indent:
                end = index + 1
            elif lines[index].strip() and not _is_comment(lines[index]):
                break
        return start, end, indent

    def _set_value(self, mapping: Any, key: str, value: str) -> None:
        index = line_of(mapping, key) - 1
        line = self.conf.lines[index]
        match = _SCALAR.fullmatch(line)
        assert match, "a key's line has a colon"
        self._splice(index, index + 1, [line[: match.start(1)] + value + line[match.end(1) :]])

    def _plugin(self, name: str) -> Plugin:
        plugin = self.conf.plugin(name)
        assert plugin, f"{name} is listed"
        return plugin

    def _splice(self, start: int, end: int, lines: list[str]) -> None:
        self.conf = Conf("\n".join([*self.conf.lines[:start], *lines, *self.conf.lines[end:]]))


def _containers(conf: Conf) -> list[Any]:
    tiers = conf.root["tiers"]
    lists = [tier["plugins"] for tier in tiers]
    return [conf.root, tiers, *tiers, *lists, *(plugin.entry for plugin in conf.plugins)]


def _one_entry_a_line(conf: Conf) -> bool:
    """Whether the file has the usual layout, which can be edited without rewriting it."""
    if any(node.fa.flow_style() for node in _containers(conf) if node):
        return False
    entries: list[Any] = [*conf.root["tiers"], *(plugin.entry for plugin in conf.plugins)]
    written = _SCALAR.fullmatch(conf.lines[line_of(conf.root, "actions") - 1])
    return (
        written is not None
        and written[1].strip("\"'") == conf.root["actions"]
        and all(conf.lines[entry.lc.line].lstrip().startswith("- ") for entry in entries)
        and all(
            entry.lc.value(key)[0] == entry.lc.key(key)[0]
            for entry in entries
            for key, value in entry.items()
            if isinstance(value, str | bool)
        )
    )


def _refuse_aliases(node: Any) -> None:
    if isinstance(node, dict | list):
        if getattr(node, "anchor").value:  # noqa: B009
            raise InputError(
                "The scheduler configuration uses YAML anchors, so one edit could change "
                "several plugins. Write each entry out in full."
            )
        for child in node.values() if isinstance(node, dict) else node:
            _refuse_aliases(child)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" "))


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith("#")
