"""What the Kueue and Volcano readers share: the objects from `kubectl get`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeVar

from queuetune.base.errors import InputError
from queuetune.base.stopping import current_stop
from queuetune.base.words import quoted
from queuetune.base.yaml_data import read_data, typed
from queuetune.simulator.model.sites.bounds import roots_of
from queuetune.traces.files.content import Source, open_content
from queuetune.traces.files.read_log import ReadLog
from queuetune.traces.files.yaml_file import yaml_text
from queuetune.traces.formats.kubernetes.accelerators import TYPE_LABEL, GpuCounter, model_of
from queuetune.traces.sites.left_out import LeftOut
from queuetune.traces.tables.json_records import JsonRecords, Node

MAX_DUMP_BYTES = 2**28
MAX_YAML_BYTES = 2**25
"""YAML is read far more slowly than JSON."""
_NAMES = {
    *("name", "namespace", "cohort", "cohortName", "parent", "parentName", "clusterQueue"),
    *("labels", "nodeLabels", "key"),
}
_NAMELESS = ("Configuration", "ConfigMap", "tiers")
_Choice = TypeVar("_Choice")
Known = Mapping[str, "Known"]
"""Settings by name, each with those within it. With none within, all that it holds is known."""


def known(names: str, **inner: Known) -> Known:
    return {name: {} for name in names.split()} | inner


class Objects:
    """The objects of some kinds. Of two copies of one, the later stands."""

    def __init__(
        self, sources: Iterable[Source], kinds: Sequence[str], gpu_resources: Sequence[str] = ()
    ) -> None:
        self._kinds = {kind.lower(): kind for kind in kinds}
        self._by_kind: dict[str, dict[str, Node]] = defaultdict(dict)
        self.left_out = LeftOut(most_names=6)
        self.leave_out = self.left_out.note
        self._is_gpu = GpuCounter(ReadLog(), gpu_resources).is_gpu
        for source in sources:
            with _blaming("The dump" if hasattr(source, "read") else str(source)):
                for item in _items(source):
                    self._add(item)

    def of(self, kind: str) -> Iterator[Node]:
        stop = current_stop()
        for item in self._by_kind[kind].values():
            stop.check()
            yield item

    def embedded(self, key: str) -> list[Node]:
        """The last YAML file of this name that a ConfigMap holds, if there is one."""
        with _blaming(key):
            for each in reversed(list(self.of("ConfigMap"))):
                if isinstance(text := each["data"][key].value, str) and (file := _documents(text)):
                    return [Node(file[0], 1, key, "file")]
        return []

    def parents(self, kind: str) -> dict[str, str]:
        """Of each object that has one. A circle, or a tree that is too deep, is refused."""
        named = {name_of(x): x["spec"]["parentName"] or x["spec"]["parent"] for x in self.of(kind)}
        parents = {name: parent.text() for name, parent in named.items() if parent.text()}
        try:
            roots_of(parents)
        except InputError as error:
            raise InputError(f"{kind} {error}.") from None
        return parents

    def gpu_resource(self, names: Iterable[str]) -> str | None:
        """The one of these resources that is counted: whole GPUs, if they are among them."""
        gpus = sorted(filter(self._is_gpu, names), key=lambda name: not name.endswith("/gpu"))
        for other in gpus[1:]:
            self.leave_out("Where several kinds of GPU stand together, {} is not counted.", other)
        return next(iter(gpus), None)

    def gpu_kinds(self, amounts: Node) -> dict[str, str]:
        """By model, the resource that is counted. Those that name no model have an empty key."""
        by_model = defaultdict(list)
        for name in filter(self._is_gpu, amounts.names()):
            by_model[model_of(name)].append(name)
        return {
            model: self.gpu_resource([x for x in names if amounts[x].text() != "0"] or names) or ""
            for model, names in by_model.items()
        }

    def is_gpu(self, resource: str) -> bool:
        return self._is_gpu(resource)

    def leave_out_unknown(self, owner: str, part: Node, settings: Known, path: str = "") -> None:
        """Name each setting that is given, and neither modelled nor known to be harmless."""
        for each in part.each() if isinstance(part.value, list) else [part]:
            for name in each.names():
                if name not in settings and each[name].value not in (None, "", [], {}):
                    self.leave_out(f"Other settings of {owner}: {{}}.", f"{path}{name}"[:200])
                elif inner := settings.get(name):
                    self.leave_out_unknown(owner, each[name], inner, f"{path}{name}.")

    def priority_classes(self, *kinds: str) -> list[dict[str, Any]]:
        values = {}
        for each in (each for kind in kinds for each in self.of(kind)):
            if not name_of(each).startswith("system-") and not is_ours(each):
                values[name_of(each)] = each["value"].number(0, low=-(2**31))
            if each["globalDefault"].value is True and each["value"].value:
                self.leave_out(
                    "The default PriorityClass {}: a job whose history gives no priority has 0.",
                    name_of(each),
                )
        return [{"name": name, "value": value} for name, value in values.items()]

    def _add(self, item: Node) -> None:
        current_stop().check()
        if not isinstance(item.value, dict):
            return
        # A scheduler's own configuration file is no object, and has no kind.
        written = item["kind"].word() or ("tiers" if "tiers" in item.value else "")
        if written.endswith("list"):
            for each in item["items"].each():
                if isinstance(each.value, dict):
                    listed = {"kind": written.removesuffix("list"), **each.value}
                    self._add(Node(listed, item.place))
        elif kind := self._kinds.get(written):
            if kind not in _NAMELESS and not name_of(item):
                raise InputError(f"A {kind} has no metadata.name. Give it one, or remove it.")
            if item["kind"]:
                item = Node(item.value | {"kind": kind}, item.place)
            namespace = item["metadata"]["namespace"].text()
            self._by_kind[kind][f"{namespace}/{name_of(item)}"] = item
        elif not written and item["spec"]:
            self.leave_out("Objects that name no kind are left out: {}.", name_of(item) or "one")


def name_of(item: Node) -> str:
    return item["metadata"]["name"].text()


def is_ours(item: Node) -> bool:
    """Whether one of our exports created it."""
    return bool(item["metadata"]["labels"]["queuetune/prefix"])


def type_keys(labels: Iterable[str]) -> list[str]:
    """The labels that name a GPU's model."""
    return sorted(key for key in labels if TYPE_LABEL.search(key))


