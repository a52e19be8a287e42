"""The scripts and styles of the pages: served one by one, or put inside a stand-alone file."""

import base64
import gzip
import hashlib
import posixpath
import re
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path, PurePath

from queuetune.base.errors import NotFoundError

PLOTLY = "plotly.min.js"
_FOLDER = Path(__file__).parent / "static"
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_IMPORT = re.compile(r'from "(\.[\w./]+)"')


@dataclass(frozen=True)
class Asset:
    name: str
    text: str

    @property
    def media_type(self) -> str:
        return _MEDIA_TYPES[PurePath(self.name).suffix]

    @cached_property
    def gzipped(self) -> bytes:
        return gzip.compress(self.text.encode(), compresslevel=1, mtime=0)

    @property
    def data_url(self) -> str:
        return f"data:{self.media_type};base64,{base64.b64encode(self.text.encode()).decode()}"


@cache
def get_asset(name: str) -> Asset:
    if name != PLOTLY and name not in _own_names():
        raise NotFoundError(f"The pages have no file named {name!r}.")
    folder = files("plotly") / "package_data" if name == PLOTLY else _FOLDER
    return Asset(name, (folder / name).read_text("utf-8"))


@cache
def fingerprint() -> str:
    """Changes with any asset. It is part of their addresses, so browsers may keep them for good."""
    texts = [version("plotly"), *(get_asset(name).text for name in _own_names())]
    return hashlib.sha256("".join(texts).encode()).hexdigest()[:12]


def module_names(entry: str) -> list[str]:
    """A module and all that it imports, directly or not."""
    names = [entry]
    for name in names:
        imported = {_resolve(name, path) for path in _IMPORT.findall(get_asset(name).text)}
        names += sorted(imported - set(names))
    return names


def import_map(entry: str) -> dict[str, dict[str, str]]:
    """The same modules as data URLs, which have no folder and so import each other by bare name."""
    return {"imports": {name: _with_bare_imports(name).data_url for name in module_names(entry)}}


def _with_bare_imports(name: str) -> Asset:
    text = _IMPORT.sub(lambda match: f'from "{_resolve(name, match[1])}"', get_asset(name).text)
    return Asset(name, text)


def _resolve(importer: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(importer), path))


@cache
def _own_names() -> list[str]:
    found = (file for file in sorted(_FOLDER.rglob("*")) if file.suffix in _MEDIA_TYPES)
    return [file.relative_to(_FOLDER).as_posix() for file in found]
