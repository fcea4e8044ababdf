"""The folder that a build may copy from, and the layers that COPY makes of it."""

import fnmatch
import os
import posixpath
import re
import stat
import tarfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from envserver.sandbox.errors import ImageError
from envserver.sandbox.images.tree import Tree, folder_entry
from envserver.sandbox.images.writer import LayerWriter

MAX_TEXT_BYTES = 1024 * 1024


@dataclass(frozen=True)
class Copy:
    sources: Sequence[str]
    destination: str
    """Absolute. It ends in a slash where the Dockerfile's did."""
    owner: tuple[int, int]
    mode: int | None


def read_text(file: Path) -> str:
    """As editors on any system save it."""
    with file.open("rb") as opened:
        content = opened.read(MAX_TEXT_BYTES + 1)
    if len(content) > MAX_TEXT_BYTES:
        raise ImageError(f"{file} is over the limit of {MAX_TEXT_BYTES} bytes.")
    try:
        return content.decode(
            "utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
        )
    except UnicodeDecodeError:
        raise ImageError(f"{file} is not UTF-8 text. Save it as that.") from None


class Context:
    def __init__(self, folder: Path) -> None:
        from docker.utils import exclude_paths

        self._folder = folder.resolve()
        ignore = folder / ".dockerignore"
        lines = map(str.strip, read_text(ignore).splitlines() if ignore.exists() else ())
        self.ignored = [line for line in lines if line and not line.startswith("#")]
        try:
            self._paths = sorted(exclude_paths(str(self._folder), list(self.ignored)))
        except re.error as error:
            raise ImageError(f"{ignore} has a malformed pattern: {error.msg}.") from error

    def write_layer(self, copy: Copy, below: Tree, file: Path) -> None:
        """Raises ImageError."""
        sources = [path for pattern in copy.sources for path in self._matching(pattern)]
        existing = below.entry(below.resolve(copy.destination))
        into_folder = copy.destination.endswith("/") or (existing and existing.isdir())
        if len(sources) > 1 and not into_folder:
            raise ImageError("With several sources, the destination must end in a slash.")
        with LayerWriter(file, below) as layer:
            for source in sources:
                real = self._within(source)
                if real.is_dir():
                    prefix = "" if real == self._folder else f"{real.relative_to(self._folder)}/"
                    inside = [path for path in self._paths if path.startswith(prefix)]
                    pairs = [(self._folder / path, path.removeprefix(prefix)) for path in inside]
                    if existing is None:
                        layer.add(folder_entry(below.resolve(copy.destination), owner=copy.owner))
                else:
                    pairs = [(real, posixpath.basename(source) if into_folder else "")]
                for origin, name in pairs:
                    target = posixpath.join(copy.destination, name).rstrip("/")
                    _add(layer, origin, target, below, copy)

    def _matching(self, pattern: str) -> list[str]:
        wanted = posixpath.normpath(pattern.lstrip("/") or ".")
        if wanted == "." or wanted in self._paths:
            return [wanted]
        if wanted.split("/")[0] == "..":
            raise ImageError(f"{pattern} is outside the build's folder.")
        alike = (path for path in self._paths if path.count("/") == wanted.count("/"))
        if found := [path for path in alike if fnmatch.fnmatchcase(path, wanted)]:
            return found
        raise ImageError(f"The build's folder has no {pattern}, or .dockerignore leaves it out.")

    def _within(self, source: str) -> Path:
        real = Path(os.path.realpath(self._folder / source))
        if not real.is_relative_to(self._folder):
            raise ImageError(f"{source} is a link that leaves the build's folder.")
        if real != self._folder and str(real.relative_to(self._folder)) not in self._paths:
            raise ImageError(f"{source} is a link to what is absent or ignored.")
        return real


def _add(layer: LayerWriter, origin: Path, target: str, below: Tree, copy: Copy) -> None:
    status = origin.lstat()
    # A folder of the image that is a link, such as /bin, stays one.
    folder, name = posixpath.split(target)
    is_folder = stat.S_ISDIR(status.st_mode)
    below.require_folder(folder)
    entry = tarfile.TarInfo(
        below.resolve(target) if is_folder else posixpath.join(below.resolve(folder), name)
    )
    entry.mode = stat.S_IMODE(status.st_mode) if copy.mode is None else copy.mode
    entry.uid, entry.gid = copy.owner
    if is_folder:
        entry.type = tarfile.DIRTYPE
        layer.add(entry)
    elif stat.S_ISLNK(status.st_mode):
        entry.type, entry.linkname, entry.mode = tarfile.SYMTYPE, os.readlink(origin), 0o777
        layer.add(entry)
    elif stat.S_ISREG(status.st_mode):
        entry.size = status.st_size
        with origin.open("rb") as content:
            layer.add(entry, content)
