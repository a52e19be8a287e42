"""YAML or JSON files that people edit, such as configurations and sites."""

import json
import re
from typing import Any

from queuetune.base.yaml_data import read_data, typed
from queuetune.traces.files.content import Content, Source, open_content

_SURROGATE_PAIR = re.compile(r"\\u[dD][89abAB][\da-fA-F]{2}\\u[dD][c-fC-F][\da-fA-F]{2}", re.ASCII)


def read_documents(source: Source, max_bytes: int) -> list[Any]:
    """Plain data, in which each `name` and `flavour` stays as it was written."""
    with open_content(source, max_bytes) as content:
        return [typed(each, ["name", "flavour"]) for each in read_data(yaml_text(content))]


def yaml_text(content: Content) -> str:
    """Code fences, `//` comments, tabs and trailing commas are accepted."""
    with content.text() as file:
        text = re.sub(r"(?m)^[ \t]*+(```|//).*", "", file.read()).replace("\xa0", " ")
    # YAML reads JSON too, but not tabs or escaped surrogate pairs.
    text = re.sub(r"(?m)^ *+\t[ \t]*", lambda indent: indent[0].expandtabs(2), text)
    return _SURROGATE_PAIR.sub(lambda pair: json.loads(f'"{pair[0]}"'), text)
