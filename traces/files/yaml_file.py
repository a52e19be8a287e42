"""Small YAML or JSON files that people edit, such as configurations and sites."""

import json
import re
from typing import Any

from queuetune.traces.files.content import Content, Source, open_content


def read_documents(source: Source, max_bytes: int) -> list[Any]:
    with open_content(source, max_bytes) as content:
        return documents_in(content)


def documents_in(content: Content) -> list[Any]:
    """Code fences, `//` comments, tabs and trailing commas are accepted."""
    from queuetune.base.yaml_documents import load_documents

    with content.text() as file:
        text = re.sub(r"(?m)^[ \t]*(```|//).*", "", file.read()).replace("\xa0", " ")
    # YAML reads JSON too, but not tabs or escaped surrogate pairs.
    text = re.sub(r"(?m)^[ \t]+", lambda indent: indent[0].expandtabs(2), text)
    text = re.sub(r"(?i)\\ud[89ab]\w\w\\ud[c-f]\w\w", lambda pair: json.loads(f'"{pair[0]}"'), text)
    return load_documents(text)
