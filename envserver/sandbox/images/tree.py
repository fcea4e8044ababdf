"""The names in an image, read from its layers without unpacking them."""

import copy
import posixpath
import re
import tarfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from envserver.sandbox.errors import ImageError
from envserver.sandbox.images.overlay import (
    OPAQUE,
    WHITEOUT,
    Archive,
    UnsafeLayerError,
    entries,
    require_usable_path,
)

MAX_LINKS = 40
MAX_TABLE_BYTES = 1024 * 1024


@dataclass
class _Node:
    entry: tarfile.TarInfo
    layer: Path | None = None
    children: dict[str, "_Node"] = field(default_factory=dict)


def folder_entry(path: str, mode: int = 0o755, owner: tuple[int, int] = (0, 0)) -> tarfile.TarInfo:
    entry = tarfile.TarInfo(path.strip("/"))
    entry.type, entry.mode, (entry.uid, entry.gid) = tarfile.DIRTYPE, mode, owner
    return entry


def _is_id(text: str) -> bool:
    return re.fullmatch("[0-9]{1,10}", text) is not None


def _require_usable(path: str) -> None:
    try:
        require_usable_path(path)
    except UnsafeLayerError as error:
        raise ImageError(f"In the image, {error}.") from error


class Tree:
    def __init__(self, layers: Iterable[Path]) -> None:
        self._top = _Node(folder_entry(""))
        for layer in layers:
            self.add(layer)

    def add(self, layer: Path) -> None:
        with Archive(layer) as archive:
            listed = list(entries(archive))
        files: dict[str, tarfile.TarInfo] = {}
        for index, (path, entry) in enumerate(listed):
            # A hard link keeps its file, whatever later becomes of that file's other name.
            files[path] = files[entry.linkname] if entry.islnk() else entry
            listed[index] = path, files[path]
        # Deletions apply to the layers below, wherever they stand in this one.
        listed.sort(key=lambda each: not posixpath.basename(each[0]).startswith(WHITEOUT))
        for path, entry in listed:
            *above, name = path.split("/")
            folder = self._top
            for part in above:
                if part not in folder.children or not folder.children[part].entry.isdir():
                    folder.children[part] = _Node(folder_entry(part))
                folder = folder.children[part]
            earlier = folder.children.get(name)
            if name == OPAQUE:
                folder.children.clear()
            elif name.startswith(WHITEOUT):
                folder.children.pop(name.removeprefix(WHITEOUT), None)
            else:
                children = earlier.children if earlier and entry.isdir() else {}
                folder.children[name] = _Node(entry, layer, children)

    def resolve(self, path: str) -> str:
        """With no link left in it. It need not exist."""
        _require_usable(path)
        resolved, pending, links = "/", path.split("/"), 0
        while pending:
            candidate = posixpath.normpath(posixpath.join(resolved, pending.pop(0)))
            entry = self.entry(candidate)
            if entry is None or not entry.issym():
                resolved = candidate
            elif (links := links + 1) > MAX_LINKS:
                raise ImageError(f"The links at {path} in the image form a loop.")
            else:
                resolved = "/" if entry.linkname.startswith("/") else resolved
                pending[:0] = entry.linkname.split("/")
        _require_usable(resolved)
        return resolved

    def require_folder(self, path: str) -> None:
        """Raises ImageError if a file is in its way. It need not exist."""
        resolved = PurePosixPath(self.resolve(path))
        for part in map(str, (resolved, *resolved.parents)):
            if (entry := self.entry(part)) and not entry.isdir():
                raise ImageError(f"{part} is a file in the image, and a folder is needed there.")

    def entry(self, path: str) -> tarfile.TarInfo | None:
        """It follows no link."""
        node = self._node(path)
        return node.entry if node else None

    def children(self, path: str) -> Iterator[tuple[str, tarfile.TarInfo, Path | None]]:
        """Each with its path, and the layer that holds it. It follows no link."""
        node = self._node(path)
        for name, child in node.children.items() if node else ():
            yield f"{path.rstrip('/')}/{name}", child.entry, child.layer

    def folder(self, path: str) -> tarfile.TarInfo:
        """An entry for a new layer that leaves this folder as it is, or makes it."""
        entry = self.entry(path)
        if entry is None or not entry.isdir():
            return folder_entry(path)
        entry = copy.copy(entry)
        entry.name, entry.pax_headers = path.strip("/"), {}
        return entry

    def owner(self, user: str) -> tuple[int, int]:
        """The ids for a Dockerfile's `user` or `user:group`."""
        name, _, group = user.partition(":")
        row = self.account(name)
        if row is None and not _is_id(name) and name != "root":
            raise ImageError(f"The image's /etc/passwd has no user {name!r:.100}.")
        ids = (int(row[2]), int(row[3])) if row else (int(name) if name != "root" else 0, 0)
        if not group or _is_id(group):
            return ids[0], int(group or ids[1])
        for row in self._table("/etc/group", numbers=1):
            if row[0] == group:
                return ids[0], int(row[2])
        raise ImageError(f"The image's /etc/group has no group {group!r:.100}.")

    def account(self, name: str) -> list[str] | None:
        """The row of /etc/passwd for a name or an id."""
        rows = self._table("/etc/passwd", numbers=2)
        return next((row for row in rows if name in (row[0], row[2]) and len(row) > 5), None)

    def _table(self, path: str, numbers: int) -> list[list[str]]:
        node = self._node(self.resolve(path))
        if node is None or node.layer is None or not node.entry.isreg():
            return []
        with node.layer.open("rb") as layer:
            layer.seek(node.entry.offset_data)
            text = layer.read(min(node.entry.size, MAX_TABLE_BYTES)).decode(errors="replace")
        rows = (line.split(":") for line in text.splitlines())
        return [row for row in rows if sum(map(_is_id, row[2 : 2 + numbers])) == numbers]

    def _node(self, path: str) -> _Node | None:
        node = self._top
        for part in filter(None, path.split("/")):
            if part not in node.children:
                return None
            node = node.children[part]
        return node
