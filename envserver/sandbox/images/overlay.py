"""Turns a layer's tar file into an overlay's folder, and back.

It also runs as a script in a user namespace, so it imports only the standard library:

    overlay.py unpack TAR FOLDER FIRST_ID COUNT
    overlay.py pack FOLDER TAR FIRST_ID COUNT

On disk the layer's ids begin at FIRST_ID, and there are COUNT of them.
"""

import contextlib
import os
import posixpath
import shutil
import stat
import sys
import tarfile
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any

WHITEOUT, OPAQUE = ".wh.", ".wh..wh..opq"
OPAQUE_ATTRIBUTE = "user.overlay.opaque"
NOBODY = 65534
MAX_HEADER_BYTES = 1024 * 1024
MAX_SHARED_HEADERS = 100
# Linux takes 4095 bytes, and the folder that a layer is unpacked in needs some of them.
MAX_PATH_BYTES, MAX_NAME_BYTES, MAX_DEPTH = 3072, 255, 128

_FOLDER = tarfile.TarInfo()
_FOLDER.type = tarfile.DIRTYPE


class UnsafeLayerError(Exception):
    pass


class Archive(tarfile.TarFile):
    """A plain tar file from elsewhere, to be read. `tarfile` alone believes any header."""

    def next(self) -> tarfile.TarInfo | None:
        file: Any = self.fileobj
        start = self.offset
        self.fileobj = _Headers(file)  # type: ignore[assignment]
        try:
            entry = super().next()
        except (ValueError, IndexError, OverflowError, RecursionError) as error:
            raise tarfile.ReadError(f"a header is damaged at byte {start}") from error
        finally:
            self.fileobj = file
        # Each entry gets a copy of them.
        if len(self.pax_headers) > MAX_SHARED_HEADERS:
            raise UnsafeLayerError(f"it has over {MAX_SHARED_HEADERS} global headers")
        if entry is not None and not self._is_within_file(entry):
            raise tarfile.ReadError(f"the size of {entry.name!r:.100} is wrong")
        return entry

    def _is_within_file(self, entry: tarfile.TarInfo) -> bool:
        """A negative size would lead back to an earlier header, for ever."""
        file: Any = self.fileobj
        if not entry.offset_data <= self.offset <= os.fstat(file.fileno()).st_size:
            return False
        holey: Any = entry.sparse
        pieces = [(0, entry.size if entry.isreg() else 0)] if holey is None else holey
        return (
            entry.size >= 0
            and all(0 <= start <= start + size <= entry.size for start, size in pieces)
            and sum(size for _, size in pieces) <= self.offset - entry.offset_data
        )


class _Headers:
    """The file, for as much as the headers of one entry may take. They are read into memory."""

    def __init__(self, file: IO[bytes]) -> None:
        self.seek, self.tell = file.seek, file.tell
        self._file = file
        self._left = MAX_HEADER_BYTES

    def read(self, size: int) -> bytes:
        if not 0 <= size <= self._left:
            raise UnsafeLayerError(f"an entry's headers are over {MAX_HEADER_BYTES} bytes")
        self._left -= size
        return self._file.read(size)


def require_usable_path(path: str) -> None:
    """Raises UnsafeLayerError for one that could not be unpacked."""
    if "\0" in path:
        raise UnsafeLayerError(f"the path {path!r:.100} has a NUL character")
    encoded = os.fsencode(path)
    if len(encoded) > MAX_PATH_BYTES:
        raise UnsafeLayerError(f"the path {path!r:.100} is over {MAX_PATH_BYTES} bytes long")
    names = encoded.strip(b"/").split(b"/")
    if len(names) > MAX_DEPTH:
        raise UnsafeLayerError(f"the path {path!r:.100} is over {MAX_DEPTH} folders deep")
    if max(map(len, names)) > MAX_NAME_BYTES:
        raise UnsafeLayerError(f"the path {path!r:.100} has a name over {MAX_NAME_BYTES} bytes")


def entries(archive: tarfile.TarFile) -> Iterator[tuple[str, tarfile.TarInfo]]:
    """Each with its path below the root. Raises at the first that could lead out of it."""
    seen: dict[str, tarfile.TarInfo] = {}

    def safe_path(name: str) -> str:
        require_usable_path(name)
        parts = PurePosixPath(name.lstrip("/")).parts
        if ".." in parts:
            raise UnsafeLayerError(f"the path {name!r} leaves the root")
        for depth in range(1, len(parts)):
            above = "/".join(parts[:depth])
            if parts[depth - 1].startswith(WHITEOUT) or not seen.get(above, _FOLDER).isdir():
                raise UnsafeLayerError(f"the path {name!r} leads through a link or a file")
        return "/".join(parts)

    for entry in archive:
        path = safe_path(entry.name)
        if not path:
            continue
        if posixpath.basename(path) in (WHITEOUT, f"{WHITEOUT}.", f"{WHITEOUT}.."):
            raise UnsafeLayerError(f"{entry.name!r} deletes what is not in its folder")
        if entry.issym() and _leads_out(path, entry.linkname):
            raise UnsafeLayerError(f"the link {entry.name!r} leaves the root")
        if entry.issym() and len(os.fsencode(entry.linkname)) > MAX_PATH_BYTES:
            raise UnsafeLayerError(f"the link {entry.name!r} is over {MAX_PATH_BYTES} bytes long")
        if entry.islnk():
            entry.linkname = safe_path(entry.linkname)
            if entry.linkname == path or seen.get(entry.linkname, _FOLDER).isdir():
                raise UnsafeLayerError(f"the link {entry.name!r} is to no file of its layer")
        seen[path] = entry
        yield path, entry


