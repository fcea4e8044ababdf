"""The default image as one folder, since the host's system folders cannot be mounted."""

import contextlib
import errno
import fnmatch
import functools
import os
import re
import shutil
import stat
import threading
from collections.abc import Container, Sequence
from pathlib import Path

from envserver.sandbox.backends.chroot.trees import SPARES, is_idle
from envserver.sandbox.folders import remove_tree
from envserver.sandbox.images import host
from envserver.sandbox.images.cache import Cache
from envserver.sandbox.images.flattening import FlatImage
from envserver.sandbox.images.host_mounts import Mount
from envserver.sandbox.images.image import AGENT_HOME, SYSTEM_PATH, WORKDIR, digest_of, hex_of

# Raise it when the folder changes, so that none from an earlier release is used.
VERSION = 1
# They are large, and no program that can work in a sandbox needs them.
LEFT_OUT = (
    *(f"/usr/share/{name}" for name in ("doc", "icons", "info", "locale", "man", "go-*/test")),
    *(f"/usr/local/{name}" for name in ("cuda*", "nvidia")),
    "*/google-cloud-sdk",
)
_LEFT_OUT = re.compile("|".join(map(fnmatch.translate, LEFT_OUT)))
UNSAFE_BITS = stat.S_ISUID | stat.S_ISGID | stat.S_IWGRP | stat.S_IWOTH


class HostTree:
    """Made again when the host's packages or programs change. Its methods block."""

    def __init__(self, mounts: Sequence[Mount], secrets: Sequence[Path], cache: Cache) -> None:
        self._mounts = mounts
        self._secrets = secrets
        self._cache = cache
        self._making = threading.Lock()
        self._held: tuple[Path, int] | None = None

    def get(self) -> FlatImage:
        """The same one until `close`, whatever is installed or pruned meanwhile."""
        with self._making:
            if self._held is None:
                self._held = self._hold()
                delete_idle_host_trees(self._cache)
            tree = self._held[0] / "root"
        return FlatImage(tree, host.AGENT, (WORKDIR, AGENT_HOME, *host.TEMPORARY_FOLDERS))

    def close(self) -> None:
        with self._making:
            if self._held is not None:
                os.close(self._held[1])
                self._held = None

    def _hold(self) -> tuple[Path, int]:
        folders = filter(os.path.isdir, [*SYSTEM_PATH.split(":"), "/usr/local/lib"])
        inputs = repr((self._mounts, [os.stat(folder).st_mtime_ns for folder in folders]))
        kind = f"tree{VERSION}.{hex_of(digest_of(inputs.encode()))[:16]}"
        make = functools.partial(_make, secrets=self._secrets)
        return self._cache.hold(hex_of(host.fingerprint()), kind, make)


def delete_idle_host_trees(cache: Cache) -> None:
    """Those that no server holds. They have no name by which a user could remove them."""
    for entry in list(cache.folder.glob("*-tree[0-9]*")):
        with contextlib.suppress(FileNotFoundError):
            if is_idle(max(folder.stat().st_mtime_ns for folder in (entry, *entry.glob(SPARES)))):
                cache.delete(entry)


def _make(folder: Path, secrets: Sequence[Path]) -> None:
    image = host.HostImage(folder, secrets)
    covered = {str(mount.path) for mount in image.mounts if not mount.shown}
    for mount in image.mounts:
        location = image.root / mount.path.relative_to("/")
        if mount.shown:
            remove_tree(location) if location.is_dir() else location.unlink(missing_ok=True)
            _add(str(mount.path), str(location), covered)
        elif mount.path.is_dir() and location.parent.is_dir():
            shutil.copytree(image.source(mount), location)


def _add(source: str, target: str, covered: Container[str]) -> None:
    """Only what anybody may read."""
    if source in covered or _LEFT_OUT.match(source):
        return
    with contextlib.suppress(FileNotFoundError):  # the host has just deleted it
        mode = os.lstat(source).st_mode
        if stat.S_ISLNK(mode):
            os.symlink(os.readlink(source), target)
        elif stat.S_ISDIR(mode) and mode & stat.S_IROTH and mode & stat.S_IXOTH:
            os.mkdir(target)
            os.chmod(target, 0o755)
            for name in os.listdir(source):
                _add(f"{source}/{name}", f"{target}/{name}", covered)
        elif stat.S_ISREG(mode) and mode & stat.S_IROTH:
            _add_file(source, target, mode)


def _add_file(source: str, target: str, mode: int) -> None:
    if not mode & UNSAFE_BITS:
        try:
            os.link(source, target)
            return
        except OSError as error:
            if error.errno not in (errno.EXDEV, errno.EMLINK, errno.EPERM, errno.EROFS):
                raise
    shutil.copyfile(source, target)
    status = os.stat(source)
    os.chmod(target, mode & 0o755)
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))  # cached bytecode depends on it
