"""Copies the host's default image into a layer, which no later upgrade of the host changes."""

import os
import re
import shutil
import stat
import subprocess
import tarfile
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from envserver.sandbox.images import host
from envserver.sandbox.images.host_mounts import interpreter, is_shown, standard_library
from envserver.sandbox.images.image import SYSTEM_PATH, Description, Image, hex_of
from envserver.sandbox.images.importing import add_image
from envserver.sandbox.images.staging import Staging
from envserver.sandbox.images.store import ImageStore

DESCRIPTION = Description(variables={"PATH": host.PATH})
PROGRAMS = """
    [ awk base64 basename bash cat chgrp chmod chown cmp comm cp cut date dd df diff dirname du echo
    env expr false find grep gzip head id kill ln ls md5sum mkdir mkfifo mktemp mv nice nl nohup
    nproc od paste patch pgrep pkill printenv printf ps pwd readlink realpath rm rmdir sed seq
    setsid sh sha256sum sleep sort stat stty sync tac tail tar tee test timeout touch tr true
    truncate tty uname uniq wc which whoami xargs yes
"""
DATA = ["/usr/lib/locale/C.utf8", "/usr/lib/ssl/cert.pem", "/lib/terminfo", "/usr/share/terminfo/x"]
_UNNEEDED = re.compile(r"test|idlelib|turtledemo|ensurepip|config-.*|_test.*\.so|.*\.opt-\d\.pyc")


def pin(
    store: ImageStore, name: str, secrets: Sequence[Path], max_mb: int, *, compact: bool
) -> Image:
    def read(staging: Staging) -> Description:
        write_host_layer(file := staging.new_file(), secrets, compact=compact)
        return DESCRIPTION.model_copy(update={"layers": (staging.add_layer(file),)})

    return add_image(store, name, max_mb, read)


def compact_image(store: ImageStore) -> Image:
    """For machines, which cannot see the host's folders. Made once; it blocks."""
    digest = host.fingerprint()
    folder = store.cache.get(
        hex_of(digest), "compact", lambda top: write_host_layer(top / "layer.tar", [], compact=True)
    )
    return Image(digest, DESCRIPTION, (folder / "layer.tar",))


def write_host_layer(
    file: Path, secrets: Iterable[Path], *, compact: bool, programs: Sequence[str] = ()
) -> None:
    """A compact one has only Python, the everyday programs and `programs`, with their libraries."""
    with tempfile.TemporaryDirectory() as folder, tarfile.open(file, "w") as archive:
        view = host.HostImage(Path(folder), secrets)
        copier = _Copier(archive, view)
        if compact:
            for path in _compact_paths([*PROGRAMS.split(), *programs]):
                copier.add_with_route(path, _UNNEEDED)
        else:
            for mount in view.mounts:
                copier.add_with_route(mount.path, None)
        for generated in sorted(view.root.rglob("*")):
            copier.add(generated, Path("/", generated.relative_to(view.root)))


def _compact_paths(names: Iterable[str]) -> Iterator[Path]:
    found = (shutil.which(name, path=SYSTEM_PATH) for name in names)
    programs = [interpreter(), *map(Path, filter(None, found))]
    modules = standard_library().glob("lib-dynload/*.so")
    # The host's own programs, so `ldd` runs nothing that is not trusted.
    listing = subprocess.run(["ldd", *programs, *modules], capture_output=True, text=True).stdout
    libraries = set(re.findall(r"(/\S+) \(0x", listing))
    yield from (*programs, standard_library(), *map(Path, [*sorted(libraries), *DATA]))
    # The C library loads this one when a thread ends.
    yield from (Path(name).with_name("libgcc_s.so.1") for name in libraries if "/libc.so" in name)


class _Copier:
    def __init__(self, archive: tarfile.TarFile, view: host.HostImage) -> None:
        self._archive = archive
        self._view = view
        self._added = {Path("/")}

    def add_with_route(self, path: Path, unneeded: re.Pattern[str] | None) -> None:
        """With the folders and links on the way to it, and all that is below it."""
        if not os.path.exists(path):
            return
        for step in [*reversed(path.parents), path]:
            if step.is_symlink():
                self.add(step, step)
                target = os.path.normpath(step.parent / os.readlink(step))
                self.add_with_route(target / path.relative_to(step), unneeded)
                return
            if step != path:
                self.add(step, step)
        self._add_below(path, unneeded)

    def add(self, source: Path, path: Path) -> None:
        if path in self._added:
            return
        self._added.add(path)
        entry = self._archive.gettarinfo(source, str(path))
        entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
        entry.mtime = int(entry.mtime) if source == path else 0
        is_searchable = entry.isdir() or entry.mode & stat.S_IXUSR
        entry.mode = entry.mode & 0o1777 | (0o555 if is_searchable else 0o444)
        if entry.isreg():
            with source.open("rb") as content:
                self._archive.addfile(entry, content)
        else:
            self._archive.addfile(entry)

    def _add_below(self, path: Path, unneeded: re.Pattern[str] | None) -> None:
        if not is_shown(path, self._view.mounts) or not _sandboxes_can_read(path):
            return
        self.add(path, path)
        if path.is_dir() and not path.is_symlink():
            for child in sorted(path.iterdir()):
                if not (unneeded and unneeded.fullmatch(child.name)):
                    self._add_below(child, unneeded)


def _sandboxes_can_read(path: Path) -> bool:
    mode = path.lstat().st_mode
    if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
        return stat.S_ISLNK(mode)
    if os.geteuid() != 0:
        return os.access(path, os.R_OK | (os.X_OK if stat.S_ISDIR(mode) else 0))
    return bool(mode & stat.S_IROTH)
