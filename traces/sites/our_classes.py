"""Our own queues on Kueue or Volcano, from the priority classes that an overlay has created."""

import math
import re
from collections import defaultdict
from contextlib import suppress
from typing import Any

from queuetune.base.errors import InputError
from queuetune.simulator.model.sites.installed import PREFIX, Installed
from queuetune.traces.sites.kubernetes_objects import Objects, is_ours, name_of
from queuetune.traces.sites.our_queues import installed_from, mark_in
from queuetune.traces.tables.json_records import Node

_BOUNDS = ("max_size", "max_time", "max_gpus", "min_scaling")
_SECONDS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86_400}
_NUMBER = r"(\d[\d,]{0,30}(?:\.\d{1,20})?)"


def installed_classes(objects: Objects, kind: str) -> Installed | None:
    """Those of the latest export. An earlier one's classes stay for the jobs that have them."""
    exports: defaultdict[tuple[str, ...], list[Node]] = defaultdict(list)
    for item in filter(is_ours, objects.of(kind)):
        labels = item["metadata"]["labels"]
        export = labels["queuetune/export"].text() or _note(item, "source").text()
        exports[labels["queuetune/prefix"].text(), export].append(item)
    if not exports:
        return None
    (prefix, _), items = max(exports.items(), key=lambda export: max(map(_since, export[1])))
    # In the order of their numbers, and of two with one number the later.
    numbered = {
        name_of(item)[len(prefix) + 1 :].partition("-")[0]: item
        for item in sorted(items, key=_since)
    }
    queues: dict[str, dict[str, Any]] = {}
    with suppress(InputError):
        for index, number in enumerate(sorted(numbered)):
            item = numbered[number]
            if number.lstrip("0") != str(index).lstrip("0"):
                break
            value, bounds = item["value"].number(0, low=-(2**31)), _bounds(item)
            # In release 0.2.0 the value was the points.
            points = _note(item, "points").number(value)
            queues[name_of(item)] = {"points": points, "value": value, **bounds}
            if not bounds:
                mark = _note(item, "point").text() or mark_in(_note(item, "source").text())
                return installed_from(queues, prefix, mark=mark, since=_since(item) or None)
    objects.leave_out(
        "queuetune's priority classes are incomplete or edited, so its queues are left out. Run "
        "their install.sh again, or give --installed POINT."
    )
    return Installed(prefix=prefix) if re.fullmatch(PREFIX, prefix) else None


def _note(item: Node, name: str) -> Node:
    return item["metadata"]["annotations"][f"queuetune/{name}"]


def _since(item: Node) -> float:
    moment = (_note(item, "since") or item["metadata"]["creationTimestamp"]).instant()
    return 0 if math.isnan(moment) else moment


def _bounds(item: Node) -> dict[str, float]:
    if item["metadata"]["labels"]["queuetune/export"]:
        return {name: _note(item, name).number() for name in _BOUNDS if _note(item, name)}
    # Release 0.2.0 gave them only in words, to three digits.
    words, bounds = _note(item, "takes").text(), {}
    if size := re.search(rf"up to {_NUMBER} GPU-({'|'.join(_SECONDS)})", words):
        bounds["max_size"] = float(size[1].replace(",", "")) * _SECONDS[size[2]]
    if width := re.search(rf"at most {_NUMBER} GPUs? wide", words):
        bounds["max_gpus"] = float(width[1].replace(",", ""))
    if scaling := re.search(rf"scaling at {_NUMBER}%", words):
        bounds["min_scaling"] = float(scaling[1].replace(",", "")) / 100
    return bounds
