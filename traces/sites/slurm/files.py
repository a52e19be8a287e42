"""Which files are read, and in what order: the dumps, a slurm.conf, and what that includes."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from queuetune.base.errors import InputError, LimitError
from queuetune.base.words import quoted
from queuetune.traces.files.content import Source, open_content
from queuetune.traces.sites.slurm.dumps import Dumps
from queuetune.traces.sites.slurm.lines import INCLUDE, Lines, is_output
from queuetune.traces.sites.slurm_dumps import DUMP

MAX_DUMP_BYTES = 2**25
"""Of each file, and of all that Include lines bring in."""
MAX_INCLUDES = 1000
_MAX_DEPTH = 20
_CONF, _GRES = "slurm.conf", "gres.conf"
_ONLY_COMMENTS = re.compile(r"(?:\s*+#.*+)*+\s*+")
_GRES_LINE = re.compile(r"(?im)^[^#\n]*?\b(?:Name|AutoDetect)=")


@dataclass(eq=False)
class File:
    name: str
    text: str
    path: Path | None = None
    """None for an upload or a pipe, which may never lead to a file of this machine."""

    @property
    def includes(self) -> list[str]:
        return INCLUDE.findall(self.text)


def open_files(sources: Sequence[Source]) -> list[File]:
    """Beside a slurm.conf lie keys, scripts and old copies, of which Slurm itself reads none."""
    paths = [Path(x) if isinstance(x, str | Path) and x != "-" else None for x in sources]
    folders = {path.parent for path in paths if path and path.name == _CONF}
    files = []
    for source, path in zip(sources, paths, strict=True):
        if not path or path.parent not in folders or path.name == _CONF:
            files.append(_opened(source, path))
        elif not path.exists():
            raise InputError(f"Cannot read {source}: No such file or directory. Check the path.")
        elif path.suffix not in (".conf", ".key"):
            with suppress(InputError):
                files += [file] if is_output((file := _opened(source, path)).text) else []
    beside = (folder / _GRES for folder in sorted(folders))
    return files + [_opened(path, path) for path in beside if _has_content(path)]


def gather(files: list[File]) -> Dumps:
    return _Gathering(files).dumps


class _Gathering:
    def __init__(self, files: list[File]) -> None:
        self.dumps = Dumps()
        self._lines, self._files = Lines(self.dumps), files
        self._read: set[File] = set()
        self._open: list[File] = []
        self._includes = self._included_bytes = self._uploads_left = 0
        named = {PurePosixPath(name).name for file in files for name in file.includes}

        def turn(file: File) -> tuple[bool, bool]:
            """A file that is included is read there, under the DEFAULT lines before it."""
            return bool(file.path and file.path.name in named), not file.includes

        for file in sorted(files, key=turn):
            if file in self._read or self._add(file) or _ONLY_COMMENTS.fullmatch(file.text):
                continue
            if not file.text.startswith("No reservations"):
                raise InputError(
                    f"{file.name} holds no output of scontrol, sacctmgr or sinfo, "
                    f"and is no slurm.conf. Run: {DUMP}"
                )

    def _add(self, file: File) -> bool:
        self._read.add(file)
        self._open.append(file)
        understood = self._lines.add(file.text, file.name, self._include)
        self._open.pop()
        return understood

    def _include(self, name: str, where: str) -> None:
        name = name.replace("%c", self.dumps.text("ClusterName"))
        self._includes += 1
        if self._includes > MAX_INCLUDES or len(self._open) > _MAX_DEPTH:
            raise LimitError(
                f"{where}: at most {MAX_INCLUDES:,} files may be included, {_MAX_DEPTH} deep."
            )
        if (main := self._open[0].path) is None:
            return self._include_uploads(name, where)
        path = self._find(PurePosixPath(name), main.parent, where)
        if any(file.path and file.path.samefile(path) for file in self._open):
            raise InputError(f"{where}: {quoted(name)} includes itself. Remove the line.")
        self._read.update(x for x in self._files if x.path and x.path.samefile(path))
        if _has_content(path):
            file = _opened(path, path)
            self._included_bytes += len(file.text)
            if self._included_bytes > MAX_DUMP_BYTES:
                raise LimitError(f"{where}: more than {MAX_DUMP_BYTES >> 20} MiB are included.")
            self._add(file)
        return None

    def _find(self, name: PurePosixPath, folder: Path, where: str) -> Path:
        """A copy of /etc/slurm still names the controller's paths, so its own files go first."""
        places = [folder.joinpath(*name.parts[at:]) for at in range(1, len(name.parts[:20]))]
        places.insert(len(places) if name.is_absolute() else 0, folder / name)
        places += (x.path for x in self._files if x.path and x.path.name == name.name)
        for path in places:
            with suppress(OSError, ValueError):
                if path.is_file():
                    return path
        raise _missing(str(name), where)

    def _include_uploads(self, name: str, where: str) -> None:
        """These have no names, so all are taken in at the first Include, and count for one each."""
        others = [x for x in self._files if x not in self._read and not is_output(x.text)]
        if _GRES_LINE.search(self._open[-1].text):
            others = [file for file in others if _GRES_LINE.search(file.text)]
        else:
            others = [file for file in others if not _GRES_LINE.search(file.text)]
        self._uploads_left += len(others) - 1
        if self._uploads_left < 0:
            raise _missing(name, where)
        self._read.update(others)
        for file in others:
            self._add(file)


def _opened(source: Source, path: Path | None) -> File:
    with open_content(source, MAX_DUMP_BYTES) as content, content.text() as file:
        return File(str(path or "The dump"), file.read(), path)


def _has_content(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 2


def _missing(name: str, where: str) -> InputError:
    return InputError(
        f"{where}: the included file {name[:200]!r} is missing. "
        "Give it with the others, or remove the line if it holds no nodes or rules."
    )