def _leads_out(link: str, target: str) -> bool:
    """An absolute target starts at the sandbox's own root."""
    joined = posixpath.normpath(posixpath.join(posixpath.dirname(link), target))
    return not target or "\0" in target or joined.split("/")[0] == ".."


def unpack(tar: Path, top: Path, first_id: int, count: int) -> None:
    def on_disk(number: int) -> int:
        return first_id + (number if 0 <= number < count else NOBODY if count > NOBODY else 0)

    def set_status(location: Path, entry: tarfile.TarInfo) -> None:
        os.lchown(location, on_disk(entry.uid), on_disk(entry.gid))
        if not entry.issym():
            location.chmod(entry.mode & 0o7777)
        with contextlib.suppress(OverflowError, ValueError):
            os.utime(location, (entry.mtime, entry.mtime), follow_symlinks=False)

    def make_folder(folder: Path) -> None:
        if not folder.is_dir():
            make_folder(folder.parent)
            _make_folder(folder)
            os.chown(folder, first_id, first_id)

    os.umask(0o022)
    make_folder(top)
    folders = {}
    with Archive(tar) as archive:
        for path, entry in entries(archive):
            location = top / path
            make_folder(location.parent)
            if location.name.startswith(WHITEOUT):
                _delete_lower(location)
            elif entry.isdir():
                _make_folder(location)
                folders[location] = entry
            elif _make_file(archive, entry, location, top):
                set_status(location, entry)
    for location, entry in folders.items():  # last, since filling a folder changes its date
        if location.is_dir() and location.resolve() == top.resolve() / location.relative_to(top):
            set_status(location, entry)


def _clear(location: Path) -> None:
    if location.is_dir() and not location.is_symlink():
        shutil.rmtree(location)
    else:
        location.unlink(missing_ok=True)


def _make_folder(location: Path) -> None:
    if location.is_symlink() or not location.is_dir():
        replaces_another = os.path.lexists(location)
        _clear(location)
        location.mkdir()
        if replaces_another:
            os.setxattr(location, OPAQUE_ATTRIBUTE, b"y")


def _delete_lower(marker: Path) -> None:
    location = (
        marker.parent if marker.name == OPAQUE else marker.parent / marker.name[len(WHITEOUT) :]
    )
    if not os.path.lexists(location):
        os.mknod(location, stat.S_IFCHR, 0)
    elif not location.is_symlink() and location.is_dir():
        os.setxattr(location, OPAQUE_ATTRIBUTE, b"y")


def _make_file(archive: tarfile.TarFile, entry: tarfile.TarInfo, location: Path, top: Path) -> bool:
    """Whether it made a new one. Devices are left out: a sandbox has a /dev of its own."""
    _clear(location)
    if entry.islnk():
        with contextlib.suppress(FileNotFoundError):  # to a device
            os.link(top / entry.linkname, location, follow_symlinks=False)
    elif entry.issym():
        location.symlink_to(entry.linkname)
    elif entry.isfifo():
        os.mkfifo(location)
    elif entry.isreg():
        archive.makefile(entry, str(location))
    return entry.issym() or entry.isfifo() or entry.isreg()


def pack(top: Path, tar: Path, first_id: int, _count: int) -> None:
    with tarfile.open(tar, "w") as archive:
        _pack_folder(archive, top, "", lambda number: max(number - first_id, 0))


def _pack_folder(
    archive: tarfile.TarFile, folder: Path, prefix: str, in_layer: Callable[[int], int]
) -> None:
    if OPAQUE_ATTRIBUTE in os.listxattr(folder) and os.getxattr(folder, OPAQUE_ATTRIBUTE) == b"y":
        archive.addfile(tarfile.TarInfo(prefix + OPAQUE))
    for location in sorted(folder.iterdir()):
        entry = archive.gettarinfo(location, prefix + location.name)
        if entry is None or location.name.startswith(WHITEOUT):  # a socket, or a forged deletion
            continue
        entry.uid, entry.gid = in_layer(entry.uid), in_layer(entry.gid)
        entry.uname = entry.gname = ""
        if entry.ischr():
            archive.addfile(tarfile.TarInfo(prefix + WHITEOUT + location.name))
        elif entry.isreg():
            with location.open("rb") as content:
                archive.addfile(entry, content)
        else:
            archive.addfile(entry)
        if entry.isdir():
            _pack_folder(archive, location, f"{entry.name}/", in_layer)


if __name__ == "__main__":
    verb, source, result, first, number_of_ids = sys.argv[1:]
    try:
        convert = {"unpack": unpack, "pack": pack}[verb]
        convert(Path(source), Path(result), int(first), int(number_of_ids))
    except (OSError, tarfile.TarError, UnsafeLayerError) as error:
        sys.exit(str(error))