def choice(setting: Node, meanings: dict[str, _Choice]) -> _Choice:
    """What a setting means. The first meaning is its default."""
    written = setting.text() or next(iter(meanings))
    if written not in meanings:
        raise InputError(
            f"{setting.name} is {quoted(written)}. It must be one of {', '.join(meanings)}."
        )
    return meanings[written]


def reading(item: Node) -> AbstractContextManager[None]:
    """Name the object in any error."""
    return _blaming(f"{item['kind'].text()} {quoted(name_of(item))}")


@contextmanager
def _blaming(culprit: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        problem = re.sub(r"^(Record|File) \d+: | Mend or remove that \w+\.$", "", str(error))
        error.args = (f"{culprit}: {problem}",)
        raise


def _items(source: Source) -> Iterator[Node]:
    # A folder of dumps often holds the history too.
    if str(source).lower().endswith(".csv"):
        return
    with open_content(source, MAX_DUMP_BYTES) as content:
        if content.kind == "json":
            yield from JsonRecords(content)
            return
        if content.binary().seek(0, 2) > MAX_YAML_BYTES:
            raise InputError(
                f"YAML is read up to {MAX_YAML_BYTES >> 20} MiB. Dump the objects with -o json."
            )
        documents = _documents(yaml_text(content))
        yield from (Node(each, place) for place, each in enumerate(documents, 1))


def _documents(text: str) -> list[Any]:
    return [typed(document, _NAMES) for document in read_data(text)]
